"""Rollout workers as actors: `train(..., start_workers=on_ray(address))`."""

import logging
import socket
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from simapp.cloud.storage import Storage
from simapp.errors import GenericNonFatalException, UserError
from simapp.fleet.connection import hosting, require_ray
from simapp.fleet.luggage import Luggage
from simapp.fleet.work import Event, Vitals
from simapp.locations import Location
from simapp.logs import configure_logs
from simapp.training.processes import Starter
from simapp.training.rollout import Rollout
from simapp.training.states import saved_states
from simapp.training.store import Plan
from simapp.worker.handler import Abandoned
from simapp.worker.pulse import Pulse

if TYPE_CHECKING:
    from simapp.fleet.crew import Crew

_LISTING_SECONDS = 3


def on_ray(address: str | None) -> Starter:
    """Place the workers on the cluster at `address` or, for None or "local", on a new Ray on this machine."""
    require_ray()
    return partial(_actors, address)


@contextmanager
def _actors(address: str | None, rollouts: Sequence[Rollout]) -> Iterator[Callable[[], None]]:
    if not rollouts:
        raise UserError("--address is where rollout workers are placed, so it needs --workers of 1 or more.")
    run, settings = rollouts[0].location, rollouts[0].settings
    storage, ended = Storage(settings), threading.Event()
    # The plan itself holds the route of any track that has no world.
    luggage = Luggage(settings, [one for one in _plan(storage, run).find_tracks(settings) if one.world])
    start = partial(_RolloutWork, rollouts, luggage, logging.getLogger("simapp").getEffectiveLevel())
    with hosting(address), ThreadPoolExecutor(1, "crew") as thread:
        from simapp.fleet.crew import Crew

        crew = Crew("training", start, len(rollouts))
        crew.notes = {"run": str(run)}
        threading.Thread(target=_list_checkpoints, args=(crew, run, storage, ended), daemon=True).start()
        running = thread.submit(crew.run)
        try:
            yield lambda: running.result() if running.done() else None
        finally:
            ended.set()
            crew.stop()


def _list_checkpoints(crew: Crew, run: Location, storage: Storage, ended: threading.Event) -> None:
    """They are read from the store, so a worker that is between nodes still shows its own."""
    while not ended.is_set():
        with suppress(GenericNonFatalException):  # The trainer meets the same fault, and reports it.
            crew.details = {
                number: {
                    "checkpoints": [
                        {"id": state.id, "timestamp": state.timestamp, "episode": state.episode}
                        for state in states
                    ],
                    "resumed_from": states[-1].resumed_from,
                }
                for number, states in saved_states(run, storage).items()
            }
        ended.wait(_LISTING_SECONDS)


class _RolloutWork:
    def __init__(
        self,
        rollouts: Sequence[Rollout],
        luggage: Luggage,
        log_level: int,
        number: int,
        send: Callable[[Event], None],
    ) -> None:
        configure_logs(log_level)
        self._rollout = replace(rollouts[number], settings=luggage.unpack())
        self._pulse, self._send = Pulse(), send
        _plan(Storage(self._rollout.settings), self._rollout.location)

    def serve(self) -> None:
        with suppress(Abandoned):
            self._rollout.run(self._pulse.beat, self._send)

    def stop(self, grace: float) -> None:
        """At once: whoever takes its place drives the unfinished iteration again from the saved state."""
        self._pulse.stop(0)

    def vitals(self) -> Vitals:
        silent_seconds = time.monotonic() - self._pulse.last_beat
        return Vitals(True, f"rollout {self._rollout.index}", 0, silent_seconds)


def _plan(storage: Storage, run: Location) -> Plan:
    if not (plan := Plan.read(storage, run)):
        raise UserError(f"The node {socket.gethostname()} cannot see {run}. Give --out an s3:// prefix.")
    return plan

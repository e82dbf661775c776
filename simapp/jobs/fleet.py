"""Racing a queue on Ray: the race handler, a crew that follows the backlog, and what is recorded of it."""

import logging
import threading
import time
from contextlib import ExitStack, closing, suppress
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from simapp.cloud.faults import PassingFault
from simapp.cloud.queue import Queue
from simapp.errors import GenericNonFatalException, UserError
from simapp.fleet.chaos import Chaos
from simapp.fleet.connection import hosting
from simapp.fleet.history import History
from simapp.fleet.luggage import Luggage
from simapp.fleet.queues import Demand, QueueWork
from simapp.logs import configure_logs
from simapp.settings import Settings
from simapp.sim.tracks import find_track
from simapp.worker.handler import Handler
from simapp.worker.monitor import Monitor
from simapp.worker.signals import stop_on_signals

if TYPE_CHECKING:
    from simapp.fleet.crew import Crew

BACKLOG_SECONDS = 1
_log = logging.getLogger(__name__)


def run_fleet(
    queue_url: str,
    settings: Settings,
    *,
    address: str | None = None,
    workers: int | None = None,
    max_workers: int | None = None,
    until_empty: bool = False,
    chaos: Chaos | None = None,
    host: str = "127.0.0.1",
    port: int | None = None,
    trace: Path | None = None,
    history: Path | None = None,
) -> dict[str, Any]:
    """Do what `simapp fleet run` does, and return the summary of its history."""
    configure_logs()
    queue = Queue(queue_url, settings)
    luggage, ended = Luggage(settings, [find_track(settings)]), threading.Event()
    with suppress(PassingFault):
        queue.backlog()  # so that a wrong queue is found before Ray starts
    start = partial(QueueWork, queue_url, partial(_race_handler, settings.world_name), luggage)
    with stop_on_signals(ended.set), ExitStack() as stack:
        stack.enter_context(hosting(address))
        monitor = stack.enter_context(closing(Monitor(trace)))
        snapshots = History(stack.enter_context(_created(history)) if history else None)
        from simapp.fleet.cluster import nodes
        from simapp.fleet.crew import Crew

        if workers is None:
            workers = 1 if max_workers else max(1, int(sum(node["total"]["CPU"] for node in nodes())))
        demand = Demand(workers, max_workers or workers)
        crew = Crew("queue", start, workers, chaos=chaos, history=snapshots, on_event=monitor.record)
        if port is not None:
            stack.enter_context(monitor.serving(crew, host, port))
        _log.info("Taking racers from %s, with %d to %d workers.", queue_url, demand.least, demand.most)
        stack.callback(ended.set)
        threading.Thread(target=_steer, args=(crew, queue, demand, until_empty, ended), daemon=True).start()
        with stop_on_signals(crew.stop):
            if not ended.is_set():  # A signal may have come while Ray was starting.
                crew.run()
    return snapshots.summary()


def _race_handler(track_as_given: str, settings: Settings) -> Handler:
    """Runs on a node, whose `settings` may name its own copy of a route file. Results must not."""
    from simapp.jobs.race import RaceHandler

    return RaceHandler(replace(settings, world_name=track_as_given), track=find_track(settings))


def _steer(crew: Crew, queue: Queue, demand: Demand, until_empty: bool, ended: threading.Event) -> None:
    """Follow the backlog, apart from the crew's thread, which an outage must not keep from a drain."""
    while not ended.is_set():
        try:
            backlog = queue.backlog()
        except PassingFault as error:
            _log.warning("The backlog is unknown, so the fleet keeps its size. %s", error)
        except GenericNonFatalException as error:
            crew.stop(fault=error)
        else:
            crew.notes = {"queue": queue.url, "backlog": asdict(backlog)}
            crew.wanted = demand.wanted(backlog, time.monotonic())
            # SQS's counts are estimates, so "empty" does not cut short a race.
            if until_empty and backlog.waiting + backlog.in_flight + crew.held == 0:
                crew.stop()
        ended.wait(BACKLOG_SECONDS)


def _created(path: Path) -> TextIO:
    try:
        return path.open("w", encoding="utf-8")
    except OSError as error:
        raise UserError(f"Cannot write the history {path}: {error.strerror}.") from error

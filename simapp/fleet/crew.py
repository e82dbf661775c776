"""Keeps the wanted number of workers going. Ray places and restarts them; this decides when they stop."""

import logging
import pickle
import time
from collections.abc import Callable
from itertools import count
from typing import Any

import ray
from ray.autoscaler.sdk import request_resources

from simapp.errors import GenericNonFatalException
from simapp.fleet import cluster
from simapp.fleet.board import open_board
from simapp.fleet.chaos import Chaos
from simapp.fleet.history import History
from simapp.fleet.member import HAND_BACK_SECONDS, Member
from simapp.fleet.work import Event, Start
from simapp.worker.loop import GRACE_SECONDS
from simapp.worker.spans import Span
from simapp.worker.supervisor import FAILED_STARTS, STUCK_SECONDS

TICK_SECONDS = 0.25
RETRY_SECONDS = 30  # before a worker that has failed is started again
NO_HURRY_SECONDS = 3600  # for a worker that is merely not needed, and for a drain with no deadline
_log = logging.getLogger(__name__)


class Crew:
    """Any thread may call `stop`, and set `wanted`, `notes` and `details`.

    `notes` go into each snapshot, and `details` into its workers, by number. `on_event` is also given
    the worker's name, in the thread of `run`.
    """

    def __init__(
        self,
        kind: str,
        start: Start,
        wanted: int,
        *,
        chaos: Chaos | None = None,
        history: History | None = None,
        on_event: Callable[[Event, str], None] = lambda event, worker: None,
    ) -> None:
        self.wanted, self.history = wanted, history or History()
        self.notes: dict[str, Any] = {}
        self.details: dict[int, dict[str, Any]] = {}
        self._start, self._board = ray.put(pickle.dumps(start)), open_board(kind)
        self._chaos, self._on_event = chaos, on_event
        self._members: dict[int, Member] = {}
        self._grace: float | None = None
        self._fault: GenericNonFatalException | None = None
        self._requested = self._done = 0

    @property
    def ready(self) -> int:
        return sum(member.state in ("idle", "busy") for member in self._present())

    @property
    def held(self) -> int:
        return sum(member.vitals.held for member in self._present() if member.vitals)

    @property
    def restarts(self) -> int:
        return sum(member.restarts for member in self._members.copy().values())

    def stop(self, grace: float = GRACE_SECONDS, fault: GenericNonFatalException | None = None) -> None:
        self._fault = self._fault or fault
        self._grace = grace if self._grace is None else min(grace, self._grace)

    def run(self) -> None:
        """Work until stopped, or until every worker has finished. Raises the fault that ended them all."""
        try:
            while self._tick():
                time.sleep(TICK_SECONDS)
        finally:
            for member in self._present():
                member.dismiss()
            self._request(0)
        if self._fault:
            raise self._fault

    def _tick(self) -> bool:
        actors, draining = cluster.own_actors(), cluster.draining()
        events = []
        for member in self._present():
            events += [(member.name, event) for event in member.listen()]
            member.follow(actors.get(member.id, member.actor))
        self._resize()
        for member in self._present():
            if member.actor.node in draining:
                deadline = draining[str(member.actor.node)]
                member.stop_within(deadline - time.time() if deadline else NO_HURRY_SECONDS)
            self._judge(member)
            member.tend(self._start)
        self._check_health()
        if self._chaos and self._grace is None:
            at_work = [member for member in self._present() if member.state in ("idle", "busy")]
            if victim := self._chaos.victim(at_work, time.monotonic()):
                victim.restart("killed by --chaos")
        self._post(events)
        return bool(self._present()) or (self._grace is None and not self._done)

    def _present(self) -> list[Member]:
        return [member for member in self._members.copy().values() if not member.ended]

    def _resize(self) -> None:
        grace = self._grace
        wanted = max(0, self.wanted - self._done) if grace is None else 0
        self._request(wanted)
        # One that is on its way out keeps its place until it has gone, so that the limit always holds.
        free = (number for number in count() if number not in self._members or self._members[number].ended)
        for _ in range(0 if self._done else wanted - len(self._present())):
            if (number := next(free)) in self._members:
                self._members[number].hire()
            else:
                self._members[number] = Member(number)
        staying = [member for member in self._present() if not member.retiring or grace is not None]
        staying.sort(key=lambda member: (member.state != "busy", member.state != "idle", member.number))
        for member in staying[wanted:]:
            member.retiring = True
            member.stop_within((NO_HURRY_SECONDS if grace is None else grace) + HAND_BACK_SECONDS)

    def _judge(self, member: Member) -> None:
        """End or restart a worker whose time has come."""
        now = time.monotonic()
        # Even a deadline that is already past leaves it a moment to hand its racers back.
        overdue = member.deadline is not None and now > member.deadline + HAND_BACK_SECONDS
        stuck = now - member.last_life > STUCK_SECONDS
        if member.retiring:
            if member.finished or overdue or stuck or not member.running:
                member.dismiss()
        elif not member.running:
            return
        elif member.deadline and (member.finished or overdue):
            member.restart(f"its node {str(member.actor.node)[:8]} was drained")
        elif member.fault:
            if now - member.last_life > RETRY_SECONDS:
                member.restart(str(member.fault))
        elif member.finished:
            self._done += 1
            member.dismiss()
        elif stuck:
            member.restart(f"it showed no life for {STUCK_SECONDS} s")

    def _check_health(self) -> None:
        """One bad node must not end a fleet, so a fault is fatal only when no worker does better."""
        placed = [member for member in self._present() if member.state != "waiting"]
        if placed and all(member.fault for member in placed):
            self.stop(fault=placed[0].fault)
        for member in self._present():
            if member.failed_starts >= FAILED_STARTS and not self.ready:
                message = f"{member.name} died {FAILED_STARTS} times while starting: {member.cause_of_death}"
                self.stop(fault=GenericNonFatalException(message))

    def _request(self, cpus: int) -> None:
        """Ask the autoscaler for nodes, and to keep them while workers move."""
        if cpus != self._requested:
            request_resources(num_cpus=cpus)
            self._requested = cpus

    def _post(self, events: list[tuple[str, Event]]) -> None:
        for worker, event in events:
            self._on_event(event, worker)
        workers = [
            member.describe() | self.details.get(number, {}) for number, member in self._members.items()
        ]
        snapshot = {**self.notes, "wanted": self.wanted, "workers": workers}
        state = snapshot | {"history": self.history.summary()} if self.history.add(snapshot) else None
        spans = [(worker, event) for worker, event in events if isinstance(event, Span)]
        if state or spans:
            self._board.post.remote(state, spans)

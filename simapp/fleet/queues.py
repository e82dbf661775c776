"""Queue workers for the fleet, and how many of them a backlog calls for."""

from collections.abc import Callable
from dataclasses import dataclass, field

from simapp.cloud.queue import Backlog
from simapp.fleet.luggage import Luggage
from simapp.fleet.work import Event, Vitals
from simapp.settings import Settings
from simapp.worker.handler import Handler, warmed
from simapp.worker.loop import Worker

SPARE_WORKERS = 1
SHRINK_SECONDS = 30


class QueueWork(Worker):
    """With its first three arguments given, this is a `Start`."""

    def __init__(
        self,
        queue_url: str,
        factory: Callable[[Settings], Handler],
        luggage: Luggage,
        _: int,
        send: Callable[[Event], None],
    ) -> None:
        handler = warmed(factory(settings := luggage.unpack()))
        super().__init__(queue_url, handler, settings=settings, on_settled=send, on_span=send)

    def vitals(self) -> Vitals:
        held = self.held
        racer = ", ".join(racer.alias for racer in held[-1].racers) or held[-1].id if held else None
        return Vitals(self.ready, racer, len(held), self.silent_seconds)


@dataclass
class Demand:
    """Wants a worker for each message and a warm spare. It grows at once, and shrinks after a lull."""

    least: int
    most: int
    _needed_at: dict[int, float] = field(default_factory=dict)

    def wanted(self, backlog: Backlog, now: float) -> int:
        messages = backlog.waiting + backlog.in_flight
        # A minimum of 0 means that an empty queue should cost nothing.
        needed = messages + SPARE_WORKERS if messages else 0
        self._needed_at[max(self.least, min(self.most, needed))] = now
        return max(workers for workers, then in self._needed_at.items() if now - then <= SHRINK_SECONDS)

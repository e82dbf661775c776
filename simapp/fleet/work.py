"""The contract between the fleet and whatever its actors run."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from simapp.worker.delivery import Settled
from simapp.worker.spans import Span

type Event = Span | Settled


@dataclass(frozen=True)
class Vitals:
    """`racer` is what it is busy with, and `held` the number of messages in its hands."""

    ready: bool = False
    racer: str | None = None
    held: int = 0
    silent_seconds: float = 0


class Work(Protocol):
    """`stop` and `vitals` are called from another thread than `serve`, and must return at once."""

    def serve(self) -> None: ...

    def stop(self, grace: float) -> None: ...

    def vitals(self) -> Vitals: ...


# Pickled and run on a node, with the worker's number and where to send its events. It does any warming up.
type Start = Callable[[int, Callable[[Event], None]], Work]

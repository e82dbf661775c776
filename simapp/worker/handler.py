"""The contract between the worker and whatever races a message."""

import gc
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from simapp.cloud.storage import Storage
from simapp.errors import GenericNonFatalException
from simapp.locations import Location
from simapp.messages import Racer
from simapp.worker.spans import Span, timed


class Abandoned(BaseException):
    """The job's lease is lost, or its worker is stopping.

    It is no Exception, so that a handler which forgives its own failures cannot swallow it.
    """


@dataclass(frozen=True)
class Job:
    """The racers of one message, or of one race with no queue.

    Call `check()` often, such as at each step. It is the sign of life, and raises Abandoned when the
    work should end.
    """

    id: str
    racers: Sequence[Racer]
    storage: Storage
    check: Callable[[], None] = lambda: None
    on_span: Callable[[Span], None] = lambda span: None

    def span(self, name: str, **fields: Any) -> AbstractContextManager[dict[str, Any]]:
        """Time a block (sync, race, video) for the metrics and the trace. Yields its fields, to add to."""
        return timed(name, self.on_span, **{"message_id": self.id, **fields})


@dataclass(frozen=True)
class Outcome:
    """One racer's files, the fields for its result.json, and what went wrong if it failed."""

    files: Mapping[Location, bytes | Path] = field(default_factory=dict)
    result: Mapping[str, Any] = field(default_factory=dict)
    error: GenericNonFatalException | None = None


# Returns one outcome for each racer. Raising GenericNonFatalException fails them all.
type Handler = Callable[[Job], Sequence[Outcome]]


def warmed(handler: Handler) -> Handler:
    """Ready the handler of a process that does nothing else, by its `warm_up()` if it has one."""
    if hasattr(handler, "warm_up"):
        handler.warm_up()
    gc.collect()
    gc.freeze()  # All that is loaded by now stays, so no later collection need walk through it.
    return handler

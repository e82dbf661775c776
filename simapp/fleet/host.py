"""The actor: it runs whatever work it is handed in a thread, and reports on it."""

import logging
import pickle
import threading
from collections import deque
from dataclasses import dataclass
from typing import Any

import ray

from simapp.errors import GenericNonFatalException
from simapp.fleet.work import Event, Vitals, Work
from simapp.logs import configure_logs

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Report:
    """`vitals` is None until the work is warm."""

    vitals: Vitals | None
    events: list[Event]
    ended: bool
    fault: GenericNonFatalException | None


class Host:
    """It starts nothing by itself, so a copy that Ray restarts works only if the fleet still wants it."""

    def __init__(self) -> None:
        configure_logs()
        self._thread: threading.Thread | None = None
        self._work: Work | None = None
        self._events: deque[Event] = deque()
        self._fault: GenericNonFatalException | None = None
        self._lock, self._stopped = threading.Lock(), False

    def tend(self, start: list[Any], number: int, grace: float | None) -> Report:
        """Be at work or, given `grace`, stop within that many seconds. Calling it again does no harm."""
        with self._lock:
            if grace is not None:
                self._stopped = True
                if self._work:
                    self._work.stop(grace)
            elif not self._thread:
                self._thread = threading.Thread(target=self._run, args=(start[0], number), daemon=True)
                self._thread.start()
            work = self._work
        # A warm-up cannot be interrupted, but it holds nothing.
        ended = (self._stopped and not work) or not (self._thread and self._thread.is_alive())
        events = [self._events.popleft() for _ in range(len(self._events))]
        return Report(work.vitals() if work else None, events, ended, self._fault if ended else None)

    def _run(self, start: ray.ObjectRef[bytes], number: int) -> None:
        try:
            work = pickle.loads(ray.get(start))(number, self._events.append)
            with self._lock:
                if self._stopped:
                    return
                self._work = work
            work.serve()
        except GenericNonFatalException as error:
            self._fault = error
        except Exception as error:  # noqa: BLE001 (the fleet decides what follows)
            _log.exception("The worker failed unexpectedly.")
            self._fault = GenericNonFatalException(f"{type(error).__name__}: {error}")

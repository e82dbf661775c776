"""Keeps a received message hidden from other workers for as long as it is being worked on."""

import logging
import threading
import time
from contextlib import suppress
from contextvars import copy_context
from functools import cache

from simapp.cloud.faults import PassingFault, WorkerFault
from simapp.cloud.queue import LeaseLost, Message, NotPermitted, Queue
from simapp.worker.handler import Abandoned
from simapp.worker.pulse import Pulse

_log = logging.getLogger(__name__)


class Lease:
    """Renews from a thread of its own, until `delete` or `hand_back` ends it."""

    def __init__(self, queue: Queue, message: Message, seconds: int, pulse: Pulse) -> None:
        self.message = message
        self._queue, self._seconds, self._pulse = queue, seconds, pulse
        self._lost = False
        # The lock keeps a slow renewal from hiding a message again after it was handed back.
        self._lock, self._ended = threading.RLock(), threading.Event()
        threading.Thread(target=self._keep, name="lease", daemon=True, context=copy_context()).start()

    def check(self) -> None:
        self._pulse.beat()
        if self._lost:
            raise Abandoned("its lease was lost")

    def delete(self) -> None:
        # After a lapse it comes again, and is then acknowledged without a race.
        with suppress(LeaseLost):
            self._queue.delete(self.message)
        self._ended.set()

    def hand_back(self, delay: int = 0) -> None:
        """Let the message be delivered again after `delay` seconds or, failing that, when the lease ends."""
        with self._lock, suppress(PassingFault, WorkerFault, Abandoned):
            if not self._ended.is_set():
                self._ended.set()
                self._hide(delay)

    def _keep(self) -> None:
        due = time.monotonic() + self._seconds / 3
        while not self._ended.wait(min(0.25, self._seconds / 10)) and not self._lost:
            if time.monotonic() > self._pulse.deadline + 2:  # The handler does not call `check`.
                self.hand_back()
                self._lost = True
            elif time.monotonic() >= due:
                # A lasting fault of the worker's own also meets the loop, which reports it.
                with self._lock, suppress(PassingFault, WorkerFault, Abandoned):
                    due = time.monotonic() + self._seconds / 3
                    if not self._ended.is_set():
                        self._hide(self._seconds)

    def _hide(self, seconds: int) -> None:
        try:
            if not self._lost:
                self._queue.hide(self.message, seconds)
        except LeaseLost:
            self._lost = True
        except NotPermitted as error:
            _warn_once(
                f"{error} Without it, a race longer than VISIBILITY_TIMEOUT ({self._seconds} s) "
                "may be run twice. Grant it, or raise that setting."
            )


@cache
def _warn_once(text: str) -> None:
    _log.warning(text)

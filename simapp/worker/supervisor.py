"""Runs workers in parallel processes, and replaces any that dies or is stuck."""

import logging
import math
import multiprocessing
import pickle
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess

from simapp.cloud.faults import WorkerFault
from simapp.cores import usable_cores
from simapp.errors import SIMULATION_WORKER, GenericNonFatalException
from simapp.settings import Settings
from simapp.worker.child import REPORT_SECONDS, STOP_SECONDS, Ended, Vitals, work
from simapp.worker.delivery import Settled
from simapp.worker.handler import Handler
from simapp.worker.signals import stop_on_signals
from simapp.worker.spans import Span

STUCK_SECONDS, FAILED_STARTS = 300, 10
_log = logging.getLogger(__name__)


@dataclass
class _Child:
    process: BaseProcess
    pipe: Connection
    vitals: Vitals | None = None
    last_life: float = field(default_factory=time.monotonic)
    done: bool = False


class Supervisor:
    """`factory` must be picklable. Each process calls it for its handler, then the handler's `warm_up()`
    if it has one. The callbacks are a Worker's, and are called in the thread of `run`.
    """

    def __init__(
        self,
        queue_url: str,
        factory: Callable[[], Handler],
        settings: Settings,
        *,
        processes: int | None = None,
        until_empty: bool = False,
        stuck_seconds: float = STUCK_SECONDS,
        on_settled: Callable[[Settled], None] = lambda settled: None,
        on_span: Callable[[Span], None] = lambda span: None,
    ) -> None:
        self.processes, self.restarts = processes or usable_cores(), 0
        self._arguments = (queue_url, pickle.dumps(factory), settings, until_empty)
        self._stuck_seconds, self._on_settled, self._on_span = stuck_seconds, on_settled, on_span
        self._children: list[_Child] = []
        self._deadline, self._failed_starts = math.inf, 0
        self._fault: GenericNonFatalException | None = None

    @property
    def ready(self) -> int:
        """The number of processes that are taking work."""
        ready = sum(child.vitals.ready for child in self._children.copy() if child.vitals)
        return ready if self._deadline == math.inf else 0

    @property
    def held(self) -> int:
        return sum(child.vitals.held for child in self._children.copy() if child.vitals)

    def stop(self) -> None:
        """Safe from any thread."""
        self._deadline = min(self._deadline, time.monotonic() + STOP_SECONDS)

    def run(self) -> None:
        """Work until stopped, by `stop`, SIGTERM or Ctrl-C. Raises the first fault of any process."""
        with stop_on_signals(self.stop):
            try:
                while self._deadline == math.inf:
                    while len(self._children) < self.processes:
                        self._start()
                    self._watch()
            finally:
                self.stop()
                for child in self._children:
                    with suppress(OSError):
                        child.pipe.send("stop")
                while self._children:
                    self._watch()
        if self._fault:
            raise self._fault

    def _start(self) -> None:
        context = multiprocessing.get_context("spawn")
        ours, theirs = context.Pipe()
        process = context.Process(target=work, args=(theirs, *self._arguments))
        process.start()
        theirs.close()
        self._children.append(_Child(process, ours))

    def _watch(self) -> None:
        wait([child.pipe for child in self._children], REPORT_SECONDS)
        for child in self._children.copy():
            running, now = child.process.is_alive(), time.monotonic()
            if not self._listen(child) or not running or now > self._deadline:
                self._bury(child)
            elif now - child.last_life > self._stuck_seconds:
                _log.error("Process %s has shown no life for %g s.", child.process.pid, self._stuck_seconds)
                self._bury(child, patience=0)

    def _listen(self, child: _Child) -> bool:
        """Act on a process's reports, and return whether its pipe is still open."""
        while True:
            try:
                if not child.pipe.poll():
                    return True
                report = child.pipe.recv()
            except EOFError, OSError:
                return False
            match report:
                case Span():
                    self._on_span(report)
                case Settled():
                    self._on_settled(report)
                case Vitals():
                    child.vitals, child.last_life = report, time.monotonic() - report.silent_seconds
                case Ended():
                    self._fault, child.vitals = self._fault or report.fault, Vitals()
                    child.done, self.processes = True, self.processes - 1
                    # SQS's counts are estimates, so "empty" does not cut short a race in another process.
                    if self._fault or not self.held:
                        self.stop()
            if not isinstance(report, Ended):
                self._failed_starts = 0

    def _bury(self, child: _Child, patience: float = 1) -> None:
        child.process.join(max(0, min(patience, self._deadline - time.monotonic())))
        child.process.kill()
        child.process.join()
        child.pipe.close()
        self._children.remove(child)
        if child.done or self._deadline < math.inf:
            return
        self.restarts += 1
        self._failed_starts += child.vitals is None
        status = child.process.exitcode
        _log.warning("Process %s ended with status %s; starting another.", child.process.pid, status)
        if self._failed_starts >= FAILED_STARTS:
            message = (
                f"{FAILED_STARTS} processes in a row died while starting, the last with status {status}."
            )
            self._fault = WorkerFault(message, SIMULATION_WORKER)
            self.stop()

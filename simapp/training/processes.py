"""How a trainer's rollout workers are started, and the default way: as processes on this machine."""

import logging
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from multiprocessing.connection import Connection
from typing import Any

from simapp.errors import USER_ERROR_CODE, GenericNonFatalException, UserError
from simapp.logs import configure_logs
from simapp.training.rollout import Rollout

# Runs the workers for as long as its block lasts, and yields a function that the trainer calls often. That
# one restarts any worker that has died, and raises if one has failed for good.
type Starter = Callable[[Sequence[Rollout]], AbstractContextManager[Callable[[], None]]]

_STOP_SECONDS, _MOST_CRASHES = 5, 3
_log = logging.getLogger(__name__)


class _Stopped(BaseException):
    """The trainer has closed the pipe, or died."""


@contextmanager
def local_processes(rollouts: Sequence[Rollout]) -> Iterator[Callable[[], None]]:
    context = multiprocessing.get_context("spawn")
    crashes = 0

    def start(rollout: Rollout) -> tuple[Any, Any]:
        ours, theirs = context.Pipe()
        level = logging.getLogger("simapp").getEffectiveLevel()
        process = context.Process(target=_work, args=(rollout, theirs, level), daemon=True)
        process.start()
        theirs.close()
        return process, ours

    def tend() -> None:
        nonlocal crashes
        for number, (process, pipe) in enumerate(running):
            if process.exitcode is None:
                continue
            with suppress(EOFError, OSError):
                message, code, fault_code = pipe.recv()
                if code == USER_ERROR_CODE:
                    raise UserError(message, fault_code=fault_code)
                raise GenericNonFatalException(message)
            crashes += process.exitcode == 1  # Python's own exit; a signal came from outside.
            if crashes > _MOST_CRASHES:
                raise GenericNonFatalException("Rollout workers keep crashing. Their errors are above.")
            _log.warning("Rollout worker %d ended with code %d, and starts again.", number, process.exitcode)
            running[number] = start(rollouts[number])

    running = [start(rollout) for rollout in rollouts]
    try:
        yield tend
    finally:
        for _, pipe in running:
            pipe.close()
        for process, _ in running:
            process.join(_STOP_SECONDS)
            process.kill()


def _work(rollout: Rollout, pipe: Connection, log_level: int) -> None:
    stopping = threading.Event()

    def listen() -> None:
        with suppress(OSError):
            pipe.poll(None)
        stopping.set()
        time.sleep(_STOP_SECONDS)
        os._exit(0)  # There may be no trainer left to end a worker that is stuck.

    def check() -> None:
        if stopping.is_set():
            raise _Stopped

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The trainer gets Ctrl-C too, and decides.
    threading.Thread(target=listen, daemon=True).start()
    configure_logs(log_level)
    try:
        with suppress(_Stopped):
            rollout.run(check)
    except GenericNonFatalException as error:
        with suppress(OSError):
            pipe.send((error.error_msg, error.error_code, error.fault_code))

"""One supervised process: a Worker, and the pipe on which it reports."""

import os
import pickle
import signal
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection

from simapp.errors import GenericNonFatalException
from simapp.logs import configure_logs
from simapp.settings import Settings
from simapp.worker.handler import warmed
from simapp.worker.loop import Worker

REPORT_SECONDS, STOP_SECONDS = 0.25, 8


@dataclass(frozen=True)
class Vitals:
    ready: bool = False
    held: int = 0
    silent_seconds: float = 0


@dataclass(frozen=True)
class Ended:
    """The last report of a process that is not to be replaced: the queue is empty, or it has a fault."""

    fault: GenericNonFatalException | None = None


def work(pipe: Connection, queue_url: str, factory: bytes, settings: Settings, until_empty: bool) -> None:
    """Anything sent down the pipe stops the worker, and so does the supervisor's death."""
    worker: Worker | None = None
    lock, stopped = threading.Lock(), False

    def stop(*_: object) -> None:
        nonlocal stopped
        if worker is None:
            os._exit(0)  # It holds nothing yet, and a warm-up cannot be interrupted.
        stopped = True
        worker.stop()

    def send(report: object) -> None:
        with lock, suppress(OSError):
            pipe.send(report)

    def listen() -> None:
        with suppress(OSError):
            while not pipe.poll(REPORT_SECONDS):
                if worker:
                    send(Vitals(worker.ready, len(worker.held), worker.silent_seconds))
        stop()
        time.sleep(STOP_SECONDS)
        os._exit(0)  # There may be no supervisor left to end a handler that is stuck.

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The supervisor gets Ctrl-C too, and decides.
    signal.signal(signal.SIGTERM, stop)
    threading.Thread(target=listen, daemon=True).start()
    configure_logs()
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Each process has one core's worth.
    try:
        # Unpickling imports the simulator, which is slow, so it waits until signals are in hand.
        handler = warmed(pickle.loads(factory)())
        worker = Worker(
            queue_url, handler, settings=settings, until_empty=until_empty, on_settled=send, on_span=send
        )
        worker.serve()
    except GenericNonFatalException as error:
        send(Ended(error))
    else:
        if not stopped:
            send(Ended())

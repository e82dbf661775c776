"""Puts together supervised workers, their trace and their HTTP endpoints."""

import logging
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path

from simapp.errors import GenericNonFatalException, log_and_exit
from simapp.logs import configure_logs
from simapp.settings import Settings
from simapp.worker.handler import Handler
from simapp.worker.monitor import Monitor
from simapp.worker.supervisor import STUCK_SECONDS, Supervisor

_log = logging.getLogger(__name__)


def run_service(
    queue_url: str,
    factory: Callable[[], Handler],
    settings: Settings,
    *,
    processes: int | None = None,
    until_empty: bool = False,
    stuck_seconds: float = STUCK_SECONDS,
    host: str = "127.0.0.1",
    port: int | None = None,
    trace: Path | None = None,
) -> None:
    """Do what `simapp worker` does, with any handler. A fault of the worker's own ends in log_and_exit."""
    configure_logs()
    try:
        with ExitStack() as stack:
            monitor = stack.enter_context(closing(Monitor(trace)))
            supervisor = Supervisor(
                queue_url,
                factory,
                settings,
                processes=processes,
                until_empty=until_empty,
                stuck_seconds=stuck_seconds,
                on_settled=monitor.record,
                on_span=monitor.record,
            )
            if port is not None:
                stack.enter_context(monitor.serving(supervisor, host, port))
            _log.info("Taking racers from %s, %d at a time.", queue_url, supervisor.processes)
            supervisor.run()
    except GenericNonFatalException as error:
        log_and_exit(str(error), error.exception_type, error.error_code, fault_code=error.fault_code)
    _log.info("Stopped.")

"""What an operator sees of running workers: their metrics, their trace and their health."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol

from simapp.worker.delivery import Settled
from simapp.worker.metrics import Metrics
from simapp.worker.spans import ChromeTrace, Span

_log = logging.getLogger(__name__)


class Workers(Protocol):
    """Counts over a supervisor's processes or a fleet's actors."""

    @property
    def ready(self) -> int: ...

    @property
    def restarts(self) -> int: ...

    @property
    def held(self) -> int: ...


class Monitor:
    """Close it to finish the trace."""

    def __init__(self, trace: Path | None) -> None:
        self.metrics, self._trace = Metrics(), ChromeTrace(trace) if trace else None

    def record(self, event: Span | Settled, worker: str | None = None) -> None:
        if isinstance(event, Settled):
            self.metrics.add_settled(event)
            return
        self.metrics.add_span(event)
        if self._trace:
            self._trace.add(event, worker)

    @contextmanager
    def serving(self, workers: Workers, host: str, port: int) -> Iterator[None]:
        from simapp.worker.server import health_app, serving

        self.metrics.watch("simapp_processes_ready", "Processes taking work.", lambda: workers.ready)
        self.metrics.watch("simapp_process_restarts", "Processes replaced so far.", lambda: workers.restarts)
        self.metrics.watch("simapp_messages_held", "Messages being raced or stored.", lambda: workers.held)
        with serving(health_app(self.metrics, lambda: workers.ready > 0), host, port) as url:
            _log.info("Serving /healthz, /readyz and /metrics at %s", url)
            yield

    def close(self) -> None:
        if self._trace:
            self._trace.close()

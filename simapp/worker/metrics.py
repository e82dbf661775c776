"""A worker's Prometheus metrics, fed by its spans and its settled messages."""

from collections.abc import Callable

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

from simapp.worker.delivery import Settled
from simapp.worker.spans import Span

_BUCKETS = (0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100, 300)


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        self._seconds = Histogram(
            "simapp_span_seconds", "Time in each kind of work.", ["span"], buckets=_BUCKETS, registry=registry
        )
        self._bytes = Counter("simapp_transfer_bytes", "Bytes moved.", ["span"], registry=registry)
        self._messages = Counter("simapp_messages", "Messages settled.", ["fate"], registry=registry)
        self._racers = Counter("simapp_racers", "Racers answered.", ["status"], registry=registry)

    def add_span(self, span: Span) -> None:
        self._seconds.labels(span.name).observe(span.seconds)
        if "bytes" in span.fields:
            self._bytes.labels(span.name).inc(span.fields["bytes"])

    def add_settled(self, settled: Settled) -> None:
        self._messages.labels(settled.fate).inc()
        if settled.fate != "duplicate":
            for result in settled.results:
                self._racers.labels(result.get("error", {}).get("code", "200")).inc()

    def watch(self, name: str, meaning: str, value: Callable[[], float]) -> None:
        """Add a gauge that is read at each scrape."""
        Gauge(name, meaning, registry=self.registry).set_function(value)

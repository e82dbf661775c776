"""Timed stretches of work, which feed both the metrics and the Chrome trace."""

import json
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from simapp.errors import UserError


@dataclass(frozen=True)
class Span:
    """`start` is in epoch seconds. `fields` hold JSON values; a transfer's include `bytes`."""

    name: str
    start: float
    seconds: float
    pid: int
    fields: dict[str, Any]


@contextmanager
def timed(name: str, record: Callable[[Span], None], **fields: Any) -> Iterator[dict[str, Any]]:
    """Time a block, which may add to the fields, and record it however it ends."""
    start, began = time.time(), time.perf_counter()
    try:
        yield fields
    finally:
        record(Span(name, start, time.perf_counter() - began, os.getpid(), fields))


class ChromeTrace:
    """Writes spans to a file as they come, with a row for each process. Close it to end the JSON list."""

    def __init__(self, path: Path) -> None:
        try:
            self._file = path.open("w", encoding="utf-8", buffering=1)
        except OSError as error:
            raise UserError(f"Cannot write the trace {path}: {error.strerror}.") from error
        self._file.write("[")
        self._rows: dict[str, int] = {}
        self._separator, self._lock = "", threading.Lock()

    def add(self, span: Span, row: str | None = None) -> None:
        row = row or f"worker {span.pid}"
        with self._lock:
            if row not in self._rows:
                self._rows[row] = len(self._rows) + 1
                self._write(ph="M", name="process_name", pid=self._rows[row], args={"name": row})
            # One racer's upload overlaps the next one's race, and spans on one track must nest.
            track = {"pid": self._rows[row], "tid": int(span.name == "upload")}
            times = {"ts": round(span.start * 1e6), "dur": round(span.seconds * 1e6)}
            self._write(ph="X", name=span.name, args=span.fields, **track, **times)

    def close(self) -> None:
        with self._lock, self._file:
            self._file.write("]\n")

    def _write(self, **event: Any) -> None:
        self._file.write(f"{self._separator}{json.dumps(event, default=str)}\n")
        self._separator = ","

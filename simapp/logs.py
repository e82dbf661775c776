"""Logs: JSON lines for machines, plain lines on a terminal, and the racer's id on each."""

import json
import logging
import sys
from contextlib import AbstractContextManager
from contextvars import ContextVar
from datetime import UTC, datetime

_fields: ContextVar[tuple[tuple[str, str], ...]] = ContextVar("log fields", default=())


def log_fields(**fields: str) -> AbstractContextManager[object]:
    """Put these fields on each line that this thread logs inside the block."""
    return _fields.set(tuple(fields.items()))


def configure_logs(level: int = logging.INFO) -> None:
    """Send simapp's logs to stderr. Other libraries' stay off, because botocore's can hold signed headers."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Plain() if sys.stderr.isatty() else _Json())
    logger = logging.getLogger("simapp")
    logger.handlers, logger.propagate = [handler], False
    logger.setLevel(level)


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        line = {"time": time, "level": record.levelname, "pid": record.process, **dict(_fields.get())}
        line["message"] = record.getMessage()
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return json.dumps(line)


class _Plain(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        about = "".join(f"[{value}] " for _, value in _fields.get() if value)
        line = f"{self.formatTime(record, '%H:%M:%S')} {record.levelname:<7} {about}{record.getMessage()}"
        trace = self.formatException(record.exc_info).split("\n") if record.exc_info else []
        return "\n    ".join(map(_printable, [line, *trace]))


def _printable(text: str) -> str:
    """Users' text must not move the cursor or pass for a line of its own."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)

"""A size-bounded folder of files, shared by processes. An entry appears whole or not at all."""

import hashlib
import os
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from io import BufferedReader
from pathlib import Path
from typing import BinaryIO, Self

from simapp.cloud.faults import WorkerFault
from simapp.settings import Settings

_ABANDONED_AFTER = 600  # Seconds without a write, after which a partial file's process must have died.


class Cache:
    """A key must change whenever its content does, so keys hold an ETag. The least recently used go first."""

    def __init__(self, folder: Path, limit: int) -> None:
        self._folder, self._limit = folder, limit

    @classmethod
    def of(cls, settings: Settings) -> Self:
        return cls(settings.cache_dir / "models", settings.cache_size_mb * 1_000_000)

    def open(self, key: str) -> BufferedReader | None:
        """Return the entry, which stays readable even if it is evicted while open."""
        path = self._path(key)
        with suppress(OSError):
            os.utime(path)
        try:
            return path.open("rb")
        except OSError:
            return None

    def add(self, key: str, fill: Callable[[BinaryIO], object]) -> BufferedReader:
        """Store what `fill` writes, and return it as `open` does."""
        from filelock import FileLock  # Commands that only read start sooner without it.

        path, partial = self._path(key), self._folder / f"{uuid.uuid4().hex}.partial"
        try:
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with partial.open("wb") as file:
                fill(file)
            with FileLock(self._folder / "lock", timeout=60):
                with suppress(PermissionError):  # On Windows, another process has the same entry open.
                    partial.replace(path)
                entry = path.open("rb")
                self._evict()
            return entry
        except OSError as error:
            remedy = "Free some space, or set CACHE_DIR to a folder that can be written."
            raise WorkerFault(f"Cannot write to the cache in {self._folder}: {error}. {remedy}") from error
        finally:
            with suppress(OSError):
                partial.unlink()

    def discard(self, key: str) -> None:
        with suppress(OSError):
            self._path(key).unlink()

    def _path(self, key: str) -> Path:
        return self._folder / f"{hashlib.sha256(key.encode(errors='replace')).hexdigest()[:40]}.entry"

    def _evict(self) -> None:
        for path in self._folder.glob("*.partial"):
            with suppress(OSError):
                if time.time() - path.stat().st_mtime > _ABANDONED_AFTER:
                    path.unlink()
        entries = {path: path.stat() for path in self._folder.glob("*.entry")}
        total = sum(stat.st_size for stat in entries.values())
        for path in sorted(entries, key=lambda path: entries[path].st_mtime_ns):
            if total <= self._limit:
                return
            with suppress(PermissionError):  # Windows keeps a file that is open.
                path.unlink()
                total -= entries[path].st_size

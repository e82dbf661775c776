"""Reading and writing locations, alike in S3 and in folders."""

import builtins
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from simapp.cloud.folder import FolderStore
from simapp.cloud.objects import Entry, Version
from simapp.locations import Location
from simapp.settings import Settings, environment_layer, load_settings

if TYPE_CHECKING:
    from simapp.cloud.bucket import BucketStore

__all__ = ["Entry", "Storage", "Version"]


def _go_on() -> None:
    """The guard of a write that nothing can call off."""


class Storage:
    """Safe to share between threads. Passing faults are retried; the errors are those of `faults`.

    `sleep` does the waiting between tries, and may raise to end it.
    """

    def __init__(self, settings: Settings | None = None, *, sleep: Callable[[float], None] = time.sleep):
        self._settings, self._sleep = settings, sleep
        self._folders = FolderStore()
        self._buckets: BucketStore | None = None
        self._lock = threading.Lock()

    def read(self, location: Location, *, limit: int) -> bytes:
        """Return a whole object. One of more than `limit` bytes is a UserError, and is not fetched."""
        return self.read_version(location, limit=limit).data

    def read_version(self, location: Location, *, limit: int) -> Version:
        return self._store(location).read_version(location, limit)

    def read_range(self, location: Location, start: int, length: int) -> bytes:
        """Return `length` bytes, or fewer where the object ends."""
        buffer = memoryview(bytearray(length))
        return bytes(buffer[: self.read_into(location, start, buffer)])

    def read_into(self, location: Location, start: int, buffer: memoryview, etag: str | None = None) -> int:
        """Fill `buffer` as far as the object goes, and return how far. Raises Changed unless at `etag`."""
        return self._store(location).read_into(location, start, buffer, etag)

    def list(self, folder: Location) -> builtins.list[Entry]:
        """Return every object under `folder`, at any depth, sorted by name."""
        return self._store(folder).list(folder)

    def write(self, location: Location, data: bytes | Path, *, guard: Callable[[], None] = _go_on) -> None:
        """Store bytes or a file, whole or not at all. `guard` runs before each try, and may raise."""
        self._store(location).write(location, data, guard)

    def swap(self, location: Location, data: bytes, *, etag: str | None) -> str:
        """Replace version `etag`, or create the object for None, and return the new tag.

        Raises Changed otherwise, which includes a first try that landed but whose reply was lost.
        """
        return self._store(location).swap(location, data, etag)

    def delete(
        self, location: Location, *, etag: str | None = None, guard: Callable[[], None] = _go_on
    ) -> None:
        """Remove an object if it is there and, given `etag`, is still that version."""
        self._store(location).delete(location, etag, guard)

    def download(self, location: Location, path: Path) -> None:
        """Copy an object to a file, whole or not at all, making its folder if need be."""
        self._store(location).download(location, Path(path))

    def check_credentials(self) -> None:
        """Raise WorkerFault if S3 does not accept this machine's keys."""
        self._bucket_store().check_credentials()

    def _store(self, location: Location) -> FolderStore | BucketStore:
        return self._folders if location.bucket is None else self._bucket_store()

    def _bucket_store(self) -> BucketStore:
        with self._lock:
            if self._buckets is None:
                from simapp.cloud.bucket import BucketStore

                self._buckets = BucketStore(self._settings or load_settings(environment_layer()), self._sleep)
            return self._buckets

"""The store for locations on this machine."""

import builtins
import errno
import os
import shutil
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from stat import S_ISDIR, S_ISREG
from typing import BinaryIO

from simapp.cloud.faults import Changed, Forbidden, NotFound, WorkerFault
from simapp.cloud.objects import Entry, Version, check_size
from simapp.errors import UserError
from simapp.locations import Location, get_file_mode

PARTIAL_SUFFIX = ".simapp-partial"
_MACHINE_FAULTS = {errno.ENOSPC, errno.EDQUOT, errno.EMFILE, errno.ENFILE, errno.EIO}


class FolderStore:
    """Each method does what Storage says of the one with its name."""

    def read_version(self, location: Location, limit: int) -> Version:
        with _opened(location) as path, path.open("rb") as file:
            stat = os.fstat(file.fileno())
            check_size(location, stat.st_size, limit)
            data = file.read(stat.st_size or limit + 1)  # A pipe has no size.
        check_size(location, len(data), limit)
        return Version(data, _etag(stat), time.time() - stat.st_mtime)

    def read_into(self, location: Location, start: int, buffer: memoryview, etag: str | None) -> int:
        with _opened(location) as path, path.open("rb") as file:
            stat = os.fstat(file.fileno())
            if etag not in (None, _etag(stat)):
                raise Changed(f"{location} was replaced while it was being read.")
            file.seek(min(start, stat.st_size))
            return file.readinto(buffer)

    def list(self, folder: Location) -> builtins.list[Entry]:
        entries = []
        with _opened(folder) as root:
            for path in _files(root, ()):
                with suppress(FileNotFoundError):
                    stat, name = path.stat(), path.relative_to(root).as_posix()
                    entries.append(Entry(folder / name, name, stat.st_size, _etag(stat), stat.st_mtime))
        return sorted(entries, key=lambda entry: entry.name)

    def write(self, location: Location, data: bytes | Path, guard: Callable[[], None]) -> None:
        with _opened(location) as path, replacing(path) as file:
            if isinstance(data, Path):
                with data.open("rb") as source:
                    shutil.copyfileobj(source, file)
            else:
                file.write(data)
            guard()

    def swap(self, location: Location, data: bytes, etag: str | None) -> str:
        with _opened(location) as path, _unchanged(path, etag):
            with replacing(path) as file:
                file.write(data)
            return _etag(path.stat())

    def delete(self, location: Location, etag: str | None, guard: Callable[[], None]) -> None:
        guard()
        with suppress(NotFound, Changed), _opened(location) as path:
            if etag is None:
                path.unlink()
            else:
                with _unchanged(path, etag):
                    path.unlink()

    def download(self, location: Location, path: Path) -> None:
        with _opened(location) as source, source.open("rb") as content, replacing(path) as file:
            shutil.copyfileobj(content, file)


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Yield a file that takes the place of `path` once it is whole."""
    partial = path.with_name(f".{uuid.uuid4().hex}{PARTIAL_SUFFIX}")
    with _explained(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as file:
                yield file
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def check_folder(location: Location) -> None:
    """Raise UserError, before any work is spent, if files cannot be put under a place on this machine."""
    if location.bucket is None:
        with _explained(path := Path(location.key)):
            nearest = next(place for place in (path, *path.parents) if get_file_mode(place))
        if not nearest.is_dir():
            raise UserError(f"{nearest} is a file. Give a folder for the outputs.")
        if not os.access(nearest, os.W_OK):
            raise Forbidden(f"{nearest} cannot be written to. Check its permissions, or give another folder.")


def machine_fault(error: BaseException) -> WorkerFault | None:
    """Return the fault to report if `error` says that this machine is out of disk or descriptors."""
    if isinstance(error, OSError) and error.errno in _MACHINE_FAULTS:
        return WorkerFault(f"This machine cannot go on: {error}. Free some space or raise its limits.")
    return None


@contextmanager
def _opened(location: Location) -> Iterator[Path]:
    path = Path(location.key)
    if ".." in path.parts or "\0" in location.key:
        raise UserError(f"{location.key!r} leads out of its folder. Use a name without '..'.")
    with _explained(path):
        yield path


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except (FileNotFoundError, NotADirectoryError) as error:
        raise NotFound(f"{error.filename or path} does not exist. Check the path.") from error
    except PermissionError as error:
        raise Forbidden(f"Access to {path} is refused. Check its permissions.") from error
    except OSError as error:
        if error.errno is None:  # Not the file's: a download's network errors pass through here.
            raise
        unusable = UserError(f"Cannot use {path}: {error.strerror}. Choose another path.")
        raise machine_fault(error) or unusable from error


@contextmanager
def _unchanged(path: Path, etag: str | None) -> Iterator[None]:
    """Keep other processes from `path`, which must be at version `etag`, or absent for None."""
    from filelock import FileLock  # Commands that only read start sooner without it.

    lock = path.with_name(f"{path.name}{PARTIAL_SUFFIX}")
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(lock, timeout=30):
        try:
            if etag != (_etag(path.stat()) if get_file_mode(path) else None):
                raise Changed(f"{path} was written by someone else.")
            yield
        finally:
            with suppress(OSError):  # Windows refuses, and filelock removes it there.
                lock.unlink()


def _files(folder: Path, above: tuple[Path, ...]) -> Iterator[Path]:
    """Walk a folder, following links except those that lead back up."""
    if not S_ISDIR(get_file_mode(folder)) or (real := folder.resolve()) in above:
        return
    for path in folder.iterdir():
        if S_ISREG(get_file_mode(path)) and not path.name.endswith(PARTIAL_SUFFIX):
            yield path
        else:
            with suppress(FileNotFoundError, PermissionError):
                yield from _files(path, (*above, real))


def _etag(stat: os.stat_result) -> str:
    return f"{stat.st_ino}-{stat.st_mtime_ns}-{stat.st_size}"

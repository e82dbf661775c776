"""Finds the model folder in whatever the user named, and reads its files as they were when it was listed."""

import hashlib
import os
import tarfile
import tempfile
import threading
from collections.abc import Callable, Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from io import BufferedReader
from pathlib import Path, PurePosixPath

from simapp.cloud.faults import Changed, NotFound
from simapp.cloud.objects import check_size
from simapp.cloud.storage import Entry, Storage
from simapp.errors import UserError, suggest
from simapp.locations import Location
from simapp.models import archives
from simapp.models.bundle import INDEX_SUFFIX, MAX_INDEX_BYTES
from simapp.models.cache import Cache
from simapp.models.metadata import MAX_METADATA_BYTES, METADATA
from simapp.models.pointers import MAX_POINTER_BYTES, POINTERS, holds_weights, is_model_file
from simapp.settings import Settings, environment_layer, load_settings

type Model = str | os.PathLike[str] | Location

SAMPLES = Path(__file__).with_name("samples")
_TRIES = 3
_FEW_INDEXES = 6  # A trainer keeps four or five.
# Below a named folder, in order: upstream's layout, a bare model folder or a car's archive, DeepRacer on AWS.
_LEVELS = ("model/", "", "sagemaker-artifacts/model/")
_MAX_LEVELS = 30


class ModelFolder:
    """A model's files by name. A read raises Changed if its file is no longer the one that was listed."""

    def __init__(
        self,
        location: str,
        files: Mapping[str, Entry],
        read: Callable[[Entry, int, memoryview], int],
        cache: Cache | None = None,
    ) -> None:
        """`location` is what the user named. Only a folder in S3 has a `cache`."""
        self.location, self.files, self.cache = location, files, cache
        self.bytes_read = 0
        self._read, self._lock = read, threading.Lock()
        self._kept: dict[str, bytes] = {}

    def path(self, name: str) -> str:
        """Say where a file is or should be."""
        other, entry = next(iter(self.files.items()))
        return str(entry.location).removesuffix(other) + name

    def read(self, name: str, limit: int) -> bytes:
        check_size(self.files[name].location, self.files[name].size, limit)
        if name in self._kept:
            return self._kept[name]
        self.read_into(name, 0, buffer := memoryview(bytearray(self.files[name].size)))
        return bytes(buffer)

    def read_into(self, name: str, start: int, buffer: memoryview) -> None:
        try:
            filled = self._read(self.files[name], start, buffer)
        except NotFound as error:
            raise Changed(f"{self.path(name)} was removed while it was being read.") from error
        if filled != len(buffer):
            raise Changed(f"{self.path(name)} was replaced while it was being read.")
        with self._lock:
            self.bytes_read += filled

    def read_ahead(self) -> None:
        """Fetch the small files side by side, and keep them for `read`."""
        limits = {METADATA: MAX_METADATA_BYTES} | dict.fromkeys(POINTERS, MAX_POINTER_BYTES)
        # Fetching a few indexes that go unused is quicker than waiting for a pointer to name one.
        if len(indexes := [name for name in self.files if name.endswith(INDEX_SUFFIX)]) <= _FEW_INDEXES:
            limits |= dict.fromkeys(indexes, MAX_INDEX_BYTES)
        names = [name for name in limits if name in self.files and self.files[name].size <= limits[name]]
        with ThreadPoolExecutor(len(limits)) as pool:
            contents = list(pool.map(lambda name: self.read(name, limits[name]), names))
        self._kept.update(zip(names, contents, strict=True))


def sample_names() -> list[str]:
    return sorted(path.name.removesuffix(".tar.xz") for path in SAMPLES.glob("*.tar.xz"))


def resolve_model(model: Model) -> Location:
    """Return where a model is. A sample's name gives its archive, unless a file or folder has that name."""
    if isinstance(model, str) and model in sample_names() and not Path(model).exists():
        return Location.parse(SAMPLES / f"{model}.tar.xz")
    if not str(model).strip():
        raise UserError("The model's name is empty. Give a folder, an archive or s3://bucket/prefix.")
    return Location.parse(model)


def with_model[T](
    model: Model,
    use: Callable[[ModelFolder], T],
    settings: Settings | None = None,
    storage: Storage | None = None,
) -> T:
    """Return `use(folder)`, starting over if a trainer prunes or replaces a file meanwhile."""
    settings = settings or load_settings(environment_layer())
    storage = storage or Storage(settings)
    for _ in range(_TRIES):
        try:
            with open_model(model, storage, Cache.of(settings)) as folder:
                folder.read_ahead()
                return use(folder)
        except Changed as error:
            last = error
    raise UserError(f"{last} That happened {_TRIES} times. Try again when the upload has ended.") from last


@contextmanager
def open_model(model: Model, storage: Storage, cache: Cache) -> Iterator[ModelFolder]:
    """List a folder, prefix, archive or sample. Raises NotFound if it holds no model."""
    location = resolve_model(model)
    name = str(model) if location.parent.key == SAMPLES.resolve().as_posix() else str(location)
    is_local = location.bucket is None
    # Unlike Path.is_file, this never raises, which leaves it to the listing to explain a bad path.
    is_file = is_local and os.path.isfile(location.key)  # noqa: PTH113
    if is_file or (not is_local and location.key.lower().endswith(archives.SUFFIXES)):
        with _unpacked(location, storage, cache) as file:
            yield _archive_folder(name, location, file)
        return

    # Listing model/ first passes over the simtraces and videos that lie beside it.
    files = {f"model/{entry.name}": entry for entry in storage.list(location / "model")}
    if not any(is_model_file(name.removeprefix("model/")) for name in files):
        files = {entry.name: entry for entry in storage.list(location)}
    if not files:
        samples = f", or a sample's name.{suggest(location.name, sample_names())}" if is_local else "."
        raise NotFound(
            f"There is no model at {location}: it does not exist or is empty. "
            f"Give the folder that holds model/{METADATA}, or an archive of it{samples}"
        )

    def read(entry: Entry, start: int, buffer: memoryview) -> int:
        return storage.read_into(entry.location, start, buffer, entry.etag)

    yield ModelFolder(
        name, _model_files(files, location, in_archive=False), read, None if is_local else cache
    )


def _model_files(files: Mapping[str, Entry], location: Location, *, in_archive: bool) -> dict[str, Entry]:
    """Return the files of the model folder, looking inside any folders that only wrap it."""
    everything, levels = files, [_below(files, level) for level in _LEVELS]
    while len(folders := _folders(files)) == 1 and len(levels) < _MAX_LEVELS:
        files = _below(files, f"{folders[0]}/")
        # Outside an archive a wrapper must hold model/: a lone model-old/ is not what was asked for.
        levels += [_below(files, level) for level in _LEVELS if level or in_archive]
    for is_wanted in (holds_weights, is_model_file):
        if found := next((level for level in levels if any(map(is_wanted, level))), None):
            return found
    inside = [str(PurePosixPath(name).parent) for name in everything if name.endswith(f"/{METADATA}")]
    inside += [name for name in everything if name.lower().endswith(archives.SUFFIXES)]
    remedy = f" Name one of those inside it: {', '.join(inside[:10])}." if inside else ""
    remedy = (
        f" If it holds several models or another archive, unpack it first.{remedy}" if in_archive else remedy
    )
    raise NotFound(f"There is no model at {location}: it has no model/{METADATA}.{remedy}")


def _below(files: Mapping[str, Entry], prefix: str) -> dict[str, Entry]:
    return {name.removeprefix(prefix): entry for name, entry in files.items() if name.startswith(prefix)}


def _folders(names: Collection[str]) -> list[str]:
    folders = {name.partition("/")[0] for name in names if "/" in name}
    return sorted(name for name in folders if name != "__MACOSX" and not name.startswith("."))


def _archive_folder(name: str, location: Location, file: BufferedReader) -> ModelFolder:
    offsets, files, lock = {}, {}, threading.Lock()
    for member in tarfile.TarFile(fileobj=file):
        offsets[member.name] = member.offset_data
        files[member.name] = Entry(location / member.name, member.name, member.size, "", 0)

    def read(entry: Entry, start: int, buffer: memoryview) -> int:
        with lock:
            file.seek(offsets[entry.name] + start)
            return file.readinto(buffer)

    return ModelFolder(name, _model_files(files, location, in_archive=True), read)


@contextmanager
def _unpacked(location: Location, storage: Storage, cache: Cache) -> Iterator[BufferedReader]:
    if is_model_file(location.name):
        raise UserError(f"{location} is only one of a model's files. Give its folder, {location.parent}.")
    with ExitStack() as stack:
        if location.bucket is None:
            stat = (path := Path(location.key)).stat()
            archives.check_archive_size(stat.st_size, str(location))
            key = f"{location} {stat.st_ino} {stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}"
        else:
            path = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="simapp-")), "archive")
            key = _download(location, storage, path)
        kept = cache.open(key)
        file = kept or cache.add(key, partial(archives.unpack, path, str(location), _is_model_member))
    try:
        with file:
            yield file
    except (UserError, tarfile.TarError) as error:
        if not kept:
            raise
        # The fault may be in our copy, so the user is blamed only once a new one shows it too.
        cache.discard(key)
        raise Changed(str(error)) from error


def _is_model_member(name: str) -> bool:
    return len(name) < 1024 and is_model_file(PurePosixPath(name).name)


def _download(location: Location, storage: Storage, path: Path) -> str:
    """Fetch an archive that is within the limit, and return its digest."""
    archives.check_archive_size(
        archives.MAX_ARCHIVE_BYTES + len(storage.read_range(location, archives.MAX_ARCHIVE_BYTES, 1)),
        str(location),
    )
    storage.download(location, path)
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()

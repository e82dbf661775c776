"""Downloads an official world into the folder of worlds."""

import re
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from http import HTTPStatus
from http.client import HTTPException
from pathlib import Path
from urllib.error import HTTPError
from urllib.parse import quote
from urllib.request import urlopen

from filelock import FileLock
from PIL import Image

from simapp.errors import GenericNonFatalException, UserError, suggest
from simapp.sim.route_files import read_rows
from simapp.sim.tracks import BUILT_IN, official_worlds
from simapp.sim.world.bundle import Bundle
from simapp.sim.world.props import prop_parts

_REPOSITORY = "https://raw.githubusercontent.com/aws-deepracer-community/deepracer-simapp"
# v5.3.3 is the edition that most models learned on. It lacks two worlds, which come from v6.
_V5, _V6 = "608b024b22efd4dc080c0559b6c0d5b7938efe97", "01f5f015fd852f952b351643898d4beb4f36494b"
_ONLY_IN_V6 = ("Singapore_f1", "Spain_track_f1")
_SILENCE, _PATIENCE = 30, 600  # seconds to wait for the server, and for another fetch into the same folder
_MAX_BYTES = 200 << 20

# Called with a file's name, the bytes of it that have come, and its size if that is known.
type Progress = Callable[[str, int, int | None], None]


@dataclass(frozen=True)
class Fetched:
    """The names of the files that were added, and of the scenery that the source lacks."""

    files: list[str]
    lacking: list[str]


def fetch_world(
    name: str, worlds: Path, mirror: str | None = None, progress: Progress = lambda *_: None
) -> Fetched:
    """Add a world's missing files, and the obstacles and bot car if the source has them.

    The files are those that loading the world asks for, so it is known to load before any of them is put in
    place. Nothing that is already there is changed.
    """
    if name in BUILT_IN:
        raise UserError(f"{name} is built in, so there is nothing to fetch.")
    if name not in official_worlds() and not (mirror and re.fullmatch(r"[\w-]+", name)):
        raise UserError(f"{name} is not an official world.{suggest(name, official_worlds())}")
    source = mirror or f"{_REPOSITORY}/{_V6 if name in _ONLY_IN_V6 else _V5}/bundle"
    if not source.lower().startswith(("http://", "https://")):
        raise UserError(f"{source} is not an http:// or https:// URL. For a folder, set SIMAPP_WORLDS.")
    download = _Download(worlds, source.rstrip("/"), progress)
    try:
        worlds.mkdir(parents=True, exist_ok=True)
        with FileLock(worlds / ".fetch.lock", timeout=_PATIENCE):
            try:
                return download.run(name)
            finally:
                shutil.rmtree(download.staging, ignore_errors=True)
    except OSError as error:
        raise UserError(
            f"{worlds} cannot be written: {error}. Set SIMAPP_WORLDS to another folder."
        ) from error


class _Download(Bundle):
    """A bundle that downloads whatever it lacks into a folder apart."""

    def __init__(self, root: Path, source: str, progress: Progress) -> None:
        super().__init__(root)
        self.origin, self.staging = source, root / ".fetching"
        self._progress = progress
        self._asked: dict[str, Path | None] = {}

    def run(self, name: str) -> Fetched:
        if route := self.need(f"routes/{name}.npy"):
            read_rows(route)
        self.world(name)
        prop_parts(self)
        added = {file: path for file, path in self._asked.items() if path}
        # A track counts as present once it has its world and its route, and those were asked for first.
        for file, path in reversed(added.items()):
            (self.root / file).parent.mkdir(parents=True, exist_ok=True)
            path.replace(self.root / file)
        return Fetched(sorted(added), sorted(self.lacking))

    def find(self, name: str) -> Path | None:
        if path := super().find(name):
            return path
        if name not in self._asked:
            self._asked[name] = self._download(name)
        return self._asked[name]

    def _download(self, name: str) -> Path | None:
        url, path = f"{self.origin}/{quote(name)}", self.staging / name
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with urlopen(url, timeout=_SILENCE) as response, path.open("wb") as file:
                size = response.length
                while block := response.read(1 << 16):
                    file.write(block)
                    self._progress(name, file.tell(), size)
                    if max(file.tell(), size or 0) > _MAX_BYTES:
                        raise UserError(f"{url} is over the limit of {_MAX_BYTES >> 20} MB for a file.")
                if response.length:
                    raise ConnectionError("the connection closed early")
            if path.suffix.lower() in (".png", ".jpg", ".jpeg"):
                with Image.open(path) as image:
                    image.load()
        except (OSError, HTTPException, ValueError) as error:
            if isinstance(error, HTTPError):
                error.close()
                if error.code == HTTPStatus.NOT_FOUND:
                    return None
            raise GenericNonFatalException(
                f"{url} could not be fetched: {error}. Nothing was added. Try again, or give a --mirror."
            ) from error
        return path

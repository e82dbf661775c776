"""Settings and their tracks' files, packed for a node that shares no disk with this one."""

import hashlib
import shutil
import socket
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from filelock import FileLock

from simapp.cloud.faults import WorkerFault
from simapp.locations import local_path
from simapp.settings import Settings, environment_layer, load_settings
from simapp.sim.tracks import BUILT_IN, Track
from simapp.sim.world.bundle import Bundle
from simapp.sim.world.props import prop_parts

_PATIENCE = 120  # seconds to wait for another worker that is unpacking the same files


class Luggage:
    """`tracks` are those that `find_track` gave for these settings, or for others in the same worlds."""

    def __init__(self, settings: Settings, tracks: Sequence[Track]) -> None:
        self._settings, self._route = settings, ""
        self._chosen_cache = settings.cache_dir if settings.cache_dir != _own_cache() else None
        bundle = _Noting(settings.worlds)
        for track in tracks:
            if track.world:
                bundle.find(f"routes/{track.name}.npy")
                bundle.world(track.name)
                prop_parts(bundle)
            elif settings.world_name.lower() not in BUILT_IN:
                route = local_path(settings.world_name)
                self._route = f"own/{route.name}"
                bundle.found[self._route] = route
        self._files = {name: path.read_bytes() for name, path in sorted(bundle.found.items())}

    def unpack(self) -> Settings:
        """Put the files in this node's cache, once for all its workers, and return settings that use them."""
        cache = self._chosen_cache or _own_cache()
        contents = [(name, hashlib.sha256(content).digest()) for name, content in self._files.items()]
        folder = cache / "fleet" / hashlib.sha256(repr(contents).encode()).hexdigest()[:16]
        try:
            self._write(folder)
        except OSError as error:
            raise WorkerFault(
                f"{socket.gethostname()} cannot write {folder}: {error}. Set its SIMAPP_CACHE_DIR."
            ) from error
        name = str(folder / self._route) if self._route else self._settings.world_name
        return replace(self._settings, world_name=name, worlds=folder, cache_dir=cache)

    def _write(self, folder: Path) -> None:
        with FileLock(folder.with_suffix(".lock"), timeout=_PATIENCE):
            if not all((folder / name).is_file() for name in self._files):
                partial = folder.with_suffix(".partial")
                for name, content in self._files.items():
                    (partial / name).parent.mkdir(parents=True, exist_ok=True)
                    (partial / name).write_bytes(content)
                shutil.rmtree(folder, ignore_errors=True)
                partial.rename(folder)


class _Noting(Bundle):
    """A bundle that notes just which files loading a world asks for."""

    def __init__(self, root: Path) -> None:
        super().__init__(root)
        self.found: dict[str, Path] = {}

    def find(self, name: str) -> Path | None:
        if path := super().find(name):
            self.found[name] = path
        return path


def _own_cache() -> Path:
    return load_settings(environment_layer()).cache_dir

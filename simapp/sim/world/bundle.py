"""Reads worlds and models from a folder in the layout of upstream's bundle."""

import posixpath
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from stat import S_ISREG
from urllib.parse import unquote
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np

from simapp.errors import UserError
from simapp.locations import get_file_mode
from simapp.sim.world.surfaces import Colour, Floats, Lamp, Material, Surface, World, box, placement

# Scenery of the city worlds that is too large for some copies of the bundle, or that v5 misnames.
DISPENSABLE = re.compile(
    r"road_light|building_city|bldg_city|tokyo_track_trees|cloud_T_01|York_track_building_wall$"
)
# The height of the collision mesh, where it is not 0.
_FLOORS = {"July_2020": -0.036, "Spain_track": -0.007, "Spain_track_f1": -0.007, "Vegas_track": 0.001}


@dataclass(frozen=True)
class Visual:
    """A mesh, or a box if `mesh` is None. `material` replaces the mesh's own."""

    mesh: str | None
    transform: Floats
    material: Material | None


class Bundle:
    """Files go by their names under `root`, with forward slashes. `lacking` gathers dispensable ones."""

    def __init__(self, root: Path) -> None:
        self.root, self.origin = root, str(root)
        self.read: set[Path] = set()
        self.lacking: set[str] = set()

    def find(self, name: str) -> Path | None:
        """Every file is reached through here."""
        path = self.root / name
        try:
            return path if S_ISREG(get_file_mode(path)) else None
        except (OSError, ValueError) as error:
            raise UserError(f"Cannot access {path}: {error}. Check its name and permissions.") from error

    def need(self, name: str) -> Path | None:
        """Return a file's path, or None for dispensable scenery that is absent."""
        if name.startswith(("/", "..")) or re.search(r"[:\\]", name):
            raise UserError(f"A world in {self.origin} names {name}, which is outside it.")
        if path := self.find(name):
            return path
        if not DISPENSABLE.search(name):
            raise UserError(f"{name} is missing from {self.origin}.")
        self.lacking.add(name)
        return None

    def world_visuals(self, name: str) -> list[Visual]:
        with self._reading(f"worlds/{name}.world") as content:
            includes = ElementTree.fromstring(content).iterfind("world/include")
            placed = [(_file(include), _pose(include)) for include in includes]
        return [
            replace(visual, transform=pose @ visual.transform)
            for model, pose in placed
            if model != "sun"
            for visual in self.model_visuals(model)
        ]

    def model_visuals(self, folder: str) -> list[Visual]:
        with self._reading(f"{folder}/model.config") as content:
            name = _beside(f"{folder}/", ElementTree.fromstring(content).findtext("sdf", "model.sdf"))
        with self._reading(name) as content:
            return [
                _visual(visual, _pose(model) @ _pose(link))
                for model in ElementTree.fromstring(content).iterfind("model")
                for link in model.iterfind("link")
                for visual in link.iterfind("visual")
            ]

    def world(self, name: str) -> World:
        surfaces = [surface for visual in self.world_visuals(name) for surface in self.surfaces(visual)]
        if not surfaces:
            raise UserError(f"{name} in {self.origin} has nothing to draw.")
        with self._reading(f"worlds/{name}.world") as content:
            sdf = ElementTree.fromstring(content)
            lamps = tuple(_lamp(light) for light in sdf.iterfind("world/light") if light.get("name") != "sun")
        return World(surfaces, lamps, sdf.find("world/scene/sky") is not None, _FLOORS.get(name, 0.0))

    def surfaces(self, visual: Visual) -> list[Surface]:
        from simapp.sim.world.meshes import read_collada, read_stl

        mesh = visual.mesh
        if mesh is None:
            surfaces = [box((0, 0, 0), (1, 1, 1), Material())]
        elif not self.need(mesh):
            return []
        else:
            with self._reading(mesh) as content:
                if mesh.lower().endswith(".stl"):
                    surfaces = read_stl(content)
                else:
                    surfaces = read_collada(content, lambda image: self.need(_beside(mesh, image)))
        return [
            replace(surface.moved(visual.transform), material=visual.material or surface.material)
            for surface in surfaces
        ]

    @contextmanager
    def _reading(self, name: str) -> Iterator[bytes]:
        path = self.need(name) or self.root / name
        self.read.add(path)
        try:
            yield path.read_bytes()
        except (OSError, ValueError, ElementTree.ParseError) as error:
            raise UserError(f"{name} in {self.origin} cannot be read: {error}.") from error


def _beside(name: str, relative: str) -> str:
    return posixpath.normpath(posixpath.join(posixpath.dirname(name), unquote(relative.strip())))


def _file(element: Element) -> str:
    return posixpath.normpath(element.findtext("uri", "").strip().removeprefix("model://"))


def _numbers(element: Element, path: str, otherwise: str) -> tuple[float, ...]:
    return tuple(map(float, (element.findtext(path, "").strip() or otherwise).split()))


def _pose(element: Element) -> Floats:
    return placement(_numbers(element, "pose", "0 0 0 0 0 0"))


def _colour(element: Element, path: str, otherwise: str) -> Colour:
    red, green, blue = (
        value / 255 if value > 1 else value for value in _numbers(element, path, otherwise)[:3]
    )
    return red, green, blue


def _visual(visual: Element, parent: Floats) -> Visual:
    mesh, paint = visual.find("geometry/mesh"), visual.find("material")
    if mesh is None and visual.find("geometry/box") is None:
        raise ValueError("only meshes and boxes can be drawn")
    size = _numbers(visual, "geometry/box/size" if mesh is None else "geometry/mesh/scale", "1 1 1")
    material = None
    if paint is not None and paint.find("diffuse") is not None:
        diffuse, ambient, emission = (
            _colour(paint, kind, "0 0 0") for kind in ("diffuse", "ambient", "emissive")
        )
        material = Material(diffuse, ambient, emission)
    return Visual(
        None if mesh is None else _file(mesh), parent @ _pose(visual) @ np.diag([*size, 1]), material
    )


def _lamp(light: Element) -> Lamp:
    pose, colour = _pose(light), _colour(light, "diffuse", "1 1 1")
    if light.get("type") == "directional":
        return Lamp(tuple(pose[:3, :3] @ _numbers(light, "direction", "0 0 -1")), colour)
    constant, linear, quadratic, reach = (
        float(light.findtext(f"attenuation/{term}", otherwise))
        for term, otherwise in (("constant", "1"), ("linear", "1"), ("quadratic", "0"), ("range", "10"))
    )
    return Lamp(tuple(pose[:3, 3]), colour, (constant, linear, quadratic, reach))

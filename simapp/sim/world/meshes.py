"""Reads COLLADA and STL meshes as Gazebo does."""

from collections.abc import Callable
from io import BytesIO
from pathlib import Path
from typing import Any

import collada
import numpy as np

from simapp.sim.world.surfaces import BLACK, WHITE, Colour, Material, Surface

_UNSTATED_AMBIENT = (0.4, 0.4, 0.4)
_STL_TRIANGLE = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("attributes", "<u2")])


def read_stl(content: bytes) -> list[Surface]:
    corners = np.frombuffer(content, _STL_TRIANGLE, offset=84)["corners"]
    return [Surface.flat(corners.astype(np.float64), Material())]


def read_collada(content: bytes, find_texture: Callable[[str], Path | None]) -> list[Surface]:
    """The unit applies. The up axis, transparency, lines, lights and cameras do not."""
    document = _parse(content)
    metres = np.diag([*[document.assetInfo.unitmeter or 1.0] * 3, 1.0])
    surfaces = []
    for geometry, primitive, effect in _primitives(document):
        corners = primitive.vertex[primitive.vertex_index].astype(np.float64)
        uv = corners[..., :2] * 0
        if primitive.texcoordset:
            uv = primitive.texcoordset[0][primitive.texcoord_indexset[0]].astype(np.float64)
        name = _texture_name(effect)
        material = Material(
            _colour(effect, "diffuse", WHITE),
            _colour(effect, "ambient", _UNSTATED_AMBIENT),
            _colour(effect, "emission", BLACK),
            find_texture(name) if name else None,
        )
        if primitive.normal is None:
            surface = Surface.flat(corners, material, uv)
        else:
            surface = Surface(corners, primitive.normal[primitive.normal_index], uv, material)
        surfaces.append(surface.moved(metres @ geometry.matrix))
    return surfaces


def _parse(content: bytes) -> Any:
    try:
        document = collada.Collada(BytesIO(content))
    except collada.DaeError as error:
        raise ValueError(error.msg) from error
    if document.scene is None:
        raise ValueError("it has no scene")
    return document


def _primitives(document: Any) -> list[tuple[Any, Any, Any]]:
    found = []
    for geometry in document.scene.objects("geometry"):
        for primitive in geometry.original.primitives:
            if len(primitive) and not isinstance(primitive, collada.lineset.LineSet):
                binding = geometry.materialnodebysymbol.get(primitive.material)
                fan = primitive.triangleset() if hasattr(primitive, "triangleset") else primitive
                found.append((geometry, fan, binding and binding.target.effect))
    return found


def _texture_name(effect: Any) -> str | None:
    if effect and isinstance(effect.diffuse, collada.material.Map):
        return str(effect.diffuse.sampler.surface.image.path)
    return None


def _colour(effect: Any, name: str, otherwise: Colour) -> Colour:
    value = getattr(effect, name, None)
    return (value[0], value[1], value[2]) if isinstance(value, tuple) else otherwise

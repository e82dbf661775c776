"""What a world is made of, whether it was read or generated."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

type Colour = tuple[float, float, float]
type Floats = NDArray[np.floating[Any]]
WHITE, BLACK = (1.0, 1.0, 1.0), (0.0, 0.0, 0.0)
_HAIR = 3e-5  # metres: a tenth of the thinnest layer that a world means to have


@dataclass(frozen=True, eq=False)
class Material:
    """`texture` is an image file or rows of RGB bytes, top row first."""

    diffuse: Colour = WHITE
    ambient: Colour = BLACK
    emission: Colour = BLACK
    texture: Path | NDArray[np.uint8] | None = None


@dataclass(frozen=True)
class Surface:
    """Triangles of one material. Arrays go by triangle, then corner; corners run anticlockwise in front."""

    corners: Floats
    normals: Floats
    uv: Floats
    material: Material

    @classmethod
    def flat(cls, corners: Floats, material: Material, uv: Floats | None = None) -> Self:
        """Triangles that are lit as the planes that they are."""
        normals = np.repeat(unit(face_normals(corners))[:, None], 3, axis=1)
        return cls(corners, normals, corners[..., :2] if uv is None else uv, material)

    def moved(self, matrix: Floats) -> Self:
        """Apply a 4 x 4 transform."""
        linear = matrix[:3, :3]
        normals = unit(self.normals @ np.linalg.pinv(linear))
        return replace(self, corners=self.corners @ linear.T + matrix[:3, 3], normals=normals)


@dataclass(frozen=True)
class Lamp:
    """A point lamp at `vector` if it has `fading`, and otherwise one that shines along `vector`.

    `fading` is the constant, linear and quadratic terms, then the range.
    """

    vector: tuple[float, float, float]
    colour: Colour
    fading: tuple[float, float, float, float] | None = None


POINT_LAMP = Lamp((0, 0, 15), (0.225, 0.225, 0.225), (0.4, 0.01, 0, 50))


@dataclass(frozen=True)
class World:
    """`lamps` leaves out the sun, which is the same in every world. `floor` is the height of the wheels."""

    surfaces: list[Surface]
    lamps: tuple[Lamp, ...] = (POINT_LAMP,)
    sky: bool = True
    floor: float = 0.0


def unit(vectors: Floats) -> Floats:
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-30))


def face_normals(corners: Floats) -> Floats:
    """Each is twice as long as its triangle's area."""
    return np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])


def triangles(quads: Floats) -> Floats:
    """Split (..., 4, n) quadrilaterals into (triangles, 3, n)."""
    return quads[..., [0, 1, 2, 0, 2, 3], :].reshape(-1, 3, quads.shape[-1])


def sheet(grid: Floats) -> Floats:
    """Triangulate a (rows, columns, n) grid. From the front, columns run right and rows run up."""
    return triangles(np.stack([grid[:-1, :-1], grid[:-1, 1:], grid[1:, 1:], grid[1:, :-1]], axis=2))


def box(centre: tuple[float, ...], size: tuple[float, ...], material: Material) -> Surface:
    """A box whose every face shows the whole texture, upright on the four sides."""
    vertices = np.array([(x, y, z) for z in (-0.5, 0.5) for y in (-0.5, 0.5) for x in (-0.5, 0.5)])
    faces = [[0, 1, 5, 4], [1, 3, 7, 5], [3, 2, 6, 7], [2, 0, 4, 6], [4, 5, 7, 6], [2, 3, 1, 0]]
    uv = np.tile([(0.0, 0), (1, 0), (1, 1), (0, 1)], (6, 1, 1))
    return Surface.flat(triangles(vertices[faces] * size + centre), material, triangles(uv))


def placement(pose: Floats | tuple[float, ...]) -> Floats:
    """The transform of x, y, z, roll, pitch and yaw."""
    matrix = np.eye(4)
    for (first, second), angle in zip(((1, 2), (2, 0), (0, 1)), pose[3:], strict=True):
        turn = np.eye(4)
        turn[first, first] = turn[second, second] = np.cos(angle)
        turn[first, second], turn[second, first] = -np.sin(angle), np.sin(angle)
        matrix = turn @ matrix
    matrix[:3, 3] = pose[:3]
    return matrix


def section(corners: Floats, height: float) -> NDArray[np.float64]:
    """Return x0, y0, x1, y1 of the segments in which triangles cross a height."""
    start, end = corners, np.roll(corners, -1, axis=1)
    crosses = (start[..., 2] > height) != (end[..., 2] > height)
    start, end = start[crosses], end[crosses]
    points = start + (end - start) * ((height - start[:, 2]) / (end[:, 2] - start[:, 2]))[:, None]
    return np.asarray(points[:, :2].reshape(-1, 4), np.float64)


def layered(surfaces: list[Surface]) -> list[Surface]:
    """Of level surfaces at one height, raise the smaller by a hair, so that a road shows over its field."""
    heights: list[float] = []
    raised = []
    for surface in sorted(surfaces, key=lambda surface: -abs(face_normals(surface.corners)[:, 2]).sum()):
        z = surface.corners[..., 2]
        if z.size and np.ptp(z) < _HAIR:
            heights.append(round(z.mean() / _HAIR))
            surface = surface.moved(
                placement((0, 0, _HAIR * min(heights.count(heights[-1]) - 1, 8), 0, 0, 0))
            )
        raised.append(surface)
    return raised

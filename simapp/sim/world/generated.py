"""Makes a world round a bare route, with the markings and colours of the official ones."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simapp.sim.world.surfaces import (
    POINT_LAMP,
    Colour,
    Floats,
    Material,
    Surface,
    World,
    box,
    face_normals,
    placement,
    sheet,
    triangles,
    unit,
)  # fmt: skip

# In metres, as in the official worlds.
_LINE_WIDTH, _DASH_WIDTH, _DASH_LENGTH, _START_LENGTH = 0.0762, 0.0254, 0.0508, 0.12
_ROAD_Z, _LINE_Z, _START_Z = 0.001, 0.0015, 0.0025
_RUN_OFF, _WALL_HEIGHT = 2.0, 0.4
type _Points = NDArray[np.complexfloating[Any]]


def generate(rows: NDArray[np.float64]) -> World:
    """The same rows give the same world."""
    random = np.random.default_rng(len(rows))
    centre, inner, outer = rows[np.r_[True, np.diff(rows[:, :2], axis=0).any(axis=1)]].view(np.complex128).T
    edges = rows[:, 2:].reshape(-1, 2)
    low, high = edges.min(axis=0) - _RUN_OFF, edges.max(axis=0) + _RUN_OFF
    middle, half = complex(*(low + high) / 2), complex(*(high - low) / 2)
    grass = Material(texture=_grain(random, (126, 133, 65), 13))
    surfaces = [
        *_markings(centre, inner, outer),
        _ground(_strip(inner, outer), _ROAD_Z, Material(texture=_grain(random, (64, 63, 61), 4.5))),
        *_wall(middle, half),
        *_trees(random, middle, half),
        *_land(random, middle, abs(half) + 4, grass),
    ]
    return World(surfaces, (replace(POINT_LAMP, vector=(middle.real, middle.imag, 15)),))


def _grain(random: np.random.Generator, colour: Colour, contrast: float) -> NDArray[np.uint8]:
    """A square metre of noise that tiles, coarse and fine at once."""
    frequency = np.hypot(np.fft.fftfreq(512)[:, None], np.fft.rfftfreq(512))
    noise = np.fft.irfft2(np.fft.rfft2(random.normal(size=(512, 512))) * frequency / (frequency + 0.012) ** 2)
    return np.asarray((colour + contrast * noise[..., None] / noise.std()).clip(0, 255), np.uint8)


def _plain(red: int, green: int, blue: int, ambient: float = 0.0) -> Material:
    colour = np.array([red, green, blue]) / 255
    return Material(tuple(colour), tuple(colour * ambient))


def _lift(points: _Points, z: Any) -> Floats:
    return np.stack(np.broadcast_arrays(points.real, points.imag, z), axis=-1)


def _strip(one: _Points, other: _Points) -> _Points:
    return np.stack([one[:-1], one[1:], other[1:], other[:-1]], axis=-1)


def _ground(quads: _Points, z: float, material: Material) -> Surface:
    """Flat quadrilaterals, facing up whichever way their corners run."""
    corners = triangles(_lift(quads, z))
    return Surface.flat(np.where(face_normals(corners)[:, 2:, None] < 0, corners[:, ::-1], corners), material)


def _markings(centre: _Points, inner: _Points, outer: _Points) -> list[Surface]:
    outward = np.exp(1j * np.angle(outer - inner))
    line = outward * _LINE_WIDTH
    borders = np.concatenate([_strip(inner, inner + line), _strip(outer - line, outer)])

    along = np.r_[0, np.abs(np.diff(centre)).cumsum()]
    starts = np.arange(0, along[-1] - _DASH_LENGTH, 2 * _DASH_LENGTH)
    back, front = np.interp(starts, along, centre), np.interp(starts + _DASH_LENGTH, along, centre)
    side = np.exp(1j * np.angle(front - back)) * 0.5j * _DASH_WIDTH
    dashes = np.stack([back - side, front - side, front + side, back + side], axis=-1)

    across = np.linspace(inner[0] + line[0], outer[0] - line[0], 17)
    ranks = across + np.linspace(-0.5, 0.5, 3)[:, None] * _START_LENGTH * 1j * outward[0]
    squares = np.concatenate([_strip(ranks[0], ranks[1]), _strip(ranks[1], ranks[2])[::-1]])
    white = _plain(223, 223, 222)
    return [
        _ground(squares[::2], _START_Z, white),
        _ground(squares[1::2], _START_Z, _plain(45, 45, 45)),
        _ground(dashes, _LINE_Z, _plain(225, 143, 0)),
        _ground(borders, _LINE_Z, white),
    ]


def _wall(middle: complex, half: complex) -> list[Surface]:
    """A low wall in the official teal, with a chevron on each metre of it."""
    down, across = np.mgrid[0:1:128j, 0:1:128j]
    board = np.full((128, 128, 3), (36, 70, 81), np.uint8)
    board[(abs(across - 0.45 - abs(down - 0.56) * 0.4) < 0.045) & (abs(down - 0.56) < 0.26)] = 62, 112, 124
    board[down < 0.1] = 150, 168, 172
    paint = Material((0.6, 0.6, 0.6), (1.3, 1.3, 1.3), texture=board)
    sides = []
    for quarter, (length, depth) in enumerate([(half.real, half.imag), (half.imag, half.real)] * 2):
        side = box((0, depth, _WALL_HEIGHT / 2), (2 * length, 0.06, _WALL_HEIGHT), paint)
        side = replace(side, uv=side.uv * (round(2 * length), 0.99))
        sides.append(side.moved(placement((middle.real, middle.imag, 0, 0, 0, quarter * np.pi / 2))))
    return sides


def _trees(random: np.random.Generator, middle: complex, half: complex) -> list[Surface]:
    """Firs and broadleaves in a belt behind the wall."""
    corners = np.array([half, -half.conjugate(), -half, half.conjugate(), half])
    along = np.r_[0, np.abs(np.diff(corners)).cumsum()]
    count = min(round(along[-1] * 1.1), 200)
    spots = np.interp(
        (np.arange(count) + random.uniform(-0.7, 0.7, count)) / count * along[-1], along, corners
    )
    spots += middle + spots / abs(spots) * random.uniform(1.2, 3.8, count)
    sizes, kinds = random.uniform(0.9, 1.7, count), random.choice(4, count, p=(0.3, 0.3, 0.28, 0.12))

    def turned(chosen: Any, profile: list[tuple[float, float]], sides: int, material: Material) -> Surface:
        radius, z = np.array(profile).T[..., None]
        ring = np.exp(2j * np.pi * np.arange(sides + 1) / sides)
        grids = [
            _lift(spot + size * radius * ring * np.exp(50j * size), size * z)
            for spot, size in zip(spots[chosen], sizes[chosen], strict=True)
        ]
        return Surface.flat(np.concatenate([np.empty((0, 3, 3)), *map(sheet, grids)]), material)

    fir = [(0.34, 0.16), (0.13, 0.58), (0.25, 0.56), (0, 1.2)]
    crown = [(0, 0.26), (0.34, 0.42), (0.36, 0.72), (0, 0.95)]
    return [
        turned(kinds >= 0, [(0.045, 0), (0.035, 0.3)], 3, _plain(84, 60, 40, 1)),
        turned(kinds == 0, fir, 6, _plain(38, 78, 48, 1.1)),
        turned(kinds == 1, fir, 6, _plain(52, 92, 50, 1.1)),
        turned(kinds == 2, crown, 6, _plain(84, 116, 44, 1.1)),
        turned(kinds == 3, crown, 6, _plain(168, 118, 40, 1.1)),
    ]


def _land(random: np.random.Generator, middle: complex, radius: float, grass: Material) -> list[Surface]:
    """A level field, hills round it and mountains behind those."""

    def ridge(sides: int, distances: list[float], heights: list[float]) -> Floats:
        ring = np.exp(-2j * np.pi * (np.arange(sides + 1) % sides) / sides)
        rise = random.uniform(0.25, 1, (len(heights), sides))[:, np.arange(sides + 1) % sides]
        return _lift(middle + np.outer(np.add(distances, radius), ring), np.array(heights)[:, None] * rise)

    hills, mountains = ridge(40, [0, 5, 12, 22], [0, 1.1, 2.6, 3.6]), ridge(56, [50, 70, 85], [-1, 6, 13])
    normals = unit(np.cross(np.roll(hills[:, :-1], -1, 1) - np.roll(hills[:, :-1], 1, 1), _slope(hills)))
    square = middle + radius * np.array([[1 + 1j, -1 + 1j, -1 - 1j, 1 - 1j]])
    return [
        Surface(sheet(hills), sheet(np.hstack([normals, normals[:, :1]])), sheet(hills)[..., :2], grass),
        Surface.flat(sheet(mountains), Material((0.2, 0.2, 0.19), emission=(0.37, 0.44, 0.55))),
        _ground(square, 0, grass),
    ]


def _slope(grid: Floats) -> Floats:
    return np.asarray(np.gradient(grid[:, :-1], axis=0))

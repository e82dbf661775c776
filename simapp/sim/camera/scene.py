"""A track with its cars and obstacles, as any camera sees it."""

import math
import threading
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from simapp.errors import UserError, suggest
from simapp.memory import aligned_bytes
from simapp.settings import Settings
from simapp.sim.camera import raster
from simapp.sim.camera.filters import to_grey, to_rgb
from simapp.sim.camera.looks import LOOKS
from simapp.sim.camera.stage import WORLD, load_stage
from simapp.sim.kit import FRAME_HEIGHT, FRAME_WIDTH, STEREO_CAMERAS, Kit
from simapp.sim.tracks import Track
from simapp.sim.world.props import BOT_CAR, COLOURS, FILMED_CAR, KINDS, MODELS, RACECAR

CAR_FOV = 1.13
# Metres ahead of the origin, metres above the floor, radians down. The car stands a little nose-up.
_MOUNT = 0.1421, 0.1328, 0.2377
# Versions 1 and 2 had their camera 0.2 m ahead of the rear axle, on a level car.
_OLDER_MOUNT = 0.1183, 0.164, 0.2618
_EYE_OFFSET, _TOP_HEIGHT = 0.03, 6.0
# Red, green, blue and a bias, in 65,536ths. One camera's grey is truncated, and a stereo pair's is rounded.
_MONO_GREY, _STEREO_GREY = (19589, 38470, 7471, 0), (19595, 38470, 7471, 32768)
# Texels to a pixel. Upstream's frames are drawn four times as large and shrunk, so they keep more detail.
_FRAME_GRAIN, _PICTURE_GRAIN = 1.8, 1.5
_BAND = 80  # rows of a picture that are drawn at once, so that their samples stay in the processor's cache
_PROP_RADIUS, _PROP_HEIGHT = 0.26, 0.26
_CARS = RACECAR, BOT_CAR
type _Poses = NDArray[np.float64]


@dataclass(frozen=True)
class Prop:
    """`colour` is that of a racecar's body."""

    kind: str
    colour: str = "Black"

    def __post_init__(self) -> None:
        for word, choices in (self.kind, KINDS), (self.colour, tuple(COLOURS)):
            if word not in choices:
                raise UserError(f"{word} is not one of {', '.join(choices)}.{suggest(word, choices)}")


class View(NamedTuple):
    """A pinhole camera, in metres above the floor and radians. `pitch` is positive down; `fov` is across."""

    x: float
    y: float
    z: float
    yaw: float
    pitch: float
    fov: float = CAR_FOV

    @classmethod
    def from_car(cls, x: float, y: float, yaw: float, version: int = 5, left: float = 0.0) -> Self:
        """The camera of a car whose origin is at x, y, moved `left` metres sideways."""
        ahead, z, pitch = _OLDER_MOUNT if version <= 2 else _MOUNT
        cos, sin = math.cos(yaw), math.sin(yaw)
        return cls(x + ahead * cos - left * sin, y + ahead * sin + left * cos, z, yaw, pitch)

    @classmethod
    def from_above(cls, track: Track, size: tuple[int, int] = (640, 480)) -> Self:
        """Straight down on the whole track, with +x to the right and +y up."""
        borders = track.rows[:, 2:].reshape(-1, 2)
        (x, y), (across, up) = (borders.min(axis=0) + borders.max(axis=0)) / 2, np.ptp(borders, axis=0)
        width = 1.25 * max(across, up * size[0] / size[1])
        z = max(_TOP_HEIGHT, width / 6)
        return cls(float(x), float(y), float(z), math.pi / 2, math.pi / 2, 2 * math.atan(width / 2 / z))

    def focal_length(self, width: int) -> float:
        return width / 2 / math.tan(self.fov / 2)

    def project(self, x: float, y: float, z: float, size: tuple[int, int]) -> tuple[float, float, float]:
        """Return a point's column and row in a picture, and its depth, which is negative behind the lens."""
        dx, dy, dz = x - self.x, y - self.y, z - self.z
        cos, sin = math.cos(self.yaw), math.sin(self.yaw)
        ahead, right = dx * cos + dy * sin, dx * sin - dy * cos
        cos, sin = math.cos(self.pitch), math.sin(self.pitch)
        depth, down = ahead * cos - dz * sin, -ahead * sin - dz * cos
        scale = self.focal_length(size[0]) / (depth or math.inf)
        return size[0] / 2 + right * scale, size[1] / 2 + down * scale, depth


class Patch(NamedTuple):
    """A piece of a picture. In one whose sides are even, so are its own sides and its place."""

    rgb: NDArray[np.uint8]
    left: int
    top: int


class _Cast(NamedTuple):
    """The parts to draw, their own colours, and the colours that they have now."""

    parts: NDArray[np.int64]
    colours: NDArray[np.float64]
    paints: NDArray[np.float64]


class _Canvas(threading.local):
    """Shared by a thread's scenes, it stays in the processor's cache and costs no page faults."""

    words: NDArray[np.uint32] = np.empty(0, np.uint32)


_canvas = _Canvas()


class Scene:
    """In every method, `poses` has a row for each prop: its origin's x and y, and its yaw. A NaN hides it.

    `walls` holds x0, y0, x1, y1 of each segment in which the scenery crosses the lidar's height.
    """

    def __init__(self, track: Track, generation: str, props: Sequence[Prop], settings: Settings) -> None:
        self._stage = stage = load_stage(track, generation, settings.cache_dir)
        if len(stage["lacking"]):
            warnings.warn(f"{track.name} is drawn without {', '.join(stage['lacking'])}.", stacklevel=2)
        self.walls: NDArray[np.float64] = stage["walls"]
        self._mesh = stage["packets"], stage["bounds"], stage["texels"]
        self._props, self._gamma = tuple(props), LOOKS[generation].gamma
        self._observed = self._cast([prop.kind for prop in props])
        self._filmed = self._cast([FILMED_CAR if prop.kind in _CARS else prop.kind for prop in props])
        self.randomise(None)

    def randomise(self, seed: int | None) -> None:
        """Give each lamp, obstacle and part of a bot car a random colour, or with None its own again."""
        self._lamps = self._stage["lamps"].copy()
        for cast in self._observed, self._filmed:
            cast.paints[:] = cast.colours
            if seed is not None:
                random = np.random.default_rng(seed % 2**64)
                self._lamps[:, 4:10] = random.random((len(self._lamps), 6))
                for index, own in enumerate(random.spawn(len(self._props))):
                    mine = cast.parts[:, 2] == index
                    if self._props[index].kind != RACECAR:
                        cast.paints[mine] = own.random((mine.sum(), 3))
            if self._gamma:
                cast.paints[:] **= 0.5

    def observe(self, poses: _Poses, car: int, kit: Kit) -> NDArray[np.uint8]:
        """Return the network's input for the prop numbered `car`: 120 x 160 x 1, or x 2 with left first."""
        poses, stereo = self._checked(poses), kit.camera == STEREO_CAMERAS
        x, y, yaw = poses[car].tolist()
        eyes = []
        for left in (_EYE_OFFSET, -_EYE_OFFSET) if stereo else (0.0,):
            view = View.from_car(x, y, yaw, kit.version, left)
            window = FRAME_WIDTH / 2, FRAME_HEIGHT / 2, FRAME_WIDTH, FRAME_HEIGHT
            focal = view.focal_length(FRAME_WIDTH)
            samples = self._draw(self._observed, poses, car, (*view[:5], focal, focal, _FRAME_GRAIN), window)
            eyes.append(to_grey(samples, _STEREO_GREY if stereo else _MONO_GREY))
        return np.concatenate(eyes, axis=2) if stereo else eyes[0]

    def picture(self, poses: _Poses, view: View, size: tuple[int, int] = (640, 480)) -> NDArray[np.uint8]:
        """Return rows of RGB. `size` is the width and the height."""
        return np.concatenate([patch.rgb for patch in self.patches(poses, view, size)])

    def patches(
        self, poses: _Poses, view: View, size: tuple[int, int], *, props_only: bool = False
    ) -> Iterator[Patch]:
        """Yield a picture from top to bottom, or with `props_only` just the pieces that a prop can touch."""
        poses, (width, height) = self._checked(poses), size
        areas = [(0, 0, width, height)]
        if props_only:
            areas = [_area(view, x, y, size) for x, y, yaw in poses.tolist() if math.isfinite(x + y + yaw)]
        focal = view.focal_length(width)
        camera = *map(float, view[:5]), focal / 2, focal, _PICTURE_GRAIN
        for left, first, right, last in areas:
            for top in range(first, last, _BAND) if left < right else ():
                rows = min(_BAND, last - top)
                window = (width / 2 - left + 0.5) / 2, height / 2 - top, (right - left) // 2 + 1, rows
                samples = self._draw(self._filmed, poses, WORLD, camera, window)
                yield Patch(to_rgb(samples, right - left), left, top)

    def _cast(self, models: list[str]) -> _Cast:
        """Props come first, as they hide more than they are hidden."""
        parts, colours = [], []
        for owner, model in *enumerate(map(MODELS.index, models)), (WORLD, WORLD):
            for number, row in enumerate(np.flatnonzero(self._stage["parts"][:, 2] == model)):
                body = owner != WORLD and self._props[owner].kind == RACECAR and number == 0
                parts.append((*self._stage["parts"][row, :2], owner))
                colours.append(COLOURS[self._props[owner].colour] if body else self._stage["colours"][row])
        return _Cast(np.array(parts, np.int64), np.array(colours), np.array(colours))

    def _checked(self, poses: _Poses) -> _Poses:
        poses = np.ascontiguousarray(poses, np.float64)
        if poses.shape != (len(self._props), 3):
            raise ValueError(f"Poses of {poses.shape} do not fit {len(self._props)} props.")
        return poses

    def _draw(
        self,
        cast: _Cast,
        poses: _Poses,
        hide: int,
        camera: tuple[float, ...],
        window: raster.Window,
    ) -> NDArray[np.uint32]:
        if len(room := _canvas.words) < (size := raster.canvas_size(window)):
            room = _canvas.words = aligned_bytes(4 * size).view(np.uint32)
        return raster.draw(
            *self._mesh, cast.parts, cast.paints, poses, hide, self._lamps, self._gamma, camera, window, room
        )


def _area(view: View, x: float, y: float, size: tuple[int, int]) -> tuple[int, int, int, int]:
    """Return the left, top, right and bottom of the pixels that a prop at x, y can touch."""
    corners = [
        view.project(x + dx, y + dy, z, size)
        for dx in (-_PROP_RADIUS, _PROP_RADIUS)
        for dy in (-_PROP_RADIUS, _PROP_RADIUS)
        for z in (0, _PROP_HEIGHT)
    ]
    columns, rows, depths = zip(*corners, strict=True)
    if min(depths) <= 0:
        return 0, 0, *size
    left, top = max(int(min(columns)) - 2, 0) & -2, max(int(min(rows)) - 1, 0) & -2
    return left, top, min(int(max(columns)) + 4 & -2, size[0]), min(int(max(rows)) + 3 & -2, size[1])

"""The light and the sky of upstream's two simulators."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from simapp.sim.world.surfaces import (
    BLACK,
    POINT_LAMP,
    WHITE,
    Colour,
    Floats,
    Lamp,
    Material,
    Surface,
    World,
    sheet,
    unit,
)  # fmt: skip

_SUNLIGHT = (-0.5, 0.1, -0.9)
_SCENE_AMBIENT = 0.5
# v6 changed these worlds. A model sees the version that it learned on, whichever bundle is here.
_SKY_SINCE_V6 = ("reinvent_carpet", "reinvent_concrete", "reinvent_wood", "reInvent2019_wide")
_FILLS_UNTIL_V6 = "reInvent2019_track"
_FILLS = (
    *(Lamp((x, y, -0.765), (0.0875,) * 3) for x, y in ((-0.644, 0), (0.644, 0), (0, -0.644), (0, 0.644))),
    Lamp((0, 0, -1), (0.251,) * 3),
)
# The sky's texture spans these degrees of elevation, and its last rows hold beyond them.
_LOWEST, _HIGHEST = -5, 50


@dataclass(frozen=True)
class Look:
    """With `gamma`, light is linear, and a texel is multiplied by its square root.

    `sky` holds an elevation in degrees and the mean colour there.
    """

    gamma: bool
    sun: Colour
    lamp_gain: float
    background: int
    sky: tuple[tuple[int, int, int, int], ...]
    skylight: Colour = BLACK

    def glow(self, material: Material) -> Floats:
        """The light that a material has with every lamp off."""
        if self.gamma:
            return np.asarray(np.multiply(material.diffuse, self.skylight) + material.emission)
        return np.asarray(np.multiply(material.ambient, _SCENE_AMBIENT) + material.emission)

    def edition(self, name: str, world: World) -> World:
        """Return an official world as this look's simulator had it."""
        if name == _FILLS_UNTIL_V6:
            return replace(world, lamps=(POINT_LAMP,) if self.gamma else _FILLS)
        return replace(world, sky=self.gamma) if name in _SKY_SINCE_V6 else world

    def lamp_table(self, world: World) -> NDArray[np.float32]:
        """The sun and the world's lamps, as the rasteriser takes them."""
        table = []
        dimmed = [
            replace(lamp, colour=tuple(np.multiply(lamp.colour, self.lamp_gain))) for lamp in world.lamps
        ]
        for lamp in Lamp(_SUNLIGHT, self.sun), *dimmed:
            vector = lamp.vector if lamp.fading else -unit(np.array(lamp.vector))
            table.append([*vector, bool(lamp.fading), *lamp.colour, *(lamp.fading or (1, 0, 0, 0))])
        return np.array(table, np.float32)

    def backdrop(self, world: World) -> Colour:
        """The colour below the sky, or all round in a world that has none."""
        return self.sky[0][1:] if world.sky else (self.background, self.background, self.background)

    def dome(self, centre: Floats, radius: float) -> Surface:
        """The sky, which also hides whatever lies beyond the far clip plane."""
        degrees = np.array([_LOWEST, 20, _HIGHEST, 90])[:, None]
        elevation, azimuth = np.broadcast_arrays(np.radians(degrees), np.linspace(2 * np.pi, 0, 17))
        grid = np.dstack([np.cos(azimuth), np.sin(azimuth), np.tan(elevation)]) * np.cos(elevation)[..., None]
        height = ((np.degrees(elevation) - _LOWEST) / (_HIGHEST - _LOWEST)).clip(0.002, 0.998)
        uv = sheet(np.dstack([azimuth / (2 * np.pi), height]))
        return Surface.flat(sheet(grid * radius + centre), Material(BLACK, BLACK, WHITE, self._sky()), uv)

    def _sky(self) -> NDArray[np.uint8]:
        elevation, azimuth = np.linspace(_HIGHEST, _LOWEST, 256)[:, None], np.linspace(0, 2 * np.pi, 256)
        degrees, *colours = np.transpose(self.sky)
        mean = np.stack([np.interp(elevation, degrees, colour) for colour in colours], axis=-1)
        if self.gamma:
            brighter = (
                37 * np.exp(-(((np.degrees(azimuth[None]) - 245) / 65) ** 2))[..., None] * (1, 0.78, 0.5)
            )
        else:
            swing = 0.62 * elevation.clip(None, 15) * np.sin(azimuth) - 8 * np.cos(2 * azimuth)
            brighter = swing[..., None] * (1, 1, 0.8)
        return np.asarray((mean + brighter).round().clip(0, 255), np.uint8)


LOOKS = {
    "classic": Look(
        gamma=False,
        sun=(0.8, 0.8, 0.8),
        lamp_gain=1.0,
        background=178,
        sky=(
            (-5, 190, 195, 192), (-2, 192, 201, 211), (0, 190, 201, 218), (2, 187, 198, 222),
            (6, 176, 190, 224), (10, 163, 179, 221), (15, 147, 163, 213), (50, 96, 118, 190),
        ),
    ),
    # A least-squares fit to the even-numbered frames of Gazebo Sim that benchmarks/camera.py compares.
    "harmonic": Look(
        gamma=True,
        sun=(0.74, 0.75, 0.59),
        lamp_gain=0.59,
        background=218,
        sky=((0, 206, 209, 215), (6, 202, 212, 220), (12, 197, 211, 222), (50, 150, 180, 215)),
        skylight=(0.166, 0.15, 0.166),
    ),
}  # fmt: skip

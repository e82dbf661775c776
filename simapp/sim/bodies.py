"""The sizes of cars and obstacles, and when one has crashed into another."""

import math
from typing import NamedTuple

import numpy as np

from simapp.compiled import kernel
from simapp.sim.route import Floats


class Body(NamedTuple):
    """Metres, in the body's own frame."""

    crash_half_length: float
    crash_half_width: float
    origin_height: float
    # What the lidar's rays meet: of a car, only the camera housing is that high.
    lidar_ahead: float
    lidar_half_length: float
    lidar_half_width: float


_CAR = Body(0.32352 / 2, 0.1961 / 2, 0.0, 0.12, 0.035, 0.04)
_BOX = Body(0.25, 0.2, 0.1, 0.0, 0.2, 0.15)
BODIES = {
    "racecar": _CAR,
    "bot_car": _CAR,
    "box_obstacle": _BOX,
    "amazon_box_obstacle": _BOX,
    "deepracer_box_obstacle": _BOX._replace(lidar_half_length=0.18, lidar_half_width=0.1325),
}
CORNERS = ((1, 1), (1, -1), (-1, -1), (-1, 1))


def body_table(kinds: list[str]) -> Floats:
    """Return a row of `Body` for each kind."""
    return np.array([BODIES[kind] for kind in kinds])


@kernel()
def first_hit(poses: Floats, bodies: Floats, solid: Floats, car: int, x: float, y: float, yaw: float) -> int:
    """Return the first solid body that holds a corner of `car` at this pose, or -1.

    As upstream, other overlaps do not count. A hidden body, whose x is NaN, holds nothing.
    """
    cos, sin = math.cos(yaw), math.sin(yaw)
    for other in range(len(poses)):
        if other == car or not solid[other]:
            continue
        other_cos, other_sin = math.cos(poses[other, 2]), math.sin(poses[other, 2])
        for front, side in CORNERS:
            forward, left = front * bodies[car, 0], side * bodies[car, 1]
            east = x + forward * cos - left * sin - poses[other, 0]
            north = y + forward * sin + left * cos - poses[other, 1]
            along, across = east * other_cos + north * other_sin, north * other_cos - east * other_sin
            if abs(along) < bodies[other, 0] and abs(across) < bodies[other, 1]:
                return other
    return -1

"""The lidar: its scans, and the three network inputs that are made from them."""

import math

import numpy as np
from numpy.typing import NDArray

from simapp.compiled import kernel
from simapp.sim.kit import LIDAR, LIDAR_RAYS, SECTOR_LIDAR, Kit
from simapp.sim.route import Floats

SCANS_A_SECOND = 10
_MOUNT_AHEAD = 0.02913
_MIN_RANGE, _MAX_RANGE, _NOISE = 0.15, 12.0, 0.01
# From front left round the back to front right. The 60 degrees straight ahead are blind.
_ANGLES = np.radians(np.linspace(30, 330, LIDAR_RAYS))


def scan(walls: Floats, poses: Floats, bodies: Floats, car: int, rng: np.random.Generator) -> Floats:
    """Return the 64 ranges of a car in metres, with infinity where a ray meets nothing."""
    ranges = _cast(walls, poses, bodies, car, _ANGLES, np.empty((2, LIDAR_RAYS)), np.full(LIDAR_RAYS, np.inf))
    return np.maximum(ranges + rng.normal(0, _NOISE, LIDAR_RAYS), _MIN_RANGE)


def lidar_input(ranges: NDArray[np.floating], kit: Kit) -> NDArray[np.float32]:
    """Turn a scan into the input of the kit's lidar sensor."""
    if kit.lidar == LIDAR:
        return np.asarray(np.clip(ranges, _MIN_RANGE, 1.0), np.float32)
    ranges = np.where(np.isinf(ranges), np.inf, ranges)
    if kit.lidar == SECTOR_LIDAR:
        return np.asarray(ranges.reshape(8, -1).min(axis=1) < 0.5, np.float32)
    config = kit.lidar_config
    nearest = np.minimum(ranges.reshape(config.num_sectors, -1).min(axis=1), config.clipping_dist)
    bands = np.floor(nearest / (config.clipping_dist / config.num_values_per_sector))
    return np.asarray(bands[:, None] == np.arange(config.num_values_per_sector), np.float32).ravel()


@kernel()
def _cast(
    walls: Floats, poses: Floats, bodies: Floats, car: int, angles: Floats, rays: Floats, ranges: Floats
) -> Floats:
    yaw = poses[car, 2]
    x, y = poses[car, 0] + _MOUNT_AHEAD * math.cos(yaw), poses[car, 1] + _MOUNT_AHEAD * math.sin(yaw)
    for ray in range(len(angles)):
        rays[0, ray], rays[1, ray] = math.cos(yaw + angles[ray]), math.sin(yaw + angles[ray])
    for wall in range(len(walls)):
        _meet(rays, ranges, walls[wall, 0] - x, walls[wall, 1] - y, walls[wall, 2] - x, walls[wall, 3] - y)
    for other in range(len(poses)):
        if other != car:
            cos, sin = math.cos(poses[other, 2]), math.sin(poses[other, 2])
            ahead, length, width = bodies[other, 3], bodies[other, 4], bodies[other, 5]
            east, north = poses[other, 0] + ahead * cos - x, poses[other, 1] + ahead * sin - y
            for front, side in ((1, 1), (1, -1), (-1, -1), (-1, 1)):
                # The side from this corner to the next one clockwise.
                x0, y0 = front * length * cos - side * width * sin, front * length * sin + side * width * cos
                x1, y1 = side * length * cos + front * width * sin, side * length * sin - front * width * cos
                _meet(rays, ranges, east + x0, north + y0, east + x1, north + y1)
    return ranges


@kernel()
def _meet(rays: Floats, ranges: Floats, x0: float, y0: float, x1: float, y1: float) -> None:
    """Shorten every ray from the origin that crosses the segment."""
    area = x0 * y1 - y0 * x1
    for ray in range(len(ranges)):
        side0, side1 = rays[0, ray] * y0 - rays[1, ray] * x0, rays[0, ray] * y1 - rays[1, ray] * x1
        distance = area / (side1 - side0)
        if side0 * side1 <= 0 and 0 < distance <= _MAX_RANGE and distance < ranges[ray]:
            ranges[ray] = distance

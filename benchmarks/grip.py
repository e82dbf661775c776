"""One path follower, in Gazebo and in simapp's car, at rising top speeds: where do the two part?

Gazebo takes about five minutes of CPU. It is driven through tools/gazebo, beside the real files.
"""

import cmath
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import mean
from typing import Any

import numpy as np
from scipy.ndimage import gaussian_filter1d

from benchmarks.report import REAL, Figure, show
from simapp.sim.car import MAX_STEERING, STEP, Car, Constants

WORLDS = ("reinvent_base", "2022_april_open")
TOP_SPEEDS = (2.0, 2.5, 2.75, 3.0, 3.25, 3.5, 3.8)
STARTS = (0.0, 0.5)  # shares of the lap
SPACING = 0.02  # metres between the points of the path
WHEEL_REACH = 0.1  # the origin is this far past the edge when the last wheel leaves the road
TOLERANCE = 0.03  # of a lap time

# The baseline: the best fit to the real traces that has one kind of tyre on both axles.
# fmt: off
ONE_TYRE = {
    3: Constants(0, 0.1177, 100, 1, 0, 0.027, 1.0606, 3.6573, 0.2234, 0, 0,
                 2.272, 2.136, 0.526, 0.2211, 2.110, 1.984, 0.526, 0.2211),
    5: Constants(0.0267, 0.0028, 100, 1, 0, 0.0372, 1.0232, 3.5842, 0.102, 0, 0,
                 1.796, 1.671, 0.2693, 0.1492, 2.134, 1.985, 0.2693, 0.1492),
    6: Constants(0.0467, 0.0865, 100, 1, 0, 0.0305, 1.0239, 3.6, 0.1401, 0, 0,
                 5.155, 4.751, 0.307, 0.227, 3.645, 3.359, 0.307, 0.227),
}
# fmt: on

type Laps = dict[float, list[float | None]]


def car_with(constants: Constants) -> Car:
    car = Car(5, "classic")
    car.constants = np.array(constants)
    return car


class Gazebo:
    """Gazebo's car, with the methods of ours."""

    def __init__(self, car: Any) -> None:
        self._car = car

    def place(self, x: float, y: float, yaw: float) -> None:
        self._frame = self._car.reset(x, y, yaw)

    def drive(self, steering_degrees: float, speed: float) -> None:
        self._frame = self._car.step(steering_degrees, speed)

    @property
    def pose(self) -> tuple[float, float, float]:
        return self._frame.x, self._frame.y, self._frame.yaw

    @property
    def observation(self) -> Any:
        return self._frame.observation


@contextmanager
def gazebo(world: str, worlds: Path = REAL / "bundle") -> Iterator[Gazebo]:
    sys.path.append(str(REAL.parent / "tools" / "gazebo"))
    from gazebo_car import GazeboCar

    with GazeboCar(world, worlds=worlds) as car:
        yield Gazebo(car)


class Follower:
    """Pure pursuit of a smoothed centre line, at down to half the top speed before a bend."""

    def __init__(self, world: str) -> None:
        centre, inner, outer = np.load(REAL / "routes" / f"{world}.npy").view(complex).T
        along = np.concatenate([[0], np.cumsum(abs(np.diff(centre)))])
        self.centre = np.interp(np.arange(0, along[-1], SPACING), along, centre)
        self.path = gaussian_filter1d(self.centre, 0.4 / SPACING, mode="wrap")
        self.heading = np.roll(self.path, -1) - self.path
        self.limit = np.median(abs(outer - inner)) / 2 + WHEEL_REACH

    def laps(self, car: Car | Gazebo) -> Laps:
        return {speed: [self.lap(car, speed, start) for start in STARTS] for speed in TOP_SPEEDS}

    def lap(self, car: Car | Gazebo, top_speed: float, start: float) -> float | None:
        """Seconds for a lap from a standing start, or None if the car leaves the track."""
        points = len(self.path)
        here, passed = round(start * points), 0
        car.place(self.centre[here].real, self.centre[here].imag, cmath.phase(self.heading[here]))
        for step in range(1000):
            x, y, yaw = car.pose
            distances = abs(self.centre - complex(x, y))
            if distances.min() > self.limit:
                break
            passed += (int(distances.argmin()) - here + points // 2) % points - points // 2
            here = int(distances.argmin())
            if passed >= points:
                return step * STEP
            ahead = (here + np.arange(round(0.7 * top_speed / SPACING))) % points
            bend = abs(np.angle(self.heading[ahead] / self.heading[here])).max()
            target = self.path[ahead[len(ahead) // 2]]
            bearing = np.angle((target - complex(x, y)) / cmath.rect(1, yaw), deg=True)
            steering = float(np.clip(2 * bearing, -MAX_STEERING, MAX_STEERING))
            car.drive(steering, top_speed * max(0.5, 1 - bend / 4))
        return None


def agree(ours: list[float | None], theirs: list[float | None]) -> bool:
    """Both finish most laps, in the same time, or neither does. Half is a toss-up, and agrees with either."""
    mine, real = ([time for time in laps if time] for laps in (ours, theirs))
    close = not (mine and real) or abs(mean(mine) / mean(real) - 1) <= TOLERANCE
    return close and abs(len(mine) - len(real)) <= len(STARTS) / 2


def agreed_speed(ours: Laps, theirs: Laps) -> float:
    """The top speed up to which every one agrees."""
    agreed = 0.0
    for speed in TOP_SPEEDS:
        if not agree(ours[speed], theirs[speed]):
            break
        agreed = speed
    return agreed


def measure() -> Iterator[Figure]:
    for world in WORLDS:
        follower = Follower(world)
        with gazebo(world) as car:
            real = follower.laps(car)
        ours, before = follower.laps(Car(5, "classic")), follower.laps(car_with(ONE_TYRE[5]))
        for speed in TOP_SPEEDS:
            case = f"{world} at up to {speed} m/s"
            for name, laps in (("Gazebo", real), ("simapp", ours), ("one tyre", before)):
                times = [time for time in laps[speed] if time]
                finished = f"{case}, {name}: {len(times)} of {len(STARTS)} laps finished"
                yield Figure(finished, mean(times or [0]), "s a lap")
        case = f"{world}: top speed up to which simapp agrees with Gazebo"
        yield Figure(case, agreed_speed(ours, real), "m/s", agreed_speed(before, real), "one tyre")


if __name__ == "__main__":
    show(measure())

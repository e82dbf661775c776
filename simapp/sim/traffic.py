"""Obstacles and bot cars. Neither has physics: they are put where they should be."""

import math
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from simapp.compiled import kernel
from simapp.settings import Settings
from simapp.sim.route import Floats, Route

_CLEAR_OF_FINISH = 1.0  # metres
type _Spline = tuple[Floats, NDArray[np.complex128]]  # the knots, and each piece's coefficients


def traffic_kinds(settings: Settings) -> tuple[list[str], list[str]]:
    """Return the kind of each obstacle, and of each bot."""
    obstacle = "bot_car" if settings.is_obstacle_bot_car else settings.obstacle_type
    obstacles = len(settings.object_positions) or settings.number_of_obstacles
    return [obstacle] * obstacles, ["bot_car"] * settings.number_of_bot_cars


def obstacle_poses(route: Route, settings: Settings, rng: np.random.Generator) -> Floats:
    """Return the obstacles' poses for one episode."""
    places = [
        (fraction * route.length, lane != -1) for fraction, lane in settings.object_positions
    ] or _spread(
        route,
        settings.number_of_obstacles,
        settings.min_distance_between_obstacles,
        rng if settings.randomize_obstacle_locations else None,
    )
    return np.array([route.lane_pose(*place) for place in places]).reshape(-1, 3)


class Bots:
    """The bot cars of one episode. They keep their speed along the centre line and avoid nothing."""

    def __init__(self, route: Route, settings: Settings, rng: np.random.Generator) -> None:
        self._settings, self._rng, self._lanes = settings, rng, _lane_splines(route)
        self._length = route.length
        places = _spread(
            route,
            settings.number_of_bot_cars,
            settings.min_distance_between_bot_cars,
            rng if settings.randomize_bot_car_locations else None,
        )
        self._distances = np.array([distance for distance, _ in places])
        self._inner = np.array([inner for _, inner in places])
        self._change_at = self._distances + self._next_waits(len(places))
        self._halted_for = 0.0

    def halt(self) -> None:
        """Stop every bot for a while, because one has run into a racer."""
        self._halted_for = self._settings.penalty_seconds

    def advance(self, seconds: float) -> Floats:
        """Move on, and return the poses."""
        self._distances += self._settings.bot_car_speed * max(seconds - self._halted_for, 0)
        self._halted_for = max(self._halted_for - seconds, 0)
        span = self._settings.lane_change_distance
        if self._settings.is_lane_change:
            for bot in (self._distances >= self._change_at + span).nonzero()[0]:
                self._inner[bot] ^= True
                self._change_at[bot] += span + self._next_waits(1)[0]
        state = self._distances, self._inner, self._change_at
        return _drive(*self._lanes, *state, span, self._length, np.empty((len(self._distances), 3)))

    def _next_waits(self, count: int) -> Floats:
        """Draw the metres that bots drive before their next lane change."""
        settings = self._settings
        if not settings.is_lane_change:
            return np.full(count, np.inf)
        seconds = self._rng.uniform(settings.lower_lane_change_time, settings.upper_lane_change_time, count)
        return seconds * settings.bot_car_speed


def _spread(
    route: Route, count: int, gap: float, rng: np.random.Generator | None
) -> list[tuple[float, bool]]:
    """Return distances, each with whether its lane is the inner: even and alternating, or random."""
    if not count:
        return []
    end = route.length - _CLEAR_OF_FINISH
    distances = np.linspace(gap, end, count).tolist()
    if rng is None:
        return [(distance, index % 2 == 0) for index, distance in enumerate(distances)]
    for index in rng.permutation(count):
        low = distances[index - 1] + gap if index else gap
        high = distances[index + 1] - gap if index + 1 < count else end
        if low < high:
            distances[index] = rng.uniform(low, high)
    return [(distance, rng.random() < 0.5) for distance in distances]


@lru_cache(maxsize=8)
def _lane_splines(route: Route) -> tuple[_Spline, _Spline]:
    """Return the inner and outer lane, as x + iy by distance along the centre line."""
    from scipy.interpolate import CubicSpline

    splines = []
    for lane in (route.inner_lane, route.outer_lane):
        along = np.array([route.centre.project(x, y)[0] for x, y in lane.points])
        points = lane.points @ [1, 1j]
        if lane.closed:
            along = np.unwrap(along, period=route.length)
            along[-1] = along[0] + route.length
        # Inside a tight bend, neighbouring points can project to the same place or out of order.
        passed = np.maximum.accumulate(np.concatenate([[-np.inf], along[:-1]]))
        keep = (along > passed + 0.02) & (along < along[-1] - 0.02)
        keep[-1] = True
        spline = CubicSpline(along[keep], points[keep], bc_type="periodic" if lane.closed else "natural")
        splines.append((spline.x, spline.c))
    return splines[0], splines[1]


@kernel()
def _drive(
    inner_lane: _Spline,
    outer_lane: _Spline,
    distances: Floats,
    inner: NDArray[np.bool_],
    change_at: Floats,
    span: float,
    length: float,
    poses: Floats,
) -> Floats:
    for bot in range(len(distances)):
        leaving, joining = (inner_lane, outer_lane) if inner[bot] else (outer_lane, inner_lane)
        old, old_slope = _evaluate(leaving, distances[bot], length)
        new, new_slope = _evaluate(joining, distances[bot], length)
        # A lane change is a cubic that leaves one lane and joins the other along their tangents.
        done = max((distances[bot] - change_at[bot]) / span, 0.0)
        share, rate = done * done * (3 - 2 * done), 6 * done * (1 - done) / span
        position = old + share * (new - old)
        slope = old_slope + share * (new_slope - old_slope) + rate * (new - old)
        poses[bot, 0], poses[bot, 1] = position.real, position.imag
        poses[bot, 2] = math.atan2(slope.imag, slope.real)
    return poses


@kernel()
def _evaluate(spline: _Spline, distance: float, length: float) -> tuple[complex, complex]:
    """Return the point and the slope. scipy's own call would cost more than the rest of a step."""
    knots, cubics = spline
    distance, piece = knots[0] + (distance - knots[0]) % length, 0
    while piece + 2 < len(knots) and knots[piece + 1] <= distance:
        piece += 1
    t = distance - knots[piece]
    a, b, c, d = cubics[0, piece], cubics[1, piece], cubics[2, piece], cubics[3, piece]
    return ((a * t + b) * t + c) * t + d, (3 * a * t + 2 * b) * t + c

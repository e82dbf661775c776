"""The lines of a track in the direction of travel, and where a car is on them."""

import math
from bisect import bisect_right
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from simapp.compiled import kernel
from simapp.sim.car import REFERENCE_AHEAD

type Floats = NDArray[np.float64]
type Pose = tuple[float, float, float]  # x, y and yaw in radians

_WHEELS = ((0.082311, 0.079601), (0.082311, -0.079601), (-0.081663, 0.08105), (-0.081663, -0.08105))


class Place(NamedTuple):
    """A car's reference point, measured against the route."""

    x: float
    y: float
    distance: float  # along the centre line, from its first point
    from_centre: float
    track_width: float
    nearer_inner: bool
    wheels_on_road: int
    next_waypoint: int
    closest_waypoint: int


class Line:
    """A polyline. Repeated points stay, because reward functions count on upstream's waypoint numbers."""

    def __init__(self, points: Floats) -> None:
        self.points = np.ascontiguousarray(points)
        steps = np.diff(points, axis=0)
        lengths = np.hypot(*steps.T)
        distances = np.concatenate([[0], np.cumsum(lengths)])
        self.length = float(distances[-1])
        self.closed = bool(np.array_equal(points[0], points[-1]))
        # A row a segment: its start, its unit direction, its length, its distance and its number.
        real = np.flatnonzero(lengths)
        directions = steps[real] / lengths[real, None]
        self.segments: Floats = np.column_stack(
            [points[real], directions, lengths[real], distances[real], real]
        )
        self._starts: list[float] = distances[real].tolist()

    def project(self, x: float, y: float) -> tuple[float, float]:
        """Return the distance along the line of its point nearest to x, y, and how far off that is."""
        _, along, near_x, near_y = _nearest(self.segments, x, y)
        return along, math.hypot(x - near_x, y - near_y)

    def pose_at(self, distance: float) -> Pose:
        """Return the point at a distance, facing the next waypoint. A loop wraps; an open line clamps."""
        distance = distance % self.length if self.closed else min(max(distance, 0), self.length)
        x, y, dx, dy, _, start, _ = self.segments[bisect_right(self._starts, distance) - 1].tolist()
        return x + dx * (distance - start), y + dy * (distance - start), math.atan2(dy, dx)


class Route:
    """A track's rows (centre, inner and outer x, y) as lines. Inner means towards the infield."""

    def __init__(self, rows: Floats, reverse: bool = False) -> None:
        self.is_reversed = reverse
        x, y = rows[:, 0], rows[:, 1]
        rows = rows[::-1] if reverse else rows
        centre, inner, outer = rows[:, 0:2], rows[:, 2:4], rows[:, 4:6]
        self.centre, self.inner, self.outer = Line(centre), Line(inner), Line(outer)
        self.inner_lane, self.outer_lane = Line((centre + inner) / 2), Line((centre + outer) / 2)
        self.length = self.centre.length
        self.clockwise = (self.centre.closed and bool(x[:-1] @ y[1:] < x[1:] @ y[:-1])) != reverse
        self.waypoints = [(x, y) for x, y in centre.tolist()]
        # Out along one border and back along the other. On a loop the two crossings cancel.
        outline = np.concatenate([outer, inner[::-1], outer[:1]])
        self._geometry = self.centre.segments, self.inner.segments, self.outer.segments, outline

    def locate(self, x: float, y: float, yaw: float) -> Place:
        """Measure a car whose origin is at x, y."""
        return Place._make(_locate(*self._geometry, x, y, yaw, REFERENCE_AHEAD))

    def lane_pose(self, distance: float, inner: bool) -> Pose:
        """Return the pose in a lane beside the centre line's point at `distance`."""
        lane = self.inner_lane if inner else self.outer_lane
        return lane.pose_at(lane.project(*self.centre.pose_at(distance)[:2])[0])

    def in_inner_lane(self, x: float, y: float) -> bool:
        return self.inner.project(x, y)[1] < self.outer.project(x, y)[1]

    def lead(self, distance: float, other: float) -> float:
        """Return how far `other` is ahead of `distance` the short way round; negative when behind."""
        half = self.length / 2
        return (other - distance + half) % self.length - half if self.centre.closed else other - distance


@kernel()
def _nearest(segments: Floats, x: float, y: float) -> tuple[int, float, float, float]:
    """Return the nearest segment's row, and the distance and position of its nearest point."""
    best, best_row, best_reach = np.inf, 0, 0.0
    for row in range(len(segments)):
        east, north = x - segments[row, 0], y - segments[row, 1]
        dx, dy = segments[row, 2], segments[row, 3]
        reach = min(max(east * dx + north * dy, 0.0), segments[row, 4])
        gap = (east - reach * dx) ** 2 + (north - reach * dy) ** 2
        if gap < best:
            best, best_row, best_reach = gap, row, reach
    near_x = segments[best_row, 0] + best_reach * segments[best_row, 2]
    near_y = segments[best_row, 1] + best_reach * segments[best_row, 3]
    return best_row, segments[best_row, 5] + best_reach, near_x, near_y


@kernel()
def _inside(outline: Floats, x: float, y: float) -> bool:
    inside = False
    for corner in range(len(outline) - 1):
        y0, y1 = outline[corner, 1], outline[corner + 1, 1]
        if (y0 > y) != (y1 > y):
            x0, x1 = outline[corner, 0], outline[corner + 1, 0]
            inside ^= x < x0 + (y - y0) * (x1 - x0) / (y1 - y0)
    return inside


@kernel()
def _locate(
    centre: Floats,
    inner: Floats,
    outer: Floats,
    outline: Floats,
    x: float,
    y: float,
    yaw: float,
    ahead: float,
) -> tuple[float, float, float, float, float, bool, int, int, int]:
    cos, sin = math.cos(yaw), math.sin(yaw)
    wheels = 0
    for forward, left in _WHEELS:
        wheels += _inside(outline, x + forward * cos - left * sin, y + forward * sin + left * cos)

    x, y = x + ahead * cos, y + ahead * sin
    row, distance, centre_x, centre_y = _nearest(centre, x, y)
    _, _, inner_x, inner_y = _nearest(inner, centre_x, centre_y)
    _, _, outer_x, outer_y = _nearest(outer, centre_x, centre_y)
    width = math.hypot(inner_x - outer_x, inner_y - outer_y)
    nearer_inner = math.hypot(x - inner_x, y - inner_y) < math.hypot(x - outer_x, y - outer_y)

    # A waypoint belongs to the segment that it starts, and the very end is followed by waypoint 0.
    if row + 1 < len(centre) and distance >= centre[row + 1, 5]:
        row += 1
    behind = int(centre[row, 6])
    if row + 1 == len(centre) and distance >= centre[row, 5] + centre[row, 4]:
        following, closest = 0, behind + 1
    else:
        following, closest = behind + 1, behind + (distance - centre[row, 5] > centre[row, 4] / 2)
    from_centre = math.hypot(x - centre_x, y - centre_y)
    return x, y, distance, from_centre, width, nearer_inner, wheels, following, closest

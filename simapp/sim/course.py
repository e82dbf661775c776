"""Everything that stands or moves on the track in one episode, and where a car can be set down."""

import math

import numpy as np

from simapp.settings import Settings
from simapp.sim.bodies import body_table, first_hit
from simapp.sim.car import REFERENCE_AHEAD
from simapp.sim.route import Floats, Pose, Route
from simapp.sim.traffic import Bots, obstacle_poses, traffic_kinds

HIDDEN: Pose = (math.nan, math.nan, 0.0)
_NEARBY = 1.0  # metres along the centre line within which an object decides a car's lane
_BACK_OFF = 0.25  # metres
_PARK_YAWS = {"bottom": 0, "right": 90, "top": 180, "left": 270}


class Course:
    """Bodies are numbered in upstream's order: racers, obstacles, bots. `poses` has a row for each."""

    def __init__(self, route: Route, settings: Settings, racers: int, rng: np.random.Generator) -> None:
        self.route, self._settings, self._racers = route, settings, racers
        obstacles, bots = traffic_kinds(settings)
        self.kinds = ["racecar"] * racers + obstacles + bots
        self.obstacles = range(racers, racers + len(obstacles))
        self.bodies = body_table(self.kinds)
        self.solid = np.ones(len(self.kinds))  # a car that serves a penalty is not
        self.poses: Floats = np.full((len(self.kinds), 3), HIDDEN)
        self.poses[self.obstacles] = obstacle_poses(route, settings, rng)
        self.bots = Bots(route, settings, rng) if bots else None
        self._parking = iter(settings.park_positions)
        self.advance(0.0)

    def advance(self, seconds: float) -> None:
        if self.bots:
            self.poses[self.obstacles.stop :] = self.bots.advance(seconds)

    def hit(self, car: int, pose: Pose) -> int | None:
        """Return the body into which a car at this pose has crashed."""
        other = first_hit(self.poses, self.bodies, self.solid, car, *pose) if len(self.kinds) > 1 else -1
        return other if other >= 0 else None

    def distance(self, body: int, ahead: float = 0.0) -> float:
        """Return where a body's origin, or a point ahead of it, is along the centre line."""
        x, y, yaw = self.poses[body].tolist()
        return self.route.centre.project(x + ahead * math.cos(yaw), y + ahead * math.sin(yaw))[0]

    def is_behind(self, car: int, other: int) -> bool:
        return self.route.lead(self.distance(car, REFERENCE_AHEAD), self.distance(other, REFERENCE_AHEAD)) > 0

    def nearby(self, distance: float, bodies: range) -> int | None:
        """Return the nearest of `bodies`, if it is close to a distance along the centre line."""
        gaps = [(abs(self.route.lead(distance, self.distance(body))), body) for body in bodies]
        return min(gaps)[1] if gaps and min(gaps)[0] < _NEARBY else None

    def in_inner_lane(self, body: int) -> bool:
        return self.route.in_inner_lane(*self.poses[body, :2])

    def start_pose(self, car: int, start: float, avoid_traffic: bool) -> Pose:
        """Return a car's place on the grid, for a start line at `start` metres."""
        route = self.route
        if self._racers > 1:
            lane = route.inner_lane if car % 2 else route.outer_lane
            behind = car * min(max(self._settings.start_pos_offset, 0), 1)
            pose = lane.pose_at(lane.project(*route.centre.pose_at(start)[:2])[0] - behind)
            return self.free_pose(car, pose, start - behind)
        other = self.nearby(start, range(1, len(self.kinds))) if avoid_traffic else None
        if other is None:
            return self.free_pose(car, route.centre.pose_at(start), start)
        return self.free_pose(car, route.lane_pose(start, not self.in_inner_lane(other)), start)

    def free_pose(self, car: int, wanted: Pose, distance: float) -> Pose:
        """Return `wanted` or, if that is inside something, the first free lane from `distance` backwards."""
        if self.hit(car, wanted) is None:
            return wanted
        behind = np.arange(0, self.route.length / 4, _BACK_OFF)
        poses = (self.route.lane_pose(distance - back, inner) for back in behind for inner in (True, False))
        return next((pose for pose in poses if self.hit(car, pose) is None), wanted)

    def parking_pose(self) -> Pose:
        """Return where the next car to finish waits. With no place given for it, it leaves the scene."""
        place = next(self._parking, None)
        yaw = math.radians(_PARK_YAWS[self._settings.park_location] + 180 * self.route.clockwise)
        return (*place, math.remainder(yaw, math.tau)) if place else HIDDEN

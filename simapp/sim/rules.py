"""The race rules for one car: progress, incidents, penalties, resets and laps."""

import math
from enum import IntEnum
from typing import NamedTuple

from simapp.settings import Settings
from simapp.sim.car import Car
from simapp.sim.course import Course
from simapp.sim.route import Place, Pose

MAX_EPISODE_STEPS = 100_000
_STILL_METRES, _STILL_STEPS = 0.0003, 15
_SLOWEST_SPEED, _SPARE_SECONDS, _SPARE_PENALTIES = 0.4, 15, 10
_VERSION_1_SPEED = 0.3  # that car drives at this share of its command
_ROUNDING = 1e-9  # seconds; sums of 1/15 are not exact


class Status(IntEnum):
    """A simtrace has the names in lower case. Stored records have the numbers, so those must not change."""

    PREPARE = 0
    IN_PROGRESS = 1
    PAUSE = 2
    PARK = 3
    LAP_COMPLETE = 4
    CRASHED = 5
    OFF_TRACK = 6
    IMMOBILIZED = 7
    REVERSED = 8
    TIME_UP = 9


INCIDENTS = (Status.CRASHED, Status.IMMOBILIZED, Status.OFF_TRACK, Status.REVERSED)


class Step(NamedTuple):
    """The verdict on one step. `pose` and `place` are from before its action; the times are from its end."""

    episode: int
    steps: int
    pose: Pose
    place: Place
    progress: float
    status: Status
    done: bool
    driven: bool  # the action was applied, so the step earns a reward
    time: float
    lap_time: float
    pause_duration: float
    obstacle_crash_counter: int


def lap_progress(fraction: float, previous: float) -> float:
    """Return the percentage for a fraction of a lap past the start line, nearest to the previous one."""
    progress = 100 * fraction
    if progress <= 0:
        progress += 100
    if previous > progress + 50:
        progress += 100
    if progress > previous + 50:
        progress -= 100
    return min(progress, 100.0)


def lap_limit(length: float, version: int, settings: Settings) -> float:
    """Return the seconds after which a lap is given up, so that a hopeless model cannot drive for ever."""
    if settings.race_duration:
        return math.inf
    slowest = _SLOWEST_SPEED * (_VERSION_1_SPEED if version == 1 else 1)
    penalty = max(settings.off_track_penalty, settings.collision_penalty)
    return length / slowest + _SPARE_SECONDS + _SPARE_PENALTIES * penalty


class Referee:
    """Follows one car through one episode. A step is `look`, then physics, then `judge`."""

    def __init__(
        self,
        car: Car,
        number: int,
        course: Course,
        settings: Settings,
        *,
        start: float,
        episode: int,
        now: float,
        lap_limit: float,
    ) -> None:
        self._car, self._number, self._course, self._settings = car, number, course, settings
        self._start, self._lap_began, self._lap_limit = start, now, lap_limit
        self.episode, self.progress = episode, 0.0
        self.phase = Status.PREPARE
        self.held = False  # by a spectator's pause
        self._laps_left = settings.number_of_trials if settings.is_continuous else 1
        self._resets_left = settings.number_of_resets
        self.steps = self._still_steps = self._backward_steps = self._resets_at_obstacle = 0
        self._last_obstacle: int | None = None
        self._pause_ends = 0.0
        self.pose = car.pose
        self.place = course.route.locate(*self.pose)

    @property
    def driving(self) -> bool:
        return self.phase is Status.IN_PROGRESS and not self.held

    def look(self) -> None:
        """Measure the car before the action moves it, as upstream does."""
        self.steps += 1
        if self.phase is Status.PARK:
            return
        route = self._course.route
        self._before, previous = (self.pose, self.place), self.progress
        self.pose = self._car.pose
        self.place = route.locate(*self.pose)
        self.progress = lap_progress((self.place.distance - self._start) / route.length, previous)

        moved = math.dist(self.pose[:2], self._before[0][:2])
        self._still_steps = self._still_steps + 1 if self.driving and moved <= _STILL_METRES else 0
        self._backward_steps = self._backward_steps + 1 if self.driving and self.progress < previous else 0
        self._hit = self._course.hit(self._number, self.pose) if self.driving else None
        self._blameless = (
            self._hit is not None
            and self._hit not in self._course.obstacles
            and not self._course.is_behind(self._number, self._hit)
        )

    def judge(self, now: float, *, time_up: bool = False, waiting: bool = False) -> Step:
        """Decide the step that `look` began. While `waiting`, the start is held and the lap is not timed."""
        driven, episode, progress = self.driving, self.episode, self.progress
        lap_time = now - self._lap_began
        if self.phase is Status.PARK:
            status = Status.PARK
        elif progress == 100 and self._laps_left == 1:
            status = Status.LAP_COMPLETE
        elif time_up or lap_time > self._lap_limit or self.steps >= MAX_EPISODE_STEPS:
            status = Status.TIME_UP
        elif driven:
            status = self._incident()
        else:
            status = Status.PREPARE if self.phase is Status.PREPARE else Status.PAUSE

        done = status in (Status.PARK, Status.LAP_COMPLETE, Status.TIME_UP)
        if status in INCIDENTS:
            done = not self._resets_left
            if not done:
                self._reset(status, now)
        pause = self._pause_ends - now if self.phase is Status.PAUSE else 0.0

        if done:
            self.phase = Status.PARK
        elif waiting:
            self._lap_began = now
        elif not driven and pause <= _ROUNDING:
            self.phase = Status.IN_PROGRESS
            self._course.solid[self._number] = True
        if progress == 100 and not done:
            self._laps_left -= 1
            self.episode, self.progress, self._lap_began = episode + 1, 0.0, now
        verdict = progress, status, done, driven, now, lap_time, round(pause, 9) + 0.0
        return Step(episode, self.steps, self.pose, self.place, *verdict, self._resets_at_obstacle)

    def _incident(self) -> Status:
        if self._hit is not None:
            if not self._blameless:
                return Status.CRASHED
            if self._course.bots and self._hit >= self._course.obstacles.stop:
                self._course.bots.halt()
        elif not self.place.wheels_on_road:
            return Status.OFF_TRACK
        elif self._still_steps >= _STILL_STEPS:
            return Status.IMMOBILIZED
        elif self._backward_steps >= self._settings.number_of_reverse_counts:
            return Status.REVERSED
        return Status.IN_PROGRESS

    def _reset(self, incident: Status, now: float) -> None:
        settings = self._settings
        if incident is Status.CRASHED:
            penalty = settings.collision_penalty
            pose = self._put_back(self.pose, self.place) if self._hit in self._course.obstacles else self.pose
        else:
            penalty = 0.0 if incident is Status.IMMOBILIZED else settings.off_track_penalty
            pose = self._put_back(*self._before)
        self._car.place(*pose)
        self._resets_left -= 1
        self.phase, self._pause_ends = Status.PAUSE, now + penalty
        self._course.solid[self._number] = not penalty

    def _put_back(self, pose: Pose, place: Place) -> Pose:
        """Return where a car that was last seen at `pose` resumes."""
        course, settings, route = self._course, self._settings, self._course.route
        distance = place.distance
        obstacle = course.nearby(distance, course.obstacles)
        if obstacle is None:
            inner = route.inner_lane.project(*pose[:2])[1] < route.outer_lane.project(*pose[:2])[1]
            self._resets_at_obstacle = 0
        else:
            inner = not course.in_inner_lane(obstacle)
            distance = course.distance(obstacle) - settings.reset_behind_dist
            if settings.enable_mercy_reset:
                self._resets_at_obstacle = (
                    self._resets_at_obstacle + 1 if obstacle == self._last_obstacle else 1
                )
                if self._resets_at_obstacle >= settings.max_resets_after_crash:
                    self._resets_at_obstacle = 0
                    distance = course.distance(obstacle) + settings.reset_ahead_dist
        self._last_obstacle = obstacle
        return course.free_pose(self._number, route.lane_pose(distance, inner), distance)

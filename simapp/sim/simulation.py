"""Cars on a track, one step at a time. Races, training and the Gymnasium environment all use this step."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simapp.settings import Settings
from simapp.sim import lidar
from simapp.sim.camera.scene import Prop, Scene
from simapp.sim.car import STEP, Car
from simapp.sim.course import Course
from simapp.sim.kit import Kit
from simapp.sim.parameters import reward_parameters
from simapp.sim.route import Pose, Route
from simapp.sim.rules import Referee, Status, Step, lap_limit
from simapp.sim.tracks import Track
from simapp.sim.traffic import traffic_kinds

type Observation = dict[str, NDArray[Any]]
type Action = tuple[float, float]  # degrees to the left, and m/s


@dataclass(frozen=True)
class Disturbance:
    """Standard deviations of what differs from one real run to the next."""

    start_metres: float = 0.0
    start_radians: float = 0.0
    step_seconds: float = 0.0
    grip: float = 0.0  # a share of the tyres' friction, drawn for each episode


CALM = Disturbance()


class Simulation:
    """Call `reset`, then `observe` and `step` in turn until `finished`. The same seed gives the same run."""

    def __init__(
        self,
        track: Track,
        settings: Settings,
        kits: Sequence[Kit],
        *,
        colours: Sequence[str] = (),
        disturbance: Disturbance = CALM,
    ) -> None:
        self.track, self.settings, self.kits, self.disturbance = track, settings, kits, disturbance
        self.generations = [settings.generation or kit.generation for kit in kits]
        self.cars = [Car(kit.version, name) for kit, name in zip(kits, self.generations, strict=True)]
        obstacles, bots = traffic_kinds(settings)
        self.props = [Prop("racecar", colour) for colour in colours or ["Black"] * len(kits)]
        self.props += [Prop(kind) for kind in obstacles + bots]
        self._routes: dict[bool, Route] = {}
        self.restart(settings.seed)

    @cached_property
    def scenes(self) -> dict[str, Scene]:
        """The look of each generation that a car needs."""
        return {name: Scene(self.track, name, self.props, self.settings) for name in set(self.generations)}

    def restart(self, seed: int | Sequence[int]) -> None:
        """Go back to before the first episode."""
        # Separate streams keep the traffic the same for every racer, whatever its sensors and lap times.
        self._episode_rng, self._noise_rng = np.random.default_rng(seed).spawn(2)
        self.time = 0.0
        self.start_fraction, self.reversed = self.settings.start_position_offset, self.settings.reverse_dir
        self.referees: list[Referee] = []

    def reset(self, *, training: bool = False, pose: Pose | None = None) -> None:
        """Begin an episode. A training one starts clear of traffic, and moves the start of the next."""
        settings, (rng,) = self.settings, self._episode_rng.spawn(1)
        if self.reversed not in self._routes:
            self._routes[self.reversed] = Route(self.track.rows, self.reversed)
        route = self._routes[self.reversed]
        self.course = course = Course(route, settings, len(self.cars), rng)
        self.look_seed = int(rng.integers(2**31)) if settings.enable_domain_randomization else None
        if self.look_seed is not None:
            for scene in self.scenes.values():
                scene.randomise(self.look_seed)

        # On an open track a moved start line would leave less than a lap to drive.
        start = self.start_fraction % 1 * route.length * route.centre.closed
        episode = max((referee.episode + 1 for referee in self.referees), default=0)
        self.referees = []
        for number, car in enumerate(self.cars):
            self._set_down(car, pose or course.start_pose(number, start, avoid_traffic=training))
            course.poses[number] = car.pose
            limit = lap_limit(route.length, self.kits[number].version, settings)
            referee = Referee(
                car, number, course, settings, start=start, episode=episode, now=self.time, lap_limit=limit
            )
            if pose:
                referee.progress = 100 * ((referee.place.distance - start) / route.length % 1)
            self.referees.append(referee)
        self._scans: dict[int, tuple[int, NDArray[np.float32]]] = {}

        if training and settings.change_start_position:
            self.start_fraction = round(self.start_fraction + settings.round_robin_advance_dist, 12) % 1
        if training and settings.alternate_driving_direction:
            self.reversed = not self.reversed

    @property
    def finished(self) -> bool:
        done = any if self.settings.done_condition == "any" else all
        return done(referee.phase is Status.PARK for referee in self.referees)

    def observe(self, car: int = 0) -> Observation:
        """Return a car's network inputs, by sensor name."""
        kit, scene = self.kits[car], self.scenes[self.generations[car]]
        observation: Observation = {kit.camera: scene.observe(self.course.poses, car, kit)}
        if kit.lidar:
            # The lidar is slower than the camera, so some steps repeat a scan.
            number = int(self.time * lidar.SCANS_A_SECOND + 1e-6)
            if car not in self._scans or self._scans[car][0] != number:
                ranges = lidar.scan(scene.walls, self.course.poses, self.course.bodies, car, self._noise_rng)
                self._scans[car] = number, lidar.lidar_input(ranges, kit)
            observation[kit.lidar] = self._scans[car][1].copy()
        return observation

    def step(self, actions: Sequence[Action], *, time_up: bool = False, waiting: bool = False) -> list[Step]:
        """Advance by one camera frame. `time_up` ends the episode, and `waiting` holds its start."""
        course, seconds = self.course, STEP
        if jitter := self.disturbance.step_seconds:
            seconds += min(max(self._noise_rng.normal(0, jitter), -STEP / 2), STEP / 2)
        self.judged_poses = course.poses.copy()
        for referee, car, action in zip(self.referees, self.cars, actions, strict=True):
            referee.look()
            if referee.driving:
                car.drive(*action, seconds)
            elif referee.phase is Status.IN_PROGRESS:
                car.place(*car.pose)
        self.time += seconds
        course.advance(0.0 if waiting else seconds)

        steps = [referee.judge(self.time, time_up=time_up, waiting=waiting) for referee in self.referees]
        for number, step in enumerate(steps):
            if not step.done:
                course.poses[number] = self.cars[number].pose
            elif step.status is not Status.PARK:
                course.poses[number] = self.cars[number].pose if self.finished else course.parking_pose()
        return steps

    def parameters(self, step: Step, action: Action, car: int = 0) -> dict[str, Any]:
        """Return a fresh copy of what a reward function gets for the latest step."""
        return reward_parameters(
            step, action, car, self.course, self.judged_poses, self.kits[car], self.settings
        )

    def _set_down(self, car: Car, pose: Pose) -> None:
        spread = self.disturbance
        deviations = spread.start_metres, spread.start_metres, spread.start_radians, spread.grip
        x, y, yaw, grip = self._noise_rng.normal((*pose, 1.0), deviations).tolist()
        car.place(x, y, yaw)
        car.grip = max(grip, 0.5)

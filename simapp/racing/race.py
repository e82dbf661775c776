"""Policies drive the simulator until the race is over."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from simapp.models.policy import Decision, Policy
from simapp.racing.control import Control
from simapp.racing.record import ROW, AppliedControl, Entrant, Record, row
from simapp.settings import Settings
from simapp.sim.car import STEP
from simapp.sim.reward import centre_line_reward
from simapp.sim.rules import Status, Step
from simapp.sim.simulation import CALM, Disturbance, Simulation
from simapp.sim.tracks import Track


class Driver(NamedTuple):
    policy: Policy
    alias: str = ""
    colour: str = "Black"


class Race:
    """One race. The same drivers, settings and `controls` give the same record, apart from its wall clock.

    `countdown` is the untimed seconds for which each start is held. `controls` replays a steered race.
    """

    def __init__(
        self,
        track: Track,
        settings: Settings,
        drivers: Sequence[Driver],
        *,
        countdown: float = 0.0,
        controls: Sequence[AppliedControl] = (),
        disturbance: Disturbance = CALM,
    ) -> None:
        kits = [driver.policy.metadata.kit for driver in drivers]
        colours = [driver.colour for driver in drivers]
        self.simulation = Simulation(track, settings, kits, colours=colours, disturbance=disturbance)
        self.settings, self.drivers = settings, drivers
        self.controls = [Control() for _ in drivers]
        self.rows: list[list[tuple[Any, ...]]] = []
        self.steps_to_start = 0
        self._countdown_steps = round(countdown / STEP)
        self._log, self._applied = list(controls), 0
        self._poses: list[Any] = []
        self._look_seeds: list[int] = []
        self._decisions = [Decision(0.0, 0.0, -1)] * len(drivers)

    def steer(self, car: int, topic: str, payload: Mapping[str, Any]) -> None:
        """Make a car-control message act from the next step on. Call it between steps, from `each_step`."""
        self._log.append(AppliedControl(len(self.rows), car, topic, dict(payload)))

    def run(self, each_step: Callable[[Self], object] = lambda _: None) -> Record:
        """Drive every lap. `each_step` is called before each step; it may wait, steer or raise."""
        settings, simulation = self.settings, self.simulation
        deadline = self._countdown_steps * STEP + (settings.race_duration or np.inf)
        for _ in range(1 if settings.is_continuous else settings.number_of_trials):
            simulation.reset()
            self.steps_to_start, self._seen = self._countdown_steps, b""
            timed_out = 0
            while not simulation.finished:
                each_step(self)
                steps = self._step(time_up=simulation.time + STEP > deadline + 1e-9)
                timed_out += sum(step.status is Status.TIME_UP for step in steps)
            if timed_out == len(self.drivers) or simulation.time > deadline:
                break
        return self.record()

    def record(self) -> Record:
        """Return the race so far."""
        simulation, track = self.simulation, self.simulation.track
        generations = zip(self.drivers, simulation.generations, strict=True)
        return Record(
            track=track.name,
            official=track.world is not None,
            track_length=simulation.course.route.length,
            settings=self.settings.of_race(),
            entrants=[Entrant(driver.alias, driver.colour, generation) for driver, generation in generations],
            kinds=simulation.course.kinds,
            controls=self._log[: self._applied],
            route=track.rows,
            rows=np.array(self.rows, ROW),
            poses=np.array(self._poses, np.float32),
            look_seeds=np.array(self._look_seeds, np.int64),
        )

    def _step(self, time_up: bool) -> list[Step]:
        simulation = self.simulation
        while self._applied < len(self._log) and self._log[self._applied].step <= len(self.rows):
            _, car, topic, payload = self._log[self._applied]
            self.controls[car].apply(topic, payload)
            self._applied += 1

        # While nothing moves, as in a penalty, a camera shows the same picture and gets the same answer.
        before, self._seen = self._seen, simulation.course.poses.tobytes()
        actions = []
        for car, (referee, control) in enumerate(zip(simulation.referees, self.controls, strict=True)):
            referee.held = control.paused
            if referee.phase is not Status.PARK and (self._seen != before or simulation.kits[car].lidar):
                self._decisions[car] = self.drivers[car].policy.decide(simulation.observe(car))
            actions.append((self._decisions[car].steering, control.speed(self._decisions[car].speed)))

        steps = simulation.step(actions, time_up=time_up, waiting=self.steps_to_start > 0)
        self.steps_to_start = max(self.steps_to_start - 1, 0)
        self.rows.append(
            [
                row(step, decision, _reward(step), car.speed if step.driven else 0.0)
                for step, decision, car in zip(steps, self._decisions, simulation.cars, strict=True)
            ]
        )
        self._poses.append(simulation.judged_poses)
        self._look_seeds.append(-1 if simulation.look_seed is None else simulation.look_seed)
        return steps


def _reward(step: Step) -> float:
    return centre_line_reward(step.place.from_centre, step.place.track_width) if step.driven else 0.0

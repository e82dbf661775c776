"""One car's episodes: exploring ones for the learner, and greedy ones that judge a checkpoint."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from simapp.models.actions import Decision, DiscreteActions
from simapp.models.layers import Tensor, exploration_shapes
from simapp.models.policy import Policy
from simapp.racing.record import ROW, Rows, row
from simapp.sim.car import STEP
from simapp.sim.reward import RewardFunction
from simapp.sim.simulation import Disturbance, Simulation
from simapp.training.experience import Experience, situations

# A model that has only met one exact car and clock leans on them. Steps in real logs vary by 3 to 16 ms.
DISTURBANCE = Disturbance(start_metres=0.02, start_radians=0.03, step_seconds=0.008, grip=0.05)
LOG_DEVIATION_LIMITS = -20, 3  # upstream's


class Episode(NamedTuple):
    rows: Rows
    track_length: float
    experience: Experience  # empty for an evaluation


class Driver:
    """Drives each of the `simulations` in turn. Each is a car with its own instance in `rewards`."""

    def __init__(
        self,
        simulations: Sequence[Simulation],
        rewards: Sequence[RewardFunction],
        rng: np.random.Generator,
        check: Callable[[], None],
    ) -> None:
        self.simulations, self.rng, self.time = simulations, rng, 0.0
        self._rewards, self._check = rewards, check

    def explore(self, policy: Policy, number: int) -> Episode:
        """Drive the training episode with this number, drawing each action from the policy."""
        return self._drive(policy, number % len(self.simulations), number, exploring=True)

    def evaluate(self, policy: Policy, trials: int) -> list[Episode]:
        """Drive as a race would, on every track, from starts that are spread round the lap."""
        episodes, tracks = [], len(self.simulations)
        for trial in range(trials := max(trials, tracks)):
            simulation = self.simulations[trial % tracks]
            settings, kept = simulation.settings, (simulation.start_fraction, simulation.reversed)
            simulation.start_fraction = settings.start_position_offset
            simulation.start_fraction += settings.change_start_position * trial / trials
            turned = settings.alternate_driving_direction and trial // tracks % 2 == 1
            simulation.reversed = settings.reverse_dir != turned
            episodes.append(self._drive(policy, trial % tracks, trial, exploring=False))
            simulation.start_fraction, simulation.reversed = kept
        return episodes

    def _drive(self, policy: Policy, track: int, number: int, *, exploring: bool) -> Episode:
        simulation, reward_function = self.simulations[track], self._rewards[track]
        (car,), actions = simulation.cars, policy.metadata.actions
        simulation.time = self.time
        simulation.reset(training=exploring)
        deadline = self.time + (simulation.settings.race_duration or math.inf)
        sample = self._sampler(policy)
        rows, driven, steering = [], [], 0.0
        while not simulation.finished:
            self._check()
            observation, motion = simulation.observe(), (car.speed, steering)
            outputs = policy.outputs(observation)
            decision, drawn, log_probability = (
                sample(outputs) if exploring else (actions.greedy(outputs), 0, 0)
            )
            command, steering = decision[:2], decision.steering
            (step,) = simulation.step([command], time_up=simulation.time + STEP > deadline + 1e-9)
            reward = reward_function(simulation.parameters(step, command)) if step.driven else 0.0
            rows.append(row(step._replace(episode=number), decision, reward, car.speed))
            if step.driven and exploring:
                learned = {"action": drawn, "log_probability": log_probability, "reward": reward}
                driven.append((observation | learned, step, simulation.judged_poses[1:], motion))
        self.time, route = simulation.time, simulation.course.route

        experience: Experience = {}
        if driven:
            records, steps, others, motions = zip(*driven, strict=True)
            experience = {name: np.array([record[name] for record in records]) for name in records[0]}
            experience |= {
                "situation": situations(
                    steps, np.array(others), np.array(motions), route, track / len(self.simulations)
                ),
                "progress": np.array([step.progress for step in steps]),
                "episode": np.full(len(steps), number),
                "last": np.arange(len(steps)) == len(steps) - 1,
            }
        return Episode(np.array(rows, ROW), route.length, experience)

    def _sampler(self, policy: Policy) -> Callable[[Tensor], tuple[Decision, Any, float]]:
        """Return what gives a decision, the draw behind it, and that draw's log probability."""
        actions, rng = policy.metadata.actions, self.rng
        if isinstance(actions, DiscreteActions):

            def choose(logits: Tensor) -> tuple[Decision, Any, float]:
                index = int((logits + rng.gumbel(size=len(logits))).argmax())
                return actions.decode(index), index, float(logits[index] - np.logaddexp.reduce(logits))

            return choose

        (name,) = exploration_shapes(policy.metadata)
        log_deviation = policy.tensors[name][0].clip(*LOG_DEVIATION_LIMITS)
        deviation, peak = np.exp(log_deviation), -float(log_deviation.sum()) - math.log(math.tau)

        def draw(mean: Tensor) -> tuple[Decision, Any, float]:
            noise = rng.standard_normal(2)
            raw = mean + deviation * noise
            return actions.decode(raw.tolist()), raw, peak - float(noise @ noise) / 2

        return draw

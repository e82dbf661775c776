"""Simulator steps for each second of CPU, through a race and through the Gymnasium environments.

The baseline is Gazebo, with no policy, where it is installed beside the real files. Arguments name more
models to measure.
"""

import math
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from benchmarks.gazebo import gazebo
from benchmarks.report import Figure, show
from simapp.models.layers import policy_network
from simapp.models.metadata import FIVE_LAYER, SHALLOW
from simapp.models.policy import Decision, Policy, load_policy
from simapp.racing.race import Driver, Race
from simapp.settings import environment_layer, load_settings
from simapp.sim.tracks import find_track, present_worlds
from tests.models.making import metadata, random_tensors
from tests.support import SIMAPP

ENV, ROUNDS, TRAINING_MINUTES = "simapp.env:DeepRacer-v0", 5, 1
_WORLDS = present_worlds(load_settings(environment_layer()).worlds)
TRACK = "reinvent_base" if "reinvent_base" in _WORLDS else "meadow"


class Passenger(Policy):
    """Dense random weights cannot drive, so this runs its network on each frame and then follows the road."""

    race: Race

    def __init__(self, **fields: Any) -> None:
        model = metadata(**{"neural_network": SHALLOW} | fields)
        super().__init__(model, random_tensors(policy_network(model).shapes))

    def decide(self, observation: Any) -> Decision:
        super().decide(observation)
        (referee,), centre = self.race.simulation.referees, self.race.simulation.course.route.centre
        (x, y, yaw), target = referee.pose, centre.pose_at(referee.place.distance + 0.7)
        bearing = math.remainder(math.atan2(target[1] - y, target[0] - x) - yaw, math.tau)
        return Decision(1.5 * math.degrees(bearing), 1.3, -1)


def measure(models: Sequence[str] = ()) -> Iterator[Figure]:
    def figure(case: str, run: Callable[[], int]) -> Figure:
        return Figure(case, _rate(run), "steps/CPU s", *gazebo(TRACK))

    def race(case: str, policy: Policy, track: str = TRACK, **changes: Any) -> Figure:
        settings = load_settings(environment_layer(), {"WORLD_NAME": track}, changes)

        def run() -> int:
            policy.race = Race(find_track(settings), settings, [Driver(policy)])
            # A step on which the car waits costs almost nothing, so only driven ones count.
            return int(np.count_nonzero(policy.race.run().rows["reward"]))

        return figure(f"Race on {track}, {case}", run)

    dense = Passenger()
    yield race("dense random weights", dense)
    yield race("dense random weights, 30 laps", dense, number_of_trials=30)
    for track in ("summit", *(name for name in ("2022_april_open", "Vegas_track") if name in _WORLDS)):
        yield race("dense random weights", dense, track, number_of_trials=1)
    yield race("dense, Harmonic's look", dense, generation="harmonic")
    traffic = {"number_of_obstacles": 3, "number_of_bot_cars": 3, "bot_car_speed": 1.3, "number_of_trials": 1}
    yield race("dense, 3 obstacles, 3 bots", dense, "summit", collision_penalty=0, **traffic)
    yield race("dense, stereo and lidar", Passenger(sensor=["STEREO_CAMERAS", "SECTOR_LIDAR"]))
    yield race("dense, five-layer", Passenger(neural_network=FIVE_LAYER), number_of_trials=1)
    with tempfile.TemporaryDirectory() as folder:
        _train(Path(folder))
        trained = load_policy(folder)
    yield race("weights from simapp train", trained)
    for model in models:
        yield race(f"the model {Path(model).name}", load_policy(model))

    for cars in (1, 16, 160):
        envs = gymnasium.make_vec(ENV, cars, track=TRACK)
        envs.reset(seed=0)
        actions = np.random.default_rng(0).uniform((-30, 0.5), (30, 2), (3200 // cars, cars, 2))
        case = f"Vector environment of {cars} on {TRACK}, no policy"
        yield figure(case, lambda envs=envs, actions=actions: sum(len(envs.step(row)[1]) for row in actions))


def _rate(run: Callable[[], int]) -> float:
    rates = []
    for _ in range(1 + ROUNDS):
        start = time.process_time()
        rates.append(run() / (time.process_time() - start))
    return statistics.median(rates[1:])


def _train(out: Path) -> None:
    options = f"--track={TRACK}", f"--out={out}", f"--minutes={TRAINING_MINUTES}", "--seed=1"
    subprocess.run([*SIMAPP, "train", *options], check=True, capture_output=True)


if __name__ == "__main__":
    show(measure(sys.argv[1:]))

"""CPU time of one decision on one thread, beside the same network in plain NumPy.

Dense random weights leave about half of all activations at zero. A panning view changes little from frame
to frame, as a car's does; unrelated frames are the worst case for the processor's caches.
"""

import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.report import Figure, show
from simapp.models.layers import policy_network
from simapp.models.metadata import DEEP, FIVE_LAYER, SHALLOW
from simapp.models.policy import Policy, load_policy, sample_names
from simapp.sim.kit import Kit
from tests.models.making import metadata, numpy_outputs, observation, random_tensors

CAMERA, STEREO = ["FRONT_FACING_CAMERA"], ["STEREO_CAMERAS", "SECTOR_LIDAR"]
NETWORKS = {
    "shallow": (SHALLOW, CAMERA),
    "shallow, stereo and lidar": (SHALLOW, STEREO),
    "deep": (DEEP, CAMERA),
    "five-layer": (FIVE_LAYER, CAMERA),
    "five-layer, stereo and lidar": (FIVE_LAYER, STEREO),
}
FRAMES, ROUNDS = 40, 5


def measure() -> Iterator[Figure]:
    for name, (network, sensors) in NETWORKS.items():
        model = metadata(neural_network=network, sensor=sensors)
        policy = Policy(model, random_tensors(policy_network(model).shapes))
        yield _compare(f"{name}, dense random weights", policy, _panning(model.kit))
        if name == "shallow":
            unrelated = [observation(model.kit, seed) for seed in range(FRAMES)]
            yield _compare(f"{name}, dense random weights, unrelated frames", policy, unrelated)
    for name in sample_names()[:1]:
        policy = load_policy(name)
        yield _compare(f"the sample {name}", policy, _panning(policy.metadata.kit))


def _panning(kit: Kit) -> list[dict[str, Any]]:
    """A scene of 20-pixel patches that moves by a pixel a frame."""
    first = observation(kit)
    scene = first[kit.camera][::20, ::20].repeat(20, axis=0).repeat(20, axis=1)
    return [first | {kit.camera: np.roll(scene, shift, axis=1)} for shift in range(FRAMES)]


def _compare(case: str, policy: Policy, frames: list[dict[str, Any]]) -> Figure:
    plain = partial(numpy_outputs, policy_network(policy.metadata), policy.tensors)
    with threadpool_limits(1):
        np.testing.assert_allclose(policy.outputs(frames[0]), plain(frames[0]), rtol=1e-4, atol=1e-4)
        rounds = [(_milliseconds(policy.decide, frames), _milliseconds(plain, frames)) for _ in range(ROUNDS)]
    ours, baseline = map(statistics.median, zip(*rounds, strict=True))
    return Figure(f"Inference: {case}", ours, "CPU ms", baseline, "plain NumPy")


def _milliseconds(run: Callable[[Any], object], frames: list[dict[str, Any]]) -> float:
    start = time.process_time()
    for frame in frames:
        run(frame)
    return (time.process_time() - start) * 1000 / len(frames)


if __name__ == "__main__":
    show(measure())

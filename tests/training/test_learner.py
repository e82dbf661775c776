from dataclasses import replace

import numpy as np
import pytest
import torch

from simapp.models.actions import ContinuousActions
from simapp.models.layers import checkpoint_shapes
from simapp.models.metadata import DEEP, FIVE_LAYER, SHALLOW
from simapp.models.policy import Policy
from simapp.sim.kit import DISCRETIZED_LIDAR, LIDAR, STEREO_CAMERAS, Kit
from simapp.sim.simulation import Simulation
from simapp.sim.tracks import find_track
from simapp.training.driving import Driver
from simapp.training.experience import joined
from simapp.training.hyperparameters import load_hyperparameters
from simapp.training.initial import random_policy, whole_checkpoint
from simapp.training.learner import Learner
from simapp.training.network import PolicyNetwork
from tests.models.making import observation, random_tensors
from tests.support import settings
from tests.training.runs import METADATA

CONTINUOUS = replace(METADATA, actions=ContinuousActions((-30, 30), (0.5, 2)))


@pytest.fixture(autouse=True)
def one_thread():
    torch.set_num_threads(1)


def first_episodes(metadata, reward, count):
    """Return random weights, and what they drive."""
    chosen, tensors = settings("training"), whole_checkpoint(metadata, random_policy(metadata, 0))
    simulation = Simulation(find_track(chosen), chosen, [metadata.kit])
    driver, policy = (
        Driver([simulation], [reward], np.random.default_rng(0), lambda: None),
        Policy(metadata, tensors),
    )
    return tensors, joined([driver.explore(policy, number).experience for number in range(count)])


@pytest.mark.parametrize(
    ("kit", "network"),
    [
        (Kit(STEREO_CAMERAS, LIDAR), SHALLOW),
        (Kit(lidar=DISCRETIZED_LIDAR), DEEP),
        (Kit(), FIVE_LAYER),
    ],
)
def test_torch_and_the_racing_policy_agree_on_what_is_read_and_written(kit, network):
    metadata = replace(CONTINUOUS, kit=kit, network=network)
    tensors = whole_checkpoint(metadata, random_policy(metadata, 1))
    biases = {name: shape for name, shape in checkpoint_shapes(metadata).items() if name.endswith("bias")}
    tensors |= random_tensors(biases)
    seen = [observation(kit, seed) for seed in range(2)]
    ours = PolicyNetwork(metadata, tensors, extras=1)
    ours.recentre()
    outputs, _ = ours({name: torch.tensor(np.float32([each[name] for each in seen])) for name in kit.shapes})
    for weights in (tensors, ours.tensors()):
        expected = list(map(Policy(metadata, weights).outputs, seen))
        np.testing.assert_allclose(outputs.detach(), expected, rtol=1e-3, atol=2e-5)


@pytest.mark.parametrize(("metadata", "side"), [(METADATA, 1), (CONTINUOUS, -1)])
def test_it_learns_what_the_reward_asks_for_even_if_that_leaves_the_track(metadata, side):
    tensors, experience = first_episodes(metadata, lambda params: side * params["steering_angle"], 6)
    learner = Learner(metadata, tensors, load_hyperparameters({"batch_size": 32, "discount_factor": 0}), 0)
    list(learner.updates(experience, 0))
    policy, camera = Policy(metadata, learner.tensors()), metadata.kit.camera
    assert side * np.mean([policy.act({camera: frame})[0] for frame in experience[camera]]) > 2


def test_constant_zero_tiny_and_huge_rewards_keep_the_weights_finite():
    tensors, experience = first_episodes(CONTINUOUS, lambda _: 1.0, 1)
    experience = {name: column[-4:] for name, column in experience.items()}
    learner = Learner(
        CONTINUOUS, tensors, load_hyperparameters({"num_epochs": 1, "loss_type": "mean squared error"}), 0
    )
    for reward in (0, 5e-324, 1e-30, 1, 100_000, -100_000, 0):
        list(learner.updates(experience | {"reward": np.full(4, float(reward))}, 0))
        assert all(np.isfinite(tensor).all() for tensor in learner.tensors().values())

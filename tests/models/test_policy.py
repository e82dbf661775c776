import pickle

import numpy as np
import pytest

from simapp.errors import UserError
from simapp.models.layers import policy_network
from simapp.models.metadata import DEEP, FIVE_LAYER, SHALLOW
from simapp.models.policy import Policy
from tests.models.making import CONTINUOUS, metadata, numpy_outputs, observation, random_tensors, tensors_of

SEEN = observation(metadata().kit)
HEAD = policy_network(metadata()).head[-1]


@pytest.mark.parametrize(
    "changes",
    [
        {"neural_network": SHALLOW, "sensor": ["LEFT_CAMERA"], **CONTINUOUS, "training_algorithm": "sac"},
        {
            "neural_network": FIVE_LAYER,
            "version": 1,
            "action_space": [{"steering_angle": 0, "speed": 1}] * 70,
        },
        {"neural_network": DEEP, "sensor": ["STEREO_CAMERAS", "LIDAR"]},
        {"sensor": ["FRONT_FACING_CAMERA", "DISCRETIZED_SECTOR_LIDAR"], "lidar_config": {"num_sectors": 1}},
    ],
    ids=["left-sac", "version-1", "stereo-lidar", "one-sector"],
)
def test_networks_with_no_golden_model_agree_with_plain_numpy(changes):
    model = metadata(**changes)
    network = policy_network(model)
    tensors = random_tensors(network.shapes)
    policy = Policy(model, tensors)
    for seed in range(2):
        seen = observation(model.kit, seed)
        assert policy.outputs(seen) == pytest.approx(numpy_outputs(network, tensors, seen), abs=2e-5)


def test_outputs_depend_only_on_the_observation_and_survive_pickling():
    policy = Policy(metadata(), tensors_of(7))
    copy = pickle.loads(pickle.dumps(policy))
    first = policy.outputs(SEEN)
    other = policy.outputs(observation(metadata().kit, seed=1))
    assert first.tolist() == policy.outputs(SEEN).tolist() == copy.outputs(SEEN).tolist() != other.tolist()


def test_the_first_action_wins_a_tie():
    level = {HEAD.kernel: np.zeros(HEAD.kernel_shape), HEAD.bias: np.array([0.0, 1.0, 1.0])}
    assert Policy(metadata(), tensors_of(7) | level).decide(SEEN) == (0, 1.5, 1)


@pytest.mark.parametrize(
    ("seen", "message"),
    [
        ({"camera": 0}, r"it has \['camera'\]"),
        ({"FRONT_FACING_CAMERA": np.zeros((160, 120, 1))}, r"\(160, 120"),
    ],
)
def test_a_wrong_observation_is_explained(seen, message):
    with pytest.raises(
        UserError, match=rf"needs FRONT_FACING_CAMERA with the shape \(120, 160, 1\).*{message}"
    ):
        Policy(metadata(), tensors_of(7)).act(seen)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_weights_that_are_not_finite_are_refused(value):
    with pytest.raises(UserError, match=f"NaN or infinity in {HEAD.bias}"):
        Policy(metadata(), tensors_of(7) | {HEAD.bias: np.float32([0, value, 0])})


def test_weights_so_large_that_they_overflow_never_reach_the_car():
    huge = {HEAD.kernel: np.full(HEAD.kernel_shape, 3e38, np.float32)}
    with pytest.raises(UserError, match="overflows"):
        Policy(metadata(), tensors_of(7) | huge).act(SEEN)

"""Against models and outputs that upstream's own code made."""

import tarfile

import numpy as np
import pytest

from simapp.models.bundle import DATA_SUFFIX, read_index, write_checkpoint
from simapp.models.layers import checkpoint_shapes, standard_name
from simapp.models.metadata import parse_metadata
from simapp.models.policy import load_policy
from simapp.models.validation import validate_model

ARCHIVES = """
camera-5layer-ppo-discrete camera-deep-ppo-discrete camera-discretizedlidar-shallow-ppo-continuous
camera-lidar-shallow-ppo-discrete camera-shallow-ppo-continuous camera-shallow-ppo-discrete camera-shallow-sac
stereo-sectorlidar-shallow-ppo-discrete tf1-camera-shallow-ppo-discrete tf1-camera-shallow-sac
tf1-observation-v1-ppo-discrete
"""


def assert_golden(policy, golden, prefix=""):
    seen = [{name: golden[f"input_{name}"][i] for name in policy.metadata.kit.shapes} for i in range(8)]
    raw = golden[prefix + ("logits" if "logits" in golden else "pb_output")]
    assert np.array([policy.outputs(one) for one in seen]) == pytest.approx(raw, abs=1e-4)
    actions = golden[f"{prefix}eval_steering_speed"]
    assert np.array([policy.act(one) for one in seen]) == pytest.approx(actions, abs=2e-3)
    indexes = golden[f"{prefix}eval_action"].tolist() if "logits" in golden else [-1] * 8
    assert [policy.decide(one).index for one in seen] == indexes


@pytest.mark.parametrize("name", ARCHIVES.split())
def test_a_real_model_gives_its_golden_actions_and_is_written_again_byte_for_byte(real, tmp_path, name):
    with tarfile.open(real / "models" / f"{name}.tar.xz", copybufsize=1 << 20) as archive:
        archive.extractall(tmp_path, filter="data")
    with np.load(tmp_path / name / "golden.npz") as arrays:
        golden = dict(arrays)
    folder = tmp_path / name / "model"

    policy = load_policy(folder)
    assert_golden(policy, golden)
    if "last_logits" in golden:
        assert_golden(load_policy(folder, "last"), golden, "last_")
    # With no warning, the frozen graph was read and holds the checkpoint's weights.
    assert validate_model(folder).warnings == ()

    index, data = (
        (folder / (policy.source.checkpoint + end)).read_bytes() for end in (".index", DATA_SUFFIX)
    )
    tensors = {
        name: np.frombuffer(data, "<f4", variable.size // 4, variable.offset).reshape(variable.shape)
        for name, variable in read_index(index, "index").items()
    }
    identical = write_checkpoint(tensors) == (index, data)
    assert identical


def test_a_real_archive_loads_as_it_is(real):
    policy = load_policy(real / "models" / "camera-deep-ppo-discrete.tar.xz")
    assert policy.metadata.network == "DEEP_CONVOLUTIONAL_NETWORK_DEEP"


def test_indexes_from_real_training_jobs_hold_exactly_the_variables_that_we_expect(real):
    indexes = sorted((real / "models" / "real-indexes").glob("*/*.index"))
    assert len(indexes) == 4
    for path in indexes:
        metadata = parse_metadata(path.with_name("model_metadata.json").read_bytes(), "metadata")
        variables = read_index(path.read_bytes(), "index")
        assert {standard_name(name): v.shape for name, v in variables.items()} == checkpoint_shapes(metadata)

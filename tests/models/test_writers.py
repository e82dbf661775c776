import json
import tarfile

import numpy as np
import pytest
from click.testing import CliRunner

from simapp.cli import export
from simapp.cloud.storage import Storage
from simapp.errors import UserError
from simapp.locations import Location
from simapp.models.export import car_archive
from simapp.models.graph import write_graph
from simapp.models.layers import checkpoint_shapes, policy_network
from simapp.models.protos import Graph
from simapp.models.validation import validate_model
from simapp.models.weights import load_weights
from simapp.models.writers import copy_model, model_files
from tests.models.making import (
    CONTINUOUS,
    digest_of,
    files_of,
    metadata,
    put,
    random_tensors,
    tensors_of,
    trained,
    without,
)


@pytest.mark.parametrize("algorithm", ["clipped_ppo", "sac"])
def test_a_written_continuous_model_is_valid_and_keeps_its_deviation(tmp_path, algorithm):
    model = metadata(**CONTINUOUS, training_algorithm=algorithm)
    tensors = random_tensors(checkpoint_shapes(model))
    put(tmp_path, model_files(model, tensors))
    assert validate_model(tmp_path).warnings == ()
    loaded = load_weights(tmp_path).tensors
    assert loaded.keys() > policy_network(model).shapes.keys()
    assert all(np.array_equal(tensor, tensors[name]) for name, tensor in loaded.items())


def test_a_checkpoint_without_its_value_network_is_not_written():
    with pytest.raises(UserError, match=r"no variable .*network_0"):
        model_files(metadata(), without(tensors_of(7), "network_0"))


@pytest.mark.parametrize(
    ("changes", "scope", "output"),
    [
        ({}, "main", "main/online/network_1/ppo_head_0/policy"),
        (
            CONTINUOUS | {"training_algorithm": "sac"},
            "policy",
            "policy/online/network_0/sac_policy_head_0/policy",
        ),
    ],
)
def test_a_frozen_graph_has_the_inputs_and_the_one_output_that_the_car_looks_for(changes, scope, output):
    model = metadata(sensor=["FRONT_FACING_CAMERA", "LIDAR"], **changes)
    nodes = Graph.FromString(write_graph(model, random_tensors(policy_network(model).shapes))).nodes
    names, used = {node.name for node in nodes}, {name for node in nodes for name in node.inputs}
    assert used < names
    assert names - used == {f"main_level/agent/{output}".encode()}
    assert [node.name.decode() for node in nodes if node.op == b"Placeholder"] == [
        f"main_level/agent/{scope}/online/network_0/{sensor}/{sensor}" for sensor in model.kit.shapes
    ]


def test_export_writes_the_cars_archive_and_replaces_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    loose = metadata(training_algorithm="Clipped_PPO", lidar_config={}).content
    put(tmp_path / "mine" / "model", files_of(7) | {"model_metadata.json": loose})
    assert "7_Step-100.ckpt" in CliRunner().invoke(export.command, ["mine/model"]).output
    with tarfile.open("mine-car.tar.gz") as archive:
        assert archive.getnames() == ["model_metadata.json", "agent/model.pb"]
        fields = json.load(archive.extractfile("model_metadata.json"))
    assert (fields["training_algorithm"], "lidar_config" in fields) == ("clipped_ppo", False)
    assert load_weights("mine-car.tar.gz").source.digest == digest_of(7)
    assert "already there" in str(CliRunner().invoke(export.command, ["mine"]).exception)


def test_a_sensor_that_the_car_lacks_is_not_exported():
    with pytest.raises(UserError, match="car has no DISCRETIZED_SECTOR_LIDAR"):
        car_archive(metadata(sensor=["FRONT_FACING_CAMERA", "DISCRETIZED_SECTOR_LIDAR"]), {})


def test_a_copy_holds_only_the_chosen_checkpoint_and_overwrites_no_model(tmp_path, bucket):
    put(tmp_path, without(trained(), ".pb"))
    assert copy_model(tmp_path, bucket / "entry", "last").checkpoint == "9_Step-100.ckpt"
    names = {entry.name for entry in Storage().list(bucket / "entry" / "model")}
    assert names == without(files_of(9), ".pb").keys()
    assert load_weights(bucket / "entry").source.digest == digest_of(9)
    with pytest.raises(UserError, match="already holds a model"):
        copy_model(tmp_path, bucket / "entry")


def test_a_copy_of_the_cars_files_races(tmp_path):
    car = {"model_metadata.json": metadata().content, "agent/model.pb": files_of(7)["model_7.pb"]}
    copy_model(put(tmp_path / "car", car), Location.parse(tmp_path / "entry"))
    assert load_weights(tmp_path / "entry").source.digest == digest_of(7)

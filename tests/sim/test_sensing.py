"""What a lidar and a reward function are told."""

import io
import json
import math
import tarfile

import numpy as np
import pytest

from simapp.models.metadata import parse_metadata
from simapp.sim.bodies import body_table
from simapp.sim.kit import Kit
from simapp.sim.lidar import lidar_input, scan
from tests.sim.driving import RADIUS, drive, simulation


def parameters(pose=None, **changes):
    made = simulation(**changes)
    made.reset(pose=pose)
    (step,) = made.step([(40, 9)])
    return made.parameters(step, (40, 9))


def test_parameters_are_plain_values_with_upstreams_meanings():
    params = parameters(pose=(RADIUS - 0.2, -0.14 + 0.01, math.pi / 2))
    assert json.loads(json.dumps(params)).keys() == params.keys()
    assert {type(value) for value in params.values()} == {bool, float, list}
    assert type(params["waypoints"][0]) is tuple
    expected = {"x": RADIUS - 0.2, "y": 0.01, "heading": 90, "distance_from_center": 0.2, "track_width": 1}
    expected |= {"steering_angle": 40, "speed": 9, "steps": 1, "progress": 25.05, "sim_time": 1 / 15}
    assert {key: params[key] for key in expected} == pytest.approx(expected, abs=0.02)
    assert (params["closest_waypoints"], params["closest_objects"]) == ([50, 51], [0, 0])
    assert params["is_left_of_center"]
    assert not parameters(pose=(RADIUS - 0.2, 0, -math.pi / 2), reverse_dir=True)["is_left_of_center"]


def test_objects_are_listed_in_creation_order_and_the_next_one_can_be_in_view():
    params = parameters(object_positions=["0.5, -1", "0.06, 1", "0.9, 1"])
    assert np.array(params["objects_distance"]) / params["track_length"] == pytest.approx(
        [0.5, 0.06, 0.9], abs=0.001
    )
    assert params["objects_distance_from_center"] == pytest.approx([0.25] * 3, abs=0.001)
    assert params["objects_left_of_center"] == [False, True, True]
    assert params["objects_speed"] == params["objects_heading"] == [0.0] * 3
    assert (params["closest_objects"], params["object_in_camera"]) == ([2, 1], True)
    assert not parameters(object_positions=["0.5, -1"])["object_in_camera"]


def test_with_bots_every_object_has_a_heading_and_the_bots_speed():
    params = parameters(object_positions=["0.25, 1"], number_of_bot_cars=1)
    assert params["objects_speed"] == [0.2, 0.2]
    assert params["objects_heading"] == pytest.approx([math.pi / 2, 2 / RADIUS], abs=0.02)


def test_the_lidar_sees_behind_and_beside_the_car_but_not_ahead():
    poses = np.array([[0, 0, 0], [-1, 0, 0], [1, 0, 0], [math.nan] * 3])
    bodies, left_wall = body_table(["racecar"] + ["box_obstacle"] * 3), np.array([[-0.3, 2.0, 0.3, 2.0]])
    ranges = scan(left_wall, poses, bodies, 0, np.random.default_rng(0))
    assert np.flatnonzero(np.isfinite(ranges)).tolist() == [11, 12, 13, 14, 30, 31, 32, 33]
    assert ranges[[13, 31]] == pytest.approx([2.0, 0.83], abs=0.04)


def test_the_lidar_repeats_one_scan_in_three():
    made = simulation(kit=Kit(lidar="LIDAR"), object_positions=["0.98, 1"])
    scans = []
    drive(made, lambda *_: (scans.append(made.observe()["LIDAR"].tobytes()), (0, 0.1))[1], limit=30)
    assert len(set(scans)) == 20


@pytest.mark.parametrize(
    "name",
    [
        "camera-lidar-shallow-ppo-discrete",
        "stereo-sectorlidar-shallow-ppo-discrete",
        "camera-discretizedlidar-shallow-ppo-continuous",
    ],
)
def test_each_lidar_form_gives_upstreams_input(real, name):
    with tarfile.open(real / "models" / f"{name}.tar.xz") as archive:
        golden = np.load(io.BytesIO(archive.extractfile(f"{name}/golden.npz").read()))
        kit = parse_metadata(archive.extractfile(f"{name}/model/model_metadata.json").read(), name).kit
    inputs = [lidar_input(ranges, kit) for ranges in golden["raw_lidar"]]
    np.testing.assert_array_equal(inputs, golden[f"input_{kit.lidar}"].astype(np.float32))


def test_racers_see_one_another():
    alone, paired = simulation(), simulation(cars=2)
    alone.reset(pose=paired.cars[1].pose)
    difference = paired.observe(1)["FRONT_FACING_CAMERA"] != alone.observe()["FRONT_FACING_CAMERA"]
    assert 50 < difference.sum() < difference.size / 3

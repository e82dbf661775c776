"""Fleets on a cluster that they did not start. test_on_ray.py runs these; they share one cluster."""

import json
import subprocess
import sys

import pytest

from simapp.cloud.local import local_cloud
from simapp.cloud.storage import Storage
from simapp.locations import Location
from simapp.worker.loop import GRACE_SECONDS
from tests.fleet.lab import attempts_beyond_loopback, running, snapshots, three_nodes
from tests.fleet.survival import race_through_failures
from tests.servers import eventually
from tests.support import simapp


@pytest.fixture(scope="module")
def cloud():
    with local_cloud() as cloud, cloud.applied():
        yield cloud


@pytest.fixture(scope="module")
def nodes(cloud):
    with three_nodes(impatient=True) as nodes:
        yield nodes


@pytest.mark.timeout(800)
def test_racers_survive_a_killed_actor_a_drained_node_and_a_killed_node(cloud, nodes, tmp_path):
    root = Location(cloud.bucket, "league")
    outcome = race_through_failures(nodes, root, tmp_path, racers=9, laps=1, log=sys.stderr)
    assert outcome.problems == []
    assert outcome.counts.keys() >= {"its process died", "its node was drained", "its node died"}
    assert attempts_beyond_loopback() == 0


def test_workers_beyond_the_cpus_wait_and_are_asked_of_the_autoscaler(cloud, nodes, tmp_path):
    from ray._raylet import GcsClient

    history = tmp_path / "history.jsonl"
    options = "--queue", cloud.queue_url, "--address", nodes.address, "--history", history, "--workers", 7

    def states():
        return [one["state"] for last in snapshots(history, last=1) for one in last["workers"]]

    def requested():
        return json.loads(GcsClient(nodes.address).internal_kv_get(b"autoscaler_resource_request", None))

    with running("fleet", "run", *options) as fleet:
        eventually(lambda: "warming" in states() and "waiting" in states(), 200)
        assert requested() == [{"CPU": 1}] * 7
    assert (fleet.returncode, states(), requested()) == (0, ["ended"] * 7, [])


def test_a_stuck_worker_is_restarted_and_a_spare_one_is_given_time_to_finish(nodes, tmp_path):
    program = "import sys; from tests.fleet.crew_alone import main; main(*sys.argv[1:])"
    subprocess.run([sys.executable, "-c", program, nodes.address, tmp_path], check=True)
    stuck, _ = json.loads((tmp_path / "workers.json").read_bytes())
    assert "showed no life" in stuck["cause_of_death"]
    assert float((tmp_path / "0").read_text()) <= GRACE_SECONDS < 600 < float((tmp_path / "1").read_text())


def test_a_fault_that_every_worker_has_ends_the_fleet_with_its_message(cloud, nodes, tmp_path):
    (tmp_path / "file").touch()
    options = "--address", nodes.address, "--workers", 1, "--set", f"CACHE_DIR={tmp_path / 'file'}"
    done = simapp("fleet", "run", "--queue", cloud.queue_url, *options)
    assert (done.returncode, "cannot write" in done.stderr.splitlines()[-2]) == (1, True), done.stderr


def test_a_rollout_worker_drives_an_official_world_that_its_node_lacks(real, cloud, nodes, tmp_path):
    (small := tmp_path / "small.json").write_text('{"num_episodes_between_training": 2}')
    options = "--track", "reinvent_base", "--hyperparameters", small, "--set", "MIN_EVAL_TRIALS=1"
    options += "--workers", 1, "--minutes", 0, "--address", nodes.address
    done = simapp("train", "--out", run := Location(cloud.bucket, "model"), *options)
    assert done.returncode == 0, done.stderr
    assert Storage().list(run / "training-simtrace")
    assert list(nodes.folder.glob("node*/fleet/*/worlds/reinvent_base.world"))


def test_the_head_of_a_cluster_is_not_drained(nodes):
    done = simapp("fleet", "drain", nodes.head[:8], "--address", nodes.address)
    assert (done.returncode, "is the head node" in done.stderr) == (2, True)

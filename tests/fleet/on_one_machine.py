"""The Ray that `simapp fleet run` starts for itself. test_on_ray.py runs these; they share one fleet."""

import ipaddress
import json
import os
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import pytest

from simapp.cloud.local import local_cloud
from simapp.locations import Location
from simapp.messages import racer_at
from simapp.models.writers import copy_model
from simapp.sim.tracks import find_track
from tests.fleet.lab import attempts_beyond_loopback, fleet_status, running, snapshots
from tests.servers import eventually, free_port, http_get
from tests.support import settings, simapp
from tests.worker.handlers import send, status, stored

ALIAS = "[red]é"


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    """A fleet that began with no workers, and has raced one racer on a route file."""
    folder, port = tmp_path_factory.mktemp("fleet"), free_port()
    np.save(route := folder / "mine.npy", find_track(settings()).rows)
    options = [
        "--workers",
        0,
        "--max-workers",
        1,
        "--track",
        route,
        "--laps",
        1,
        "--no-video",
        "--port",
        port,
    ]
    options += ["--history", history := folder / "history.jsonl"]
    with (
        local_cloud() as cloud,
        cloud.applied(),
        running("fleet", "run", "--queue", cloud.queue_url, *options) as process,
    ):
        copy_model("fox", model := Location(cloud.bucket, "fox"))
        eventually(lambda: any("backlog" in one for one in snapshots(history)), 200)
        send(cloud.queue_url, racer := racer_at(ALIAS, model, Location(cloud.bucket, "out")))
        eventually(lambda: 'status="200"} 1' in (http_get(f"http://127.0.0.1:{port}/metrics") or ""), 200)
        yield SimpleNamespace(**locals())


def test_a_worker_is_started_for_the_backlog_and_races_the_route_under_its_given_name(fleet):
    assert next(one for one in snapshots(fleet.history) if "backlog" in one)["workers"] == []
    assert status(fleet.racer) == {"statusCode": 200}
    result = stored(fleet.racer.status / "result.json")
    assert (result["track"], result["settings"]["WORLD_NAME"]) == ("mine", str(fleet.route))


def test_status_finds_the_local_fleet_and_shows_its_node_job_and_worker(fleet):
    state = fleet_status()
    (node,), (job,), (worker,) = state["nodes"], state["jobs"], state["workers"]
    assert (job["pid"], worker["node"], worker["restarts"]) == (fleet.process.pid, node["id"], 0)
    assert state["resources"]["total"]["CPU"] - state["resources"]["free"]["CPU"] == 1
    assert state["fleets"][0]["queue"] == fleet.cloud.queue_url


def test_the_timeline_has_a_row_for_the_worker_and_the_bytes_of_its_transfers(fleet, tmp_path):
    assert simapp("fleet", "timeline", tmp_path / "trace.json").returncode == 0
    events = {event["name"]: event["args"] for event in json.loads((tmp_path / "trace.json").read_bytes())}
    assert events["process_name"] == {"name": "worker-0"}
    assert events.keys() >= {"poll", "sync", "race", "upload"}
    assert min(events["sync"]["bytes"], events["upload"]["bytes"]) > 1000


def test_ray_listens_only_on_loopback_and_workers_keep_the_users_home(fleet):
    listening = [one.laddr.ip for one in psutil.net_connections() if one.status == psutil.CONN_LISTEN]
    assert len(listening) > 5
    assert all(ipaddress.ip_address(ip.removeprefix("::ffff:")).is_loopback for ip in listening), listening
    worker = psutil.Process(snapshots(fleet.history)[-1]["workers"][0]["pid"])
    assert worker.environ()["HOME"] == str(Path.home())


def test_nobody_joins_without_the_token_which_only_its_owner_can_read(fleet):
    record = settings().cache_dir / "fleet" / "local.json"
    assert record.stat().st_mode & 0o077 == 0
    environment = os.environ | {"RAY_AUTH_TOKEN": "wrong", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    done = simapp("fleet", "status", "--address", json.loads(record.read_bytes())["address"], env=environment)
    assert (done.returncode, "RAY_AUTH_TOKEN" in done.stderr) == (2, True), done.stderr


def test_a_second_local_fleet_is_refused(fleet):
    done = simapp("fleet", "run", "--queue", fleet.cloud.queue_url)
    assert (done.returncode, "already running" in done.stderr) == (2, True)


def test_sigterm_ends_it_cleanly_and_nothing_was_ever_tried_beyond_loopback(fleet):
    children = psutil.Process(fleet.process.pid).children(recursive=True)
    fleet.process.terminate()
    assert fleet.process.wait(60) == 0
    assert [one["state"] for one in snapshots(fleet.history)[-1]["workers"]] == ["ended"]
    eventually(lambda: not any(map(_is_alive, children)))
    assert "No fleet is running" in simapp("fleet", "status").stderr
    assert attempts_beyond_loopback() == 0


def _is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False

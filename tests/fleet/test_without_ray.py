"""The parts of the fleet that start no Ray."""

import io
import json
import pickle
import shutil
import sys
import sysconfig

import numpy as np
import pytest

from simapp.cli import simapp as command_line
from simapp.cloud.queue import Backlog
from simapp.errors import UserError
from simapp.fleet.chaos import Chaos
from simapp.fleet.history import History
from simapp.fleet.luggage import Luggage
from simapp.fleet.queues import SHRINK_SECONDS, Demand
from simapp.sim.tracks import find_track
from simapp.sim.world.bundle import Bundle
from tests.fleet.lab import requires_ray
from tests.servers import free_port
from tests.support import settings, simapp


@pytest.mark.parametrize(
    ("least", "backlog", "wanted"),
    [(2, Backlog(0, 0), 2), (0, Backlog(0, 0), 0), (2, Backlog(3, 1), 5), (2, Backlog(500, 8), 8)],
)
def test_the_backlog_gets_a_worker_a_message_and_a_spare_within_the_limits(least, backlog, wanted):
    assert Demand(least, 8).wanted(backlog, 0) == wanted


def test_a_fleet_grows_at_once_and_shrinks_only_after_a_lull():
    demand = Demand(1, 8)
    steps = [(0, 0), (1, 6), (10, 2), (1 + SHRINK_SECONDS, 0), (2 + SHRINK_SECONDS, 0), (99, 0)]
    assert [demand.wanted(Backlog(waiting, 0), now) for now, waiting in steps] == [1, 7, 7, 7, 3, 1]


def kills(probability, seed):
    chaos = Chaos(probability, 2, seed)
    return [(now, victim) for now in range(2001) if (victim := chaos.victim("abc", now))]


def test_chaos_repeats_with_its_seed_and_keeps_its_chance_and_its_interval():
    assert kills(0.3, 1) == kills(0.3, 1) != kills(0.3, 2)
    assert len(kills(0.3, 1)) == pytest.approx(300, abs=45)
    assert {victim for _, victim in kills(0.3, 1)} == set("abc")
    assert [now for now, _ in kills(1, 1)] == list(range(2, 2001, 2))
    assert kills(0, 1) == []


def test_the_history_keeps_only_changes_and_knows_the_peak_and_the_end():
    history = History(file := io.StringIO())

    def add(*racers):
        return history.add({"workers": [{"state": "busy", "racer": racer} for racer in racers]})

    assert [add("a", None), add("a", None), add("a", "b"), add(None, "b")] == [True, False, True, True]
    assert history.summary() == {"snapshots": 3, "most_racers": 2, "most_workers": 2, "all_ended": False}
    add(None, None)
    assert history.summary()["all_ended"]
    assert [json.loads(line)["workers"][1]["racer"] for line in file.getvalue().splitlines()] == [
        None,
        "b",
        "b",
        None,
    ]


def on_another_node(here, monkeypatch, cache):
    packed = pickle.dumps(Luggage(here, [find_track(here)]))
    monkeypatch.setenv("SIMAPP_CACHE_DIR", str(cache))
    return pickle.loads(packed)


def test_an_official_world_travels_alone_and_loads_from_the_nodes_own_cache(real, tmp_path, monkeypatch):
    here = settings(world_name="reinvent_base")
    luggage = on_another_node(here, monkeypatch, tmp_path)
    shutil.rmtree(luggage.unpack().worlds / "meshes")  # A copy that has lost files is made again.
    there = luggage.unpack()
    assert (there.cache_dir, there.worlds.parents[1]) == (tmp_path, tmp_path)
    assert (there.of_race(), find_track(there).digest) == (here.of_race(), find_track(here).digest)
    ours, theirs = (Bundle(one.worlds).world("reinvent_base").surfaces for one in (here, there))
    assert all(np.array_equal(a.corners, b.corners) for a, b in zip(ours, theirs, strict=True))
    assert [path.name for path in (there.worlds / "worlds").iterdir()] == ["reinvent_base.world"]
    assert (there.worlds / "models/bot_car/model.config").exists()


def test_a_route_file_travels_too_and_a_chosen_cache_is_kept(tmp_path, monkeypatch):
    np.save(route := tmp_path / "mine.npy", find_track(settings()).rows)
    here = settings(world_name=route, cache_dir=tmp_path / "chosen")
    track, luggage = find_track(here), on_another_node(here, monkeypatch, tmp_path / "node")
    route.unlink()
    assert (find_track(luggage.unpack()), luggage.unpack().cache_dir) == (track, tmp_path / "chosen")


@requires_ray
@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("status", "No fleet is running on this machine"),
        ("status --address 127.0.0.1:{closed}", "Cannot reach Ray at"),
        ("status --address ray://127.0.0.1:{closed}", "it is not HOST:PORT"),
        ("run --queue http://127.0.0.1:9/q --workers 3 --max-workers 2", "--max-workers of at least 3"),
        ("run --queue http://127.0.0.1:9/q --workers 0", "--max-workers of at least 1"),
    ],
)
def test_a_mistake_is_named_before_ray_is_started(arguments, words):
    done = simapp("fleet", *arguments.format(closed=free_port()).split())
    assert (done.returncode, words in done.stderr) == (2, True), done.stderr


@pytest.mark.parametrize(
    ("python_version", "expected_message"),
    [("3.15", "Ray needs Python 3.14, and this is Python 3.15"), ("3.14", 'needs the "fleet" extra')],
)
@pytest.mark.parametrize(
    "arguments",
    [
        "fleet run",
        "fleet status",
        "fleet drain node",
        "fleet timeline file",
        "train --out model --address local",
    ],
)
def test_missing_ray_is_reported_in_one_line_before_any_work(
    arguments, python_version, expected_message, tmp_path, monkeypatch
):
    monkeypatch.setitem(sys.modules, "ray", None)
    monkeypatch.setattr(sysconfig, "get_python_version", lambda: python_version)
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UserError, match=expected_message) as exc_info:
        command_line(arguments.split(), standalone_mode=False)
    assert "\n" not in exc_info.value.error_msg
    assert not list(tmp_path.iterdir())

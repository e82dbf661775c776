"""A racer message goes in, a model is raced, and its results land in S3."""

import hashlib
import json
import statistics
from dataclasses import replace

import jsonschema
import pandas as pd
import pytest
from deepracer.logs import DeepRacerLog

import simapp as package
from simapp.cloud.queue import Backlog, Queue
from simapp.cloud.storage import Storage
from simapp.errors import UserError
from simapp.jobs.race import RaceHandler
from simapp.jobs.submit import submit
from simapp.messages import racer_at
from simapp.resources import schema
from tests.support import settings, simapp


def read_json(location):
    return json.loads(Storage().read(location, limit=1 << 20))


@pytest.mark.parametrize("name", ["reinvent-base-discrete", "april-open-continuous"])
def test_a_model_that_learned_in_gazebo_laps_through_the_queue_as_it_did_there(real, bucket, queue_url, name):
    gazebo = json.loads((real / "drivers" / f"{name}.json").read_bytes())
    chosen = settings(world_name=gazebo["world"], is_continuous=False, sqs_queue_url=queue_url, video=False)
    (entry,) = submit([str(real / "drivers" / f"{name}.tar.xz")], bucket / "league", chosen)
    package.Worker(queue_url, RaceHandler(chosen), settings=chosen, until_empty=True).run()

    assert read_json(entry.prefix / ".race_status") == {"statusCode": 200}
    laps = read_json(entry.prefix / "metrics.json")["metrics"]
    assert [(lap["episode_status"], lap["reset_count"]) for lap in laps] == [("Lap complete", 0)] * 3
    expected = pytest.approx(1000 * statistics.mean(gazebo["gazebo_lap_times_s"]), rel=0.03)
    assert [lap["elapsed_time_in_milliseconds"] for lap in laps] == [expected] * 3

    result = read_json(entry.prefix / "result.json")
    jsonschema.validate(result, schema("result"))
    assert result["message_id"] == entry.message_id
    stored = {str(file.location): file.location for file in Storage().list(entry.prefix)}
    for output in result["outputs"]:
        content = Storage().read(stored[output["location"]], limit=1 << 24)
        assert hashlib.sha256(content).hexdigest() == output["sha256"]
    assert Queue(queue_url).backlog() == Backlog(0, 0)


def test_the_commands_submit_and_race_a_single_racer_and_a_pair(bucket, queue_url):
    sent = simapp(
        "submit", "fox", "--queue", queue_url, "--results", bucket / "league", "--alias", "[b]é", "--json"
    )
    prefix = bucket.parse(json.loads(sent.stdout)[0]["results"])
    pair = [racer_at(alias, prefix, bucket / alias) for alias in "ab"]
    pair[0] = replace(pair[0], metrics=bucket / "elsewhere" / "metrics")
    Queue(queue_url).send(json.dumps([racer.to_message() for racer in pair]))

    options = "--laps", 1, "--no-video", "--processes", 1, "--set", f"EVENT_LOCATION={bucket / 'event'}"
    assert simapp("worker", "--queue", queue_url, "--until-empty", *options).returncode == 0
    results = [read_json(folder / "result.json") for folder in (prefix, bucket / "a", bucket / "b")]
    assert [(result["racer"], result["cars"], result["finished"]) for result in results] == [
        ("[b]é", 1, True),
        ("a", 2, True),
        ("b", 2, True),
    ]
    assert len(read_json(bucket / "elsewhere" / "metrics")["metrics"]) == 1
    best = [
        min(times) for times in zip(*(result["laps"][0]["sectors_ms"] for result in results), strict=True)
    ]
    assert list(read_json(bucket / "event" / "best_sector_time.json").values()) == best


def test_submit_sends_nothing_if_any_model_is_bad(bucket, queue_url, tmp_path):
    done = simapp("submit", "fox", tmp_path / "absent", "--queue", queue_url, "--results", bucket)
    assert (done.returncode, "absent" in done.stderr) == (2, True)
    assert Queue(queue_url).backlog().waiting == 0


def test_submit_says_what_it_waited_for(bucket, queue_url):
    done = simapp("submit", bucket / "m", "--queue", queue_url, "--results", bucket, "--wait", "--timeout", 0)
    assert (done.returncode, "has no status after 0 s" in done.stderr) == (1, True)


@pytest.mark.parametrize("model", ["fox", "tortoise"])
def test_deepracer_utils_loads_the_simtrace_and_a_second_race_repeats_it(tmp_path, model):
    folders = [tmp_path / f"evaluation-2027010200000{number}" for number in (1, 2)]
    results = [package.race(model, laps=2, out=folder, video=False)[0] for folder in folders]
    first, second = (pd.read_csv(folder / "evaluation-simtrace" / "0-iteration.csv") for folder in folders)
    assert first.shape == (results[0]["steps"], 19)
    pd.testing.assert_frame_equal(first.drop(columns="wall_clock"), second.drop(columns="wall_clock"))

    (tmp_path / "model").mkdir()
    log = DeepRacerLog(str(tmp_path))
    log.load_evaluation_trace(ignore_metadata=True)
    frame = log.dataframe()
    assert len(frame) == 2 * len(first)
    assert frame[frame.progress == 100].episode.tolist() == [0, 1, 0, 1]
    assert sorted(frame.x) == pytest.approx(sorted([*first.X] * 2))


def test_trials_differ_a_little_and_repeat_exactly():
    printed = json.loads(simapp("race", "fox", "--laps", 1, "--trials", 4, "--json").stdout)[0]
    jsonschema.validate(printed, schema("result"))
    trials = printed["trials"]
    assert trials == package.race("fox", laps=1, trials=4)[0]["trials"]
    assert (trials["count"], trials["completion_rate"]) == (4, 1)
    assert 0 < trials["lap_time_ms"]["std"] < 0.05 * printed["laps"][0]["time_ms"]


def test_a_model_that_cannot_race_raises_and_leaves_its_status(tmp_path):
    with pytest.raises(UserError, match="absent"):
        package.race(tmp_path / "absent", out=tmp_path / "out")
    assert json.loads((tmp_path / "out" / ".race_status").read_bytes())["statusCode"] == "400"
    jsonschema.validate(json.loads((tmp_path / "out" / "result.json").read_bytes()), schema("result"))


def test_a_league_can_fix_the_generation():
    classic, harmonic = (package.race("fox", laps=1, generation=name)[0] for name in (None, "harmonic"))
    assert (classic["generation"], harmonic["generation"]) == ("classic", "harmonic")
    assert classic["laps"] != harmonic["laps"]


def test_the_demo_ignores_the_users_cloud_and_answers_every_racer(tmp_path, monkeypatch):
    monkeypatch.setenv("AWS_PROFILE", "not-a-profile")
    monkeypatch.setenv("SIMAPP_S3_ENDPOINT_URL", "http://127.0.0.1:9")
    done = simapp("demo", "--out", tmp_path, "--laps", 1, "--no-video")
    assert done.returncode == 0, done.stderr
    assert str(tmp_path) in done.stdout
    codes = {
        json.loads(path.with_name("result.json").read_bytes())["racer"]: json.loads(path.read_bytes())[
            "statusCode"
        ]
        for path in tmp_path.glob("*/.race_status")
    }
    assert codes == {
        "fox": 200,
        "hare": 200,
        "tortoise": 200,
        "missing-model": "400",
        "malformed-message": "500",
    }

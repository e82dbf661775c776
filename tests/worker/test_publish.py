import hashlib
import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from simapp.cloud.storage import Storage
from simapp.errors import UserError
from simapp.locations import Location
from simapp.messages import racer_at
from simapp.worker.handler import Job, Outcome
from simapp.worker.publish import publish


@pytest.fixture
def racer(tmp_path):
    return racer_at("zoe", Location.parse(tmp_path / "zoe"), Location.parse(tmp_path / "out"))


def names(folder):
    return [entry.name for entry in Storage().list(folder)]


def test_the_result_describes_each_output(racer, tmp_path):
    (tmp_path / "film").write_bytes(b"film")
    files = {racer.metrics: b"{}", racer.video / "camera-pip/0-video.mp4": tmp_path / "film"}
    (result,) = publish(Job("id", [racer], Storage()), [Outcome(files, {"steps": 3})])
    assert result == json.loads((tmp_path / "out/result.json").read_text())
    assert (result["format"], result["racer"], result["message_id"], result["steps"]) == (1, "zoe", "id", 3)
    film = {"location": str(list(files)[1]), "sha256": hashlib.sha256(b"film").hexdigest(), "bytes": 4}
    assert result["outputs"][1] == film
    assert (tmp_path / "out/.race_status").read_text() == '{"statusCode": 200}'


def test_a_failure_leaves_nothing_of_the_earlier_race_and_all_else_alone(racer, tmp_path):
    job = Job("id", [racer], Storage())
    publish(job, [Outcome({racer.metrics: b"", racer.status / "own.bin": b"", racer.model / "outside": b""})])
    for name in ("camera-topview/0-video.mp4", "notes.txt"):
        job.storage.write(racer.video / name, b"")
    publish(job, [Outcome(error=UserError("no model"))])
    assert (names(racer.status), names(racer.model)) == (
        [".race_status", "notes.txt", "result.json"],
        ["outside"],
    )
    status = json.loads((tmp_path / "out/.race_status").read_text())
    assert status == {"statusCode": "400", "errorName": "user_error", "errorDetails": "no model"}


def test_without_a_status_prefix_only_the_files_are_written(racer):
    alone = replace(racer, status=None, simtrace=None, video=None)
    publish(Job("id", [alone], Storage()), [Outcome({racer.metrics: b"{}"})])
    assert names(racer.status) == ["metrics.json"]


def test_a_video_that_the_store_refuses_costs_the_racer_only_that_video(racer, bucket):
    video = Location("no-such-bucket", "camera-pip/0-video.mp4")
    (result,) = publish(Job("id", [racer], Storage()), [Outcome({racer.metrics: b"{}", video: b"film"})])
    assert [output["location"] for output in result["outputs"]] == [str(racer.metrics)]
    assert "no-such-bucket" in result["video_error"]
    assert Storage().read(racer.status / ".race_status", limit=99) == b'{"statusCode": 200}'


def test_an_output_inside_the_model_is_refused(racer):
    inside = racer_at("zoe", racer.model, racer.model / "model/results")
    with pytest.raises(UserError, match="inside the model"):
        publish(Job("id", [inside], Storage()), [Outcome({inside.metrics: b"{}"})])
    assert names(racer.model) == []


def test_two_races_at_one_prefix_never_show_a_status_beside_mixed_outputs(minio):
    racer, seen = racer_at("zoe", minio / "zoe", minio / "out"), []
    places = [racer.metrics, racer.status / "record.npz"]

    class Watched(Storage):
        def write(self, location, data, **options):
            if location.name == ".race_status":
                result = json.loads(self.read(racer.status / "result.json", limit=9999))
                seen.append({result["message_id"], *(self.read(place, limit=9).decode() for place in places)})
            else:
                assert ".race_status" not in [entry.name for entry in self.list(racer.status)]
            super().write(location, data, **options)

    def race(name):
        publish(Job(name, [racer], storage), [Outcome(dict.fromkeys(places, name.encode()))])

    storage = Watched()
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(race, "abcdef"))
    assert sorted(seen, key=min) == [{name} for name in "abcdef"]

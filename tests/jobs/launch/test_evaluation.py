from types import SimpleNamespace

from simapp.cloud.storage import Storage
from simapp.jobs.launch.evaluation import evaluate
from simapp.locations import Location
from simapp.messages import racer_at
from simapp.models.folders import resolve_model
from tests.support import settings


def test_videos_too_long_to_hold_in_memory_are_stored(tmp_path, monkeypatch):
    monkeypatch.setattr("simapp.jobs.video._MAX_HELD_BYTES", 0)
    racer = racer_at("fox", resolve_model("fox"), Location.parse(tmp_path))
    evaluate(SimpleNamespace(racers=[racer], settings=settings(race_duration=1)), Storage(), lambda: None)
    assert len(list(tmp_path.glob("camera-*/0-video.mp4"))) == 3

"""Races are filmed, as they end or later."""

import hashlib
import json
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image

from simapp import race
from simapp.errors import UserError
from simapp.jobs.video import Studio, film_stored
from simapp.locations import Location
from simapp.racing.record import Record
from simapp.results.frames import Sprite, to_yuv
from simapp.results.laps import laps_of
from simapp.results.lettering import fitted
from simapp.results.stored import CHASE, PIP, TOP
from simapp.results.timing import Reading, graded_sectors
from simapp.sim.camera.scene import View
from simapp.sim.tracks import find_track
from simapp.worker.handler import Abandoned
from tests.support import settings, simapp


def frames(path):
    with av.open(str(path)) as file:
        stream = file.streams.video[0]
        assert (stream.cctx.name, stream.cctx.pix_fmt, stream.average_rate) == ("h264", "yuv420p", 15)
        return np.array([frame.to_ndarray(format="rgb24") for frame in file.decode(stream)], np.int16)


def record_in(folder):
    return Record.from_bytes((folder / "record.npz").read_bytes())


def true_outputs(folder):
    """The files that result.json lists, each checked against its digest."""
    outputs = json.loads((folder / "result.json").read_bytes())["outputs"]
    for output in outputs:
        assert hashlib.sha256(Path(output["location"]).read_bytes()).hexdigest() == output["sha256"]
    return [Path(output["location"]).relative_to(folder).as_posix() for output in outputs]


def test_each_racer_is_chased_in_its_colour_and_both_share_the_top_view(tmp_path):
    results = race(["fox", "hare"], out=tmp_path, race_duration=1.2)
    for alias, channel in ("fox", 0), ("hare", 2):
        plain, overlaid = frames(tmp_path / alias / CHASE), frames(tmp_path / alias / PIP)
        assert plain.shape == overlaid.shape == (results[0]["steps"], 480, 640, 3)
        car = plain[-1, 365:400, 300:340].mean(axis=(0, 1))
        assert car[channel] > car[2 - channel] + 40
        changed = abs(plain[-1] - overlaid[-1]).mean(axis=2)
        assert changed[20:100, 20:220].mean() > 30 > 6 > changed[130:340].mean()
        assert abs(overlaid[0, 44:72, 26:200] - overlaid[-1, 44:72, 26:200]).max() > 150  # the clock
        assert {PIP, CHASE, TOP} < set(true_outputs(tmp_path / alias))

    assert (tmp_path / "fox" / TOP).read_bytes() == (tmp_path / "hare" / TOP).read_bytes()
    top, view = frames(tmp_path / "fox" / TOP), View.from_above(find_track(settings()))
    column, row, _ = map(round, view.project(*record_in(tmp_path / "fox").poses[-1, 0, :2], 0.1, (640, 480)))
    redder = (top[-1] - top[0])[row - 6 : row + 6, column - 8 : column + 8].mean(axis=(0, 1))
    assert redder[0] > redder[2] + 30


@pytest.mark.parametrize(
    ("switch", "kept"), [("video", set()), ("camera_main_enable", {TOP}), ("camera_sub_enable", {PIP, CHASE})]
)
def test_settings_switch_videos_off(tmp_path, switch, kept):
    race("fox", out=tmp_path, race_duration=1, **{switch: False})
    assert {name for name in true_outputs(tmp_path) if name.endswith(".mp4")} == kept


def test_a_failed_video_is_one_error_and_the_result_can_be_filmed_later_from_a_copy(
    tmp_path, monkeypatch, caplog
):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "absent"))
    monkeypatch.setattr("simapp.jobs.race._log.handlers", [caplog.handler])
    monkeypatch.setattr("simapp.jobs.race._log.propagate", False)
    (result,) = race("fox", out=tmp_path / "first", race_duration=1)
    assert caplog.text.count("non-fatal error - code: 500") == 1
    assert "absent" in result["video_error"]
    assert json.loads((tmp_path / "first" / ".race_status").read_bytes()) == {"statusCode": 200}

    copy = (tmp_path / "first").rename(tmp_path / "copy")
    done = simapp("video", copy)
    assert done.returncode == 0, done.stderr
    assert {PIP, CHASE, TOP, "record.npz"} < set(true_outputs(copy))
    assert "video_error" not in json.loads((copy / "result.json").read_bytes())
    assert len(frames(copy / PIP)) == result["steps"]


def test_filming_again_lists_each_video_once_and_refuses_the_record_of_another_race(real, tmp_path):
    race("hare", out=tmp_path / "a", race_duration=1, video=False)
    race("fox", "reinvent_base", out=tmp_path / "b", race_duration=1)
    first = (tmp_path / "b" / PIP).read_bytes()
    before = sorted(true_outputs(tmp_path / "b"))
    (tmp_path / "b" / "record.npz").copy_into(tmp_path / "a")
    filmed = []
    with pytest.raises(UserError, match="is not the record of"):
        filmed.extend(film_stored(Location.parse(tmp_path), settings()))
    assert len(filmed) == 3
    assert (tmp_path / "b" / PIP).read_bytes() == first
    assert sorted(true_outputs(tmp_path / "b")) == before


def test_filming_stops_with_its_job_and_a_long_video_stays_on_disk_until_the_next(tmp_path, monkeypatch):
    race("fox", out=tmp_path, race_duration=1, video=False)
    record, track, studio = record_in(tmp_path), find_track(settings()), Studio(settings())
    monkeypatch.setattr("simapp.jobs.video._MAX_HELD_BYTES", 0)
    long = studio.film(record, track, [0])[0][PIP]
    assert len(frames(long)) == len(record.rows)

    def abandon():
        raise Abandoned

    with pytest.raises(Abandoned):
        studio.film(record, track, [0], abandon)
    assert not long.exists()


@pytest.mark.parametrize("alias", ["", "Ünïcode Гонщик", "レーサー🏁", "سباق\n\x00\u202e", "W" * 1024])
def test_any_alias_fits_the_overlay(alias):
    text, font = fitted(alias, 17, 176)
    assert text.isprintable()
    assert font.getlength(text) <= 176
    assert text == alias or not alias.startswith("Ü")


def test_colours_and_sprites_survive_the_encoders_form():
    rgb = np.random.default_rng(0).integers(0, 256, (6, 8, 3), np.uint8).repeat(8, axis=0).repeat(8, axis=1)
    frame = to_yuv(rgb)
    Sprite.of(Image.new("RGBA", (16, 8), (0, 200, 90, 255))).lay_on(frame, 8, 16)
    Sprite.of(Image.new("RGBA", (16, 8), (255, 0, 0, 0))).lay_on(frame, 32, 0)
    Sprite.of(Image.new("RGBA", (16, 8), (255, 0, 0, 255))).lay_on(frame, 60, 44)
    rgb[16:24, 8:24] = 0, 200, 90
    back = av.VideoFrame.from_ndarray(frame, "yuv420p").to_ndarray(format="rgb24")
    np.testing.assert_allclose(back[4::8, 4::8].astype(int), rgb[4::8, 4::8], atol=5)


def test_the_clock_ends_at_the_results_total_and_an_incident_is_named_throughout_its_penalty(tmp_path):
    (result,) = race("hare", "summit", out=tmp_path, laps=2, video=False)
    rows = record_in(tmp_path).rows[:, 0]
    laps, readings = laps_of(rows, 3), [Reading()]
    for row in rows:
        readings.append(readings[-1].after(row, laps, graded_sectors(laps, [0, 0, 10**6])))
    last = readings[-1]
    assert last.race_ms == sum(lap["time_ms"] for lap in result["laps"])
    assert last.resets == sum(lap["resets"] for lap in result["laps"]) > 0
    assert [sector.time_ms for sector in last.sectors] == result["laps"][-1]["sectors_ms"]
    assert all(reading.notice in ("Crashed", "Off track") for reading in readings if reading.penalty)
    assert "Paused" not in {reading.notice for reading in readings}
    assert [grade for _, grade in graded_sectors(laps, [0, 0, 10**6])[0]] == [
        "own_best",
        "own_best",
        "event_best",
    ]

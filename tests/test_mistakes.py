"""Slips on the command line get their remedy, and cost the user nothing."""

import pytest

from simapp import race
from simapp.errors import UserError
from simapp.locations import Location
from tests.support import simapp


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("rcae", "Did you mean race?"),
        ("race fox meadow", "Give it as --track meadow"),
        ("race fox --laps 0", "--laps (NUMBER_OF_TRIALS) cannot be 0"),
        ("race fox --set laps=2", "Did you mean NUMBER_OF_TRIALS?"),
        ("race fox --laps 1000 --out file/below", "file is a file"),
        ("train --out file", "file is a file"),
        ("leaderboard ~nobody-at-all", "There is no result.json"),
        ("tracks show ~nobody-at-all.csv", "cannot be read"),
    ],
)
def test_a_slip_is_answered_at_once_with_its_remedy(tmp_path, line, words):
    (tmp_path / "file").touch()
    done = simapp(*line.split(), cwd=tmp_path)
    assert (done.returncode, words in done.stderr) == (2, True), done.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["file"]


@pytest.mark.parametrize("text", ["s3:/bucket/x", "S3//bucket", "s3:bucket", "https://bucket.example/x"])
def test_a_mistyped_bucket_is_not_taken_for_a_folder(text):
    with pytest.raises(UserError, match="s3://bucket/prefix"):
        Location.parse(text)


def test_a_quoted_tilde_is_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert simapp("tracks", "show", "Meadow", "--out", "~/map.png").returncode == 0
    assert (tmp_path / "map.png").stat().st_size > 10_000


@pytest.mark.parametrize("name", ["metrics.json", "result.json", "camera-pip/0-video.mp4"])
def test_a_race_spares_files_that_are_not_from_simapp(tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    with pytest.raises(UserError, match="would be lost"):
        race("fox", out=tmp_path, video=False)
    assert (tmp_path / name).read_text() == "mine"


def test_a_race_says_whose_result_it_replaces(tmp_path):
    race("fox", out=tmp_path, video=False, race_duration=1)
    done = simapp("race", "hare", "--out", tmp_path, "--no-video", "--set", "RACE_DURATION=1")
    assert (done.returncode, "replaces that of 'fox'" in done.stderr) == (0, True), done.stderr

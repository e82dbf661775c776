import json

import pytest

from simapp.resources import CONFIG
from simapp.sim.reward import default_reward
from simapp.sim.tracks import find_track
from simapp.training.reward_trial import scripted_laps, warnings_for
from tests.support import settings, simapp


@pytest.mark.parametrize(
    ("reward", "source", "expected"),
    [
        (lambda p: default_reward(p) * p["speed"], b"# time.time()", []),
        (default_reward, b"now = time.time()", ["slow lap", "wall clock"]),
        (lambda p: 0.0, b"", ["cannot tell the laps apart", "Leaving the track"]),
        (
            lambda p: p["distance_from_center"] + p["speed"] / 10 - 1,
            b"",
            ["weaving lap", "Leaving the track"],
        ),
    ],
)
def test_it_warns_of_each_lap_that_a_reward_does_not_rank_below_the_good_one(reward, source, expected):
    chosen = settings("training")
    warnings = warnings_for(scripted_laps(reward, find_track(chosen), chosen), source)
    assert len(warnings) == len(expected)
    assert all(words in warning for words, warning in zip(expected, warnings, strict=True))


def test_the_command_scores_four_laps_and_draws_them(tmp_path):
    done = simapp("reward", CONFIG / "reward_function.py", "--json", "--plot", tmp_path / "laps.png")
    laps = json.loads(done.stdout)["laps"]
    assert [lap["status"] for lap in laps.values()] == ["lap_complete"] * 3 + ["off_track"]
    assert laps["good"]["mean_reward"] > laps["weaving"]["mean_reward"] > laps["off-track"]["mean_reward"]
    assert (tmp_path / "laps.png").read_bytes().startswith(b"\x89PNG")

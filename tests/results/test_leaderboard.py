"""Results are ranked, and written out for people, programs and spreadsheets."""

import csv
import io
import json

import pytest

from simapp import race
from simapp.jobs.leaderboard import make_leaderboard
from simapp.locations import Location
from simapp.results.leaderboard import rank
from tests.live.browser import chromium
from tests.support import settings, simapp


def result(alias, *laps, rules=(), **changes):
    """A negative time is that of an unfinished lap."""
    laps = [
        {"time_ms": abs(ms), "complete": ms > 0, "resets": 0, "progress": 100 if ms > 0 else 9} for ms in laps
    ]
    conditions = {"track": "meadow", "track_digest": "a" * 64, "generation": "classic", "seed": 0}
    return {
        "racer": alias,
        "laps": laps,
        "settings": {"NUMBER_OF_TRIALS": 3, **dict(rules)},
        **conditions,
        **changes,
    }


FIELD = [
    result("steady", 10, 10, 10),
    result("crashed", 9, -1, 9),
    result("streaky", 30, 8, 9),
    result("twin", 11, 10, 9),
    result("quitter", 7, 12, -1),
]


@pytest.mark.parametrize(
    ("method", "min_laps", "expected"),
    [
        ("total", None, [(1, "steady", 30), (1, "twin", 30), (3, "streaky", 47)]),
        ("total", 2, [(1, "steady", 30), (1, "twin", 30), (3, "streaky", 47), (4, "quitter", 19)]),
        (
            "best",
            None,
            [(1, "quitter", 7), (2, "streaky", 8), (3, "twin", 9), (3, "crashed", 9), (5, "steady", 10)],
        ),
        ("average", None, [(1, "steady", 10), (1, "twin", 10), (3, "streaky", 15)]),
        ("average", 2, [(1, "streaky", 8), (2, "twin", 9), (2, "quitter", 9), (4, "steady", 10)]),
    ],
)
def test_only_finished_laps_score_and_too_few_get_no_rank(method, min_laps, expected):
    (board,) = rank(FIELD, method, min_laps).boards
    assert [(one.rank, one.result["racer"], one.score_ms) for one in board.standings if one.rank] == expected
    assert all("needed" in one.note for one in board.standings[len(expected) :])
    assert len(board.standings) == len(FIELD)


@pytest.mark.parametrize(
    "difference",
    [
        {"track_digest": "b" * 64},
        {"track": "reinvent_wood"},
        {"generation": "harmonic"},
        {"seed": 1},
        {"steered": True},
        {"cars": 2},
        {"rules": {"OFF_TRACK_PENALTY": 1}},
    ],
)
def test_results_of_different_conditions_get_boards_that_can_be_told_apart(difference):
    boards = rank([result("a", 1), result("b", 1, **difference)]).boards
    assert len({(board.track, board.caption) for board in boards}) == 2


def test_a_routes_path_the_checkpoint_and_the_caption_are_not_rules():
    rules = {
        "WORLD_NAME": "/other/copy.csv",
        "EVAL_CHECKPOINT": "last",
        "RACE_TYPE": "F1",
        "NUMBER_OF_TRIALS": 3.0,
    }
    assert len(rank([result("a", 1), result("b", 1, track="copy", rules=rules)]).boards) == 1


def test_aliases_stay_text_in_a_spreadsheet():
    formulas, names = ["=1+1", "\t@SUM(A1)", "-2", "\uff1d1"], ['a,"b"\nc', "レーサー"]
    failed = {"racer": "+x", "error": {"code": "400", "message": "No model."}}
    content = rank([*(result(alias, 1, 1, 1) for alias in formulas + names), failed]).to_csv()
    rows = list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"), newline="")))
    assert [row["racer"] for row in rows] == [*(f"'{alias}" for alias in formulas), *names, "'+x"]
    assert rows[-1]["note"] == "Failed with 400: No model."


def test_a_moved_folder_gives_a_page_with_lines_incidents_failures_and_a_video_that_plays(tmp_path):
    first, alias = tmp_path / "first", '<script>alert(1)</script>"é狐'
    options = {"race_duration": 2, "number_of_obstacles": 2, "camera_sub_enable": False}
    race("hare", out=first / "one #1", **options)
    document = json.loads((first / "one #1" / "result.json").read_bytes()) | {"racer": alias}
    (first / "one #1" / "result.json").write_text(json.dumps(document))
    (first / "torn").mkdir()
    (first / "torn" / "result.json").write_text('{"racer": ')
    done = simapp("leaderboard", first.rename(tmp_path / "moved"), "--html", tmp_path / "moved" / "page.html")
    assert done.returncode == 0, done.stderr
    assert "torn failed with 400" in done.stdout

    with chromium() as browser:
        page = browser.new_page()
        page.goto(((tmp_path / "moved").rename(tmp_path / "again") / "page.html").as_uri())
        assert page.locator("h3").all_inner_texts() == [alias, "torn"]
        assert page.locator("script").count() == 0
        assert page.locator(".line:not([d=''])").count() > 2
        assert page.locator(".incident").all_text_contents() == ["Crashed"]
        page.click("text=Watch the race")
        page.wait_for_function("() => document.querySelector('video')?.readyState >= 2")
        assert page.evaluate("document.querySelector('video').videoWidth") == 640


def test_results_in_a_bucket_are_ranked_and_linked(bucket, tmp_path):
    race("fox", out=bucket / "league" / "fox", race_duration=1, camera_main_enable=False)
    leaderboard = make_leaderboard(bucket / "league", settings(), html=Location.parse(tmp_path / "page.html"))
    (standing,) = leaderboard.to_json()["boards"][0]["standings"]
    assert (standing["racer"], standing["location"]) == ("fox", str(bucket / "league" / "fox"))
    assert f'/{bucket.bucket}/league/fox/camera-topview/0-video.mp4"' in (tmp_path / "page.html").read_text(
        "utf-8"
    )


def test_a_result_that_cannot_count_is_listed_and_hides_no_other(tmp_path):
    (raced,) = race("fox", out=tmp_path, race_duration=1, video=False)
    (tmp_path / "result (1).json").write_text(json.dumps(raced))
    (tmp_path / "edited").mkdir()
    (tmp_path / "edited/result.json").write_text(json.dumps(raced | {"settings": {"NUMBER_OF_TRIALS": "1"}}))
    leaderboard = make_leaderboard(Location.parse(tmp_path), settings())
    assert [one.result["racer"] for one in leaderboard.boards[0].standings] == ["fox"]
    assert [one["racer"] for one in leaderboard.failed] == ["edited", "result (1).json"]


def test_a_place_without_results_says_so(tmp_path):
    done = simapp("leaderboard", tmp_path / "absent", "--json")
    assert (done.returncode, "There is no result.json under" in done.stderr) == (2, True)

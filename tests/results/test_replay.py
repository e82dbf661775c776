import json
import math

import pytest
from click.testing import CliRunner
from PIL import Image

from simapp.cli.replay import command
from simapp.errors import UserError
from simapp.results.replay import score, window_rows
from simapp.results.traces import read_trace
from simapp.sim.car import REFERENCE_AHEAD, Car

# Windows, then the median and 90th percentile in cm of the best model with one kind of tyre.
REAL_RUNS = {
    "v3_reinvent2019_train_slow": (7618, 6.9, 12.5),
    "v4_red_star_pro_train_fast": (6410, 18.9, 47.4),
    "v4_reinvent_eval_reset": (622, 6.0, 15.9),
    "v4_reinvent_race_3laps": (705, 6.8, 14.6),
    "v5_champ_bots": (229, 10.2, 22.4),
    "v5_champ_obstacles_random": (213, 16.2, 44.9),
    "v5_june_pro_obstacles": (4875, 14.3, 39.0),
    "v5_reinvent_train_laps": (2349, 10.4, 30.8),
    "v5_september_pro_train_sac": (51, 16.8, 29.6),
    "v6_spain_eval": (1192, 9.6, 22.3),
    "v6_wide_cw_train_continuous": (2684, 9.3, 21.0),
}


@pytest.fixture
def lines():
    """Sixty steps of our version 5 car, weaving along the x axis."""
    car, lines = Car(5, "classic"), []
    for step in range(1, 61):
        x, y, yaw = car.pose
        x, y, steering = (
            x + REFERENCE_AHEAD * math.cos(yaw),
            y + REFERENCE_AHEAD * math.sin(yaw),
            8 * math.cos(step / 4),
        )
        lines.append(
            f"0,{step},{x},{y},{math.degrees(yaw)},{steering},1.5,0,1,False,True,1,1,9,1,in_progress"
        )
        car.drive(steering, 1.5)
    return lines


@pytest.fixture
def replay(tmp_path):
    def run(lines, *options, version=5, route_y=0):
        log, route = tmp_path / "job.log", tmp_path / "straight.csv"
        log.write_text("".join(f"SIM_TRACE_LOG:{line}\n" for line in lines))
        route.write_text("".join(f"{x / 2},{route_y}\n" for x in range(20)))
        arguments = [log, "--track", route, "--model-version", version, *options]
        return CliRunner().invoke(command, list(map(str, arguments)), catch_exceptions=False).stdout

    return run


@pytest.mark.parametrize("run", REAL_RUNS)
def test_each_real_run_replays_within_its_limits(real, run):
    facts = json.loads((real / "traces" / run / "run.json").read_text())
    trace = read_trace(real / "traces" / run / "trace.csv")
    result = score(trace, Car(facts["model_version"], facts["generation"]), window_rows(trace))
    windows, median, p90 = REAL_RUNS[run]
    assert result.windows == windows
    assert result.median_cm <= median
    assert result.p90_cm <= p90


def test_our_own_trace_replays_closely_with_its_own_car_alone(replay, lines):
    same, other = (json.loads(replay(lines, "--json", version=version)) for version in (5, 3))
    assert list(same) == ["median_cm", "p90_cm", "windows"]
    assert same["windows"] == 41
    assert same["median_cm"] < 3 < 8 < other["median_cm"]


def test_the_generation_setting_chooses_the_car(replay, lines):
    assert replay(lines, "--set", "GENERATION=harmonic") == replay(lines, version=6) != replay(lines)


def test_no_window_spans_a_pause_or_a_missing_row(replay, lines):
    assert "(22 windows)" in replay([*lines[:30], lines[30].replace("in_progress", "pause"), *lines[31:]])
    assert "(22 windows)" in replay(lines[:30] + lines[31:])


@pytest.mark.parametrize("rows", [slice(1), slice(19), slice(None, None, -1)])
def test_a_trace_with_no_window_is_refused(replay, lines, rows):
    with pytest.raises(UserError, match="19 consecutive steps"):
        replay(lines[rows])


def test_the_plot_shows_our_path(replay, lines, tmp_path):
    replay(lines, "--plot", tmp_path / "paths.png")
    with Image.open(tmp_path / "paths.png") as picture:
        above_legend = picture.convert("RGB").crop((0, 0, picture.width, picture.height - 80))
    assert (255, 127, 14) in {colour for _, colour in above_legend.getcolors(1 << 16)}


def test_a_plot_on_the_wrong_track_is_refused(replay, lines, tmp_path):
    with pytest.raises(UserError, match="not driven on straight"):
        replay(lines, "--plot", tmp_path / "paths.png", route_y=5)


def test_a_plot_that_cannot_be_written_says_why(replay, lines, tmp_path):
    with pytest.raises(UserError, match="cannot be written"):
        replay(lines, "--plot", tmp_path / "paths.docx")

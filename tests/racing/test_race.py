import dataclasses
import json

import numpy as np
import pytest

from simapp import load_policy, process_car_control_msg
from simapp.errors import UserError
from simapp.racing.control import Control
from simapp.racing.race import Driver, Race
from simapp.racing.record import Record
from simapp.results.laps import laps_of
from simapp.results.metrics import best_sector_times, evaluation_metrics
from simapp.sim.rules import Status
from simapp.sim.tracks import find_track
from tests.support import settings


def race(countdown=0, controls=(), **changes):
    chosen = settings(**changes)
    return Race(
        find_track(chosen), chosen, [Driver(load_policy("fox"))], countdown=countdown, controls=controls
    )


def without_wall_clock(record):
    return record.rows[[name for name in record.rows.dtype.names if name != "wall_clock"]].tolist()


def metrics(record):
    return json.loads(evaluation_metrics(laps_of(record.rows[:, 0]), record.settings["IS_CONTINUOUS"]))[
        "metrics"
    ]


def control(kind, **payload):
    return process_car_control_msg(json.dumps({"type": kind, "payload": payload, "sentTime": "0"}))


def test_the_seed_alone_decides_a_race():
    changes = {"number_of_trials": 1, "number_of_obstacles": 2, "randomize_obstacle_locations": True}
    changes |= {"enable_domain_randomization": True, "race_duration": 15}
    first, again, other = (without_wall_clock(race(seed=seed, **changes).run()) for seed in (1, 1, 2))
    assert first == again != other


def test_continuous_metrics_have_the_form_of_a_real_race(real):
    theirs = json.loads((real / "jobs/metrics/evaluation-drfc-continuous-race.json").read_bytes())["metrics"]
    ours = metrics(race().run())
    timeless = [
        [{k: v for k, v in entry.items() if "time" not in k} for entry in laps] for laps in (ours, theirs)
    ]
    assert timeless[0] == timeless[1]
    assert list(ours[0]) == list(theirs[0])
    assert ours[1]["start_time"] == pytest.approx(ours[0]["metric_time"], abs=1)
    assert ours[1]["elapsed_time_in_milliseconds"] < ours[0]["elapsed_time_in_milliseconds"]


def test_sectors_add_up_to_the_lap_and_the_best_of_each_is_kept():
    laps = laps_of(race(number_of_trials=2).run().rows[:, 0], sectors=3)
    assert [sum(lap.sectors_ms) for lap in laps] == [lap.time_ms for lap in laps]
    best = best_sector_times(laps, 3, {"sector2": 1})
    assert (best["sector1"], best["sector2"]) == (laps[1].sectors_ms[0], 1)


@pytest.mark.parametrize(("continuous", "trial"), [(True, 0), (False, 1)])
def test_when_time_is_up_no_further_trial_starts(continuous, trial):
    (entry,) = metrics(race(race_duration=2, is_continuous=continuous).run())
    assert (entry["episode_status"], entry["trial"]) == ("Time Up", trial)
    assert entry["elapsed_time_in_milliseconds"] == 2067


def test_a_countdown_is_not_timed():
    held, plain = race(countdown=2, number_of_trials=1).run(), race(number_of_trials=1).run()
    assert (held.rows["status"] == Status.PREPARE).sum() == 31
    assert laps_of(held.rows[:, 0])[0].time_ms == laps_of(plain.rows[:, 0])[0].time_ms


def test_a_steered_race_is_replayed_exactly_from_its_stored_record():
    script = {
        10: control("status", statusMode="pause"),
        25: control("status", statusMode="resume"),
        40: control("speed", speedMode="abs", speedValue="0.5"),
    }

    def steer(running):
        if message := script.get(len(running.rows)):
            running.steer(0, *message)

    stored = Record.from_bytes(race(race_duration=5).run(steer).to_bytes())
    rows = stored.rows[:, 0]
    assert np.flatnonzero(rows["status"] == Status.PAUSE).tolist() == list(range(10, 25))
    assert len(set(rows["x"][10:26])) == 1
    assert rows["lap_time"][-1] == pytest.approx(len(rows) / 15)
    assert rows["speed"][-1] == pytest.approx(0.5, abs=0.1)
    assert rows["throttle"][-1] > 1
    assert without_wall_clock(race(race_duration=5, controls=stored.controls).run()) == without_wall_clock(
        stored
    )


def test_a_race_can_end_during_a_pause():
    record = race(race_duration=1).run(
        lambda running: running.steer(0, *control("status", statusMode="pause"))
    )
    assert Status(record.rows[-1, 0]["status"]) is Status.TIME_UP


def test_every_accepted_control_case_has_upstreams_outcome(real):
    cases = [json.loads(line) for line in (real / "jobs/car-control/cases.jsonl").read_text().splitlines()]
    accepted = [case for case in cases if case["outcome"] not in ("rejected", "unhandled")]
    assert len(accepted) == 14
    for case in accepted:
        state = Control(paused=case["outcome"] == "resume")
        state.apply(*process_car_control_msg(json.dumps(case["message"])))
        if case["outcome"] in ("pause", "resume"):
            assert state.paused == (case["outcome"] == "pause")
        else:
            assert np.clip(state.speed(2.0), 0.1, 4) == case["outcome"]


def test_a_damaged_record_is_refused():
    content = dataclasses.replace(race(race_duration=1).run(), track="é").to_bytes()
    assert Record.from_bytes(content).track == "é"
    with pytest.raises(UserError, match="not the whole record"):
        Record.from_bytes(content[:-40])

import math
from functools import partial
from itertools import pairwise

import numpy as np
import pytest

from simapp.sim.kit import Kit
from simapp.sim.rules import Status
from simapp.sim.simulation import Simulation
from simapp.sim.tracks import Track
from tests.sim.driving import RADIUS, drive, follow, ring, simulation
from tests.support import settings


def straight_on(simulation, car):
    return 0.0, 2.0


def statuses(steps):
    return [step.status for step in steps]


def test_an_episode_opens_with_a_prepare_step_and_an_action_shows_one_row_later():
    (steps,) = drive(simulation(), straight_on, limit=4)
    assert statuses(steps) == [Status.PREPARE] + [Status.IN_PROGRESS] * 3
    assert [step.driven for step in steps] == [False, True, True, True]
    assert steps[0].pose == steps[1].pose != steps[2].pose
    assert steps[0].progress == pytest.approx(100 * 0.14 / (math.tau * RADIUS), rel=0.01)
    assert [step.time for step in steps] == pytest.approx([1 / 15, 2 / 15, 3 / 15, 4 / 15])


def test_a_continuous_race_runs_its_steps_on_and_only_its_last_lap_is_complete():
    (steps,) = drive(simulation(number_of_trials=3))
    ends = [step for step in steps if step.progress == 100]
    assert [(step.episode, step.status, step.done) for step in ends] == [
        (0, Status.IN_PROGRESS, False),
        (1, Status.IN_PROGRESS, False),
        (2, Status.LAP_COMPLETE, True),
    ]
    assert [step.steps for step in steps] == list(range(1, len(steps) + 1))
    assert sum(step.lap_time for step in ends) == pytest.approx(steps[-1].time)


def test_leaving_the_track_costs_the_penalty_and_puts_the_car_in_the_nearer_lane():
    (steps,) = drive(simulation(off_track_penalty=2), straight_on, limit=90)
    at = statuses(steps).index(Status.OFF_TRACK)
    assert (steps[at].done, steps[at].driven, steps[at].pause_duration) == (False, True, 2)
    assert statuses(steps[at + 1 : at + 32]) == [Status.PAUSE] * 30 + [Status.IN_PROGRESS]
    x, y, _ = steps[at + 1].pose
    assert math.hypot(x, y) == pytest.approx(RADIUS + 0.25, abs=0.001)
    assert math.atan2(x, -y) * RADIUS == pytest.approx(steps[at - 1].place.distance, abs=0.01)


def test_a_reset_with_no_penalty_still_has_one_pause_row():
    (steps,) = drive(simulation(off_track_penalty=0), straight_on, limit=40)
    at = statuses(steps).index(Status.OFF_TRACK)
    assert statuses(steps[at + 1 : at + 3]) == [Status.PAUSE, Status.IN_PROGRESS]


def test_a_reset_takes_a_moved_start_line_into_account():
    (steps,) = drive(simulation(start_position_offset=0.5), straight_on, limit=40)
    at = statuses(steps).index(Status.OFF_TRACK)
    assert steps[at + 1].progress == pytest.approx(steps[at].progress, abs=1)


@pytest.mark.parametrize("resets", [0, 2])
def test_the_incident_after_the_last_reset_ends_the_episode(resets):
    (steps,) = drive(simulation(number_of_resets=resets), straight_on)
    assert [step.done for step in steps if step.status is Status.OFF_TRACK] == [False] * resets + [True]


def test_driving_backwards_is_an_incident():
    made = simulation(number_of_resets=0)
    made.reset(pose=(RADIUS, 0, -math.pi / 2))
    (steps,) = drive(made, lambda *_: (0, 0.5))
    assert (steps[-1].status, len(steps)) == (Status.REVERSED, 17)


def test_a_car_without_grip_is_immobilized():
    made = simulation(number_of_resets=0)
    made.cars[0].grip = 0
    (steps,) = drive(made)
    assert (steps[-1].status, len(steps)) == (Status.IMMOBILIZED, 16)


@pytest.mark.parametrize("driver", [lambda *_: (30, 1.0), partial(follow, speed=0.1)])
def test_a_hopeless_car_is_stopped(driver):
    (steps,) = drive(simulation(number_of_trials=1), driver)
    assert steps[-1].done
    assert steps[-1].time < 130


def test_an_honest_slow_car_finishes_the_longest_track(real):
    track = Track("penbay_pro", np.load(real / "routes" / "penbay_pro.npy"))
    made = simulation(track, number_of_trials=1, off_track_penalty=0, collision_penalty=0)
    (steps,) = drive(made, partial(follow, speed=0.5))
    assert steps[-1].status is Status.LAP_COMPLETE


def test_a_crash_puts_the_car_behind_the_obstacle_in_the_other_lane():
    made = simulation(object_positions=["0.25, 1"], collision_penalty=1)
    (steps,) = drive(made, partial(follow, line="inner_lane"), limit=130)
    x, y, _ = steps[statuses(steps).index(Status.CRASHED) + 1].pose
    assert math.hypot(x, y) == pytest.approx(RADIUS + 0.25, abs=0.001)
    assert math.atan2(x, -y) * RADIUS == pytest.approx(math.tau * RADIUS / 4 - 1, abs=0.01)


def test_a_mercy_reset_gets_a_stuck_car_past_the_obstacle():
    made = simulation(
        object_positions=["0.25, 1"], collision_penalty=0, enable_mercy_reset=True, number_of_trials=1
    )
    (steps,) = drive(made, partial(follow, line="inner_lane"))
    assert [step.obstacle_crash_counter for step in steps if step.status is Status.CRASHED] == [1, 2, 0]
    assert steps[-1].status is Status.LAP_COMPLETE


def test_random_obstacles_keep_their_gap_and_never_hold_the_start():
    changes = {"number_of_obstacles": 6, "randomize_obstacle_locations": True}
    made = Simulation(ring(), settings("training", **changes), [Kit()])
    seen = set()
    for _ in range(100):
        made.reset(training=True)
        distances = [made.course.distance(body) for body in made.course.obstacles]
        assert min(np.diff(distances)) > 1.95
        assert Status.CRASHED not in statuses(drive(made, limit=2)[0])
        seen.add(round(distances[0], 3))
    assert len(seen) > 50


def test_training_moves_the_start_and_turns_round_but_evaluation_does_neither():
    made = Simulation(ring(), settings("training", alternate_driving_direction=True), [Kit()])
    starts = []
    for training in (True, False, True, True):
        made.reset(training=training)
        starts.append(
            (round(made.course.distance(0) / made.course.route.length, 3), made.course.route.clockwise)
        )
    assert starts == [(0, False), (0.05, True), (0.05, True), (0.1, False)]


def test_the_car_behind_a_bot_is_at_fault_and_waits_where_it_is():
    made = simulation(number_of_bot_cars=1, collision_penalty=1)
    (steps,) = drive(made, partial(follow, line="inner_lane"), limit=60)
    at = statuses(steps).index(Status.CRASHED)
    assert steps[at + 1].pose == steps[at].pose


def test_a_bot_that_runs_into_the_car_stops_and_the_car_goes_on():
    made = simulation(number_of_bot_cars=1, bot_car_speed=1.0, min_distance_between_bot_cars=24.5)
    made.reset(pose=(0.03, 0.25 - RADIUS, 0))  # the finish line lies between them
    (steps,) = drive(made, partial(follow, line="inner_lane", speed=0.3), limit=25)
    assert Status.CRASHED not in statuses(steps)
    assert made.course.distance(1) > 24.5


def test_bots_keep_their_speed_and_change_lanes_smoothly():
    made = simulation(number_of_bot_cars=2, is_lane_change=True, bot_car_speed=1.0)
    poses = np.array([made.course.bots.advance(0.05)[0] for _ in range(400)])
    radii, moves = np.hypot(poses[:, 0], poses[:, 1]), np.diff(poses[:, 0] + 1j * poses[:, 1])
    assert (radii.min(), radii.max()) == pytest.approx((RADIUS - 0.25, RADIUS + 0.25), abs=0.01)
    assert np.count_nonzero(np.diff(radii > RADIUS)) >= 3
    assert abs(np.angle(moves * np.exp(-1j * poses[1:, 2]))).max() < 0.1
    assert math.atan2(poses[-1, 0], -poses[-1, 1]) % math.tau * RADIUS == pytest.approx(22, abs=0.02)


def lanes(simulation, car):
    return follow(simulation, car, speed=(2.0, 1.0)[car], line=("outer_lane", "inner_lane")[car])


def test_two_cars_start_in_their_lanes_and_the_first_to_finish_can_end_the_race():
    first, second = drive(simulation(cars=2, number_of_trials=1, done_condition="any"), lanes)
    assert [math.hypot(*steps[0].pose[:2]) - RADIUS for steps in (first, second)] == pytest.approx(
        [0.25, -0.25], abs=0.001
    )
    assert second[0].progress < 0 < first[0].progress
    assert (first[-1].status, second[-1].status) == (Status.LAP_COMPLETE, Status.IN_PROGRESS)


def test_a_finished_car_parks_until_the_other_is_done():
    made = simulation(cars=2, number_of_trials=1, park_positions=["1, 2"], park_location="top")
    first, second = drive(made, lanes)
    assert (first[-1].status, first[-1].done, second[-1].status) == (Status.PARK, True, Status.LAP_COMPLETE)
    assert made.course.poses[0] == pytest.approx([1, 2, math.pi])


def test_of_two_racers_the_one_behind_has_the_crash():
    made = simulation(cars=2)
    first, second = drive(made, lambda made, car: follow(made, car, speed=(0.5, 1.5)[car]), limit=60)
    assert Status.CRASHED in statuses(second)
    assert Status.CRASHED not in statuses(first)


RACE_TYPES = {
    "time trial": {},
    "object avoidance": {"number_of_obstacles": 3, "randomize_obstacle_locations": True},
    "head to bot": {"number_of_bot_cars": 2, "is_lane_change": True},
    "head to head": {"cars": 2},
}


@pytest.mark.parametrize("race_type", RACE_TYPES)
def test_every_official_route_runs_both_ways_and_a_path_follower_never_loses_progress(real, race_type):
    routes = sorted((real / "routes").glob("*.npy"))
    assert len(routes) == 127
    for path in routes:
        for reverse in (False, True):
            track = Track(path.stem, np.load(path))
            made = simulation(track, reverse_dir=reverse, number_of_trials=1, **RACE_TYPES[race_type])
            for steps in drive(made, partial(follow, speed=0.8), limit=200):
                assert len(steps) == 200 or steps[-1].progress == 100, path.stem
                driven = [(a, b) for a, b in pairwise(steps) if a.status is Status.IN_PROGRESS]
                assert all(b.progress >= a.progress for a, b in driven), (path.stem, reverse)
            assert np.isfinite(made.course.poses[len(made.cars) :]).all(), path.stem

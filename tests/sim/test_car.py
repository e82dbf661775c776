import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from simapp.sim.car import LEAD_IN, STEP, Car

CARS = [(3, "classic"), (5, "classic"), (6, "harmonic")]


def driven(car, *legs):
    for steering, speed, steps in legs:
        for _ in range(steps):
            car.drive(steering, speed)
    return car


def slide_degrees(car, steering, speed):
    """The angle between where the car points and where it goes."""
    x, y, yaw = car.pose
    car.drive(steering, speed)
    return abs(math.degrees(math.remainder(math.atan2(car.pose[1] - y, car.pose[0] - x) - yaw, math.tau)))


@pytest.mark.parametrize(
    ("version", "generation", "command", "speed"),
    [
        (1, "classic", 4, 1.25),
        (2, "classic", 1, 1.12),
        (4, "classic", 1, 1.06),
        (5, "classic", 2, 2.05),
        (5, "classic", 4, 3.6),
        (6, "harmonic", 2, 2.05),
    ],
)
def test_a_held_command_gives_the_speed_of_that_version(version, generation, command, speed):
    assert driven(Car(version, generation), (0, command, 60)).speed == pytest.approx(speed, rel=0.03)


@pytest.mark.parametrize(
    ("asked", "same_as"),
    [((4, "classic"), (3, "classic")), ((6, "classic"), (5, "classic")), ((3, "harmonic"), (6, "harmonic"))],
)
def test_the_generation_chooses_the_car(asked, same_as):
    assert driven(Car(*asked), (20, 3, 15)).pose == driven(Car(*same_as), (20, 3, 15)).pose


@pytest.mark.parametrize(("version", "metres"), [(3, 1.07), (5, 1.11)])
def test_a_standing_start_covers_the_ground_that_real_ones_do(version, metres):
    assert driven(Car(version, "classic"), (0, 3.5, 12)).pose[0] == pytest.approx(metres, rel=0.15)


@pytest.mark.parametrize("side", [1, -1])
@pytest.mark.parametrize("kind", CARS)
def test_positive_steering_turns_left(kind, side):
    _, y, yaw = driven(Car(*kind), (20 * side, 1, 15)).pose
    assert y * side > 0.1
    assert yaw * side > 0.4


@pytest.mark.parametrize(
    ("steering", "speed", "spins"),
    [(30, 2, False), (20, 3, False), (20, 4, False), (30, 3.5, True), (-30, 4, True)],
)
def test_the_version_5_car_spins_only_at_full_lock_and_high_speed(steering, speed, spins):
    car = driven(Car(5, "classic"), (0, speed, 20))
    assert (max(slide_degrees(car, steering, speed) for _ in range(26)) > 45) == spins


def test_commands_are_clipped():
    beyond = driven(Car(5, "classic"), (90, 9, 10), (-45, -1, 20))
    assert beyond.pose == driven(Car(5, "classic"), (30, 4, 10), (-30, 0.1, 20)).pose


def test_placing_the_car_leaves_nothing_of_its_past():
    used, new = driven(Car(3, "classic"), (30, 4, 20)), Car(3, "classic")
    for car in (used, new):
        car.place(1, np.float32(2), 2.5 * math.pi)
    assert (used.pose, used.speed) == ((1, 2, pytest.approx(math.pi / 2)), 0)
    assert driven(used, (5, 2, 5)).pose == driven(new, (5, 2, 5)).pose


def test_half_the_grip_halves_a_standing_start():
    slippery = Car(5, "classic")
    slippery.grip = 0.5
    full = driven(Car(5, "classic"), (0, 4, 8)).speed
    assert driven(slippery, (0, 4, 8)).speed == pytest.approx(full / 2, rel=0.03)


@pytest.mark.parametrize("seconds", [0.004, 0.04, 0.11])
def test_a_step_covers_ground_in_proportion_to_its_length(seconds):
    car = driven(Car(5, "classic"), (0, 2, 30))
    start = car.pose[:2]
    car.drive(0, 2, seconds)
    assert math.dist(start, car.pose[:2]) == pytest.approx(car.speed * seconds, rel=0.01)


def test_a_replay_ends_where_driving_does():
    car = Car(5, "classic")
    commands = np.array([(25.0, 3.0)] * (LEAD_IN + 10))
    (end,) = car.replay(np.zeros((1, 6)), commands, np.array([LEAD_IN]), 10)
    car.drive(25, 3, seconds=1e-6)  # the command arrives before the car moves
    assert end == pytest.approx(driven(car, (25, 3, 10)).pose, abs=0.01)


@given(
    st.sampled_from(CARS),
    st.floats(0.5, 1.5),
    st.lists(st.tuples(st.floats(-40, 40), st.floats(-1, 5), st.floats(STEP / 4, STEP * 2)), max_size=12),
)
def test_no_commands_make_the_car_unstable(kind, grip, commands):
    car = Car(*kind)
    car.grip = grip
    for command in commands:
        for _ in range(10):
            car.drive(*command)
        assert car.speed < 4.5
        assert abs(car.pose[2]) <= math.pi
        assert {type(value) for value in car.pose} == {float}

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from simapp import load_policy
from simapp.errors import UserError
from simapp.racing.race import Driver, Race
from simapp.sim.tracks import find_track
from tests.support import settings

ENV = "simapp.env:DeepRacer-v0"
TRAFFIC = {"number_of_obstacles": 2, "randomize_obstacle_locations": True, "number_of_bot_cars": 1}


@pytest.mark.filterwarnings("ignore:.*symmetric and normalized")
@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"sensors": ["STEREO_CAMERAS", "LIDAR"], "enable_domain_randomization": True, **TRAFFIC},
        {"model_version": 6, "sensors": ["FRONT_FACING_CAMERA", "DISCRETIZED_SECTOR_LIDAR"]},
        {"model_version": 1},
    ],
)
def test_gymnasiums_checker_passes(arguments):
    check_env(gymnasium.make(ENV, track="meadow", render_mode="rgb_array", **arguments).unwrapped)


def test_a_policy_drives_the_environment_exactly_as_it_drives_a_race():
    policy, chosen = load_policy("fox"), settings(number_of_trials=1)
    rows = Race(find_track(chosen), chosen, [Driver(policy)]).run().rows[1:, 0]
    env = gymnasium.make(ENV)
    (observation, _), steps, ended = env.reset(), [], False
    while not ended:
        observation, reward, ended, _, info = env.step(policy.act(observation))
        steps.append((info["x"], info["y"], info["steps"], reward))
    assert steps == rows[["x", "y", "steps", "reward"]].tolist()
    assert (info["progress"], info["episode_status"]) == (100, "lap_complete")


def test_a_model_metadata_gives_the_action_space():
    metadata = load_policy("tortoise").metadata
    env = gymnasium.make(ENV, model_metadata=metadata)
    env.reset()
    assert env.action_space == gymnasium.spaces.Discrete(14)
    info = env.step(13)[-1]
    assert (info["steering_angle"], info["speed"]) == (30, 1.4)
    with pytest.raises(UserError, match="0 to 13"):
        env.step(-1)


def test_a_pose_places_the_cars_origin_and_a_time_limit_truncates():
    env = gymnasium.make(ENV, race_duration=1, number_of_resets=100)
    _, info = env.reset(options={"pose": (2.0, 0.1, 0.0)})
    assert (info["x"], info["y"], info["heading"]) == pytest.approx((2.14, 0.1, 0))
    assert 90 < info["progress"] < 100
    assert [env.step((0, 0.5))[2:4] for _ in range(15)] == [(False, False)] * 14 + [(False, True)]


@pytest.mark.parametrize("action", [(float("nan"), 1), 3, (1, 2, 3)])
def test_an_impossible_action_is_refused(action):
    env = gymnasium.make(ENV).unwrapped
    env.reset()
    with pytest.raises(UserError, match="degrees"):
        env.step(action)


def test_the_vector_form_equals_gymnasiums_own_and_each_car_has_its_own_reward_state(tmp_path):
    reward = tmp_path / "reward.py"
    reward.write_text("calls = []\ndef reward_function(p):\n  calls.append(p.pop('x'))\n  return len(calls)")
    ours, theirs = (
        gymnasium.make_vec(ENV, 3, vectorization_mode=mode, reward_function=reward, **TRAFFIC)
        for mode in ("vector_entry_point", "sync")
    )
    assert ours.reset(seed=5)[0] in ours.observation_space
    theirs.reset(seed=5)
    ours.action_space.seed(0)
    endings = 0
    for number in range(60):
        actions = ours.action_space.sample()
        (*mine, my_info), (*expected, info) = ours.step(actions), theirs.step(actions)
        np.testing.assert_equal(mine, expected)
        np.testing.assert_equal(
            {key: my_info[key].tolist() for key in info}, {key: info[key].tolist() for key in info}
        )
        assert number or mine[1].tolist() == [1, 1, 1]
        endings += mine[2].sum()
    assert endings

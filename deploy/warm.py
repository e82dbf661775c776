"""Calls each kernel that a job can need, so that the image holds it compiled."""

import tempfile

import gymnasium

import simapp

with tempfile.TemporaryDirectory() as out:
    traffic = {"number_of_obstacles": 1, "number_of_bot_cars": 1, "is_lane_change": True}
    simapp.race(["fox", "hare"], out=out, race_duration=2, **traffic)

# No sample has a lidar.
with gymnasium.make("simapp.env:DeepRacer-v0", sensors=["STEREO_CAMERAS", "LIDAR"]) as env:
    env.reset()
    env.step(env.action_space.sample())

"""The track values of real Gazebo runs, worked out again from their poses."""

import json
from collections import Counter

import numpy as np
import pandas as pd
import pytest

from simapp.sim.course import Course
from simapp.sim.route import Route
from simapp.sim.rules import lap_progress
from tests.support import settings


@pytest.fixture(scope="module")
def tally(real):
    """For each check, how many rows agreed (True) and how many did not."""
    counts = Counter()
    for folder in sorted(path.parent for path in real.glob("traces/*/run.json")):
        run = json.loads((folder / "run.json").read_bytes())
        own_route = folder / "route.npy"
        rows = np.load(own_route if own_route.exists() else real / "routes" / f"{run['world']}.npy")
        route, positions = Route(rows, run["reverse_dir"]), run["settings"].get("OBJECT_POSITIONS")
        course = Course(route, settings(object_positions=positions), 1, np.random.default_rng(0))
        for row in pd.read_csv(folder / "trace.csv").itertuples():
            yaw = np.radians(row.yaw)
            pose = row.X - 0.14 * np.cos(yaw), row.Y - 0.14 * np.sin(yaw), yaw
            place, status = route.locate(*pose), row.episode_status
            if row.steps == 1:
                start, progress = round((place.distance / route.length - row.progress / 100) * 20) / 20 % 1, 0
            progress = lap_progress(
                place.distance / route.length - start, progress % 100 if progress > 0 else progress
            )
            counts["progress", abs(progress - row.progress) <= 0.002] += 1
            counts["waypoint", place.closest_waypoint == row.closest_waypoint] += 1
            if status not in ("prepare", "pause"):
                counts["all wheels", (place.wheels_on_road == 4) == row.all_wheels_on_track] += 1
            if status in ("off_track", "in_progress"):
                counts[status, (place.wheels_on_road == 0) == (status == "off_track")] += 1
            if positions and status in ("crashed", "in_progress"):
                counts["crash", (course.hit(0, pose) is not None) == (status == "crashed")] += 1
    return counts


@pytest.mark.parametrize(
    ("check", "rows", "misses"),
    [
        ("progress", 35_974, 4),
        ("waypoint", 35_974, 1),
        ("all wheels", 35_443, 10),
        ("off_track", 394, 1),
        ("in_progress", 34_964, 1),
        ("crash", 5_586, 0),
    ],
)
def test_values_agree_with_real_traces(tally, check, rows, misses):
    assert tally[check, True] + tally[check, False] == rows
    assert tally[check, False] <= misses

"""Seconds from starting `simapp train` on random weights to a clean lap, and to three laps of three.

The first mark is an evaluation episode that finishes with no incident. The second is a race of the best
checkpoint under league rules with no reset. A run is stopped once it has met both.
"""

import json
import math
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import psutil

from benchmarks.report import Figure, show
from simapp.jobs.race import race
from simapp.training.store import HISTORY

SEEDS, MINUTES = range(1, 6), 10
UPSTREAM_SECONDS = 13 * 60  # the quickest first lap in public logs of real jobs
CONTINUOUS = {
    "action_space": {"steering_angle": {"low": -30, "high": 30}, "speed": {"low": 0.5, "high": 2.0}},
    "action_space_type": "continuous",
    "sensor": ["FRONT_FACING_CAMERA"],
    "version": "5",
}
# The default reward pays for the centre line, which obstacles block. This one moves the line round them.
AVOIDING = """
def reward_function(params):
    left = params["distance_from_center"] / params["track_width"] * (1 if params["is_left_of_center"] else -1)
    wanted, length = 0, params["track_length"]
    for distance, on_left in zip(params["objects_distance"], params["objects_left_of_center"]):
        if (distance - params["projection_distance"] + 0.4) % length < 1.8:
            wanted = -0.3 if on_left else 0.3
    return max(1 - 2 * abs(left - wanted), 0.001)
"""


class Marks(NamedTuple):
    first_lap: float = math.inf
    steps: float = math.inf  # that the first checkpoint to lap had learned from
    three_laps: float = math.inf
    megabytes: float = 0.0  # the peak resident memory of the trainer and all its children


def time_training(track: str, seed: int, files: dict[str, str] | None = None, **settings: Any) -> Marks:
    """`files` holds the text for options such as --reward."""
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch, "model")
        options = [f"--out={out}", f"--track={track}", f"--seed={seed}", f"--minutes={MINUTES}"]
        options += [f"--set={key}={value}" for key, value in settings.items()]
        for option, text in (files or {}).items():
            Path(scratch, option).write_text(text)
            options.append(f"--{option}={Path(scratch, option)}")
        marks, raced, began = Marks(), None, time.monotonic()
        with psutil.Popen(
            [sys.executable, "-m", "simapp", "train", *options], stdout=subprocess.DEVNULL
        ) as trainer:
            while trainer.poll() is None and marks.three_laps == math.inf:
                time.sleep(0.2)
                marks = marks._replace(megabytes=max(marks.megabytes, _megabytes(trainer)))
                history = json.loads((out / HISTORY).read_bytes()) if (out / HISTORY).exists() else []
                lapped = [each for each in history if (each["evaluation"] or {}).get("clean_laps")]
                if lapped and raced is None:
                    steps = sum(each["steps"] for each in history[: history.index(lapped[0])])
                    marks = marks._replace(first_lap=time.monotonic() - began, steps=steps)
                if lapped and raced != len(lapped):
                    raced, (result,) = len(lapped), race(out, track, laps=3, video=False, **settings)
                    if result["finished"] and not any(lap["resets"] for lap in result["laps"]):
                        marks = marks._replace(three_laps=time.monotonic() - began)
            with suppress(psutil.NoSuchProcess):
                trainer.terminate()
        return marks


def _megabytes(process: psutil.Process) -> float:
    with suppress(psutil.Error):
        return sum(each.memory_info().rss for each in [process, *process.children(recursive=True)]) / 1e6
    return 0.0


def measure() -> Iterator[Figure]:
    official = "SIMAPP_WORLDS" in os.environ
    short, long = ("reinvent_base", "2022_april_open") if official else ("meadow", "summit")
    for track in (short, long):  # Compiling and converting a world happen once on a machine.
        race("fox", track, laps=1, video=False)

    runs = [time_training(short, seed) for seed in SEEDS]
    case, laps = f"Training on {short}, {len(runs)} seeds", [run.first_lap for run in runs]
    yield Figure(f"{case}: first clean lap, median", median(laps), "s", UPSTREAM_SECONDS, "upstream's logs")
    yield Figure(f"{case}: first clean lap, slowest", max(laps), "s")
    yield Figure(f"{case}: steps before it, median", median(run.steps for run in runs), "steps")
    yield Figure(f"{case}: three laps of three, slowest", max(run.three_laps for run in runs), "s")
    yield Figure(f"{case}: peak memory", max(run.megabytes for run in runs), "MB")

    cases: dict[str, dict[str, Any]] = {
        "continuous actions": {"track": short, "files": {"metadata": json.dumps(CONTINUOUS)}},
        f"a long track, {long}": {"track": long},
        "three obstacles": {"track": short, "files": {"reward": AVOIDING}, "number_of_obstacles": 3},
    }
    for name, arguments in cases.items():
        run = time_training(seed=SEEDS[0], **arguments)
        yield Figure(f"Training with {name}, one seed: first clean lap", run.first_lap, "s")
        yield Figure(f"Training with {name}, one seed: three laps of three", run.three_laps, "s")


if __name__ == "__main__":
    show(measure())

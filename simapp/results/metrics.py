"""Upstream's metrics file and its file of best sector times."""

import json
import math
from collections.abc import Mapping, Sequence
from typing import Any

from simapp.results.laps import Lap
from simapp.sim.rules import Status

BEST_SECTORS_FILE = "best_sector_time.json"


def status_label(status: Status) -> str:
    return "Time Up" if status is Status.TIME_UP else status.name.replace("_", " ").capitalize()


def evaluation_metrics(laps: Sequence[Lap], continuous: bool) -> bytes:
    """Every attempt has an entry, except that a continuous race lists only the laps that it finished."""
    trials = [(trial, lap) for trial, lap in enumerate(laps, 1) if lap.complete or not continuous]
    if not trials and laps[0].status is Status.TIME_UP:
        trials = [(0, laps[0])]
    return json.dumps({"metrics": [_entry(lap, trial) for trial, lap in trials]}).encode()


def best_sector_times(
    laps: Sequence[Lap], sectors: int, earlier: Mapping[str, float] = {}
) -> dict[str, float]:
    """Return the least milliseconds for each sector. As in upstream's file, one never driven is Infinity."""
    best = {f"sector{number}": math.inf for number in range(1, sectors + 1)}
    for times in (earlier, *(dict(zip(best, lap.sectors_ms, strict=False)) for lap in laps)):
        best = {name: min(time, times.get(name, math.inf)) for name, time in best.items()}
    return best


def _entry(lap: Lap, trial: int) -> dict[str, Any]:
    return {
        "completion_percentage": int(lap.progress),
        "metric_time": lap.end_ms,
        "start_time": lap.end_ms - lap.time_ms,
        "elapsed_time_in_milliseconds": lap.time_ms,
        "episode_status": status_label(lap.status),
        "crash_count": lap.incidents[Status.CRASHED],
        "immobilized_count": lap.incidents[Status.IMMOBILIZED],
        "off_track_count": lap.incidents[Status.OFF_TRACK],
        "reversed_count": lap.incidents[Status.REVERSED],
        "reset_count": lap.resets,
        "trial": trial,
    }

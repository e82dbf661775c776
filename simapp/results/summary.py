"""The race's part of result.json, as schemas/result.json describes it."""

import statistics
from collections.abc import Sequence
from typing import Any

from simapp.racing.record import Record
from simapp.results.laps import Lap


def race_summary(record: Record, car: int, laps: Sequence[Lap]) -> dict[str, Any]:
    return {
        "generation": record.entrants[car].generation,
        "car": car,
        "cars": len(record.entrants),
        "steered": bool(record.controls),
        "steps": len(record.rows),
        "finished": sum(lap.complete for lap in laps) == record.settings["NUMBER_OF_TRIALS"],
        "laps": [
            {
                "time_ms": lap.time_ms,
                "complete": lap.complete,
                "resets": lap.resets,
                "progress": round(lap.progress, 2),
                "status": lap.status.name.lower(),
                "sectors_ms": lap.sectors_ms,
            }
            for lap in laps
        ],
    }


def trials_summary(trials: Sequence[Sequence[Lap]], laps_each: int) -> dict[str, Any]:
    """Sum up one car's laps in several repeats of a race."""
    complete = [[lap for lap in laps if lap.complete] for laps in trials]
    times = [lap.time_ms for laps in complete for lap in laps]
    spread = {"min": min, "mean": statistics.fmean, "max": max, "std": statistics.pstdev}
    return {
        "count": len(trials),
        "completion_rate": sum(len(laps) == laps_each for laps in complete) / len(trials),
        "clean_lap_rate": sum(not lap.resets for laps in complete for lap in laps)
        / (len(trials) * laps_each),
        "lap_time_ms": {name: round(measure(times)) for name, measure in spread.items()} if times else None,  # type: ignore[operator]
    }

"""What a spectator is told of one car at one step. The video's overlay and the live page both show it."""

import math
from collections.abc import Sequence
from itertools import accumulate
from typing import Literal, NamedTuple

import numpy as np

from simapp.results.laps import Lap
from simapp.sim.rules import INCIDENTS, Status

type Grade = Literal["event_best", "own_best", "slower"]
_NOTICES = {
    Status.CRASHED: "Crashed",
    Status.OFF_TRACK: "Off track",
    Status.IMMOBILIZED: "Stuck",
    Status.REVERSED: "Wrong way",
    Status.TIME_UP: "Time up",
    Status.LAP_COMPLETE: "Finish",
}


class Sector(NamedTuple):
    time_ms: int
    grade: Grade


class Reading(NamedTuple):
    """`lap` counts from 1, and `sectors` are those of it that are done. `penalty` is the seconds left."""

    lap: int = 1
    lap_ms: int = 0
    race_ms: int = 0
    resets: int = 0
    speed: float = 0.0
    sectors: tuple[Sector, ...] = ()
    notice: str = ""
    penalty: float = 0.0

    def after(self, row: np.void, laps: Sequence[Lap], sectors: Sequence[Sequence[Sector]]) -> Reading:
        """Return the reading one row later. `laps` and their `sectors` must be known at least that far."""
        status, lap = Status(int(row["status"])), int(row["episode"])
        if status is Status.PARK:
            return self._replace(speed=0.0)
        lap_ms = 0 if status is Status.PREPARE else round(float(row["lap_time"]) * 1000)
        ends = accumulate(sector.time_ms for sector in sectors[lap])
        penalty = 0.0 if row["done"] else float(row["pause_duration"])
        waiting = (self.notice if penalty or self.penalty else "Paused") if status is Status.PAUSE else ""
        return Reading(
            lap=lap + 1,
            lap_ms=lap_ms,
            race_ms=sum(earlier.time_ms for earlier in laps[:lap]) + lap_ms,
            resets=self.resets + (status in INCIDENTS),
            speed=abs(float(row["speed"])),
            sectors=tuple(sectors[lap][: sum(end <= lap_ms for end in ends)]),
            notice=_NOTICES.get(status, waiting),
            penalty=penalty,
        )


def graded_sectors(laps: Sequence[Lap], event_best: Sequence[float] = ()) -> list[list[Sector]]:
    """Grade each sector against the racer's earlier ones, and against `event_best` where that is known."""
    own_best: dict[int, float] = {}

    def graded(number: int, time_ms: int) -> Sector:
        if time_ms > own_best.get(number, math.inf):
            return Sector(time_ms, "slower")
        own_best[number] = time_ms
        return Sector(time_ms, "event_best" if event_best and time_ms <= event_best[number] else "own_best")

    return [[graded(*sector) for sector in enumerate(lap.sectors_ms)] for lap in laps]

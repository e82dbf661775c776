"""One car's rows, summed up lap by lap."""

from dataclasses import dataclass

import numpy as np

from simapp.racing.record import Rows
from simapp.sim.rules import INCIDENTS, Status


@dataclass(frozen=True)
class Lap:
    """A lap or an attempt at one. Times are simulated milliseconds, penalties included."""

    end_ms: int
    time_ms: int
    progress: float
    status: Status  # of its last step
    incidents: dict[Status, int]
    sectors_ms: list[int]  # of the sectors that were finished
    reward: float

    @property
    def complete(self) -> bool:
        return self.progress == 100

    @property
    def resets(self) -> int:
        """As upstream counts them: an incident that ended the episode is one too."""
        return sum(self.incidents.values())


def laps_of(rows: Rows, sectors: int = 1) -> list[Lap]:
    rows = rows[rows["status"] != Status.PARK]
    return [
        _lap(lap, sectors) for lap in np.split(rows, np.flatnonzero(np.diff(rows["episode"])) + 1) if len(lap)
    ]


def _lap(rows: Rows, sectors: int) -> Lap:
    last = rows[-1]
    start_ms = _ms(last["tstamp"] - last["lap_time"])
    crossings = np.searchsorted(np.maximum.accumulate(rows["progress"]), np.linspace(0, 100, sectors + 1)[1:])
    splits = [_ms(rows["lap_time"][index]) for index in crossings if index < len(rows)]
    return Lap(
        end_ms=start_ms + _ms(last["lap_time"]),
        time_ms=_ms(last["lap_time"]),
        progress=float(last["progress"]),
        status=Status(last["status"]),
        incidents={kind: int((rows["status"] == kind).sum()) for kind in INCIDENTS},
        sectors_ms=np.diff([0, *splits]).tolist(),
        reward=float(rows["reward"].sum()),
    )


def _ms(seconds: float) -> int:
    return round(seconds * 1000)

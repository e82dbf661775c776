"""Our car against a logged run: start it where the log was, give it the logged commands, measure the gap."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from simapp.errors import UserError
from simapp.results.traces import Trace
from simapp.sim.car import LEAD_IN, REFERENCE_AHEAD, STEP, Car

WINDOW = 15  # steps


@dataclass(frozen=True)
class Score:
    """How far from the logged car ours is after one second, over all windows."""

    median_cm: float
    p90_cm: float
    windows: int


def score(trace: Trace, car: Car, rows: NDArray[np.intp]) -> Score:
    position, _ = replay(trace, car, rows, WINDOW)
    median, p90 = np.percentile(100 * abs(position - trace.position[rows + WINDOW]), [50, 90])
    return Score(round(float(median), 2), round(float(p90), 2), len(rows))


def window_rows(trace: Trace) -> NDArray[np.intp]:
    """Return each row that has unbroken driving for the lead-in before it and a window after it."""
    usable = trace.driving & (trace.steps >= 2)
    breaks = np.cumsum(np.r_[0, ~(usable[:-1] & usable[1:] & (np.diff(trace.steps) == 1))])
    span = LEAD_IN + WINDOW
    rows = np.flatnonzero(breaks[span:] == breaks[:-span]) + LEAD_IN
    if not len(rows):
        raise UserError(
            f"The trace has nothing to replay: that takes {span + 1} consecutive steps in progress. "
            "Give the rows of one car, in the order in which they were written."
        )
    return rows


def replay(
    trace: Trace, car: Car, rows: NDArray[np.intp], steps: int, velocity_lag: int = 1
) -> tuple[NDArray[np.complex128], NDArray[np.float64]]:
    """Return the reference point and yaw of our car, `steps` after it starts from each of `rows`.

    It starts with the logged velocity over the two steps around the row `velocity_lag` earlier.
    """
    facing = np.exp(1j * trace.yaw)
    origin = trace.position - REFERENCE_AHEAD * facing
    middle = rows - velocity_lag
    velocity = (origin[middle + 1] - origin[middle - 1]) / facing[middle] / (2 * STEP)
    yaw_rate = (trace.yaw[middle + 1] - trace.yaw[middle - 1]) / (2 * STEP)
    starts = [origin[rows].real, origin[rows].imag, trace.yaw[rows], velocity.real, velocity.imag, yaw_rate]
    x, y, yaw = car.replay(np.column_stack(starts), trace.commands, rows, steps).T
    return x + 1j * y + REFERENCE_AHEAD * np.exp(1j * yaw), yaw

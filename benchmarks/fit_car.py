"""Fit the car's constants: python -m benchmarks.fit_car RECORDING.npz

RECORDING.npz holds Gazebo's car under held and random commands. It is recorded if it does not exist.
"""

import json
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import asdict, astuple, dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import least_squares

from benchmarks.grip import ONE_TYRE, car_with, gazebo
from benchmarks.report import REAL
from simapp.results.replay import WINDOW, replay, score, window_rows
from simapp.results.traces import Trace, read_trace
from simapp.sim.car import LEAD_IN, REFERENCE_AHEAD, Constants

# What the data cannot decide stays as it starts. No version 6 trace comes near the limit of grip.
FIXED = {
    3: ("steer_delay", "steer_gain"),
    5: ("steer_lag", "steer_rate"),
    6: ("steer_rate", "steer_bias", "speed_cap", "fade", "wheelspin", "rear_along", "rear_across"),
}
FIRST_GUESS = {
    3: {"steer_rate": 5, "wheelspin": 0.3},
    5: {"rear_slip_along": 0.6, "rear_across": 1.6, "wheelspin": 0.1},
    6: {},
}
# Gazebo in lock-step has less latency than a real job, and pulls less to the left.
LOCK_STEP = {"steer_delay": 0.012, "speed_delay": 0.02, "steer_bias": 0.004}
# The median and 90th percentile, in cm, of the one-tyre model at ten substeps. No run may end above them.
CEILINGS = {
    "v3_reinvent2019_train_slow": (6.9, 12.5),
    "v4_red_star_pro_train_fast": (18.9, 47.4),
    "v4_reinvent_eval_reset": (6.0, 15.9),
    "v4_reinvent_race_3laps": (6.8, 14.6),
    "v5_champ_bots": (10.2, 22.4),
    "v5_champ_obstacles_random": (16.2, 44.9),
    "v5_june_pro_obstacles": (14.3, 39.0),
    "v5_reinvent_train_laps": (10.4, 30.8),
    "v5_september_pro_train_sac": (16.8, 29.6),
    "v6_spain_eval": (9.6, 22.3),
    "v6_wide_cw_train_continuous": (9.3, 21.0),
}
BLOCK, LONG_RUN = 150, 500  # every other block of rows is held out of a run with that many windows
TURN = 26  # steps for which a recorded turn is held
METRES_A_RADIAN, OUTLIER_METRES, PRIOR = 0.3, 0.15, 0.2
# The floor of an official world, made wide enough that no run meets its walls.
FLOOR = f"""<sdf version="1.7"><world name="floor"><model name="floor"><static>1</static><link name="floor">
<collision name="floor"><pose>-80 -50 0 0 0 0</pose><geometry><mesh><scale>20 20 1</scale>
<uri>{REAL}/bundle/meshes/reinvent/reinvent_base_wall_field_only.dae</uri>
</mesh></geometry></collision></link></model></world></sdf>"""


@dataclass(frozen=True)
class Windows:
    trace: Trace
    rows: NDArray[np.intp]
    lock_step: bool = False

    def residuals(self, constants: Constants) -> NDArray[np.float64]:
        """Errors of position and yaw, with large ones tempered. Lock-step needs no lag against jitter."""
        car = car_with(constants._replace(**LOCK_STEP) if self.lock_step else constants)
        parts = []
        for steps in (WINDOW // 2, WINDOW):
            position, yaw = replay(self.trace, car, self.rows, steps, velocity_lag=not self.lock_step)
            gap = position - self.trace.position[self.rows + steps]
            error = np.array(
                [gap.real, gap.imag, METRES_A_RADIAN * (yaw - self.trace.yaw[self.rows + steps])]
            )
            parts.append(error / (1 + (error**2).sum(axis=0) / OUTLIER_METRES**2) ** 0.25)
        return np.ravel(parts)

    def errors(self, constants: Constants) -> str:
        result = score(self.trace, car_with(constants), self.rows)
        return f"{result.median_cm:.1f} / {result.p90_cm:.1f} cm"


def fit(version: int, runs: dict[str, Trace], recording: Trace) -> tuple[Constants, Constants]:
    """Return the least-squares constants, and those nearby that keep every run under its ceilings."""
    sets = [Windows(trace, _thinned(split(trace)[0], 900)) for trace in runs.values()]
    if version < 6:  # a Harmonic car is not at rest when its episode starts
        sets += map(standing_starts, runs.values())
    if version == 5:
        sets.append(Windows(recording, _thinned(window_rows(recording), 1200), lock_step=True))
    guess = ONE_TYRE[version]._replace(**FIRST_GUESS[version])
    free = [name for name in Constants._fields if name not in FIXED[version]]
    first = np.array([getattr(guess, name) for name in free])

    def constants(changes: NDArray[np.float64]) -> Constants:
        """A constant that starts above zero changes by a factor, and so stays there."""
        values = np.where(first > 0, first * np.exp(changes - 1), 0.1 * (changes - 1))
        return guess._replace(
            **{name: float(f"{value:.4g}") for name, value in zip(free, values, strict=True)}
        )

    def residuals(changes: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.concatenate([PRIOR * (changes - 1), *(each.residuals(constants(changes)) for each in sets)])

    def overshoot(changes: NDArray[np.float64]) -> float:
        car = car_with(constants(changes))
        scores = [astuple(score(trace, car, window_rows(trace)))[:2] for trace in runs.values()]
        return float(np.maximum(np.divide(scores, [CEILINGS[name] for name in runs]) - 0.99, 0).sum())

    # Wide differences, because a slide makes the error rough at a small scale.
    solution = least_squares(residuals, np.ones(len(free)), diff_step=0.01, max_nfev=30)
    # Percentiles have no useful gradient, so take random steps in the directions that the fit leaves open.
    spread = 0.02 * np.linalg.inv(solution.jac.T @ solution.jac)
    best, least = solution.x, overshoot(solution.x)
    for step in np.random.default_rng(0).multivariate_normal(0 * best, spread, 1000, method="cholesky"):
        if not least:
            break
        if (residuals(best + step) ** 2).sum() / 2 < 1.02 * solution.cost and overshoot(best + step) < least:
            best, least = best + step, overshoot(best + step)
    return constants(solution.x), constants(best)


def split(trace: Trace) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return the windows to fit and those to hold out. None of one kind overlaps one of the other."""
    rows = window_rows(trace)
    if len(rows) < LONG_RUN:
        return rows, rows[:0]
    rows = rows[rows % BLOCK < BLOCK - WINDOW]
    return rows[rows // BLOCK % 2 == 0], rows[rows // BLOCK % 2 == 1]


def standing_starts(trace: Trace) -> Windows:
    """Each episode's first second, after a lead-in of standing still."""
    firsts = np.intersect1d(np.flatnonzero(trace.steps == 2), window_rows(trace) - LEAD_IN)[:25]
    offsets = np.arange(-LEAD_IN, WINDOW + 1)
    rows = np.ravel(firsts[:, None] + np.maximum(offsets, 0))
    starts = Trace(*(column[rows] for column in astuple(trace)))
    starts.commands[np.tile(offsets < 0, len(firsts))] = 0
    return Windows(starts, np.flatnonzero(np.tile(offsets == 0, len(firsts))))


def _thinned(rows: NDArray[np.intp], count: int) -> NDArray[np.intp]:
    return rows[:: max(1, len(rows) // count)]


def manoeuvres() -> Iterator[list[tuple[float, float]]]:
    for row, speed in enumerate((0.6, 1, 1.5, 2, 2.5, 3, 4)):
        for column, steering in enumerate((5, 10, 20, 30)):
            turn = [(steering * (-1) ** (row + column), speed)]
            yield [(0, speed)] * int(3 + 4.2 * speed) + turn * TURN + [(0, speed)] * 10
    random = np.random.default_rng(0)
    for run in range(8):
        commands: list[tuple[float, float]] = []
        while len(commands) < 150:
            command = random.choice([-30, -20, -10, -5, 0, 0, 5, 10, 20, 30]), random.uniform(2 - run % 2, 4)
            commands += [command] * random.integers(1, 4 + run)
        yield commands


def record() -> Trace:
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        for folder in ("worlds", "routes"):
            Path(scratch, folder).mkdir()
        Path(scratch, "worlds/floor.world").write_text(FLOOR)
        np.save(Path(scratch, "routes/floor.npy"), np.zeros((1, 2)))
        with gazebo("floor", Path(scratch)) as car:
            for commands in manoeuvres():
                car.place(0, 0, 0)
                for step, command in enumerate(commands, 2):
                    rows.append((step, *car.pose, *command))
                    car.drive(*command)
    steps, x, y, yaw, *command = np.transpose(rows)
    position = x + 1j * y + REFERENCE_AHEAD * np.exp(1j * yaw)
    return Trace(steps, position, np.unwrap(yaw), np.column_stack(command), steps > 0)


def main(recording: Path) -> None:
    if not recording.exists():
        np.savez(recording, **asdict(record()))
    for version, versions in {3: (3, 4), 5: (5,), 6: (6,)}.items():
        runs = {
            run.parent.name: read_trace(run.with_name("trace.csv"))
            for run in sorted(REAL.glob("traces/*/run.json"))
            if json.loads(run.read_text())["model_version"] in versions
        }
        fitted, final = fit(version, runs, Trace(**np.load(recording)))
        print(f"{version}: {tuple(final)}")
        for name, trace in runs.items():
            parts = (
                ("all", final, Windows(trace, window_rows(trace))),
                ("held out of the least squares", fitted, Windows(trace, split(trace)[1])),
                ("standing starts", final, standing_starts(trace)),
            )
            for label, constants, windows in parts:
                if len(windows.rows):
                    ours, baseline = windows.errors(constants), windows.errors(ONE_TYRE[version])
                    print(f"  {name}, {label}: {ours}; one tyre {baseline}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))

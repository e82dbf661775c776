"""A map of a replay: the logged path and ours, a second at a time."""

from pathlib import Path

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from numpy.typing import NDArray
from scipy.spatial import KDTree

from simapp.errors import UserError
from simapp.results.replay import WINDOW, replay
from simapp.results.traces import Trace
from simapp.sim.car import Car
from simapp.sim.tracks import Track

_MOST_WINDOWS = 30  # more would hide one another
_ON_TRACK = 1.0  # metres from the nearest waypoint


def plot_replay(trace: Trace, car: Car, rows: NDArray[np.intp], track: Track, path: Path) -> None:
    """Write a picture, in the format that the suffix of `path` names, of windows spread over the trace."""
    shown = rows[:: max(WINDOW, len(rows) // _MOST_WINDOWS)]
    logged = _points(trace.position[shown[:, None] + np.arange(WINDOW + 1)])
    ours = _points(np.column_stack([replay(trace, car, shown, steps)[0] for steps in range(WINDOW + 1)]))
    if np.percentile(KDTree(track.rows[:, :2]).query(logged)[0], 75) > _ON_TRACK:
        raise UserError(f"The trace was not driven on {track.name}. Name its track with --track.")

    figure = Figure(figsize=(10, 7), layout="constrained")
    axes = figure.subplots()
    axes.plot(track.rows[:, 2::2], track.rows[:, 3::2], color="0.7", linewidth=1)
    for paths, colour, label in ((logged, "black", "logged"), (ours, "tab:orange", "simapp")):
        axes.add_collection(LineCollection(list(paths), colors=colour, linewidths=1, label=label))
        axes.plot(*paths[:, -1].T, ".", color=colour)
    axes.set(aspect="equal", xlabel="x, m", ylabel="y, m")
    axes.set_title(f"{track.name}: {len(shown)} of {len(rows):,} one-second windows", parse_math=False)
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    try:
        figure.savefig(path, format=path.suffix[1:] or "png", dpi=150, bbox_inches="tight")
    except (OSError, ValueError) as error:
        raise UserError(f"The plot cannot be written to {path}: {error}") from error


def _points(positions: NDArray[np.complex128]) -> NDArray[np.float64]:
    return np.stack([positions.real, positions.imag], axis=-1)

"""A track, and a racer's line round it, as SVG. Lengths are centimetres, with y pointing down."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from simapp.racing.record import Rows
from simapp.results.metrics import status_label
from simapp.sim.rules import INCIDENTS, Status

SPEED_COLOURS = ("#4f6bff", "#2f9dff", "#1fd0dc", "#4be38b", "#c3e63f", "#ffd23c", "#ff9a36", "#ff5d47")
_MARGIN, _MOST_POINTS = 40, 3000


class Outline(NamedTuple):
    """A view box, and the path data of the road and of its start line."""

    box: str
    road: str
    start: str

    @classmethod
    def of(cls, route: NDArray[np.float64]) -> Self:
        inner, outer = centimetres(route[:, 2:4]), centimetres(route[:, 4:6])
        borders = np.vstack([inner, outer])
        box = *(borders.min(axis=0) - _MARGIN), *(np.ptp(borders, axis=0) + 2 * _MARGIN)
        closed = np.array_equal(route[0], route[-1])
        road = f"{_path(inner)}Z{_path(outer[::-1])}Z" if closed else f"{_path([*inner, *outer[::-1]])}Z"
        return cls(" ".join(map(str, box)), road, _path([inner[0], outer[0]]))


def centimetres(points: NDArray[np.floating]) -> NDArray[np.int64]:
    return np.asarray(np.round(points * (100, -100)), np.int64)


class Line(NamedTuple):
    """Where one car drove. `joined` tells whether it drove to each point from the one before."""

    points: NDArray[np.int64]
    speeds: NDArray[np.float32]
    joined: NDArray[np.bool_]
    incidents: list[tuple[int, int, Status]]

    @classmethod
    def of(cls, rows: Rows) -> Self:
        rows = rows[~np.isin(rows["status"], (Status.PAUSE, Status.PARK))][:_MOST_POINTS]
        points, statuses = centimetres(np.column_stack([rows["x"], rows["y"]])), rows["status"]
        incidents = np.isin(statuses, INCIDENTS)
        joined = np.r_[False, ~incidents[:-1]] & (statuses != Status.PREPARE)
        marks = zip(points[incidents].tolist(), statuses[incidents], strict=True)
        return cls(points, np.abs(rows["speed"]), joined, [(x, y, Status(kind)) for (x, y), kind in marks])

    def svg(self, slowest: float, fastest: float) -> str:
        """Return one path for each colour, and a mark for each incident."""
        shades = np.digitize(self.speeds, np.linspace(slowest, fastest, len(SPEED_COLOURS) + 1)[1:-1])
        shapes = []
        for shade, colour in enumerate(SPEED_COLOURS):
            ends = np.flatnonzero(self.joined & (shades == shade))
            runs = np.split(ends, np.flatnonzero(np.diff(ends) > 1) + 1)
            data = "".join(_path(self.points[run[0] - 1 : run[-1] + 1]) for run in runs if len(run))
            shapes.append(f'<path class="line" stroke="{colour}" d="{data}"/>')
        for x, y, kind in dict.fromkeys(self.incidents):
            label = f"<title>{status_label(kind)}</title>"
            shapes += [f'<path class="{ring}" d="M{x} {y}h0">{label}</path>' for ring in ("ring", "incident")]
        return "".join(shapes)


def _path(points: ArrayLike) -> str:
    return "M" + " ".join(map(str, np.ravel(points).tolist()))

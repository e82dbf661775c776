"""Finds the track that the settings name: one of our own, an official world or a user's route file."""

import hashlib
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from simapp.errors import UserError, suggest
from simapp.locations import local_path
from simapp.settings import Settings
from simapp.sim.route_files import ROUTE_SUFFIXES, read_route, read_rows, signed_area, with_borders

# Each is a polygon of (x, y, radius of the bend) in metres. The start is midway between the last corner
# and the first.
BUILT_IN = {
    "meadow": ((7.2, 0, 1.3), (7.2, 4.9, 1.3), (3.6, 2.6, 1.6), (0, 4.2, 1.3), (0, 0, 1.3)),
    "orchard": (
        (0, 0, 1.4), (0, 7.6, 1.2), (4.2, 7.6, 1.2), (5.2, 3.4, 1.2), (8.4, 3.4, 1.2), (10, 6.6, 1.3),
        (13.6, 4.6, 1.4), (11.6, 0, 1.5),
    ),
    "summit": (
        (16, 0, 1.5), (17, 5, 2), (15.4, 9.6, 1.2), (12, 8.8, 1.15), (12.6, 3.4, 1.15), (9, 3.4, 1.15),
        (8.4, 7, 1.3), (5.4, 9.8, 1.5), (0, 9, 1.2), (0.4, 5.8, 1.15), (4.4, 5.6, 1.1), (4.4, 3, 1.1),
        (0, 2.6, 1.15), (0, 0, 1.15),
    ),
}  # fmt: skip
_SPACING = 0.15


@dataclass(frozen=True, eq=False)
class Track:
    """`rows` holds centre x, y, inner border x, y and outer border x, y, in metres and in driving order.

    `world` is an official track's .world file. A track without one gets a world made from its rows.
    """

    name: str
    rows: NDArray[np.float64]
    world: Path | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "rows", np.array(self.rows, np.float64, order="C"))

    def facts(self) -> dict[str, float | str]:
        """The length, the median width, the number of waypoints and the direction."""
        centre, inner, outer = np.hsplit(self.rows, 3)
        turning = "clockwise" if signed_area(centre) < 0 else "anticlockwise"
        return {
            "length_m": round(float(np.hypot(*np.diff(centre, axis=0).T).sum()), 3),
            "width_m": round(float(np.median(np.hypot(*(outer - inner).T))), 3),
            "waypoints": len(self.rows),
            "direction": turning if (self.rows[0] == self.rows[-1]).all() else "open",
        }

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Track) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    def _identity(self) -> tuple[str, str, Path | None]:
        return self.name, self.digest, self.world

    @cached_property
    def digest(self) -> str:
        """The SHA-256 of the route."""
        return hashlib.sha256(self.rows.astype("<f8").tobytes()).hexdigest()


def find_track(settings: Settings) -> Track:
    present = present_worlds(settings.worlds)
    name = settings.world_name if settings.world_name in present else properly_spelt(settings.world_name)
    if name in BUILT_IN:
        return Track(name, with_borders(_rounded(BUILT_IN[name])).round(6) + 0.0)
    if name.lower().endswith(ROUTE_SUFFIXES):
        path = local_path(name)
        return Track(path.stem, read_route(path))

    directed = name + {None: "", True: "_cw", False: "_ccw"}[settings.track_direction_clockwise]
    if directed in present:
        rows = read_rows(settings.worlds / "routes" / f"{directed}.npy")
        return Track(directed, rows, settings.worlds / "worlds" / f"{directed}.world")
    known = [*BUILT_IN, *official_worlds(), *present]
    if directed in known:
        raise UserError(
            f"{directed} is not in {settings.worlds}. Get it with: simapp tracks fetch {directed}"
        )
    if name in known:
        raise UserError(f"There is no {directed}. Leave out TRACK_DIRECTION_CLOCKWISE to race on {name}.")
    raise UserError(
        f"{name} is not a track.{suggest(name, known)} See `simapp tracks list`, or give a .npy or .csv file."
    )


def properly_spelt(name: str) -> str:
    """Return a built-in or official track's name in its own letter case, and any other name as it is."""
    return next((known for known in (*BUILT_IN, *official_worlds()) if known.lower() == name.lower()), name)


@cache
def official_worlds() -> tuple[str, ...]:
    """The names of the worlds in upstream's v5 and v6 bundles."""
    return tuple(Path(__file__).with_name("official_worlds.txt").read_text("utf-8").split())


def present_worlds(bundle: Path) -> list[str]:
    """The names that have both a world file and a route in a folder of upstream's layout."""
    routes = {path.stem for path in bundle.glob("routes/*.npy")}
    return sorted(routes & {path.stem for path in bundle.glob("worlds/*.world")})


def _rounded(corners: tuple[tuple[float, float, float], ...]) -> NDArray[np.float64]:
    """Return evenly spaced points round a polygon whose corners are arcs. The last equals the first."""
    points = [complex(x, y) for x, y, _ in corners]
    start = (points[-1] + points[0]) / 2
    line = [start]
    for index, (_, _, radius) in enumerate(corners):
        before, corner, after = points[index - 1], points[index], points[(index + 1) % len(points)]
        heading = (corner - before) / abs(corner - before)
        turn = np.angle((after - corner) / heading)
        entry = corner - heading * radius * abs(np.tan(turn / 2))
        centre = entry + heading * 1j * np.copysign(radius, turn)
        line.extend(centre + (entry - centre) * np.exp(1j * np.linspace(0, turn, 200)))
    path = np.array([*line, start])
    along = np.r_[0, np.abs(np.diff(path)).cumsum()]
    even = np.interp(np.linspace(0, along[-1], round(along[-1] / _SPACING) + 1), along, path)
    return np.column_stack([even.real, even.imag])

"""All that happened in a race, as plain arrays. Every output is a function of this."""

import io
import json
import math
import time
import zipfile
import zlib
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from simapp.errors import UserError
from simapp.sim.rules import Step

FORMAT = 1
type Rows = NDArray[np.void]
ROW = np.dtype(
    [
        ("episode", "i4"),
        ("steps", "i4"),
        ("x", "f8"),
        ("y", "f8"),
        ("yaw", "f8"),  # degrees
        ("steer", "f8"),
        ("throttle", "f8"),
        ("action", "i4"),  # -1 in a continuous action space
        ("reward", "f8"),
        ("done", "?"),
        ("all_wheels_on_track", "?"),
        ("progress", "f8"),
        ("closest_waypoint", "i4"),
        ("tstamp", "f8"),
        ("status", "u1"),
        ("pause_duration", "f8"),
        ("obstacle_crash_counter", "i4"),
        ("wall_clock", "f8"),
        ("lap_time", "f8"),
        ("speed", "f4"),  # over the ground, where `throttle` is the model's command
    ]
)


def row(step: Step, decision: tuple[float, float, int], reward: float, speed: float) -> tuple[Any, ...]:
    """Return one step as a `ROW`. `decision` is the steering, the speed and the action's index."""
    place = step.place
    return (
        *(
            step.episode,
            step.steps,
            place.x,
            place.y,
            math.degrees(step.pose[2]),
            *decision,
            reward,
            step.done,
        ),
        *(place.wheels_on_road == 4, step.progress, place.closest_waypoint, step.time, step.status),
        *(step.pause_duration, step.obstacle_crash_counter, time.time(), step.lap_time, speed),
    )


class Entrant(NamedTuple):
    alias: str
    colour: str
    generation: str


class AppliedControl(NamedTuple):
    """A car-control message, and the first row of the record on which it acted."""

    step: int
    car: int
    topic: str
    payload: dict[str, Any]


@dataclass(frozen=True)
class Record:
    track: str
    official: bool  # drawn from an official world's meshes, not from `route`
    track_length: float
    settings: dict[str, Any]
    entrants: list[Entrant]
    kinds: list[str]  # of the bodies: racers, obstacles, bots
    controls: list[AppliedControl]
    route: NDArray[np.float64]
    rows: Rows  # by step and car
    poses: NDArray[np.float32]  # x, y and yaw of each origin, by step and body; NaN when out of the scene
    look_seeds: NDArray[np.int64]  # of domain randomisation, by step; -1 for the plain look

    def to_bytes(self) -> bytes:
        """Return the content of record.npz: the arrays, and the rest as JSON under `header`."""
        arrays: dict[str, Any] = {
            name: value for name, value in vars(self).items() if hasattr(value, "dtype")
        }
        header = {"format": FORMAT} | {
            name: value for name, value in vars(self).items() if name not in arrays
        }
        file = io.BytesIO()
        np.savez_compressed(file, header=np.bytes_(json.dumps(header)), **arrays)
        return file.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes, source: str = "record.npz") -> Self:
        try:
            with np.load(io.BytesIO(content), allow_pickle=False) as file:
                fields = {name: file[name] for name in file}
            fields |= json.loads(fields.pop("header").item())
            if fields.pop("format") > FORMAT:
                raise UserError(f"{source} is from a later simapp. Upgrade to read it.")
            fields["entrants"] = [Entrant(*entrant) for entrant in fields["entrants"]]
            fields["controls"] = [AppliedControl(*control) for control in fields["controls"]]
            return cls(**fields)
        except (ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            raise UserError(f"{source} is not the whole record of a race. Race the model again.") from error

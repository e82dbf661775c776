"""Driven steps as the learner takes them: plain arrays with a row a step, never pickled."""

import io
import zipfile
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simapp.errors import UserError
from simapp.models.actions import DiscreteActions
from simapp.models.metadata import Metadata
from simapp.sim.route import Floats, Route
from simapp.sim.rules import Step

# Beside the sensors: action, log_probability, reward, situation, progress, episode, and last of its episode.
type Experience = dict[str, NDArray[Any]]
MAX_EXPERIENCE_BYTES = 1 << 32

_AHEAD = np.array([0.0, 0.4, 0.8, 1.3])  # metres along the centre line
_SIGHT = 2.0  # metres within which an object counts
VISIBLE = len(_AHEAD) + 2  # The first columns of a situation, which a camera can see.
SITUATION = VISIBLE + 7


def situations(steps: Sequence[Step], others: Floats, motion: Floats, route: Route, track: float) -> Floats:
    """Describe where the car was at each step, in numbers of about unit size.

    The columns are how far to the left the centre line lies at each distance ahead, and the next object's
    nearness and side; then speed and steering, progress, the place on the lap, its direction and `track`.
    `others` has the poses of the other bodies by step, and `motion` the car's m/s and degrees before each.
    """
    car = np.array([complex(step.place.x, step.place.y) for step in steps])[:, None]
    to_car = np.exp(-1j * np.array([step.pose[2] for step in steps]))[:, None]
    distance, progress = np.array([(step.place.distance, step.progress) for step in steps]).T

    centre = np.array(route.waypoints) @ (1, 1j)
    along, wanted = np.r_[0, np.abs(np.diff(centre)).cumsum()], distance[:, None] + _AHEAD
    ahead = np.interp(wanted % route.length if route.centre.closed else wanted, along, centre)
    leftward = ((ahead - car) * to_car).imag / (0.15 + 0.3 * _AHEAD)

    # The car itself is added as an object with no nearness, so that there always is one.
    objects = (np.c_[np.nan_to_num(others[..., :2] @ (1, 1j), nan=1e9), car] - car) * to_car
    nearness = np.where(objects.real > 0, np.clip(1 - np.abs(objects) / _SIGHT, 0, None), 0)
    nearest = np.arange(len(steps)), nearness.argmax(axis=1)
    near, side = 2 * nearness[nearest], np.tanh(5 * objects[nearest].imag)

    turn = 2 * np.pi * distance / route.length
    lap = (
        progress / 50 - 1,
        np.cos(turn),
        np.sin(turn),
        *np.full((len(steps), 2), (route.is_reversed, track)).T,
    )
    return np.column_stack([leftward, near, near * side, motion / (1, 30), *lap])


def joined(parts: Sequence[Experience]) -> Experience:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def to_bytes(experience: Experience) -> bytes:
    file = io.BytesIO()
    np.savez(file, allow_pickle=False, **experience)
    return file.getvalue()


def from_bytes(content: bytes, metadata: Metadata, source: str) -> Experience:
    """Read and check one worker's steps."""
    discrete = isinstance(metadata.actions, DiscreteActions)
    shapes = metadata.kit.shapes | {"action": () if discrete else (2,), "situation": (SITUATION,)}
    shapes |= dict.fromkeys(("log_probability", "reward", "progress", "episode", "last"), ())
    try:
        with np.load(io.BytesIO(content), allow_pickle=False) as file:
            arrays = {name: file[name] for name in shapes}
        for name, array in arrays.items():
            if array.shape != (len(arrays["reward"]), *shapes[name]):
                raise ValueError(f"{name} has the shape {array.shape}")
            if array.dtype != np.uint8 and not np.isfinite(array).all():
                raise ValueError(f"{name} is not finite")
    except (ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise UserError(f"{source} does not hold this model's episodes: {error}.") from error
    return arrays

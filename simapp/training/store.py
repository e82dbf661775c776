"""What a trainer and its workers keep beside model/, which is all that they share."""

import json
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np

from simapp.cloud.faults import NotFound
from simapp.cloud.storage import Storage
from simapp.errors import UserError
from simapp.locations import Location
from simapp.settings import Settings, load_settings
from simapp.sim.tracks import Track, find_track

PLAN, CLAIM, FAILURE = "training/plan.json", "training/claim", "training/failure.json"
EPISODES, EVALUATIONS, WORKERS = "training/episodes", "training/evaluations", "training/workers"
HISTORY, PLOT = "training/history.json", "training.png"
REWARD, HYPERPARAMETERS = "reward_function.py", "ip/hyperparameters.json"
CLAIM_SECONDS, WAIT_SECONDS = 4, 1200
_MAX_JSON_BYTES = 1 << 28
_TRAINING_KEYS = (
    *("CHANGE_START_POSITION", "ROUND_ROBIN_ADVANCE_DIST", "ALTERNATE_DRIVING_DIRECTION"),
    *("MIN_EVAL_TRIALS", "BEST_MODEL_METRIC"),
)


@dataclass(frozen=True)
class Plan:
    """What workers are to drive. It holds no path or address, so a store cannot send a worker elsewhere.

    `identity` is what makes a later command the same run. `session` is new at each start of the trainer,
    which starts the first `started` of its `workers` itself. With `numbered`, worker 0 has a folder too.
    """

    identity: dict[str, Any]
    rules: dict[str, Any]
    tracks: list[dict[str, Any]]
    workers: int
    started: int
    numbered: bool
    session: str
    first: int = 0  # the checkpoint from which it started

    @classmethod
    def read(cls, storage: Storage, run: Location) -> Self | None:
        fields = read_json(storage, run / PLAN)
        try:
            return None if fields is None else cls(**fields)
        except TypeError as error:
            raise UserError(f"{run / PLAN} is from another version of simapp. Use that one.") from error

    def write(self, storage: Storage, run: Location) -> None:
        write_json(storage, run / PLAN, asdict(self))

    def settings(self, own: Settings) -> Settings:
        """Return the run's rules, with the folders and endpoints of this machine."""
        return load_settings(
            own.to_mapping() | {key: self.rules.get(key) for key in rules_of(own)}, kind="training"
        )

    def find_tracks(self, own: Settings) -> list[Track]:
        undirected = replace(own, track_direction_clockwise=None)
        return [
            Track(track["name"], np.array(track["rows"]))
            if track["rows"]
            else find_track(replace(undirected, world_name=track["name"]))
            for track in self.tracks
        ]


def rules_of(settings: Settings) -> dict[str, Any]:
    """Return the settings that every worker of a run shares, apart from its tracks."""
    rules = settings.of_race() | {key: settings.to_mapping()[key] for key in _TRAINING_KEYS}
    return {key: value for key, value in rules.items() if key not in ("WORLD_NAME", "EVAL_CHECKPOINT")}


def describe_track(track: Track) -> dict[str, Any]:
    """An official world goes by name, and any other track as its route, so that workers need no file."""
    return {"name": track.name, "rows": None if track.world else track.rows.tolist()}


def episodes_file(run: Location, checkpoint: int, worker: int) -> Location:
    return run / EPISODES / f"{checkpoint}-{worker}.npz"


def read_json(storage: Storage, location: Location) -> Any:
    """Return the value of a file, or None if there is none."""
    try:
        return json.loads(storage.read(location, limit=_MAX_JSON_BYTES))
    except NotFound:
        return None
    except (ValueError, RecursionError) as error:
        raise UserError(f"{location} is damaged: {error}. Restore it, or delete it.") from error


def write_json(storage: Storage, location: Location, value: object) -> None:
    storage.write(location, json.dumps(value).encode())


def pause(run: Location, check: Callable[[], None]) -> None:
    """Wait between two looks at a store. A look at a folder is cheap, and one at S3 is a request."""
    check()
    time.sleep(0.03 if run.bucket is None else 0.25)

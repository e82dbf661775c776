"""A rollout worker's own checkpoints, from which it resumes on any machine."""

import hashlib
import json
import time
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from simapp.cloud.storage import Entry, Storage
from simapp.errors import UserError
from simapp.locations import Location
from simapp.training.store import WORKERS, read_json, write_json

KEPT = 3


@dataclass(frozen=True)
class WorkerState:
    """Where a worker stands between two iterations.

    `id` counts its iterations, and `timestamp` is in epoch seconds. `resumed_from` is the id from which the
    worker that saved this had started, or None if it had started afresh.
    """

    id: int = 0
    timestamp: float = 0.0
    resumed_from: int | None = None
    checkpoint: int = -1  # the last that it drove
    episode: int = 0  # the next
    sim_time: float = 0.0
    starts: list[tuple[float, bool]] = field(default_factory=list)  # lap fraction and reversal, by track
    random: dict[str, Any] = field(default_factory=dict)
    metrics_entries: int = 0

    @property
    def resumed(self) -> bool:
        return self.resumed_from is not None


def save_state(storage: Storage, run: Location, worker: int, state: WorkerState) -> None:
    """Store a state, and delete all but the last few. Any with a higher id belongs to an abandoned past."""
    fields = asdict(replace(state, timestamp=time.time()))
    folder = run / WORKERS / str(worker)
    write_json(storage, folder / f"{state.id}.json", {"state": fields, "sha256": _digest(fields)})
    for entry in _state_files(storage, folder):
        if not state.id - KEPT < int(entry.location.name.removesuffix(".json")) <= state.id:
            storage.delete(entry.location)


def saved_states(run: Location, storage: Storage, worker: int | None = None) -> dict[int, list[WorkerState]]:
    """Return the states that are whole, oldest first, by worker: of every worker, or of one."""
    found: dict[int, list[WorkerState]] = {}
    for entry in _state_files(storage, run / WORKERS / ("" if worker is None else str(worker))):
        try:
            saved = read_json(storage, entry.location)
            if saved["sha256"] == _digest(saved["state"]):
                found.setdefault(int(entry.location.parent.name), []).append(WorkerState(**saved["state"]))
        except UserError, LookupError, TypeError, ValueError:
            continue
    return {index: sorted(states, key=lambda state: state.id) for index, states in sorted(found.items())}


def _state_files(storage: Storage, folder: Location) -> list[Entry]:
    return [entry for entry in storage.list(folder) if entry.location.name.removesuffix(".json").isdecimal()]


def _digest(fields: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()

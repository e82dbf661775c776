"""The trainer's side of model/. Files come before the pointers that name them, and go after."""

import json
import math
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from simapp.cloud.folder import PARTIAL_SUFFIX
from simapp.cloud.storage import Storage
from simapp.locations import Location
from simapp.models.layers import Tensors
from simapp.models.metadata import METADATA, Metadata
from simapp.models.pointers import (
    EVALUATED,
    FINISHED,
    NEWEST,
    READY,
    Checkpoint,
    checkpoint_of,
    graph_number,
    read_evaluated,
    write_pointers,
)
from simapp.models.writers import checkpoint_files
from simapp.training.store import read_json

KEPT = 3  # of the newest, beside the best and the last that was evaluated


def steps_of(name: str) -> int:
    """Return the steps that a checkpoint such as 12_Step-7294.ckpt has learned from, or 0."""
    return int(match[1]) if (match := re.search(r"_Step-(\d+)", name)) else 0


def whole_checkpoints(storage: Storage, run: Location) -> dict[int, Checkpoint]:
    """An index is written last, so it stands for its checkpoint. Pointers can be moved or lost."""
    found = ((checkpoint_of(entry.name), entry.name) for entry in storage.list(run / "model"))
    return {
        checkpoint.number: checkpoint for checkpoint, name in found if checkpoint and name == checkpoint.index
    }


def store_checkpoint(
    storage: Storage,
    run: Location,
    metadata: Metadata,
    tensors: Tensors,
    number: int,
    steps: int,
    guard: Callable[[], None],
) -> None:
    files = checkpoint_files(metadata, tensors, number, steps)
    for name in sorted(files, key=lambda name: name.endswith(".index")):
        storage.write(run / "model" / name, files[name], guard=guard)


class Checkpoints:
    """The only writer of a model folder that has a checkpoint. No pointer names a part, so it needs no .lock.

    Making one tells workers to start, and clears away what a killed trainer left.
    """

    def __init__(
        self, storage: Storage, run: Location, metadata: Metadata, guard: Callable[[], None]
    ) -> None:
        self._storage, self._run, self._metadata, self._guard = storage, run, metadata, guard
        self.newest = max(whole_checkpoints(storage, run).values())
        pointers = write_pointers(self.newest)
        self._evaluated: dict[str, Any] = json.loads(pointers[EVALUATED])
        self._evaluated |= read_json(storage, run / "model" / EVALUATED) or {}
        pointers[EVALUATED] = json.dumps(self._evaluated).encode()
        storage.delete(run / "model" / FINISHED, guard=guard)
        self._write({METADATA: metadata.content} | pointers | {READY: b""})
        self._prune()
        if run.bucket is None:
            for partial in Path(run.key, "model").glob(f".*{PARTIAL_SUFFIX}"):
                partial.unlink()

    @property
    def best(self) -> Checkpoint:
        return self._named()["best"]

    def publish(self, tensors: Tensors, new_steps: int) -> None:
        number, steps = self.newest.number + 1, steps_of(self.newest.name) + new_steps
        store_checkpoint(self._storage, self._run, self._metadata, tensors, number, steps, self._guard)
        self.newest = whole_checkpoints(self._storage, self._run)[number]
        self._write({NEWEST: self.newest.name.encode()})
        self._prune()

    def judge(self, number: int, evaluation: Mapping[str, float], metric: str) -> None:
        """Record a checkpoint's evaluation, if it is still here. A tie for the best goes to the newer."""
        if not (checkpoint := whole_checkpoints(self._storage, self._run).get(number)):
            return
        score, now = evaluation[metric], round(evaluation["sim_time"], 3)
        entry = {"name": checkpoint.name, "avg_eval_metric": score, "time_stamp": now}
        sign, best = (
            -1 if metric == "laptime" else 1,
            self._evaluated["best_checkpoint"].get("avg_eval_metric"),
        )
        if sign * score >= (-math.inf if best is None else sign * best):
            self._evaluated["best_checkpoint"] = entry
        self._evaluated["last_checkpoint"] = entry
        self._write({EVALUATED: json.dumps(self._evaluated).encode()})

    def finish(self) -> None:
        self._write({FINISHED: b""})

    def _named(self) -> dict[str, Checkpoint]:
        return read_evaluated(json.dumps(self._evaluated).encode(), str(self._run / "model" / EVALUATED))

    def _write(self, files: Mapping[str, bytes]) -> None:
        for name, content in files.items():
            self._storage.write(self._run / "model" / name, content, guard=self._guard)

    def _prune(self) -> None:
        kept = {checkpoint.number for checkpoint in self._named().values()}
        kept |= set(range(self.newest.number - KEPT + 1, self.newest.number + 1))
        entries = self._storage.list(self._run / "model")
        for entry in sorted(entries, key=lambda entry: not entry.name.endswith(".index")):
            checkpoint = checkpoint_of(entry.name)
            number = checkpoint.number if checkpoint else graph_number(entry.name)
            if number is not None and number not in kept:
                self._storage.delete(entry.location, guard=self._guard)

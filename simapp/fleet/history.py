"""A fleet's snapshots, kept only when something has changed, and what they add up to."""

import json
import time
from collections.abc import Mapping
from typing import Any, TextIO


class History:
    """A snapshot has `workers`, each with a `state` and a `racer`. `file` gets each as a line of JSON."""

    def __init__(self, file: TextIO | None = None) -> None:
        self._file = file
        self._last: Mapping[str, Any] = {"workers": []}
        self._count = self._most_racers = self._most_workers = 0

    def add(self, snapshot: Mapping[str, Any]) -> bool:
        """Return whether it differs from the one before, and so was kept."""
        if snapshot == self._last:
            return False
        self._last, self._count = snapshot, self._count + 1
        workers = snapshot["workers"]
        self._most_racers = max(self._most_racers, sum(one["racer"] is not None for one in workers))
        self._most_workers = max(self._most_workers, sum(one["state"] != "ended" for one in workers))
        if self._file:
            print(json.dumps({"time": time.time(), **snapshot}), file=self._file, flush=True)
        return True

    def summary(self) -> dict[str, Any]:
        return {
            "snapshots": self._count,
            "most_racers": self._most_racers,
            "most_workers": self._most_workers,
            "all_ended": all(one["racer"] is None for one in self._last["workers"]),
        }

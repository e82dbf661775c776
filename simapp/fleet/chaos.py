"""Failure injection: a seeded choice of when to kill one of the fleet's own workers, and which."""

import random
from collections.abc import Sequence


class Chaos:
    def __init__(self, probability: float, seconds_between: float, seed: int) -> None:
        self._probability, self._seconds_between = probability, seconds_between
        self._random = random.Random(seed)
        self._last_check: float | None = None

    def victim[T](self, workers: Sequence[T], now: float) -> T | None:
        """Check, unless it is too soon. The clock starts once there is a worker to kill."""
        if not workers:
            return None
        if self._last_check is None:
            self._last_check = now
        if now - self._last_check < self._seconds_between:
            return None
        self._last_check = now
        # Both are always drawn, so that a seed picks the same checks whatever the fleet's size.
        strike, which = self._random.random(), self._random.random()
        return workers[int(which * len(workers))] if strike < self._probability else None

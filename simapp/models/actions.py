"""Action spaces: the one place where a network's choice becomes degrees and metres a second."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Decision(NamedTuple):
    """Degrees and m/s, before the simulator's own limits. `index` is -1 for a continuous action."""

    steering: float
    speed: float
    index: int  # type: ignore[assignment]


@dataclass(frozen=True)
class DiscreteActions:
    """A list of (degrees, m/s). Its position is an action's number."""

    choices: tuple[tuple[float, float], ...]

    @property
    def outputs(self) -> int:
        return len(self.choices)

    def decode(self, index: int) -> Decision:
        return Decision(*self.choices[index], index)

    def greedy(self, logits: NDArray[np.float32]) -> Decision:
        """Return the likeliest action. The first wins a tie."""
        return self.decode(int(logits.argmax()))


@dataclass(frozen=True)
class ContinuousActions:
    """Each part's (low, high). A raw value is clipped to [-1, 1], or goes through tanh if `squashed`."""

    steering: tuple[float, float]
    speed: tuple[float, float]
    squashed: bool = False

    @property
    def outputs(self) -> int:
        return 2

    def decode(self, raw: Iterable[float]) -> Decision:
        """Scale a raw (steering, speed), which is the network's mean or a draw around it."""
        steering, speed = raw
        return Decision(self._scale(steering, *self.steering), self._scale(speed, *self.speed), -1)

    def greedy(self, mean: NDArray[np.float32]) -> Decision:
        return self.decode(mean.tolist())

    def _scale(self, raw: float, low: float, high: float) -> float:
        unit = math.tanh(raw) if self.squashed else min(max(float(raw), -1.0), 1.0)
        return low + (unit + 1) / 2 * (high - low)

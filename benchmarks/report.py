"""A measured figure, and how figures are printed. Importing this keeps a benchmark off the network."""

import os
from collections.abc import Iterable
from dataclasses import dataclass

from tests.support import REAL, stay_on_this_machine

stay_on_this_machine(keep=("SIMAPP_WORLDS", "SIMAPP_CACHE_DIR"))
if REAL.is_dir():
    os.environ.setdefault("SIMAPP_WORLDS", str(REAL / "bundle"))


@dataclass(frozen=True)
class Figure:
    """`value` and `baseline` share a unit. More is better for a unit that holds a slash, otherwise less."""

    case: str
    value: float
    unit: str
    baseline: float | None = None
    baseline_name: str = ""

    def __str__(self) -> str:
        line = f"{self.case:<72} {_number(self.value):>8} {self.unit:<14}"
        if not self.baseline or not self.value:
            return line.rstrip()
        gain = self.value / self.baseline if "/" in self.unit else self.baseline / self.value
        return f"{line} {gain:6.2f}x  {self.baseline_name}: {_number(self.baseline)}"


def show(figures: Iterable[Figure]) -> None:
    for figure in figures:
        print(figure, flush=True)


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"

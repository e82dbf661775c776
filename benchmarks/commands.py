"""Seconds from a command's start to its exit, beside Python importing what the command cannot avoid."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.league import dense_model
from benchmarks.report import Figure, show
from benchmarks.steps import TRACK
from tests.models.making import put
from tests.support import SIMAPP


def measure() -> Iterator[Figure]:
    python = _median(sys.executable, "-c", "import click")
    yield Figure("simapp --help", _median(*SIMAPP, "--help"), "s", python, "import click")
    with tempfile.TemporaryDirectory() as scratch:
        model = put(Path(scratch, "dense", "model"), dense_model(0))
        race = *SIMAPP, "race", model, "--track", TRACK, "--out", Path(scratch, "out")
        numba = _median(sys.executable, "-c", "import numba"), "import numba"
        yield Figure("simapp validate, a full-size model", _median(*SIMAPP, "validate", model), "s", *numba)
        yield Figure(f"simapp race on {TRACK}, 3 laps, no video", _median(*race, "--no-video"), "s", *numba)
        yield Figure("The same, 30 laps", _median(*race, "--no-video", "--laps", "30"), "s")
        yield Figure("The same, 3 laps and 20 trials", _median(*race, "--no-video", "--trials", "20"), "s")
        yield Figure("The same, 3 laps with three videos", _median(*race), "s")

        empty = {name: f"{scratch}/{name}" for name in ("NUMBA_CACHE_DIR", "SIMAPP_CACHE_DIR")}
        for run in ("first run, compiling everything", "second run"):
            yield Figure(
                f"simapp demo, {run}", _seconds(*SIMAPP, "demo", "--out", f"{scratch}/{run}", **empty), "s"
            )


def _seconds(*command: str | Path, **environment: str) -> float:
    start = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True, env=os.environ | environment)
    return time.perf_counter() - start


def _median(*command: str | Path) -> float:
    return statistics.median([_seconds(*command) for _ in range(6)][1:])


if __name__ == "__main__":
    show(measure())

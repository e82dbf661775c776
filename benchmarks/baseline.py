"""Seconds from a command's start to its exit, beside an earlier commit with its own Python and pins.

Usage: python -m benchmarks.baseline [COMMIT]. The commit is set up once, in .baseline/. It gets the Python
version of its image, or the interpreter in BASELINE_PYTHON.
"""

import os
import re
import statistics
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.league import dense_model
from benchmarks.report import REAL, Figure, show
from benchmarks.steps import TRACK
from tests.models.making import put
from tests.support import ROOT

RELEASE_COMMIT = "5876c36"
RUN_COUNT = 15


def measure(commit: str = RELEASE_COMMIT) -> Iterator[Figure]:
    executables = {"current": ROOT / ".venv/bin/simapp", commit: _install_commit(commit)}
    with tempfile.TemporaryDirectory() as scratch:
        model = put(Path(scratch, "dense", "model"), dense_model(0))
        race = ["race", model, "--track", TRACK]
        cases = {
            "Start-up: simapp --help": ["--help"],
            "Start-up: simapp validate": ["validate", model],
            "Start-up: a race of one simulated second": [*race, "--set", "RACE_DURATION=1"],
            f"Racing: 3 laps of {TRACK}": [*race, "--no-video", "--out", "result"],
            "Racing: 30 laps": [*race, "--laps", "30"],
            "Racing: 3 laps and 20 trials": [*race, "--trials", "20"],
            "Filming: simapp video, those 3 laps": ["video", "result"],
            "Racing and filming: two samples, 1 lap": ["race", "fox", "hare", "--laps", "1", "--out", "pair"],
            "simapp demo, 1 lap": ["demo", "--laps", "1", "--out", "demo-{run_index}"],
        }
        if REAL.is_dir():
            driver = REAL / "drivers/april-open-continuous.tar.xz"
            cases["Racing: a trained model on 2022_april_open"] = [
                "race",
                driver,
                "--track",
                "2022_april_open",
            ]
        for case, arguments in cases.items():
            durations: dict[str, list[float]] = {name: [] for name in executables}
            # Run 0 fills the caches. The order alternates, so that a drift in speed favors neither.
            for run_index in range(1 + RUN_COUNT):
                for name in sorted(executables, reverse=bool(run_index % 2)):
                    words = [str(word).replace("{run_index}", str(run_index)) for word in arguments]
                    durations[name].append(_time_command([executables[name], *words], Path(scratch, name)))
            current, baseline = (statistics.median(values[1:]) for values in durations.values())
            yield Figure(case, current, "s", baseline, commit)


def _install_commit(commit: str) -> Path:
    """Return the simapp executable of `commit`, set up by that commit's own bin/simapp."""
    git = ["git", "-C", ROOT]
    directory = ROOT / ".baseline" / subprocess.check_output([*git, "rev-parse", commit], text=True).strip()
    if not directory.exists():
        with (
            subprocess.Popen([*git, "archive", commit], stdout=subprocess.PIPE) as process,
            tarfile.open(fileobj=process.stdout, mode="r|") as archive,
        ):
            archive.extractall(partial_directory := directory.with_suffix(".partial"))
        partial_directory.move(directory)
    version = re.findall(r"FROM python:([\d.]+)", (directory / "Dockerfile").read_text())[0]
    python = os.environ.get("BASELINE_PYTHON", f"python{version}")
    if subprocess.run(["env", python, "--version"], check=False).returncode:
        sys.exit(f"{commit} needs Python {version}. Install it, or set BASELINE_PYTHON to its path.")
    subprocess.run([directory / "bin/simapp", "--version"], env=os.environ | {"PYTHON": python}, check=True)
    return directory / ".venv/bin/simapp"


def _time_command(command: list[str | Path], directory: Path) -> float:
    directory.mkdir(exist_ok=True)
    environment = os.environ | {"SIMAPP_CACHE_DIR": str(directory / "cache")}
    start_time = time.perf_counter()
    subprocess.run(command, cwd=directory, env=environment, check=True, capture_output=True)
    return time.perf_counter() - start_time


if __name__ == "__main__":
    show(measure(*sys.argv[1:2]))

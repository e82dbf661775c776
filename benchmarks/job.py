"""A launcher's three-lap evaluation job through bin/entrypoint, from the start of its process to its exit."""

import json
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.report import REAL, Figure, show
from simapp.cloud.local import local_cloud
from simapp.cloud.storage import Storage
from simapp.locations import Location
from simapp.models.writers import copy_model

ENTRYPOINT = Path(__file__).resolve().parents[1] / "bin" / "entrypoint"
UPSTREAM_SECONDS = 7 * 60 + 20
REPEATS = 3


def measure() -> Iterator[Figure]:
    cases = {"meadow": "fox"}
    if REAL.is_dir():
        cases["reinvent_base"] = str(REAL / "drivers" / "reinvent-base-discrete.tar.xz")
        cases["2022_april_open"] = str(REAL / "drivers" / "april-open-continuous.tar.xz")
    with local_cloud() as cloud, cloud.applied():
        for world, model in cases.items():
            copy_model(model, folder := Location(cloud.bucket, world))
            for video in (False, True):
                # The median leaves out a first run that compiles, as an image's build does.
                seconds = statistics.median(_run_job(folder, world, video) for _ in range(REPEATS))
                case = f"Evaluation job, 3 laps of {world}, {'with' if video else 'no'} video"
                yield Figure(case, seconds, "s", UPSTREAM_SECONDS, "upstream, in a real job's log")


def _run_job(folder: Location, world: str, video: bool) -> float:
    """Return the seconds of a job that starts, like a new container, with no weights or worlds cached."""
    storage, metrics = Storage(), folder / "metrics.json"
    job = {"WORLD_NAME": world, "NUMBER_OF_TRIALS": 3, "NUMBER_OF_RESETS": 100, "IS_CONTINUOUS": True}
    job |= {"METRICS_S3_BUCKET": folder.bucket, "METRICS_S3_OBJECT_KEY": metrics.key}
    job |= {"SIMTRACE_S3_BUCKET": folder.bucket, "SIMTRACE_S3_PREFIX": folder.key}
    if video:
        job |= {"MP4_S3_BUCKET": folder.bucket, "MP4_S3_OBJECT_PREFIX": folder.key}
    model = {"MODEL_S3_BUCKET": str(folder.bucket), "MODEL_S3_PREFIX": folder.key}
    storage.write(folder / "job.yaml", json.dumps(job | model).encode())
    storage.delete(metrics)
    with tempfile.TemporaryDirectory() as cache:
        variables = os.environ | model | {"S3_YAML_NAME": "job.yaml", "SIMAPP_CACHE_DIR": cache}
        started = time.perf_counter()
        subprocess.run(
            [ENTRYPOINT, "run evaluation.launch.py"], env=variables, capture_output=True, check=True
        )
        seconds = time.perf_counter() - started
    laps = json.loads(storage.read(metrics, limit=1 << 20))["metrics"]
    assert [lap["completion_percentage"] for lap in laps] == [100] * 3
    return seconds


if __name__ == "__main__":
    show(measure())

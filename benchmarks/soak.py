"""2,000 two-second races in one process, which must then hold no more than it did after the first tenth.

It fails if anything has grown. Usage: python -m benchmarks.soak [RACES]
"""

import json
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import psutil

from benchmarks.report import Figure, show
from simapp.cloud.local import local_cloud
from simapp.cloud.queue import Queue
from simapp.cloud.storage import Storage
from simapp.jobs.race import RaceHandler
from simapp.locations import Location
from simapp.messages import racer_at
from simapp.settings import load_settings
from simapp.worker.loop import Settled, Worker
from tests.worker.chaos import RULES, upload_models

# What is measured, its unit, and the growth that counts as noise.
_GAUGES = (("memory", "MB", 20), ("open files", "files", 4), ("threads", "threads", 4), ("disk", "MB", 1))
_BACKLOG = 5  # moto slows as its queue deepens.


def measure(races: int = 2000) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as scratch, local_cloud() as cloud, cloud.applied():
        before, tempfile.tempdir = tempfile.tempdir, scratch
        try:
            readings, wrong = _soak(cloud.queue_url, Location(cloud.bucket, ""), Path(scratch), races)
        finally:
            tempfile.tempdir = before
    # The next race is under way at each reading, so the lowest of a stretch is what is really kept.
    tenth, grown = races // 10, []
    for (name, unit, noise), values in zip(_GAUGES, zip(*readings, strict=True), strict=True):
        early, late = min(values[tenth : 2 * tenth]), min(values[-tenth:])
        yield Figure(f"Soak, {races:,} races: {name} at the end", late, unit, early, "after a tenth")
        grown += [name] * (late > early + noise)
    if grown or wrong:
        raise AssertionError(f"Grown: {grown}. Races with the wrong outcome: {wrong}.")


def _soak(queue_url: str, root: Location, scratch: Path, races: int) -> tuple[list[tuple[float, ...]], int]:
    settings = load_settings(RULES, {"CACHE_DIR": scratch / "cache", "RACE_DURATION": 2})
    queue, process = Queue(queue_url), psutil.Process()
    models = [*upload_models(Storage(), root) * 9, root / "models/missing", root / "models/metadata"]
    readings: list[tuple[float, ...]] = []
    numbers, wrong = iter(range(races)), []

    def send_next() -> None:
        if (number := next(numbers, None)) is not None:
            model = models[number % len(models)]
            # A few prefixes are reused, because moto keeps every object in memory.
            racer = racer_at(model.name, model, root / f"out/{number % 23}")
            queue.send(json.dumps(racer.to_message()))

    def take_reading(settled: Settled) -> None:
        send_next()
        (result,) = settled.results
        if ("error" in result) != (result["racer"] in ("missing", "metadata")):
            wrong.append(result)
        files = process.num_handles() if os.name == "nt" else process.num_fds()
        disk = sum(entry.size for entry in Storage().list(Location.parse(scratch)))
        readings.append((process.memory_info().rss / 1e6, files, process.num_threads(), disk / 1e6))

    for _ in range(_BACKLOG):
        send_next()
    Worker(
        queue_url, RaceHandler(settings), settings=settings, until_empty=True, on_settled=take_reading
    ).run()
    return readings, len(wrong) + max(0, races - len(readings))


if __name__ == "__main__":
    show(measure(*map(int, sys.argv[1:])))

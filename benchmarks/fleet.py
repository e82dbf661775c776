"""Two Ray actors beside `simapp worker` on two processes and on one, and what a racer asks of S3 and SQS.

It needs Linux, for a network namespace. Usage: python -m benchmarks.fleet [RACERS]
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import uuid
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

from botocore.client import BaseClient

from benchmarks.report import Figure, show
from simapp import Worker
from simapp.cloud.local import create_queues, local_cloud
from simapp.jobs.race import RaceHandler
from simapp.locations import Location
from simapp.messages import Racer, racer_at
from simapp.models.policy import sample_names
from simapp.models.writers import copy_model
from simapp.settings import load_settings
from tests.flaky_proxy import FlakyProxy
from tests.fleet.lab import measured_in_isolation
from tests.servers import quickest_cloud
from tests.support import SIMAPP
from tests.worker.handlers import send, status

ONE, TWO, ACTORS = "worker --processes 1", "worker --processes 2", "fleet run --workers 2"
ROUNDS = 5


def measure(racers: int = 30) -> Iterator[Figure]:
    yield from measured_in_isolation(__spec__.name, "compare", racers)
    yield from count()


def compare(racers: int) -> Iterator[Figure]:
    """The three take turns, and each figure is a median, since a shared host's pace drifts."""
    with quickest_cloud() as cloud:
        models = _upload(Location(cloud.bucket, "models"))
        for case, options, size in (("no video", "--no-video", racers), ("video", "", max(6, racers // 5))):
            entered = [models[n % len(models)] for n in range(size)]
            rounds = [
                [_pace(_race(f"{command} {options}", entered)) for command in (ONE, TWO, ACTORS)]
                for _ in range(ROUNDS)
            ]
            one, two, actors = map(statistics.median, zip(*rounds, strict=True))
            yield Figure(f"Two processes, 3 laps, {case}", two, "racers/min", one, "one process")
            yield Figure(f"Two Ray actors, 3 laps, {case}", actors, "racers/min", two, "two processes")


def count() -> Iterator[Figure]:
    """What two more racers add to a run of one, each with a model that the worker has not seen."""
    with local_cloud() as cloud, cloud.applied():
        first, *others = _upload(Location(cloud.bucket, "models"))
        for case, video in (("no video", False), ("video", True)):
            added = _traffic(cloud.url, [first, *others], video) - _traffic(cloud.url, [first], video)
            for name, total in sorted(added.items()):
                yield Figure(f"A racer, 3 laps, {case}: {name}", total / len(others), "")


def _traffic(url: str, models: list[Location], video: bool) -> Counter[str]:
    """Count requests by name, since a listing and a read are priced apart but are both a GET."""
    queue_url, _ = _enter(models)
    spy = mock.patch.object(
        BaseClient, "_make_api_call", autospec=True, side_effect=BaseClient._make_api_call
    )
    with FlakyProxy(url) as proxy, tempfile.TemporaryDirectory() as cache, spy as calls:
        settings = load_settings({"S3_ENDPOINT_URL": proxy.url, "CACHE_DIR": cache, "VIDEO": video})
        Worker(queue_url, RaceHandler(settings), settings=settings, until_empty=True).run()
        moved = {
            "kB read": proxy.stats()["bytes_down"] // 1000,
            "kB written": proxy.stats()["bytes_up"] // 1000,
        }
    return Counter(call.args[1] for call in calls.call_args_list) + Counter(moved)


def _enter(models: list[Location]) -> tuple[str, list[Racer]]:
    queue_url = create_queues(name := uuid.uuid4().hex)[0]
    racers = [racer_at(f"r{n}", model, model.parent.parent / name / str(n)) for n, model in enumerate(models)]
    send(queue_url, *racers)
    return queue_url, racers


def _upload(root: Location) -> list[Location]:
    for name in sample_names():
        copy_model(name, root / name)
    return [root / name for name in sample_names()]


def _race(command: str, models: list[Location]) -> list[dict]:
    """Empty a new queue, starting from an empty cache, and return the trace."""
    queue_url, racers = _enter(models)
    with tempfile.TemporaryDirectory() as scratch:
        trace = Path(scratch, "trace.json")
        words = [*SIMAPP, *command.split(), "--queue", queue_url, "--until-empty", "--trace", str(trace)]
        environment = os.environ | {"SIMAPP_CACHE_DIR": scratch}
        done = subprocess.run(words, env=environment, capture_output=True, text=True)
        if done.returncode or any(status(racer) != {"statusCode": 200} for racer in racers):
            raise AssertionError(f"{command} failed: {done.stderr}")
        return json.loads(trace.read_bytes())


def _pace(trace: list[dict]) -> float:
    """Racers a minute, from when the last worker took its first racer until the last result was stored."""
    syncs, uploads = (
        {event["args"]["message_id"]: event for event in trace if event["name"] == name}
        for name in ("sync", "upload")
    )
    rows = {sync["pid"] for sync in syncs.values()}
    start = max(min(sync["ts"] for sync in syncs.values() if sync["pid"] == row) for row in rows)
    end = max(upload["ts"] + upload["dur"] for upload in uploads.values())
    # A racer that was under way at the start counts for the part of it that was left.
    stretches = [(syncs[racer]["ts"], upload["ts"]) for racer, upload in uploads.items()]
    raced = sum(min(1, max(0, (done - start) / (done - began))) for began, done in stretches)
    return raced / (end - start) * 60e6


if __name__ == "__main__":
    show(measure(*map(int, sys.argv[1:])))

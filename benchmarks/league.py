"""A queue of racers through `simapp worker`, from its start to its exit. SQS and S3 share its two cores.

Each racer has a full-size model of its own, which no cache holds yet. The baseline is one process.
"""

import json
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np
import psutil

from benchmarks.report import Figure, show
from benchmarks.steps import TRACK
from simapp.cloud.local import BUCKET
from simapp.cloud.queue import Queue
from simapp.cloud.storage import Storage
from simapp.locations import Location
from simapp.messages import racer_at
from simapp.models.layers import checkpoint_shapes, policy_network
from simapp.models.policy import load_policy
from simapp.models.writers import model_files
from simapp.worker.publish import look_at
from tests.models.making import put, random_tensors, without
from tests.servers import quickest_cloud
from tests.support import SIMAPP

LEAGUE = Location(BUCKET, "league")


def dense_model(seed: int) -> dict[str, bytes]:
    """Return a model that drives as the sample fox does, with random weights in its spare units."""
    sample = load_policy("fox")
    tensors = random_tensors(checkpoint_shapes(sample.metadata), seed)
    for layer in policy_network(sample.metadata).layers:
        kernel = sample.tensors[layer.kernel]
        used = np.any(kernel.reshape(-1, kernel.shape[-1]), axis=0)
        for name in layer.shapes:
            tensors[name][..., used] = sample.tensors[name][..., used]
    return without(model_files(sample.metadata, tensors), ".pb")


def measure() -> Iterator[Figure]:
    with quickest_cloud() as cloud:
        models = [put(LEAGUE / f"models/{seed}/model", dense_model(seed)).parent for seed in range(50)]
        _run(cloud.queue_url, models[:1], 1)  # compiles
        for video, options in (("no video", ["--no-video"]), ("three videos", [])):
            (alone, _), (seconds, memory) = (_run(cloud.queue_url, models, n, *options) for n in (1, 2))
            yield Figure(f"50 racers on {TRACK}, {video}, 2 processes", seconds, "s", alone, "1 process")
            yield Figure(f"50 racers of 3 laps, {video}: the largest process", memory, "MB")
        seconds, memory = _run(cloud.queue_url, models * 10, 2, "--no-video")
        yield Figure("500 racers of 3 laps with those 50 models, no video, 2 processes", seconds, "s")
        yield Figure("500 racers of 3 laps, no video: the largest process", memory, "MB")


def _run(queue_url: str, models: Sequence[Location], processes: int, *options: str) -> tuple[float, float]:
    """Return the seconds, and the most resident memory that any process was seen to hold."""
    queue, results = Queue(queue_url), LEAGUE / f"results/{time.time_ns()}"
    for number, model in enumerate(models):
        queue.send(json.dumps(racer_at(f"racer {number}", model, results / str(number)).to_message()))
    with tempfile.TemporaryDirectory() as cache:
        command = [*SIMAPP, "worker", "--queue", queue_url, "--track", TRACK, "--until-empty", *options]
        command += ["--processes", str(processes), "--set", f"CACHE_DIR={cache}"]
        start, memory = time.perf_counter(), 0
        worker = psutil.Popen(command, stderr=subprocess.DEVNULL)
        while worker.poll() is None:
            with suppress(psutil.Error):
                memory = max(memory, *(part.memory_info().rss for part in (worker, *worker.children())))
            time.sleep(0.1)
        seconds = time.perf_counter() - start
    storage = Storage()
    for number in range(len(models)):
        assert look_at(storage, results / str(number)).result["finished"]
    return seconds, memory / 1e6


if __name__ == "__main__":
    show(measure())

"""Seconds from a model's location to its first decision, in a running worker, at 20 ms a request.

The baseline makes a fresh client and downloads the metadata, pointers and whole checkpoint one after another,
loading nothing. moto copies a whole object for each range, so MinIO is measured too where it is installed.
"""

import shutil
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

import boto3

from benchmarks.report import Figure, show
from simapp.cloud.faults import NotFound
from simapp.cloud.local import local_cloud
from simapp.cloud.storage import Storage
from simapp.locations import Location
from simapp.models.layers import checkpoint_shapes
from simapp.models.metadata import FIVE_LAYER, SHALLOW
from simapp.models.policy import load_policy
from simapp.models.writers import model_files
from simapp.settings import load_settings
from tests.flaky_proxy import Faults, FlakyProxy
from tests.models.making import metadata, observation, random_tensors, without
from tests.servers import MINIO, running_minio

LATENCY, ROUNDS = 0.02, 5
BUCKET = Location("sync-benchmark", "")


def measure() -> Iterator[Figure]:
    with local_cloud() as cloud:
        yield from _measure("moto", cloud.url, {"shallow": SHALLOW})
    if MINIO:
        with running_minio() as url:
            yield from _measure("MinIO", url, {"shallow": SHALLOW, "five-layer": FIVE_LAYER})


def _measure(server: str, url: str, networks: dict[str, str]) -> Iterator[Figure]:
    boto3.client("s3", endpoint_url=url).create_bucket(Bucket=BUCKET.bucket)
    with FlakyProxy(url, Faults(latency=LATENCY)) as proxy:
        for name, network in networks.items():
            yield from _measure_model(f"{server}, {name}", url, proxy.url, network)

        storage = Storage(load_settings({"S3_ENDPOINT_URL": proxy.url}))

        def miss() -> None:
            with suppress(NotFound):
                load_policy(BUCKET / "absent", storage=storage)

        yield Figure(f"Sync from {server}: a missing model is reported", _seconds(miss), "s")


def _measure_model(case: str, url: str, slow_url: str, network: str) -> Iterator[Figure]:
    model, folder = metadata(neural_network=network), BUCKET / network / "model"
    files = without(model_files(model, random_tensors(checkpoint_shapes(model))), ".pb")
    for name, content in files.items():
        Storage(load_settings({"S3_ENDPOINT_URL": url})).write(folder / name, content)

    with tempfile.TemporaryDirectory() as scratch:
        settings = load_settings({"S3_ENDPOINT_URL": slow_url, "CACHE_DIR": Path(scratch, "cache")})
        storage, seen = Storage(settings), observation(model.kit)

        def load() -> None:
            load_policy(folder.parent, settings=settings, storage=storage).act(seen)

        def download() -> None:
            client = boto3.Session().client("s3", endpoint_url=slow_url)
            for name in files:
                client.download_file(folder.bucket, (folder / name).key, str(Path(scratch, name)))

        load()  # A worker connects and loads its kernels once, before its first racer.
        cold = _seconds(load, before=lambda: shutil.rmtree(settings.cache_dir))
        cached, baseline = _seconds(load), _seconds(download)
    yield Figure(f"Sync from {case}: to a loaded policy", cold, "s", baseline, "plain download")
    yield Figure(f"Sync from {case}: to a loaded policy, cached", cached, "s", baseline, "plain download")


def _seconds(run: Callable[[], None], before: Callable[[], None] = lambda: None) -> float:
    times = []
    for _ in range(ROUNDS):
        before()
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


if __name__ == "__main__":
    show(measure())

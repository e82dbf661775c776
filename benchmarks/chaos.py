"""200 racers, a tenth of them bad, with a fifth of requests failing, a 30 s outage and random SIGKILLs.

It checks outcomes, not speed, and fails if any is wrong. Usage: python -m benchmarks.chaos [SEED]
"""

import sys
from collections.abc import Iterator

from benchmarks.report import Figure, show
from simapp.cloud.local import local_cloud
from simapp.locations import Location
from tests.worker.chaos import run_chaos


def measure(seed: int = 0) -> Iterator[Figure]:
    with local_cloud() as cloud, cloud.applied():
        root = Location(cloud.bucket, "")
        report = run_chaos(cloud.url, root, racers=200, bad=20, outage_seconds=30, kill_every=20, seed=seed)
    yield Figure("Chaos, 200 racers: requests", report.requests, "requests")
    yield Figure("Chaos, 200 racers: requests that were made to fail", report.faults, "requests")
    yield Figure("Chaos, 200 racers: processes killed", report.kills, "processes")
    yield Figure("Chaos, 200 racers: wrong outcomes", len(report.problems), "outcomes")
    if report.problems:
        raise AssertionError("\n".join(report.problems))


if __name__ == "__main__":
    show(measure(*map(int, sys.argv[1:])))

"""100 racers, and then a training run, on three Ray nodes that are killed and drained under them.

It checks outcomes, not speed, and fails on any that is wrong. It needs Linux, for a network namespace.
Usage: python -m benchmarks.fleet_survival [racers|training]
"""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.report import Figure, show
from simapp.cloud.local import local_cloud
from simapp.locations import Location
from tests.fleet import survival
from tests.fleet.lab import attempts_beyond_loopback, measured_in_isolation, three_nodes

RACERS = 100


def measure(*parts: str) -> Iterator[Figure]:
    for part in parts or ("racers", "training"):
        yield from measured_in_isolation(__spec__.name, "survive", part)


def survive(part: str) -> Iterator[Figure]:
    with (
        tempfile.TemporaryDirectory() as scratch,
        local_cloud() as cloud,
        cloud.applied(),
        three_nodes() as nodes,
    ):
        place = nodes, Location(cloud.bucket, part), Path(scratch)
        if part == "racers":
            chaos = "--chaos", 0.5, "--chaos-interval", 30
            outcome = survival.race_through_failures(
                *place, racers=RACERS, laps=1, chaos=chaos, log=sys.stderr
            )
        else:
            outcome = survival.train_through_failures(*place, log=sys.stderr)
    if outcome.problems or attempts_beyond_loopback():
        raise AssertionError(f"{outcome.problems}; {attempts_beyond_loopback()} attempts beyond loopback")
    for name, value in outcome.counts.items():
        yield Figure(f"Fleet survival, {part}: {name}", value, "")


if __name__ == "__main__":
    show(measure(*sys.argv[1:]))

"""Runs benchmarks, each case beside its baseline: `bin/benchmark [TOPIC...]`."""

import argparse
import platform
import subprocess
import sys

import psutil

SPEED = (
    *("steps", "commands", "league", "camera", "inference", "messages"),
    *("sync", "job", "video", "live", "fleet"),
)
LONG = ("baseline", "training", "chaos", "soak", "fleet_survival", "grip")


def main() -> None:
    parser = argparse.ArgumentParser(prog="bin/benchmark", description="Run it on a quiet machine.")
    listed = f"default: {', '.join(SPEED)}; only when named: {', '.join(LONG)}"
    parser.add_argument("topics", nargs="*", metavar="TOPIC", help=listed)
    topics = parser.parse_args().topics or SPEED
    if unknown := set(topics) - {*SPEED, *LONG}:
        parser.error(f"no such topic: {', '.join(sorted(unknown))}")
    print(f"{platform.machine()}, {psutil.cpu_count()} cores, Python {platform.python_version()}")
    failed = []
    for topic in topics:
        print(f"\n## {topic}", flush=True)
        # A process each, so that no topic inherits another's caches or memory.
        if subprocess.run([sys.executable, "-m", f"benchmarks.{topic}"], check=False).returncode:
            failed.append(topic)
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)


main()

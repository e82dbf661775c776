"""The baseline of every figure in steps or frames: Gazebo itself, with one camera and no policy."""

import json
import subprocess
import sys
from functools import cache

from benchmarks.report import REAL


@cache
def gazebo(track: str) -> tuple[float | None, str]:
    """Return its steps for each CPU second, where it is installed beside the real files, and its name."""
    command = [sys.executable, REAL.parent / "tools" / "gazebo" / "gazebo_car.py", track, "--steps", "300"]
    done = subprocess.run(command, capture_output=True, check=False)
    if done.returncode:
        print("Gazebo is not installed, so there is no baseline.")
        return None, ""
    return json.loads(done.stdout)["steps_per_cpu_second"], f"Gazebo on {track}"

"""Kills a trainer and its workers at random moments: python -m tests.training.kills FOLDER 20"""

import json
import random
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

from tests.servers import eventually
from tests.support import SIMAPP
from tests.training.runs import METADATA, TINY, assert_usable


def start(folder):
    """Start the same small run each time."""
    (file := folder.with_suffix(".json")).write_text(json.dumps(TINY))
    (metadata := folder.with_suffix(".metadata")).write_bytes(METADATA.content)
    options = "--out", folder, "--hyperparameters", file, "--metadata", metadata, "--set", "MIN_EVAL_TRIALS=1"
    return subprocess.Popen([*SIMAPP, "train", "--workers=2", *map(str, options)], stdout=subprocess.DEVNULL)


def newest(folder):
    return max((int(path.name.split("_")[0]) for path in folder.glob("model/*.index")), default=-1)


def kill_at_random(folder, times, seed=0):
    rng, trainer = random.Random(seed), start(folder)
    try:
        for number in range(times):
            # Most kills land in a later iteration, and some in the start-up.
            if rng.random() < 0.8:
                before = newest(folder)
                eventually(lambda: newest(folder) > max(before, 0), 300)  # noqa: B023
            time.sleep(rng.uniform(0, 2))
            assert trainer.poll() is None
            family = psutil.Process(trainer.pid).children(recursive=True)
            workers = [child for child in family if _is_worker(child)]
            victims = rng.choice(["all", "all", "trainer", "terminated", *["worker"] * bool(workers)])
            if victims == "worker":
                rng.choice(workers).kill()
            else:
                trainer.send_signal(signal.SIGTERM if victims == "terminated" else signal.SIGKILL)
                for child in family if victims == "all" else ():
                    with suppress(psutil.NoSuchProcess):
                        child.kill()
                trainer.wait(120)
                assert_usable(folder)
                trainer = start(folder)
            print(f"{number + 1}: {victims} at checkpoint {newest(folder)}", flush=True)
        before = newest(folder)
        eventually(lambda: newest(folder) > before + 1, 300)
    finally:
        trainer.terminate()
        trainer.wait()
    assert trainer.returncode == 0
    assert_usable(folder)


def _is_worker(process):
    with suppress(psutil.Error):
        return "spawn_main" in " ".join(process.cmdline())


if __name__ == "__main__":
    kill_at_random(Path(sys.argv[1]), int(sys.argv[2]))

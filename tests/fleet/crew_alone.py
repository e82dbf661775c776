"""A crew with stand-in work. It needs a process of its own, in which Ray is not yet imported."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from simapp.fleet.connection import hosting
from simapp.fleet.work import Vitals
from simapp.worker.supervisor import STUCK_SECONDS
from tests.servers import eventually


class Waiting:
    """Worker 0 is stuck in its first life. Each notes, in a file, the grace with which it is stopped."""

    def __init__(self, folder, number, send):
        self._file, self._stopped = folder / str(number), threading.Event()
        self._stuck = number == 0 and not self._file.exists()
        self._file.touch()

    def serve(self):
        self._stopped.wait()

    def stop(self, grace):
        if not self._stopped.is_set():
            self._file.write_text(str(grace))
        self._stopped.set()

    def vitals(self):
        return Vitals(ready=True, silent_seconds=2 * STUCK_SECONDS * self._stuck)


def main(address, folder):
    with hosting(address), ThreadPoolExecutor(1) as thread:
        from simapp.fleet import board
        from simapp.fleet.crew import Crew

        def states():
            return [(one["state"], one["restarts"]) for one in board.status()["workers"]]

        running = thread.submit((crew := Crew("test", partial(Waiting, Path(folder)), 2)).run)
        try:
            eventually(lambda: states() == [("idle", 1), ("idle", 0)], 120)
            crew.wanted = 1
            eventually(lambda: states() == [("idle", 1), ("ended", 0)], 120)
            Path(folder, "workers.json").write_text(json.dumps(board.status()["workers"]))
        finally:
            crew.stop()
        running.result()

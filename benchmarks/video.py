"""What the three videos cost, in CPU time and in memory."""

import statistics
import tempfile
import time
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Any

import av
import psutil

from benchmarks.report import REAL, Figure, show
from simapp import race
from simapp.jobs.video import Studio
from simapp.racing.record import Record
from simapp.results.chase import Chase
from simapp.results.video import RATE, SIZE
from simapp.settings import Settings, environment_layer, load_settings
from simapp.sim.camera.scene import Prop, Scene, View
from simapp.sim.tracks import find_track

_BASELINE_FRAMES = 60


def measure() -> Iterator[Figure]:
    cases: dict[str, tuple[Any, dict[str, Any]]] = {
        "meadow": ("fox", {}),
        "summit": ("hare", {"world_name": "summit", "number_of_trials": 1}),
        "a car that keeps crashing": ("hare", {"number_of_obstacles": 2, "race_duration": 40}),
    }
    if REAL.is_dir():
        cases["reinvent_base"] = (
            REAL / "drivers/reinvent-base-discrete.tar.xz",
            {"world_name": "reinvent_base"},
        )
        cases["2022_april_open"] = (
            REAL / "drivers/april-open-continuous.tar.xz",
            {"world_name": "2022_april_open", "number_of_trials": 1},
        )
    _film(*_raced("fox", race_duration=1))
    # Memory comes first, as the baseline leaves a large heap in which growth could hide.
    (_, short), (_, long) = (_film(*_raced("fox", number_of_trials=laps)) for laps in (1, 10))
    yield Figure("peak memory while filming 10 laps", long, "MB", short, "1 lap")

    for name, (model, changes) in cases.items():
        record, settings = _raced(model, **changes)
        baseline = _plainly(record, settings), "all drawn whole, x264 defaults"
        cost = statistics.median(_film(record, settings)[0] for _ in range(3))
        yield Figure(f"three videos, {name}", cost, "CPU ms a frame", *baseline)


def _raced(model: Any, **changes: Any) -> tuple[Record, Settings]:
    with tempfile.TemporaryDirectory() as folder:
        race(model, out=folder, video=False, **changes)
        record = Record.from_bytes(Path(folder, "record.npz").read_bytes())
    return record, load_settings(environment_layer(), changes)


def _film(record: Record, settings: Settings) -> tuple[float, float]:
    """Return the CPU milliseconds for each frame, and the process's peak megabytes."""
    process, track, peak, frames = psutil.Process(), find_track(settings), 0, count()
    Scene(track, record.entrants[0].generation, [], settings)  # A race has already loaded it.

    def note_memory() -> None:
        nonlocal peak
        if next(frames) % RATE == 0:  # Asking at every frame would add to the cost.
            peak = max(peak, process.memory_info().rss)

    began = time.process_time()
    Studio(settings).film(record, track, [0], note_memory)
    return 1000 * (time.process_time() - began) / len(record.rows), peak / 1e6


def _plainly(record: Record, settings: Settings) -> float:
    """The same pictures with no overlay, each drawn from scratch and left to PyAV to convert and encode."""
    track, poses = find_track(settings), record.poses[:_BASELINE_FRAMES]
    scene = Scene(track, record.entrants[0].generation, list(map(Prop, record.kinds)), settings)
    chase = list(map(Chase().follow, poses[:, 0], record.rows["status"][:, 0], strict=False))
    began = time.process_time()
    for views in chase, chase, [View.from_above(track)] * len(poses):
        with tempfile.TemporaryFile() as file, av.open(file, "w", "mp4") as container:
            stream = container.add_stream("libx264", RATE, width=SIZE[0], height=SIZE[1])
            for pose, view in zip(poses, views, strict=True):
                container.mux(stream.encode(av.VideoFrame.from_ndarray(scene.picture(pose, view), "rgb24")))
            container.mux(stream.encode())
    return 1000 * (time.process_time() - began) / len(poses)


if __name__ == "__main__":
    show(measure())

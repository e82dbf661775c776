"""The speed of drawing. With --frames, how far our frames are from Gazebo's instead."""

import csv
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from PIL import Image

from benchmarks.gazebo import gazebo
from benchmarks.report import REAL, Figure, show
from simapp.results.chase import Chase
from simapp.settings import environment_layer, load_settings
from simapp.sim.camera.scene import Prop, Scene, View
from simapp.sim.camera.stage import load_stage
from simapp.sim.kit import STEREO_CAMERAS, Kit
from simapp.sim.rules import Status
from simapp.sim.tracks import BUILT_IN, Track, find_track, present_worlds

FRAME_SETS = {"frames": "classic", "frames-objects": "classic", "frames-harmonic": "harmonic"}
# Any of these that SIMAPP_WORLDS holds. The last three are cities.
_WORLDS = ("reinvent_base", "2022_april_open", "penbay_pro", "Austin", "Vegas_track", "Monaco_building")
_RACER = [Prop("racecar")]


def frame_differences(frame_set: str, world: str) -> list[float]:
    """The mean absolute difference in grey level between each of Gazebo's frames and ours."""
    folder = REAL / frame_set / world

    def table(name: str) -> list[dict[str, str]]:
        path = folder / name
        return list(csv.DictReader(path.read_text().splitlines())) if path.exists() else []

    objects = table("objects.csv")
    settings = load_settings(environment_layer(), {"WORLD_NAME": world, "WORLDS": REAL / "bundle"})
    props = [*_RACER, *(Prop(row["model"]) for row in objects)]
    scene = Scene(find_track(settings), FRAME_SETS[frame_set], props, settings)
    differences = []
    for frame in table("poses.csv"):
        poses = np.array([[float(row[key]) for key in ("x", "y", "yaw")] for row in (frame, *objects)])
        grey = np.floor(
            np.asarray(Image.open(folder / frame["file"]).convert("RGB")) @ (0.2989, 0.587, 0.114)
        )
        differences.append(float(abs(scene.observe(poses, 0, Kit())[..., 0] - grey).mean()))
    return differences


def fidelity() -> Iterator[Figure]:
    for frame_set in FRAME_SETS:
        for folder in sorted(path.parent for path in (REAL / frame_set).glob("*/poses.csv")):
            differences, case = frame_differences(frame_set, folder.name), f"{frame_set}, {folder.name}"
            yield Figure(f"{case}: mean", float(np.mean(differences)), "grey levels")
            yield Figure(f"{case}: worst frame", max(differences), "grey levels")
            if frame_set == "frames-harmonic":
                yield Figure(
                    f"{case}: odd frames, not fitted", float(np.mean(differences[1::2])), "grey levels"
                )


def measure() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as cache:
        settings = load_settings(environment_layer(), {"CACHE_DIR": cache})
        present = present_worlds(settings.worlds)
        for name in [*BUILT_IN][::2] + [name for name in _WORLDS if name in present]:
            track = find_track(load_settings(settings.to_mapping(), {"WORLD_NAME": name}))
            yield from _drawing(track, partial(Scene, track, "classic", settings=settings))


def _drawing(track: Track, make: Callable[[list[Prop]], Scene]) -> Iterator[Figure]:
    name, converting = track.name, _cpu_ms(make, [_RACER])
    load_stage.cache_clear()
    yield Figure(
        f"{name}: a scene from the cache", _cpu_ms(make, [_RACER]), "CPU ms", converting, "converting"
    )

    lap = _lap(track)
    alone, bots = make(_RACER), make(_RACER + [Prop("bot_car")] * 3)
    # The bots are 1, 3 and 5 metres ahead.
    gaps = np.round(np.array([0, 1, 3, 5]) / track.facts()["length_m"] * len(lap)).astype(int)
    traffic = lap[(np.arange(len(lap))[:, None] + gaps) % len(lap)]
    for case, scene, kit, poses in (
        ("one camera", alone, Kit(), lap[:, None]),
        ("stereo", alone, Kit(STEREO_CAMERAS), lap[:, None]),
        ("behind three bot cars", bots, Kit(), traffic),
    ):
        scene.observe(poses[0], 0, kit)
        rate = 1000 / _cpu_ms(partial(scene.observe, car=0, kit=kit), poses)
        yield Figure(f"{name}: observe, {case}", rate, "frames/CPU s", *gazebo("reinvent_base"))

    def chase(pose: Any) -> None:
        alone.picture(pose[None], Chase().follow(pose, Status.PREPARE))

    def top(pose: Any, props_only: bool = False) -> None:
        list(alone.patches(pose[None], above, (640, 480), props_only=props_only))

    above, some = View.from_above(track), lap[::5]
    yield Figure(f"{name}: chase picture, 640x480", _cpu_ms(chase, some), "CPU ms")
    over, afresh = _cpu_ms(partial(top, props_only=True), some), _cpu_ms(top, some)
    yield Figure(f"{name}: top picture, only round the car", over, "CPU ms", afresh, "drawn whole")


def _lap(track: Track) -> Any:
    """A thousand poses along the centre line."""
    centre = track.rows[:, 0] + 1j * track.rows[:, 1]
    along = np.r_[0, abs(np.diff(centre)).cumsum()]
    points = np.interp(np.linspace(0, along[-1], 1001), along, centre)
    return np.column_stack([points.real[:-1], points.imag[:-1], np.angle(np.diff(points))])


def _cpu_ms(function: Callable[[Any], object], arguments: Sequence[Any]) -> float:
    start = time.process_time()
    for argument in arguments:
        function(argument)
    return (time.process_time() - start) * 1000 / len(arguments)


if __name__ == "__main__":
    show(fidelity() if "--frames" in sys.argv else measure())

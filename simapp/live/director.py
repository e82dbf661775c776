"""Runs one race at the pace of the clock, passes it its orders, and tells the audience how it stands."""

import base64
import io
import logging
import math
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import asdict
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from simapp.live.broadcast import Broadcast, Radio, Shot
from simapp.racing.race import Race
from simapp.racing.record import ROW, Record
from simapp.results.chase import Chase
from simapp.results.drawing import Outline, centimetres
from simapp.results.laps import Lap, laps_of
from simapp.results.timing import Reading, Sector, graded_sectors
from simapp.sim.camera.scene import Scene, View
from simapp.sim.car import STEP
from simapp.sim.rules import Status
from simapp.sim.world.props import COLOURS

_SIZE, _FOV, _QUALITY, _LAPS_SHOWN = (1280, 720), 1.42, 72, 5
_log = logging.getLogger(__name__)


class _Follower:
    """One car's camera and times, kept up step by step."""

    def __init__(self, sectors: int, event_best: Sequence[float]) -> None:
        self.chase, self.reading, self.status = Chase(), Reading(), Status.PREPARE
        self._sector_count, self._event_best = sectors, event_best
        self._laps: list[Lap] = []
        self._sectors: list[list[Sector]] = []
        self._rows: list[np.void] = []
        self._stage: tuple[int, ...] = ()

    def add(self, row: np.void) -> None:
        self.status, lap = Status(row["status"]), int(row["episode"])
        if self.status is not Status.PARK:
            self._rows = self._rows if lap < len(self._laps) else []
            self._rows.append(row)
            stage = lap, self.status, int(row["progress"] * self._sector_count / 100)
            if stage != self._stage:
                self._laps[lap:] = laps_of(np.array(self._rows, ROW), self._sector_count)
                self._sectors, self._stage = graded_sectors(self._laps, self._event_best), stage
        self.reading = self.reading.after(row, self._laps, self._sectors)

    def state(self) -> dict[str, Any]:
        laps = [
            {
                "lap": number + 1,
                "time_ms": lap.time_ms if lap.complete else None,
                "sectors": self._sectors[number],
            }
            for number, lap in list(enumerate(self._laps))[-_LAPS_SHOWN:]
        ]
        return self.reading._asdict() | {"laps": laps}


class Director:
    """`event_best` holds the best milliseconds so far for each sector."""

    def __init__(self, race: Race, broadcast: Broadcast, event_best: Sequence[float]) -> None:
        self._race, self._broadcast, self._radio = race, broadcast, Radio(len(race.drivers))
        self._followers = [_Follower(race.settings.num_sectors, event_best) for _ in race.drivers]
        simulation = race.simulation
        # The race's own scenes are busy on another thread.
        self._scenes = {
            name: Scene(simulation.track, name, simulation.props, race.settings) for name in simulation.scenes
        }
        self._drawing: Future[None] | None = None

    def run(self, check: Callable[[], None]) -> Record:
        race, broadcast, track = self._race, self._broadcast, self._race.simulation.track
        broadcast.radio = self._radio
        broadcast.update(
            track={"name": track.name, **Outline.of(track.rows)._asdict()},
            laps=race.settings.number_of_trials,
            sectors=race.settings.num_sectors,
        )
        due = time.monotonic()

        def each_step(_: Race) -> None:
            nonlocal due
            check()
            self._show(artist)
            # After a stall, the race goes on at its usual pace rather than rushing to catch up.
            due = max(due + STEP, time.monotonic())
            time.sleep(max(due - time.monotonic(), 0))
            for order in self._radio.take():
                race.steer(order.car, order.topic, order.payload)
                order.acted.set_result(len(race.rows))

        try:
            with ThreadPoolExecutor(1, "live") as artist:
                record = race.run(each_step)
                self._drawing = None  # The last picture must not be skipped.
                self._show(artist)
            return record
        finally:
            broadcast.radio = None
            self._radio.close()
            broadcast.update(race=None, countdown=0)

    def _show(self, artist: ThreadPoolExecutor) -> None:
        """Note the latest step, and have it drawn unless the one before still is."""
        race, simulation = self._race, self._race.simulation
        poses = simulation.judged_poses if race.rows else simulation.course.poses.copy()
        for follower, row in zip(self._followers, np.array(race.rows[-1:], ROW).ravel(), strict=False):
            follower.add(row)
        views = [
            one.chase.follow(pose, one.status) for one, pose in zip(self._followers, poses, strict=False)
        ]
        if self._drawing and not self._drawing.done():
            return
        cars = [
            {"alias": driver.alias, "paint": COLOURS[driver.colour], **asdict(control), **follower.state()}
            for driver, control, follower in zip(race.drivers, race.controls, self._followers, strict=True)
        ]
        state = {
            "race": self._radio.race_id,
            "countdown": math.ceil(race.steps_to_start * STEP - 1e-9),
            "cars": cars,
            "bodies": [centimetres(at).tolist() if np.isfinite(at).all() else None for at in poses[:, :2]],
        }
        self._drawing = artist.submit(self._draw, state, poses, views, simulation.look_seed)

    def _draw(
        self, state: dict[str, Any], poses: NDArray[np.float64], views: list[View], look: int | None
    ) -> None:
        simulation, shots = self._race.simulation, {}
        try:
            for car in {0, *self._broadcast.viewers.copy().values()} & set(range(len(views))):
                scene = self._scenes[simulation.generations[car]]
                scene.randomise(look)
                camera = ""
                if np.isfinite(poses[car]).all():
                    seen = _jpeg(scene.observe(poses, car, simulation.kits[car])[..., 0], 85)
                    camera = f"data:image/jpeg;base64,{base64.b64encode(seen).decode()}"
                shots[car] = Shot(_jpeg(scene.picture(poses, views[car]._replace(fov=_FOV), _SIZE)), camera)
        except Exception:  # noqa: BLE001 (the times are still worth showing)
            _log.exception("A live picture could not be drawn.")
        self._broadcast.update(shots, **state)


def _jpeg(picture: NDArray[np.uint8], quality: int = _QUALITY) -> bytes:
    file = io.BytesIO()
    Image.fromarray(picture).save(file, "JPEG", quality=quality)
    return file.getvalue()

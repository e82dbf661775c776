"""Films a record: H.264 in MP4, with one frame for each step."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import repeat
from pathlib import Path

import av
import numpy as np

from simapp.racing.record import Record
from simapp.results.chase import Chase
from simapp.results.frames import Pixels, blank, paint, to_yuv
from simapp.results.overlay import Overlay
from simapp.settings import Settings
from simapp.sim.camera.scene import Prop, Scene, View
from simapp.sim.car import STEP
from simapp.sim.tracks import Track

SIZE, RATE = (640, 480), round(1 / STEP)
_BATCH = 8  # Drawing and encoding take turns this seldom, since each pushes the other out of the cache.
# A fixed quantiser spares the encoder its rate control, and deblocking hides what that would have.
_ENCODER = {
    "preset": "ultrafast",
    "tune": "zerolatency",
    "g": str(10 * RATE),
    "x264-params": "deblock=1:colormatrix=smpte170m",
}


class Film:
    """The videos of one race. `check` is called at every frame, and may raise."""

    def __init__(self, record: Record, track: Track, settings: Settings, check: Callable[[], None]) -> None:
        self._record, self._track, self._settings, self._check = record, track, settings, check

    def chase(self, car: int, plain: Path, overlaid: Path) -> None:
        overlay = Overlay(self._record, car)
        with _encoder(plain) as write_plain, _encoder(overlaid) as write_overlaid:
            for step, frame in enumerate(self._frames(car, self._chase_views(car))):
                write_plain(frame)
                frame = frame.copy()
                overlay.draw(frame, step)
                write_overlaid(frame)

    def from_above(self, path: Path) -> None:
        view = View.from_above(self._track, SIZE)
        # Little moves here, so a finer quantiser is cheap, and it leaves no trail behind the cars.
        with _encoder(path, quantiser=20) as write:
            for frame in self._frames(0, repeat(view), fixed=True):
                write(frame)

    def _chase_views(self, car: int) -> Iterator[View]:
        statuses = self._record.rows["status"][:, car].tolist()
        return map(Chase().follow, self._record.poses[:, car], statuses, strict=False)

    def _frames(self, car: int, views: Iterable[View], fixed: bool = False) -> Iterator[Pixels]:
        """Yield each step in a car's own look. A picture is drawn only if something in it has changed."""
        record = self._record
        props = [
            Prop(kind, entrant.colour) for kind, entrant in zip(record.kinds, record.entrants, strict=False)
        ]
        props += map(Prop, record.kinds[len(props) :])
        scene = Scene(self._track, record.entrants[car].generation, props, self._settings)
        look = shown = background = None
        for poses, seed, view in zip(record.poses, record.look_seeds, views, strict=False):
            self._check()
            if seed != look:
                scene.randomise(None if (look := seed) < 0 else int(seed))
                background = to_yuv(scene.picture(poses * np.nan, view, SIZE)) if fixed else None
            if shown != (shown := (poses.tobytes(), seed, view)):
                frame = blank(*SIZE) if background is None else background.copy()
                for patch in scene.patches(poses, view, SIZE, props_only=fixed):
                    paint(frame, *patch)
            yield frame


@contextmanager
def _encoder(path: Path, quantiser: int = 31) -> Iterator[Callable[[Pixels], None]]:
    """Yield the function that takes a frame, which must not change afterwards.

    It stays on the caller's thread, since frames that cross to another core cost a fifth more CPU time.
    """
    # With its index at the front, a video starts to play before it has all arrived.
    with av.open(str(path), "w", "mp4", options={"movflags": "faststart"}) as container:
        stream = container.add_stream("libx264", RATE, _ENCODER | {"qp": str(quantiser)})
        assert isinstance(stream, av.VideoStream)
        stream.cctx.width, stream.cctx.height = SIZE
        stream.cctx.thread_count = 1
        batch: list[Pixels] = []

        def encode() -> None:
            for frame in batch:
                container.mux(stream.encode(av.VideoFrame.from_numpy_buffer(frame, "yuv420p")))
            batch.clear()

        def write(frame: Pixels) -> None:
            batch.append(frame)
            if len(batch) == _BATCH:
                encode()

        yield write
        encode()
        container.mux(stream.encode(None))  # which flushes the encoder

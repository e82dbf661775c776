"""A race's videos, under upstream's keys: filmed as it ends, or later from its stored record."""

import json
import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from simapp.cloud.claims import Claim
from simapp.cloud.storage import Storage
from simapp.errors import UserError
from simapp.locations import Location
from simapp.racing.record import Record
from simapp.results.leaderboard import failure
from simapp.results.stored import CHASE, PIP, RECORD, TOP, StoredResult, stored_results
from simapp.settings import Settings
from simapp.sim.tracks import Track, find_track
from simapp.worker.handler import Job, Outcome
from simapp.worker.places import CLAIM, RESULT
from simapp.worker.publish import CLAIM_SECONDS, CLAIM_WAIT_SECONDS, Parcel, describe, look_at

# A worker uploads bytes while the next racer races, but must wait for a file. Only long videos stay files.
_MAX_HELD_BYTES = 8 << 20
type Videos = dict[str, bytes | Path]


class Studio:
    """Films one race after another. A file that it returns lasts until the next race is filmed."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._clear: Callable[[], object] = lambda: None

    @property
    def enabled(self) -> bool:
        settings = self._settings
        return settings.video and (settings.camera_main_enable or settings.camera_sub_enable)

    def film(
        self, record: Record, track: Track, cars: Sequence[int], check: Callable[[], None] = lambda: None
    ) -> dict[int, Videos]:
        """Return the videos of each of `cars`, by key. They share the view from above."""
        from simapp.results.video import Film

        self._clear()
        folder = Path(tempfile.mkdtemp(prefix="simapp-video-"))
        self._clear = weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        film, shared = Film(record, track, self._settings, check), {}
        if self._settings.camera_sub_enable:
            film.from_above(folder / "top.mp4")
            shared[TOP] = _held(folder / "top.mp4")
        videos = {car: dict(shared) for car in cars}
        for car in cars if self._settings.camera_main_enable else ():
            plain, overlaid = folder / f"chase-{car}.mp4", folder / f"pip-{car}.mp4"
            film.chase(car, plain, overlaid)
            videos[car] |= {PIP: _held(overlaid), CHASE: _held(plain)}
        if not any(folder.iterdir()):
            self._clear()
        return videos


def film_stored(location: Location, settings: Settings) -> Iterator[Location]:
    """Film every race under `location`, and yield where each video is. One that fails stops no other."""
    storage, studio = Storage(settings), Studio(replace(settings, video=True))
    if not studio.enabled:
        raise UserError("CAMERA_MAIN_ENABLE and CAMERA_SUB_ENABLE are both false. Turn one on.")
    results = stored_results(storage, location)
    raced = [result for result in results if "error" not in result.document]
    problems = [] if raced else [f"{results[0].folder} has no race to film. {failure(results[0].document)}"]
    for result in raced:
        try:
            record = Record.from_bytes(result.record(storage), str(result.folder / RECORD))
            track, car = Track(record.track, record.route), result.document.get("car", 0)
            if record.official:
                track = find_track(replace(settings, world_name=track.name, track_direction_clockwise=None))
            files = {
                result.folder / key: video for key, video in studio.film(record, track, [car])[car].items()
            }
            _add_outputs(storage, result, files)
            yield from files
        except UserError as error:
            problems.append(str(error))
    if problems:
        raise UserError("\n".join(dict.fromkeys(problems)))


def _add_outputs(storage: Storage, result: StoredResult, files: dict[Location, bytes | Path]) -> None:
    """At every moment, each file that result.json lists has the digest that it gives."""
    added = describe(Job("", (), storage), Parcel("", None, Outcome(files)))["outputs"]
    kept = [output for output in result.outputs if output["location"] not in map(str, files)]
    document = {name: value for name, value in result.document.items() if name != "video_error"}
    with Claim(storage, result.folder / CLAIM, seconds=CLAIM_SECONDS, wait=CLAIM_WAIT_SECONDS) as claim:

        def list_outputs(outputs: list[Any]) -> None:
            content = json.dumps(document | {"outputs": outputs}, indent=2).encode()
            storage.write(result.folder / RESULT, content, guard=claim.check)

        if look_at(storage, result.folder).result["message_id"] != document["message_id"]:
            raise UserError(f"{result.folder} got a new result while it was being filmed. Film it again.")
        list_outputs(kept)
        for place, video in files.items():
            storage.write(place, video, guard=claim.check)
        list_outputs(kept + added)


def _held(path: Path) -> bytes | Path:
    if path.stat().st_size > _MAX_HELD_BYTES:
        return path
    content = path.read_bytes()
    path.unlink()
    return content

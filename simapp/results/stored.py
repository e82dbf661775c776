"""Finds the results under a folder or prefix, and their files, even where the whole has been copied."""

import hashlib
import posixpath
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from simapp.cloud.faults import PassingFault, WorkerFault
from simapp.cloud.storage import Storage
from simapp.errors import GenericNonFatalException, UserError
from simapp.locations import Location
from simapp.resources import schema
from simapp.validation import parse_json, validate_json_input
from simapp.worker.places import RESULT

RECORD = "record.npz"
PIP, CHASE, TOP = (f"camera-{name}/0-video.mp4" for name in ("pip", "45degree", "topview"))
MAX_RESULT_BYTES, MAX_RECORD_BYTES = 16 << 20, 1 << 28
_SECOND_DOWNLOAD = re.compile(r"result( ?\(\d+\)|[ -]\d+)\.json")  # as browsers name it


@dataclass(frozen=True)
class StoredResult:
    """`outputs` are those of the document, each at the place where it is now."""

    folder: Location
    document: dict[str, Any]
    outputs: list[dict[str, Any]]

    @property
    def video(self) -> str | None:
        """The location of the video that shows the most."""
        places = [output["location"] for output in reversed(self.outputs)]
        return next((place for key in (PIP, CHASE, TOP) for place in places if place.endswith(key)), None)

    def record(self, storage: Storage) -> bytes:
        """Return record.npz, once it is known to be of this result's race."""
        content = storage.read(self.folder / RECORD, limit=MAX_RECORD_BYTES)
        if hashlib.sha256(content).hexdigest() not in (output["sha256"] for output in self.outputs):
            raise UserError(
                f"{self.folder / RECORD} is not the record of the {RESULT} beside it. Race again."
            )
        return content


def stored_results(storage: Storage, location: Location) -> list[StoredResult]:
    """Return every result at any depth. One that cannot be read comes back as a failed racer."""
    location = location.parent if location.name in (RESULT, RECORD) else location
    files = [entry.location for entry in storage.list(location)]
    folders, present = [file.parent for file in files if file.name == RESULT], set(map(str, files))
    copies = [
        _unread(file, f"{file} was not read. Put it in a folder of its own, as {RESULT}.")
        for file in files
        if _SECOND_DOWNLOAD.fullmatch(file.name)
    ]
    if not folders and not copies:
        raise UserError(
            f"There is no {RESULT} under {location}. Give the place that a race's outputs went to."
        )

    def read(folder: Location) -> StoredResult:
        try:
            content = storage.read(folder / RESULT, limit=MAX_RESULT_BYTES)
            if isinstance(fields := parse_json(content), dict) and not fields.keys() & {"laps", "error"}:
                return _unread(folder, f"{folder / RESULT} has no laps to rank.")
            document = validate_json_input(content, schema("result"))
        except PassingFault, WorkerFault:
            raise
        except GenericNonFatalException as error:
            return _unread(folder, f"{folder / RESULT} cannot be read. {error}")
        return StoredResult(folder, document, _relocated(document["outputs"], folder, present))

    with ThreadPoolExecutor(8) as pool:
        return [*pool.map(read, folders), *copies]


def _unread(folder: Location, why: str) -> StoredResult:
    return StoredResult(folder, {"racer": folder.name, "error": {"code": "400", "message": why}}, [])


def _relocated(outputs: list[dict[str, Any]], folder: Location, present: set[str]) -> list[dict[str, Any]]:
    """The record was written beside its result, so its listed place tells how far everything has moved."""
    places = [output["location"] for output in outputs]
    origin = next((posixpath.dirname(place) for place in places if place.endswith(f"/{RECORD}")), str(folder))
    moved = []
    for output, place in zip(outputs, places, strict=True):
        key = posixpath.normpath(posixpath.join(folder.key, posixpath.relpath(f"/{place}", f"/{origin}")))
        here = str(Location(folder.bucket, key))
        moved.append(output | {"location": here} if here in present else output)
    return moved

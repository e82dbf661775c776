"""The one way in which outputs are stored: whoever sees a status sees whole outputs of that same race."""

import hashlib
import json
import logging
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from simapp import __version__
from simapp.cloud.claims import Claim
from simapp.cloud.faults import Forbidden, NotFound
from simapp.cloud.storage import Storage
from simapp.errors import NON_FATAL_LINE, USER_ERROR_CODE, GenericNonFatalException, UserError
from simapp.locations import Location
from simapp.messages import Racer
from simapp.worker.handler import Job, Outcome
from simapp.worker.places import (
    CLAIM,
    RESULT,
    STATUS,
    check_racer,
    model_folder_of,
    output_places,
    usual_outputs,
)

CLAIM_SECONDS, CLAIM_WAIT_SECONDS = 12, 60
_MAX_RESULT_BYTES, _REMEMBERED_IDS = 16 << 20, 20
type Document = dict[str, Any]
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Parcel:
    """All that is stored for one racer. Without `racer`, only a result and a status are touched."""

    alias: str
    status: Location | None
    outcome: Outcome
    racer: Racer | None = None

    @classmethod
    def of(cls, racer: Racer, outcome: Outcome) -> Parcel:
        return cls(racer.alias, racer.status, outcome, racer)


@dataclass(frozen=True)
class Stored:
    """What lies at a status prefix now. `status` is None if the role may not look."""

    status: bool | None
    result: Document

    @property
    def message_ids(self) -> list[str]:
        """The messages whose results have been whole here, oldest first."""
        earlier = self.result.get("supersedes")
        ids = [*(earlier if isinstance(earlier, list) else []), self.status and self.result.get("message_id")]
        return [found for found in ids if isinstance(found, str)][-_REMEMBERED_IDS:]


def publish(job: Job, outcomes: Sequence[Outcome]) -> list[Document]:
    """Store one outcome for each racer, and return their result documents.

    An output that the store refuses raises UserError, after the racer's status has said so.
    """
    parcels = [Parcel.of(*pair) for pair in zip(job.racers, outcomes, strict=True)]
    for racer in job.racers:
        check_racer(racer, job.racers, (), job.storage)
    documents = [store(job, parcel) for parcel in parcels]
    for outcome, document in zip(outcomes, documents, strict=True):
        if "error" in document and not outcome.error:
            raise UserError(document["error"]["message"], fault_code=23)
    return documents


def store(job: Job, parcel: Parcel, *, once: bool = False) -> Document:
    """Store one racer's outputs. A UserError means that its status could not be written.

    With `once`, a whole result that is already there under the job's id is left alone.
    """
    storage, prefix = job.storage, parcel.status
    with job.span("upload", bytes=0) as fields:
        if prefix is None:
            return describe(job, _write_outputs(storage, parcel, [], job.check, fields))

        def wait(seconds: float) -> None:
            job.check()
            time.sleep(seconds)

        with Claim(
            storage, prefix / CLAIM, seconds=CLAIM_SECONDS, wait=CLAIM_WAIT_SECONDS, sleep=wait
        ) as claim:

            def guard() -> None:
                job.check()
                claim.check()

            before = look_at(storage, prefix)
            if once and job.id in before.message_ids:
                return before.result if before.result["message_id"] == job.id else describe(job, parcel)
            if before.status is not False:
                # A role that may neither look nor delete can only overwrite.
                with suppress(*(() if before.status else (Forbidden,))):
                    storage.delete(prefix / STATUS, guard=guard)

            stale = _stale(job, parcel, before)
            try:
                parcel = _write_outputs(storage, parcel, stale, guard, fields)
            except UserError as error:
                _side_by_side([partial(_remove, storage, place, guard) for place in parcel.outcome.files])
                parcel = replace(parcel, outcome=Outcome(error=parcel.outcome.error or error))
            document = describe(job, parcel)
            if once and before.message_ids:
                document["supersedes"] = before.message_ids
            storage.write(prefix / RESULT, json.dumps(document, indent=2).encode(), guard=guard)
            storage.write(prefix / STATUS, status_body(parcel.outcome.error), guard=guard)
            return document


def look_at(storage: Storage, prefix: Location) -> Stored:
    def status() -> bool | None:
        try:
            storage.read_range(prefix / STATUS, 0, 1)
        except NotFound:
            return False
        except UserError:
            return None
        return True

    def result() -> Any:
        with suppress(UserError, ValueError, RecursionError):
            return json.loads(storage.read(prefix / RESULT, limit=_MAX_RESULT_BYTES))

    found, document = _side_by_side([status, result])
    return Stored(found, {"message_id": None} | (document if isinstance(document, dict) else {}))


def status_body(error: GenericNonFatalException | None) -> bytes:
    """Return upstream's .race_status, whose code is a number on success and text on failure."""
    if error is None:
        return b'{"statusCode": 200}'
    body = {"statusCode": error.error_code, "errorName": error.error_name, "errorDetails": str(error)}
    return json.dumps(body).encode()


def describe(job: Job, parcel: Parcel) -> Document:
    """Return a racer's result.json."""
    document = {
        **parcel.outcome.result,
        "format": 1,
        "racer": parcel.alias,
        "message_id": job.id,
        "simapp_version": __version__,
        "outputs": [
            {"location": str(location), "sha256": _digest(content), "bytes": _size(content)}
            for location, content in parcel.outcome.files.items()
        ],
    }
    if error := parcel.outcome.error:
        document["error"] = {"code": error.error_code, "name": error.error_name, "message": str(error)}
    return document


def _stale(job: Job, parcel: Parcel, before: Stored) -> list[Location]:
    """Return the files of an earlier race that this one will not overwrite."""
    if parcel.racer is None:
        return []
    candidates = usual_outputs(parcel.racer)
    places, models = output_places(parcel.racer), [racer.model for racer in job.racers]
    # Anyone who can write the old result chooses what it lists, so only this racer's own places count.
    with suppress(LookupError, TypeError, ValueError, UserError):
        for old in (Location.parse(output["location"]) for output in before.result["outputs"][:100]):
            mine = any(place.contains(old) for place in places) and ".." not in old.key.split("/")
            if mine and not model_folder_of(old, models, job.storage):
                candidates.append(old)
    others = [racer for racer in job.racers if racer != parcel.racer]
    kept = [*parcel.outcome.files, *(location for racer in others for location in usual_outputs(racer))]
    plain = partial(replace, kms_key_arn=None)
    return list(set(map(plain, candidates)) - set(map(plain, kept)))


def _write_outputs(
    storage: Storage, parcel: Parcel, stale: Iterable[Location], guard: Callable[[], None], span: Document
) -> Parcel:
    """Return the parcel as it was stored. A video that is refused costs the racer only that video."""
    files, result = dict(parcel.outcome.files), dict(parcel.outcome.result)

    def write(location: Location, content: bytes | Path) -> None:
        try:
            storage.write(location, content, guard=guard)
        except UserError as error:
            if not location.key.endswith(".mp4"):
                raise
            del files[location]
            result["video_error"] = str(error)
            _remove(storage, location, guard)

    writes = [partial(write, *file) for file in files.items()]
    _side_by_side([*writes, *(partial(_remove, storage, location, guard) for location in stale)])
    if len(files) < len(writes):
        _log.error(NON_FATAL_LINE, USER_ERROR_CODE, result["video_error"])
    span["bytes"] = sum(map(_size, files.values()))
    return replace(parcel, outcome=replace(parcel.outcome, files=files, result=result))


def _remove(storage: Storage, location: Location, guard: Callable[[], None]) -> None:
    # Where the role may not delete, result.json still tells which files are this race's.
    with suppress(UserError):
        storage.delete(location, guard=guard)


def _side_by_side[T](calls: Sequence[Callable[[], T]]) -> list[T]:
    """Make the calls at once. All have ended before this returns or raises."""
    with ThreadPoolExecutor(8) as pool:
        return [future.result() for future in [pool.submit(call) for call in calls]]


def _size(content: bytes | Path) -> int:
    return content.stat().st_size if isinstance(content, Path) else len(content)


def _digest(content: bytes | Path) -> str:
    if not isinstance(content, Path):
        return hashlib.sha256(content).hexdigest()
    with content.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()

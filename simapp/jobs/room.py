"""Whether a race's files may go where the user has asked, found out before it is run."""

import logging
from contextlib import suppress

from simapp.cloud.folder import check_folder
from simapp.cloud.storage import Storage
from simapp.errors import UserError
from simapp.locations import Location
from simapp.messages import Racer
from simapp.results.stored import RECORD
from simapp.worker.handler import Job
from simapp.worker.places import CLAIM, RESULT, STATUS, check_racer, usual_outputs
from simapp.worker.publish import look_at

_log = logging.getLogger(__name__)


def check_room(job: Job, racer: Racer) -> None:
    """An earlier race can be run again, so it is replaced. Files from anywhere else are not."""
    assert racer.status
    check_folder(folder := racer.status)
    check_racer(racer, job.racers, (), job.storage)
    if any(_exists(job.storage, folder / name) for name in (STATUS, CLAIM, RECORD)):
        earlier = look_at(job.storage, folder).result
        if "laps" in earlier and earlier.get("racer") != racer.alias:
            _log.warning("This race replaces that of %r in %s.", earlier.get("racer"), folder)
        return
    for place in folder / RESULT, *usual_outputs(racer):
        if _exists(job.storage, place):
            raise UserError(f"{place} is not from simapp, and would be lost. Choose another --out.")


def _exists(storage: Storage, place: Location) -> bool:
    with suppress(UserError):
        return bool(storage.read_range(place, 0, 1))
    return False

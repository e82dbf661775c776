"""An event's best_sector_time.json, which all of its workers keep together."""

import json
import logging
from collections.abc import Sequence
from contextlib import suppress

from simapp.cloud.faults import Changed, NotFound
from simapp.cloud.storage import Storage
from simapp.errors import UserError
from simapp.locations import Location
from simapp.results.laps import Lap
from simapp.results.metrics import BEST_SECTORS_FILE, best_sector_times

_TRIES, _MAX_BYTES = 20, 1 << 16
_log = logging.getLogger(__name__)


def update_event_sectors(storage: Storage, event: Location, laps: Sequence[Lap], sectors: int) -> None:
    """Merge in a racer's sector times. As upstream, a file that cannot be used costs no racer its result."""
    location = event / BEST_SECTORS_FILE
    try:
        for _ in range(_TRIES):
            stored, etag = {}, None
            with suppress(NotFound):
                version = storage.read_version(location, limit=_MAX_BYTES)
                stored, etag = dict(json.loads(version.data)), version.etag
            with suppress(Changed, NotFound):
                if (best := best_sector_times(laps, sectors, stored)) != stored:
                    storage.swap(location, json.dumps(best).encode(), etag=etag)
                return
        _log.warning("%s was not updated: it could not be replaced in %d tries.", location, _TRIES)
    except (UserError, ValueError, TypeError) as error:
        _log.warning("%s was not updated: %s", location, error)

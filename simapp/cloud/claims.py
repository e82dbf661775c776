"""An expiring claim, by which one writer at a time owns a prefix or a folder."""

import json
import threading
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from typing import Self

from simapp.cloud.faults import Changed, NotFound, PassingFault
from simapp.cloud.storage import Storage
from simapp.errors import GenericNonFatalException, UserError
from simapp.locations import Location

_MAX_BYTES = 4096


class ClaimHeld(PassingFault):
    """Someone else held the claim for as long as the caller would wait."""


class ClaimLost(PassingFault):
    """The claim ran out and someone else took it."""


class Claim:
    """Holds the small object at `location` inside a `with` block, renewing it from a thread.

    A holder that dies keeps others out for `seconds`, by the store's clock. Entering waits up to `wait`
    seconds for another holder, by calling `sleep`. Give `check` as the guard of each write.
    """

    def __init__(
        self,
        storage: Storage,
        location: Location,
        *,
        seconds: float = 20,
        wait: float = 0,
        sleep: Callable[[float], None] = time.sleep,
    ) -> None:
        self._storage, self._location = storage, location
        self._seconds, self._wait, self._sleep = seconds, wait, sleep
        self._holder = uuid.uuid4().hex
        self._etag: str | None = None
        self._safe_until = 0.0
        self._lock, self._released = threading.RLock(), threading.Event()

    def __enter__(self) -> Self:
        deadline, pause = time.monotonic() + self._wait, 0.02
        while not self._take():
            if time.monotonic() >= deadline:
                raise ClaimHeld(
                    f"Another writer still holds {self._location} after {self._wait:g} s. "
                    f"If it has died, its claim ends within about {self._seconds:g} s."
                )
            self._sleep(pause := min(2 * pause, 1))
        threading.Thread(target=self._keep, name="claim", daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._released.set()
        # A claim that cannot be given up runs out by itself.
        with self._lock, suppress(GenericNonFatalException):
            try:
                self._storage.delete(self._location, etag=self._etag)
            except UserError:  # The role may write but not delete.
                self._storage.swap(self._location, b"{}", etag=self._etag)

    def check(self) -> None:
        """Raise ClaimLost unless the claim is still ours. It costs nothing while renewals succeed."""
        if time.monotonic() > self._safe_until:
            self._renew()

    def _take(self) -> bool:
        with suppress(Changed):
            self._write(None)
            return True
        with suppress(Changed, NotFound):
            holder, etag, expired = self._read()
            if expired or holder == self._holder:  # A retried write can lose to its own first try.
                self._write(etag)
                return True
        return False

    def _renew(self) -> None:
        with self._lock, suppress(Changed, NotFound):
            # Some servers let a conditional write create a missing key, so a lapsed holder looks first.
            if time.monotonic() < self._safe_until:
                with suppress(Changed):
                    return self._write(self._etag)
            while (found := self._read())[0] == self._holder:
                with suppress(Changed):
                    return self._write(found[1])
        self._safe_until = 0
        raise ClaimLost(f"The claim {self._location} ran out, and another writer took it.")

    def _keep(self) -> None:
        # Whatever ends the renewals, `check` meets it again in the holder's own thread.
        with suppress(BaseException):
            while not self._released.wait(self._seconds / 4):
                with self._lock:
                    try:
                        if not self._released.is_set():
                            self._renew()
                    except ClaimLost:
                        return
                    except PassingFault:
                        continue

    def _write(self, etag: str | None) -> None:
        started = time.monotonic()
        # The nonce gives each renewal a tag of its own.
        body = {"holder": self._holder, "seconds": self._seconds, "nonce": uuid.uuid4().hex}
        self._etag = self._storage.swap(self._location, json.dumps(body).encode(), etag=etag)
        # The last quarter is left for writes that are already on their way.
        self._safe_until = started + 0.75 * self._seconds

    def _read(self) -> tuple[str | None, str, bool]:
        """Return the holder, the tag, and whether the claim has run out."""
        version = self._storage.read_version(self._location, limit=_MAX_BYTES)
        try:
            body = json.loads(version.data)
            return body["holder"], version.etag, version.age > body["seconds"]
        except ValueError, LookupError, TypeError, RecursionError:
            return None, version.etag, True

"""Evidence on whether a failure is the message's own."""

from contextlib import suppress
from hashlib import sha256

from simapp.cloud.faults import WorkerFault
from simapp.cloud.queue import Message
from simapp.cloud.storage import Storage
from simapp.errors import UserError
from simapp.locations import Location

REFUSALS_IN_A_ROW = 3


class Tries:
    """Counts the redeliveries on which a message failed or killed its process, beside its status.

    SQS's own count cannot serve: it also rises with lost replies, outages and shutdowns. A try is noted
    before it starts and struck out if it is called off, so one that dies stays counted. First
    deliveries, which are nearly all, cost no request.
    """

    def __init__(self, storage: Storage, message: Message, status: Location) -> None:
        self._storage, self._message = storage, message
        self._location = status / f".race_tries-{sha256(message.id.encode()).hexdigest()[:16]}"
        self._noted = False
        self.earlier = 0

    def load(self) -> None:
        if self._message.deliveries > 1:
            with suppress(UserError):
                self.earlier = len(self._storage.read(self._location, limit=10_000))

    def begin(self) -> None:
        if self._message.deliveries > 1:
            self._noted = True
            try:
                self._storage.write(self._location, b"x" * (self.earlier + 1))
            except UserError:  # No status can be written there either, so SQS's count must do.
                self.earlier = self._message.deliveries - 2

    def call_off(self) -> None:
        if self._noted:
            with suppress(UserError):
                self._storage.write(self._location, b"x" * self.earlier)

    def forget(self) -> None:
        if self._message.deliveries > 1:
            with suppress(UserError):
                self._storage.delete(self._location)


class Access:
    """Tells one status prefix that is closed to the worker from a role that is refused everywhere."""

    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._last_written: Location | None = None
        self._refused: set[str] = set()

    def worked(self, status: Location) -> None:
        self._last_written, self._refused = status, set()

    def works_elsewhere(self, message: Message, refusal: UserError) -> bool:
        """Raises WorkerFault once several messages in a row are refused, and nothing else can be written."""
        if self._last_written:
            with suppress(UserError):
                self._storage.write(probe := self._last_written / ".race_probe", b"")
                with suppress(UserError):
                    self._storage.delete(probe)
                return True
        self._refused.add(message.id)
        if len(self._refused) >= REFUSALS_IN_A_ROW:
            raise WorkerFault(f"This worker can write no racer's status. The last refusal: {refusal}")
        return False

"""What becomes of one message, from its receipt until it is deleted or handed back."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

from simapp.cloud.faults import Changed, NotFound, PassingFault, WorkerFault
from simapp.cloud.folder import machine_fault
from simapp.cloud.queue import Message, Queue, Redrive
from simapp.cloud.storage import Storage
from simapp.errors import NON_FATAL_LINE, GenericNonFatalException, UserError
from simapp.locations import Location
from simapp.logs import log_fields
from simapp.messages import parse_racers, readable_statuses
from simapp.settings import Settings
from simapp.worker.blame import Access, Tries
from simapp.worker.handler import Abandoned, Handler, Job, Outcome
from simapp.worker.lease import Lease
from simapp.worker.places import check_output, check_racer
from simapp.worker.publish import Document, Parcel, describe, look_at, store
from simapp.worker.pulse import Pulse
from simapp.worker.spans import Span

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Settled:
    """A message that has left the queue for good, with the result of each racer that could be made out.

    `answered`: its statuses are written. `duplicate`: they already were. `kept`: it is in the
    dead-letter queue or the log, for `reason`.
    """

    message_id: str
    fate: Literal["answered", "duplicate", "kept"]
    results: tuple[Document, ...]
    reason: str = ""


@dataclass(frozen=True)
class Services:
    """What all the deliveries of one worker share."""

    settings: Settings
    queue: Queue
    redrive: Redrive | None
    storage: Storage
    access: Access
    pulse: Pulse
    on_span: Callable[[Span], None]


class _Undecided(Exception):
    """A status was refused, and it is too early to say whose fault that is."""


class Delivery:
    """Call `race`, then `settle`. Each deals with every failure but a WorkerFault."""

    def __init__(self, message: Message, services: Services) -> None:
        self._message, self._services = message, services
        with log_fields(racer_id=message.id):
            self._lease = Lease(services.queue, message, services.settings.visibility_timeout, services.pulse)
        self.job = Job(message.id, (), services.storage, self._lease.check, services.on_span)
        self._wait_out = partial(services.pulse.wait_out, check=self._lease.check)
        self._tries: Tries | None = None
        self._parcels: list[Parcel] = []
        self._stored: list[Document] = []
        self._keep_because = ""
        self._handed_back = False

    @property
    def may_settle_later(self) -> bool:
        """Whether the next race may start first.

        Not if the handler might reuse a file. Nor for a redelivery, whose try would count against it if
        the next racer killed the process.
        """
        files = [content for parcel in self._parcels for content in parcel.outcome.files.values()]
        return self._message.deliveries == 1 and all(isinstance(content, bytes) for content in files)

    def race(self, handler: Handler) -> None:
        with self._minding_failures():
            if self._wait_out(self._admit):
                self._parcels = self._wait_out(partial(self._handle, handler))

    def settle(self) -> Settled | None:
        """Store the results, and only then delete the message. Returns None if it was handed back."""
        for _ in range(2):  # A last try that fails here leaves a 500 to store.
            if not self._handed_back:
                with self._minding_failures():
                    return self._settle()
        self._hand_back("its results cannot be stored", delay=self._services.settings.visibility_timeout)
        return None

    def _admit(self) -> bool:
        """Return whether to race. If not, the answer is ready for `settle`."""
        try:
            racers = parse_racers(self._message.body)
        except GenericNonFatalException as error:
            self._keep_because = str(error)
            self._refuse(readable_statuses(self._message.body), error)
            return False
        self.job = replace(self.job, racers=racers)
        storage, statuses = self.job.storage, {racer.status: racer.alias for racer in racers if racer.status}
        try:
            for racer in racers:
                check_racer(racer, racers, self._services.settings.allowed_locations, storage)
        except UserError as error:
            self._refuse(statuses, error)
            return False

        self._tries = self._tries or Tries(storage, self._message, next(iter(statuses)))
        if self._message.deliveries > 1:
            found = [look_at(storage, status) for status in statuses]
            if all(self.job.id in stored.message_ids for stored in found):
                self._stored = [stored.result for stored in found]
                return False
        self._wait_out(self._tries.load)
        self._wait_out(self._tries.begin)
        if self._tries.earlier and self._out_of_tries(self._tries.earlier, self._message.deliveries - 1):
            self._give_up("The process racing it died or stopped answering each time.")
            return False
        return True

    def _handle(self, handler: Handler) -> list[Parcel]:
        self.job.check()
        try:
            outcomes = handler(self.job)
        except GenericNonFatalException as error:
            outcomes = [Outcome(error=error)] * len(self.job.racers)
        for failure in (outcome.error for outcome in outcomes if outcome.error):
            if isinstance(failure, PassingFault | WorkerFault | Changed):
                raise failure
        return [Parcel.of(*pair) for pair in zip(self.job.racers, outcomes, strict=True)]

    def _settle(self) -> Settled:
        results = self._stored or [self._wait_out(partial(self._store, parcel)) for parcel in self._parcels]
        if self._keep_because:
            self._wait_out(self._keep)
        if self._tries:
            self._wait_out(self._tries.forget)
        self._wait_out(self._lease.delete)

        if self._stored:
            _log.info("Acknowledged again; its results were already stored.")
            return Settled(self.job.id, "duplicate", tuple(results))
        for result in results:
            if error := result.get("error"):
                _log.error(NON_FATAL_LINE, error["code"], error["message"])
        if not self._keep_because and not any("error" in result for result in results):
            _log.info("Raced; the results are at %s", ", ".join(str(item.status) for item in self._parcels))
        fate: Literal["kept", "answered"] = "kept" if self._keep_because else "answered"
        return Settled(self.job.id, fate, tuple(results), self._keep_because)

    def _store(self, parcel: Parcel) -> Document:
        access, settings = self._services.access, self._services.settings
        assert parcel.status
        in_doubt = False
        try:
            models = [racer.model for racer in self.job.racers]
            check_output(parcel.status, models, settings.allowed_locations, self.job.storage)
            in_doubt = self._message.deliveries < settings.max_deliveries
            document = store(self.job, parcel, once=True)
        except UserError as error:
            # A missing bucket is the message's fault. Any other refusal may be of our role or KMS key.
            if (
                in_doubt
                and not isinstance(error, NotFound)
                and not access.works_elsewhere(self._message, error)
            ):
                raise _Undecided(str(error)) from error
            self._keep_because = self._keep_because or f"Its status cannot be written. {error}"
            return describe(self.job, replace(parcel, outcome=Outcome(error=parcel.outcome.error or error)))
        access.worked(parcel.status)
        return document

    def _keep(self) -> None:
        services, reason = self._services, self._keep_because
        if url := services.settings.dead_letter_queue_url or (services.redrive and services.redrive.url):
            try:
                services.queue.send(self._message.body, to=url, reason=reason)
            except WorkerFault as error:
                _log.error("The dead-letter queue cannot be used. %s", error)
            else:
                _log.error("Moved to the dead-letter queue. %s", reason)
                return
        _log.error("Dropped from the queue. %s The message was: %s", reason, self._message.body)

    def _refuse(self, statuses: dict[Location, str], error: GenericNonFatalException) -> None:
        self._parcels = [Parcel(alias, status, Outcome(error=error)) for status, alias in statuses.items()]

    def _give_up(self, cause: str) -> None:
        self._keep_because = f"Gave up on this racer on delivery {self._message.deliveries}. {cause}"
        outcome = Outcome(error=GenericNonFatalException(self._keep_because))
        self._parcels = [Parcel.of(racer, outcome) for racer in self.job.racers]

    def _out_of_tries(self, counted: int, deliveries: int) -> bool:
        """`counted` tries have failed within `deliveries`. The first delivery is taken to be one more."""
        limit, redrive = self._services.settings.max_deliveries, self._services.redrive
        # After the queue's own last delivery, SQS would move the message away with no status.
        last_chance = redrive is not None and self._message.deliveries >= redrive.max_deliveries
        return last_chance or (deliveries >= limit and counted >= limit - 1)

    @contextmanager
    def _minding_failures(self) -> Iterator[None]:
        deliveries = self._message.deliveries
        aliases = ", ".join(racer.alias for racer in self.job.racers)
        with log_fields(racer_id=self.job.id, **({"racer": aliases} if aliases else {})):
            try:
                yield
            except Abandoned as error:
                self._hand_back(str(error), blameless=True)
            except (PassingFault, _Undecided) as error:
                self._hand_back(str(error), delay=min(deliveries, 60), blameless=True)
            except Exception as error:  # noqa: BLE001 (nothing about one racer may end the loop)
                if fault := error if isinstance(error, WorkerFault) else machine_fault(error):
                    self._hand_back("the worker cannot go on", blameless=True)
                    raise fault from error.__cause__
                _log.exception("The racer failed unexpectedly.")
                counted = self._tries.earlier + (deliveries > 1) if self._tries else deliveries
                if self._out_of_tries(counted, deliveries):
                    self._give_up(f"The last failure: {type(error).__name__}: {error}")
                else:
                    self._hand_back("it will be tried again", delay=min(deliveries - 1, 60))
            except BaseException:
                self._hand_back("the process is ending")
                raise

    def _hand_back(self, why: str, *, delay: int = 0, blameless: bool = False) -> None:
        if self._handed_back:
            return
        self._handed_back = True
        _log.warning("Handing the message back: %s", why)
        with self.job.span("hand_back"):
            if blameless and self._tries:
                with suppress(PassingFault, WorkerFault, Abandoned):
                    self._tries.call_off()
            self._lease.hand_back(delay)

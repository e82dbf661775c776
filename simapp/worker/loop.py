"""The loop: receive a message, hand it to the handler, store what comes back, and go on."""

import logging
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial

from simapp.cloud.faults import PassingFault
from simapp.cloud.queue import Message, NotPermitted, Queue, Redrive
from simapp.cloud.storage import Storage
from simapp.errors import GenericNonFatalException, log_and_exit
from simapp.settings import Settings, environment_layer, load_settings
from simapp.worker.blame import Access
from simapp.worker.delivery import Delivery, Services, Settled
from simapp.worker.handler import Abandoned, Handler, Job
from simapp.worker.pulse import Pulse
from simapp.worker.signals import stop_on_signals
from simapp.worker.spans import Span, timed

__all__ = ["Settled", "Worker"]

# A poll cannot be called off without losing its reply, so its length bounds how long a stop takes.
POLL_SECONDS = 2
GRACE_SECONDS = 3
_log = logging.getLogger(__name__)


class Worker:
    """Races one message at a time, and stores each one's results while the next one races.

    `on_settled` hears of each message that leaves the queue, and `on_span` of each span. Both may be
    called from any thread.
    """

    def __init__(
        self,
        queue_url: str,
        handler: Handler,
        *,
        settings: Settings | None = None,
        until_empty: bool = False,
        on_settled: Callable[[Settled], None] = lambda settled: None,
        on_span: Callable[[Span], None] = lambda span: None,
    ) -> None:
        self._queue_url, self._handler, self._until_empty = queue_url, handler, until_empty
        self._settings = settings or load_settings(environment_layer())
        self._on_settled, self._on_span = on_settled, on_span
        self._pulse, self._polling = Pulse(), False
        self._held: list[Delivery] = []

    @property
    def held(self) -> tuple[Job, ...]:
        """The jobs in hand, oldest first: at most one being stored and one being raced."""
        return tuple(delivery.job for delivery in self._held.copy())

    @property
    def ready(self) -> bool:
        """Whether it has checked its access and is taking work."""
        return self._polling and not self._pulse.stopping and not self._pulse.in_outage

    @property
    def silent_seconds(self) -> float:
        """The time since its last sign of life."""
        return time.monotonic() - self._pulse.last_beat

    def stop(self, grace: float = GRACE_SECONDS) -> None:
        """Take no new work, and hand back whatever is unfinished in `grace` seconds. Safe from any thread."""
        self._pulse.stop(grace)

    def run(self) -> None:
        """Work until stopped, by `stop`, SIGTERM or Ctrl-C. A fault of its own ends in log_and_exit."""
        try:
            with stop_on_signals(self.stop):
                self.serve()
        except GenericNonFatalException as error:
            log_and_exit(str(error), error.exception_type, error.error_code, fault_code=error.fault_code)

    def serve(self) -> None:
        """As `run`, for a host that has its own signal handlers and wants a WorkerFault raised."""
        try:
            with suppress(Abandoned), ThreadPoolExecutor(1, "upload") as uploader:
                services = self._connect()
                self._polling = True
                self._work(services, uploader)
        finally:
            self._polling, self._held = False, []

    def _connect(self) -> Services:
        pulse, settings = self._pulse, self._settings
        # A stop leaves the queue the most time, because handing a message back comes last.
        storage = Storage(settings, sleep=partial(pulse.sleep, overtime=1.5))
        queue = Queue(self._queue_url, settings, sleep=partial(pulse.sleep, overtime=3))
        redrive = pulse.wait_out(partial(self._read_redrive, queue), self._check_running)
        pulse.wait_out(storage.check_credentials, self._check_running)
        return Services(settings, queue, redrive, storage, Access(storage), pulse, self._on_span)

    def _read_redrive(self, queue: Queue) -> Redrive | None:
        try:
            redrive = queue.redrive()
        except NotPermitted as error:
            _log.warning("%s Without it, only DEAD_LETTER_QUEUE_URL can name a dead-letter queue.", error)
            return None
        if redrive and redrive.max_deliveries <= self._settings.max_deliveries:
            _log.warning(
                "The queue's maxReceiveCount is only %d. Outages and restarts use it up too, and SQS then "
                "moves a racer away with no status. Raise it to 100 or more.",
                redrive.max_deliveries,
            )
        return redrive

    def _work(self, services: Services, uploader: ThreadPoolExecutor) -> None:
        upload: Future[None] | None = None
        try:
            while not self._pulse.stopping:
                # Beside an upload it only glances at the queue, so it takes nothing new if that one stalls.
                wait = 0 if upload else 1 if self._until_empty else POLL_SECONDS
                delivery = None
                if message := self._poll(services.queue, wait):
                    self._held.append(delivery := Delivery(message, services))
                    delivery.race(self._handler)
                earlier, upload = upload, None
                try:
                    if earlier:
                        earlier.result()
                finally:
                    upload = uploader.submit(self._settle, delivery) if delivery else None
                if delivery and upload and not delivery.may_settle_later:
                    upload.result()
                    upload = None
                elif not delivery and wait and self._until_empty and self._is_empty(services.queue):
                    return
        finally:
            if upload:
                upload.result()

    def _poll(self, queue: Queue, wait: int) -> Message | None:
        def receive() -> Message | None:
            self._check_running()
            with timed("poll", self._on_span):
                return queue.receive(wait=wait, visibility=self._settings.visibility_timeout)

        with suppress(PassingFault):
            message = self._pulse.wait_out(receive, self._check_running)
            if not (message and self._pulse.stopping):
                return message
            with suppress(GenericNonFatalException):
                queue.hide(message, 0)
        return None

    def _settle(self, delivery: Delivery) -> None:
        try:
            settled = delivery.settle()
        except BaseException:
            self.stop(grace=0)
            raise
        finally:
            self._held.remove(delivery)
        if settled:
            self._on_settled(settled)

    def _is_empty(self, queue: Queue) -> bool:
        """A message that another worker holds may yet come back, so it counts."""
        try:
            backlog = queue.backlog()
        except PassingFault:
            return False
        except NotPermitted:
            return True
        return backlog.waiting + backlog.in_flight == 0

    def _check_running(self) -> None:
        self._pulse.beat()
        if self._pulse.stopping:
            raise Abandoned("the worker is stopping")

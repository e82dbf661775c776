"""A worker's sign of life, and its waits, which all end when it stops."""

import logging
import math
import time
from collections.abc import Callable

import tenacity

from simapp.cloud.faults import PassingFault
from simapp.worker.handler import Abandoned

OUTAGE_SECONDS = 3600
_log = logging.getLogger(__name__)


class Pulse:
    """It takes no lock, so a signal handler may call `stop`."""

    def __init__(self) -> None:
        self.last_beat, self.deadline = time.monotonic(), math.inf
        self.in_outage = False

    @property
    def stopping(self) -> bool:
        return self.deadline < math.inf

    def stop(self, grace: float) -> None:
        self.deadline = min(self.deadline, time.monotonic() + grace)

    def beat(self, overtime: float = 0) -> None:
        """Show life, and raise once a stop is more than `overtime` seconds past its deadline."""
        self.last_beat = time.monotonic()
        if self.last_beat >= self.deadline + overtime:
            raise Abandoned("the worker is stopping")

    def sleep(self, seconds: float, overtime: float) -> None:
        _sleep(seconds, lambda: self.beat(overtime))

    def wait_out[T](self, work: Callable[[], T], check: Callable[[], None]) -> T:
        """Do `work`, and again after each PassingFault, until `check` raises or an hour has gone."""

        def report(state: tenacity.RetryCallState) -> None:
            self.in_outage = True
            if state.attempt_number % 10 == 1 and state.outcome:
                _log.warning("Waiting for the service to come back. %s", state.outcome.exception())

        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(PassingFault),
            stop=tenacity.stop_after_delay(OUTAGE_SECONDS),
            wait=tenacity.wait_random_exponential(multiplier=0.5, max=15),
            sleep=lambda seconds: _sleep(seconds, check),
            before_sleep=report,
            reraise=True,
        )
        try:
            return retrying(work)
        finally:
            if retrying.statistics["attempt_number"] > 1:
                self.in_outage = False


def _sleep(seconds: float, check: Callable[[], None]) -> None:
    end = time.monotonic() + seconds
    check()
    while (left := end - time.monotonic()) > 0:
        time.sleep(min(left, 0.1))
        check()

"""How a launcher stops a job, and what it watches: heartbeat, crash file, fatal lines and exit status."""

import io
import json
import logging
import sys
import time
from contextlib import redirect_stderr, suppress
from typing import NoReturn

from simapp.cloud.storage import Storage
from simapp.errors import GenericNonFatalException, UserError, log_and_exit
from simapp.jobs.launch.commands import Launch, LauncherError
from simapp.locations import Location
from simapp.worker.handler import Abandoned

_log = logging.getLogger(__name__)


class Stop:
    """Ends the job where it stands. Callbacks from C swallow exceptions, so `check` raises it again."""

    asked = False

    def __call__(self) -> None:
        self.asked = True
        self.check()

    def check(self) -> None:
        if self.asked:
            raise Abandoned


class Watch:
    """It knows no file until `aim`. A job replaces `storage` once its YAML has named an endpoint."""

    def __init__(self) -> None:
        self.storage = Storage()
        self._heartbeat: Location | None = None
        self._crash_file: Location | None = None

    def aim(self, launch: Launch) -> None:
        variables = launch.variables
        if heartbeat := variables.get("HEARTBEAT_S3_LOCATION"):
            self._heartbeat = Location.parse(heartbeat)
        if name := variables.get("CRASH_STATUS_FILE_NAME"):
            if bucket := variables.get("YAML_S3_BUCKET"):
                self._crash_file = Location(bucket, "") / variables.get("YAML_S3_PREFIX", "") / name
            else:
                with suppress(LauncherError):  # The job meets it again, with the heartbeat in place.
                    self._crash_file = launch.folder / name

    def beat(self, status: str, message: str) -> None:
        body = {"jobStatus": status, "message": message, "epoch": time.time()}
        self._write(self._heartbeat, json.dumps(body))

    def fail(self, error: GenericNonFatalException, *, logged: bool = False) -> NoReturn:
        """Call it while handling the error. A 400 is FAILED too: upstream's CLOSED reads as success."""
        lines = io.StringIO()
        try:
            with redirect_stderr(lines):
                log_and_exit(str(error), error.exception_type, error.error_code, fault_code=error.fault_code)
        finally:
            if not logged:
                print(lines.getvalue(), end="", file=sys.stderr, flush=True)
            try:
                self._write(self._crash_file, lines.getvalue().partition("\n")[0])
                self.beat("FAILED", str(error))
            except GenericNonFatalException as second:
                _log.warning("The launcher could not be told of that failure: %s", second)

    def _write(self, location: Location | None, text: str) -> None:
        """Launchers do without these files, so a refusal costs no job its results."""
        try:
            if location:
                self.storage.write(location, text.encode())
        except UserError as error:
            _log.warning("%s", error)

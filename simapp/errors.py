"""Failures and their codes. Library code raises; one boundary reports and chooses what happens next."""

import json
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from types import FrameType
from typing import NoReturn

USER_ERROR_CODE, USER_ERROR = "400", "user_error"
SYSTEM_ERROR_CODE, SYSTEM_ERROR = "500", "system_error"
EXIT_SYSTEM_ERROR, EXIT_USER_ERROR = 1, 2
NON_FATAL_LINE = "DeepRacer non-fatal error - code: %s message: %s"  # upstream's words, for a logger

SIMULATION_WORKER = "simulation_worker.exceptions"
S3_DATASTORE = "s3_datastore.exceptions"
SQS_RECEIVE = "sqs_receive_message.exceptions"
VALIDATION_WORKER = "validation_worker.exceptions"


class GenericNonFatalException(Exception):
    """One racer, message or file has failed. A worker reports it and goes on; a single job ends with it.

    `exception_type` and `fault_code` are upstream's labels for the fatal report.
    """

    exception_type = SIMULATION_WORKER
    fault_code = 0

    def __init__(
        self, error_msg: str, error_code: str = SYSTEM_ERROR_CODE, error_name: str = SYSTEM_ERROR
    ) -> None:
        super().__init__(error_msg)
        self.error_msg, self.error_code, self.error_name = error_msg, str(error_code), error_name

    def __reduce__(self) -> tuple[object, ...]:
        """Cross to another process whole, whatever arguments a subclass takes."""
        return type(self).__new__, (type(self), *self.args), vars(self)


class UserError(GenericNonFatalException):
    """The user's own files, bucket or settings are at fault. The message gives the remedy."""

    def __init__(self, error_msg: str, *, fault_code: int | None = None) -> None:
        super().__init__(error_msg, USER_ERROR_CODE, USER_ERROR)
        if fault_code is not None:
            self.fault_code = fault_code


def suggest(word: str, choices: Iterable[str]) -> str:
    """Return ` Did you mean X?` for the nearest choice in any letter case, or nothing."""
    from difflib import get_close_matches

    by_lower_case = {choice.lower(): choice for choice in choices}
    nearest = get_close_matches(word.lower(), by_lower_case, n=1)
    return f" Did you mean {by_lower_case[nearest[0]]}?" if nearest else ""


def misnamed(given: Iterable[str], known: Iterable[str], other_names: Mapping[str, str]) -> dict[str, str]:
    """Return each name that was surely meant for a known one which is not given, with that one.

    It is for sources that may hold other programs' keys too. The keys of `other_names` are in lower case.
    """
    from difflib import get_close_matches

    given, known = list(given), list(known)
    absent = {name.lower(): name for name in known if name not in given}
    found = {}
    for name in (name for name in given if name not in known):
        word = other_names.get(name.lower(), name).lower()
        if nearest := get_close_matches(word, absent, n=1, cutoff=0.85):
            found[name] = absent[nearest[0]]
    return found


def missing_extra(extra: str, purpose: str) -> UserError:
    return UserError(f'{purpose} needs the "{extra}" extra. In a clone of simapp: pip install ".[{extra}]"')


def fatal_report(message: str, exception_type: str, error_code: str, frame: FrameType) -> str:
    """Return upstream's one line of JSON for a fatal error, which is also the body of a crash file."""
    from datetime import datetime

    code = frame.f_code
    fields = {
        "date": datetime.now().isoformat(" ", "microseconds"),
        "function": f"{Path(code.co_filename).name}::{code.co_name}::{frame.f_lineno}",
        "message": message,
        "exceptionType": exception_type,
        "eventType": USER_ERROR if error_code == USER_ERROR_CODE else SYSTEM_ERROR,
        "errorCode": error_code,
    }
    return json.dumps({"simapp_exception": fields})


def log_and_exit(message: str, exception_type: str, error_code: str, *, fault_code: int = 0) -> NoReturn:
    """Print upstream's two lines for a fatal error, and exit with 2 for a 400 or 1 for a 500.

    While an exception is being handled, the report names the function that raised it.
    """
    import traceback  # It loads the color themes, a tenth of the time of `simapp --help`.

    frames = [frame for frame, _ in traceback.walk_tb(sys.exc_info()[2])] or [sys._getframe(1)]
    report = fatal_report(str(message), exception_type, str(error_code), frames[-1])
    print(report, f"ERROR: FAULT_CODE: {fault_code}", sep="\n", file=sys.stderr, flush=True)
    raise SystemExit(EXIT_USER_ERROR if str(error_code) == USER_ERROR_CODE else EXIT_SYSTEM_ERROR)

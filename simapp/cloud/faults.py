"""What can go wrong with a store or a queue, sorted by who must act."""

from simapp.errors import (
    S3_DATASTORE,
    USER_ERROR,
    USER_ERROR_CODE,
    GenericNonFatalException,
    UserError,
)


class NotFound(UserError):
    """The key, its bucket or the file does not exist."""

    exception_type, fault_code = S3_DATASTORE, 7


class Forbidden(UserError):
    """Access was refused. Without s3:ListBucket, S3 says this of a missing key too."""

    exception_type, fault_code = S3_DATASTORE, 6


class Changed(GenericNonFatalException):
    """The object is no longer the version that the caller named."""

    exception_type = S3_DATASTORE


class PassingFault(GenericNonFatalException):
    """An outage or throttling has outlasted the retries. A worker waits it out; a single job ends.

    Connections that time out point at the account's network set-up, so that fault is a 400.
    """

    def __init__(
        self, error_msg: str, exception_type: str = S3_DATASTORE, connect_timeout: bool = False
    ) -> None:
        super().__init__(error_msg, *((USER_ERROR_CODE, USER_ERROR) if connect_timeout else ()))
        self.exception_type, self.connect_timeout = exception_type, connect_timeout
        self.fault_code = 52 if connect_timeout else 66


class WorkerFault(GenericNonFatalException):
    """This process cannot serve anyone: its credentials, its queue or its disk is at fault."""

    def __init__(self, error_msg: str, exception_type: str = S3_DATASTORE) -> None:
        super().__init__(error_msg)
        self.exception_type = exception_type

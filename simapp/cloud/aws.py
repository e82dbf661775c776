"""AWS clients, and the one retry policy for every request that they make."""

from collections.abc import Callable
from functools import cache
from typing import Any, Literal

import tenacity
from botocore import exceptions as boto

from simapp.cloud.faults import PassingFault, WorkerFault
from simapp.errors import S3_DATASTORE

ATTEMPTS, GIVE_UP_SECONDS = 10, 30

_PASSING_STATUSES = {429, 500, 502, 503, 504}
_PASSING_CODES = {
    *("SlowDown", "InternalError", "RequestTimeout", "ConditionalRequestConflict", "OperationAborted"),
    *("RequestThrottled", "Throttling", "ThrottlingException", "OverLimit", "BadDigest", "IncompleteBody"),
    *("KmsThrottled", "KMS.ThrottlingException"),
}
_PASSING_ERRORS = (
    boto.ConnectionError,
    boto.HTTPClientError,
    boto.IncompleteReadError,
    boto.FlexibleChecksumError,
)
_EXPIRED_CODES = {"ExpiredToken", "ExpiredTokenException", "TokenRefreshRequired"}
_CREDENTIAL_CODES = _EXPIRED_CODES | {
    *("InvalidAccessKeyId", "SignatureDoesNotMatch", "InvalidToken", "RequestTimeTooSkewed"),
    *("InvalidClientTokenId", "UnrecognizedClientException", "InvalidSignatureException", "InvalidSecurity"),
}


def client(service: Literal["s3", "sqs"], region: str | None, endpoint: str | None) -> Any:
    """Return a new client that never retries by itself, because retries at two levels multiply."""
    import boto3  # A supervisor never needs it, and its processes would wait for the import.
    import botocore.session
    from botocore.config import Config

    config = Config(
        retries={"mode": "standard", "total_max_attempts": 1},
        connect_timeout=5,
        read_timeout=30,
        max_pool_connections=32,
    )
    try:
        core = botocore.session.Session()
        core.register_component("data_loader", _loader())
        session = boto3.Session(botocore_session=core)
        region = region or session.region_name or "us-east-1"
        return session.client(service, region_name=region, endpoint_url=endpoint, config=config)
    except (boto.BotoCoreError, ValueError) as error:
        raise WorkerFault(f"Cannot set up {service.upper()}: {error}. Check the AWS_* variables.") from error


@cache
def _loader() -> Any:
    """Parsing the service descriptions is most of a new client's cost, so sessions share them."""
    from botocore.loaders import create_loader

    return create_loader()


def error_code(error: BaseException | None) -> str:
    return error.response.get("Error", {}).get("Code", "") if isinstance(error, boto.ClientError) else ""


def http_status(error: boto.ClientError) -> int:
    return error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)


def with_retries[T](
    request: Callable[[], T],
    purpose: str,
    sleep: Callable[[float], None],
    exception_type: str = S3_DATASTORE,
) -> T:
    """Make a request, again after each passing fault, with exponential backoff and full jitter.

    Raises PassingFault when the retries run out and WorkerFault for bad credentials. Any other
    refusal stays a ClientError, for the caller to explain. `sleep` may raise to end the waiting.
    """
    retrying = tenacity.Retrying(
        retry=_worth_retrying,
        stop=tenacity.stop_after_attempt(ATTEMPTS) | tenacity.stop_after_delay(GIVE_UP_SECONDS),
        wait=tenacity.wait_random_exponential(multiplier=0.05, max=4),
        sleep=sleep,
        reraise=True,
    )
    try:
        return retrying(request)
    except (boto.ClientError, boto.BotoCoreError) as error:
        if _is_passing(error):
            timed_out = isinstance(error, boto.ConnectTimeoutError)
            remedy = "Check the route, firewall or VPC endpoint." if timed_out else "Try again later."
            tries = retrying.statistics["attempt_number"]
            message = f"Could not {purpose} in {tries} tries: {str(error).rstrip('.')}. {remedy}"
            raise PassingFault(message, exception_type, timed_out) from error
        if isinstance(error, boto.ClientError | boto.ParamValidationError):
            if error_code(error) not in _CREDENTIAL_CODES:
                raise
            # The server's own text can quote the token.
            cause = error_code(error)
        else:
            cause = str(error)
        message = f"Could not {purpose}: {cause}. Check this machine's AWS credentials, endpoint and clock."
        raise WorkerFault(message, exception_type) from error


def _worth_retrying(state: tenacity.RetryCallState) -> bool:
    error = state.outcome.exception() if state.outcome else None
    # A role's credentials refresh themselves between tries; fixed ones never will.
    return _is_passing(error) or (error_code(error) in _EXPIRED_CODES and state.attempt_number < 3)


def _is_passing(error: BaseException | None) -> bool:
    if isinstance(error, boto.ClientError):
        return error_code(error) in _PASSING_CODES or http_status(error) in _PASSING_STATUSES
    return isinstance(error, _PASSING_ERRORS) and "CERTIFICATE_VERIFY_FAILED" not in str(error)

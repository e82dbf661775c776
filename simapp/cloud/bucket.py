"""The store for locations in S3."""

import builtins
import time
from collections.abc import Callable
from contextlib import closing, suppress
from email.utils import parsedate_to_datetime
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import Any

from botocore.exceptions import ClientError, ParamValidationError

from simapp.cloud import aws
from simapp.cloud.faults import Changed, Forbidden, NotFound
from simapp.cloud.folder import replacing
from simapp.cloud.objects import Entry, Version, check_size
from simapp.errors import UserError
from simapp.locations import Location
from simapp.settings import Settings

_CHUNK = 1 << 18  # It stays in the processor's cache between the socket and its place.
_PERMISSIONS = {
    "read": "Either it does not exist and the role lacks s3:ListBucket, or the role needs s3:GetObject "
    "(and kms:Decrypt, if it is encrypted).",
    "list": "The role needs s3:ListBucket.",
    "write": "The role needs s3:PutObject and s3:PutObjectAcl (and kms:GenerateDataKey, for a KMS key).",
    "delete": "The role needs s3:DeleteObject.",
}


class BucketStore:
    """Each method does what Storage says of the one with its name."""

    def __init__(self, settings: Settings, sleep: Callable[[float], None]) -> None:
        self._client = aws.client("s3", settings.aws_region, settings.s3_endpoint_url)
        self._kms_key_arn, self._sleep = settings.s3_kms_cmk_arn, sleep

    def check_credentials(self) -> None:
        # A narrow role is refused this listing, but only once its keys have been accepted.
        with suppress(ClientError):
            aws.with_retries(partial(self._client.list_buckets, MaxBuckets=1), "reach S3", self._sleep)

    def read_version(self, location: Location, limit: int) -> Version:
        def request() -> Version:
            reply = self._client.get_object(**_address(location))
            with closing(reply["Body"]) as body:
                check_size(location, reply["ContentLength"], limit)
                date = reply["ResponseMetadata"]["HTTPHeaders"].get("date")
                now = parsedate_to_datetime(date).timestamp() if date else time.time()
                # Both times are in whole seconds, so this is the least that the age can be.
                return Version(body.read(), reply["ETag"], now - reply["LastModified"].timestamp() - 1)

        return self._call("read", location, request)

    def read_into(self, location: Location, start: int, buffer: memoryview, etag: str | None) -> int:
        def request() -> int:
            options = {"Range": f"bytes={start}-{start + len(buffer) - 1}"}
            options |= {"IfMatch": etag} if etag else {}
            filled = 0
            try:
                with closing(self._client.get_object(**_address(location), **options)["Body"]) as body:
                    for chunk in body.iter_chunks(_CHUNK):
                        buffer[filled : filled + len(chunk)] = chunk
                        filled += len(chunk)
            except ClientError as error:
                if aws.http_status(error) != 416:
                    raise
            return filled

        return self._call("read", location, request) if buffer else 0

    def list(self, folder: Location) -> builtins.list[Entry]:
        prefix = f"{key}/" if (key := (folder / "").key) else ""
        entries: list[Entry] = []
        request = partial(self._client.list_objects_v2, Bucket=folder.bucket, Prefix=prefix)
        while True:
            page = self._call("list", folder, request)
            for item in page.get("Contents", ()):
                location = Location(folder.bucket, item["Key"], folder.kms_key_arn)
                name, modified = item["Key"].removeprefix(prefix), item["LastModified"].timestamp()
                # Consoles make empty objects to stand for folders; callers join names to local paths.
                if not {"", ".."} & set(name.replace("\\", "/").split("/")):
                    entries.append(Entry(location, name, item["Size"], item["ETag"], modified))
            if not page.get("IsTruncated"):
                return entries
            request = partial(request, ContinuationToken=page["NextContinuationToken"])

    def write(self, location: Location, data: bytes | Path, guard: Callable[[], None]) -> None:
        def request() -> None:
            guard()
            self._put(location, data)

        self._call("write", location, request)

    def swap(self, location: Location, data: bytes, etag: str | None) -> str:
        condition = {"IfMatch": etag} if etag else {"IfNoneMatch": "*"}
        try:
            return self._call("write", location, partial(self._put, location, data, **condition))
        except NotFound as error:
            if etag is None:
                raise
            raise Changed(f"{location} was removed by someone else.") from error

    def delete(self, location: Location, etag: str | None, guard: Callable[[], None]) -> None:
        def request() -> None:
            guard()
            # Asked at each try: the last may have worked, and someone may have written since.
            if etag is None or self._client.head_object(**_address(location))["ETag"] == etag:
                self._client.delete_object(**_address(location))

        with suppress(NotFound):
            self._call("delete", location, request)

    def download(self, location: Location, path: Path) -> None:
        def request() -> None:
            reply = self._client.get_object(**_address(location))
            with closing(reply["Body"]) as body, replacing(path) as file:
                file.writelines(body.iter_chunks(_CHUNK))

        self._call("read", location, request)

    def _put(self, location: Location, data: bytes | Path, **options: str) -> str:
        if key_arn := location.kms_key_arn or self._kms_key_arn:
            options |= {"ServerSideEncryption": "aws:kms", "SSEKMSKeyId": key_arn}
        if kind := _CONTENT_TYPES.get(Path(location.name).suffix):
            options["ContentType"] = kind
        with data.open("rb") if isinstance(data, Path) else BytesIO(data) as body:
            reply = self._client.put_object(
                **_address(location), Body=body, ACL="bucket-owner-full-control", **options
            )
        return str(reply["ETag"])

    def _call[T](self, verb: str, location: Location, request: Callable[[], T]) -> T:
        try:
            return aws.with_retries(request, f"{verb} {location}", self._sleep)
        except ParamValidationError as error:
            raise UserError(f"{location} is not a valid bucket and key. Check both names.") from error
        except ClientError as error:
            status, code = aws.http_status(error), aws.error_code(error)
            if code == "NoSuchBucket":
                raise NotFound(f"The bucket of {location} does not exist. Check its name.") from error
            if status == 404:
                raise NotFound(f"{location} does not exist. Check the prefix, or upload it.") from error
            if status == 403:
                raise Forbidden(f"S3 refuses to {verb} {location}. {_PERMISSIONS[verb]}") from error
            if status == 412:
                raise Changed(f"{location} was replaced by someone else.") from error
            raise UserError(f"Cannot {verb} {location}: {error}. Check the location and its key.") from error


_CONTENT_TYPES = {".mp4": "video/mp4", ".json": "application/json", ".html": "text/html; charset=utf-8"}


def _address(location: Location) -> dict[str, Any]:
    return {"Bucket": location.bucket, "Key": location.key}

"""Where a file or folder is: in a bucket or on this machine."""

import errno
import os
import posixpath
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from simapp.errors import UserError


@dataclass(frozen=True)
class Location:
    """A key or prefix in `bucket`, or an absolute path with forward slashes when `bucket` is None."""

    bucket: str | None
    key: str
    kms_key_arn: str | None = None

    @classmethod
    def parse(cls, text: str | os.PathLike[str] | Self) -> Self:
        """Read `s3://bucket/prefix` or a path."""
        if isinstance(text, cls):
            return text
        scheme, separator, rest = str(text).partition("://")
        if not separator and not scheme.lower().startswith(("s3:", "s3//")):
            return cls(None, local_path(str(text)).resolve().as_posix())
        bucket, _, key = rest.partition("/")
        if scheme.lower() != "s3" or not bucket:
            raise UserError(f"{text} is not a location. Give a path or s3://bucket/prefix.")
        return cls(bucket, _normalised(key))

    def __truediv__(self, name: str) -> Self:
        """Join as upstream does: doubled and trailing slashes make no difference."""
        joined = posixpath.join(self.key, name.lstrip("/"))
        return replace(self, key=joined if self.bucket is None else _normalised(joined))

    @property
    def name(self) -> str:
        return posixpath.basename(self.key.rstrip("/"))

    @property
    def parent(self) -> Self:
        return replace(self, key=posixpath.dirname(self.key.rstrip("/")))

    def contains(self, other: Location) -> bool:
        """Whether `other` is this prefix or lies under it, by whole folder names."""
        mine, theirs = _normalised(self.key), _normalised(other.key)
        return self.bucket == other.bucket and (not mine or f"{theirs}/".startswith(f"{mine}/"))

    def __str__(self) -> str:
        return self.key if self.bucket is None else f"s3://{self.bucket}/{self.key}"


def local_path(text: str | os.PathLike[str]) -> Path:
    """Expand a leading ~, which a shell leaves alone in quotes and after =. An unknown ~name is a name."""
    return Path(os.path.expanduser(text))  # noqa: PTH111 (pathlib's raises for that one)


def get_file_mode(path: Path) -> int:
    """Return `st_mode`, or 0 if `path` does not exist. Any other OSError is raised.

    `Path.exists`, `is_file` and `is_dir` return False for those too, which would hide a permission error.
    """
    try:
        return path.stat().st_mode
    except OSError as error:
        if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):
            return 0
        raise


def _normalised(key: str) -> str:
    return "/".join(part for part in key.split("/") if part not in ("", "."))

"""Archives from anyone. The wanted members go into one plain tar, so that no name ever becomes a path."""

import io
import lzma
import os
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import IO, Any, BinaryIO

from simapp.cloud.folder import machine_fault
from simapp.errors import UserError

SUFFIXES = (".tar.gz", ".tgz", ".tar.xz", ".tar", ".zip")
MAX_ARCHIVE_BYTES = 2_000_000_000
MAX_UNPACKED_BYTES = 4_000_000_000
MAX_MEMBERS = 20_000

_MAX_HEADER_BYTES = 1 << 13
_MAX_READ_BYTES = 1 << 23
_CHUNK = 1 << 20
_PACK_LESS = "Pack only the model/ folder, with the checkpoints that you want to race."
_DAMAGE = (
    tarfile.TarError,
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
    EOFError,
    ValueError,
    RuntimeError,
    OverflowError,
    OSError,
)
type _Member = tuple[str, int, Callable[[], IO[bytes] | None]]


def check_archive_size(size: int, source: str) -> None:
    if size > MAX_ARCHIVE_BYTES:
        raise UserError(f"{source} is above the limit of {MAX_ARCHIVE_BYTES:,} bytes. {_PACK_LESS}")


def unpack(archive: Path, source: str, wanted: Callable[[str], bool], output: BinaryIO) -> None:
    """Write the regular files whose names are `wanted` to `output`. `source` names the archive in errors."""
    with tarfile.TarFile(fileobj=output, mode="w") as plain:
        plain.copybufsize = _CHUNK  # type: ignore[attr-defined]
        try:
            total = 0
            for count, (name, size, open_member) in enumerate(_members(archive), 1):
                total += size
                if count > MAX_MEMBERS or total > MAX_UNPACKED_BYTES:
                    limits = f"{MAX_MEMBERS:,} files and {MAX_UNPACKED_BYTES:,} bytes when unpacked"
                    raise UserError(f"{source} is above the limit of {limits}. {_PACK_LESS}")
                header = tarfile.TarInfo(_clean(name))
                header.size = size
                if wanted(header.name) and (content := open_member()):
                    with content:
                        plain.addfile(header, content)
        except _DAMAGE as error:
            if isinstance(error, OSError) and machine_fault(error):
                raise
            reason = str(error).splitlines()[0].rstrip(":") if str(error) else "it ends too soon"
            raise UserError(
                f"{source} is damaged, or is no .tar.gz, .tar.xz or .zip: {reason}. "
                "Download or pack it again.",
                fault_code=61,
            ) from error
    # A frozen graph has no checksum, so a power cut must not leave part of one behind.
    output.flush()
    os.fsync(output.fileno())


def _clean(name: str) -> str:
    return "/".join(part for part in name.replace("\\", "/").split("/") if part not in ("", "."))


def _members(archive: Path) -> Iterator[_Member]:
    with _SmallReads(io.FileIO(archive)) as file:
        yield from _zip_members(file) if file.peek(2).startswith(b"PK") else _tar_members(file)


def _zip_members(file: BinaryIO) -> Iterator[_Member]:
    with zipfile.ZipFile(file) as zipped:
        for member in zipped.infolist():
            # zipfile unpacks the other methods without any bound on memory.
            if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise ValueError("it is not compressed by the usual method, deflate")
            name = "" if member.is_dir() else member.filename
            yield name, member.file_size, partial(zipped.open, member)


def _tar_members(file: BinaryIO) -> Iterator[_Member]:
    with _TarReader.open(fileobj=file, tarinfo=_Header) as tar:
        for member in tar:
            yield member.name if member.isreg() else "", member.size, partial(tar.extractfile, member)
            member.pax_headers = {}
        tar.fileobj.read(_CHUNK)  # The compressor's checksum lies beyond the last member.


class _TarReader(tarfile.TarFile):
    """Omits Zstandard, an optional module of Python, so that every machine accepts the same archives."""

    OPEN_METH = {name: method for name, method in tarfile.TarFile.OPEN_METH.items() if name != "zst"}  # noqa: RUF012


class _Header(tarfile.TarInfo):
    """Refuses long names and attributes, which tarfile would read into memory whole."""

    def _proc_member(self, tar: tarfile.TarFile) -> Any:
        if self.size < 0 or (self.size > _MAX_HEADER_BYTES and not self.isreg()):
            raise ValueError("a member's header is too long")
        return super()._proc_member(tar)  # type: ignore[misc]


class _SmallReads(io.BufferedReader):
    """Refuses a zip's list of members, which is read in one piece, when it is far above the limit."""

    def read(self, size: int | None = -1) -> bytes:
        if size is not None and size > _MAX_READ_BYTES:
            raise ValueError(f"it lists far more than the limit of {MAX_MEMBERS:,} files")
        return super().read(size)

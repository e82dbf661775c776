"""TensorFlow's checkpoint format: an index, which is a LevelDB table, and a file of raw tensors."""

import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile
from operator import eq

import google_crc32c
import numpy as np
from google.protobuf.message import DecodeError
from numpy.typing import NDArray

from simapp.errors import UserError
from simapp.models.layers import Shape, Tensors
from simapp.models.protos import FLOAT32, BundleEntry, read_varints, shape_message, shape_of, varints

INDEX_SUFFIX, DATA_SUFFIX = ".index", ".data-00000-of-00001"
MAX_INDEX_BYTES = 1 << 18
REPLACE_IT = "Copy or download the model again."

_MAGIC = bytes.fromhex("57fb808b247547db")
_FOOTER_BYTES = 48
_HEADER = bytes.fromhex("08011a020801")  # One shard, little-endian, producer 1.
_RESTART_INTERVAL = 16
_MAX_NAME_BYTES = 1024


@dataclass(frozen=True)
class Variable:
    """Where a float32 tensor lies in the data file, and its masked CRC."""

    shape: Shape
    offset: int
    size: int
    crc: int


def masked_crc(content: bytes | NDArray[np.generic]) -> int:
    crc = int(google_crc32c.value(content))
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def read_index(content: bytes, source: str) -> dict[str, Variable]:
    """Return the float32 variables of an index by name. `source` names the file in a UserError."""
    try:
        entries = {key: BundleEntry.FromString(value) for key, value in _table(content) if key}
    except (ValueError, DecodeError) as error:
        raise UserError(f"{source} is damaged: {error}. {REPLACE_IT}", fault_code=61) from error
    return {
        key.decode(errors="replace"): Variable(shape_of(entry.shape), entry.offset, entry.size, entry.crc)
        for key, entry in entries.items()
        if entry.dtype == FLOAT32
    }


def write_checkpoint(tensors: Tensors) -> tuple[bytes, bytes]:
    """Return the index and the data file, byte for byte as TensorFlow saves these variables."""
    rows, arrays, offset = [(b"", _HEADER)], [], 0
    for name in sorted(tensors):
        array = np.asarray(tensors[name], "<f4", order="C")
        shape, crc = shape_message(array.shape), masked_crc(array)
        entry = BundleEntry(dtype=FLOAT32, shape=shape, offset=offset, size=array.nbytes, crc=crc)
        rows.append((name.encode(), entry.SerializeToString()))
        arrays.append(array.data)
        offset += array.nbytes

    table = bytearray()
    data_block = _append_block(table, rows)
    meta_block = _append_block(table, [])
    after_last_key = bytes([rows[-1][0][0] + 1])
    index_block = _append_block(table, [(after_last_key, data_block)])
    footer = (meta_block + index_block).ljust(_FOOTER_BYTES - len(_MAGIC), b"\0") + _MAGIC
    return bytes(table) + footer, b"".join(arrays)


def _table(content: bytes) -> Iterator[tuple[bytes, bytes]]:
    if len(content) < _FOOTER_BYTES or not content.endswith(_MAGIC):
        raise ValueError("it does not end as a checkpoint index does")
    (_, _, offset, size), _ = read_varints(content, len(content) - _FOOTER_BYTES, 4)
    end = 0
    for _, handle in _block(content, offset, size):
        (offset, size), _ = read_varints(handle, 0, 2)
        if offset < end:
            raise ValueError("its blocks overlap")
        yield from _block(content, offset, size)
        end = offset + size


def _block(content: bytes, offset: int, size: int) -> Iterator[tuple[bytes, bytes]]:
    block, trailer = content[offset : offset + size], content[offset + size : offset + size + 5]
    if size < 4 or trailer != _trailer(block):
        raise ValueError("a block does not match its checksum")
    end = size - 4 - 4 * int.from_bytes(block[-4:], "little")
    key, position = b"", 0
    while position < end:
        (shared, fresh, length), position = read_varints(block, position, 3)
        key = key[:shared] + block[position : position + fresh]
        position += fresh + length
        if position > end or len(key) > _MAX_NAME_BYTES:
            raise ValueError("an entry is too long")
        yield key, block[position - length : position]


def _append_block(table: bytearray, rows: Sequence[tuple[bytes, bytes]]) -> bytes:
    """Add a block to the table and return its handle."""
    block, restarts, previous = b"", [], b""
    for number, (key, value) in enumerate(rows):
        if number % _RESTART_INTERVAL == 0:
            restarts.append(len(block))
            previous = b""
        shared = sum(takewhile(bool, map(eq, previous, key, strict=False)))  # bytes of common prefix
        block += varints(shared, len(key) - shared, len(value)) + key[shared:] + value
        previous = key
    restarts = restarts or [0]
    block += struct.pack(f"<{len(restarts) + 1}I", *restarts, len(restarts))
    handle = varints(len(table), len(block))
    table += block + _trailer(block)
    return handle


def _trailer(block: bytes) -> bytes:
    """The zero says that the block is not compressed. TensorFlow never compresses an index."""
    return struct.pack("<BI", 0, masked_crc(block + b"\0"))

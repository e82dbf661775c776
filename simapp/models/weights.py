"""Fetches the tensors that are wanted from a checkpoint or frozen graph, and checks them."""

import hashlib
import math
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass

import numpy as np

from simapp.cloud.storage import Storage
from simapp.errors import UserError
from simapp.memory import aligned_bytes
from simapp.models.bundle import MAX_INDEX_BYTES, REPLACE_IT, Variable, masked_crc, read_index
from simapp.models.choice import Choice, choose, read_metadata
from simapp.models.folders import Model, ModelFolder, with_model
from simapp.models.graph import read_graph
from simapp.models.layers import Shape, Tensor, Tensors, exploration_shapes, policy_network, standard_name
from simapp.models.metadata import METADATA, Metadata
from simapp.models.pointers import Checkpoint
from simapp.settings import Settings

MAX_DATA_BYTES = 1_000_000_000
_GRAPH_MARGIN = 1 << 23  # What a frozen graph may hold beyond its weights. Real ones hold under 0.1 MB.
_SMALL_GAP = 1 << 16  # Reading across this many unwanted bytes is cheaper than another request.
_PART_BYTES, _PARTS_AT_ONCE = 1 << 23, 4  # S3 is quicker with large parts side by side.


@dataclass(frozen=True)
class Source:
    """Where a policy came from. `digest` is the same for the same weights in any form of file."""

    location: str
    checkpoint: str
    digest: str
    bytes_transferred: int = 0


@dataclass(frozen=True)
class Weights:
    """A policy's tensors under their standard names, with its deviation where the files hold that."""

    metadata: Metadata
    tensors: Tensors
    source: Source


def load_weights(
    model: Model,
    checkpoint: str | int = "best",
    *,
    settings: Settings | None = None,
    storage: Storage | None = None,
) -> Weights:
    """Fetch what `load_policy` runs, for a program that runs it in some other way."""
    return with_model(
        model, lambda folder: read_weights(folder, choose(folder, checkpoint)), settings, storage
    )


def read_weights(folder: ModelFolder, choice: Choice) -> Weights:
    metadata = read_metadata(folder)
    tensors = read_tensors(folder, choice, policy_network(metadata).shapes, exploration_shapes(metadata))
    source = Source(folder.location, choice.name, digest(metadata, tensors), folder.bytes_read)
    return Weights(metadata, tensors, source)


def read_tensors(
    folder: ModelFolder, choice: Choice, shapes: Mapping[str, Shape], optional: Mapping[str, Shape]
) -> dict[str, Tensor]:
    """Return the tensors of `shapes`, and those of `optional` that are there."""
    if choice.checkpoint and not choice.graph:
        tensors = _read_checkpoint(folder, choice.checkpoint, shapes, optional)
    else:
        name = choice.files[0]
        limit = min(
            2 * sum(4 * math.prod(shape) for shape in shapes.values()) + _GRAPH_MARGIN, MAX_DATA_BYTES
        )
        if folder.files[name].size > limit:
            raise _misfit(
                folder.path(name), f"it is larger than the {limit:,} bytes that such a graph can need"
            )
        tensors = read_graph(folder.read(name, limit), folder.path(name), shapes)
        check_shapes({name: tensor.shape for name, tensor in tensors.items()}, shapes, folder.path(name))
    check_finite(tensors, folder.path(choice.files[0]))
    return tensors


def digest(metadata: Metadata, tensors: Tensors) -> str:
    """Hash the CRC of each of the policy's tensors. It tells models apart, and is no signature."""
    crcs = {
        name: masked_crc(np.ascontiguousarray(tensors[name], "<f4"))
        for name in policy_network(metadata).shapes
    }
    return hashlib.sha256(repr(sorted(crcs.items())).encode()).hexdigest()


def check_shapes(found: Mapping[str, Shape], expected: Mapping[str, Shape], source: str) -> None:
    for name, shape in expected.items():
        if name not in found:
            raise _misfit(source, f"it has no variable {name}")
        if found[name] != shape:
            raise _misfit(source, f"{name} has the shape {found[name][:8]}, where {shape} is needed")


def check_finite(tensors: Tensors, source: str) -> None:
    for name, tensor in tensors.items():
        if not math.isfinite(float(tensor.max()) - float(tensor.min())):
            raise UserError(
                f"{source} holds NaN or infinity in {name}, so its training had diverged. "
                "Use an earlier checkpoint.",
                fault_code=61,
            )


def _misfit(source: str, reason: str) -> UserError:
    return UserError(
        f"{source} does not fit {METADATA}: {reason}. Use the {METADATA} that the model was trained with: "
        "the same sensors, network, algorithm and number of actions.",
        fault_code=13,
    )


def _read_checkpoint(
    folder: ModelFolder, checkpoint: Checkpoint, shapes: Mapping[str, Shape], optional: Mapping[str, Shape]
) -> dict[str, Tensor]:
    index_path, data = folder.path(checkpoint.index), folder.files[checkpoint.data]
    index = read_index(folder.read(checkpoint.index, MAX_INDEX_BYTES), index_path)
    # Of several agents in one checkpoint, the first in name order is kept.
    index = {standard_name(name): variable for name, variable in sorted(index.items(), reverse=True)}
    shapes = {**shapes, **{name: shape for name, shape in optional.items() if name in index}}
    check_shapes({name: variable.shape for name, variable in index.items()}, shapes, index_path)
    wanted = {name: index[name] for name in shapes}
    if any(v.size != 4 * math.prod(v.shape) or v.offset < 0 or v.offset % 4 for v in wanted.values()):
        raise UserError(f"{index_path} is damaged: a variable's place is wrong. {REPLACE_IT}", fault_code=61)
    if data.size < (needed := max(variable.offset + variable.size for variable in index.values())):
        raise UserError(
            f"{data.location} is cut short: it has {data.size:,} of {needed:,} bytes. {REPLACE_IT} "
            "If it came from Git, run `git lfs pull`.",
            fault_code=60,
        )

    tensors: dict[str, Tensor] = {}
    for span in _spans(wanted):
        tensors |= _read_span(folder, checkpoint.data, span)
    return tensors


def _spans(variables: Mapping[str, Variable]) -> Iterable[dict[str, Variable]]:
    """Group variables that lie together. TensorFlow stores by name, so a policy is one span."""
    span: dict[str, Variable] = {}
    end = 0
    for name, variable in sorted(variables.items(), key=lambda item: item[1].offset):
        if span and variable.offset > end + _SMALL_GAP:
            yield span
            span = {}
        span[name], end = variable, max(end, variable.offset + variable.size)
    yield span


def _read_span(folder: ModelFolder, name: str, variables: Mapping[str, Variable]) -> dict[str, Tensor]:
    start = min(variable.offset for variable in variables.values())
    end = max(variable.offset + variable.size for variable in variables.values())
    # With the largest tensor on a cache line, inference uses it where it lies.
    largest = max(variables.values(), key=lambda variable: variable.size)
    buffer = aligned_bytes(end - start, at=largest.offset - start)
    pieces = {key: buffer[v.offset - start :][: v.size] for key, v in variables.items()}

    def damaged() -> str | None:
        return next((key for key, piece in pieces.items() if masked_crc(piece) != variables[key].crc), None)

    entry = folder.files[name]
    cache_key = f"{entry.location} {entry.etag} {start} {end}"
    cached = folder.cache.open(cache_key) if folder.cache else None
    with cached or nullcontext():
        whole = cached and cached.readinto(buffer.data) == len(buffer)
    if not whole or damaged():
        _fetch(folder, name, start, buffer.data)
        if variable := damaged():
            message = f"{entry.location} is damaged: {variable} does not match its checksum. {REPLACE_IT}"
            raise UserError(message, fault_code=61)
        if folder.cache:
            folder.cache.add(cache_key, lambda file: file.write(buffer.data)).close()
    return {key: piece.view("<f4").reshape(variables[key].shape) for key, piece in pieces.items()}


def _fetch(folder: ModelFolder, name: str, start: int, buffer: memoryview) -> None:
    def fetch_part(offset: int) -> None:
        folder.read_into(name, start + offset, buffer[offset : offset + _PART_BYTES])

    with ThreadPoolExecutor(_PARTS_AT_ONCE) as pool:
        list(pool.map(fetch_part, range(0, len(buffer), _PART_BYTES)))

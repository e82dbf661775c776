"""Writes standard model folders, from tensors or from a model in any other form."""

import numpy as np

from simapp.cloud.storage import Storage
from simapp.errors import UserError
from simapp.locations import Location
from simapp.models.bundle import write_checkpoint
from simapp.models.choice import choose
from simapp.models.folders import Model, ModelFolder, with_model
from simapp.models.graph import write_graph
from simapp.models.layers import RESCALER, Tensors, checkpoint_shapes
from simapp.models.metadata import METADATA, Metadata
from simapp.models.pointers import BARE_GRAPH, Checkpoint, is_model_file, write_pointers
from simapp.models.weights import MAX_DATA_BYTES, Source, check_finite, check_shapes, read_weights
from simapp.settings import Settings


def checkpoint_files(metadata: Metadata, tensors: Tensors, number: int, steps: int) -> dict[str, bytes]:
    """Return the data, index and frozen graph of an iteration by file name.

    `tensors` holds every variable of `checkpoint_shapes`; the constant rescalers may be left out.
    """
    shapes, checkpoint = checkpoint_shapes(metadata), _checkpoint(number, steps)
    tensors = {name: np.ones((), np.float32) for name in shapes if name.endswith(RESCALER)} | dict(tensors)
    check_shapes({name: tensor.shape for name, tensor in tensors.items()}, shapes, checkpoint.name)
    check_finite(tensors, checkpoint.name)
    index, data = write_checkpoint({name: tensors[name] for name in shapes})
    return {checkpoint.data: data, checkpoint.index: index, checkpoint.graph: write_graph(metadata, tensors)}


def model_files(metadata: Metadata, tensors: Tensors, number: int = 0, steps: int = 0) -> dict[str, bytes]:
    """Return a whole model folder with one checkpoint. Written in this order, the pointers come last."""
    files = {METADATA: metadata.content or metadata.to_json()}
    return (
        files
        | checkpoint_files(metadata, tensors, number, steps)
        | write_pointers(_checkpoint(number, steps))
    )


def copy_model(
    model: Model,
    prefix: Location,
    checkpoint: str | int = "best",
    *,
    settings: Settings | None = None,
    storage: Storage | None = None,
) -> Source:
    """Check one checkpoint of a model in any form, and store it as the only one in `prefix`/model/."""

    def read(folder: ModelFolder) -> tuple[Source, dict[str, bytes]]:
        choice = choose(folder, checkpoint)
        weights = read_weights(folder, choice)
        files = {METADATA: weights.metadata.content}
        for name in choice.files:
            files[name if choice.checkpoint else BARE_GRAPH] = folder.read(name, MAX_DATA_BYTES)
        return weights.source, files | (write_pointers(choice.checkpoint) if choice.checkpoint else {})

    storage = storage or Storage(settings)
    source, files = with_model(model, read, settings, storage)
    if any(is_model_file(entry.name) for entry in storage.list(prefix / "model")):
        raise UserError(f"{prefix / 'model'} already holds a model. Choose another prefix.")
    for name, content in files.items():
        storage.write(prefix / "model" / name, content)
    return source


def _checkpoint(number: int, steps: int) -> Checkpoint:
    return Checkpoint(number, f"{number}_Step-{steps}.ckpt")

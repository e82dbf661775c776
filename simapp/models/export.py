"""The archive that the physical car takes."""

import gzip
import io
import tarfile
from contextlib import suppress

from simapp.cloud.faults import NotFound
from simapp.cloud.storage import Storage
from simapp.errors import UserError
from simapp.locations import Location
from simapp.models.archives import SUFFIXES
from simapp.models.folders import Model, resolve_model
from simapp.models.graph import write_graph
from simapp.models.layers import Tensors
from simapp.models.metadata import METADATA, Metadata
from simapp.models.pointers import CAR_GRAPH
from simapp.models.weights import Source, load_weights
from simapp.settings import Settings
from simapp.sim.kit import DISCRETIZED_LIDAR


def car_archive(metadata: Metadata, tensors: Tensors) -> bytes:
    """Return the .tar.gz. The same model always gives the same bytes."""
    if metadata.kit.lidar == DISCRETIZED_LIDAR:
        raise UserError(
            f"The physical car has no {DISCRETIZED_LIDAR}. Train with SECTOR_LIDAR or LIDAR for it."
        )
    archive = io.BytesIO()
    # Trained weights hardly compress, so the quickest level loses little.
    packed = gzip.GzipFile(fileobj=archive, mode="wb", compresslevel=1, mtime=0)
    with packed, tarfile.TarFile(fileobj=packed, mode="w") as tar:
        for name, content in {
            METADATA: metadata.to_json(),
            CAR_GRAPH: write_graph(metadata, tensors),
        }.items():
            header = tarfile.TarInfo(name)
            header.size = len(content)
            tar.addfile(header, io.BytesIO(content))
    return archive.getvalue()


def export_model(
    model: Model, out: Location, settings: Settings, *, replace: bool
) -> tuple[Source, Location]:
    """Write the archive of EVAL_CHECKPOINT to `out`, a .tar.gz or a folder. Return what went where."""
    storage, origin = Storage(settings), resolve_model(model)
    if not out.name.lower().endswith(SUFFIXES):
        out /= f"{_name(origin)}-car.tar.gz"
    if not out.name.lower().endswith(".tar.gz"):
        raise UserError(f"The car takes only a .tar.gz, not {out.name}. Change the name.")
    if out == origin:
        raise UserError(f"{out} is the model itself. Choose another name.")
    weights = load_weights(model, settings.eval_checkpoint, settings=settings, storage=storage)
    with suppress(NotFound):
        if not replace and storage.read_range(out, 0, 1):
            raise UserError(f"{out} is already there. Choose another name with --out, or add --force.")
    storage.write(out, car_archive(weights.metadata, weights.tensors))
    return weights.source, out


def _name(origin: Location) -> str:
    name = (origin.parent if origin.name == "model" else origin).name or origin.bucket or "model"
    return next((name[: -len(suffix)] for suffix in SUFFIXES if name.lower().endswith(suffix)), name)

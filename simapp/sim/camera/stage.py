"""A world and every kind of prop, converted once for the rasteriser and kept."""

import hashlib
from functools import lru_cache
from pathlib import Path

import numpy as np

from simapp.errors import UserError
from simapp.sim.camera.looks import LOOKS, Look
from simapp.sim.tracks import Track
from simapp.sim.world.bundle import Bundle
from simapp.sim.world.cache import Arrays, cached
from simapp.sim.world.props import BUNDLED_MODELS, MODELS, prop_parts
from simapp.sim.world.surfaces import WHITE, layered, placement, section

LIDAR_HEIGHT = 0.1847
WORLD = -1
_FAR_CLIP = 300
_WORLD_TEXTURE, _PROP_TEXTURE = 1024, 256


@lru_cache(maxsize=8)
def load_stage(track: Track, generation: str, cache_dir: Path) -> Arrays:
    """Return the rasteriser's arrays, `lamps`, `walls`, and `lacking`, the names of absent scenery.

    A row of `parts` is a range of blocks and an index into MODELS, or WORLD; `colours` has one row for each.
    """
    subject = f"{_digest(track.digest, track.world)}-{generation}"
    try:
        version = _digest(_code_digest(), _stamps(track.world) if track.world else None)
        return cached(cache_dir / "worlds", subject, version, lambda: _convert(track, LOOKS[generation]))
    except UserError as error:
        remedy = f"Delete any damaged file, and run: simapp tracks fetch {track.name}"
        raise UserError(f"{error} {track.name} cannot be drawn. {remedy}") from error


def _digest(*values: object) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()[:16]


def _code_digest() -> str:
    sim = Path(__file__).parents[1]
    return _digest(
        *(path.read_bytes() for path in sorted([*sim.glob("camera/*.py"), *sim.glob("world/*.py")]))
    )


def _stamps(world: Path) -> list[tuple[Path, int, int]]:
    """The size and date of each file in the folders that a world and the props draw on."""
    bundle = Bundle(world.parents[1])
    visuals = bundle.world_visuals(world.stem)
    for model in BUNDLED_MODELS:
        visuals += bundle.model_visuals(model) if bundle.find(f"{model}/model.config") else []
    folders = {(bundle.root / visual.mesh).parent for visual in visuals if visual.mesh}
    files = sorted({*bundle.read, *(path for folder in folders for path in folder.rglob("*"))})
    return [(path, path.stat().st_size, path.stat().st_mtime_ns) for path in files if path.is_file()]


def _convert(track: Track, look: Look) -> Arrays:
    from simapp.sim.camera.packing import Packer
    from simapp.sim.world.generated import generate

    bundle = Bundle(track.world.parents[1]) if track.world else None
    if bundle and track.world:
        world = look.edition(track.world.stem, bundle.world(track.world.stem))
    else:
        world = generate(track.rows)
    surfaces = [
        surface.moved(placement((0, 0, -world.floor, 0, 0, 0))) for surface in layered(world.surfaces)
    ]
    centre = np.r_[track.rows[:, :2].mean(axis=0), 0]
    dome = look.dome(centre, max(_FAR_CLIP, 3 * np.ptp(track.rows[:, :2], axis=0).max()))

    packer = Packer(look, look.backdrop(world))
    meshes = {}
    parts = []
    for kind, pieces in prop_parts(bundle).items():
        for piece in pieces:
            if id(piece) not in meshes:
                meshes[id(piece)] = packer.add(piece.surfaces, _PROP_TEXTURE)
            parts.append((meshes[id(piece)], MODELS.index(kind), piece.colour))
    parts.append((packer.add(surfaces, _WORLD_TEXTURE, centre), WORLD, WHITE))
    if world.sky:
        parts.append((packer.add([dome], _WORLD_TEXTURE), WORLD, WHITE))
    return packer.arrays() | {
        "parts": np.array([(blocks.start, blocks.stop, kind) for blocks, kind, _ in parts], np.int64),
        "colours": np.array([colour for *_, colour in parts]),
        "lamps": look.lamp_table(world),
        "walls": section(np.concatenate([surface.corners for surface in surfaces]), LIDAR_HEIGHT),
        "lacking": np.array(sorted(bundle.lacking) if bundle else [], str),
    }

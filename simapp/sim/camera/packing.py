"""Turns surfaces into the packets, bounds and texels that the rasteriser reads."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from simapp.errors import UserError
from simapp.sim.camera import raster
from simapp.sim.camera.looks import Look
from simapp.sim.world.surfaces import Colour, Floats, Material, Surface, face_normals, unit

_GROUP = 128  # triangles that change their level of detail together
_WORLD_ERROR, _PROP_ERROR = 2.0, 3.0  # pixels: the side of the cells in which a coarser level merges corners
_FLAT = 0.05  # metres: what lies below this is road, and is never simplified
_LIT_EDGE = 5.0  # metres: light is found at corners, so longer edges near the lamp are split
_ALWAYS = np.array([0, 0, 0, 0, np.inf])  # ANCHOR to FARTHEST, for what has one level of detail
# Until it is packed, a triangle is three corners of x, y, z, a normal, u, v and its material's number.
_PLACE, _NORMAL, _UV, _MATERIAL = slice(0, 3), slice(3, 6), slice(6, 8), 8


class Packer:
    """Gathers meshes that share one pool of texels."""

    def __init__(self, look: Look, background: Colour) -> None:
        self._look = look
        self._packets: list[Floats] = []
        self._bounds: list[Floats] = []
        self._texels = [
            np.tile(np.array([*background, 0], np.uint8).view(np.uint32), 16)
        ]  # shown where nothing is drawn
        self._textures: dict[Any, tuple[int, int]] = {}

    def add(self, surfaces: list[Surface], largest_texture: int, lamp: Floats | None = None) -> range:
        """Return the blocks that hold a mesh. Its large triangles are split if they lie near `lamp`."""
        first = sum(map(len, self._bounds))
        materials = np.array([self._material(each.material, largest_texture) for each in surfaces])
        soup = np.concatenate(
            [
                np.dstack([each.corners, each.normals, each.uv, np.full((len(each.uv), 3), number)])
                for number, each in enumerate(surfaces)
            ]
        )
        soup = _with_area(soup if lamp is None else _split(soup, lamp))
        # What hides most comes first. Large triangles keep apart, or they would swell small ones' bounds.
        top, size = soup[..., 2].max(axis=1), np.ptp(soup[..., _PLACE], axis=1).max(axis=1)
        flat, large = (top < _FLAT) & (lamp is not None), size > 2
        group, error = (len(soup), _PROP_ERROR) if lamp is None else (_GROUP, _WORLD_ERROR)
        levels = [level for which in (~large, large) for level in _levels(soup[~flat & which], group, error)]
        if lamp is not None:
            levels.sort(key=lambda level: np.linalg.norm(level[1][:2] - lamp[:2]))
        levels += [(_ordered(soup[flat & which]), _ALWAYS, 0.0) for which in (~large, large)]
        packed = [_pack(*level, materials) for level in levels if len(level[0])]
        packets, bounds = (np.concatenate(arrays) for arrays in zip(*packed, strict=True))
        spare = -len(packets) % 8
        self._packets.append(np.pad(packets, ((0, spare), (0, 0), (0, 0))))
        self._bounds.append(_by_eights(np.pad(bounds, ((0, spare), (0, 0)))))
        return range(first, first + len(self._bounds[-1]))

    def arrays(self) -> dict[str, NDArray[Any]]:
        lists: dict[str, list[Any]] = {
            "packets": self._packets,
            "bounds": self._bounds,
            "texels": self._texels,
        }
        return {name: np.concatenate(arrays) for name, arrays in lists.items()}

    def _material(self, material: Material, largest: int) -> list[float]:
        """The fields from GLOW to SIDE."""
        texture = np.full((1, 1, 3), 255, np.uint8) if material.texture is None else material.texture
        key = texture if isinstance(texture, Path) else texture.tobytes()
        if key not in self._textures:
            chain, side = _mip_chain(texture, largest)
            self._textures[key] = sum(map(len, self._texels)), side
            self._texels.append(chain)
        return [*self._look.glow(material), *material.diffuse, *self._textures[key]]


def _mip_chain(texture: Path | NDArray[np.uint8], largest: int) -> tuple[NDArray[np.uint32], int]:
    """Square levels, bottom row first, in tiles of 4 x 4 texels, each of which is one line of cache."""
    try:
        image = (Image.open(texture) if isinstance(texture, Path) else Image.fromarray(texture)).convert(
            "RGB"
        )
    except OSError as error:
        raise UserError(f"{texture} cannot be read: {error}.") from error
    side = min(2 ** round(np.log2(image.width * image.height) / 2), largest)
    image = image.transpose(Image.Transpose.FLIP_TOP_BOTTOM).resize((side, side), Image.Resampling.BILINEAR)
    chain = np.zeros(max(2 * side * side, 16), np.uint32)
    for side in image.width >> np.arange(image.width.bit_length()):
        level = image.reduce(image.width // side)
        row, column = np.ogrid[side : 2 * side, :side]
        chain[(row & -4) * side + 4 * column + (row & 3)] = np.asarray(level.convert("RGBX")).view("<u4")[
            ..., 0
        ]
    return chain, image.width


def _with_area(soup: Floats) -> Floats:
    return np.asarray(soup[np.linalg.norm(face_normals(soup[..., _PLACE]), axis=1) > 1e-12])


def _split(soup: Floats, lamp: Floats) -> Floats:
    """Halve long edges. Whether an edge is split depends on it alone, so neighbours still meet."""
    done = []
    while len(soup):
        start, end = soup[..., _PLACE], np.roll(soup[..., _PLACE], -1, axis=1)
        length = np.linalg.norm(end - start, axis=2)
        allowed = np.maximum(_LIT_EDGE, 0.6 * np.linalg.norm((start + end)[..., :2] / 2 - lamp[:2], axis=2))
        length[length <= allowed] = 0
        long = length.any(axis=1)
        done.append(soup[~long])
        turn = (length[long].argmax(axis=1)[:, None] + np.arange(3)) % 3
        a, b, c = np.take_along_axis(soup[long], turn[..., None], axis=1).swapaxes(0, 1)
        soup = np.concatenate([np.stack([a, (a + b) / 2, c], axis=1), np.stack([(a + b) / 2, b, c], axis=1)])
    return np.concatenate(done)


def _ordered(soup: Floats) -> Floats:
    """Sort into a k-d tree, so that each run of 8, 16, 32 ... triangles lies close together."""
    size = 1 << len(soup).bit_length()
    centres, order = soup[..., _PLACE].mean(axis=1), np.arange(len(soup))
    while size > 8:
        points, starts, node = centres[order], np.arange(0, len(soup), size), np.arange(len(soup)) // size
        widest = (np.maximum.reduceat(points, starts) - np.minimum.reduceat(points, starts)).argmax(axis=1)
        order = order[np.lexsort((points[np.arange(len(soup)), widest[node]], node))]
        size //= 2
    return np.asarray(soup[order])


def _levels(soup: Floats, group: int, error: float) -> list[tuple[Floats, Floats, float]]:
    """Return each group's levels of detail: triangles, the fields from ANCHOR to FARTHEST, and MARGIN."""
    soup = _ordered(soup)
    places, index = np.unique(soup[..., _PLACE].reshape(-1, 3), axis=0, return_inverse=True)
    starts = range(0, len(soup), group)
    chains = [[(0.0, soup[start : start + group])] for start in starts]
    for cell in 0.002 * 2 ** np.arange(0, 9, 0.5) if len(soup) > 128 else ():
        cells = np.floor(places / cell).astype(np.int64) @ (1, 1 << 21, 1 << 42)
        _, cluster, members = np.unique(cells, return_inverse=True, return_counts=True)
        means = np.column_stack([np.bincount(cluster, axis) for axis in places.T]) / members[:, None]
        merged = cluster[index].reshape(-1, 3)
        survives = (merged != np.roll(merged, 1, axis=1)).all(axis=1)
        # Of the triangles that now join the same corners and face the same way, one is enough.
        turned = np.take_along_axis(merged, (merged.argmin(axis=1)[:, None] + np.arange(3)) % 3, axis=1)
        survives &= np.isin(
            np.arange(len(soup)), np.unique(turned @ (1, 1 << 21, 1 << 42), return_index=True)[1]
        )
        for start, chain in zip(starts, chains, strict=True):
            kept = start + np.flatnonzero(survives[start : start + group])
            if len(kept) < 0.7 * len(chain[-1][1]):
                coarse = soup[kept]
                coarse[..., _PLACE] = means[merged[kept]]
                chain.append((cell / error, _with_area(coarse)))
    levels = []
    for chain in chains:
        anchor, margin = _spheres(chain[0][1][..., _PLACE].reshape(1, -1, 3))
        limits = [*(nearest for nearest, _ in chain), np.inf]
        for number, (_, level) in enumerate(chain):
            levels.append((level, np.r_[anchor[0], limits[number : number + 2]], float(margin[0])))
    return levels


def _spheres(points: Floats) -> tuple[Floats, Floats]:
    centres = (points.min(axis=1) + points.max(axis=1)) / 2
    return centres, np.linalg.norm(points - centres[:, None], axis=2).max(axis=1)


def _by_eights(table: Floats) -> Floats:
    return np.ascontiguousarray(table.reshape(-1, 8, table.shape[1]).swapaxes(1, 2), np.float32)


def _pack(soup: Floats, detail: Floats, margin: float, materials: Floats) -> tuple[Floats, Floats]:
    """Return packets, and a row of bounds for each."""
    count = len(soup)
    soup = np.pad(soup, ((0, -count % 8), (0, 0), (0, 0)), "edge")
    steps = soup - soup[:, :1] * np.array([0, 1, 1])[:, None]
    steps[:, 0, _UV] -= np.floor(soup[..., _UV].min(axis=1))  # so that truncating is rounding down
    area = np.linalg.norm(face_normals(soup[..., _PLACE]), axis=1)
    uv_area = abs(np.linalg.det(steps[:, 1:, _UV]))
    steps[count:] = 0
    material = materials[soup[:, 0, _MATERIAL].astype(int)]

    table = np.empty((len(soup), raster.PACKET_FIELDS), np.float32)
    table[:, raster.CORNERS : raster.NORMALS] = steps[..., _PLACE].reshape(-1, 9)
    table[:, raster.NORMALS : raster.UV] = unit(soup[..., _NORMAL]).reshape(-1, 9)
    table[:, raster.UV : raster.GLOW] = steps[..., _UV].swapaxes(1, 2).reshape(-1, 6)
    table[:, raster.GLOW : raster.SPREAD] = material
    table.view(np.uint32)[:, raster.TEXTURE] = material[:, raster.TEXTURE - raster.GLOW]
    table[:, raster.SPREAD] = 1 / np.sqrt(np.maximum(area * uv_area, 1e-24))
    centres, radii = _spheres(soup[..., _PLACE].reshape(-1, 24, 3))
    return _by_eights(table), np.column_stack([centres, radii, np.tile([*detail, margin], (len(radii), 1))])

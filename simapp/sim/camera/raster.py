"""The triangle rasteriser, which works on eight triangles, scanlines or samples at a time.

A picture is a grid of cells, sampled at their corners (even scanlines) and centres (odd ones). Triangles
leave only a depth, a texel's address and a light in each sample, so a texel is fetched once however much is
drawn over it. Edges are found in homogeneous coordinates, where a triangle that reaches behind the camera
needs no clipping.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simapp.compiled import kernel
from simapp.sim.camera.lanes import (
    as_floats,
    as_halves,
    as_words,
    bits,
    ceil,
    count_from,
    floor,
    least,
    load,
    look_up,
    lowest_bit,
    magnitude,
    most,
    spread,
    sqrt,
    store,
    where,
    whole,
)  # fmt: skip

# A packet is eight triangles: eight floats for each of these fields. CORNERS and UV hold the first corner
# and the steps from it to the other two. TEXTURE is where its mip chain starts.
CORNERS, NORMALS, UV, GLOW, DIFFUSE, TEXTURE, SIDE, SPREAD, PACKET_FIELDS = 0, 9, 18, 24, 27, 30, 31, 32, 33
# A block of bounds covers eight packets: a sphere round each, and the distances from ANCHOR, in focal
# lengths, between which its level of detail is the one to draw.
CENTRE, RADIUS, ANCHOR, NEAREST, FARTHEST, MARGIN, BOUND_FIELDS = 0, 3, 4, 7, 8, 9, 10
# What is worked out for a packet's triangles before they are filled.
_EDGES, _PLANES, _BOX, _DETAIL, _TINT, _SPANS, _SETUP_FIELDS = 0, 9, 21, 25, 26, 27, 34
type Window = tuple[float, float, int, int]
_NEAR_CLIP = 0.02
_OVERLAP = 0.002  # of a sample, so that rounding opens no crack between neighbours
_EXPONENT, _FULL_LIGHT = 0x7F800000, 0xFF808080

_part = kernel(_nrt=False, forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True)


@_part
def _triple(array: Any, at: int) -> Any:
    return load(array, at), load(array, at + 8), load(array, at + 16)


@_part
def _store_triple(array: Any, at: int, triple: Any) -> None:
    store(array, at, triple[0])
    store(array, at + 8, triple[1])
    store(array, at + 16, triple[2])


@_part
def _dot(a: Any, b: Any) -> Any:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@_part
def _cross(a: Any, b: Any) -> Any:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@_part
def _plus(a: Any, b: Any) -> Any:
    return a[0] + b[0], a[1] + b[1], a[2] + b[2]


@_part
def _minus(a: Any, b: Any) -> Any:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@_part
def _times(a: Any, factor: Any) -> Any:
    return a[0] * factor, a[1] * factor, a[2] * factor


@_part
def _apply(rows: Any, vector: Any) -> Any:
    return _dot(rows[0], vector), _dot(rows[1], vector), _dot(rows[2], vector)


@_part
def _range(a: Any, b: Any, c: Any, ahead: Any, limit: float) -> Any:
    """The extent of three corners within 0 to `limit`, or all of that where one is not `ahead`."""
    low, high = least(least(a, b), c) - _OVERLAP, most(most(a, b), c) + _OVERLAP
    return where(ahead, most(low, 0), 0), where(ahead, least(high, limit), limit)


@_part
def _light(packets: Any, at: int, corner: int, position: Any, lamps: Any, gamma: bool) -> Any:
    """The red, green and blue by which a texel is multiplied at one corner."""
    normal = _triple(packets, at + 8 * (NORMALS + 3 * corner))
    zero = spread(0)
    total = zero, zero, zero
    for index in range(len(lamps)):
        lamp = lamps[index]
        if lamp[3]:
            towards = lamp[0] - position[0], lamp[1] - position[1], lamp[2] - position[2]
            far = sqrt(_dot(towards, towards))
            fading = far * (lamp[7] + far * (lamp[8] + far * lamp[9]))
            share = where(far < lamp[10], most(_dot(normal, towards) / fading, 0), 0)
        else:
            share = most(_dot(normal, (lamp[0], lamp[1], lamp[2])), 0)
        total = _plus(total, (share * lamp[4], share * lamp[5], share * lamp[6]))
    diffuse = _triple(packets, at + 8 * DIFFUSE)
    lit = total[0] * diffuse[0], total[1] * diffuse[1], total[2] * diffuse[2]
    red, green, blue = _plus(lit, _triple(packets, at + 8 * GLOW))
    return (sqrt(red), sqrt(green), sqrt(blue)) if gamma else (red, green, blue)


@_part
def _set_up(packets: Any, at: int, view: Any, lighting: Any, setup: Any) -> Any:
    """Fill `setup` for a packet, and return a bit for each of its triangles that may cover a sample."""
    eye, projection, width, lines, sharpness = view
    corner = _triple(packets, at + 8 * CORNERS)
    step1, step2 = _triple(packets, at + 8 * (CORNERS + 3)), _triple(packets, at + 8 * (CORNERS + 6))
    a, ab, ac = _apply(projection, _minus(corner, eye)), _apply(projection, step1), _apply(projection, step2)
    b, c = _plus(a, ab), _plus(a, ac)
    normal = _cross(ab, ac)
    volume = _dot(normal, a)
    ahead = least(least(a[2], b[2]), c[2]) > _NEAR_CLIP
    wa, wb, wc = 1 / a[2], 1 / b[2], 1 / c[2]
    left, right = _range(a[0] * wa, b[0] * wb, c[0] * wc, ahead, width)
    top, bottom = _range(a[1] * wa, b[1] * wb, c[1] * wc, ahead, lines)
    top = ceil(top)
    seen = (volume < 0) & (most(most(a[2], b[2]), c[2]) > _NEAR_CLIP) & (top <= bottom)
    visible = bits(seen & (ceil(left * 2) <= right * 2))
    if not visible:
        return 0
    _store_triple(setup, 8 * _BOX, (left, right, top))
    store(setup, 8 * (_BOX + 3), bottom)

    # Each of these is linear over the picture: 1 / depth, and the weight of each corner over depth.
    scale = 1 / volume
    nearness = _times(normal, scale)
    weight_b, weight_c = _times(_cross(ac, a), scale), _times(_cross(a, ab), scale)
    weights = _minus(_minus(nearness, weight_b), weight_c), weight_b, weight_c
    for index in range(3):
        x, y, constant = weights[index]
        x = where(magnitude(x) > magnitude(y) * 1e-9, x, magnitude(y) * 1e-9)
        constant = constant + (magnitude(x) + magnitude(y)) * _OVERLAP
        _store_triple(setup, 8 * (_EDGES + 3 * index), (x, y * (-1 / x), constant * (-1 / x)))

    lamps, gamma, paint = lighting
    light_a = _light(packets, at, 0, corner, lamps, gamma)
    light_b = _light(packets, at, 1, _plus(corner, step1), lamps, gamma)
    light_c = _light(packets, at, 2, _plus(corner, step2), lamps, gamma)
    # A triangle has one tint, in which 128 is full light. A brightness of up to 256 varies across it.
    level = _apply((light_a, light_b, light_c), (0.3, 0.59, 0.11))
    peak = most(most(level[0], level[1]), most(level[2], 1e-6))
    mixed = _times(_plus(_plus(light_a, light_b), light_c), peak * 128 / (level[0] + level[1] + level[2]))
    tint = whole(spread(0))
    for index in range(3):
        tint = tint | whole(least(most(mixed[index] * paint[index], 0) + 0.5, 255)) << 8 * index
    store(setup, 8 * _TINT, as_floats(tint))
    store(setup, 8 * _DETAIL, magnitude(volume) * load(packets, at + 8 * SPREAD) * sharpness)

    brightness = _times((level[0], level[1] - level[0], level[2] - level[0]), 255.5 / peak)
    values = _triple(packets, at + 8 * UV), _triple(packets, at + 8 * (UV + 3)), brightness
    _store_triple(setup, 8 * _PLANES, nearness)
    for index in range(3):
        first, to_b, to_c = values[index]
        plane = _plus(_times(nearness, first), _plus(_times(weight_b, to_b), _times(weight_c, to_c)))
        _store_triple(setup, 8 * (_PLANES + 3 + 3 * index), plane)
    return visible


@_part
def _lane(setup: Any, at: int) -> Any:
    """One triangle's share of three fields, in every lane."""
    return spread(setup[at]), spread(setup[at + 8]), spread(setup[at + 16])


@_part
def _fill(setup: Any, lane: Any, texture: Any, largest: Any, samples: Any) -> None:
    """Draw one triangle of the packet that `setup` describes."""
    depths, addresses, lights = samples
    box, planes = lane + 8 * _BOX, lane + 8 * _PLANES
    detail, tint = setup[lane + 8 * _DETAIL], np.float32(setup[lane + 8 * _TINT]).view(np.uint32)
    near, us = _lane(setup, planes), _lane(setup, planes + 24)
    vs, shades = _lane(setup, planes + 48), _lane(setup, planes + 72)
    top, bottom = int(setup[box + 16]), int(setup[box + 24])
    while top <= bottom:
        ys, left, right = count_from(top), spread(setup[box]), spread(setup[box + 8])
        for edge in range(3):
            side, slope, offset = _lane(setup, lane + 8 * (_EDGES + 3 * edge))
            crossing = ys * slope + offset
            left = most(where(side > 0, crossing, 0), left)
            right = where(side > 0, right, least(crossing, right))
        shifts = ys * 0.5 - floor(ys * 0.5)
        left, right = ceil(left - shifts), right - shifts
        store(setup, 8 * _SPANS, as_floats(whole(ys * depths.shape[1] + left)))
        _store_triple(setup, 8 * (_SPANS + 1), (left + shifts, right + shifts, ys * near[1] + near[2]))
        rows = ys * us[1] + us[2], ys * vs[1] + vs[2], ys * shades[1] + shades[2]
        _store_triple(setup, 8 * (_SPANS + 4), rows)
        spans = bits((left <= right) & (ys <= bottom))
        while spans:
            span = 8 * _SPANS + lowest_bit(spans)
            spans &= spans - 1
            at = np.intp(np.float32(setup[span]).view(np.uint32))
            first, last, near_row = _lane(setup, span + 8)
            u_row, v_row, shade_row = _lane(setup, span + 32)
            x = first + count_from(0)
            while True:
                nearness, before = x * near[0] + near_row, load(depths, at)
                wins = (x <= last) & (nearness > before)
                if bits(wins):
                    depth = 1 / nearness
                    side = as_floats(
                        as_words(least(most(nearness * nearness * detail, 1), largest)) & _EXPONENT
                    )
                    across, scale = whole(side), side * depth
                    u, v = whole((x * us[0] + u_row) * scale), whole((x * vs[0] + v_row) * scale)
                    row = (v & across - 1) + across
                    address = (row & -4) * across + ((u & across - 1) << 2) + (row & 3) + texture
                    shade = least(whole((x * shades[0] + shade_row) * depth), 255)
                    # With both loads before any store, LLVM cannot use masked stores, which are slow on AMD.
                    address = where(wins, address, load(addresses, at))
                    light = where(wins, shade << 24 | tint, load(lights, at))
                    store(depths, at, where(wins, nearness, before))
                    store(addresses, at, address)
                    store(lights, at, light)
                at, x = at + 8, x + 8
                if not bits(x <= last):
                    break
        top += 8


@_part
def _draw_blocks(mesh: Any, blocks: Any, view: Any, focal: float, lighting: Any, work: Any) -> None:
    packets, bounds, textures = mesh
    setup, samples = work
    eye, (to_x, to_y, to_z), width, lines, _ = view
    sides = to_x, _minus(_times(to_z, width), to_x), to_y, _minus(_times(to_z, lines), to_y)
    lengths = (
        math.sqrt(_dot(sides[0], sides[0])), math.sqrt(_dot(sides[1], sides[1])),
        math.sqrt(_dot(sides[2], sides[2])), math.sqrt(_dot(sides[3], sides[3])),
    )  # fmt: skip
    for block in range(blocks[0], blocks[1]):
        at = block * 8 * BOUND_FIELDS
        centre, radius = _minus(_triple(bounds, at + 8 * CENTRE), eye), load(bounds, at + 8 * RADIUS)
        anchor = _minus(_triple(bounds, at + 8 * ANCHOR), eye)
        far = most(sqrt(_dot(anchor, anchor)) - load(bounds, at + 8 * MARGIN), 0) * (1 / focal)
        wanted = (far >= load(bounds, at + 8 * NEAREST)) & (far < load(bounds, at + 8 * FARTHEST))
        for index in range(4):
            wanted = wanted & (_dot(centre, sides[index]) + radius * lengths[index] > 0)
        remaining = bits(wanted)
        while remaining:
            packet = 8 * block + lowest_bit(remaining)
            remaining &= remaining - 1
            visible = _set_up(packets, packet * 8 * PACKET_FIELDS, view, lighting, setup)
            while visible:
                lane = lowest_bit(visible)
                visible &= visible - 1
                _fill(setup, lane, textures[packet, TEXTURE, lane], packets[packet, SIDE, lane], samples)


@_part
def _lit(texel: Any, tint: Any, shade: Any) -> Any:
    return least((texel * ((tint * shade + 128) >> 8) + 64) >> 7, 255)


def canvas_size(window: Window) -> int:
    return 3 * (2 * window[3] + 1) * (window[2] + 15)


@kernel()
def draw(
    packets: NDArray[np.float32],
    bounds: NDArray[np.float32],
    texels: NDArray[np.uint32],
    parts: NDArray[np.int64],
    paints: NDArray[np.float64],
    poses: NDArray[np.float64],
    hide: int,
    lamps: NDArray[np.float32],
    gamma: bool,
    camera: tuple[float, ...],
    window: Window,
    canvas: NDArray[np.uint32],
) -> NDArray[np.uint32]:
    """Return the samples of a window of a picture, as words of red, green and blue.

    A row of `parts` is a range of blocks and the row of `poses` that places them, or -1 for the world.
    A row of `lamps` is x, y, z, whether that is a place and not a direction, red, green, blue, three terms
    of fading, and a range. `camera` is x, y, z, yaw, pitch, the focal length in cells across and in cells
    down, and texels a cell. `window` is where the lens's axis falls in it, and its size, all in cells.
    The samples lie in `canvas`, which must have the room that `canvas_size` gives.
    """
    x, y, z, yaw, pitch, focal_across, focal, grain = camera
    centre_x, centre_y, width, height = window
    shape = 2 * height + 1, (width + 7) // 8 * 8 + 8
    planes = canvas[: 3 * shape[0] * shape[1]].reshape(3, *shape)
    canvas[: 2 * shape[0] * shape[1]] = 0
    samples = planes[0].view(np.float32), planes[1], planes[2]
    work = np.empty(8 * _SETUP_FIELDS, np.float32), samples
    turned = lamps.copy()
    for index in range(len(parts)):
        prop = parts[index, 2]
        px, py, turn = (0.0, 0.0, 0.0) if prop < 0 else (poses[prop, 0], poses[prop, 1], poses[prop, 2])
        if prop >= 0 and (prop == hide or not math.isfinite(px + py + turn)):
            continue
        # The camera and the lamps move into the part's frame, which is cheaper than the other way round.
        cos, sin = math.cos(turn), math.sin(turn)
        for lamp in range(len(lamps)):
            dx, dy = lamps[lamp, 0] - px * lamps[lamp, 3], lamps[lamp, 1] - py * lamps[lamp, 3]
            turned[lamp, 0], turned[lamp, 1] = dx * cos + dy * sin, dy * cos - dx * sin
        eye = (x - px) * cos + (y - py) * sin, (y - py) * cos - (x - px) * sin, z
        cos, sin = math.cos(yaw - turn), math.sin(yaw - turn)
        forward = cos * math.cos(pitch), sin * math.cos(pitch), -math.sin(pitch)
        right = sin, -cos, 0.0
        to_x = _plus(_times(right, focal_across), _times(forward, centre_x))
        to_y = _plus(_times(_cross(forward, right), 2 * focal), _times(forward, 2 * centre_y))
        view = eye, (to_x, to_y, forward), float(width), 2.0 * height, grain / (2 * focal_across)
        lighting = turned, gamma, (paints[index, 0], paints[index, 1], paints[index, 2])
        mesh = packets, bounds, packets.view(np.uint32)
        _draw_blocks(mesh, (parts[index, 0], parts[index, 1]), view, focal, lighting, work)
    colours: NDArray[np.uint32] = samples[1]
    lights = samples[2]
    for at in range(0, colours.size, 8):
        word = where(load(colours, at) > 0, load(lights, at), _FULL_LIGHT)
        # Red and blue, then green, each with sixteen bits in which to be multiplied.
        shade = as_halves(word >> 24 | word >> 24 << 16) + 1
        texel, tint = as_halves(look_up(texels, colours, at)), as_halves(word)
        lit = _lit(texel & 255, tint & 255, shade) | _lit(texel >> 8, tint >> 8, shade) << 8
        store(colours, at, as_words(lit))
    return colours

"""Cars and obstacles: a bundle's where it has them, and otherwise our own."""

from dataclasses import dataclass, replace

import numpy as np

from simapp.sim.world.bundle import Bundle
from simapp.sim.world.surfaces import (
    BLACK,
    WHITE,
    Colour,
    Floats,
    Material,
    Surface,
    box,
    face_normals,
    placement,
    sheet,
    unit,
)  # fmt: skip

RACECAR, BOT_CAR = "racecar", "bot_car"
_BOXES = {
    "box_obstacle": (0.4, 0.3, 0.25),
    "deepracer_box_obstacle": (0.36, 0.265, 0.24),
    "amazon_box_obstacle": (0.4, 0.3, 0.25),
}
KINDS = (RACECAR, BOT_CAR, *_BOXES)
# Pictures for people always show our own car, which looks better and has a twentieth of the triangles.
FILMED_CAR = "filmed_car"
MODELS = (*KINDS, FILMED_CAR)
BUNDLED_MODELS = tuple(f"models/{kind}" for kind in KINDS[1:])
COLOURS = {
    "Black": (0.1, 0.1, 0.1),
    "Grey": (0.529, 0.584, 0.588),
    "Blue": (0.266, 0.372, 0.898),
    "Red": (0.878, 0.101, 0.145),
    "Orange": (1.0, 0.627, 0.039),
    "White": WHITE,
    "Purple": (0.611, 0.164, 0.764),
}
_PAINT = Material(WHITE, WHITE)


@dataclass(frozen=True)
class Part:
    """Surfaces whose colours are all multiplied by `colour`, or by another that takes its place."""

    surfaces: list[Surface]
    colour: Colour = WHITE


def prop_parts(bundle: Bundle | None) -> dict[str, list[Part]]:
    """Return each kind, standing on z = 0 and facing +x. A car's first part is its body."""
    props = {FILMED_CAR: _car()}
    for kind, model in zip(KINDS[1:], BUNDLED_MODELS, strict=True):
        if bundle and bundle.find(f"{model}/model.config"):
            props[kind] = _bundled(bundle, model, _BOXES[kind][2] / 2 if kind in _BOXES else 0)
        else:
            props[kind] = [_box(kind)] if kind in _BOXES else props[FILMED_CAR]
    return {RACECAR: props[BOT_CAR], **props}


def _bundled(bundle: Bundle, model: str, lift: float) -> list[Part]:
    parts = []
    for visual in bundle.model_visuals(model):
        raised = replace(visual, transform=placement((0, 0, lift, 0, 0, 0)) @ visual.transform)
        if visual.material:
            parts.append(Part(bundle.surfaces(replace(raised, material=_PAINT)), visual.material.diffuse))
        else:
            parts.append(Part(bundle.surfaces(raised)))
    return sorted(parts, key=lambda part: -sum(len(surface.corners) for surface in part.surfaces))


def _box(kind: str) -> Part:
    size = _BOXES[kind]
    centre = 0, 0, size[2] / 2
    if kind == "box_obstacle":
        return Part([box(centre, size, _PAINT)], (0.482, 0.38, 0.309))
    down, across = np.mgrid[-1:1:128j, -1:1:128j]
    if kind == "amazon_box_obstacle":
        face = np.where((abs(across) < 0.14)[..., None], (128, 108, 76), (178, 152, 112))
        face[(abs(across - 0.55) < 0.25) & (abs(down - 0.4) < 0.25)] = 225, 222, 212
    else:
        chevrons = (abs(across - abs(down) * 0.6 + 0.15) < 0.14) & (abs(down) < 0.6)
        face = np.where(chevrons[..., None], (170, 30, 150), (28, 32, 66))
    return Part([box(centre, size, Material(WHITE, WHITE, BLACK, face.astype(np.uint8)))])


def _solid(colour: Colour) -> Material:
    return Material(colour, colour)


def _hull(stations: list[tuple[float, float, float, float]], material: Material) -> Surface:
    """A smooth shell through rounded sections, each an x, a half-width, a bottom and a top, rear first."""
    outline = np.array([(0, 0), (0.9, 0), (1, 0.3), (0.95, 0.7), (0.7, 0.95), (0, 1)])
    across, up = np.vstack([outline, outline[-2::-1] * (-1, 1)]).T
    x, half, bottom, top = np.array(stations).T[..., None]
    grid = np.stack(np.broadcast_arrays(x, half * across, bottom + (top - bottom) * up), axis=-1)
    ends = np.broadcast_to(grid[[0, -1]].mean(axis=1, keepdims=True), grid[:2].shape)
    grid = np.concatenate([ends[:1], grid, ends[1:]])
    normals = unit(np.cross(np.gradient(grid, axis=1), np.gradient(grid, axis=0)))
    normals[0], normals[-1] = (-1, 0, 0), (1, 0, 0)
    return Surface(sheet(grid), sheet(normals), sheet(grid)[..., :2], material)


def _wheel(x: float, y: float) -> list[Surface]:
    turn = np.linspace(0, -2 * np.pi, 15)

    def turned(profile: list[tuple[float, float]]) -> Floats:
        radius, out = np.array(profile).T[..., None]
        grid = np.broadcast_arrays(x + radius * np.cos(turn), y + out, 0.036 + radius * np.sin(turn))
        corners = sheet(np.stack(grid, axis=-1))
        return np.asarray(corners[np.linalg.norm(face_normals(corners), axis=1) > 0])

    tyre = turned([(0.021, -0.017), (0.036, -0.015), (0.036, 0.015), (0.021, 0.017)])
    rims = np.concatenate([turned([(0, -0.013), (0.021, -0.017)]), turned([(0.021, 0.017), (0, 0.013)])])
    return [Surface.flat(tyre, _solid((0.07, 0.07, 0.075))), Surface.flat(rims, _solid((0.7, 0.7, 0.72)))]


def _car() -> list[Part]:
    """A rally car that fills the crash rectangle."""
    shell = [
        (-0.158, 0.062, 0.04, 0.098), (-0.14, 0.074, 0.028, 0.108), (-0.08, 0.078, 0.024, 0.112),
        (0, 0.07, 0.022, 0.104), (0.08, 0.075, 0.022, 0.096), (0.135, 0.066, 0.022, 0.074),
        (0.161, 0.044, 0.026, 0.052),
    ]  # fmt: skip
    cabin = [(-0.118, 0.05, 0.095, 0.108), (-0.07, 0.056, 0.09, 0.154), (0.01, 0.055, 0.09, 0.152)]
    roof = [(-0.076, 0.04, 0.144, 0.153), (-0.06, 0.049, 0.142, 0.16), (0, 0.048, 0.141, 0.159)]
    body = [
        _hull(shell, _PAINT),
        _hull([*roof, (0.018, 0.04, 0.142, 0.15)], _PAINT),
        box((-0.143, 0, 0.146), (0.036, 0.17, 0.005), _PAINT),
    ]
    dark, white = _solid((0.08, 0.08, 0.09)), _solid((0.8, 0.8, 0.8))
    trim = [
        _hull([*cabin, (0.075, 0.046, 0.08, 0.096)], _solid((0.13, 0.2, 0.28))),
        box((-0.03, 0, 0.1595), (0.064, 0.022, 0.002), white),
        box((-0.15, 0, 0.036), (0.022, 0.11, 0.018), dark),
        box((-0.158, 0, 0.06), (0.004, 0.036, 0.013), white),
    ]
    wheels = []
    for side in (-1, 1):
        trim += [
            box((-0.14, 0.04 * side, 0.122), (0.012, 0.005, 0.044), dark),
            box((-0.143, 0.086 * side, 0.144), (0.038, 0.003, 0.022), white),
            box((-0.157, 0.04 * side, 0.08), (0.006, 0.032, 0.011), Material(BLACK, BLACK, (1, 0.12, 0.08))),
            box((0.148, 0.036 * side, 0.054), (0.014, 0.022, 0.011), Material(BLACK, BLACK, (1, 1, 0.85))),
        ]
        wheels += _wheel(-0.082, 0.081 * side) + _wheel(0.082, 0.081 * side)
    return [Part(body, (0.156, 0.156, 0.156)), Part(trim), Part(wheels)]

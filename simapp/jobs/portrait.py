"""One picture of a track: its map beside the car's view from the start."""

import math
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from simapp.errors import UserError
from simapp.settings import Settings
from simapp.sim.camera.scene import Scene, View
from simapp.sim.tracks import Track

_SIZE = 640, 480
_WAYPOINT_LABELS = 12


def save_portrait(track: Track, settings: Settings, path: Path) -> None:
    """The map numbers some waypoints in driving order, and an arrow leaves the start."""
    scene, no_props = Scene(track, settings.generation or "classic", [], settings), np.empty((0, 3))
    centre = track.rows[:: -1 if settings.reverse_dir else 1, :2]
    x, y = centre[0]
    dx, dy = next(step for step in centre - centre[0] if step.any())
    yaw = math.atan2(dy, dx)
    above = View.from_above(track, _SIZE)
    views = above, View.from_car(x, y, yaw)
    image = Image.fromarray(np.hstack([scene.picture(no_props, view, _SIZE) for view in views]))

    draw, font = ImageDraw.Draw(image), ImageFont.load_default(14)
    stride = math.ceil(len(centre) / _WAYPOINT_LABELS)
    for number in range(stride, len(centre) - stride // 2, stride):
        place = above.project(centre[number, 0], centre[number, 1], 0, _SIZE)[:2]
        draw.text(place, str(number), "white", font, "mm", stroke_width=2, stroke_fill="black")
    start = above.project(x, y, 0, _SIZE)[:2]
    draw.regular_polygon((*start, 11), 3, math.degrees(yaw) - 90, "#e01a25", "white")
    draw.text((12, 10), track.name, "white", ImageFont.load_default(22), stroke_width=2, stroke_fill="black")
    try:
        image.save(path)
    except (OSError, ValueError) as error:
        raise UserError(
            f"{path} cannot be saved: {error}. Give a .png file in a folder that exists."
        ) from error

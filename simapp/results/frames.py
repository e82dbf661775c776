"""Video frames in the encoder's own form: a plane of brightness, then two of colour at half the size."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from simapp.compiled import kernel

type Pixels = NDArray[np.uint8]


def blank(width: int, height: int) -> Pixels:
    """Return room for yuv420p: one and a half rows for each of the picture's. Both sides must be even."""
    return np.empty((height * 3 // 2, width), np.uint8)


def to_yuv(rgb: Pixels) -> Pixels:
    paint(frame := blank(rgb.shape[1], len(rgb)), rgb, 0, 0)
    return frame


@kernel()
def paint(frame: Pixels, rgb: Pixels, left: int, top: int) -> None:
    """Put a picture inside a frame, in BT.601. Its sides and its place must be even.

    FFmpeg's own conversion costs as much as encoding the frame.
    """
    rows, width, _ = rgb.shape
    height, half, narrow = len(frame) * 2 // 3, width // 2, np.uint16
    source, planes = rgb.reshape(rows, width * 3), frame.reshape(height * 3, frame.shape[1] // 2)
    sums = np.empty((3, width), np.uint16)
    reds, greens, blues = sums[0], sums[1], sums[2]
    for row in range(rows // 2):
        sums[:] = 0
        for line in range(2 * row, 2 * row + 2):
            pixels, brightness = source[line], frame[top + line][left:]
            for x in range(width):
                red, green, blue = pixels[3 * x], pixels[3 * x + 1], pixels[3 * x + 2]
                brightness[x] = narrow(66 * red + 129 * green + 25 * blue + 4224) >> 8
                reds[x] += red
                greens[x] += green
                blues[x] += blue
        colour_row = 2 * height + top // 2 + row
        us, vs = planes[colour_row][left // 2 :], planes[colour_row + height // 2][left // 2 :]
        for x in range(half):
            r = narrow(reds[2 * x] + reds[2 * x + 1] + 2) >> 2
            g = narrow(greens[2 * x] + greens[2 * x + 1] + 2) >> 2
            b = narrow(blues[2 * x] + blues[2 * x + 1] + 2) >> 2
            us[x] = narrow(112 * b - 38 * r - 74 * g + 32896) >> 8
            vs[x] = narrow(112 * r - 94 * g - 18 * b + 32896) >> 8


class Sprite(NamedTuple):
    """A small frame and the opacity of each of its samples, to be laid over others."""

    frame: Pixels
    opacity: Pixels

    @classmethod
    def of(cls, image: Image.Image) -> Self:
        image = image.crop((0, 0, image.width + image.width % 2, image.height + image.height % 2))
        alpha = image.getchannel("A")
        colour_alpha = np.tile(np.asarray(alpha.reduce(2)), (2, 1)).reshape(-1, image.width)
        # Where a sprite is clear, its colour must be its neighbours', or edges would get a fringe.
        rgb = np.array(image.convert("RGB"))
        around = np.asarray(image.reduce(2).convert("RGB")).repeat(2, axis=0).repeat(2, axis=1)
        frame = to_yuv(around)
        frame[: image.height] = to_yuv(rgb)[: image.height]
        return cls(frame, np.vstack([np.asarray(alpha), colour_alpha]))

    def lay_on(self, frame: Pixels, left: int, top: int) -> None:
        """Change `frame`, unless the sprite would reach outside it."""
        _blend(frame, self.frame, self.opacity, left, top)


@kernel()
def _blend(frame: Pixels, sprite: Pixels, opacity: Pixels, left: int, top: int) -> None:
    height, width, rows, columns = len(frame) * 2 // 3, frame.shape[1], len(sprite) * 2 // 3, sprite.shape[1]
    if not (0 <= left <= width - columns and 0 <= top <= height - rows):
        return
    flat, flat_sprite, flat_opacity = frame.ravel(), sprite.ravel(), opacity.ravel()
    for quarters, scale in (0, 1), (4, 2), (5, 2):
        across = columns // scale
        for row in range(rows // scale):
            to = quarters * height * width // 4 + (top // scale + row) * (width // scale) + left // scale
            at = quarters * rows * columns // 4 + row * across
            under, over, shares = flat[to : to + across], flat_sprite[at:], flat_opacity[at:]
            for x in range(across):
                under[x] = np.uint16(over[x] * (shares[x] + 1) + under[x] * (255 - shares[x])) >> 8

"""Turns the rasteriser's samples into pixels."""

import numpy as np
from numpy.typing import NDArray

from simapp.compiled import kernel
from simapp.sim.camera.lanes import channels, load, low_bytes, pixels, rgb_pairs, store


@kernel()
def to_grey(samples: NDArray[np.uint32], weights: tuple[int, int, int, int]) -> NDArray[np.uint8]:
    """One pixel a cell. `weights` are those of red, green and blue, then what is added, in 65,536ths.

    Weighing a centre by 1/2 and its corners by 1/8 is the tent filter with which upstream shrinks its frames.
    """
    red, green, blue, bias = weights
    height, stride = len(samples) // 2, samples.shape[1]
    grey = np.empty((height, stride - 8, 1), np.uint8)
    for row in range(height):
        for column in range(0, stride - 8, 8):
            above = 2 * row * stride + column
            centre, below = above + stride, above + 2 * stride
            total = channels(load(samples, above)) + channels(load(samples, above + 1))
            total = total + channels(load(samples, below)) + channels(load(samples, below + 1))
            word = pixels((total + channels(load(samples, centre)) * 4 + 4) >> 3)
            level = (word & 255) * red + (word >> 8 & 255) * green + (word >> 16 & 255) * blue + bias
            store(grey, row * (stride - 8) + column, low_bytes(level >> 16))
    return grey


@kernel()
def to_rgb(samples: NDArray[np.uint32], width: int) -> NDArray[np.uint8]:
    """Two pixels a cell: one on its centre, and one on its right edge.

    That halves the cost of a large picture, and still smooths the ground's edges, which are mostly level.
    """
    height, stride = len(samples) // 2, samples.shape[1]
    # Sixteen pixels are stored at a time, so each row runs into the next, and the last into a spare end.
    rgb = np.empty(3 * (height * width + 16), np.uint8)
    for row in range(height):
        for column in range(0, (width + 1) // 2, 8):
            above = 2 * row * stride + column
            centre, below = above + stride, above + 2 * stride
            left = channels(load(samples, above)) + channels(load(samples, below))
            right = channels(load(samples, above + 1)) + channels(load(samples, below + 1))
            middle = channels(load(samples, centre))
            first = ((left + right) * 3 + middle * 20 + 16) >> 5
            second = (right * 3 + middle + channels(load(samples, centre + 1)) + 4) >> 3
            store(rgb, 3 * (row * width + 2 * column), rgb_pairs(pixels(first), pixels(second)))
    return rgb[: 3 * height * width].reshape(height, width, 3)

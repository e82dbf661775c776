"""Arrays that start on a cache line, so that no vector load straddles two."""

import math

import numpy as np
from numpy.typing import NDArray

_LINE = 64


def aligned_bytes(size: int, at: int = 0) -> NDArray[np.uint8]:
    """Return an uninitialised buffer whose byte `at` starts a line."""
    padded = np.empty(size + _LINE, np.uint8)
    return padded[-(padded.ctypes.data + at) % _LINE :][:size]


def aligned_empty(shape: tuple[int, ...]) -> NDArray[np.float32]:
    return aligned_bytes(4 * math.prod(shape)).view(np.float32).reshape(shape)


def aligned(array: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return the array itself if the kernels can take it as it is, else a copy that they can."""
    if array.dtype == np.float32 and array.flags.carray and array.ctypes.data % _LINE == 0:
        return array
    copy = aligned_empty(array.shape)
    copy[...] = array
    return copy

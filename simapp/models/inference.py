"""Runs a network on one observation, on one thread."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from simapp.errors import UserError
from simapp.memory import aligned, aligned_empty
from simapp.models.kernels import BLOCK, LANES, convolve, convolve_narrow, dense
from simapp.models.layers import PIXEL_RANGE, Layer, Network, Shape, Tensor, Tensors


class Inference:
    """A list of kernel calls on buffers that are made once, so one thread at a time may use it.

    Most buffers hold values before ReLU, which the next layer applies by skipping what is not positive.
    """

    def __init__(self, network: Network, input_shapes: Mapping[str, Shape], tensors: Tensors) -> None:
        self._tensors = tensors
        self._calls: list[Callable[[], None]] = []
        self._inputs = {sensor: aligned_empty(shape) for sensor, shape in input_shapes.items()}
        joined, start = aligned_empty(network.middleware[0].kernel_shape[:1]), 0
        for sensor, branch in network.branches.items():
            shape = branch[-1].output_shape
            end = start + math.prod(shape)
            self._chain(branch, self._inputs[sensor], joined[start:end].reshape(shape), from_sensor=True)
            start = end
        (width,) = network.head[-1].output_shape
        last = aligned_empty((width + -width % BLOCK,))
        self._chain(network.middleware + network.head, joined, last, from_sensor=False)
        self._outputs = last[:width]

    def __call__(self, observation: Mapping[str, ArrayLike]) -> Tensor:
        for sensor, buffer in self._inputs.items():
            given = np.asarray(observation.get(sensor, ()))
            if given.shape != buffer.shape and (*given.shape, 1) != buffer.shape:
                found = (
                    f"its shape is {given.shape}" if sensor in observation else f"it has {list(observation)}"
                )
                raise UserError(f"The observation needs {sensor} with the shape {buffer.shape}, but {found}.")
            buffer[...] = given.reshape(buffer.shape)
        for call in self._calls:
            call()
        return self._outputs.copy()

    def _chain(self, layers: Sequence[Layer], inputs: Tensor, last: Tensor, *, from_sensor: bool) -> None:
        for layer in layers:
            out = last if layer is layers[-1] else aligned_empty(layer.output_shape)
            weights, bias = self._tensors[layer.kernel], self._tensors[layer.bias]
            raw = from_sensor and layer is layers[0]
            if out.ndim == 1:
                call = partial(dense, inputs, _widened(weights), _widened(bias), not raw, out)
            else:
                weights = weights.reshape((1, 1, *weights.shape)[-4:]) / np.float32(PIXEL_RANGE if raw else 1)
                kernel = convolve_narrow if len(bias) == LANES else convolve
                call = partial(kernel, inputs, aligned(weights), aligned(bias), layer.stride, out)
            self._calls.append(call)
            inputs = out


def _widened(tensor: Tensor) -> Tensor:
    """Pad the last layer with zero columns. Every other dense layer is already whole blocks wide."""
    extra = -tensor.shape[-1] % BLOCK
    return aligned(np.pad(tensor, [(0, 0)] * (tensor.ndim - 1) + [(0, extra)]) if extra else tensor)

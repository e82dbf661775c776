"""A policy in torch, with one trunk under all its heads. It reads and writes a checkpoint's tensors."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from simapp.models.layers import PIXEL_RANGE, Layer, Tensors, exploration_shapes, policy_network
from simapp.models.layers import Tensor as Array
from simapp.models.metadata import Metadata
from simapp.training.initial import PIXEL_GAIN, PIXEL_MEAN


class _Dense(nn.Module):
    """Acts on the last axis, less its `mean`.

    Inputs that come from a ReLU are all positive, so Adam would push thousands of weights the same way at
    once and silence units. Taking away their mean prevents that, and folds into the bias exactly.
    """

    mean: Tensor

    def __init__(self, layer: Layer, tensors: Tensors) -> None:
        super().__init__()
        self.layer, self.recentre = layer, False
        self.kernel = nn.Parameter(torch.tensor(tensors[layer.kernel]))
        self.bias = nn.Parameter(torch.tensor(tensors[layer.bias]))
        self.register_buffer("mean", torch.zeros(layer.kernel_shape[0]))

    def forward(self, x: Tensor) -> Tensor:
        if self.recentre:
            mean, self.recentre = x.detach().flatten(0, -2).mean(0), False
            self.bias.data += (mean - self.mean) @ self.kernel.data
            self.mean = mean
        y = functional.linear(x - self.mean, self.kernel.T, self.bias)
        return y.relu_() if self.layer.relu else y

    def stored(self) -> tuple[Tensor, Tensor]:
        return self.kernel, self.bias - self.mean @ self.kernel


class _Convolution(nn.Module):
    """Takes and gives (batch, height, width, channel). A `first` layer takes raw pixels, and centres them."""

    def __init__(self, layer: Layer, tensors: Tensors, first: bool) -> None:
        super().__init__()
        self.layer, self.first = layer, first
        kernel, bias = torch.tensor(tensors[layer.kernel]), torch.tensor(tensors[layer.bias])
        if first:
            kernel, bias = kernel / PIXEL_GAIN, bias + PIXEL_MEAN * kernel.sum((0, 1, 2))
        self.kernel, self.bias = nn.Parameter(kernel), nn.Parameter(bias)

    def forward(self, x: Tensor) -> Tensor:
        kernel, stride = self.kernel.permute(3, 0, 1, 2), self.layer.stride
        if self.first:
            # Processors are several times slower on one channel than on the same pixels stacked as many.
            if self.layer.kernel_shape[0] % stride == 0:
                x, kernel, stride = _stacked(x, stride), _stacked(kernel, stride), 1
            x = x.float().mul_(PIXEL_GAIN / PIXEL_RANGE).sub_(PIXEL_GAIN * PIXEL_MEAN)
        y = functional.conv2d(
            x.permute(0, 3, 1, 2), kernel.contiguous().permute(0, 3, 1, 2), self.bias, stride
        )
        return y.relu_().permute(0, 2, 3, 1)

    def stored(self) -> tuple[Tensor, Tensor]:
        if not self.first:
            return self.kernel, self.bias
        kernel = self.kernel * PIXEL_GAIN
        return kernel, self.bias - PIXEL_MEAN * kernel.sum((0, 1, 2))


def _stacked(images: Tensor, size: int) -> Tensor:
    """Turn each square of pixels into the channels of one."""
    count, height, width, _ = images.shape
    return images.reshape(count, height // size, size, width // size, -1).transpose(2, 3).flatten(3)


class PolicyNetwork(nn.Module):
    """Gives the policy's outputs, and `extras` more from a linear head that starts at zero."""

    def __init__(self, metadata: Metadata, tensors: Tensors, extras: int) -> None:
        super().__init__()
        network = policy_network(metadata)

        def module(layer: Layer, first: bool = False) -> nn.Module:
            return (
                _Dense(layer, tensors)
                if len(layer.kernel_shape) == 2
                else _Convolution(layer, tensors, first)
            )

        self.branches = nn.ModuleDict(
            {
                sensor: nn.Sequential(*(module(layer, layer is layers[0]) for layer in layers))
                for sensor, layers in network.branches.items()
            }
        )
        self.middleware = nn.Sequential(*map(module, network.middleware))
        (head,) = network.head
        self.head = _Dense(head, tensors)
        extra = Layer("extras", (head.kernel_shape[0], extras), (extras,), relu=False)
        self.extras = _Dense(
            extra, {name: np.zeros(shape, np.float32) for name, shape in extra.shapes.items()}
        )
        # Its only entry, if there is one, is the log deviation of continuous actions.
        self._exploration = list(exploration_shapes(metadata))
        self.log_deviation = nn.ParameterList(torch.tensor(tensors[name]) for name in self._exploration)

    def forward(self, observations: Mapping[str, Tensor]) -> tuple[Tensor, Tensor]:
        flat = [branch(observations[sensor]).flatten(1) for sensor, branch in self.branches.items()]
        hidden = self.middleware(torch.cat(flat, 1) if len(flat) > 1 else flat[0])
        return self.head(hidden), self.extras(hidden)

    def recentre(self) -> None:
        """Have the next batch set the mean of each dense layer's inputs, which changes no output."""
        for module in self.modules():
            if isinstance(module, _Dense):
                module.recentre = True

    @torch.no_grad()
    def tensors(self) -> dict[str, Array]:
        """Return the weights by checkpoint name, with those of "extras". They share the network's memory."""
        tensors = dict(zip(self._exploration, self.log_deviation, strict=True))
        for module in self.modules():
            if isinstance(module, _Dense | _Convolution):
                tensors[module.layer.kernel], tensors[module.layer.bias] = module.stored()
        return {name: tensor.numpy(force=True) for name, tensor in tensors.items()}

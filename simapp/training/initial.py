"""The weights from which training starts. This needs no torch, so workers can drive while that loads."""

import math

import numpy as np

from simapp.models.layers import Tensor, Tensors, exploration_shapes, policy_network, value_network
from simapp.models.metadata import Metadata

# The learner sees (pixel / 255 - PIXEL_MEAN) * PIXEL_GAIN, which folds into the first layer exactly.
PIXEL_MEAN, PIXEL_GAIN = 0.45, 5.0
_HEAD_GAIN = 0.01  # Every action is about as likely as any other at first.
_LOG_DEVIATION = -0.5


def random_policy(metadata: Metadata, seed: int) -> dict[str, Tensor]:
    """Return He's initial weights, for a camera's centred pixels."""
    network, rng = policy_network(metadata), np.random.default_rng(seed)
    tensors: dict[str, Tensor] = {}
    for layer in network.layers:
        gain = math.sqrt(2) if layer.relu else _HEAD_GAIN
        kernel = rng.standard_normal(layer.kernel_shape, np.float32)
        kernel *= gain / math.sqrt(math.prod(layer.kernel_shape[:-1]))
        bias = np.zeros(layer.kernel_shape[-1], np.float32)
        if layer is network.branches[metadata.kit.camera][0]:
            kernel *= PIXEL_GAIN
            bias -= PIXEL_MEAN * kernel.sum(axis=(0, 1, 2))
        tensors |= {layer.kernel: kernel, layer.bias: bias}
    return tensors


def whole_checkpoint(metadata: Metadata, policy: Tensors) -> dict[str, Tensor]:
    """Add a value network that shares the policy's trunk, and defaults for whatever else is not given."""
    actor, critic = policy_network(metadata), value_network(metadata)
    tensors = {name: np.zeros(shape, np.float32) for name, shape in critic.head[0].shapes.items()}
    for name, shape in exploration_shapes(metadata).items():
        tensors[name] = np.full(shape, _LOG_DEVIATION, np.float32)
    for name in critic.shapes.keys() - tensors.keys():
        tensors[name] = policy[name.replace(critic.prefix, actor.prefix)]
    return tensors | dict(policy)

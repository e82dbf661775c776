"""The layers of every network, under their checkpoint names, for whatever runs, checks or writes one.

Data is (height, width, channel). Convolutions have no padding, and every layer has a bias.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from simapp.models.actions import DiscreteActions
from simapp.models.metadata import DEEP, FIVE_LAYER, PPO, SHALLOW, VERSION_1_CAMERA, Metadata
from simapp.sim.kit import LIDARS, STEREO_CAMERAS

type Shape = tuple[int, ...]
type Tensor = NDArray[np.float32]
type Tensors = Mapping[str, Tensor]

AGENT = "main_level/agent"
PIXEL_RANGE = 255  # A network divides images by this, and takes lidar as it comes.
RESCALER = "gradients_from_head_0-0_rescalers"  # A scalar of each trunk, always 1.

# A convolution is (filters, size, stride). A bare number is the width of a dense layer.
type _Plan = tuple[tuple[int, int, int] | int, ...]
_CAMERA: dict[str, _Plan] = {
    SHALLOW: ((32, 8, 4), (64, 4, 2), (64, 3, 1)),
    FIVE_LAYER: ((32, 5, 2), (32, 3, 1), (64, 3, 2), (64, 3, 1), 64),
    DEEP: ((32, 8, 4), (32, 4, 2), (64, 4, 2), (64, 3, 1), 512, 512),
}
_DEEPER_STEREO: _Plan = ((32, 3, 1), (64, 3, 2), (64, 3, 1), (128, 3, 2), (128, 3, 1))
_LIDAR: _Plan = (256, 256)
_MIDDLEWARE: dict[str, _Plan] = {SHALLOW: (512,), FIVE_LAYER: (512,), DEEP: (256, 128)}
_SAC_WIDTH = 256


@dataclass(frozen=True)
class Layer:
    """A convolution, with a kernel of (size, size, in, out), or a dense layer, with one of (in, out).

    On an image a dense layer acts on each pixel, as a convolution of size 1 does.
    """

    name: str
    kernel_shape: Shape
    output_shape: Shape
    stride: int = 1
    relu: bool = True

    @property
    def kernel(self) -> str:
        return f"{self.name}/kernel"

    @property
    def bias(self) -> str:
        return f"{self.name}/bias"

    @property
    def shapes(self) -> dict[str, Shape]:
        return {self.kernel: self.kernel_shape, self.bias: self.kernel_shape[-1:]}


@dataclass(frozen=True)
class Network:
    """One branch a sensor, each flattened and then joined in this order; then the middleware and the head."""

    prefix: str
    branches: Mapping[str, tuple[Layer, ...]]
    middleware: tuple[Layer, ...]
    head: tuple[Layer, ...]

    @property
    def layers(self) -> tuple[Layer, ...]:
        return (
            *(layer for branch in self.branches.values() for layer in branch),
            *self.middleware,
            *self.head,
        )

    @property
    def shapes(self) -> dict[str, Shape]:
        """The kernels and biases, which are all that running it needs."""
        return {name: shape for layer in self.layers for name, shape in layer.shapes.items()}


def policy_network(metadata: Metadata) -> Network:
    """Return the network whose output is the logits of discrete actions, or the mean of continuous ones."""
    outputs = metadata.actions.outputs
    if metadata.algorithm == PPO:
        name = "policy_fc" if isinstance(metadata.actions, DiscreteActions) else "policy_mean"
        return _network(metadata, "main/online/network_1", {f"ppo_head_0/{name}": outputs})
    head = {"sac_policy_head_0/dense": _SAC_WIDTH, "sac_policy_head_0/policy_mean": outputs}
    return _network(metadata, "policy/online/network_0", head)


def value_network(metadata: Metadata) -> Network:
    scope = "main" if metadata.algorithm == PPO else "v"
    return _network(metadata, f"{scope}/online/network_0", {"v_values_head_0/output": 1})


def exploration_shapes(metadata: Metadata) -> dict[str, Shape]:
    """Return what gives a continuous action's log deviation: a variable (PPO) or a layer (SAC)."""
    if isinstance(metadata.actions, DiscreteActions):
        return {}
    prefix = policy_network(metadata).prefix
    if metadata.algorithm == PPO:
        return {f"{prefix}/ppo_head_0/policy_log_std": (1, 2)}
    return Layer(f"{prefix}/sac_policy_head_0/dense_1", (_SAC_WIDTH, 2), (2,)).shapes


def checkpoint_shapes(metadata: Metadata) -> dict[str, Shape]:
    """Return every variable of a whole checkpoint, under the names that all versions of upstream restore."""
    networks = [policy_network(metadata), value_network(metadata)]
    if metadata.algorithm != PPO:
        networks.append(_q_network(metadata))
    shapes = exploration_shapes(metadata)
    for network in networks:
        shapes |= network.shapes | {f"{network.prefix}/{RESCALER}": ()}
    return shapes


def standard_name(name: str) -> str:
    """Return the name that this module gives to a variable which upstream also accepts under `name`."""
    parts = name.split("/")
    if len(parts) < 5 or not parts[1].startswith("agent"):
        return name
    parts[1], parts[3] = "agent", "online" if parts[3] == "global" else parts[3]
    if parts[-3] == "sac_policy_head_0" and parts[-2] == "dense_1_1":
        parts[-2] = "dense_1"
    if parts[-3] in ("q1_head", "q2_head"):
        renamed = {"dense_2": "dense", "dense_3": "dense_1", "dense_4": "dense", "dense_5": "dense_1"}
        parts[-2] = renamed.get(parts[-2], parts[-2])
    return "/".join(parts)


def _network(metadata: Metadata, scope: str, head: dict[str, int]) -> Network:
    prefix = f"{AGENT}/{scope}"
    branches = _branches(metadata, prefix)
    middleware = _stack(
        f"{prefix}/middleware_fc_embedder", _MIDDLEWARE[metadata.network], (_joined(branches),)
    )
    return Network(prefix, branches, middleware, _head(prefix, head, middleware[-1].output_shape[0]))


def _q_network(metadata: Metadata) -> Network:
    """Its two heads each take the joined branches and the action; they do not follow one another."""
    prefix = f"{AGENT}/q/online/network_0"
    branches = _branches(metadata, prefix)
    heads: tuple[Layer, ...] = ()
    for q in ("q1", "q2"):
        widths = {"dense": _SAC_WIDTH, "dense_1": _SAC_WIDTH, f"{q}_output": 1}
        heads += _head(f"{prefix}/q_values_head_0/{q}_head", widths, _joined(branches) + 2)
    return Network(prefix, branches, (), heads)


def _branches(metadata: Metadata, prefix: str) -> dict[str, tuple[Layer, ...]]:
    return {
        sensor: _stack(f"{prefix}/{sensor}", _plan(sensor, metadata.network), shape)
        for sensor, shape in metadata.kit.shapes.items()
    }


def _joined(branches: Mapping[str, tuple[Layer, ...]]) -> int:
    return sum(math.prod(branch[-1].output_shape) for branch in branches.values())


def _plan(sensor: str, network: str) -> _Plan:
    if sensor in LIDARS:
        return _LIDAR
    if sensor == STEREO_CAMERAS and network != SHALLOW:
        return _DEEPER_STEREO
    return _CAMERA[SHALLOW if sensor == VERSION_1_CAMERA else network]


def _stack(scope: str, plan: _Plan, shape: Shape) -> tuple[Layer, ...]:
    layers = []
    for position, step in enumerate(plan):
        *extent, channels = shape
        if isinstance(step, int):
            shape = (*extent, step)
            layers.append(Layer(f"{scope}/Dense_{2 * position}", (channels, step), shape))
        else:
            filters, size, stride = step
            shape = (*((length - size) // stride + 1 for length in extent), filters)
            layers.append(
                Layer(f"{scope}/Conv2d_{2 * position}", (size, size, channels, filters), shape, stride)
            )
    return tuple(layers)


def _head(scope: str, widths: dict[str, int], inputs: int) -> tuple[Layer, ...]:
    layers: list[Layer] = []
    for name, width in widths.items():
        layers.append(Layer(f"{scope}/{name}", (inputs, width), (width,), relu=len(layers) < len(widths) - 1))
        inputs = width
    return tuple(layers)

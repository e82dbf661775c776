"""Frozen graphs (.pb): reading their constants, never running them, and writing one for the car."""

import math
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError
from numpy.typing import NDArray

from simapp.errors import UserError
from simapp.models.actions import DiscreteActions
from simapp.models.bundle import REPLACE_IT
from simapp.models.layers import PIXEL_RANGE, Layer, Tensor, Tensors, policy_network, standard_name
from simapp.models.metadata import Metadata
from simapp.models.protos import (
    FLOAT32,
    INT32,
    Constant,
    Graph,
    TensorShape,
    read_varints,
    shape_message,
    shape_of,
)
from simapp.sim.kit import CAMERAS

MAX_NODES = 20_000

_LENGTH_FOLLOWS = 2  # The wire type of each of a graph's fields.
_FLOAT, _INTEGER = {"dtype": FLOAT32}, {"dtype": INT32}
_CHANNELS_LAST = {"text": b"NHWC"}


def read_graph(content: bytes, source: str, names: Collection[str]) -> dict[str, Tensor]:
    """Return those of the named float32 constants that the graph has. `source` names it in a UserError."""
    tensors = {}
    try:
        for node in _nodes(content):
            tensor = node.attribute.value.tensor
            if tensor.dtype == FLOAT32 and (name := standard_name(node.name[:1024].decode())) in names:
                tensors[name] = _array(tensor)
    except (ValueError, DecodeError) as error:
        raise UserError(f"{source} is damaged: {error}. {REPLACE_IT}", fault_code=61) from error
    return tensors


def _nodes(content: bytes) -> Iterator[Any]:
    """Parse one node at a time, which saves a copy of the graph and bounds the work."""
    position = 0
    for _ in range(MAX_NODES):
        (tag, length), start = read_varints(content, position, 2)
        position = start + length
        if tag & 7 != _LENGTH_FOLLOWS or position > len(content):
            raise ValueError("it is cut short, or is no frozen graph")
        if tag >> 3 == 1:
            yield Constant.FromString(memoryview(content)[start:position])
        if position == len(content):
            return
    raise ValueError(f"it has more than the limit of {MAX_NODES:,} nodes")


def _array(tensor: Any) -> Tensor:
    shape = shape_of(TensorShape.FromString(tensor.shape[:1024]))
    if content := tensor.content:
        return np.frombuffer(content, "<f4").reshape(shape)
    # One value stands for a tensor that is filled with it.
    return np.broadcast_to(np.array(tensor.floats[:2] or [0], np.float32).reshape(()), shape)


def write_graph(metadata: Metadata, tensors: Tensors) -> bytes:
    """Return the policy as a frozen graph with upstream's input and output nodes."""
    network, graph = policy_network(metadata), _Builder(tensors)
    flat = []
    for sensor, branch in network.branches.items():
        # PPO's input lies under its value network, although the policy is network_1.
        name = f"{network.prefix.rpartition('/')[0]}/network_0/{sensor}/{sensor}"
        shape = {"shape": shape_message((-1, *metadata.kit.shapes[sensor]))}
        x = graph.node("Placeholder", name, dtype=_FLOAT, shape=shape)
        if sensor in CAMERAS:
            divisor = graph.constant(f"{network.prefix}/pixel_range", np.array(PIXEL_RANGE, "<f4"))
            x = graph.node("RealDiv", f"{network.prefix}/scaled", x, divisor, T=_FLOAT)
        for layer in branch:
            x = graph.layer(layer, x)
        size = graph.constant(f"{x}/shape", np.array([-1, math.prod(branch[-1].output_shape)], "<i4"))
        flat.append(graph.node("Reshape", f"{x}/flat", x, size, T=_FLOAT, Tshape=_INTEGER))

    x = flat[0]
    if len(flat) > 1:
        axis = graph.constant(f"{network.prefix}/axis", np.array(1, "<i4"))
        count = {"int": len(flat)}
        x = graph.node("ConcatV2", f"{network.prefix}/joined", *flat, axis, T=_FLOAT, N=count, Tidx=_INTEGER)
    for layer in network.middleware + network.head:
        x = graph.layer(layer, x)
    last = "Softmax" if isinstance(metadata.actions, DiscreteActions) else "Identity"
    graph.node(last, f"{network.head[-1].name.rpartition('/')[0]}/policy", x, T=_FLOAT)
    return bytes(graph.message.SerializeToString())


class _Builder:
    """Each method adds nodes and returns the name of the last."""

    def __init__(self, tensors: Tensors) -> None:
        self.message, self._tensors = Graph(), tensors

    def node(self, op: str, name: str, *inputs: str, **attributes: dict[str, Any]) -> str:
        self.message.nodes.add(
            name=name.encode(),
            op=op.encode(),
            inputs=[source.encode() for source in inputs],
            attributes=[{"key": key.encode(), "value": value} for key, value in attributes.items()],
        )
        return name

    def constant(self, name: str, array: NDArray[Any]) -> str:
        dtype = _INTEGER if array.dtype.kind == "i" else _FLOAT
        shape = TensorShape(**shape_message(array.shape)).SerializeToString()
        tensor = dtype | {"shape": shape, "content": array.tobytes()}
        return self.node("Const", name, dtype=dtype, value={"tensor": tensor})

    def layer(self, layer: Layer, x: str) -> str:
        kernel = self.constant(layer.kernel, np.asarray(self._tensors[layer.kernel], "<f4"))
        bias = self.constant(layer.bias, np.asarray(self._tensors[layer.bias], "<f4"))
        if len(layer.output_shape) == 1:
            neither = {"flag": False}
            x = self.node(
                "MatMul",
                f"{layer.name}/MatMul",
                x,
                kernel,
                T=_FLOAT,
                transpose_a=neither,
                transpose_b=neither,
            )
        else:
            x = self._convolution(layer, x, kernel)
        x = self.node("BiasAdd", f"{layer.name}/BiasAdd", x, bias, T=_FLOAT, data_format=_CHANNELS_LAST)
        return self.node("Relu", f"{layer.name}/Relu", x, T=_FLOAT) if layer.relu else x

    def _convolution(self, layer: Layer, x: str, kernel: str) -> str:
        if len(layer.kernel_shape) == 2:
            # The constant keeps the checkpoint's shape, for readers that take weights by name.
            shape = self.constant(f"{kernel}/shape", np.array([1, 1, *layer.kernel_shape], "<i4"))
            kernel = self.node("Reshape", f"{kernel}/1x1", kernel, shape, T=_FLOAT, Tshape=_INTEGER)
        return self.node(
            "Conv2D",
            f"{layer.name}/Conv2D",
            x,
            kernel,
            T=_FLOAT,
            strides={"list": {"ints": [1, layer.stride, layer.stride, 1]}},
            dilations={"list": {"ints": [1, 1, 1, 1]}},
            padding={"text": b"VALID"},
            data_format=_CHANNELS_LAST,
        )

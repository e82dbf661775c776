"""The arithmetic of inference, on weights in their stored layout.

Half or more of a layer's inputs are zero after ReLU, and leaving out their products changes no sum. Vectors
are LLVM's own, which it lowers to AVX or NEON. Sums run in a fixed order, so results are repeatable.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic, models, register_model
from numpy.typing import NDArray

from simapp.compiled import kernel

type Floats = NDArray[np.float32]

LANES = 32
BLOCK = 2 * LANES  # Enough independent sums to keep a core's multipliers busy.
_STREAMS = 8
_VECTOR, _INT32 = ir.VectorType(ir.FloatType(), LANES), ir.IntType(32)
_intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = intrinsic


class _Lanes(types.Type):  # type: ignore[misc]
    """LANES floats that stay in registers."""


_lanes = _Lanes("simapp.lanes")
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Where an offset lies in a contiguous array, counted in elements across all its axes."""
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.gep(data, [arguments[1]])


@_intrinsic
def _load(_: Any, array: Any, offset: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        start = _address(context, builder, signature, arguments)
        return builder.load(builder.bitcast(start, _VECTOR.as_pointer()), align=4)

    return _lanes(array, types.intp), generate


@_intrinsic
def _store(_: Any, array: Any, offset: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        start = _address(context, builder, signature, arguments)
        builder.store(arguments[2], builder.bitcast(start, _VECTOR.as_pointer()), align=4)

    return types.void(array, types.intp, _lanes), generate


@_intrinsic
def _spread(_: Any, array: Any, offset: Any) -> Any:
    """One element in every lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value = builder.load(_address(context, builder, signature, arguments))
        first = builder.insert_element(_VECTOR(None), value, _INT32(0))
        return builder.shuffle_vector(first, first, ir.VectorType(_INT32, LANES)(None))

    return _lanes(array, types.intp), generate


@_intrinsic
def _add_product(_: Any, total: Any, left: Any, right: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(_VECTOR, [_VECTOR] * 3)
        fused = cgutils.get_or_insert_function(builder.module, kind, f"llvm.fmuladd.v{LANES}f32")
        return builder.call(fused, [*arguments[1:], arguments[0]])

    return _lanes(_lanes, _lanes, _lanes), generate


@_intrinsic
def _positive_bits(_: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        positive = builder.fcmp_ordered(">", arguments[0], _VECTOR(None))
        return builder.zext(builder.bitcast(positive, ir.IntType(LANES)), ir.IntType(64))

    return types.uint64(_lanes), generate


@_intrinsic
def _relu(_: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        positive = builder.fcmp_ordered(">", arguments[0], _VECTOR(None))
        return builder.select(positive, arguments[0], _VECTOR(None))

    return _lanes(_lanes), generate


@_intrinsic
def _prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Ask for the cache lines of BLOCK floats."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        start = builder.bitcast(_address(context, builder, signature, arguments), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT32, _INT32, _INT32])
        prefetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        to_read, to_keep, as_data = _INT32(0), _INT32(3), _INT32(1)
        for line in range(0, 4 * BLOCK, 64):
            builder.call(prefetch, [builder.gep(start, [_INT32(line)]), to_read, to_keep, as_data])

    return types.void(array, types.intp), generate


@kernel()
def convolve_narrow(inputs: Floats, weights: Floats, bias: Floats, stride: int, out: Floats) -> None:
    """Write the ReLU of a convolution with LANES filters, as a camera's first layers have.

    With so few filters a zero costs more to skip than to multiply, so two pixels share each load instead.
    """
    size, _, channels, _ = weights.shape
    height, width, _ = out.shape
    run, line, step = size * channels, inputs.shape[1] * channels, stride * channels
    # Found in the loop below, each mask would queue behind the multiplications, and the loop would stall.
    masks = np.empty(inputs.size // LANES, np.uint32)
    for part in range(len(masks)):
        masks[part] = _positive_bits(_load(inputs, part * LANES))
    taps = np.empty(size * run, np.intp)
    for tap in range(len(taps)):
        taps[tap] = tap // run * line + tap % run
    for y in range(height):
        for left in range(0, width, 2):
            x = min(left, width - 2)
            first = y * stride * line + x * step
            a = b = _load(bias, 0)
            for tap in range(len(taps)):
                lanes, at = _load(weights, tap * LANES), first + taps[tap]
                a = _add_product(a, _spread(inputs, at), lanes)
                b = _add_product(b, _spread(inputs, at + step), lanes)
            _store(out, (y * width + x) * LANES, _relu(a))
            _store(out, (y * width + x + 1) * LANES, _relu(b))


@kernel()
def convolve(inputs: Floats, weights: Floats, bias: Floats, stride: int, out: Floats) -> None:
    """Convolve the ReLU of `inputs`. Channels are a multiple of LANES, and filters one of BLOCK.

    One row of the kernel meets a run of consecutive inputs. Each pass over the image takes BLOCK of those
    and BLOCK filters, so that its 16 KB of weights stay in the first-level cache and its sums in registers.
    """
    size, _, channels, filters = weights.shape
    height, width, _ = out.shape
    run, line, step = size * channels, inputs.shape[1] * channels, stride * channels
    # Found in the loop below, each mask would queue behind the multiplications, and the loop would stall.
    masks = np.empty(inputs.size // LANES, np.uint32)
    for part in range(len(masks)):
        masks[part] = _positive_bits(_load(inputs, part * LANES))
    for pixel in range(height * width):
        for low in range(0, filters, LANES):
            _store(out, pixel * filters + low, _load(bias, low))
    for low in range(0, filters, BLOCK):
        for row in range(size):
            for tap in range(0, run, BLOCK):
                block = (row * run + tap) * filters + low
                for y in range(height):
                    for x in range(width):
                        first = (y * stride + row) * line + x * step + tap
                        group = np.uintp(first) // np.uintp(LANES)
                        bits = np.uint64(masks[group])
                        if tap + LANES < run:
                            bits |= np.uint64(masks[group + np.uintp(1)]) << np.uint64(LANES)
                        sums = (y * width + x) * filters + low
                        a, b = _load(out, sums), _load(out, sums + LANES)
                        while bits:
                            i = np.intp(trailing_zeros(bits))
                            bits &= bits - np.uint64(1)
                            value, at = _spread(inputs, first + i), block + i * filters
                            a = _add_product(a, value, _load(weights, at))
                            b = _add_product(b, value, _load(weights, at + LANES))
                        _store(out, sums, a)
                        _store(out, sums + LANES, b)


@kernel()
def dense(inputs: Floats, weights: Floats, bias: Floats, rectify: bool, out: Floats) -> None:
    """Multiply a vector, or its ReLU, by a matrix whose width is a multiple of BLOCK.

    Memory is the limit here, and it is quickest for a few long streams. So the rows that count are cut into
    stretches, which are read side by side while the next row of each is fetched.
    """
    rows, values = np.empty(len(inputs) + _STREAMS, np.intp), np.empty(len(inputs) + _STREAMS, np.float32)
    count, width = 0, len(out)
    for i in range(len(inputs)):
        rows[np.uintp(count)], values[np.uintp(count)] = i, inputs[i]
        count += (inputs[i] > 0) | (not rectify)
    for spare in range(count, count + _STREAMS):
        rows[spare] = values[spare] = 0
    for low in range(0, width, LANES):
        _store(out, low, _load(bias, low))
    stretch = (count + _STREAMS - 1) // _STREAMS
    for first in range(stretch):
        for low in range(0, width, BLOCK):
            a, b = _load(out, low), _load(out, low + LANES)
            for stream in range(_STREAMS):
                k = first + stream * stretch
                _prefetch(weights, rows[np.uintp(k + 1)] * width + low)
                value, at = _spread(values, k), rows[np.uintp(k)] * width + low
                a = _add_product(a, value, _load(weights, at))
                b = _add_product(b, value, _load(weights, at + LANES))
            _store(out, low, a)
            _store(out, low + LANES, b)

"""Eight numbers at a time, for the rasteriser's kernels.

A span is a few pixels long, too short for a loop that LLVM vectorises by itself, so this teaches numba
LLVM's own vectors, which every processor supports in some width. Operators work lane by lane, and a plain
number stands for itself in each lane. After a change here, delete this folder's numba cache.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

intrinsic: Callable[[Any], Callable[..., Any]] = extending.intrinsic


class Lanes(types.Type):  # type: ignore[misc]
    def __init__(self, element: Any, count: int) -> None:
        self.element, self.count = element, count
        super().__init__(f"{count} x {element}")


FLOATS, WORDS, MASK = Lanes(types.float32, 8), Lanes(types.uint32, 8), Lanes(types.boolean, 8)
CHANNELS, HALVES = Lanes(types.uint16, 32), Lanes(types.uint16, 16)
_INT32, _BYTES = ir.IntType(32), ir.VectorType(ir.IntType(8), 32)


@register_model(Lanes)
class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Lanes) -> None:
        super().__init__(manager, kind, ir.VectorType(manager[kind.element].get_value_type(), kind.count))


def _spread(context: Any, builder: Any, value: Any, given: Any, kind: Lanes) -> Any:
    if given == kind:
        return value
    empty = context.get_value_type(kind)(ir.Undefined)
    first = builder.insert_element(empty, context.cast(builder, value, given, kind.element), _INT32(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(_INT32, kind.count)(None))


def _binary(function: Any, emit: Callable[..., Any], result: Lanes | None = None) -> None:
    def kind_of(left: Any, right: Any) -> Any:
        return left if isinstance(left, Lanes) else right if isinstance(right, Lanes) else None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = kind_of(*signature.args)
        pair = [_spread(context, builder, *each, kind) for each in zip(values, signature.args, strict=True)]
        return emit(builder, kind == FLOATS, *pair)

    type_callable(function)(lambda _: lambda a, b: kind_of(a, b) and (result or kind_of(a, b)))
    for arguments in (Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes):
        lower_builtin(function, *arguments)(lower)


def _arithmetic(name: str) -> Callable[..., Any]:
    return lambda builder, real, a, b: (
        getattr(builder, f"f{name}")(a, b, flags=["contract"]) if real else getattr(builder, name)(a, b)
    )


def _comparison(symbol: str) -> Callable[..., Any]:
    return lambda builder, real, a, b: (builder.fcmp_ordered if real else builder.icmp_unsigned)(symbol, a, b)


def _choice(symbol: str) -> Callable[..., Any]:
    return lambda builder, real, a, b: builder.select(_comparison(symbol)(builder, real, a, b), a, b)


for _function, _name in (
    *((operator.add, "add"), (operator.sub, "sub"), (operator.mul, "mul"), (operator.truediv, "div")),
    *((operator.and_, "and_"), (operator.or_, "or_"), (operator.lshift, "shl"), (operator.rshift, "lshr")),
):
    _binary(_function, _arithmetic(_name))
for _function, _name in (operator.lt, "<"), (operator.le, "<="), (operator.gt, ">"), (operator.ge, ">="):
    _binary(_function, _comparison(_name), MASK)


def least(a: Any, b: Any) -> Any:
    """The lesser in each lane, or `b` where `a` is not a number."""


def most(a: Any, b: Any) -> Any:
    """The greater in each lane, or `b` where `a` is not a number."""


_binary(least, _choice("<"))
_binary(most, _choice(">"))


def _unary(result: Any, emit: Callable[..., Any]) -> Any:
    def typer(_: Any, value: Any) -> Any:
        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return emit(builder, values[0], context.get_value_type(result))

        return result(value), lower

    return intrinsic(typer)


def _call(name: str) -> Callable[..., Any]:
    return lambda builder, value, kind: builder.call(
        cgutils.get_or_insert_function(builder.module, ir.FunctionType(kind, [kind]), f"llvm.{name}.v8f32"),
        [value],
    )


floor, ceil, sqrt, magnitude = (_unary(FLOATS, _call(name)) for name in ("floor", "ceil", "sqrt", "fabs"))
whole = _unary(WORDS, ir.IRBuilder.fptosi)
as_words, as_floats = _unary(WORDS, ir.IRBuilder.bitcast), _unary(FLOATS, ir.IRBuilder.bitcast)
as_halves = _unary(HALVES, ir.IRBuilder.bitcast)
# A pixel is a word of four bytes. As channels, each byte has sixteen bits in which to be multiplied.
channels = _unary(CHANNELS, lambda builder, value, kind: builder.zext(builder.bitcast(value, _BYTES), kind))
pixels = _unary(WORDS, lambda builder, value, kind: builder.bitcast(builder.trunc(value, _BYTES), kind))
# One bit for each lane of a mask.
bits = _unary(
    types.intp, lambda builder, mask, kind: builder.zext(builder.bitcast(mask, ir.IntType(8)), kind)
)
lowest_bit = _unary(types.intp, lambda builder, value, _: builder.cttz(value, cgutils.true_bit))


low_bytes = _unary(Lanes(types.uint8, 8), lambda builder, value, kind: builder.trunc(value, kind))


@intrinsic
def rgb_pairs(_: Any, one: Any, other: Any) -> Any:
    """Three bytes of each word, taken from `one` and `other` in turn."""
    chosen = [4 * lane + source + byte for lane in range(8) for source in (0, 32) for byte in range(3)]

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        both = (builder.bitcast(value, _BYTES) for value in values)
        return builder.shuffle_vector(*both, ir.VectorType(_INT32, len(chosen))(chosen))

    return Lanes(types.uint8, len(chosen))(one, other), lower


@intrinsic
def spread(_: Any, number: Any) -> Any:
    """The same float in each lane."""
    return FLOATS(number), lambda context, builder, _, values: _spread(
        context, builder, values[0], number, FLOATS
    )


@intrinsic
def count_from(_: Any, start: Any) -> Any:
    """The floats start, start + 1, ... start + 7."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        ramp = context.get_value_type(FLOATS)([float(lane) for lane in range(8)])
        return builder.fadd(_spread(context, builder, values[0], start, FLOATS), ramp)

    return FLOATS(start), lower


@intrinsic
def where(_: Any, mask: Any, yes: Any, no: Any) -> Any:
    kind = yes if isinstance(yes, Lanes) else no

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        chosen = _spread(context, builder, values[1], yes, kind)
        return builder.select(values[0], chosen, _spread(context, builder, values[2], no, kind))

    return kind(mask, yes, no), lower


def _address(context: Any, builder: Any, array: Any, values: Any, kind: Lanes) -> Any:
    data = context.make_array(array)(context, builder, values[0]).data
    return builder.bitcast(builder.gep(data, [values[1]]), context.get_value_type(kind).as_pointer())


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """Eight elements of a contiguous array, counted as if it were flat. Bounds are not checked."""
    kind = Lanes(array.dtype, 8)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, array, values, kind), align=4)

    return kind(array, types.intp), lower


@intrinsic
def store(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, array, values, lanes), align=1)

    return types.void(array, types.intp, lanes), lower


@intrinsic
def look_up(_: Any, table: Any, indices: Any, start: Any) -> Any:
    """The words of `table` at eight consecutive indices. Plain loads are faster than a gather instruction."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        words = context.make_array(table)(context, builder, values[0]).data
        first = builder.gep(context.make_array(indices)(context, builder, values[1]).data, [values[2]])
        found = context.get_value_type(WORDS)(ir.Undefined)
        for lane in map(_INT32, range(8)):
            index = builder.zext(builder.load(builder.gep(first, [lane])), ir.IntType(64))
            found = builder.insert_element(found, builder.load(builder.gep(words, [index])), lane)
        return found

    return WORDS(table, indices, types.intp), lower

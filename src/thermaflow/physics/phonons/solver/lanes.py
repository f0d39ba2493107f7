"""A vector of sixteen float32 numbers for numba, so that hot loops stay in registers.

LLVM maps it to whatever the processor has: one AVX-512 register, two AVX ones or four NEON ones.
Arrays are contiguous, indices count elements, and nothing is bounds-checked.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

WIDTH = 16

_INT = ir.IntType(32)
_FLOATS = ir.VectorType(ir.FloatType(), WIDTH)
_INTS = ir.VectorType(_INT, WIDTH)


class LanesType(types.Type):
    pass


_LANES = LanesType("Lanes")
Lanes = Any  # values of this type exist only inside compiled code


@register_model(LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: LanesType) -> None:
        super().__init__(manager, kind, _FLOATS)


def _define_operator(operation: Callable, instruction: str) -> None:
    @type_callable(operation)
    def result_type(_: Any) -> Callable:
        return lambda left, right: _LANES if left == right == _LANES else None

    @lower_builtin(operation, LanesType, LanesType)
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return getattr(builder, instruction)(*args, flags=["contract"])


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")


def _call(builder: Any, name: str, result: ir.Type, *args: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in args])
    return builder.call(get_or_insert_function(builder.module, kind, name), args)


def _address(context: Any, builder: Any, kind: Any, array: Any, index: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    vector = ir.VectorType(context.get_value_type(kind.dtype), WIDTH)
    return builder.bitcast(builder.gep(data, [index]), vector.as_pointer())


def _repeat(builder: Any, value: Any) -> Any:
    empty = ir.VectorType(value.type, WIDTH)(ir.Undefined)
    first = builder.insert_element(empty, value, _INT(0))
    return builder.shuffle_vector(first, empty, _INTS([0] * WIDTH))


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, array, *args), align=4, typ=_FLOATS)

    return _LANES(array, types.intp), emit


@intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, array, *args[:2]), align=4)

    return types.void(array, types.intp, _LANES), emit


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start fetching a cache line that is needed soon."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = _address(context, builder, array, *args)
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, _INT(0), _INT(2), _INT(1))

    return types.void(array, types.intp), emit


@intrinsic
def splat(_: Any, number: Any) -> Any:
    """One number in every lane."""
    return _LANES(types.float32), lambda context, builder, _, args: _repeat(builder, args[0])


@intrinsic
def sqrt(_: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _call(builder, "llvm.sqrt.v16f32", _FLOATS, *args)

    return _LANES(_LANES), emit


@intrinsic
def maximum(_: Any, left: Any, right: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *args), *args)

    return _LANES(_LANES, _LANES), emit


@intrinsic(prefer_literal=True)
def spread(_: Any, value: Any, place: Any) -> Any:
    """Within each group of four lanes, the one at the constant `place` in all four."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        order = [lane // 4 * 4 + place.literal_value for lane in range(WIDTH)]
        return builder.shuffle_vector(args[0], args[0], _INTS(order))

    return _LANES(_LANES, place), emit


@intrinsic
def below(_: Any, left: Any, right: Any) -> Any:
    """A bit mask of the lanes where left < right."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(builder.fcmp_ordered("<", *args), ir.IntType(WIDTH))

    return types.uint16(_LANES, _LANES), emit


@intrinsic
def append(_: Any, values: Any, codes: Any, count: Any, value: Any, code: Any, mask: Any) -> Any:
    """Write the masked lanes of `value`, and `code` + lane, from `count` on; give the new count.

    Both arrays need room for sixteen more elements.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        chosen = builder.bitcast(args[5], ir.VectorType(ir.IntType(1), WIDTH))
        labels = builder.add(_repeat(builder, args[4]), _INTS(list(range(WIDTH))))
        for kind, array, vector, suffix in (
            (values, args[0], args[3], "v16f32"),
            (codes, args[1], labels, "v16i32"),
        ):
            name = f"llvm.experimental.vector.compress.{suffix}"
            packed = _call(builder, name, vector.type, vector, chosen, vector.type(ir.Undefined))
            builder.store(packed, _address(context, builder, kind, array, args[2]), align=4)
        return builder.add(args[2], builder.zext(builder.ctpop(args[5]), args[2].type))

    return types.intp(values, codes, types.intp, _LANES, types.int32, types.uint16), emit

"""A vector of float32 lanes for numba, so that hot loops keep their sums in registers.

LLVM maps it to whatever the processor has: sixteen lanes are one AVX-512 register, two AVX ones or
four NEON ones. Arrays are contiguous, indices count elements, and nothing is bounds-checked.
"""

import math
import operator
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from thermaflow.kernels.compiling import CPU_FEATURES

WIDTH = 16  # a cache line, and the lanes of `load`, `splat` and `broadcast`
NATIVE_WIDTH = 16 if "+avx512f" in CPU_FEATURES else 8  # for tiles that need every register

Lanes = Any  # values of this type exist only inside compiled code

_INT = ir.IntType(32)
_REGISTERS = 49  # the largest tile: two irreducible representations of degree 3


def aligned_vector(count: int) -> np.ndarray:
    """float32 zeros that start on a cache line, so that no vector straddles two."""
    raw = np.zeros(count + WIDTH, dtype=np.float32)
    start = -np.int64(raw.ctypes.data) // 4 % WIDTH
    return raw[start : start + count]


def aligned_zeros(*shape: int) -> np.ndarray:
    return aligned_vector(math.prod(shape)).reshape(shape)


def aligned_copy(array: np.ndarray) -> np.ndarray:
    copy = aligned_zeros(*array.shape)
    copy[...] = array
    return copy


class Vector(types.Type):
    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(name=f"float32x{width}")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        super().__init__(manager, kind, ir.VectorType(ir.FloatType(), kind.width))


def _define_operator(operation: Callable, instruction: str) -> None:
    @type_callable(operation)
    def result_type(_: Any) -> Callable:
        return lambda left, right: left if isinstance(left, Vector) and left == right else None

    @lower_builtin(operation, Vector, Vector)
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        # Lets a product fuse with a sum, and a sum with zero vanish.
        return getattr(builder, instruction)(*args, flags=["contract", "nsz"])


_define_operator(operator.add, "fadd")
_define_operator(operator.iadd, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")


def _call(builder: Any, name: str, result: ir.Type, *args: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)


def _address(context: Any, builder: Any, kind: Any, array: Any, index: Any, pointee: Any) -> Any:
    assert kind.layout == "C" and kind.dtype.bitwidth == 32
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [index], inbounds=True), pointee.as_pointer())


def _shuffle(builder: Any, value: Any, lanes: Any) -> Any:
    return builder.shuffle_vector(value, value, ir.VectorType(_INT, len(lanes))(list(lanes)))


def _repeat(builder: Any, value: Any, width: int) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, width)(None), value, _INT(0))
    return _shuffle(builder, first, [0] * width)


@cache
def constructors(width: int) -> tuple[Any, Any, Any, Any]:
    """The four ways to get vectors of this width. Other operations take any width."""
    vector, floats = Vector(width), ir.VectorType(ir.FloatType(), width)

    @intrinsic
    def load(_: Any, array: Any, index: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            address = _address(context, builder, array, args[0], args[1], floats)
            return builder.load(address, align=4, typ=floats)

        return vector(array, types.intp), emit

    @intrinsic
    def splat(_: Any, number: Any) -> Any:
        """One number in every lane."""
        return vector(types.float32), lambda _, builder, __, args: _repeat(builder, args[0], width)

    @intrinsic
    def broadcast(_: Any, array: Any, index: Any) -> Any:
        """One element of the array in every lane."""

        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            address = _address(context, builder, array, args[0], args[1], floats.element)
            return _repeat(builder, builder.load(address, typ=floats.element), width)

        return vector(array, types.intp), emit

    @intrinsic
    def registers(_: Any) -> Any:
        """Uninitialised vectors, which stay in registers if only unrolled loops index them."""

        def emit(context: Any, builder: Any, *_: Any) -> Any:
            tile = cgutils.alloca_once(builder, ir.ArrayType(floats, _REGISTERS))
            return builder.bitcast(tile, floats.as_pointer())

        return types.CPointer(vector)(), emit

    return load, splat, broadcast, registers


load, splat, broadcast, _ = constructors(WIDTH)


@intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = _address(context, builder, array, args[0], args[1], args[2].type)
        builder.store(args[2], address, align=4)

    return types.void(array, types.intp, value), emit


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start fetching a cache line that is needed soon."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = _address(context, builder, array, args[0], args[1], _INT)
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, _INT(0), _INT(2), _INT(1))

    return types.void(array, types.intp), emit


@intrinsic
def sqrt(_: Any, value: Any) -> Any:
    name = f"llvm.sqrt.v{value.width}f32"
    return value(value), lambda _, builder, __, args: _call(builder, name, args[0].type, *args)


@intrinsic
def maximum(_: Any, left: Any, right: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *args), *args)

    return left(left, left), emit


@intrinsic
def lane_sum(_: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        total = args[0]
        while half := total.type.count // 2:
            halves = (_shuffle(builder, total, range(k, k + half)) for k in (0, half))
            total = builder.fadd(*halves)
        return builder.extract_element(total, _INT(0))

    return types.float32(value), emit


@intrinsic(prefer_literal=True)
def spread(_: Any, value: Any, place: Any) -> Any:
    """Within each group of four lanes, the one at the constant `place` in all four."""
    order = [lane // 4 * 4 + place.literal_value for lane in range(value.width)]
    return value(value, place), lambda _, builder, __, args: _shuffle(builder, args[0], order)


@intrinsic
def below(_: Any, left: Any, right: Any) -> Any:
    """A bit mask of the lanes where left < right."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(builder.fcmp_ordered("<", *args), ir.IntType(left.width))

    return types.Integer.from_bitwidth(left.width, signed=False)(left, left), emit


@intrinsic
def append(_: Any, values: Any, codes: Any, count: Any, value: Any, code: Any, mask: Any) -> Any:
    """Write the masked lanes of `value`, and `code` + lane, from `count` on; give the new count.

    Both arrays need room for a whole vector more.
    """
    width = value.width

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        chosen = builder.bitcast(args[5], ir.VectorType(ir.IntType(1), width))
        first = _repeat(builder, args[4], width)
        labels = builder.add(first, first.type(list(range(width))))
        for kind, array, vector, suffix in (
            (values, args[0], args[3], "f32"),
            (codes, args[1], labels, "i32"),
        ):
            name = f"llvm.experimental.vector.compress.v{width}{suffix}"
            packed = _call(builder, name, vector.type, vector, chosen, vector.type(ir.Undefined))
            address = _address(context, builder, kind, array, args[2], vector.type)
            builder.store(packed, address, align=4)
        return builder.add(args[2], builder.zext(builder.ctpop(args[5]), args[2].type))

    bits = types.Integer.from_bitwidth(width, signed=False)
    return types.intp(values, codes, types.intp, value, types.int32, bits), emit

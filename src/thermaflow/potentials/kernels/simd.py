"""A vector of float32 lanes for numba kernels.

The auto-vectorizer cannot keep a tile of sums in registers across a loop over edges. With an
explicit vector type it is ordinary register allocation, and LLVM lowers it for any processor.
Offsets count float32 items from the start of a C-contiguous array and are not checked.
"""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import config, extending, types
from numba.core import cgutils
from numba.extending import models, overload, register_model

_FEATURES = config.CPU_FEATURES  # type: ignore[attr-defined]
if _FEATURES is None:
    _FEATURES = binding.get_host_cpu_features().flatten()
LANES = 16 if "+avx512f" in _FEATURES else 8

intrinsic: Any = extending.intrinsic  # its stubs count the typing context as an argument

_CACHE_LINE = 64  # bytes
_REGISTERS = 49  # the largest tile: two irreducible representations of degree 3
_INDEX = ir.IntType(32)
_VECTOR = ir.VectorType(ir.FloatType(), LANES)


def aligned_zeros(*shape: int) -> np.ndarray:
    """A float32 array that starts on a cache line, so that no vector straddles two."""
    size = 4 * math.prod(shape)
    memory = np.zeros(size + _CACHE_LINE, np.uint8)
    return np.ndarray(shape, np.float32, memory, -memory.ctypes.data % _CACHE_LINE)


def aligned_copy(array: np.ndarray) -> np.ndarray:
    copy = aligned_zeros(*array.shape)
    copy[...] = array
    return copy


class Vector(types.Type):
    def __init__(self) -> None:
        super().__init__(name=f"float32x{LANES}")


vector = Vector()


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Vector) -> None:
        super().__init__(manager, numba_type, _VECTOR)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array_type = signature.args[0]
    assert array_type.dtype == types.float32 and array_type.layout == "C"
    array = context.make_array(array_type)(context, builder, arguments[0])
    return builder.gep(array.data, [arguments[1]], inbounds=True)


def _shuffle(builder: Any, value: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(value, value, ir.VectorType(_INDEX, len(lanes))(lanes))


@intrinsic
def load(_typing: Any, array: Any, offset: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments)
        return builder.load(builder.bitcast(address, _VECTOR.as_pointer()), align=4)

    return vector(array, types.intp), emit


@intrinsic
def store(_typing: Any, array: Any, offset: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments)
        builder.store(arguments[2], builder.bitcast(address, _VECTOR.as_pointer()), align=4)

    return types.void(array, types.intp, vector), emit


@intrinsic
def broadcast(_typing: Any, array: Any, offset: Any) -> Any:
    """One item of the array in every lane."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        item = builder.load(_address(context, builder, signature, arguments))
        first = builder.insert_element(_VECTOR(None), item, _INDEX(0))
        return _shuffle(builder, first, [0] * LANES)

    return vector(array, types.intp), emit


@intrinsic
def lane_sum(_typing: Any, value: Any) -> Any:
    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        total = arguments[0]
        while half := total.type.count // 2:
            low, high = list(range(half)), list(range(half, 2 * half))
            total = builder.fadd(_shuffle(builder, total, low), _shuffle(builder, total, high))
        return builder.extract_element(total, _INDEX(0))

    return types.float32(vector), emit


@intrinsic
def zero(_typing: Any) -> Any:
    return vector(), lambda *_: _VECTOR(None)


@intrinsic
def registers(_typing: Any) -> Any:
    """Uninitialized vectors, which stay in registers if only unrolled loops index them."""

    def emit(_context: Any, builder: Any, *_: Any) -> Any:
        tile = cgutils.alloca_once(builder, ir.ArrayType(_VECTOR, _REGISTERS))
        return builder.bitcast(tile, _VECTOR.as_pointer())

    return types.CPointer(vector)(), emit


def _define_operator(instruction: str, *operators: Any) -> None:
    @intrinsic
    def apply(_typing: Any, left: Any, right: Any) -> Any:
        def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
            # Lets a product fuse with a sum, and a sum with zero vanish.
            return getattr(builder, instruction)(*arguments, flags=("contract", "nsz"))

        return vector(vector, vector), emit

    def select(left, right):  # type: ignore[no-untyped-def]  # numba compares the annotations
        return (lambda left, right: apply(left, right)) if left == right == vector else None

    for each in operators:
        overload(each)(select)


_define_operator("fadd", operator.add, operator.iadd)
_define_operator("fmul", operator.mul)

"""A vector of `LANES` float32 values that numba kernels keep in registers.

The layers' loops are too short for the compiler to vectorise well by itself. `+`, `-`, `*` and `/`
work between vectors, and between a vector and a number. LLVM splits a vector into whatever
registers the CPU has. Loads and stores check no bounds.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numba
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

# Four accumulators must fit in the registers with room to spare.
LANES = 32 if binding.get_host_cpu_features().get("avx512f") else 16

kernel = numba.njit(cache=True, error_model="numpy")

_VECTOR = ir.VectorType(ir.FloatType(), LANES)


class _VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__(name=f"float32x{LANES}")


_vector = _VectorType()


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


def _operands(context: Any, builder: Any, signature: Any, args: Any) -> list[Any]:
    """The arguments as vectors, with each number repeated in every lane."""
    vectors = []
    for value, kind in zip(args, signature.args, strict=True):
        if kind != _vector:
            number = context.cast(builder, value, kind, types.float32)
            first = builder.insert_element(_VECTOR(None), number, ir.IntType(32)(0))
            value = builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))
        vectors.append(value)
    return vectors


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    kind = signature.args[0]
    array = context.make_array(kind)(context, builder, args[0])
    pointer = cgutils.get_item_pointer(context, builder, kind, array, args[1:3])
    return builder.bitcast(pointer, _VECTOR.as_pointer())


def _is_matrix(kind: Any) -> bool:
    return bool(kind.ndim == 2 and kind.layout == "C" and kind.dtype == types.float32)


@intrinsic
def load(typing: Any, matrix: Any, row: Any, column: Any) -> Any:
    """`matrix[row, column : column + LANES]`."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args), align=4)

    return (_vector(matrix, types.intp, types.intp), build) if _is_matrix(matrix) else None


@intrinsic
def store(typing: Any, matrix: Any, row: Any, column: Any, vector: Any) -> Any:
    """`matrix[row, column : column + LANES] = vector`."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[3], _address(context, builder, signature, args), align=4)
        return context.get_dummy_value()

    signature = types.void(matrix, types.intp, types.intp, _vector)
    return (signature, build) if _is_matrix(matrix) else None


@intrinsic
def repeat(typing: Any, number: Any) -> Any:
    """`number` in every lane."""
    return _vector(number), lambda *call: _operands(*call)[0]


@intrinsic
def if_less(typing: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    """`np.where(left < right, then, otherwise)`."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        a, b, c, d = _operands(context, builder, signature, args)
        return builder.select(builder.fcmp_ordered("<", a, b), c, d)

    return _vector(left, right, then, otherwise), build


@intrinsic
def sqrt(typing: Any, vector: Any) -> Any:
    """The square root of each lane."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(_VECTOR, [_VECTOR])
        name = f"llvm.sqrt.v{LANES}f32"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)

    return _vector(_vector), build


@intrinsic
def nonzero_bits(typing: Any, vector: Any) -> Any:
    """An integer whose bit i says that lane i is not zero."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        flags = builder.fcmp_unordered("!=", args[0], _VECTOR(None))
        return builder.zext(builder.bitcast(flags, ir.IntType(LANES)), ir.IntType(64))

    return types.int64(_vector), build


def _define(symbol: Callable[[Any, Any], Any], instruction: str) -> None:
    @intrinsic
    def apply(typing: Any, left: Any, right: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            operands = _operands(context, builder, signature, args)
            return getattr(builder, instruction)(*operands, flags=["contract"])

        return _vector(left, right), build

    # numba wants this signature and its implementation's to match, annotations included.
    @overload(symbol)
    def choose(left: Any, right: Any) -> Any:
        def implementation(left: Any, right: Any) -> Any:
            return apply(left, right)

        return implementation if _vector in (left, right) else None


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")

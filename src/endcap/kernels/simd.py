"""A row of factors as one value, which the compiler keeps in the processor's vector registers.

A plain loop stores its running sum to memory at every turn. Here `load(table, row, width)` gives an LLVM
vector with `+`, `-`, `*` and `dot`, and LLVM splits it over whatever registers the processor has.

The width is part of a kernel's signature, so each factor count compiles once and is cached on disk.
After editing this file, clear `__pycache__`: numba watches only a kernel's own file.
"""

import operator
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from endcap.arrays import Floats

_CACHE_LINE = 64
_FLOAT, _INT = ir.FloatType(), ir.IntType(32)


class Width:
    """A number of factors that a kernel sees as a constant."""

    def __init__(self, factors: int) -> None:
        self._numba_type_ = types.literal(factors)

    def __int__(self) -> int:
        return self._numba_type_.literal_value


width_of = cache(Width)


def aligned_zeros(rows: int, factors: int) -> Floats:
    """A table that starts on a cache line, so that reading a row touches as few as possible."""
    room = np.zeros(rows * factors + _CACHE_LINE // 4, np.float32)
    skip = -room.ctypes.data % _CACHE_LINE // 4
    return room[skip : skip + rows * factors].reshape(rows, factors)


class _Vector(types.Type):
    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(f"Vector{width}")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Vector) -> None:
        super().__init__(manager, kind, ir.VectorType(_FLOAT, kind.width))


def _is_table(kind: Any) -> bool:
    return (kind.dtype, kind.ndim, kind.layout) == (types.float32, 2, "C")


def _address(context: Any, builder: Any, signature: Any, arguments: Any, width: int) -> Any:
    """Of the row that a call's first two arguments name."""
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    first = builder.mul(arguments[1], arguments[1].type(width))
    return builder.bitcast(builder.gep(data, [first]), ir.VectorType(_FLOAT, width).as_pointer())


def _lanes(builder: Any, vector: Any, lanes: Any) -> Any:
    return builder.shuffle_vector(vector, vector, ir.Constant(ir.VectorType(_INT, len(lanes)), list(lanes)))


@intrinsic(prefer_literal=True)
def load(_: Any, table: Any, row: Any, width: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments, width.literal_value), align=4)

    return (_Vector(width.literal_value)(table, types.intp, width), generate) if _is_table(table) else None


@intrinsic
def store(_: Any, table: Any, row: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments, vector.width), align=4)

    return (types.void(table, types.intp, vector), generate) if _is_table(table) else None


@intrinsic(prefer_literal=True)
def prefetch(_: Any, table: Any, row: Any, width: Any) -> Any:
    """Start bringing a row into the cache."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments, width.literal_value)
        address = builder.bitcast(address, cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT, _INT, _INT])
        hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for offset in range(0, 4 * width.literal_value, _CACHE_LINE):
            builder.call(hint, [builder.gep(address, [_INT(offset)]), _INT(0), _INT(3), _INT(1)])

    return types.void(table, types.intp, width), generate


@intrinsic(prefer_literal=True)
def zeros(_: Any, width: Any) -> Any:
    kind = _Vector(width.literal_value)
    return kind(width), lambda context, *_: ir.Constant(context.get_value_type(kind), None)


@intrinsic
def dot(_: Any, left: Any, right: Any) -> Any:
    """The order of the additions is fixed here, so the result does not depend on the caller."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        terms = builder.fmul(*arguments, flags=["contract"])
        size = 1 << (left.width - 1).bit_length()
        lanes = ir.Constant(ir.VectorType(_INT, size), [min(lane, left.width) for lane in range(size)])
        terms = builder.shuffle_vector(terms, ir.Constant(terms.type, None), lanes)  # padded with zeros
        while size > 1:
            size //= 2
            halves = _lanes(builder, terms, range(size)), _lanes(builder, terms, range(size, 2 * size))
            terms = builder.fadd(*halves, flags=["contract"])
        return builder.extract_element(terms, _INT(0))

    return types.float32(left, right), generate


def _arithmetic(operation: Callable[[Any, Any], Any], instruction: str) -> None:
    """Define `vector op vector` and `number op vector`."""

    @type_callable(operation)
    def result_type(context: Any) -> Any:
        return lambda left, right: right if isinstance(right, _Vector) else None

    @lower_builtin(operation, _Vector, _Vector)
    @lower_builtin(operation, types.Number, _Vector)
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (left, right), (first, second) = signature.args, arguments
        if left != right:
            number = context.cast(builder, first, left, types.float32)
            first = builder.insert_element(ir.Constant(second.type, None), number, _INT(0))
            first = _lanes(builder, first, [0] * right.width)
        return getattr(builder, instruction)(first, second, flags=["contract"])


_arithmetic(operator.add, "fadd")
_arithmetic(operator.sub, "fsub")
_arithmetic(operator.mul, "fmul")

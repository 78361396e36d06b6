"""A row of factors as one value, which the compiler keeps in the processor's vector registers.

A plain loop stores its running sum to memory at every turn. Here `load(table, row, width)` gives an LLVM
vector with `+`, `-`, `*` and `dot`, and LLVM splits it over whatever registers the processor has.

The width is part of a kernel's signature, so each factor count compiles once and is cached on disk.
"""

import operator
from collections.abc import Callable, Sequence
from functools import cache
from itertools import accumulate
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from endcap.arrays import Floats

intrinsic: Any = extending.intrinsic  # its stubs count the typing context as an argument of each call

_CACHE_LINE = 64
_PIECE = 32  # the most numbers in one LLVM vector
_FUSED = ("contract",)  # a multiplication and an addition may become one instruction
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
    """Held in pieces whose lengths are powers of two: LLVM breaks any other length into single numbers."""

    def __init__(self, width: int) -> None:
        self.width = width
        whole, rest = divmod(width, _PIECE)
        self.pieces = [_PIECE] * whole + [
            1 << bit for bit in range(rest.bit_length())[::-1] if rest >> bit & 1
        ]
        super().__init__(f"Vector{width}")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Vector) -> None:
        super().__init__(manager, kind, ir.LiteralStructType([ir.VectorType(_FLOAT, n) for n in kind.pieces]))


def _is_table(kind: Any) -> bool:
    return (kind.dtype, kind.ndim, kind.layout) == (types.float32, 2, "C")


def _addresses(
    context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any, pieces: list[int]
) -> list[Any]:
    """Of each piece of the row that a call's first two arguments name."""
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    row = builder.gep(data, [builder.mul(arguments[1], arguments[1].type(sum(pieces)))])
    return [
        builder.bitcast(builder.gep(row, [_INT(start)]), ir.VectorType(_FLOAT, size).as_pointer())
        for start, size in zip(accumulate(pieces, initial=0), pieces, strict=False)
    ]


def _fetch(builder: ir.IRBuilder, address: Any, size: int) -> None:
    address = builder.bitcast(address, cgutils.voidptr_t)
    kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT, _INT, _INT])
    hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    for offset in range(0, size, _CACHE_LINE):
        builder.call(hint, [builder.gep(address, [_INT(offset)]), _INT(0), _INT(3), _INT(1)])


def _lanes(builder: ir.IRBuilder, piece: Any, lanes: Sequence[int]) -> Any:
    return builder.shuffle_vector(piece, piece, ir.Constant(ir.VectorType(_INT, len(lanes)), list(lanes)))


def _folded(builder: ir.IRBuilder, piece: Any, size: int) -> Any:
    """Halves are added until `size` lanes are left."""
    while (count := piece.type.count) > size:
        halves = _lanes(builder, piece, range(count // 2)), _lanes(builder, piece, range(count // 2, count))
        piece = builder.fadd(*halves, flags=_FUSED)
    return piece


@intrinsic(prefer_literal=True)
def load(_: Any, table: Any, row: Any, width: Any) -> Any:
    kind = _Vector(width.literal_value)

    def generate(context: Any, builder: ir.IRBuilder, *call: Any) -> Any:
        pieces = [builder.load(at, align=4) for at in _addresses(context, builder, *call, kind.pieces)]  # type: ignore[call-arg]
        return cgutils.make_anonymous_struct(builder, pieces)

    return (kind(table, types.intp, width), generate) if _is_table(table) else None


@intrinsic
def store(_: Any, table: Any, row: Any, vector: Any) -> Any:
    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        for piece, at in enumerate(_addresses(context, builder, signature, arguments, vector.pieces)):
            builder.store(builder.extract_value(arguments[2], piece), at, align=4)

    return (types.void(table, types.intp, vector), generate) if _is_table(table) else None


@intrinsic(prefer_literal=True)
def prefetch(_: Any, table: Any, row: Any, width: Any) -> Any:
    """Start bringing a row into the cache."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        (address,) = _addresses(context, builder, signature, arguments, [width.literal_value])
        _fetch(builder, address, 4 * width.literal_value)

    return types.void(table, types.intp, width), generate


@intrinsic
def prefetch_entry(_: Any, array: Any, index: Any) -> Any:
    """Start bringing one entry of a contiguous array into the cache. An index past its end is harmless."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        _fetch(builder, builder.gep(data, [arguments[1]]), 1)

    return types.void(array, types.intp), generate


@intrinsic(prefer_literal=True)
def zeros(_: Any, width: Any) -> Any:
    kind = _Vector(width.literal_value)
    return kind(width), lambda context, *_: ir.Constant(context.get_value_type(kind), None)


@intrinsic
def dot(_: Any, left: Any, right: Any) -> Any:
    """The order of the additions is fixed here, so the result does not depend on the caller."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> Any:
        total = None
        for piece, size in enumerate(left.pieces):
            terms = builder.fmul(*(builder.extract_value(side, piece) for side in arguments), flags=_FUSED)
            total = (
                terms if total is None else builder.fadd(_folded(builder, total, size), terms, flags=_FUSED)
            )
        return builder.extract_element(_folded(builder, total, 1), _INT(0))

    return types.float32(left, right), generate


def _arithmetic(operation: Callable[[Any, Any], Any], instruction: str) -> None:
    """Define `vector op vector` and `number op vector`."""

    @type_callable(operation)
    def result_type(context: Any) -> Any:
        return lambda left, right: right if isinstance(right, _Vector) else None

    @lower_builtin(operation, _Vector, _Vector)
    @lower_builtin(operation, types.Number, _Vector)
    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> Any:
        (left, right), (first, second) = signature.args, arguments
        if left == right:
            firsts = [builder.extract_value(first, piece) for piece in range(len(right.pieces))]
        else:
            number = context.cast(builder, first, left, types.float32)
            lane = builder.insert_element(ir.Constant(ir.VectorType(_FLOAT, 1), None), number, _INT(0))
            firsts = [_lanes(builder, lane, [0] * size) for size in right.pieces]
        apply = getattr(builder, instruction)
        results = [
            apply(own, builder.extract_value(second, at), flags=_FUSED) for at, own in enumerate(firsts)
        ]
        return cgutils.make_anonymous_struct(builder, results)


_arithmetic(operator.add, "fadd")
_arithmetic(operator.sub, "fsub")
_arithmetic(operator.mul, "fmul")

"""Which items of a tile may reach each query's floor, from products of single bytes.

AVX2 multiplies four times as many bytes as floats in a cycle. Both sides are rounded to integer vectors so short
that a product fits 16 bits, and the rounding error has a bound, so no item that does reach a floor is missed.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from endcap.arrays import Array, Floats, Offsets
from endcap.kernels.compiling import kernel, subroutine
from endcap.kernels.simd import intrinsic

STRIP = 128  # items whose sums fill half of the registers

_LANES = 16
_LENGTH = 181  # its square fits 16 bits
# The instruction takes one side unsigned, and saturates if a pair of products passes 16 bits.
_ITEM_CODE, _QUERY_CODE, _QUERY_ZERO = 127, 63, 64
_FLOAT_ERROR = 8  # more than float32 can lose, in units of a product
_SHORT, _INT = ir.IntType(16), ir.IntType(32)
_BYTES, _SUMS = ir.VectorType(ir.IntType(8), 2 * _LANES), ir.VectorType(_SHORT, _LANES)


def _has_avx2(context: Any) -> bool:
    """Of the processor that numba compiles for, which is part of its cache's key."""
    return "+avx2" in context.codegen().magic_tuple()[2].split(",")


@intrinsic
def is_supported(_: Any) -> Any:
    return types.boolean(), lambda context, *_: ir.IntType(1)(_has_avx2(context))


@intrinsic
def lowest_bit(_: Any, word: Any) -> Any:
    """The place of the first mark in a word that has one."""
    return types.int64(types.uint64), lambda _, builder, __, given: builder.cttz(given[0], ir.IntType(1)(0))


def _repeated(builder: ir.IRBuilder, value: Any, count: int) -> Any:
    lane = builder.insert_element(ir.Constant(ir.VectorType(value.type, 1), None), value, _INT(0))
    return builder.shuffle_vector(lane, lane, ir.Constant(ir.VectorType(_INT, count), None))


@intrinsic
def _mark_strip(_: Any, query: Any, strip: Any, least: Any, marks: Any) -> Any:
    """Set an item's bit of `marks` if its product with `query` is `least` or more. Sums wrap on the way."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        if not _has_avx2(context):
            return
        query, strip, marks = (
            context.make_array(signature.args[at])(context, builder, arguments[at]) for at in (0, 1, 3)
        )
        kind, registers = ir.FunctionType(_SUMS, [_BYTES, _BYTES]), STRIP // _LANES
        multiply = cgutils.get_or_insert_function(builder.module, kind, "llvm.x86.avx2.pmadd.ub.sw")

        def load(line: Any, register: int, kind: Any) -> Any:
            place = builder.add(builder.mul(line, line.type(STRIP)), line.type(register * _LANES))
            return builder.load(builder.bitcast(builder.gep(strip.data, [place]), kind.as_pointer()), align=2)

        sums = [cgutils.alloca_once_value(builder, load(query.nitems, at, _SUMS)) for at in range(registers)]
        with cgutils.for_range(builder, query.nitems) as loop:
            pair = builder.load(builder.gep(query.data, [loop.index]))
            pairs = builder.bitcast(_repeated(builder, pair, _LANES // 2), _BYTES)
            for at, total in enumerate(sums):
                products = builder.call(multiply, [pairs, load(loop.index, at, _BYTES)])
                builder.store(builder.add(builder.load(total), products), total)
        floor, words = (
            _repeated(builder, arguments[2], _LANES),
            builder.bitcast(marks.data, _INT.as_pointer()),
        )
        both = ir.Constant(ir.VectorType(_INT, 2 * _LANES), list(range(2 * _LANES)))
        for at in range(registers // 2):
            reached = [
                builder.icmp_signed(">=", builder.load(each), floor) for each in sums[2 * at : 2 * at + 2]
            ]
            builder.store(
                builder.bitcast(builder.shuffle_vector(*reached, both), _INT), builder.gep(words, [_INT(at)])
            )

    return types.void(query, strip, types.int16, marks), generate


@subroutine()
def _room(width: int) -> float:
    """The longest that a scaled vector may be before it is rounded."""
    return _LENGTH - 0.51 * np.sqrt(width)


@kernel()
def rounded_queries(vectors: Floats, lengths: Floats) -> tuple[Array, Array, Array]:
    """Each row's pairs of bytes (twice, to fill a word), its scale, and the most that its products can lack."""
    count, width = vectors.shape
    codes, scales, slacks = np.zeros((count, (width + 1) // 2), np.int32), np.empty(count), np.empty(count)
    for row in range(count):
        peak = 1e-30
        for factor in range(width):
            peak = max(peak, abs(vectors[row, factor]))
        scales[row] = min(_QUERY_CODE / peak, _room(width) / max(lengths[row], peak))
        size = lost = 0.0
        for factor in range(width):
            scaled = vectors[row, factor] * scales[row]
            code = np.rint(scaled)
            size, lost = size + abs(code), lost + (scaled - code) ** 2
            codes[row, factor // 2] |= (np.int32(code) + _QUERY_ZERO) * 0x10001 << 8 * (factor % 2)
        # An item's codes are each off by a half at most, and the row's own error meets a vector of known length.
        slacks[row] = 0.5 * size + np.sqrt(lost) * _room(width) + _FLOAT_ERROR
    return codes, scales, slacks


@subroutine()
def _rounded_tile(tile: Floats, longest: float) -> tuple[Array, np.float32]:
    """(strips, pairs + 1, items) and the scale. Sums start from the last line, which undoes the queries' offset."""
    count, width = tile.shape
    pairs, peak_bits = (width + 1) // 2, np.int32(0)
    for bits in tile.reshape(-1).view(np.int32):  # as integers, the maximum vectorises
        peak_bits = max(peak_bits, np.int32(bits & 0x7FFFFFFF))
    peak = max(float(np.int32(peak_bits).view(np.float32)), 1e-30)
    scale = np.float32(min(_ITEM_CODE / peak, _room(width) / max(longest, peak)))
    codes, strips = (
        np.zeros((count, 2 * pairs), np.int8),
        np.empty((count // STRIP, pairs + 1, STRIP), np.int16),
    )
    for item in range(count):
        total = np.int32(0)
        for factor in range(width):
            code = np.int32(np.rint(tile[item, factor] * scale))
            codes[item, factor], total = code, np.int32(total + code)
        strips[item // STRIP, pairs, item % STRIP] = -_QUERY_ZERO * total
    paired = codes.view(np.int16)
    for strip in range(len(strips)):
        for pair in range(pairs):
            for column in range(STRIP):
                strips[strip, pair, column] = paired[np.uint64(strip * STRIP + column), pair]
    return strips, scale


@kernel()
def mark_reaching(
    queries: tuple[Array, Array, Array],
    rows: Offsets,
    best: Floats,
    tile: Floats,
    longest: float,
    bias: np.float32,
) -> Array:
    """For each of `rows`, a bit for each item whose product plus `bias` may reach `best[row, 0]`.

    No item is longer than `longest`, and the tile holds whole strips.
    """
    codes, scales, slacks = queries
    strips, scale = _rounded_tile(tile, longest)
    marks = np.empty((len(rows), len(strips), STRIP // 64), np.uint64)
    for at in range(len(rows)):
        row = np.uint64(rows[at])
        floor = np.float64(best[row, 0])
        gap = floor - bias - 1e-6 * (abs(floor) + abs(bias))  # adding a large bias rounds too
        least = np.int16(min(max(gap * scales[row] * scale - slacks[row], -(2.0**15)), 2.0**15 - 1))
        for strip in range(len(strips)):
            _mark_strip(codes[row], strips[strip], least, marks[at, strip])
    return marks.reshape(len(rows), len(tile) // 64)

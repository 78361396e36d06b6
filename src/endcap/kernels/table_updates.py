"""Correcting a table of nearest neighbours for some people's new histories."""

import numpy as np

from endcap.arrays import Floats, Indices, Offsets
from endcap.kernels.compiling import kernel, subroutine
from endcap.kernels.selection import Number, key_of, write_best

Matrix = tuple[Offsets, Indices, Floats]

_ROUNDING = (
    1e-4  # of a pair's count; less than this is all that is left once its every term has been taken away
)


@kernel()
def corrected_rows(
    table: Matrix,
    old: tuple[Matrix, Matrix],
    new: tuple[Matrix, Matrix],
    norms: tuple[Floats, Floats, Floats, Floats],
    shrinkage: float,
    kept_share: float,
    k: int,
    rows: tuple[int, int],
) -> Matrix:
    """Return rows (start, stop) of a table whose entries are `count / (row_norm * column_norm + shrinkage)`.

    The product of the `old` pair of matrices is taken from the counts, `kept_share` of the rest stays, and the
    product of the `new` pair is added. A pair that the table does not list has a rest of 0.

    Args:
        norms: Of the rows and the columns as they were, and then as they are.
    """
    offsets, columns, weights = table
    old_rows, old_columns, new_rows, new_columns = norms
    width, shrink = len(new_columns), np.float32(max(shrinkage, 1e-30))
    ends = np.zeros(rows[1] - rows[0] + 1, np.int64)
    items, values = np.empty((len(ends) - 1) * k, np.int32), np.empty((len(ends) - 1) * k, np.float32)
    sums, touched = np.zeros(width, np.float32), np.empty(width + 1, np.int32)
    keys, stops = np.empty(width + 1, np.int64), np.empty(k + 1, np.int64)
    filled = np.int64(0)
    for row in range(*rows):
        first, last = offsets[row], offsets[row + 1]
        is_touched = old[0][0][row + 1] > old[0][0][row] or new[0][0][row + 1] > new[0][0][row]
        count = _add_product(old, row, sums, touched, 0) if is_touched else 0
        for at in range(first, last):
            column = columns[at]
            rest = weights[at] * (old_rows[row] * old_columns[column] + shrink)
            if is_touched:
                rest = (
                    rest - sums[column] if rest > sums[column] * np.float32(1 + _ROUNDING) else np.float32(0)
                )
            items[filled + at - first], values[filled + at - first] = column, rest * np.float32(kept_share)
        if not is_touched:
            for at in range(filled, filled + last - first):
                values[at] /= new_rows[row] * new_columns[items[at]] + shrink
            _restore_order(items, values, filled, filled + last - first)
            filled += last - first
        else:
            for column in touched[:count]:
                sums[column] = 0
            count = 0
            for at in range(filled, filled + last - first):
                sums[items[at]], touched[count] = values[at], items[at]
                count += values[at] > 0
            held = np.int64(0)
            for column in touched[: _add_product(new, row, sums, touched, count)]:
                keys[held] = key_of(sums[column] / (new_rows[row] * new_columns[column] + shrink), column)
                held += column != row
                sums[column] = 0
            filled += write_best(keys, held, k, stops, items, values, filled)
        ends[row - rows[0] + 1] = filled
    return ends, items[:filled], values[:filled]


@subroutine()
def _add_product(pair: tuple[Matrix, Matrix], row: int, sums: Floats, touched: Indices, count: int) -> int:
    """Add one row of a product to `sums`, list its new columns in `touched` from `count` on, and count them."""
    (offsets, inner, factors), (right_offsets, columns, weights) = pair
    for at in range(offsets[row], offsets[row + 1]):
        for place in range(np.uint64(right_offsets[inner[at]]), np.uint64(right_offsets[inner[at] + 1])):
            column = np.uint32(columns[place])
            before = sums[column]
            sums[column] = after = before + factors[at] * weights[place]
            touched[np.uint64(count)] = column
            count += (before == 0) & (after > 0)
    return count


@subroutine()
def _restore_order(items: Indices, values: Floats, start: Number, stop: Number) -> None:
    """Put the best first again. An insertion sort, since few have moved."""
    for at in range(start + 1, stop):
        item, value, place = items[at], values[at], at
        while place > start and values[place - 1] < value:
            items[place], values[place] = items[place - 1], values[place - 1]
            place -= 1
        items[place], values[place] = item, value

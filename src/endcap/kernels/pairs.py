"""Counting the pairs of labels (products, or their types) that share an order."""

import numpy as np

from endcap.arrays import Floats, Indices, Mask, Offsets
from endcap.kernels.compiling import kernel
from endcap.kernels.selection import key_of, write_best


@kernel()
def count_pairs(
    by_label: tuple[Offsets, Offsets],
    lines: tuple[Indices, Indices],
    orders: tuple[Offsets, Indices, Floats],
    rows: tuple[int, int],
    min_buyers: int,
    k: int,
) -> tuple[Offsets, Indices, Floats, Indices, Floats]:
    """For labels (start, stop), the k weightiest partners that `min_buyers` people ordered with each.

    A buyer's nth order of the same pair counts 1 / n of its weight, so that one person's habit makes no pair.

    Args:
        by_label: Offsets, and the lines of each label in rising order.
        lines: Each line's label, and its order.
        orders: Offsets of each order's lines, its buyer and its weight. One buyer's orders are consecutive.

    Returns:
        Each row's length, the partners, their weights and numbers of buyers, and each row's total over all partners.
    """
    label_offsets, label_lines = by_label
    labels, order_of = lines
    order_offsets, buyers, weights = orders
    width, count = len(label_offsets) - 1, rows[1] - rows[0]
    sums, touched = np.zeros(width, np.float32), np.empty(width, np.int32)
    people, repeats = np.zeros(width, np.int32), np.zeros(width, np.int32)
    last_buyer = np.full(width, -1, np.int32)
    keys, stops = np.empty(width, np.int64), np.empty(k + 1, np.int64)
    lengths, totals = np.zeros(count, np.int64), np.zeros(count, np.float32)
    partners, values = np.empty(count * k, np.int32), np.empty(count * k, np.float32)
    buyers_of, filled = np.empty(count * k, np.int32), np.int64(0)
    for row in range(*rows):
        seen = 0
        for line in label_lines[label_offsets[row] : label_offsets[row + 1]]:
            order = order_of[line]
            buyer, weight = buyers[order], weights[order]
            for other in range(order_offsets[order], order_offsets[order + 1]):
                label = np.uint32(labels[other])
                if other == line:
                    continue
                if last_buyer[label] != buyer:
                    if people[label] == 0:
                        touched[seen] = label
                        seen += 1
                    last_buyer[label], repeats[label] = buyer, 0
                    people[label] += 1
                repeats[label] += 1
                sums[label] += weight / np.float32(repeats[label])
        kept = np.int64(0)
        for partner in touched[:seen]:
            totals[row - rows[0]] += sums[partner]
            if people[partner] >= min_buyers:
                keys[kept] = key_of(sums[partner], np.uint32(partner))
                kept += 1
        lengths[row - rows[0]] = write_best(keys, kept, k, stops, partners, values, filled)
        for at in range(filled, filled + lengths[row - rows[0]]):
            buyers_of[at] = people[partners[at]]
        filled += lengths[row - rows[0]]
        for partner in touched[:seen]:
            sums[partner], people[partner], last_buyer[partner] = 0, 0, -1
    return lengths, partners[:filled].copy(), values[:filled].copy(), buyers_of[:filled].copy(), totals


@kernel()
def are_paired(offsets: Offsets, partners: Indices, left: Indices, right: Indices) -> Mask:
    """For each pair of `left` and `right`, whether either's row holds the other."""
    found = np.zeros(len(left), np.bool_)
    for at in range(len(left)):
        for row, wanted in ((left[at], right[at]), (right[at], left[at])):
            if 0 <= row < len(offsets) - 1 and not found[at]:
                for entry in range(np.uint64(offsets[row]), np.uint64(offsets[row + 1])):
                    found[at] |= partners[entry] == wanted
    return found

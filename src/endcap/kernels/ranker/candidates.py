"""Retrieval: each source's best eligible items, as (rows, k) padded with -1, and their union."""

from typing import NamedTuple

import numpy as np

from endcap.arrays import Floats, Indices, Mask, Offsets
from endcap.kernels.compiling import kernel, subroutine
from endcap.kernels.ranker.seeds import LASTING, SeedItems, Sparse

_EXCLUDED = -1  # in `slots`, where a positive number is a place among the candidates
_ENTRIES_READ = 1500  # of a neighbour table, shared among one row's seeds


class Filter(NamedTuple):
    """`Eligible`, as kernels take it."""

    allowed: Mask
    offsets: Offsets
    excluded: Indices


class Candidates(NamedTuple):
    """(rows, places)."""

    items: Indices  # padded with -1
    sources: Indices  # a bit for each source that retrieved the item
    ranks: Indices  # the best rank that a source gave it


@subroutine()
def _mark_excluded(eligible: Filter, row: int, slots: Indices, mark: int) -> None:
    excluded = eligible.excluded
    for at in range(np.uint64(eligible.offsets[row]), np.uint64(eligible.offsets[row + 1])):
        slots[np.uint32(excluded[at])] = mark


@subroutine(inline="always")
def _insert(scores: Floats, top: Indices, item: np.int32, score: np.float32) -> np.float32:
    """Put an item into a list that is best first, in place of its last. Returns the score to beat next."""
    place = len(top) - 1
    while place > 0 and score > scores[place - 1]:
        scores[place], top[place] = scores[place - 1], top[place - 1]
        place -= 1
    scores[place], top[place] = score, item
    return scores[-1]


@kernel()
def top_seeds(seeds: SeedItems, k: int, eligible: Filter, slots: Indices) -> Indices:
    """The row's own items, by lasting and then recent interest."""
    top = np.full((len(seeds.offsets) - 1, k), -1, np.int32)
    scores, allowed = np.empty(k, np.float32), eligible.allowed
    for row in range(len(top)):
        _mark_excluded(eligible, row, slots, _EXCLUDED)
        scores[:], floor, best = -1, np.float32(-1), top[row]
        for seed in range(seeds.offsets[row], seeds.offsets[row + 1]):
            item, score = seeds.items[seed], seeds.lasting[seed] + np.float32(0.25) * seeds.recent[seed]
            if score > floor and allowed[item] and slots[item] != _EXCLUDED:
                floor = _insert(scores, best, item, score)
        _mark_excluded(eligible, row, slots, 0)
    return top


@kernel(fastmath={"contract"})
def top_neighbours(
    seeds: SeedItems, table: Sparse, k: int, eligible: Filter, slots: Indices, sums: Floats
) -> Indices:
    """By the weighted sum of the seeds' rows of `table`, each of which is sorted best first."""
    offsets, columns, values = table
    top = np.full((len(seeds.offsets) - 1, k), -1, np.int32)
    scores, allowed = np.empty(k, np.float32), eligible.allowed
    for row in range(len(top)):
        _mark_excluded(eligible, row, slots, _EXCLUDED)
        first, last = seeds.offsets[row], seeds.offsets[row + 1]
        depth = max(2 * k, _ENTRIES_READ // max(last - first, 1))
        for seed in range(first, last):
            item, weight = seeds.items[seed], seeds.lasting[seed] + seeds.recent[seed]
            for entry in range(
                np.uint64(offsets[item]), np.uint64(min(offsets[item + 1], offsets[item] + depth))
            ):
                sums[np.uint32(columns[entry])] += weight * values[entry]
        scores[:], floor, best = 0, np.float32(0), top[row]
        for seed in range(first, last):
            item = seeds.items[seed]
            for entry in range(
                np.uint64(offsets[item]), np.uint64(min(offsets[item + 1], offsets[item] + depth))
            ):
                column = np.uint32(columns[entry])
                score = sums[column]
                sums[column] = 0
                if score > floor and allowed[column] and slots[column] != _EXCLUDED:
                    floor = _insert(scores, best, np.int32(column), score)
        _mark_excluded(eligible, row, slots, 0)
    return top


@kernel(fastmath={"reassoc", "contract"})
def top_products(
    vectors: Floats, pool: Indices, pool_vectors: Floats, k: int, eligible: Filter, slots: Indices
) -> Indices:
    """The items of `pool` whose vectors have the largest positive products with the row's lasting vector."""
    top = np.full((len(vectors), k), -1, np.int32)
    scores, allowed = np.empty(k, np.float32), eligible.allowed
    for row in range(len(top)):
        query, length = vectors[row, LASTING], np.float32(0)
        for factor in range(len(query)):
            length += abs(query[factor])
        if length == 0:
            continue
        _mark_excluded(eligible, row, slots, _EXCLUDED)
        scores[:], floor, best = 0, np.float32(0), top[row]
        for place in range(len(pool)):
            vector, score = pool_vectors[place], np.float32(0)
            for factor in range(len(query)):
                score += query[factor] * vector[factor]
            item = pool[place]
            if score > floor and allowed[item] and slots[item] != _EXCLUDED:
                floor = _insert(scores, best, item, score)
        _mark_excluded(eligible, row, slots, 0)
    return top


@kernel()
def first_in_order(order: Indices, k: int, eligible: Filter, slots: Indices) -> Indices:
    """The first eligible items of one list for everybody."""
    top = np.full((len(eligible.offsets) - 1, k), -1, np.int32)
    for row in range(len(top)):
        _mark_excluded(eligible, row, slots, _EXCLUDED)
        count = 0
        for item in order:
            if eligible.allowed[item] and slots[item] != _EXCLUDED:
                top[row, count] = item
                count += 1
                if count == k:
                    break
        _mark_excluded(eligible, row, slots, 0)
    return top


@kernel()
def union(
    retrieved: Indices,
    ends: Offsets,
    fallback: Indices,
    fewest: int,
    eligible: Filter,
    slots: Indices,
) -> Candidates:
    """Each row's distinct items. Source s retrieved the columns from `ends[s]` to `ends[s + 1]`.

    A row with fewer than `fewest` is topped up from `fallback`, which counts as the last source's.
    """
    shape = len(retrieved), max(retrieved.shape[1], fewest)
    items, sources, ranks = np.full(shape, -1, np.int32), np.zeros(shape, np.int32), np.zeros(shape, np.int32)
    n_sources, widest = len(ends) - 1, 1
    for row in range(len(retrieved)):
        count = 0
        for source in range(n_sources):
            for rank in range(ends[source + 1] - ends[source]):
                item = retrieved[row, ends[source] + rank]
                if item < 0:
                    continue
                if slots[item] == 0:
                    items[row, count], ranks[row, count] = item, rank
                    count += 1
                    slots[item] = count
                place = slots[item] - 1
                sources[row, place] |= 1 << source
                ranks[row, place] = min(ranks[row, place], rank)
        if count < fewest:
            _mark_excluded(eligible, row, slots, _EXCLUDED)
            for item in fallback:
                if eligible.allowed[item] and slots[item] == 0:
                    items[row, count], ranks[row, count] = item, count
                    sources[row, count] = 1 << (n_sources - 1)
                    count += 1
                    if count == fewest:
                        break
            _mark_excluded(eligible, row, slots, 0)
        for place in range(count):
            slots[items[row, place]] = 0
        widest = max(widest, count)
    return Candidates(items[:, :widest].copy(), sources[:, :widest].copy(), ranks[:, :widest].copy())

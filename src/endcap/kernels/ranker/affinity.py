"""Features that set a row's seed items against its candidates."""

import numpy as np

from endcap.arrays import Array, Floats, Indices
from endcap.kernels.compiling import kernel
from endcap.kernels.ranker.seeds import LASTING, RECENT, SeedItems, Sparse

_LAST, _CLOSEST = 2, 3  # beside LASTING and RECENT, in a row of running totals

NEIGHBOUR_FEATURES = ("lasting", "recent", "last", "closest")


@kernel()
def neighbour_features(
    seeds: SeedItems, table: Sparse, keys: Indices, candidates: Indices, slots: Indices, out: Floats
) -> None:
    """The sum of the seeds' entries for the candidate under each weight, and the largest single entry.

    `keys` gives each item's row and column in `table`, or -1.
    """
    offsets, columns, values = table
    width = candidates.shape[1]
    totals = np.empty((width + 1, len(NEIGHBOUR_FEATURES)), np.float32)
    for row in range(len(candidates)):
        for place in range(width):
            if candidates[row, place] >= 0 and keys[candidates[row, place]] >= 0:
                slots[keys[candidates[row, place]]] = place + 1
        totals[:] = 0
        for seed in range(seeds.offsets[row], seeds.offsets[row + 1]):
            key = keys[seeds.items[seed]]
            if key < 0:
                continue
            lasting, recent, last = seeds.lasting[seed], seeds.recent[seed], seeds.last[seed]
            for entry in range(np.uint64(offsets[key]), np.uint64(offsets[key + 1])):
                slot = np.uint32(slots[np.uint32(columns[entry])])
                if slot:
                    value = values[entry]
                    totals[slot, LASTING] += lasting * value
                    totals[slot, RECENT] += recent * value
                    totals[slot, _LAST] += last * value
                    totals[slot, _CLOSEST] = max(totals[slot, _CLOSEST], value)
        for place in range(width):
            if candidates[row, place] >= 0 and keys[candidates[row, place]] >= 0:
                own = slots[keys[candidates[row, place]]]
                for feature in range(len(NEIGHBOUR_FEATURES)):
                    out[feature, row, place] = totals[own, feature]
        for place in range(width):
            if candidates[row, place] >= 0 and keys[candidates[row, place]] >= 0:
                slots[keys[candidates[row, place]]] = 0


VECTOR_FEATURES = ("lasting", "recent", "lasting cosine", "recent cosine")


@kernel(fastmath={"reassoc", "contract"})
def vector_features(vectors: Floats, item_factors: Floats, candidates: Indices, out: Floats) -> None:
    """The product and the cosine of each candidate's vector with the row's two `seed_vectors`."""
    lasting_product, recent_product, lasting_cosine, recent_cosine = out
    for row in range(len(candidates)):
        lasting, recent = vectors[row, LASTING], vectors[row, RECENT]
        lasting_squares, recent_squares = np.float32(1e-20), np.float32(1e-20)
        for factor in range(len(lasting)):
            lasting_squares += lasting[factor] * lasting[factor]
            recent_squares += recent[factor] * recent[factor]
        for place in range(candidates.shape[1]):
            vector = item_factors[max(candidates[row, place], 0)]
            with_lasting, with_recent, squares = np.float32(0), np.float32(0), np.float32(1e-15)
            for factor in range(len(vector)):
                with_lasting += lasting[factor] * vector[factor]
                with_recent += recent[factor] * vector[factor]
                squares += vector[factor] * vector[factor]
            lasting_product[row, place], recent_product[row, place] = with_lasting, with_recent
            lasting_cosine[row, place] = with_lasting / np.sqrt(squares * lasting_squares)
            recent_cosine[row, place] = with_recent / np.sqrt(squares * recent_squares)


TERM_FEATURES = ("lasting", "recent", "last")


@kernel()
def term_features(seeds: SeedItems, terms: Sparse, candidates: Indices, totals: Floats, out: Floats) -> None:
    """The product of the candidate's terms with the seeds', under each weight. `totals` is (terms, 4)."""
    offsets, words, values = terms
    for row in range(len(candidates)):
        for seed in range(seeds.offsets[row], seeds.offsets[row + 1]):
            item = seeds.items[seed]
            lasting, recent, last = seeds.lasting[seed], seeds.recent[seed], seeds.last[seed]
            for entry in range(np.uint64(offsets[item]), np.uint64(offsets[item + 1])):
                word = np.uint32(words[entry])
                totals[word, LASTING] += lasting * values[entry]
                totals[word, RECENT] += recent * values[entry]
                totals[word, _LAST] += last * values[entry]
        for place in range(candidates.shape[1]):
            item = max(candidates[row, place], 0)
            lasting, recent, last = np.float32(0), np.float32(0), np.float32(0)
            for entry in range(np.uint64(offsets[item]), np.uint64(offsets[item + 1])):
                word = np.uint32(words[entry])
                lasting += totals[word, LASTING] * values[entry]
                recent += totals[word, RECENT] * values[entry]
                last += totals[word, _LAST] * values[entry]
            out[LASTING, row, place], out[RECENT, row, place], out[_LAST, row, place] = lasting, recent, last
        for seed in range(seeds.offsets[row], seeds.offsets[row + 1]):
            item = seeds.items[seed]
            for entry in range(np.uint64(offsets[item]), np.uint64(offsets[item + 1])):
                word = np.uint32(words[entry])
                totals[word, LASTING], totals[word, RECENT], totals[word, _LAST] = 0, 0, 0


@kernel()
def item_features(statistics: Floats, candidates: Indices, out: Floats) -> None:
    """Each candidate's row of `statistics`."""
    for row in range(len(candidates)):
        for place in range(candidates.shape[1]):
            own = statistics[max(candidates[row, place], 0)]
            for feature in range(len(own)):
                out[feature, row, place] = own[feature]


COMPARISON_FEATURES = ("their usual", "against their usual")


@kernel()
def comparison_features(seeds: SeedItems, statistics: Floats, candidates: Indices, out: Floats) -> None:
    """For each column of `statistics` in turn: the seeds' weighted mean, and how far above it the candidate is."""
    for column in range(statistics.shape[1]):
        usual, difference = out[2 * column], out[2 * column + 1]
        for row in range(len(candidates)):
            total, weights = np.float32(0), np.float32(1e-20)
            for seed in range(seeds.offsets[row], seeds.offsets[row + 1]):
                weight = seeds.lasting[seed] + seeds.recent[seed]
                total += weight * statistics[seeds.items[seed], column]
                weights += weight
            for place in range(candidates.shape[1]):
                usual[row, place] = total / weights
                difference[row, place] = statistics[max(candidates[row, place], 0), column] - total / weights


RANK_FEATURES = ("rank", "share of best")


@kernel()
def rank_features(values: Floats, ranked: Indices, retrieved: Indices, out: Floats) -> None:
    """For each `ranked` feature in turn: how many retrieved items are at least as high, and the share of their best.

    The `retrieved` items are each row's first candidates.
    """
    for row in range(len(retrieved)):
        count = 0
        while count < retrieved.shape[1] and retrieved[row, count] >= 0:
            count += 1
        for at in range(len(ranked)):
            own, rank, share = values[ranked[at], row], out[2 * at, row], out[2 * at + 1, row]
            rivals, best = own[:count], np.float32(1e-20)
            for place in range(count):
                best = max(best, rivals[place])
            for place in range(len(own)):
                value, as_high = own[place], np.int32(0)
                for rival in range(len(rivals)):
                    as_high = np.int32(as_high + np.int32(rivals[rival] >= value))
                rank[place], share[place] = as_high, value / best


@kernel()
def add_by_item(items: Indices, values: Floats, sums: Array) -> None:
    """Many sums for each item, in one pass. `values` is (sums, events) and `sums` is (items, sums)."""
    for at in range(len(items)):
        for column in range(len(values)):
            sums[items[at], column] += values[column, at]

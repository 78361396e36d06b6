"""Boosted trees and a network with one hidden layer, each run on all of a row's candidates at once.

Every split of a tree is tested, with no branch: one that sends a candidate right strikes out the leaves on its
left, and the leftmost leaf that survives is the candidate's (Lucchese et al., QuickScorer, 2015). The loops over
candidates vectorise, and are unrolled by hand so that each pass through memory does several splits or inputs.
"""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from endcap.arrays import Array, Floats, Indices
from endcap.kernels.compiling import kernel, subroutine

SPLITS_PER_PASS = 5  # a tree's splits are padded to a multiple of this
INPUTS_PER_PASS = 4  # and a network's inputs to a multiple of this; its hidden units come in pairs
_BITS_OF_ONE = 0x3F800000  # the float32 1.0
_EXPONENT_RANGE = (-60.0, 40.0)  # within it, a float32 sum of exponentials neither overflows nor vanishes


@kernel()
def run_forest(
    values: Floats, features: Indices, thresholds: Floats, survivors: Array, leaves: Floats
) -> Floats:
    """Scores (rows, candidates) from `values` (features, rows, candidates). The rest have a row a tree."""
    _, rows, width = values.shape
    scores = np.zeros((rows, width), np.float32)
    alive, everything = np.empty(width, np.uint32), np.uint32(0xFFFFFFFF)
    for row in range(rows):
        total = scores[row]
        for tree in range(len(features)):
            alive[:] = everything
            for at in range(0, features.shape[1], SPLITS_PER_PASS):
                f0, f1, f2 = features[tree, at], features[tree, at + 1], features[tree, at + 2]
                f3, f4 = features[tree, at + 3], features[tree, at + 4]
                t0, t1, t2 = thresholds[tree, at], thresholds[tree, at + 1], thresholds[tree, at + 2]
                t3, t4 = thresholds[tree, at + 3], thresholds[tree, at + 4]
                s0, s1, s2 = survivors[tree, at], survivors[tree, at + 1], survivors[tree, at + 2]
                s3, s4 = survivors[tree, at + 3], survivors[tree, at + 4]
                for place in range(width):
                    alive[place] &= (
                        (s0 if values[np.uint32(f0), row, place] > t0 else everything)
                        & (s1 if values[np.uint32(f1), row, place] > t1 else everything)
                        & (s2 if values[np.uint32(f2), row, place] > t2 else everything)
                        & (s3 if values[np.uint32(f3), row, place] > t3 else everything)
                        & (s4 if values[np.uint32(f4), row, place] > t4 else everything)
                    )
            for place in range(width):
                total[place] += leaves[tree, trailing_zeros(alive[place])]  # type: ignore[index, call-arg]
    return scores


@subroutine(inline="always")
def _squash(value: float, cap: float, gain: float) -> float:
    """About sign(x) * log2(1 + gain * |x|): a float's bits are close to its logarithm, and cost nothing."""
    bits = np.float32(np.float32(1) + min(abs(value), cap) * gain).view(np.int32)
    size = np.float32(np.int32(bits - np.int32(_BITS_OF_ONE))) * np.float32(2**-23)
    return size if value >= 0 else -size  # type: ignore[return-value]


@kernel()
def squash_rows(
    values: Floats, columns: Indices, caps: Floats, gains: Floats, means: Floats, scales: Floats, out: Floats
) -> None:
    """Write the network's standardised inputs, from (examples, features), to the first rows of `out`."""
    for row in range(len(values)):
        source, target = values[row], out[row]
        for at in range(len(columns)):
            target[at] = source[np.uint32(columns[at])]
        for at in range(len(columns)):
            target[at] = (_squash(target[at], caps[at], gains[at]) - means[at]) * scales[at]


@kernel(fastmath={"contract"})
def run_network(
    values: Floats,
    columns: Indices,
    caps: Floats,
    gains: Floats,
    weights: Floats,
    biases: Floats,
    outputs: Floats,
) -> Floats:
    """Scores (rows, candidates) from `values` (features, rows, candidates). `weights` has a row a hidden unit."""
    _, rows, width = values.shape
    scores = np.zeros((rows, width), np.float32)
    inputs = np.empty((len(columns), width), np.float32)
    first, second = np.empty(width, np.float32), np.empty(width, np.float32)
    for row in range(rows):
        for at in range(len(columns)):
            source, target, cap, gain = values[columns[at], row], inputs[at], caps[at], gains[at]
            for place in range(width):
                target[place] = _squash(source[place], cap, gain)
        total = scores[row]
        for unit in range(0, len(weights), 2):
            first[:], second[:] = biases[unit], biases[unit + 1]
            for at in range(0, len(columns), INPUTS_PER_PASS):
                a0, a1 = weights[unit, at], weights[unit, at + 1]
                a2, a3 = weights[unit, at + 2], weights[unit, at + 3]
                b0, b1 = weights[unit + 1, at], weights[unit + 1, at + 1]
                b2, b3 = weights[unit + 1, at + 2], weights[unit + 1, at + 3]
                i0, i1, i2, i3 = np.uint32(at), np.uint32(at + 1), np.uint32(at + 2), np.uint32(at + 3)
                for place in range(width):
                    x0, x1 = inputs[i0, place], inputs[i1, place]
                    x2, x3 = inputs[i2, place], inputs[i3, place]
                    first[place] = first[place] + a0 * x0 + a1 * x1 + a2 * x2 + a3 * x3
                    second[place] = second[place] + b0 * x0 + b1 * x1 + b2 * x2 + b3 * x3
            for place in range(width):
                total[place] += outputs[unit] * max(first[place], np.float32(0))
                total[place] += outputs[unit + 1] * max(second[place], np.float32(0))
    return scores


@kernel()
def softmax_shares(logits: Floats, bonus: Floats, candidates: Indices, n_retrieved: int) -> Floats:
    """exp(a logit + the item's bonus), over its total among a row's first `n_retrieved`."""
    shares = np.full(candidates.shape, -np.inf, np.float32)
    lowest, highest = np.float32(_EXPONENT_RANGE[0]), np.float32(_EXPONENT_RANGE[1])
    for row in range(len(candidates)):
        best, total = np.float32(-1e30), 0.0
        for place in range(candidates.shape[1]):
            item = candidates[row, place]
            if item >= 0:
                shares[row, place] = logits[row, place] + bonus[item]
                if place < n_retrieved:
                    best = max(best, shares[row, place])
        for place in range(candidates.shape[1]):
            if candidates[row, place] >= 0:
                shares[row, place] = np.exp(max(min(shares[row, place] - best, highest), lowest))
                total += shares[row, place] if place < n_retrieved else 0
        for place in range(candidates.shape[1]):
            shares[row, place] /= max(total, 1.0)
    return shares

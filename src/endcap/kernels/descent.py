"""Stochastic gradient descent on squared rating errors."""

import numpy as np
from numba import njit

from endcap.arrays import Floats, Indices, Offsets


@njit(cache=True, nogil=True, fastmath={"reassoc", "contract"})
def biased_epoch(
    offsets: Offsets,
    items: Indices,
    deviations: Floats,
    people: Floats,
    person_bias: Floats,
    factors: Floats,
    item_bias: Floats,
    rate: np.float32,
    keep: np.float32,
) -> float:
    """One step for each entry, which multiplies what it touches by `keep`. Returns the summed squared error."""
    total = 0.0
    width = np.uint64(factors.shape[1])  # unsigned indices need no wraparound check, so the loops vectorise
    for row in range(len(offsets) - 1):
        person, bias = people[row], person_bias[row]
        for at in range(offsets[row], offsets[row + 1]):
            item = np.uint64(items[at])
            product = np.float32(0)
            for factor in range(width):
                product += person[factor] * factors[item, factor]
            error = deviations[at] - item_bias[item] - bias - product
            step = rate * error
            total += error * error
            bias = keep * bias + step
            item_bias[item] = keep * item_bias[item] + step
            for factor in range(width):
                own, other = person[factor], factors[item, factor]
                person[factor] = keep * own + step * other
                factors[item, factor] = keep * other + step * own
        person_bias[row] = bias
    return total


@njit(cache=True, nogil=True, fastmath={"reassoc", "contract"})
def implicit_epoch(
    offsets: Offsets,
    items: Indices,
    deviations: Floats,
    met_offsets: Offsets,
    met: Indices,
    people: Floats,
    person_bias: Floats,
    factors: Floats,
    item_bias: Floats,
    implicit: Floats,
    rate: np.float32,
    keep: np.float32,
) -> float:
    """As `biased_epoch`, where a person's vector includes the scaled sum of the `implicit` rows they met.

    Every step moves all of those rows alike, and their sum as far as the person's own vector. So the loop
    follows the whole vector alone, and the rows take their share once: linear in a row's length, and exact.
    """
    total = 0.0
    width = np.uint64(factors.shape[1])
    start, whole = np.empty(width, np.float32), np.empty(width, np.float32)
    for row in range(len(offsets) - 1):
        if offsets[row] == offsets[row + 1]:
            continue
        share = np.float32(1 / np.sqrt(met_offsets[row + 1] - met_offsets[row]))
        for factor in range(width):
            start[factor] = people[row, factor]
        for at in range(met_offsets[row], met_offsets[row + 1]):
            item = np.uint64(met[at])
            for factor in range(width):
                start[factor] += share * implicit[item, factor]
        for factor in range(width):
            whole[factor] = start[factor]
        bias, kept = person_bias[row], np.float32(1)
        for at in range(offsets[row], offsets[row + 1]):
            item = np.uint64(items[at])
            product = np.float32(0)
            for factor in range(width):
                product += whole[factor] * factors[item, factor]
            error = deviations[at] - item_bias[item] - bias - product
            step = rate * error
            total += error * error
            bias, kept = keep * bias + step, kept * keep
            item_bias[item] = keep * item_bias[item] + step
            for factor in range(width):
                own, other = whole[factor], factors[item, factor]
                whole[factor] = keep * own + (step + step) * other
                factors[item, factor] = keep * other + step * own
        person_bias[row] = bias
        for factor in range(width):
            whole[factor] = (whole[factor] - kept * start[factor]) / np.float32(2)
            people[row, factor] = kept * people[row, factor] + whole[factor]
        for at in range(met_offsets[row], met_offsets[row + 1]):
            item = np.uint64(met[at])
            for factor in range(width):
                implicit[item, factor] = kept * implicit[item, factor] + share * whole[factor]
    return total

"""Stochastic gradient steps against sampled negatives: skip-gram, BPR and logistic factorisation.

Threads share the tables without locks. Negatives are read in runs from `noise`, a shuffled pool whose length
is a power of two: that needs one random number a row, and shows which rows to fetch ahead.
"""

import numpy as np

from endcap.arrays import Floats, Indices, Offsets
from endcap.kernels.compiling import kernel, subroutine
from endcap.kernels.simd import Width, dot, load, prefetch, store, zeros

_AHEAD = 6  # entries between asking for a row and using it
_PAIRS_AT_ONCE = 8
_STEPS, _REACH = 2048, 8.0  # the sigmoid is a table of so many steps, from -8 to 8
_SIGMOID = (1 / (1 + np.exp(-_REACH * np.linspace(-1, 1, _STEPS + 1)))).astype(np.float32)


@subroutine()
def _sigmoid(logit: np.float32) -> np.float32:
    place = logit * np.float32(_STEPS / _REACH / 2) + np.float32(_STEPS / 2 + 0.5)
    place = place if place > 0 else np.float32(0)  # also catches NaN, from a fit that diverges
    return _SIGMOID[np.uint32(place if place < _STEPS else np.float32(_STEPS))]


@subroutine()
def _draw(state: np.uint64, below: int) -> tuple[np.uint64, int]:
    """The next state of a linear congruential generator, and a number from 0 to below - 1."""
    # The constants are Knuth's, from MMIX.
    state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return state, np.int64((state >> np.uint64(32)) * np.uint64(below) >> np.uint64(32))  # type: ignore[return-value]


@subroutine()
def _longest(offsets: Offsets, rows: Indices) -> int:
    longest = 0
    for row in rows:
        longest = max(longest, offsets[row + 1] - offsets[row])
    return longest


@kernel()
def skip_gram(
    rows: Indices,
    rate: float,
    state: np.uint64,
    noise: Indices,
    offsets: Offsets,
    items: Indices,
    keep: Floats,
    inputs: Floats,
    outputs: Floats,
    window: int,
    negatives: int,
    shuffle: bool,
    long_order: int,
    width: Width,
) -> None:
    """Each item predicts its window. The window shares one set of negatives, weighted by its size."""
    sentence = np.empty(_longest(offsets, rows), np.int32)
    step, wrap = np.float32(rate), len(noise) - 1
    state, cursor = _draw(state, len(noise))
    for row in rows:
        length = 0
        share = min(1.0, np.sqrt(long_order / (offsets[row + 1] - offsets[row])))
        for at in range(offsets[row], offsets[row + 1]):
            state, chance = _draw(state, 2**24)
            if chance < share * keep[items[at]] * 2**24:
                state, place = _draw(state, length + 1)
                place = place if shuffle else length
                sentence[length] = sentence[place]
                sentence[place] = items[at]
                length += 1
                if length <= _AHEAD:
                    prefetch(inputs, items[at], width)
                    prefetch(outputs, items[at], width)
        for centre in range(length if length > 1 else 0):
            prefetch(inputs, sentence[min(centre + 2, length - 1)], width)
            prefetch(outputs, sentence[min(centre + window + 1, length - 1)], width)
            state, reach = _draw(state, window)
            first, stop = max(centre - reach - 1, 0), min(centre + reach + 2, length)
            x, change = load(inputs, sentence[centre], width), zeros(width)
            for other in range(first, stop):
                if other != centre:
                    y = load(outputs, sentence[other], width)
                    pull = step * _sigmoid(-dot(x, y))
                    change = change + pull * y
                    store(outputs, sentence[other], y + pull * x)
            weight = step * np.float32(stop - first - 1)
            for _ in range(negatives):
                cursor = (cursor + 1) & wrap
                prefetch(outputs, noise[(cursor + _AHEAD) & wrap], width)
                y = load(outputs, noise[cursor], width)
                push = -weight * _sigmoid(dot(x, y))
                change = change + push * y
                store(outputs, noise[cursor], y + push * x)
            store(inputs, sentence[centre], x + change)


@subroutine()
def _shuffle_row(
    offsets: Offsets, items: Indices, row: int, state: np.uint64, shuffled: Indices, owner: Indices
) -> int:
    """Shuffle the row's items into `shuffled`, mark them as the row's in `owner`, and return how many."""
    count = offsets[row + 1] - offsets[row]
    for at in range(count):
        item = items[np.uint64(offsets[row] + at)]
        state, place = _draw(state, at + 1)
        shuffled[at] = shuffled[np.uint64(place)]
        shuffled[np.uint64(place)], owner[np.uint32(item)] = item, row
    return count


@kernel()
def rank_pairs(
    rows: Indices,
    rate: float,
    state: np.uint64,
    noise: Indices,
    offsets: Offsets,
    items: Indices,
    people: Floats,
    factors: Floats,
    bias: Floats,
    regularization: float,
    width: Width,
) -> None:
    """BPR: raise each of a person's items above one that they did not choose.

    The person's vector moves once for a few pairs, so that the processor can work on those side by side.
    """
    longest = _longest(offsets, rows)
    chosen, others = np.empty(longest, np.int32), np.empty(longest, np.int32)
    owner, pulls = np.full(len(factors), -1, np.int32), np.empty(_PAIRS_AT_ONCE, np.float32)
    step, kept, wrap = np.float32(rate), np.float32(1 - rate * regularization), len(noise) - 1
    for row in rows:
        x = load(people, row, width)
        state, cursor = _draw(state, len(noise))
        count = 0
        for at in range(_shuffle_row(offsets, items, row, state, chosen, owner)):
            other = noise[np.uint64((cursor + at) & wrap)]
            chosen[np.uint64(count)], others[np.uint64(count)] = chosen[at], other
            count += owner[np.uint32(other)] != row
        for at in range(min(count, _PAIRS_AT_ONCE)):
            prefetch(factors, chosen[at], width)
            prefetch(factors, others[at], width)
        for first in range(0, count, _PAIRS_AT_ONCE):
            size = min(_PAIRS_AT_ONCE, count - first)
            for at in range(size):
                up, down = np.uint32(chosen[np.uint64(first + at)]), np.uint32(others[np.uint64(first + at)])
                gap = load(factors, up, width) - load(factors, down, width)
                pulls[at] = step * _sigmoid(bias[down] - bias[up] - dot(x, gap))
            moved = x
            for at in range(size):
                coming = np.uint64(min(first + at + _PAIRS_AT_ONCE, count - 1))
                prefetch(factors, chosen[coming], width)
                prefetch(factors, others[coming], width)
                up, down = np.uint32(chosen[np.uint64(first + at)]), np.uint32(others[np.uint64(first + at)])
                y, z, pull = load(factors, up, width), load(factors, down, width), pulls[at]
                store(factors, up, kept * y + pull * x)
                store(factors, down, kept * z - pull * x)
                bias[up], bias[down] = kept * bias[up] + pull, kept * bias[down] - pull
                moved = kept * moved + pull * (y - z)
            x = moved
        store(people, row, x)


@kernel()
def classify_pairs(
    rows: Indices,
    rate: float,
    state: np.uint64,
    noise: Indices,
    offsets: Offsets,
    items: Indices,
    people: Floats,
    factors: Floats,
    bias: Floats,
    regularization: float,
    negatives: int,
    width: Width,
) -> None:
    """Logistic loss: each of a person's items is a yes, and `negatives` others are each a no."""
    shuffled, owner = np.empty(_longest(offsets, rows), np.int32), np.full(len(factors), -1, np.int32)
    step, kept, wrap = np.float32(rate), np.float32(1 - rate * regularization), len(noise) - 1
    prior = np.float32(-np.log(negatives))
    for row in rows:
        x = load(people, row, width)
        state, cursor = _draw(state, len(noise))
        count = _shuffle_row(offsets, items, row, state, shuffled, owner)
        for at in range(count):
            prefetch(factors, shuffled[min(at + 2, count - 1)], width)
            item, label = shuffled[at], np.float32(1)
            for turn in range(negatives + 1):
                if turn:
                    cursor = (cursor + 1) & wrap
                    prefetch(factors, noise[(cursor + _AHEAD) & wrap], width)
                    item, label = noise[cursor], np.float32(0)
                    if owner[item] == row:
                        continue
                y = load(factors, item, width)
                pull = step * (label - _sigmoid(dot(x, y) + bias[item] + prior))
                store(factors, item, kept * y + pull * x)
                bias[item] += pull
                x = kept * x + pull * y
        store(people, row, x)

"""The sparse parts of a training step of the `sequence` model, which lie between its matrix products."""

import numpy as np

from endcap.arrays import Floats, Indices, Offsets
from endcap.kernels.compiling import kernel


@kernel()
def windows_before(
    items: Indices, starts: Offsets, positions: Offsets, worth: Floats
) -> tuple[Offsets, Indices, Floats]:
    """A row for each position: the items before it, back to its `starts`, with `worth` by distance."""
    offsets = np.zeros(len(positions) + 1, np.int64)
    found = np.empty(len(positions) * len(worth), np.int32)
    weights = np.empty(len(found), np.float32)
    for row in range(len(positions)):
        count = min(positions[row] - starts[row], len(worth))
        for distance in range(count):
            found[offsets[row] + distance] = items[positions[row] - 1 - distance]
            weights[offsets[row] + distance] = worth[distance]
        offsets[row + 1] = offsets[row] + count
    return offsets, found[: offsets[-1]], weights[: offsets[-1]]


@kernel(fastmath={"reassoc", "contract"})
def normalise(vectors: Floats) -> Floats:
    """Scale each row to length 1, in place, and return the lengths that they had."""
    lengths = np.empty(len(vectors), np.float32)
    for row in range(len(vectors)):
        vector, squares = vectors[row], np.float32(1e-18)
        for factor in range(len(vector)):
            squares += vector[factor] * vector[factor]
        lengths[row] = np.sqrt(squares)
        scale = np.float32(1) / lengths[row]
        for factor in range(len(vector)):
            vector[factor] *= scale
    return lengths


@kernel(fastmath={"reassoc", "contract"})
def before_normalising(gradients: Floats, units: Floats, lengths: Floats) -> None:
    """Turn gradients with respect to `normalise`'s results into those of its inputs, in place."""
    for row in range(len(gradients)):
        gradient, unit, along = gradients[row], units[row], np.float32(0)
        for factor in range(len(unit)):
            along += gradient[factor] * unit[factor]
        scale = np.float32(1) / lengths[row]
        for factor in range(len(unit)):
            gradient[factor] = (gradient[factor] - along * unit[factor]) * scale


@kernel(fastmath={"reassoc", "contract"})
def adagrad_step(
    rows: tuple[Offsets, Indices, Floats], gradients: Floats, table: Floats, squares: Floats, rate: float
) -> None:
    """Move the vectors of each row's items against its gradient. `squares` has one running total an item."""
    offsets, items, weights = rows
    for row in range(len(gradients)):
        gradient, size = gradients[row], np.float32(0)
        for factor in range(len(gradient)):
            size += gradient[factor] * gradient[factor]
        for at in range(offsets[row], offsets[row + 1]):
            vector = table[items[at]]
            squares[items[at]] += weights[at] * weights[at] * size
            step = np.float32(rate * weights[at] / np.sqrt(squares[items[at]]))
            for factor in range(len(gradient)):
                vector[factor] -= step * gradient[factor]

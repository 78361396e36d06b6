"""The ranker's listwise loss, and the parts of a step of the network's training that lie between matrix products."""

import numpy as np

from endcap.arrays import Array, Floats, Offsets
from endcap.kernels.compiling import kernel


@kernel()
def softmax_gradients(
    offsets: Offsets, scores: Floats, gains: Floats, gradients: Floats, hessians: Floats
) -> None:
    """Of the loss -sum(gain * log softmax(score)) within each group."""
    for group in range(len(offsets) - 1):
        start, stop = offsets[group], offsets[group + 1]
        best, mass, total = np.float32(-np.inf), np.float32(0), np.float32(0)
        for at in range(start, stop):
            best = max(best, scores[at])
            mass += gains[at]
        for at in range(start, stop):
            hessians[at] = np.exp(scores[at] - best)
            total += hessians[at]
        for at in range(start, stop):
            share = hessians[at] / total
            gradients[at], hessians[at] = mass * share - gains[at], mass * share * (1 - share)


@kernel()
def masked_batch(inputs: Floats, offsets: Offsets, rows: Array, masks: Floats) -> Floats:
    """The given `rows` of `inputs`, those of group g times `masks[g]`."""
    batch = np.empty((len(rows), inputs.shape[1]), np.float32)
    for group in range(len(offsets) - 1):
        mask = masks[group]
        for at in range(offsets[group], offsets[group + 1]):
            source, target = inputs[rows[at]], batch[at]
            for column in range(len(mask)):
                target[column] = source[column] * mask[column]
    return batch


@kernel(fastmath={"reassoc", "contract"})
def back_propagate(
    sums: Floats, outputs: Floats, offsets: Offsets, shifts: Floats, gains: Floats, output_gradients: Floats
) -> None:
    """Replace the hidden units' `sums`, (examples, units), by the loss's gradients with respect to them."""
    scores = np.empty(len(sums), np.float32)
    for at in range(len(sums)):
        own, score = sums[at], np.float32(0)
        for unit in range(len(outputs)):
            score += outputs[unit] * max(own[unit], np.float32(0))
        scores[at] = score + shifts[at]
    gradients = np.empty(len(sums), np.float32)
    softmax_gradients(offsets, scores, gains, gradients, np.empty(len(sums), np.float32))
    output_gradients[:] = 0
    for at in range(len(sums)):
        own, gradient = sums[at], gradients[at]
        for unit in range(len(outputs)):
            output_gradients[unit] += gradient * max(own[unit], np.float32(0))
            own[unit] = gradient * outputs[unit] if own[unit] > 0 else np.float32(0)

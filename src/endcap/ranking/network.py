"""A small network that is averaged with the trees. It is smooth where they are stepped, which on a shop's
few thousand noisy cases is worth as much as they are."""

from typing import NamedTuple

import numpy as np

from endcap.arrays import Floats, Indices
from endcap.kernels.ranker.habits import NEVER
from endcap.kernels.ranker.scoring import INPUTS_PER_PASS, run_network, softmax_gradients, squash_rows
from endcap.kernels.rows import row_positions
from endcap.ranking.examples import Examples

_HIDDEN = 46  # twice as many with plenty of cases
_MANY_CASES = 40_000
_CASES_PER_STEP = 64
_LEARNING_RATE, _WEIGHT_DECAY, _DROPOUT = 4e-3, 0.2, 0.05
_LINEAR_RANGE = 100.0  # a bias this large keeps a hidden unit in its linear part


class Network(NamedTuple):
    columns: Indices
    caps: Floats
    gains: Floats
    weights: Floats
    biases: Floats
    outputs: Floats

    def __call__(self, values: Floats) -> Floats:
        return run_network(values, *self)

    def reading(self, columns: Indices) -> "Network":
        """The same network, for values in which feature f has moved to `columns[f]`."""
        return self._replace(columns=columns[self.columns])


def _scales(sample: Floats) -> tuple[Floats, Floats]:
    """For each feature, a cap that leaves "never" just past real values, and a gain that makes small ones count."""
    caps, gains = np.ones((2, sample.shape[1]), np.float32)
    for at, column in enumerate(np.abs(sample.T)):
        if len(real := column[(column > 1e-12) & (column < NEVER)]):
            caps[at], gains[at] = 2 * real.max(), 1 / np.quantile(real, 0.25)
    return caps, gains


def train_network(examples: Examples, seed: int) -> Network:
    """AdamW on the same listwise loss as the trees."""
    rng = np.random.default_rng(seed)
    columns = examples.useful_columns()
    columns = np.resize(columns, -(-len(columns) // INPUTS_PER_PASS) * INPUTS_PER_PASS)
    caps, gains = _scales(examples.values[:: max(1, len(examples.values) // 20_000)][:, columns])
    inputs = squash_rows(examples.values, columns, caps, gains)
    means = inputs.mean(axis=0, dtype=np.float64).astype(np.float32)
    inputs -= means
    spreads = np.sqrt(np.einsum("ij,ij->j", inputs, inputs) / len(inputs)) + np.float32(1e-3)
    inputs /= spreads

    offsets, cases = examples.offsets, len(examples.sizes)
    wanted = examples.gains * np.float32(cases / examples.gains.sum() / _CASES_PER_STEP)
    units = _HIDDEN * (2 if cases >= _MANY_CASES else 1)
    hidden = rng.normal(0, 0.5 / np.sqrt(len(columns)), (len(columns), units)).astype(np.float32)
    biases, direct = np.zeros(units, np.float32), np.zeros(len(columns), np.float32)
    outputs = rng.normal(0, 0.1, units).astype(np.float32)
    optimiser = _AdamW([hidden, biases, outputs, direct])
    epochs = int(np.clip(100_000 // cases, 4, 10))
    batches = np.concatenate([rng.permutation(cases) for _ in range(epochs)]).astype(np.int32)
    for start in range(0, len(batches), _CASES_PER_STEP):
        ends, rows = row_positions(offsets, batches[start : start + _CASES_PER_STEP])
        kept = (rng.random((len(ends) - 1, len(columns)), np.float32) > _DROPOUT) / np.float32(1 - _DROPOUT)
        batch = inputs[rows]
        batch *= kept.repeat(np.diff(ends), axis=0)
        active = np.maximum(batch @ hidden + biases, 0)
        gradients, unused = np.empty((2, len(rows)), np.float32)
        softmax_gradients(
            ends, active @ outputs + batch @ direct + examples.shifts[rows], wanted[rows], gradients, unused
        )
        back = (active > 0) * gradients[:, None] * outputs
        rate = _LEARNING_RATE * min(start / (10 * _CASES_PER_STEP), 1) * (1 - start / len(batches))
        optimiser.step([batch.T @ back, back.sum(axis=0), gradients @ active, gradients @ batch], rate)

    # The direct path becomes one more hidden unit, and an idle one makes their number even.
    weights = np.vstack([hidden.T, direct, np.zeros_like(direct)]) / spreads
    biases = np.append(biases, [_LINEAR_RANGE, 0]) - weights @ means
    arrays = weights, biases, np.append(outputs, [1, 0])
    return Network(columns, caps, gains, *(np.ascontiguousarray(array, np.float32) for array in arrays))


class _AdamW:
    def __init__(self, parameters: list[Floats]) -> None:
        self._slots = [(each, np.zeros_like(each), np.zeros_like(each)) for each in parameters]
        self._steps = 0

    def step(self, gradients: list[Floats], rate: float) -> None:
        self._steps += 1
        for (parameter, mean, square), gradient in zip(self._slots, gradients, strict=True):
            mean += 0.1 * (gradient - mean)
            square += 0.01 * (gradient * gradient - square)
            parameter *= 1 - rate * _WEIGHT_DECAY
            parameter -= (
                rate / (1 - 0.9**self._steps) * mean / (np.sqrt(square / (1 - 0.99**self._steps)) + 1e-8)
            )

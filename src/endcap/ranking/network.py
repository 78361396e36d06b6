"""The ranker's scoring function: a network with one hidden layer, trained on a softmax over each case."""

from typing import NamedTuple

import numpy as np

from endcap.arrays import Floats, Indices, Offsets
from endcap.kernels.ranker.habits import NEVER
from endcap.kernels.ranker.scoring import INPUTS_PER_PASS, run_network, squash_rows
from endcap.kernels.ranker.training import back_propagate, masked_batch
from endcap.kernels.rows import row_positions
from endcap.ranking.examples import Examples

_CASES_PER_STEP = 64
_WARM_UP_STEPS, _DROPOUT = 10, 0.05
_MOST_EPOCHS = 30
_FEW_CASES = 5000  # with more that have many answers, the weights need less holding back
_LINEAR_RANGE = 100.0  # a bias this large keeps a hidden unit in its linear part
_SAMPLE_ROWS = 5000  # for the inputs' scales, and for importances


class Schedule(NamedTuple):
    """The size of a network, and how it is trained."""

    units: int
    weight_decay: float
    learning_rate: float
    cases_seen: int  # over all epochs
    fewest_epochs: int


# A case with many right answers is one noisy fortnight of one customer, and there are only thousands of those.
_FOR_MANY_ANSWERS = Schedule(32, weight_decay=1.0, learning_rate=1e-2, cases_seen=20_000, fewest_epochs=2)
_FOR_ONE_ANSWER = Schedule(64, weight_decay=0.2, learning_rate=4e-3, cases_seen=60_000, fewest_epochs=6)


class Network(NamedTuple):
    columns: Indices  # the features that it reads
    caps: Floats  # these two squash each feature
    gains: Floats
    weights: Floats  # (units, columns)
    biases: Floats
    outputs: Floats

    def __call__(self, values: Floats) -> Floats:
        return run_network(values, *self)

    def reading(self, columns: Indices) -> "Network":
        """The same network, for values in which feature f has moved to `columns[f]`."""
        return self._replace(columns=columns[self.columns])


def train_network(
    examples: Examples, useful: Indices, seed: int, effort: float = 1
) -> tuple[Network, Floats]:
    """Return a network that reads the `useful` features, and each feature's share of its importance."""
    # Padded to whole passes with at least one more input, the last of which carries the biases.
    columns = np.resize(useful, (len(useful) // INPUTS_PER_PASS + 1) * INPUTS_PER_PASS)
    sample = examples.sample(_SAMPLE_ROWS)
    caps, gains = _scales(sample[:, columns])
    squashed = np.empty((len(sample), len(columns)), np.float32)
    squash_rows(sample, columns, caps, gains, np.zeros_like(caps), np.ones_like(caps), squashed)
    means, scales = squashed.mean(axis=0), 1 / (squashed.std(axis=0) + np.float32(0.01))
    scales[len(useful) :] = 0
    inputs, filled = np.empty((len(examples.gains), len(columns)), np.float32), 0
    for piece in examples.values:
        squash_rows(piece, columns, caps, gains, means, scales, inputs[filled:])
        filled += len(piece)
    inputs[:, -1] = 1

    hidden, outputs = _descend(inputs, examples, effort, np.random.default_rng(seed))
    importances = np.zeros(len(examples.features), np.float32)
    importances[useful] = _importances(inputs, examples.offsets, hidden, outputs)[: len(useful)]
    weights = np.ascontiguousarray(hidden.T * scales)
    network = Network(columns, caps, gains, weights, hidden[-1] - weights @ means, outputs)
    return network, importances / max(float(importances.sum()), 1e-20)


def _scales(sample: Floats) -> tuple[Floats, Floats]:
    """For each feature, a cap that leaves "never" just past real values, and a gain that makes small ones count."""
    caps, gains = np.ones((2, sample.shape[1]), np.float32)
    for at, column in enumerate(np.abs(sample.T)):
        if len(real := column[(column > 1e-12) & (column < NEVER)]):
            quartile = len(real) // 4
            caps[at], gains[at] = 2 * real.max(), 1 / np.partition(real, quartile)[quartile]
    return caps, gains


def _schedule_for(cases: int, answers: int) -> Schedule:
    if answers <= 1.2 * cases:
        return _FOR_ONE_ANSWER
    share = float(np.clip((_FEW_CASES / cases) ** 1.5, 0.1, 1))
    return _FOR_MANY_ANSWERS._replace(weight_decay=share * _FOR_MANY_ANSWERS.weight_decay)


def _descend(
    inputs: Floats, examples: Examples, effort: float, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Return the hidden layer, (inputs, units), and the units' output weights. Unit 0 is a direct, linear path."""
    offsets, cases, width = examples.offsets, len(examples.sizes), inputs.shape[1]
    schedule = _schedule_for(cases, int(np.count_nonzero(examples.gains)))
    gains = examples.gains * np.float32(cases / examples.gains.sum() / _CASES_PER_STEP)
    parameters, gradients = np.zeros((2, width + 1, schedule.units), np.float32)
    hidden, outputs = parameters[:-1], parameters[-1]
    hidden[:-1, 1:] = rng.normal(0, 0.5 / np.sqrt(width), (width - 1, schedule.units - 1))
    outputs[:] = rng.normal(0, 0.1, schedule.units)
    optimiser = _AdamW(parameters, schedule.weight_decay)
    epochs = int(np.clip(effort * max(schedule.cases_seen / cases, schedule.fewest_epochs), 1, _MOST_EPOCHS))
    order = np.concatenate([rng.permutation(cases) for _ in range(epochs)]).astype(np.int32)
    for step, start in enumerate(range(0, len(order), _CASES_PER_STEP), 1):
        hidden[-1, 0], outputs[0] = _LINEAR_RANGE, 1
        ends, rows = row_positions(offsets, order[start : start + _CASES_PER_STEP])
        masks = (rng.random((len(ends) - 1, width), np.float32) > _DROPOUT).astype(np.float32)
        masks /= np.float32(1 - _DROPOUT)
        masks[:, -1] = 1
        batch = masked_batch(inputs, ends, rows, masks)
        sums = batch @ hidden
        back_propagate(sums, outputs, ends, examples.shifts[rows], gains[rows], gradients[-1])
        np.matmul(batch.T, sums, out=gradients[:-1])
        share_of_rate = min(step / _WARM_UP_STEPS, 1) * (1 - start / len(order))
        optimiser.step(gradients, schedule.learning_rate * share_of_rate)
    return hidden, outputs.copy()


def _importances(inputs: Floats, offsets: Offsets, hidden: Floats, outputs: Floats) -> Floats:
    """How far each input moves scores within a case: the variance of gradient times input, about the case's mean."""
    stride = max(1, len(inputs) // _SAMPLE_ROWS)
    ends, rows = row_positions(offsets, np.arange(0, len(offsets) - 1, stride, dtype=np.int32))
    sample, sizes = inputs[rows], np.diff(ends)
    effects = sample * (((sample @ hidden > 0) * outputs) @ hidden.T)
    effects -= (np.add.reduceat(effects, ends[:-1]) / sizes[:, None]).repeat(sizes, axis=0)
    return np.square(effects).mean(axis=0, dtype=np.float32)


class _AdamW:
    def __init__(self, parameters: Floats, weight_decay: float) -> None:
        self._parameters, self._weight_decay = parameters, weight_decay
        self._mean, self._square = np.zeros_like(parameters), np.zeros_like(parameters)
        self._steps = 0

    def step(self, gradients: Floats, rate: float) -> None:
        self._steps += 1
        self._mean += 0.1 * (gradients - self._mean)
        self._square += 0.01 * (gradients * gradients - self._square)
        size = np.sqrt(self._square / (1 - 0.99**self._steps)) + 1e-8
        self._parameters *= 1 - rate * self._weight_decay
        self._parameters -= rate / (1 - 0.9**self._steps) * self._mean / size

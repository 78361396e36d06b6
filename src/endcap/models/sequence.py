"""A learned model of the next product, given the last few in order."""

from typing import Annotated, Self

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from endcap import compute
from endcap.arrays import Floats, Indices
from endcap.data.change import DataChange
from endcap.data.dataset import Dataset
from endcap.data.long_arrays import counts_of
from endcap.data.queries import Queries
from endcap.data.ragged import Weighted
from endcap.kernels.sequence import adagrad_step, before_normalising, normalise, windows_before
from endcap.models.base import Evidence, Model, State
from endcap.models.factors import FactorConfig, FactorCount, FactorModel, unit, weighted_sums
from endcap.models.features.encoder import item_features
from endcap.models.features.new_items import place_new_items
from endcap.models.fold_in import folded_in

_BATCH, _NEGATIVES = 512, 256  # a batch shares its negatives, which makes scoring them one matrix product
_NOISE_AT_START, _CONTENT_AT_START = 0.1, 0.5  # the lengths of a starting vector's two parts
_MAP_RATE = 0.05


class NextItem(FactorModel, name="sequence"):
    """What comes next, from the last few products of a history, the latest counting most.

    A product has one vector, which starts from its catalogue row. The weighted sum of the latest vectors goes
    through a learned map, so that A before B differs from B before A, and is compared with each product by
    cosine. It is trained by a softmax over sampled products.
    """

    class Config(FactorConfig):
        factors: FactorCount = 128
        iterations: PositiveInt = 4
        window: Annotated[int, Field(ge=1, le=50)] = 6
        recency_decay: Annotated[float, Field(gt=0, le=1)] = 0.6  # for each step back
        temperature: Annotated[float, Field(ge=0.02, le=1)] = 0.09
        learning_rate: PositiveFloat = 0.2

    def _worth(self) -> Floats:
        return (self.config.recency_decay ** np.arange(self.config.window)).astype(np.float32)

    def _fit(self, data: Dataset) -> State:
        config, random = self.config, np.random.default_rng(self.config.seed)
        events = data.histories.plain().where(data.histories.weights > 0)
        items, starts = events.items, events.offsets[:-1].repeat(events.lengths)
        # A product that follows itself would only teach that a vector is like itself.
        steps = np.flatnonzero((np.arange(len(items)) > starts) & (items != np.roll(items, 1)))
        # Negatives are drawn by the root of their counts. As the bias, that also undoes the sampling's skew.
        chances = np.sqrt(counts_of(items[steps], data.n_items) + 0.5)
        learner = _Learner(_starting_vectors(data, config.factors, random), config)
        worth, batches = self._worth(), compute.even_blocks(len(steps), _BATCH)
        with compute.limit_threads(1):  # its matrices are too small to share out
            for _ in range(config.iterations):
                random.shuffle(steps)
                negatives = random.choice(data.n_items, (len(batches), _NEGATIVES), p=chances / chances.sum())
                for (start, stop), drawn in zip(batches, negatives.astype(np.int32), strict=True):
                    at = steps[start:stop]
                    learner.step(Weighted(*windows_before(items, starts[at], at, worth)), items[at], drawn)
            seen = counts_of(items, data.n_items) > 0
            state = {
                "item_factors": unit(learner.vectors) * (seen / np.float32(config.temperature))[:, None],
                "history_factors": learner.vectors @ learner.map * seen[:, None],
                "item_bias": (np.log(chances) * seen).astype(np.float32),
            }
        place_new_items(data, list(state.values()), config.new_items)
        return state

    def updated(self, change: DataChange) -> Self:
        return self.unfitted().restore(folded_in(self.state, change, self.config.new_items), {}, change.data)

    def influences(self, queries: Queries) -> tuple[Weighted, Floats]:
        events = queries.history.plain().where(queries.history.weights > 0)
        latest = windows_before(events.items, events.offsets[:-1], events.offsets[1:], self._worth())
        return Weighted(*latest), self.state["history_factors"]

    def vectors(self, queries: Queries) -> Floats:
        return unit(weighted_sums(*self.influences(queries)))

    def explain(self, queries: Queries, candidates: Indices) -> Evidence:
        """A cosine is no sum of its history's terms, so each product is left out in turn."""
        return Model.explain(self, queries, candidates)


def _starting_vectors(data: Dataset, factors: int, random: np.random.Generator) -> Floats:
    """Noise, plus a random projection of each product's terms, so that like products start out close."""
    scale = np.float32(factors**-0.5)
    vectors = random.standard_normal((data.n_items, factors), np.float32) * (_NOISE_AT_START * scale)
    terms, n_terms = item_features(data.catalogue)
    if len(terms.items):
        projection = random.standard_normal((n_terms, factors), np.float32) * (_CONTENT_AT_START * scale)
        vectors += weighted_sums(terms, projection)
    return vectors


class _Learner:
    """The vectors and the map, trained by AdaGrad."""

    def __init__(self, vectors: Floats, config: NextItem.Config) -> None:
        self.vectors, self.map = vectors, np.eye(vectors.shape[1], dtype=np.float32)
        self._squares, self._map_squares = np.ones(len(vectors), np.float32), 1e-6
        self._sharpness, self._rate = np.float32(1 / config.temperature), config.learning_rate

    def step(self, contexts: Weighted, answers: Indices, negatives: Indices) -> None:
        """One step on the loss -log softmax of each context's answer among itself and the negatives."""
        sums, compared = weighted_sums(contexts, self.vectors), np.concatenate([answers, negatives])
        asked, targets = sums @ self.map, self.vectors[compared]
        asked_lengths, target_lengths = normalise(asked), normalise(targets)
        right, wrong = targets[: len(answers)], targets[len(answers) :]

        odds = asked @ (wrong.T * self._sharpness)
        np.exp(odds, out=odds)
        own_odds = np.exp(np.einsum("ij,ij->i", asked, right) * self._sharpness)[:, None]
        scale = self._sharpness / (odds.sum(axis=1, keepdims=True) + own_odds)
        pull = own_odds * scale - self._sharpness
        by_asked = (odds @ wrong) * scale + pull * right
        by_target = np.concatenate([pull * asked, odds.T @ (asked * scale)])
        before_normalising(by_asked, asked, asked_lengths)
        before_normalising(by_target, targets, target_lengths)

        by_sum, by_map = by_asked @ self.map.T, sums.T @ by_asked
        self._map_squares += float(np.square(by_map).mean())
        self.map -= np.float32(_MAP_RATE / self._map_squares**0.5) * by_map
        one_each = np.arange(len(compared) + 1), compared, np.ones(len(compared), np.float32)
        adagrad_step(one_each, by_target, self.vectors, self._squares, self._rate)
        adagrad_step(contexts.arrays, by_sum, self.vectors, self._squares, self._rate)

"""Factorisations fitted against sampled negatives: BPR (Rendle et al., 2009) and logistic (Johnson, 2014)."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from endcap import compute, progress
from endcap.arrays import Array, Floats, Indices
from endcap.data.change import DataChange
from endcap.data.dataset import Dataset
from endcap.data.long_arrays import counts_of
from endcap.data.queries import Queries
from endcap.data.ragged import Ragged, Weighted
from endcap.errors import ModelError
from endcap.kernels.sampled import classify_pairs, rank_pairs
from endcap.kernels.simd import width_of
from endcap.models.base import State
from endcap.models.factors import (
    FactorConfig,
    FactorModel,
    damped,
    random_factors,
    weighted_sums,
)
from endcap.models.features.new_items import place_new_items
from endcap.models.fold_in import folded_in

_ENTRIES_PER_BLOCK = 2**15
_DRAWS_PER_SLOT = 32  # how often each entry of a pool of negatives may be read
_FEWEST_DRAWS = 2**19  # from one pool; a small shop would spend a fifth of its time shuffling new ones
_DIVERGED = 100.0  # factors multiply into log odds, so sound ones are near 1
_REGRESSION_PEOPLE = 10_000  # plenty for a factors x factors map
_ONE_THREAD_BELOW = 50_000  # entries; on so few, threads would mostly overwrite each other


def noise_pool(weights: Array, draws: int, random: np.random.Generator) -> Indices:
    """A shuffled pool, a power of two long, that holds each item in proportion to its weight.

    Shares are rounded at random, so a rare item is missing from some pools: draw new ones as a fit goes on.
    """
    size = 1 << max(4 * int(np.count_nonzero(weights)), draws // _DRAWS_PER_SLOT, 256).bit_length()
    edges = (
        np.ceil(np.cumsum(weights) * (size / weights.sum()) - random.random()).clip(0, size).astype(np.int64)
    )
    pool = np.repeat(np.arange(len(weights), dtype=np.int32), np.diff(edges, prepend=0))
    random.shuffle(pool)
    return np.resize(pool, size)


def descend(
    name: str,
    step: Callable[[Indices, float, np.uint64, Indices], None],
    rows: Ragged,
    shortest: int,
    noise: Array,
    iterations: int,
    rate: float,
    random: np.random.Generator,
) -> None:
    """Call `step(rows, rate, seed, pool)` over the rows, in a new order each pass, as the rate falls to 0."""
    order = np.flatnonzero(rows.lengths >= shortest).astype(np.int32)
    count = max(len(rows.items) // _ENTRIES_PER_BLOCK, 1)
    schedule = np.linspace(rate, 0, iterations * count, endpoint=False).reshape(iterations, count)
    passes_a_pool = max(_FEWEST_DRAWS // max(len(rows.items), 1), 1)
    with compute.limit_threads(1 if len(rows.items) < _ONE_THREAD_BELOW else None):
        for iteration in range(iterations):
            progress.report(f"Fitting {name}: pass {iteration + 1} of {iterations}")
            random.shuffle(order)
            seeds = random.integers(2**64, size=count, dtype=np.uint64)
            if iteration % passes_a_pool == 0:
                pools = [noise_pool(noise, passes_a_pool * len(rows.items), random)] * count
            blocks = zip(np.array_split(order, count), schedule[iteration], seeds, pools, strict=True)
            compute.run(lambda block: step(*block), list(blocks))


def refuse_divergence(name: str, *tables: Floats) -> None:
    """The sigmoid saturates, so a fit can run away and still end finite."""
    if not all(table.max() < _DIVERGED for table in tables):
        raise ModelError(f"Fitting {name!r} diverged. Lower its learning_rate.")


class SampledFactors(FactorModel):
    """People's and items' vectors, learned together by gradient steps.

    People's vectors are not kept. A regression learns to give them from the items of a history, which ranks
    as well and serves any history.
    """

    @abstractmethod
    def _step(self, *work: Any) -> None:
        """Run the kernel, given its arguments up to the item bias."""

    def _noise(self, buyers: Array) -> Array:
        """How often each item is drawn as a negative."""
        return buyers > 0

    def _spread(self) -> float:
        """Of the starting vectors' numbers."""
        return 1 / self.config.factors

    def _bias_offset(self, buyers: Array) -> Array | float:
        """What is added to each item's learned bias."""
        return 0.0

    def _fit(self, data: Dataset) -> State:
        config, rows = self.config, data.interests()
        random = np.random.default_rng(config.seed)
        buyers = counts_of(rows.items, data.n_items)
        people = random_factors(rows.lengths > 0, config.factors, self._spread(), random)
        items = random_factors(buyers > 0, config.factors, self._spread(), random)
        bias = np.zeros(data.n_items, np.float32)

        def step(*block: Any) -> None:
            self._step(*block, rows.offsets, rows.items, people, items, bias)

        descend(
            self.name,
            step,
            rows,
            1,
            self._noise(buyers),
            config.iterations,
            2 * config.learning_rate,
            random,
        )
        refuse_divergence(self.name, people, items)

        sample = random.permutation(np.flatnonzero(rows.lengths))[:_REGRESSION_PEOPLE].astype(np.int32)
        with compute.limit_threads(1):
            slope, intercept = _regress(weighted_sums(_shares(rows.take(sample)), items), people[sample])
            bias += items @ intercept + self._bias_offset(buyers)
            place_new_items(data, [items, bias], config.new_items)
            return {"item_factors": items, "item_bias": bias, "history_factors": items @ slope}

    def updated(self, change: DataChange) -> Self:
        return self.unfitted().restore(folded_in(self.state, change, self.config.new_items), {}, change.data)

    def influences(self, queries: Queries) -> tuple[Weighted, Floats]:
        return _shares(queries.interests()), self.state["history_factors"]


def _shares(interests: Weighted) -> Weighted:
    """Over the root of the history's length: more items are more evidence, but not in proportion."""
    return damped(interests, long_history=1)


def _regress(known: Floats, wanted: Floats) -> tuple[Floats, Floats]:
    """Slope and intercept of a light ridge regression."""
    centre = known.mean(axis=0)
    known -= centre
    gram = (known.T @ known).astype(np.float64)
    gram += np.eye(len(gram)) * (1e-3 * gram.diagonal().mean() + 1e-30)
    slope = np.linalg.solve(gram, known.T @ wanted).astype(np.float32)
    return slope, wanted.mean(axis=0) - centre @ slope


class BPR(SampledFactors, name="bpr"):
    """Matrix factorisation that ranks each chosen item above a sampled one that was not.

    The fit is lock-free: a seed fixes the model only on one thread.
    """

    class Config(FactorConfig):
        iterations: PositiveInt = 100
        learning_rate: PositiveFloat = 0.025  # the mean: it falls from twice this to 0
        regularization: NonNegativeFloat = 0.02
        sampling: Literal["uniform", "popularity"] = "popularity"  # of negatives
        # Popular negatives teach more, but cancel popularity out of the scores. This much of it is put back.
        popularity: Annotated[float, Field(ge=0, le=1)] = 0.5

    def _spread(self) -> float:
        """Vectors grow in proportion to their length, so from a smaller start a short fit ends before they tell."""
        return 0.8 / self.config.factors**0.5

    def _bias_offset(self, buyers: Array) -> Array | float:
        by_popularity = self.config.sampling == "popularity"
        return self.config.popularity * np.log(buyers.clip(1)) if by_popularity else 0.0

    def _noise(self, buyers: Array) -> Array:
        return buyers if self.config.sampling == "popularity" else buyers > 0

    def _step(self, *work: Any) -> None:
        work += self.config.regularization, width_of(self.config.factors)
        rank_pairs(*work)


class LogisticMF(SampledFactors, name="logistic-mf"):
    """Matrix factorisation of the log odds that a person chooses an item.

    The fit is lock-free: a seed fixes the model only on one thread.
    """

    class Config(FactorConfig):
        iterations: PositiveInt = 50
        learning_rate: PositiveFloat = 0.05  # the mean: it falls from twice this to 0
        regularization: NonNegativeFloat = 0.01
        negatives: PositiveInt = 2  # for each chosen item

    def _step(self, *work: Any) -> None:
        work += self.config.regularization, self.config.negatives, width_of(self.config.factors)
        classify_pairs(*work)

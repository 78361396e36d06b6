"""Factorisations of ratings: SVD and SVD++ (Funk; Koren, 2008), and NMF.

They keep no person's vector: each is solved from the history.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import ClassVar, NamedTuple

import numpy as np
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from endcap import compute, progress
from endcap.arrays import Floats, Indices
from endcap.data.dataset import Dataset
from endcap.data.histories import Histories
from endcap.data.queries import Queries
from endcap.data.ragged import Weighted
from endcap.errors import ModelError
from endcap.kernels.dots import score_candidates
from endcap.kernels.ratings import biased_epoch, implicit_epoch, solve_rows, sweep_rows
from endcap.kernels.simd import width_of
from endcap.models.base import Evidence, State, Why
from endcap.models.factors import FactorCount, FactorModel, in_blocks, weighted_sums
from endcap.models.ratings import Biases, RatingModel, of_candidates, rated_well

_SWEEPS = 100  # at most, for a non-negative solution
_RATINGS_PER_BLOCK = 125_000
_RATINGS_PER_CELL = 100_000
_MOST_STRIPES = 16
_BIAS_PENALTY = 5.0  # as if a person had this many more ratings, at the mean
_INITIAL_SPREAD = 0.05
_NMF_SWEEPS = 2  # the other side is about to move, so an exact solution would be wasted


@dataclass(frozen=True)
class Ridge:
    """How one side of a factorisation is solved, given the other."""

    penalties: Floats  # one a coefficient; one more than the factors means an intercept
    per_rating: float = 0.0
    nonnegative: bool = False

    def solve(self, ratings: Weighted, factors: Floats, expected: Floats, priors: Floats) -> Floats:
        solutions = priors.copy()

        def block(start: int, stop: int) -> None:
            rows = ratings.offsets[start : stop + 1], ratings.items, ratings.weights
            solve_rows(*rows, factors, expected, self.penalties, self.per_rating, solutions[start:stop])

        if self.nonnegative:
            self.sweep(ratings, factors, expected, priors, solutions, _SWEEPS)
        else:
            in_blocks(block, ratings)
        return solutions

    def sweep(
        self,
        ratings: Weighted,
        factors: Floats,
        expected: Floats,
        priors: Floats,
        solutions: Floats,
        sweeps: int,
        noise: Floats | None = None,
    ) -> float:
        """Improve `solutions` in place, as `sweep_rows`. Returns the summed squared error."""
        draws = np.empty((len(ratings), 0), np.float32) if noise is None else noise

        def block(span: tuple[int, int]) -> float:
            start, stop = span
            rows = ratings.offsets[start : stop + 1], ratings.items, ratings.weights
            settings = self.penalties, self.per_rating, self.nonnegative, sweeps
            prior, jitter, solution = priors[start:stop], draws[start:stop], solutions[start:stop]
            arguments = (*rows, factors, expected, prior, *settings, jitter, solution)
            return sweep_rows(*arguments)

        # Blocks of a set size, so that the error is summed alike on any number of threads.
        edges = np.searchsorted(ratings.offsets, np.arange(0, len(ratings.items), _RATINGS_PER_BLOCK))
        return sum(compute.run(block, list(pairwise([0, *edges[1:], len(ratings)]))))


class RatingFactors(FactorModel, RatingModel):
    """A rating is `centre + item bias + person's bias + person's vector . item_factors`.

    A person's vector and bias are a ridge regression on their ratings, with `state["penalties"]`, around
    `state["prior"]` plus, where there is one, the scaled sum of `state["implicit"]` over the items they met.
    A list's score is how far above the person's usual rating the item should come.
    """

    nonnegative: ClassVar[bool] = False

    class Config(RatingModel.Config):
        seed: NonNegativeInt = 0

    def obstacle(self, data: Dataset) -> str | None:
        """Low ratings show no interest, but are still something to learn from."""
        return RatingModel.obstacle(self, data)

    def _prepare(self, data: Dataset) -> None:
        RatingModel._prepare(self, data)
        FactorModel._prepare(self, data)
        self._item_bias = self.state.get("item_bias", np.zeros(data.n_items, np.float32))
        self._expected = self._item_bias + self.state["centre"]
        per_rating = self.state.get("penalty_per_rating", np.zeros(1)).item()
        self._ridge = Ridge(self.state["penalties"], per_rating, self.nonnegative)

    def _solve(self, ratings: Weighted, history: Histories) -> Floats:
        priors = np.tile(self.state["prior"], (len(ratings), 1))
        if "implicit" in self.state:
            priors += weighted_sums(items_met(history), self.state["implicit"])
        # A live rating may lie far outside the scale.
        ratings = replace(ratings, weights=ratings.weights.clip(self.scale.low, self.scale.high))
        return self._ridge.solve(ratings, self.index.factors, self._expected, priors)

    def _predict(self, queries: Queries, candidates: Indices) -> Floats:
        solutions = self._solve(queries.history.ratings, queries.history)
        width = self.index.factors.shape[1]
        products = score_candidates(
            solutions[:, :width].copy(), self.index.factors, self._expected, candidates
        )
        usual = of_candidates(self._expected, candidates, self.scale.mean)
        return np.where(products > -np.inf, products, usual) + solutions[:, width:].sum(axis=1, keepdims=True)

    def _people(self, queries: Queries) -> tuple[Weighted, Floats, Floats]:
        """Each row's verdicts, and the vector and bias that they give.

        For lists, what a person chose but did not rate counts as a top rating.
        """
        verdicts = rated_or_chosen(queries.history, self.scale.high)
        verdicts = verdicts.where(self.index.bias[verdicts.items] > -np.inf)
        solutions = self._solve(verdicts, queries.history)
        solutions[verdicts.lengths == 0] = 0
        width = self.index.factors.shape[1]
        return verdicts, solutions[:, :width].copy(), solutions[:, width:].sum(axis=1)

    def vectors(self, queries: Queries) -> Floats:
        return self._people(queries)[1]

    def explain(self, queries: Queries, candidates: Indices) -> Evidence:
        """A ridge solution is a sum of item vectors, weighted by their errors: name the largest liked term.

        An item moves the other errors too, so its name stands only if the score is lower without it.
        """
        verdicts, vectors, biases = self._people(queries)
        factors, owners, items = self.index.factors, verdicts.rows, verdicts.items
        fitted = np.einsum("ij,ij->i", vectors[owners], factors[items]) + biases[owners]
        errors = (verdicts.weights - self._expected[items] - fitted) * verdicts.found_in(queries.interests())
        sources = self.index.sources(replace(verdicts, weights=errors), factors, candidates)
        scores = self.index.score(vectors, candidates)
        rows, columns = np.nonzero(sources >= 0)
        pairs, pair = np.unique(rows * self.n_items + sources[rows, columns], return_inverse=True)
        asked, removed = (part.astype(np.int32) for part in np.divmod(pairs, self.n_items))
        left = self.score(queries.take(asked).without(removed), candidates[asked])[pair, columns]
        sources[rows, columns] = np.where(left < scores[rows, columns], sources[rows, columns], -1)

        bias = of_candidates(self._item_bias, candidates)
        why = rated_well(bias > 0).why
        why[scores - bias > np.maximum(bias, 0)] = Why.PEOPLE_LIKE_YOU.value
        why[sources >= 0] = Why.ALSO_LIKED.value
        why[(sources >= 0) & (sources == candidates)] = Why.AGAIN.value
        return Evidence(why, sources)


def rated_or_chosen(history: Histories, stars: float) -> Weighted:
    """Each person's ratings, then `stars` for each other item that they showed interest in."""
    ratings = history.ratings
    if len(ratings.items) == len(history.items):
        return ratings
    chosen = history.interests(0.0, None)
    chosen = chosen.where(~chosen.found_in(ratings))
    return ratings.followed_by(Weighted(chosen.offsets, chosen.items, np.full_like(chosen.weights, stars)))


def items_met(history: Histories) -> Weighted:
    """What each person rated or chose, whatever they thought of it, as a row of unit length."""
    met = rated_or_chosen(history, 1.0)
    share = np.maximum(met.lengths, 1).astype(np.float32) ** -0.5
    return Weighted(met.offsets, met.items, np.repeat(share, met.lengths))


class _SVDParameters(NamedTuple):
    people: Floats
    person_bias: Floats
    factors: Floats
    item_bias: Floats


class SVD(RatingFactors, name="svd"):
    """Ratings from biases and latent factors, fitted by stochastic gradient descent.

    It learns on ratings scaled to a spread of 1, so the same settings suit five stars and a hundred points.
    """

    class Config(RatingFactors.Config):
        factors: FactorCount = 100
        iterations: PositiveInt = 20
        learning_rate: PositiveFloat = 0.02  # at first; it falls evenly to nothing
        regularization: NonNegativeFloat = 0.05
        person_regularization: PositiveFloat = 7.0  # when a person's vector is solved from their history

    def _fit_ratings(self, ratings: Weighted, data: Dataset) -> State:
        config, rng = self.config, np.random.default_rng(self.config.seed)
        spread = float(ratings.weights.std()) or 1.0
        deviations = Weighted(ratings.offsets, ratings.items, (ratings.weights - self.scale.mean) / spread)
        people, factors = (
            _INITIAL_SPREAD * rng.standard_normal((count, config.factors), np.float32)
            for count in (len(ratings), data.n_items)
        )
        factors[np.bincount(ratings.items, minlength=data.n_items) == 0] = 0
        fit = _SVDParameters(
            people, np.zeros(len(people), np.float32), factors, np.zeros(len(factors), np.float32)
        )
        state = self._descend(deviations, fit, data)
        return {
            "item_factors": fit.factors,
            "item_bias": fit.item_bias * spread,
            "centre": np.array([self.scale.mean], np.float32),
            "prior": np.zeros(config.factors + 1, np.float32),
            "penalties": np.array(
                [config.person_regularization] * config.factors + [_BIAS_PENALTY], np.float32
            ),
            **{name: table * spread for name, table in state.items()},
        }

    def _descend(self, deviations: Weighted, fit: _SVDParameters, data: Dataset) -> State:
        """Improve `fit` in place, and return any other table that adds to a person's vector.

        The matrix is cut into a grid whose diagonals share no person and no item. So their cells run side by
        side, and the result is the same on any number of threads.
        """
        count = len(deviations.items)
        stripes = min(2 ** int(np.log2(max(count / _RATINGS_PER_CELL, 1)) / 2), _MOST_STRIPES)
        shares = np.arange(1, stripes) * count / stripes
        item_edges = np.searchsorted(np.bincount(deviations.items).cumsum(), shares)
        stripe_of = np.searchsorted(item_edges, np.arange(data.n_items)).astype(np.uint8)[deviations.items]
        columns = [deviations.where(stripe_of == stripe) for stripe in range(stripes)]
        bands = list(pairwise([0, *np.searchsorted(deviations.offsets, shares), len(deviations)]))

        width = width_of(self.config.factors)

        def epoch(rate: np.float32, keep: np.float32) -> float:
            def cell(place: tuple[tuple[int, int], Weighted]) -> float:
                (start, stop), column = place
                rows = column.offsets[start : stop + 1], column.items, column.weights
                people = fit.people[start:stop], fit.person_bias[start:stop]
                return biased_epoch(*rows, *people, fit.factors, fit.item_bias, rate, keep, width)

            diagonals = (
                zip(bands, columns[shift:] + columns[:shift], strict=True) for shift in range(stripes)
            )
            return sum(sum(compute.run(cell, list(diagonal))) for diagonal in diagonals)

        self._repeat(epoch, count)
        return {}

    def _repeat(self, epoch: Callable[[np.float32, np.float32], float], count: int) -> None:
        config = self.config
        for done in range(config.iterations):
            progress.report(f"Fitting {self.name}, pass {done + 1} of {config.iterations}")
            rate = config.learning_rate * (1 - done / config.iterations)
            # Always guessing the mean has a squared error of 1. NaN fails this test too.
            if not epoch(np.float32(rate), np.float32(1 - rate * config.regularization)) < 2 * count:
                raise ModelError(
                    f"Fitting {self.name!r} diverged in pass {done + 1}. "
                    f"Lower its learning_rate, which is {config.learning_rate:g}."
                )


class SVDpp(SVD, name="svdpp"):
    """SVD++: `svd` that also learns from which items a person rated or chose, whatever their verdict."""

    class Config(SVD.Config):
        factors: FactorCount = 20

    def _descend(self, deviations: Weighted, fit: _SVDParameters, data: Dataset) -> State:
        met = items_met(data.histories)
        implicit, width = np.zeros_like(fit.factors), width_of(self.config.factors)
        rows = deviations.offsets, deviations.items, deviations.weights, met.offsets, met.items
        self._repeat(
            lambda rate, keep: implicit_epoch(*rows, *fit, implicit, rate, keep, width), len(deviations.items)
        )
        return {"implicit": np.pad(implicit, ((0, 0), (0, 1)))}  # it adds nothing to the person's bias


class NMF(RatingFactors, name="nmf"):
    """Ratings as a sum of non-negative parts, which can be read as themes.

    Fitted by alternating least squares, on ratings scaled so that the lowest is 1 and the highest 5.
    """

    nonnegative = True

    class Config(RatingFactors.Config):
        factors: FactorCount = 15
        iterations: PositiveInt = 10
        regularization: PositiveFloat = 0.05  # for each rating
        damping: PositiveFloat = 4.0  # for each person and item; both draw them towards the average one

    def _fit_ratings(self, ratings: Weighted, data: Dataset) -> State:
        config, rng = self.config, np.random.default_rng(self.config.seed)
        unit = (self.scale.high - self.scale.low) / 4 or 1.0
        centre = self.scale.low - unit
        by_person = Weighted(ratings.offsets, ratings.items, (ratings.weights - centre) / unit)
        by_item = by_person.transposed(data.n_items)
        size = 2 * np.sqrt(by_person.weights.mean() / config.factors)
        people, factors = (
            size * rng.random((len(side), config.factors), np.float32) for side in (by_person, by_item)
        )
        ridge = Ridge(np.full(config.factors, config.damping, np.float32), config.regularization, True)
        for done in range(config.iterations):
            progress.report(f"Fitting {self.name}, pass {done + 1} of {config.iterations}")
            for side, solved, other in ((by_person, people, factors), (by_item, factors, people)):
                ridge.sweep(
                    side,
                    other,
                    np.zeros(len(other), np.float32),
                    np.tile(solved[side.lengths > 0].mean(axis=0), (len(solved), 1)),
                    solved,
                    _NMF_SWEEPS,
                )
        factors[by_item.lengths == 0] = 0
        return {
            "item_factors": factors,
            "centre": np.array([centre], np.float32),
            "prior": people[by_person.lengths > 0].mean(axis=0) * np.float32(unit),
            "penalties": ridge.penalties,
            "penalty_per_rating": np.array([config.regularization], np.float32),
        }

    def _predict(self, queries: Queries, candidates: Indices) -> Floats:
        """With no biases, the factors say nothing of an unrated item: it gets the person's damped mean."""
        ratings = queries.history.ratings
        generosity = Biases().of_people(ratings, self.scale.mean, self._item_bias)
        known = of_candidates(self.index.bias, candidates, -np.inf) > -np.inf
        return np.where(known, super()._predict(queries, candidates), self.scale.mean + generosity[:, None])

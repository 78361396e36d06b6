"""The contract of a model that predicts star ratings, and the models that need only means and biases."""

from abc import abstractmethod
from typing import NamedTuple

import numpy as np
from pydantic import NonNegativeFloat, PositiveInt

from endcap import compute
from endcap.arrays import Array, Floats, Indices, Mask, Offsets
from endcap.data.dataset import Dataset
from endcap.data.queries import Queries
from endcap.data.ragged import Weighted
from endcap.kernels.ratings import row_biases
from endcap.kernels.rows import group_order
from endcap.models.base import Evidence, Model, State, Why
from endcap.models.fixed_order import FixedOrder
from endcap.options import Options

_PEOPLE_PER_BLOCK = 256


class Scale(NamedTuple):
    """Of the ratings that a model was fitted on."""

    low: float
    high: float
    mean: float


class Biases(Options):
    """Alternating least squares. Each regularization counts as that many more ratings at the mean."""

    iterations: PositiveInt = 10
    user_regularization: NonNegativeFloat = 15.0
    item_regularization: NonNegativeFloat = 10.0

    def of_items(self, ratings: Weighted, n_items: int, mean: float) -> Floats:
        by_item = ratings.transposed(n_items)
        people = np.zeros(len(ratings), np.float32)
        for _ in range(self.iterations):
            items = row_biases(*by_item.arrays, mean, people, self.item_regularization)
            people = self.of_people(ratings, mean, items)
        return items

    def of_people(self, ratings: Weighted, mean: float, item_bias: Floats) -> Floats:
        """For any histories. It is the fit's last step, so a trained person gets their trained bias."""
        return row_biases(*ratings.arrays, mean, item_bias, self.user_regularization)


class RatingModel(Model):
    """Write `_fit_ratings` and `_predict`. Lists are in order of the unclipped prediction by default."""

    scale: Scale

    def obstacle(self, data: Dataset) -> str | None:
        if data.has_ratings:
            return None
        return (
            "it needs ratings, and these events have none. Use 'als', which learns from purchases and views."
        )

    def _fit(self, data: Dataset) -> State:
        ratings = data.histories.ratings
        stars = ratings.weights
        self.scale = Scale(float(stars.min()), float(stars.max()), float(stars.mean(dtype=np.float64)))
        return {"scale": np.array(self.scale), **self._fit_ratings(ratings, data)}

    @abstractmethod
    def _fit_ratings(self, ratings: Weighted, data: Dataset) -> State:
        """Learn from each person's latest rating of each item. `self.scale` is already set."""

    def _prepare(self, data: Dataset) -> None:
        super()._prepare(data)
        self.scale = Scale(*self.state["scale"].tolist())

    @abstractmethod
    def _predict(self, queries: Queries, candidates: Indices) -> Floats:
        """`predict`, unclipped. Always finite."""

    def predict(self, queries: Queries, candidates: Indices) -> Floats:
        """The ratings (rows, candidates) that each history would give, within the scale.

        An empty history gets what people usually give the item. Candidate -1, an unknown item, gets what
        the person usually gives.
        """
        return self._predict(queries, candidates).clip(self.scale.low, self.scale.high)

    def predict_pairs(self, data: Dataset, people: Indices, items: Indices) -> Floats:
        """`predict` for many pairs, from the histories in `data`. Either index may be -1."""
        offsets, order = group_order(people + np.int32(1), data.n_people + 1)
        counts = np.diff(offsets)
        # People with about as many pairs share a block, so that little of it is padding.
        asked = np.argsort(counts, kind="stable")[np.count_nonzero(counts == 0) :]
        sizes = np.log2(counts[asked]).astype(np.int64)
        blocks = [
            alike[start:stop]
            for alike in np.split(asked, np.flatnonzero(np.diff(sizes)) + 1)
            for start, stop in compute.even_blocks(len(alike), _PEOPLE_PER_BLOCK)
        ]
        predicted = np.empty(len(people), np.float32)

        def block(groups: Offsets) -> None:
            places = np.arange(counts[groups[-1]])
            real = places < counts[groups, None]
            pairs = order[(offsets[groups, None] + places)[real]]
            candidates = np.full(real.shape, -1, np.int32)
            candidates[real] = items[pairs]
            predicted[pairs] = self.predict(data.queries_for((groups - 1).astype(np.int32)), candidates)[real]

        compute.run(block, blocks)
        return predicted

    def score(self, queries: Queries, candidates: Indices) -> Floats:
        return np.where(candidates >= 0, self._predict(queries, candidates), np.float32(-np.inf))


def rated_well(above_average: Mask) -> Evidence:
    """Only an item that is rated above the average may be called top rated."""
    why = np.where(above_average, Why.TOP_RATED.value, Why.CATALOGUE.value).astype(np.uint8)
    return Evidence(why, np.full(why.shape, -1, np.int32))


def of_candidates(by_item: Floats, candidates: Indices, unknown: float = 0.0) -> Floats:
    """Each candidate's value, with `unknown` for -1."""
    return np.where(candidates >= 0, by_item[candidates], np.float32(unknown))


class Baseline(RatingModel, name="baseline"):
    """Ratings from biases alone: how generous the person is, and how well liked the item."""

    class Config(Biases, RatingModel.Config):
        pass

    def _fit_ratings(self, ratings: Weighted, data: Dataset) -> State:
        return {
            "item_bias": self.config.of_items(ratings, data.n_items, self.scale.mean),
            "rated": np.bincount(ratings.items, minlength=data.n_items) > 0,
        }

    def _predict(self, queries: Queries, candidates: Indices) -> Floats:
        item_bias = self.state["item_bias"]
        people = self.config.of_people(queries.history.ratings, self.scale.mean, item_bias)
        return self.scale.mean + people[:, None] + of_candidates(item_bias, candidates)

    def score(self, queries: Queries, candidates: Indices) -> Floats:
        return np.where(
            self.state["rated"][candidates], super().score(queries, candidates), np.float32(-np.inf)
        )

    def explain(self, queries: Queries, candidates: Indices) -> Evidence:
        return rated_well(of_candidates(self.state["item_bias"], candidates) > 0)


class BayesianAverage(FixedOrder, RatingModel, name="bayesian-average"):
    """Top rated: each item's mean rating, drawn towards the overall mean until enough people have rated it."""

    class Config(RatingModel.Config):
        prior_ratings: NonNegativeFloat = 10.0  # as if each item had this many more, at the overall mean

    def _fit_ratings(self, ratings: Weighted, data: Dataset) -> State:
        counts = np.bincount(ratings.items, minlength=data.n_items)
        above = np.bincount(ratings.items, ratings.weights - self.scale.mean, data.n_items)
        averages = self.scale.mean + above / np.maximum(counts + self.config.prior_ratings, 1)
        scores = np.where(counts > 0, self._rank_by(averages, counts), -np.inf)
        return {"averages": averages.astype(np.float32), "scores": scores.astype(np.float32)}

    def _rank_by(self, averages: Array, counts: Array) -> Array:
        return averages

    def _prepare(self, data: Dataset) -> None:
        RatingModel._prepare(self, data)
        FixedOrder._prepare(self, data)

    def _predict(self, queries: Queries, candidates: Indices) -> Floats:
        return of_candidates(self.state["averages"], candidates, self.scale.mean)

    def explain(self, queries: Queries, candidates: Indices) -> Evidence:
        return rated_well(self._predict(queries, candidates) > self.scale.mean)


class RatingVolume(BayesianAverage, name="rating-volume"):
    """Well and widely rated: each item's mean rating times log(1 + its number of ratings)."""

    class Config(BayesianAverage.Config):
        prior_ratings: NonNegativeFloat = 0.0

    def _rank_by(self, averages: Array, counts: Array) -> Array:
        return averages * np.log1p(counts)

"""Item and user k-nearest neighbours, for lists and for predicted ratings."""

from dataclasses import replace
from functools import cached_property
from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveInt

from endcap import compute
from endcap.arrays import Array, Floats, Indices, Mask
from endcap.data.dataset import Dataset
from endcap.data.histories import decay_rate
from endcap.data.queries import Eligible, Queries, TopK
from endcap.data.ragged import Ragged, Weighted
from endcap.errors import ModelError
from endcap.kernels.ratings import COSINE, JACCARD, PEARSON, neighbour_means
from endcap.kernels.rows import group_order
from endcap.kernels.sparse import product_work
from endcap.models.base import Evidence, State, Why
from endcap.models.ratings import Biases, RatingModel
from endcap.models.sparse import Similarity, centred, nearest_columns, norms_of, row_sums
from endcap.models.table import (
    InterestModel,
    InterestSettings,
    PairFactors,
    PairModel,
    Scaling,
    matrix_in,
    state_of,
    strongest,
    table_scores,
    table_top,
)

_MEASURES = {"cosine": COSINE, "adjusted-cosine": COSINE, "pearson": PEARSON, "jaccard": JACCARD}
_THREADED_PAIRS = 64
_MOST_VOTES = 1000  # items that one neighbour speaks for


class KNN(RatingModel):
    """Lists come from the subclass. Where the data has ratings, it also predicts them."""

    class Config(InterestSettings, RatingModel.Config):
        neighbors: PositiveInt = 100
        similarity: Similarity = "cosine"
        shrinkage: NonNegativeFloat = 0.5  # discounts a similarity that rests on little
        min_support: PositiveInt = 1  # the people, or items, that two neighbours must share
        max_history: PositiveInt = 200
        rating_neighbors: PositiveInt = 20
        rating_shrinkage: NonNegativeFloat = 25.0  # s: a similarity on n shared ratings keeps n / (n + s)
        centering: Literal["none", "mean", "baseline"] = "baseline"
        biases: Biases = Biases()

    by_people: ClassVar[bool]  # whether neighbours are people, and not items
    personal: ClassVar[tuple[str, ...]] = ("ratings_offsets", "ratings_items", "ratings_weights")

    @property
    def _compares_ratings(self) -> bool:
        return self.config.similarity in ("pearson", "adjusted-cosine")

    def obstacle(self, data: Dataset) -> str | None:
        if self._compares_ratings and not data.has_ratings:
            return (
                f"the similarity {self.config.similarity!r} needs ratings, and these events have none. "
                "Use the similarity 'cosine' or 'jaccard'."
            )
        return None

    def _fit(self, data: Dataset) -> State:
        if data.has_ratings:
            return super()._fit(data)
        none = Ragged.empty(0)
        nothing = Weighted(none.offsets, none.items, np.empty(0, np.float32))
        return {"scale": np.zeros(3), **state_of(nothing, "ratings")}

    def _fit_ratings(self, ratings: Weighted, data: Dataset) -> State:
        bias = self.config.biases.of_items(ratings, data.n_items, self.scale.mean)
        return {"item_bias": bias, **state_of(ratings, "ratings")}

    def _prepare(self, data: Dataset) -> None:
        super()._prepare(data)
        self.__dict__.pop("_rated", None)

    def for_people(self, state: State, origins: Indices, named: int) -> State:
        moved: State = {}
        for name in [name.removesuffix("_offsets") for name in self.personal if name.endswith("_offsets")]:
            if len(matrix := matrix_in(state, name)):
                moved |= state_of(matrix.take(np.where(origins < len(matrix), origins, np.int32(-1))), name)
        return moved

    @cached_property
    def _rated(self) -> tuple["_RatingRows", "_RatingRows"]:
        """People and items. Only a rating prediction pays for them."""
        if "item_bias" not in self.state:
            raise ModelError(f"{self.name!r} was fitted on events with no ratings, so it cannot predict any.")
        ratings = matrix_in(self.state, "ratings")
        return self._people(ratings), _RatingRows(ratings.transposed(self.n_items), self.state["item_bias"])

    def _people(self, ratings: Weighted) -> "_RatingRows":
        return _RatingRows(
            ratings, self.config.biases.of_people(ratings, self.scale.mean, self.state["item_bias"])
        )

    def _predict(self, queries: Queries, candidates: Indices) -> Floats:
        rows = np.repeat(np.arange(len(queries), dtype=np.int32), candidates.shape[1])
        return self._estimate(queries.history.ratings, rows, candidates.ravel()).reshape(candidates.shape)

    def predict_pairs(self, data: Dataset, people: Indices, items: Indices) -> Floats:
        # In one pass, so that each row of similarities is worked out once.
        return self._estimate(data.histories.ratings, people, items).clip(self.scale.low, self.scale.high)

    def _estimate(self, histories: Weighted, rows: Indices, items: Indices) -> Floats:
        """The rating of each item by the history beside it. Either index may be -1."""
        config, mean = self.config, self.scale.mean
        people, products = self._rated
        askers = self._people(histories)
        known = np.flatnonzero((askers.lengths[rows] > 0) & (products.lengths[items] > 0))
        if self.by_people:
            anchors, others, columns, votes = askers, people, products, products
            anchor, asked = rows[known], items[known]
        else:
            anchors, others, columns, votes = products, products, people, askers
            anchor, asked = items[known], rows[known]

        offsets, order = group_order(anchor, len(anchors.ratings))
        centres = columns.means if config.similarity == "adjusted-cosine" else np.zeros(len(columns.means))
        k = min(config.rating_neighbors, len(others.ratings))
        arguments = (
            anchors.ratings.arrays,
            columns.ratings.arrays,
            others.lengths,
            centres,
            (_MEASURES[config.similarity], float(config.rating_shrinkage), config.min_support, k),
            (offsets, asked[order]),
            votes.ratings.arrays,
            others.usual(config.centering),
        )
        blocks = [(0, len(anchors.ratings))]
        if len(known) > _THREADED_PAIRS:
            work = product_work(anchors.ratings.offsets, anchors.ratings.items, columns.ratings.offsets)
            blocks = compute.balanced_blocks(work)
        found = np.empty(len(known), np.float32)
        found[order] = np.concatenate(compute.run(lambda block: neighbour_means(*arguments, block), blocks))

        estimates = np.full(len(rows), mean)
        if config.centering == "baseline":
            estimates += askers.biases[rows] + products.biases[items]
        elif config.centering == "mean":
            estimates[known] = anchors.means[anchor]
        found += anchors.usual(config.centering)[anchor]
        estimates[known] = np.where(np.isnan(found), estimates[known], found)
        return estimates.astype(np.float32)


class _RatingRows:
    """Ratings by person or by item. Each summary ends with a 0, which is what index -1 reads."""

    def __init__(self, ratings: Weighted, biases: Floats) -> None:
        self.ratings = ratings
        self.lengths = np.append(ratings.lengths, 0)
        self.biases = np.append(biases, 0.0)
        self.means = np.bincount(ratings.rows, ratings.weights, len(self.lengths)) / self.lengths.clip(min=1)

    def usual(self, centering: str) -> Array:
        """What is taken from a neighbour's rating before it is averaged."""
        if centering == "none":
            return np.zeros(len(self.means))
        return self.means if centering == "mean" else self.biases


class ItemKNN(InterestModel, PairModel, KNN, name="item-knn"):
    """Items chosen by the same people as the ones in a history; also predicts ratings.

    A rating is the weighted mean of the person's own ratings of the `rating_neighbors` most similar items.
    """

    class Config(KNN.Config, InterestModel.Config):
        # A person with n items counts 1 / n to this power in a cosine, so wholesalers do not decide it.
        activity_damping: Annotated[float, Field(ge=0, le=1)] = 1.0

    by_people = False

    def _fit(self, data: Dataset, among: Mask | None = None) -> State:
        config = self.config
        matrix = data.histories.ratings if self._compares_ratings else self._damped(data)
        table = nearest_columns(
            matrix,
            data.n_items,
            config.neighbors,
            config.similarity,
            shrinkage=config.shrinkage,
            min_support=config.min_support,
            among=among,
        )
        state = KNN._fit(self, data) | state_of(table)
        if config.similarity == "cosine" and config.min_support == 1 and not data.has_ratings:
            totals = np.bincount(matrix.items, np.square(matrix.weights), data.n_items).astype(np.float32)
            state |= {"totals": totals, "heaviest": np.array([data.histories.weights.max(initial=1e-30)])}
        return state

    def _damped(self, data: Dataset) -> Weighted:
        matrix = self._matrix(data)
        if damping := self.config.activity_damping:
            scales = matrix.lengths.clip(min=1).astype(np.float32) ** (-damping / 2)
            matrix.weights[:] *= np.repeat(scales, matrix.lengths)
        return matrix

    def _pairs(self, data: Dataset) -> PairFactors:
        matrix = self._damped(data)
        # Weights are measured against the weightiest event, which has to be the fit's and not the partition's.
        against_the_fit = data.histories.weights.max(initial=1e-30) / self.state["heaviest"].item()
        matrix.weights[:] *= against_the_fit**self.config.weight_power
        by_item = matrix.transposed(data.n_items)
        return PairFactors(by_item, matrix, row_sums(by_item, np.square(by_item.weights)))

    def _decay_rate(self, data: Dataset) -> float:
        return 2 * self.config.weight_power * decay_rate(self.config.half_life_days or data.half_life_days)

    def _norms(self, totals: Floats) -> tuple[Floats, Floats]:
        return np.sqrt(totals), np.sqrt(totals)


class UserKNN(KNN, name="user-knn"):
    """What the people with the most similar histories chose; also predicts ratings.

    A rating is the weighted mean of those given by the `rating_neighbors` most similar people who rated it.
    """

    by_people = True
    personal = (*KNN.personal, "interests_offsets", "interests_items", "interests_weights")

    def _fit(self, data: Dataset) -> State:
        return super()._fit(data) | state_of(strongest(self.config.of_people(data), _MOST_VOTES), "interests")

    def _prepare(self, data: Dataset) -> None:
        super()._prepare(data)
        self._interests = matrix_in(self.state, "interests")
        vectors = self._compared(
            matrix_in(self.state, "ratings") if self._compares_ratings else self._interests
        )
        self._people_by_item = vectors.transposed(self.n_items)
        self._norms = norms_of(vectors, self.config.similarity)
        self._present = self._interests.lengths > 0

    def _compared(self, rows: Weighted) -> Weighted:
        """Histories as the vectors whose dot product the similarity takes."""
        match self.config.similarity:
            case "jaccard":
                return replace(rows, weights=np.ones_like(rows.weights))
            case "pearson":
                return centred(rows, rows.rows)
            case "adjusted-cosine":
                return replace(
                    rows, weights=rows.weights - self._rated[1].means[rows.items].astype(np.float32)
                )
        return rows

    def neighbours(self, queries: Queries) -> Weighted:
        """Each query's most similar people, other than its own, with their similarities."""
        config = self.config
        rows = queries.history.ratings if self._compares_ratings else config.of_queries(queries)
        vectors = self._compared(strongest(rows, config.max_history))
        norms, union = norms_of(vectors, config.similarity), config.similarity == "jaccard"
        scaling = Scaling(norms, self._norms, union, float(config.shrinkage), config.min_support)
        others = Eligible(self._present, Ragged(np.arange(len(queries) + 1), queries.users))
        k = max(1, min(config.neighbors, len(self._present)))
        return table_top(vectors, self._people_by_item, k, others, scaling).rows()

    def score(self, queries: Queries, candidates: Indices) -> Floats:
        return table_scores(self.neighbours(queries), self._interests, candidates).total

    def _retrieve(self, queries: Queries, k: int, eligible: Eligible) -> TopK:
        return table_top(self.neighbours(queries), self._interests, k, eligible)

    def explain(self, queries: Queries, candidates: Indices) -> Evidence:
        """A history of one item is its own reason; a longer one rests on its neighbours as a whole."""
        interests = queries.interests(self.config.half_life_days)
        single = interests.lengths == 1
        only = np.full(len(queries), -1, np.int32)
        only[single] = interests.items[interests.offsets[:-1][single]]
        scored = self.score(queries, candidates) > -np.inf
        sources = np.where(scored & (candidates != only[:, None]), only[:, None], np.int32(-1))
        why = np.select([sources >= 0, scored], [Why.ALSO_LIKED, Why.PEOPLE_LIKE_YOU], Why.CATALOGUE)
        return Evidence(why.astype(np.uint8), sources)

"""The built-in candidate sources. Those that score their candidates are feature blocks too."""

from typing import Any

import numpy as np

from endcap.arrays import Floats, Indices, Mask
from endcap.data.change import DataChange
from endcap.data.dataset import Dataset
from endcap.data.events import DAY
from endcap.data.queries import Eligible, Queries
from endcap.data.ragged import Weighted
from endcap.errors import ConfigError
from endcap.kernels.ranker import affinity
from endcap.kernels.ranker.candidates import Filter, first_in_order, top_neighbours, top_products, top_seeds
from endcap.kernels.ranker.seeds import Sparse, seed_vectors
from endcap.models.base import Model, State, Why
from endcap.models.content import Content
from endcap.models.factors import FactorModel
from endcap.models.fits import Fits
from endcap.models.fixed_order import FixedOrder
from endcap.models.low_rank import Forecast
from endcap.models.registry import create
from endcap.models.table import RowModel, TableModel, matrix_in, state_of, strongest
from endcap.ranking.components import (
    BuiltInComponent,
    CandidateSource,
    FeatureBlock,
    Reads,
    SharedFits,
    bestsellers_spec,
)
from endcap.ranking.profiles import scratch

_POOL_NUMBERS = 200_000  # in the bestsellers' vectors, which every request scans
_LONGEST_LIST = 200  # of trending, or of new products
_NEW_DAYS = 30
_TRENDING_DAYS = 7
_TERMS_PER_ITEM = 24
_CONTENT_NEIGHBOURS = 30
CONTENT_ENCODER = ("fields", "vocabulary", "idf")  # with these arrays, an update can describe a new product


def filter_of(eligible: Eligible) -> Filter:
    return Filter(eligible.allowed, eligible.excluded.offsets, eligible.excluded.items)


class OwnItems(BuiltInComponent, CandidateSource, name="own-items"):
    """The products of the person's own history."""

    def candidates(self, queries: Queries, k: int, eligible: Eligible) -> Indices:
        return top_seeds(self.profile(queries).own, k, filter_of(eligible), scratch(self.n_items).slots)


class FixedList(BuiltInComponent, CandidateSource):
    """The first of one list for everybody, which `_learn` returns as "items"."""

    def candidates(self, queries: Queries, k: int, eligible: Eligible) -> Indices:
        return first_in_order(self.state["items"], k, filter_of(eligible), scratch(self.n_items).slots)

    def _order_of(self, fits: SharedFits, spec: dict[str, Any]) -> Indices:
        model = fits.history(spec)
        assert isinstance(model, FixedOrder)
        return model.order


class Bestsellers(FixedList, name="bestselling-items"):
    """Every product, by recent sales."""

    def _learn(self, fits: SharedFits) -> State:
        return {"items": self._order_of(fits, bestsellers_spec(self.config.pace))}


class TrendingItems(FixedList, name="trending-items"):
    """What sells faster than usual."""

    def _learn(self, fits: SharedFits) -> State:
        spec = {"name": "trending", "days": _TRENDING_DAYS * self.config.pace}
        return {"items": self._order_of(fits, spec)[:_LONGEST_LIST]}


class NewItems(FixedList, name="new-items"):
    """Products that the catalogue says are new, the best selling first."""

    def _learn(self, fits: SharedFits) -> State:
        order = self._order_of(fits, bestsellers_spec(self.config.pace))
        return {"items": order[is_new(fits.data, self.config.pace)[order]][:_LONGEST_LIST]}


def is_new(data: Dataset, pace: float) -> Mask:
    """Which products were created in the last month."""
    if not data.has_time or "created_at" not in data.catalogue:
        return np.zeros(data.n_items, np.bool_)
    created = data.catalogue.column("created_at").dt.epoch("s").to_numpy()
    return (data.end - created) / DAY <= _NEW_DAYS * pace


class ModelSource(BuiltInComponent, CandidateSource, FeatureBlock, name="model-source"):
    """Any model: its best products are candidates, and its score of every candidate is a feature."""

    class Config(BuiltInComponent.Config):
        model: dict[str, Any]

    def _learn(self, fits: SharedFits) -> State:
        self.parts = {"model": fits.history(self.config.model)}
        return {}

    def inner_model(self, change: DataChange) -> Model | None:
        return self.parts["model"]

    def _prepare(self, data: Dataset) -> None:
        super()._prepare(data)
        self.names = f"{self.config.label}: score", f"{self.config.label}: has a score"
        self.ranked = self.names[:1]

    def candidates(self, queries: Queries, k: int, eligible: Eligible) -> Indices:
        return self.parts["model"].retrieve(queries, k, eligible).items

    def compute(self, queries: Queries, candidates: Indices, out: Floats) -> None:
        score, has_score = out
        given = self.parts["model"].score(queries, candidates)
        has_score[:] = given > -np.inf
        np.copyto(score, given, where=given > -np.inf)


class Neighbours(BuiltInComponent, CandidateSource, FeatureBlock, name="neighbour-source"):
    """The neighbours of the seed items, in the item-to-item table of a model such as `cooccurrence`."""

    class Config(BuiltInComponent.Config):
        model: dict[str, Any]

    reads = Reads.SEEDS
    is_optional = True
    trust = 1.0  # how much its links count towards a reason

    def _learn(self, fits: SharedFits) -> State:
        model = fits.history(self.config.model)
        if not isinstance(model, TableModel) or not isinstance(model.table, Weighted):
            raise ConfigError(f"The ranker's source {self.config.label!r} must keep lists of neighbours.")
        return _for_increments(model) | state_of(_best_first(model.table))

    @property
    def is_incremental(self) -> bool:
        return "totals" in self.state

    def inner_model(self, change: DataChange) -> Model | None:
        model = create(self.config.model)
        if not isinstance(model, RowModel):
            return None
        model.state = self.state
        return model

    def _prepare(self, data: Dataset) -> None:
        super()._prepare(data)
        label = self.config.label
        self.table = Sparse(*matrix_in(self.state).arrays)
        self.why = getattr(create(self.config.model), "why", Why.RESEMBLES)
        self.names = tuple(f"{label}: {name}" for name in affinity.NEIGHBOUR_FEATURES)
        self.ranked = (f"{label}: lasting", f"{label}: recent") if label.endswith("steps") else self.names[:1]
        self._keys = np.arange(data.n_items, dtype=np.int32)

    def candidates(self, queries: Queries, k: int, eligible: Eligible) -> Indices:
        seeds = self.profile(queries).seeds
        return top_neighbours(seeds, self.table, k, filter_of(eligible), *scratch(self.n_items))

    def compute(self, queries: Queries, candidates: Indices, out: Floats) -> None:
        seeds, slots = self.profile(queries).seeds, scratch(self.n_items).slots
        affinity.neighbour_features(seeds, self.table, self._keys, candidates, slots, out)


def _for_increments(model: Model) -> State:
    """What a model needs beside its table or vectors, to be corrected by an increment."""
    return {name: model.state[name] for name in ("totals", "heaviest", "strengths") if name in model.state}


def _best_first(table: Weighted) -> Weighted:
    rises = np.flatnonzero(table.weights[1:] > table.weights[:-1]) + 1
    if (table.offsets[np.searchsorted(table.offsets, rises)] == rises).all():  # each is the start of a row
        return table
    within_row = table.weights / np.abs(table.weights).max()  # from -1 to 1, so rows 4 apart stay apart
    return table.pick(table.offsets, np.argsort(4.0 * table.rows - within_row))


def content_spec(data: Dataset) -> dict[str, Any]:
    """Prices move, so they stay out, and one fit serves every window."""
    weights = {"price": 0} if "price" in data.catalogue else {}
    return {"name": "content", "weights": weights, "neighbors": _CONTENT_NEIGHBOURS}


def describe_catalogue(fits: Fits) -> bool:
    """Fit the content model, and return whether the catalogue has anything for it to read."""
    spec = content_spec(fits.data)
    if create(spec).obstacle(fits.data):
        return False
    fits(spec)
    return True


class SimilarContent(Neighbours, name="content-source"):
    """Products that the catalogue describes as it does the seed items, and the terms that they share."""

    trust = 0.3  # likeness is a weaker reason than what shoppers did

    def _learn(self, fits: SharedFits) -> State:
        content = fits.catalogue(self.config.model)
        assert isinstance(content, Content)
        encoder = {name: content.state[name] for name in CONTENT_ENCODER}
        terms = strongest(content.products.terms, _TERMS_PER_ITEM)
        return encoder | state_of(terms, "terms") | state_of(content.table)

    @property
    def is_incremental(self) -> bool:
        return True

    def inner_model(self, change: DataChange) -> Model | None:
        no_vectors = {"vectors": np.empty((self.n_items, 0), np.float32)}
        return create(self.config.model).restore(self.state | no_vectors, {}, change.before)

    def _prepare(self, data: Dataset) -> None:
        super()._prepare(data)
        self._terms = Sparse(*matrix_in(self.state, "terms").arrays)
        self._n_terms = int(self._terms.columns.max(initial=0)) + 1
        self.names += tuple(f"affinity to text: {name}" for name in affinity.TERM_FEATURES)
        self.ranked = ("affinity to text: lasting",)

    def compute(self, queries: Queries, candidates: Indices, out: Floats) -> None:
        of_links = len(affinity.NEIGHBOUR_FEATURES)
        super().compute(queries, candidates, out[:of_links])
        size = 4 * self._n_terms
        totals = scratch(size).sums[:size].reshape(self._n_terms, 4)
        affinity.term_features(self.profile(queries).own, self._terms, candidates, totals, out[of_links:])


class Vectors(BuiltInComponent, CandidateSource, FeatureBlock, name="vector-source"):
    """The bestsellers whose vectors, in a factor model such as `forecast`, best match the seed items'."""

    class Config(BuiltInComponent.Config):
        model: dict[str, Any]
        pool: int  # how many bestsellers are scanned

    reads = Reads.SEEDS
    is_optional = True

    @staticmethod
    def pool_for(factors: int) -> int:
        return _POOL_NUMBERS // factors

    def _learn(self, fits: SharedFits) -> State:
        model, bestsellers = fits.history(self.config.model), fits.history(bestsellers_spec(self.config.pace))
        assert isinstance(model, FactorModel)
        assert isinstance(bestsellers, FixedOrder)
        on_offer = bestsellers.order[fits.data.offered[bestsellers.order]]
        return _for_increments(model) | {
            "history_factors": model.state.get("history_factors", model.state["item_factors"]),
            "item_factors": model.state["item_factors"],
            "pool": on_offer[: self.config.pool],
        }

    @property
    def is_incremental(self) -> bool:
        return "totals" in self.state

    def inner_model(self, change: DataChange) -> Model | None:
        model = create(self.config.model)
        if not isinstance(model, Forecast):
            return None
        model.state = self.state
        return model

    def _prepare(self, data: Dataset) -> None:
        super()._prepare(data)
        self.names = tuple(f"{self.config.label}: {name}" for name in affinity.VECTOR_FEATURES)
        self.ranked = self.names[:1]
        self._pool_vectors = self.state["item_factors"][self.state["pool"]]

    def _vectors(self, queries: Queries) -> Floats:
        if self not in queries.memo:
            queries.memo[self] = seed_vectors(self.profile(queries).own, self.state["history_factors"])
        vectors: Floats = queries.memo[self]
        return vectors

    def candidates(self, queries: Queries, k: int, eligible: Eligible) -> Indices:
        vectors, slots = self._vectors(queries), scratch(self.n_items).slots
        return top_products(vectors, self.state["pool"], self._pool_vectors, k, filter_of(eligible), slots)

    def compute(self, queries: Queries, candidates: Indices, out: Floats) -> None:
        affinity.vector_features(self._vectors(queries), self.state["item_factors"], candidates, out)

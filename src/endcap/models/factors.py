"""The one path from vectors to scores, lists and reasons, for every model whose score is a dot product."""

from collections.abc import Callable
from functools import cached_property
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field, NonNegativeInt

from endcap import compute
from endcap.arrays import Array, Floats, Indices, Mask
from endcap.data.dataset import Dataset
from endcap.data.queries import Eligible, Queries, TopK
from endcap.data.ragged import Weighted
from endcap.kernels import dots
from endcap.kernels.simd import aligned_zeros
from endcap.models.base import Evidence, Model, Why, stacked
from endcap.models.features.new_items import NewItems

FactorCount = Annotated[int, Field(ge=1, le=1024)]

_SCANNED_ROWS = 8  # fewer rows than this do not repay a matrix product
_ROWS_PER_BLOCK = 1024
_NARROW = 1 / 16  # of the catalogue


class FactorConfig(Model.Config):
    factors: FactorCount = 64
    new_items: NewItems = "auto"  # how a product with few or no events borrows a vector from its like
    seed: NonNegativeInt = 0


class FactorIndex:
    """Exact search of item vectors, which it does not copy.

    It has no opinion on an item with neither a vector nor a bias, and none for a zero query vector.
    """

    def __init__(self, factors: Floats, bias: Floats | None = None) -> None:
        self.factors = factors
        norms = np.sqrt(np.einsum("ij,ij->i", factors, factors))
        bias = np.zeros(len(factors), np.float32) if bias is None else bias
        self.bias = np.where((norms > 0) | (bias != 0), bias, np.float32(-np.inf))
        known = np.flatnonzero(self.bias > -np.inf)
        # Items of nearly equal length stay in index order, which is quicker to read.
        grades = np.rint(-32 * np.log2(norms[known] + np.float32(1e-30)))
        self._order = known[np.argsort(grades, kind="stable")].astype(np.int32)
        self._norms, self._ceilings = (_greatest_onward(each[self._order]) for each in (norms, self.bias))
        self._every_place = np.arange(len(known), dtype=np.int32)
        self._place_of = np.full(len(factors), -1, np.int32)
        self._place_of[self._order] = self._every_place

    @cached_property
    def _sketch(self) -> tuple[Array, Floats]:
        return dots.sketch(self.factors, self._order)

    def _places(self, allowed: Mask) -> Indices:
        places = self._place_of[np.flatnonzero(allowed)]
        return np.sort(places[places >= 0])

    def score(self, vectors: Floats, candidates: Indices) -> Floats:
        return dots.score_candidates(vectors, self.factors, self.bias, candidates)

    def sources(self, rows: Weighted, table: Floats, candidates: Indices) -> Indices:
        """Where a vector is `weighted_sums(rows, table)`: the item that adds most to each score, or -1."""
        return dots.strongest_sources(rows.offsets, rows.items, rows.weights, table, self.factors, candidates)

    def best(self, vectors: Floats, k: int, eligible: Eligible) -> TopK:
        allowed, barred = eligible.allowed, eligible.barred
        walk = self._order, self._norms, self._ceilings
        if len(vectors) < _SCANNED_ROWS:
            narrow = np.count_nonzero(allowed) < _NARROW * len(allowed)
            items = self.factors, self.bias, *walk, *self._sketch
            places = self._places(allowed) if narrow else self._every_place
            return TopK(*dots.best_by_scan(vectors, *items, places, allowed, barred.offsets, barred.items, k))
        places = self._places(allowed)
        offered = self.factors, self.bias, *(each[places] for each in walk)

        def block(rows: tuple[int, int]) -> TopK:
            own = barred.between(*rows)
            return TopK(*dots.best_by_tiles(vectors[slice(*rows)], *offered, own.offsets, own.items, k))

        return stacked(compute.run(block, compute.even_blocks(len(vectors), _ROWS_PER_BLOCK)), k)


def _greatest_onward(values: Floats) -> Floats:
    return np.maximum.accumulate(values[::-1])[::-1].copy()


class FactorModel(Model):
    """A score is `vectors(queries) . state["item_factors"]`, plus `state["item_bias"]` if there is one.

    Both are float32 and C-contiguous. Leave them zero for an item that the fit never saw.
    """

    why: ClassVar[Why] = Why.ALSO_LIKED  # what a score rests on when an item of the history is named
    why_otherwise: ClassVar[Why] = Why.PEOPLE_LIKE_YOU

    def _prepare(self, data: Dataset) -> None:
        self.index = FactorIndex(self.state["item_factors"], self.state.get("item_bias"))

    def vectors(self, queries: Queries) -> Floats:
        """(rows, factors), from the history alone. A row with no usable history is zero."""
        return weighted_sums(*self.influences(queries))

    def influences(self, queries: Queries) -> tuple[Weighted, Floats]:
        """Weights of the history's items, and a table of item vectors, whose weighted sum is `vectors`."""
        return queries.interests(), self.index.factors

    def obstacle(self, data: Dataset) -> str | None:
        if not data.histories.weights.any():
            return "no event shows interest in a product. Use 'content', which needs only a catalogue."
        return super().obstacle(data)

    def score(self, queries: Queries, candidates: Indices) -> Floats:
        return self.index.score(self.vectors(queries), candidates)

    def _retrieve(self, queries: Queries, k: int, eligible: Eligible) -> TopK:
        return self.index.best(self.vectors(queries), k, eligible)

    def explain(self, queries: Queries, candidates: Indices) -> Evidence:
        """The score is a sum with a term for each item of the history: name the largest."""
        sources = self.index.sources(*self.influences(queries), candidates)
        why = np.where(sources >= 0, np.uint8(self.why.value), np.uint8(self.why_otherwise.value))
        why[(sources == candidates) & (sources >= 0)] = Why.AGAIN.value
        return Evidence(why, sources)


def weighted_sums(rows: Weighted, table: Floats) -> Floats:
    """Each row's items' vectors, weighted and added."""
    return dots.weighted_sums(rows.offsets, rows.items, rows.weights, table)


def in_blocks(work: Callable[[int, int], object], rows: Weighted) -> None:
    """Call `work(start, stop)` over the rows: on threads for a batch, and at once for a live request."""
    if len(rows) < _SCANNED_ROWS:
        work(0, len(rows))
    else:
        cost = rows.offsets + np.arange(len(rows) + 1)
        compute.run(lambda block: work(*block), compute.balanced_blocks(cost))


def damped(interests: Weighted, long_history: int | None, scale: float = 1.0) -> Weighted:
    """scale x log(1 + weight), shrunk in a long history so that a wholesaler does not outweigh the rest."""
    weights = np.log1p(interests.weights)
    weights *= scale
    lengths = interests.lengths
    if long_history and lengths.max(initial=0) > long_history:
        weights *= np.sqrt(long_history / np.maximum(lengths, long_history), dtype=np.float32).repeat(lengths)
    return Weighted(interests.offsets, interests.items, weights)


def item_counts(items: Indices, n_items: int) -> Array:
    """`np.bincount`, without its 64-bit copy of the input."""
    counts = np.zeros(n_items, np.int64)
    np.add.at(counts, items, 1)
    return counts


def random_factors(seen: Mask, factors: int, spread: float, random: np.random.Generator) -> Floats:
    """A starting table, uniform around zero in the rows that have data."""
    table = aligned_zeros(len(seen), factors)
    random.random(dtype=np.float32, out=table)
    table -= 0.5
    table *= (seen * np.float32(spread))[:, None]
    return table

"""The one path from vectors to scores, lists and reasons, for every model whose score is a dot product."""

from collections.abc import Callable
from functools import cached_property
from typing import Annotated

import numpy as np
from pydantic import Field, NonNegativeInt

from endcap import compute
from endcap.arrays import Array, Floats, Indices, Mask, Offsets
from endcap.data.dataset import Dataset
from endcap.data.queries import Eligible, Queries, TopK
from endcap.data.ragged import Ragged, Weighted
from endcap.kernels.scoring import dots, vector_search
from endcap.kernels.simd import aligned_zeros
from endcap.models.base import Evidence, Model, Why, stacked
from endcap.models.features.new_items import NewItems
from endcap.models.shared.cells import Cells

FactorCount = Annotated[int, Field(ge=1, le=1024)]

_SCANNED_ROWS = 8  # fewer rows than this do not repay a matrix product
_ROWS_PER_BLOCK = 1024
_PROBED_ROWS = 32
_NARROW = 1 / 16  # of the catalogue


class FactorConfig(Model.Config):
    factors: FactorCount = 64
    new_items: NewItems = "auto"  # how a product with few or no events borrows a vector from its like
    seed: NonNegativeInt = 0


class FactorIndex:
    """Search of item vectors, which it does not copy. It is exact unless given `cells`; scores always are.

    It has no opinion on an item with neither a vector nor a bias, and none for a zero query vector.
    """

    def __init__(self, factors: Floats, bias: Floats | None = None, cells: Cells | None = None) -> None:
        factors = _floats(factors)
        self.factors, self._cells = factors, cells
        norms = np.sqrt(np.einsum("ij,ij->i", factors, factors))
        bias = np.zeros(len(factors), np.float32) if bias is None else _floats(bias)
        self.bias = np.where((norms > 0) | (bias != 0), bias, np.float32(-np.inf))
        self.order = _longest_first(norms, self.bias) if cells is None else cells.order
        self._placed_bias = self.bias[self.order]
        self._norms, self._ceilings = _greatest_onward(norms[self.order]), _greatest_onward(self._placed_bias)
        self._every_place = np.arange(len(self.order), dtype=np.int32)
        self._place_of = np.full(len(factors), -1, np.int32)
        self._place_of[self.order] = self._every_place

    @cached_property
    def _sketch(self) -> tuple[Array, Floats]:
        return vector_search.sketch(self.factors, self.order)

    def _places(self, allowed: Mask) -> Indices:
        places = self._place_of[np.flatnonzero(allowed)]
        return np.sort(places[places >= 0])

    def score(self, vectors: Floats, candidates: Indices) -> Floats:
        return dots.score_candidates(vectors, self.factors, self.bias, candidates)

    def sources(self, rows: Weighted, table: Floats, candidates: Indices) -> Indices:
        """Where a vector is `weighted_sums(rows, table)`: the item that adds most to each score, or -1."""
        return dots.strongest_sources(*rows.arrays, table, self.factors, candidates)

    def best(self, vectors: Floats, k: int, eligible: Eligible) -> TopK:
        if self._cells is None:
            return self.exact(vectors, k, eligible)
        return self.probed(vectors, k, eligible, self._cells.probes)

    def probed(self, vectors: Floats, k: int, eligible: Eligible, probes: int) -> TopK:
        """From the most promising cells. A filter widens the search, and a list left short is redone exactly."""
        cells, share = self._cells, np.count_nonzero(eligible.allowed) / len(eligible.allowed)
        if cells is None or share < _NARROW:
            return self.exact(vectors, k, eligible)
        probes = round(probes / share**0.5)

        def one(vector: Floats, own: Eligible) -> TopK:
            top = self._scan(vector, cells.places(vector, probes), k, own)
            return top if top.items[0, -1] >= 0 else self.exact(vector, k, own)

        def block(rows: tuple[int, int]) -> TopK:
            return stacked(
                [one(vectors[at : at + 1], eligible.between(at, at + 1)) for at in range(*rows)], k
            )

        if len(vectors) == 1:
            return one(vectors, eligible)
        return stacked(compute.run(block, compute.even_blocks(len(vectors), _PROBED_ROWS)), k)

    def _scan(self, vectors: Floats, places: Indices, k: int, eligible: Eligible) -> TopK:
        items = self.factors, self._placed_bias, self.order, self._norms, self._ceilings, *self._sketch
        rules = eligible.allowed, *_searchable(eligible.excluded)
        return TopK(*vector_search.best_by_scan(vectors, *items, places, *rules, k))

    def depths(self, vectors: Floats, floors: Floats) -> Array:
        """How many items exact search reads before none that is left can reach each row's floor."""
        reaches = zip(np.linalg.norm(vectors, axis=1), floors, strict=True)
        norms, ceilings = self._norms[::64], self._ceilings[::64]
        return np.array([64 * np.count_nonzero(size * norms + ceilings >= floor) for size, floor in reaches])

    def exact(self, vectors: Floats, k: int, eligible: Eligible) -> TopK:
        allowed, barred = eligible.allowed, eligible.excluded
        if len(vectors) < _SCANNED_ROWS:
            narrow = np.count_nonzero(allowed) < _NARROW * len(allowed)
            return self._scan(vectors, self._places(allowed) if narrow else self._every_place, k, eligible)
        places = self._places(allowed)
        offered = self.factors, self.bias, self.order[places], self._norms[places], self._ceilings[places]

        def block(rows: tuple[int, int]) -> TopK:
            own = _searchable(barred.between(*rows))
            return TopK(*vector_search.best_by_tiles(vectors[slice(*rows)], *offered, *own, k))

        return stacked(compute.run(block, compute.even_blocks(len(vectors), _ROWS_PER_BLOCK)), k)


def _searchable(barred: Ragged) -> tuple[Offsets, Indices]:
    """A long history's own items score best and are all barred, so a scan of them for each would be quadratic."""
    longest = vector_search.UNSORTED_BARS
    if len(barred.items) <= longest or barred.lengths.max() <= longest:
        return barred.offsets, barred.items
    return barred.offsets, np.sort((barred.rows.astype(np.int64) << 32) + barred.items).astype(np.int32)


def _floats(values: Array) -> Floats:
    return np.ascontiguousarray(values, np.float32)


def _longest_first(norms: Floats, bias: Floats) -> Indices:
    known = np.flatnonzero(bias > -np.inf)
    # Items of nearly equal length stay in index order, which is quicker to read.
    grades = np.rint(-32 * np.log2(norms[known] + np.float32(1e-30)))
    return known[np.argsort(grades, kind="stable")].astype(np.int32)


def _greatest_onward(values: Floats) -> Floats:
    return np.maximum.accumulate(values[::-1])[::-1].copy()


class FactorModel(Model):
    """A score is `vectors(queries) . state["item_factors"]`, plus `state["item_bias"]` if there is one.

    Leave them zero for an item that the fit never saw.
    """

    def _prepare(self, data: Dataset) -> None:
        state = self.state
        self.index = FactorIndex(state["item_factors"], state.get("item_bias"), Cells.within(state, "item"))

    def searches(self, queries: Queries) -> dict[str, tuple[FactorIndex, Floats]]:
        """Each index by the name of its vectors, with what these queries ask of it."""
        return {"item": (self.index, _floats(self.vectors(queries)))}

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
        return self.index.score(_floats(self.vectors(queries)), candidates)

    def _retrieve(self, queries: Queries, k: int, eligible: Eligible) -> TopK:
        return self.index.best(_floats(self.vectors(queries)), k, eligible)

    def explain(self, queries: Queries, candidates: Indices) -> Evidence:
        """The score is a sum with a term for each item of the history: name the largest."""
        sources = self.index.sources(*self.influences(queries), candidates)
        why, _ = Evidence.naming(sources, Why.ALSO_LIKED, Why.PEOPLE_LIKE_YOU)
        why[(sources == candidates) & (sources >= 0)] = Why.AGAIN.value
        return Evidence(why, sources)


def weighted_sums(rows: Weighted, table: Floats) -> Floats:
    """Each row's items' vectors, weighted and added."""
    return dots.weighted_sums(*rows.arrays, table)


def unit(vectors: Floats) -> Floats:
    """Rows scaled to length 1; zero stays zero."""
    return _floats(vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-20))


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

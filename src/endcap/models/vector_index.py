"""Top-k search over item vectors: exact, or approximate through an inverted file (IVF) index."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from endcap import compute
from endcap.arrays import Array, Floats, Indices, Mask, Offsets
from endcap.data.queries import Eligible, TopK
from endcap.data.ragged import Ragged, Weighted
from endcap.kernels import dots, vector_search
from endcap.kernels.rows import row_positions
from endcap.models.base import State, stacked

_SCANNED_ROWS = 8  # fewer rows than this do not repay a matrix product
_ROWS_PER_BLOCK = 1024
_PROBED_ROWS = 32  # in a block of approximate searches
_NARROW = 1 / 16  # a filter that allows less of the catalogue than this is searched exactly


@dataclass(frozen=True, eq=False)
class IVFIndex:
    """Items in cells of similar vectors, so that a search reads only the most promising cells.

    Cell c holds `order[offsets[c]:offsets[c + 1]]`. Cell 0 has the longest vectors, and is always read.
    """

    order: Indices
    offsets: Offsets
    centres: Floats
    biases: Floats
    probes: int  # how many cells it takes to agree with exact search

    @staticmethod
    def within(state: State, name: str) -> "IVFIndex | None":
        """The index that a model's state holds for the vectors called `name`, if any."""
        if f"{name}_cell_order" not in state:
            return None
        order, offsets, centres, biases, probes = (state[key] for key in IVFIndex.keys(name))
        return IVFIndex(order, offsets, centres, biases, int(probes[0]))

    @staticmethod
    def keys(name: str) -> list[str]:
        return [f"{name}_cell_{field}" for field in IVFIndex.__match_args__]

    def state(self, name: str) -> State:
        arrays = self.order, self.offsets, self.centres, self.biases, np.array([self.probes])
        return dict(zip(self.keys(name), arrays, strict=True))

    @cached_property
    def _every_cell(self) -> Indices:
        return np.arange(len(self.centres), dtype=np.int32)[None]

    def places(self, vector: Floats, probes: int) -> Indices:
        """The ascending places in `order` that one (1, factors) query should read."""
        promise = dots.score_candidates(vector, self.centres, self.biases, self._every_cell)[0]
        promise[0] = np.inf
        skipped = max(len(promise) - probes - 1, 0)
        chosen = promise.argpartition(skipped)[skipped:].astype(np.int32)
        chosen.sort()
        return row_positions(self.offsets, chosen)[1].astype(np.int32)


class FactorIndex:
    """Search of item vectors, which it does not copy. It is exact unless given an `ivf` index; scores always are.

    It has no opinion on an item with neither a vector nor a bias, and none for a zero query vector.
    """

    def __init__(self, factors: Floats, bias: Floats | None = None, ivf: IVFIndex | None = None) -> None:
        factors = as_floats(factors)
        self.factors, self._ivf = factors, ivf
        norms = np.sqrt(np.einsum("ij,ij->i", factors, factors))
        bias = np.zeros(len(factors), np.float32) if bias is None else as_floats(bias)
        self.bias = np.where((norms > 0) | (bias != 0), bias, np.float32(-np.inf))
        self.order = _longest_first(norms, self.bias) if ivf is None else ivf.order
        self._placed_bias = self.bias[self.order]
        self._norms, self._ceilings = _greatest_onward(norms[self.order]), _greatest_onward(self._placed_bias)
        self._every_place = np.arange(len(self.order), dtype=np.int32)
        self._place_of = np.full(len(factors), -1, np.int32)
        self._place_of[self.order] = self._every_place

    @cached_property
    def _quantized(self) -> tuple[Array, Floats]:
        return vector_search.quantize(self.factors, self.order)

    def _places(self, allowed: Mask) -> Indices:
        places = self._place_of[np.flatnonzero(allowed)]
        return np.sort(places[places >= 0])

    def score(self, vectors: Floats, candidates: Indices) -> Floats:
        return dots.score_candidates(vectors, self.factors, self.bias, candidates)

    def sources(self, rows: Weighted, table: Floats, candidates: Indices) -> Indices:
        """Where a vector is `weighted_sums(rows, table)`: the item that adds most to each score, or -1."""
        return dots.strongest_sources(*rows.arrays, table, self.factors, candidates)

    def best(self, vectors: Floats, k: int, eligible: Eligible) -> TopK:
        if self._ivf is None:
            return self.exact(vectors, k, eligible)
        return self.probed(vectors, k, eligible, self._ivf.probes)

    def probed(self, vectors: Floats, k: int, eligible: Eligible, probes: int) -> TopK:
        """From the most promising cells. A filter widens the search, and a list left short is redone exactly."""
        ivf, share = self._ivf, np.count_nonzero(eligible.allowed) / len(eligible.allowed)
        if ivf is None or share < _NARROW:
            return self.exact(vectors, k, eligible)
        probes = round(probes / share**0.5)

        def one(vector: Floats, own: Eligible) -> TopK:
            top = self._scan(vector, ivf.places(vector, probes), k, own)
            return top if top.items[0, -1] >= 0 else self.exact(vector, k, own)

        def block(rows: tuple[int, int]) -> TopK:
            return stacked(
                [one(vectors[at : at + 1], eligible.between(at, at + 1)) for at in range(*rows)], k
            )

        if len(vectors) == 1:
            return one(vectors, eligible)
        return stacked(compute.run(block, compute.even_blocks(len(vectors), _PROBED_ROWS)), k)

    def _scan(self, vectors: Floats, places: Indices, k: int, eligible: Eligible) -> TopK:
        items = self.factors, self._placed_bias, self.order, self._norms, self._ceilings, *self._quantized
        rules = eligible.allowed, *_searchable(eligible.excluded)
        return TopK(*vector_search.best_by_scan(vectors, *items, places, *rules, k))

    def depths(self, vectors: Floats, floors: Floats) -> Array:
        """How many items exact search reads before none that is left can reach each row's floor."""
        reaches = zip(np.linalg.norm(vectors, axis=1), floors, strict=True)
        norms, ceilings = self._norms[::64], self._ceilings[::64]
        return np.array([64 * np.count_nonzero(size * norms + ceilings >= floor) for size, floor in reaches])

    def exact(self, vectors: Floats, k: int, eligible: Eligible) -> TopK:
        allowed, excluded = eligible.allowed, eligible.excluded
        if len(vectors) < _SCANNED_ROWS:
            narrow = np.count_nonzero(allowed) < _NARROW * len(allowed)
            return self._scan(vectors, self._places(allowed) if narrow else self._every_place, k, eligible)
        places = self._places(allowed)
        offered = self.factors, self.bias, self.order[places], self._norms[places], self._ceilings[places]

        def block(rows: tuple[int, int]) -> TopK:
            own = _searchable(excluded.between(*rows))
            return TopK(*vector_search.best_by_tiles(vectors[slice(*rows)], *offered, *own, k))

        return stacked(compute.run(block, compute.even_blocks(len(vectors), _ROWS_PER_BLOCK)), k)


def _searchable(excluded: Ragged) -> tuple[Offsets, Indices]:
    """A long history's own items score best and are all excluded, so a scan of them for each would be quadratic."""
    longest = vector_search.MAX_UNSORTED_EXCLUDED
    if len(excluded.items) <= longest or excluded.lengths.max() <= longest:
        return excluded.offsets, excluded.items
    return excluded.offsets, np.sort((excluded.rows.astype(np.int64) << 32) + excluded.items).astype(np.int32)


def as_floats(values: Array) -> Floats:
    return np.ascontiguousarray(values, np.float32)


def _longest_first(norms: Floats, bias: Floats) -> Indices:
    known = np.flatnonzero(bias > -np.inf)
    # Items of nearly equal length stay in index order, which is quicker to read.
    grades = np.rint(-32 * np.log2(norms[known] + np.float32(1e-30)))
    return known[np.argsort(grades, kind="stable")].astype(np.int32)


def _greatest_onward(values: Floats) -> Floats:
    return np.maximum.accumulate(values[::-1])[::-1].copy()

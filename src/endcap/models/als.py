"""Alternating least squares for implicit feedback (Hu, Koren and Volinsky, 2008)."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from pydantic import PositiveFloat, PositiveInt

from endcap import compute, progress
from endcap.arrays import Array, Floats
from endcap.data.change import DataChange
from endcap.data.dataset import Dataset
from endcap.data.queries import Queries
from endcap.data.ragged import Weighted
from endcap.kernels.als import improve_rows
from endcap.kernels.dots import entry_products
from endcap.kernels.simd import aligned_zeros, width_of
from endcap.models.base import State
from endcap.models.factors import FactorConfig, FactorModel, damped, in_blocks, random_factors
from endcap.models.features.new_items import place_new_items

# The most steps for a row, and the share of its squared residual at which it stops sooner.
_ROUGH = 4, 1e-2  # each pass starts from the last one's answer
_EXACT = 40, 1e-10
_ROW_COST, _SLAB_COST = 32, 2**17  # in entries
_NOISE_SHARE = 0.4

Slabs = list[tuple[int, int]]


class ALS(FactorModel, name="als"):
    """Matrix factorisation of implicit feedback; any history is folded in by least squares.

    A seed gives the same model on any number of threads.
    """

    class Config(FactorConfig):
        iterations: PositiveInt = 10
        regularization: PositiveFloat | None = None  # if not set, it follows the noise in the data
        alpha: PositiveFloat = 2.0  # confidence in a chosen item is alpha x log(1 + weight); in others, 1
        long_history: PositiveInt | None = 50  # beyond this many items, each counts for less

    def confidences(self, interests: Weighted) -> Weighted:
        """The matrix that is factorised."""
        return damped(interests, self.config.long_history, self.config.alpha)

    def _fit(self, data: Dataset) -> State:
        state = _whitened(*self._alternate(data))
        place_new_items(data, [state["item_factors"]], self.config.new_items)
        return state

    def updated(self, change: DataChange) -> Self:
        """One more pass, from the vectors that it has."""
        start = change.carried(self.state["item_factors"]) * self.state["lengths"]
        state = _whitened(*self._alternate(change.data, start))
        place_new_items(change.data, [state["item_factors"]], self.config.new_items)
        return self.unfitted().restore(state, {}, change.data)

    def _alternate(self, data: Dataset, start: Floats | None = None) -> tuple[Floats, float]:
        """The items' vectors, and the regularization that was used."""
        config = self.config
        by_person = self.confidences(data.interests())
        by_item = by_person.transposed(data.n_items)
        regularization = config.regularization or _NOISE_SHARE * _noise_level(by_person, by_item)
        seen = by_item.lengths > 0
        items = random_factors(seen, config.factors, 0.1, np.random.default_rng(config.seed))
        if start is not None:
            items[:] = start * seen[:, None]
        sides = _ShardedFactors(by_person, config.factors), _ShardedFactors(by_item, items)
        return _passes(*sides, config.iterations if start is None else 1, regularization), regularization

    def vectors(self, queries: Queries) -> Floats:
        return self._fold_in(self.confidences(queries.interests()))

    def influences(self, queries: Queries) -> tuple[Weighted, Floats]:
        """At the least loss, a vector x is the sum of its items' vectors y, each weighted c - (c - 1) x.y."""
        rows, items = self.confidences(queries.interests()), self.index.factors
        fitted = entry_products(rows.offsets, rows.items, self._fold_in(rows), items)
        return Weighted(rows.offsets, rows.items, rows.weights - (rows.weights - 1) * fitted), items

    def _fold_in(self, confidences: Weighted) -> Floats:
        factors = self.config.factors
        vectors = np.zeros((len(confidences), factors), np.float32)
        return _improve(confidences, vectors, self.index.factors, np.ones((2, factors), np.float32), _EXACT)


def _whitened(items: Floats, regularization: float) -> State:
    """In this basis Y'Y + regularization is the identity, so a fold-in needs nothing but Y. `lengths` undo it."""
    slabs = compute.even_blocks(len(items), _SLAB_COST // _ROW_COST)
    spectrum, basis = _spectrum(_gram(items, slabs))
    lengths = np.sqrt(spectrum + regularization)
    _transformed(items, slabs, basis / lengths, in_place=True)
    return {"item_factors": items, "lengths": lengths.astype(np.float32)}


def _noise_level(by_person: Weighted, by_item: Weighted) -> float:
    """About the largest singular value of a matrix with these entries in random places."""
    energy = np.einsum("i,i", by_person.weights, by_person.weights, dtype=np.float64)
    return sum(float(np.sqrt(energy / np.count_nonzero(rows.lengths))) for rows in (by_person, by_item))


class _ShardedFactors:
    """The people's or the items' vectors, in a share for each worker, where they stay from pass to pass.

    A share is whole slabs of rows. Slabs depend only on the data, so rounding is the same on any machines.
    """

    def __init__(self, rows: Weighted, start: Floats | int) -> None:
        """`start` is the first vectors or, for zeros, their length."""
        cost = rows.offsets + _ROW_COST * np.arange(len(rows) + 1)
        slabs = np.array(compute.balanced_blocks(cost, int(cost[-1]) // _SLAB_COST + 1))
        shares = [slabs[slice(*span)] for span in compute.shares(cost[[0, *slabs[:, 1]]])]
        spans = [(int(share[0, 0]), int(share[-1, 1])) for share in shares]
        self.slabs = [(share - share[0, 0]).tolist() for share in shares]
        self.rows = [compute.keep(rows if len(spans) == 1 else rows.between(*span)) for span in spans]
        if isinstance(start, int):
            self.vectors = compute.hold(aligned_zeros, [(stop - first,) for first, stop in spans], start)
        else:
            self.vectors = compute.hold(np.asarray, [(start[slice(*span)],) for span in spans])

    def shares(self, *more: list[Any]) -> Iterator[tuple[Any, ...]]:
        return zip(self.vectors, self.slabs, *more, strict=True)


class _Basis(NamedTuple):
    """For half a pass. It makes the fixed side's Gram matrix diagonal, and leaves all products as they are."""

    of_fixed: Array
    of_solved: Array
    spectrum: Array  # that diagonal


def _passes(people: _ShardedFactors, items: _ShardedFactors, count: int, regularization: float) -> Floats:
    in_place = not compute.worker_count()  # a worker's arguments must outlast its task
    basis = None
    for number in range(1, count + 1):
        progress.report(f"Fitting als: pass {number} of {count}")
        for solved, fixed in ((people, items), (items, people)):
            (basis,) = compute.hold(_next_basis, [(basis, *compute.hold(_gram, fixed.shares()))])
            fixed.vectors = compute.hold(_rebased, fixed.shares(), basis, in_place)
            shares = solved.shares(solved.rows)
            solved.vectors = compute.hold(_solved, shares, basis, in_place, regularization, *fixed.vectors)
        # Waits only until the last half pass can start, so that workers never wait for their next tasks.
        list(compute.spread(len, [(basis,)]))
    return _joined(list(compute.spread(np.asarray, zip(items.vectors))))


def _next_basis(last: _Basis | None, *grams: Array) -> _Basis:
    """Each factor also gets the same length on both sides, which least squares alone takes long to reach."""
    spectrum, axes = _spectrum(np.sum(grams, axis=0))
    stretch = 1 if last is None else (last.spectrum @ axes**2 / spectrum) ** 0.25
    return _Basis(axes * stretch, axes / stretch, spectrum * stretch**2)


def _rebased(vectors: Floats, slabs: Slabs, basis: _Basis, in_place: bool) -> Floats:
    return _transformed(vectors, slabs, basis.of_fixed, in_place)


def _solved(
    vectors: Floats,
    slabs: Slabs,
    rows: Weighted,
    basis: _Basis,
    in_place: bool,
    regularization: float,
    *fixed: Floats,
) -> Floats:
    start, diagonal = _transformed(vectors, slabs, basis.of_solved, in_place), basis.spectrum + regularization
    return _improve(rows, start, _joined(fixed), np.array([diagonal, 1 / diagonal], np.float32), _ROUGH)


def _joined(shares: Sequence[Floats]) -> Floats:
    if len(shares) == 1:
        return shares[0]
    return np.concatenate(shares, out=aligned_zeros(sum(map(len, shares)), shares[0].shape[1]))


def _transformed(table: Floats, slabs: Slabs, matrix: Array, in_place: bool) -> Floats:
    """`table @ matrix`."""
    factor, out = matrix.astype(np.float32), table if in_place else aligned_zeros(*table.shape)
    _each_slab(lambda rows: np.matmul(table[rows], factor, out=out[rows]), slabs)
    return out


def _gram(table: Floats, slabs: Slabs) -> Array:
    return sum(_each_slab(lambda rows: table[rows].T @ table[rows], slabs), np.zeros((table.shape[1],) * 2))


def _each_slab(work: Callable[[slice], Any], slabs: Slabs) -> list[Any]:
    """Each has one BLAS thread, since more would round differently."""
    with compute.limit_threads(1 if len(slabs) == 1 else None):
        return compute.run(work, [slice(*slab) for slab in slabs])


def _spectrum(gram: Array) -> tuple[Array, Array]:
    """Eigenvalues and eigenvectors."""
    with compute.limit_threads(1):
        values, vectors = np.linalg.eigh(gram)
    # Below this, a value is rounding error, and dividing by it would magnify noise.
    return np.maximum(values, 1e-6 * values[-1] + 1e-30), vectors


def _improve(
    rows: Weighted, solved: Floats, fixed: Floats, diagonal: Floats, effort: tuple[int, float]
) -> Floats:
    """`solved`, changed in place."""
    width = width_of(fixed.shape[1])

    def block(start: int, stop: int) -> None:
        entries = rows.offsets[start : stop + 1], rows.items, rows.weights
        improve_rows(*entries, fixed, diagonal, solved[start:stop], *effort, width)

    in_blocks(block, rows)
    return solved

"""Alternating least squares for implicit feedback (Hu, Koren and Volinsky, 2008)."""

from collections.abc import Callable, Iterator, Sequence
from operator import attrgetter
from typing import Any, NamedTuple, Self

import numpy as np
from pydantic import PositiveFloat, PositiveInt

from endcap import compute, progress
from endcap.arrays import Array, Floats
from endcap.data.change import DataChange
from endcap.data.dataset import Dataset
from endcap.data.queries import Queries
from endcap.data.ragged import Weighted
from endcap.kernels.als import improve_rows, multiply_by_triangle
from endcap.kernels.dots import entry_products
from endcap.kernels.simd import aligned_zeros, width_of
from endcap.models.base import State
from endcap.models.factors import FactorConfig, FactorModel, damped, in_blocks, random_factors
from endcap.models.features.new_items import place_new_items


class _Effort(NamedTuple):
    from_zero: bool  # and not from the last pass's answer
    steps: int  # the most, for a row
    tolerance: float  # the share of its squared residual at which a row stops sooner


_WARM, _COLD, _EXACT = _Effort(False, 4, 1e-2), _Effort(True, 12, 1e-4), _Effort(True, 40, 1e-10)
_ROW_COST, _SLAB_COST = 32, 2**17  # in entries
_USUAL_PASSES = 10
_NOISE_SHARE = 0.4

Slabs = list[tuple[int, int]]


class ALS(FactorModel, name="als"):
    """Matrix factorisation of implicit feedback; any history is folded in by least squares.

    A seed gives the same model on any number of threads.
    """

    class Config(FactorConfig):
        iterations: PositiveInt = _USUAL_PASSES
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

    def _alternate(self, data: Dataset, start: Floats | None = None) -> tuple[Floats, Array, float]:
        """The items' vectors, the matrix that takes them to their natural basis, and the regularization."""
        config = self.config
        by_person = self.confidences(data.interests())
        by_item = by_person.transposed(data.n_items)
        regularization = config.regularization or _NOISE_SHARE * _noise_level(by_person, by_item)
        seen = by_item.lengths > 0
        items = random_factors(seen, config.factors, 0.1, np.random.default_rng(config.seed))
        if start is not None:
            items[:] = start * seen[:, None]
        sides = _ShardedFactors(by_person, config.factors), _ShardedFactors(by_item, items)
        return *_passes(*sides, config.iterations if start is None else 1, regularization), regularization

    def vectors(self, queries: Queries) -> Floats:
        return self._fold_in(self.confidences(queries.interests()))

    def influences(self, queries: Queries) -> tuple[Weighted, Floats]:
        """At the least loss, a vector x is the sum of its items' vectors y, each weighted c - (c - 1) x.y."""
        rows, items = self.confidences(queries.interests()), self.index.factors
        fitted = entry_products(rows.offsets, rows.items, self._fold_in(rows), items)
        return Weighted(rows.offsets, rows.items, rows.weights - (rows.weights - 1) * fitted), items

    def _fold_in(self, confidences: Weighted) -> Floats:
        vectors = np.empty((len(confidences), self.config.factors), np.float32)
        return _improve(confidences, vectors, self.index.factors, _EXACT)


def _whitened(items: Floats, to_natural: Array, regularization: float) -> State:
    """In this basis Y'Y + regularization is the identity, so a fold-in needs nothing but Y. `lengths` undo it."""
    slabs = compute.even_blocks(len(items), _SLAB_COST // _ROW_COST)
    gram = _gram(items, slabs)
    with compute.limit_threads(1):
        spectrum, axes = _spectrum(to_natural.T @ gram @ to_natural)
        lengths = np.sqrt(spectrum + regularization)
        factor = (to_natural @ axes / lengths).astype(np.float32)
    _each_slab(lambda rows: np.matmul(items[rows], factor, out=items[rows]), slabs)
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
        self._has_short_rows = len(rows.items) < _ROW_COST * len(rows)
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

    def effort(self, number: int) -> _Effort:
        """For this pass. Short rows are solved from zero for less than it costs to rebase their last vectors.

        That keeps nothing of earlier passes' precision, so a long fit solves them ever more exactly.
        """
        if not self._has_short_rows:
            return _WARM
        return _COLD._replace(tolerance=_COLD.tolerance / max(number / _USUAL_PASSES, 1) ** 4)

    def shares(self, *more: list[Any]) -> Iterator[tuple[Any, ...]]:
        return zip(self.vectors, self.slabs, *more, strict=True)


class _Basis(NamedTuple):
    """For half a pass. It makes the fixed side's Gram matrix, with the regularization, the identity.

    It leaves all products as they are. In the natural basis, the regularization is the same in every direction.
    """

    of_fixed: Floats  # upper triangular
    of_solved: Floats  # lower triangular
    to_natural: Array  # of the solved side's new vectors
    spectrum: Array  # the fixed side's Gram matrix in the natural basis, where it is diagonal


def _passes(
    people: _ShardedFactors, items: _ShardedFactors, count: int, regularization: float
) -> tuple[Floats, Array]:
    in_place = not compute.worker_count()  # a worker's arguments must outlast its task
    basis = None
    for number in range(1, count + 1):
        progress.report(f"Fitting als: pass {number} of {count}")
        for solved, fixed in ((people, items), (items, people)):
            (basis,) = compute.hold(
                _next_basis, [(basis, regularization, *compute.hold(_gram, fixed.shares()))]
            )
            fixed.vectors = compute.hold(_rebased, fixed.shares(), basis, in_place)
            shares = ((*share, solved.effort(number)) for share in solved.shares(solved.rows))
            solved.vectors = compute.hold(_solved, shares, basis, in_place, *fixed.vectors)
        # Waits only until the last half pass can start, so that workers never wait for their next tasks.
        (to_natural,) = compute.spread(attrgetter("to_natural"), [(basis,)])
    return _joined(list(compute.spread(np.asarray, zip(items.vectors)))), to_natural


def _next_basis(last: _Basis | None, regularization: float, *grams: Array) -> _Basis:
    """Each factor also gets the same length on both sides, which least squares alone takes long to reach."""
    from scipy.linalg import rq, solve_triangular

    gram = np.sum(grams, axis=0)
    identity = np.eye(len(gram))
    to_natural = identity if last is None else last.to_natural
    with compute.limit_threads(1):  # more would round differently
        spectrum, axes = _spectrum(to_natural.T @ gram @ to_natural)
        stretch = 1 if last is None else (last.spectrum @ axes**2 / spectrum) ** 0.25
        spectrum = spectrum * stretch**2
        lengths = np.sqrt(spectrum + regularization)
        # A rotation leaves the identity as it is, so the tables need only the triangular part.
        triangle, rotation = rq(to_natural @ axes * (stretch / lengths))
        pair = triangle, solve_triangular(triangle, identity).T
    of_fixed, of_solved = (np.ascontiguousarray(each, np.float32) for each in pair)
    return _Basis(of_fixed, of_solved, rotation / lengths, spectrum)


def _rebased(vectors: Floats, slabs: Slabs, basis: _Basis, in_place: bool) -> Floats:
    vectors = _writable(vectors, in_place)
    _each_slab(lambda rows: multiply_by_triangle(vectors[rows], basis.of_fixed, True), slabs)
    return vectors


def _solved(
    vectors: Floats,
    slabs: Slabs,
    rows: Weighted,
    effort: _Effort,
    basis: _Basis,
    in_place: bool,
    *fixed: Floats,
) -> Floats:
    vectors = _writable(vectors, in_place)
    if not effort.from_zero:
        _each_slab(lambda slab: multiply_by_triangle(vectors[slab], basis.of_solved, False), slabs)
    return _improve(rows, vectors, _joined(fixed), effort)


def _writable(vectors: Floats, in_place: bool) -> Floats:
    return vectors if in_place else np.positive(vectors, out=aligned_zeros(*vectors.shape))


def _joined(shares: Sequence[Floats]) -> Floats:
    if len(shares) == 1:
        return shares[0]
    return np.concatenate(shares, out=aligned_zeros(sum(map(len, shares)), shares[0].shape[1]))


def _gram(table: Floats, slabs: Slabs) -> Array:
    return sum(_each_slab(lambda rows: table[rows].T @ table[rows], slabs), np.zeros((table.shape[1],) * 2))


def _each_slab(work: Callable[[slice], Any], slabs: Slabs) -> list[Any]:
    """Each has one BLAS thread, since more would round differently."""
    with compute.limit_threads(1 if len(slabs) == 1 else None):
        return compute.run(work, [slice(*slab) for slab in slabs])


def _spectrum(gram: Array) -> tuple[Array, Array]:
    """Eigenvalues and eigenvectors."""
    values, vectors = np.linalg.eigh(gram)
    # Below this, a value is rounding error, and dividing by it would magnify noise.
    return np.maximum(values, 1e-6 * values[-1] + 1e-30), vectors


def _improve(rows: Weighted, solved: Floats, fixed: Floats, effort: _Effort) -> Floats:
    """`solved`, changed in place."""
    width = width_of(fixed.shape[1])

    def block(start: int, stop: int) -> None:
        entries = rows.offsets[start : stop + 1], rows.items, rows.weights
        improve_rows(*entries, fixed, solved[start:stop], *effort, width)

    in_blocks(block, rows)
    return solved

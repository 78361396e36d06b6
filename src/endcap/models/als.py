"""Alternating least squares for implicit feedback (Hu, Koren and Volinsky, 2008)."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

from endcap import compute, progress
from endcap.arrays import Array, Floats
from endcap.data.dataset import Dataset
from endcap.data.queries import Queries
from endcap.data.ragged import Weighted
from endcap.kernels.als import improve_rows
from endcap.kernels.dots import entry_products
from endcap.kernels.simd import aligned_zeros, width_of
from endcap.models.base import Model, State
from endcap.models.factors import FactorCount, FactorModel, damped, in_blocks, random_factors

_FIT_STEPS = 3  # each fit starts from the last one's answer
_FOLD_STEPS = 40  # at most; a short history is solved in a few
_SLAB_ROWS = 4096


class ALS(FactorModel, name="als"):
    """Matrix factorisation of implicit feedback; any history is folded in by least squares.

    A seed gives the same model on any number of threads.
    """

    class Config(Model.Config):
        factors: FactorCount = 64
        iterations: PositiveInt = 10
        regularization: PositiveFloat = 20.0
        alpha: PositiveFloat = 4.0  # confidence in a chosen item is alpha x log(1 + weight); in others, 1
        long_history: PositiveInt | None = 50  # beyond this many items, each counts for less
        seed: NonNegativeInt = 0

    def confidences(self, interests: Weighted) -> Weighted:
        """The matrix that is factorised."""
        return damped(interests, self.config.long_history, self.config.alpha)

    def _fit(self, data: Dataset) -> State:
        config = self.config
        by_person = self.confidences(data.interests())
        by_item = by_person.transposed(data.n_items)
        people = aligned_zeros(data.n_people, config.factors)
        items = random_factors(by_item.lengths > 0, config.factors, 0.1, np.random.default_rng(config.seed))
        for iteration in range(config.iterations):
            progress.report(f"Fitting als: pass {iteration + 1} of {config.iterations}")
            for rows, solved, fixed in ((by_person, people, items), (by_item, items, people)):
                spectrum, basis = _spectrum(fixed)
                transform(fixed, basis)
                transform(solved, basis)
                diagonal = spectrum + config.regularization
                _improve(rows, fixed, np.array([diagonal, 1 / diagonal], np.float32), solved, _FIT_STEPS)
        whiten(items, config.regularization)
        return {"item_factors": items}

    def vectors(self, queries: Queries) -> Floats:
        return fold_in(self.confidences(queries.interests()), self.index.factors)

    def influences(self, queries: Queries) -> tuple[Weighted, Floats]:
        return pulls(self.confidences(queries.interests()), self.index.factors), self.index.factors


def whiten(items: Floats, regularization: float) -> None:
    """Change basis so that Y'Y + regularization is the identity. `fold_in` then needs nothing but Y."""
    spectrum, basis = _spectrum(items)
    transform(items, basis / np.sqrt(spectrum + regularization))


def fold_in(confidences: Weighted, items: Floats) -> Floats:
    """The vector of least loss for each row, given whitened items."""
    vectors = np.zeros((len(confidences), items.shape[1]), np.float32)
    _improve(confidences, items, _identity(items.shape[1]), vectors, _FOLD_STEPS)
    return vectors


def pulls(confidences: Weighted, items: Floats) -> Weighted:
    """At the least loss, a row's vector is the sum of its items' vectors, each weighted c - (c - 1) x.y."""
    offsets, columns, weights = confidences.offsets, confidences.items, confidences.weights
    fitted = entry_products(offsets, columns, fold_in(confidences, items), items)
    return Weighted(offsets, columns, weights - (weights - 1) * fitted)


def transform(table: Floats, matrix: Array) -> None:
    """`table @= matrix`, without a second table."""
    matrix = matrix.astype(np.float32)
    _each_slab(lambda slab: np.copyto(slab, slab @ matrix), table)


def _each_slab(work: Callable[[Floats], Any], table: Floats) -> list[Any]:
    """Slabs have a fixed size and one BLAS thread each, so that rounding is the same on any machine size."""
    slabs = np.split(table, range(_SLAB_ROWS, len(table), _SLAB_ROWS))
    with compute.limit_threads(1 if len(slabs) == 1 else None):
        return compute.run(work, slabs)


def _spectrum(table: Floats) -> tuple[Array, Array]:
    """Eigenvalues and eigenvectors of the Gram matrix."""
    grams = _each_slab(lambda slab: slab.T @ slab, table)
    with compute.limit_threads(1):
        values, vectors = np.linalg.eigh(sum(grams, np.zeros((table.shape[1],) * 2)))
    # Below this, a value is rounding error, and dividing by it would magnify noise.
    return np.maximum(values, 1e-6 * values[-1]), vectors


@cache
def _identity(factors: int) -> Floats:
    return np.ones((2, factors), np.float32)


def _improve(rows: Weighted, fixed: Floats, diagonal: Floats, solved: Floats, steps: int) -> None:
    width = width_of(fixed.shape[1])

    def block(start: int, stop: int) -> None:
        entries = rows.offsets[start : stop + 1], rows.items, rows.weights
        improve_rows(*entries, fixed, diagonal, solved[start:stop], steps, width)

    in_blocks(block, rows)

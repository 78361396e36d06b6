"""Models of the graph of people and items: RP3beta (Paudel et al., 2017), and a spectral filter after GF-CF
(Shen et al., 2021) and ChebyCF (Kim et al., 2025).
"""

from dataclasses import replace
from typing import Annotated, Literal

import numpy as np
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt

from endcap import compute
from endcap.arrays import Floats, Mask
from endcap.data.dataset import Dataset
from endcap.data.ragged import Weighted
from endcap.kernels.dots import score_candidates
from endcap.models.base import State
from endcap.models.linear_algebra import leading_eigenvectors
from endcap.models.sparse import only, row_sums, top_products
from endcap.models.table import InterestModel, RowModel, state_of

_MOST_FACTORS = 512
_NODES_PER_FACTOR, _EDGES_PER_FACTOR = 60, 1500


class RP3beta(InterestModel, RowModel, name="rp3beta"):
    """A random walk from a history's items, through people, to other items, with bestsellers penalised.

    The chance of each step is raised to `alpha`, and the walk is divided by the target's popularity to the
    power `beta`.
    """

    class Config(InterestModel.Config):
        neighbors: PositiveInt = 100
        alpha: Annotated[float, Field(gt=0, le=2)] = 0.7
        beta: Annotated[float, Field(ge=0, le=2)] = 0.4
        # Whose `neighbors` are counted. By target, a bestseller may be left with none to recommend.
        prune_by: Literal["source", "target"] = "source"

    def _fit(self, data: Dataset, among: Mask | None = None) -> State:
        config, matrix = self.config, self._matrix(data)
        by_item = matrix.transposed(data.n_items)
        popularity = row_sums(by_item)
        leaving, arriving = popularity**config.alpha, popularity**config.beta
        steps = matrix.weights / np.repeat(row_sums(matrix), matrix.lengths)
        by_source = config.prune_by == "source"
        table = top_products(
            only(replace(by_item, weights=by_item.weights**config.alpha), among if by_source else None),
            replace(matrix, weights=steps**config.alpha),
            data.n_items,
            config.neighbors,
            row_norms=leaving if by_source else arriving,
            column_norms=arriving if by_source else leaving,
            skip_diagonal=True,
        )
        return state_of(table if by_source else table.transposed(data.n_items))


class GraphFilter(InterestModel, RowModel, name="graph-filter"):
    """Smooths a history over the graph of people and items: close links, plus the graph's broad communities.

    With G the degree-normalised Gram matrix of items, the filter passes an eigenvector of eigenvalue g with
    gain g, and the leading `factors` with `g + boost - flatten * g`. It is worked out once, for each item's
    `neighbors` closest links, so answering costs no more than any other table.
    """

    class Config(InterestModel.Config):
        neighbors: PositiveInt = 500
        factors: NonNegativeInt | None = None  # by the size of the graph if not set, up to 512
        boost: NonNegativeFloat = 0.35
        flatten: Annotated[float, Field(ge=0, le=1)] = 0.5
        popularity: Annotated[float, Field(ge=0, le=1)] = (
            0.4  # the power of an item's degree that is put back
        )
        iterations: PositiveInt = 4
        seed: NonNegativeInt = 0

    def _fit(self, data: Dataset, among: Mask | None = None) -> State:
        config, matrix = self.config, self._matrix(data)
        # An item with one faint old event must not weigh as much as one with a fresh purchase.
        degrees = np.bincount(matrix.items, matrix.weights, data.n_items).clip(min=1).astype(np.float32)
        both = np.repeat(row_sums(matrix).clip(min=1), matrix.lengths) * degrees[matrix.items]
        graph = replace(matrix, weights=matrix.weights / np.sqrt(both))
        by_item, lift = graph.transposed(data.n_items), degrees**config.popularity
        factors = config.factors
        if factors is None:
            nodes = int(min(np.count_nonzero(graph.lengths > 1), np.count_nonzero(by_item.lengths)))
            factors = min(nodes // _NODES_PER_FACTOR, len(graph.items) // _EDGES_PER_FACTOR, _MOST_FACTORS)
        # Before the table, so that the two peaks of memory do not add up.
        if factors:
            values, vectors = leading_eigenvectors(
                graph, data.n_items, factors, config.iterations, config.seed
            )
            vectors *= lift[:, None]
        table = top_products(
            only(by_item, among),
            graph,
            data.n_items,
            config.neighbors,
            row_norms=lift,
            column_norms=1 / lift,
            skip_diagonal=True,
        )
        if factors:
            _add_products(table, vectors, config.boost - config.flatten * values, lift**-2)
        return state_of(table)


def _add_products(table: Weighted, vectors: Floats, gains: Floats, row_scales: Floats) -> None:
    """Add `row_scales[i] * (vectors[i] * gains) . vectors[j]` to each entry (i, j) that the table holds."""
    no_bias = np.zeros(len(vectors), np.float32)

    def block(rows: tuple[int, int]) -> None:
        part, own = table.between(*rows), slice(*rows)
        held = np.arange(part.lengths.max()) < part.lengths[:, None]
        candidates = np.full(held.shape, -1, np.int32)
        candidates[held] = part.items
        sums = score_candidates(vectors[own] * gains * row_scales[own, None], vectors, no_bias, candidates)[
            held
        ]
        part.weights[:] += np.where(sums > -np.inf, sums, 0)

    compute.run(block, compute.even_blocks(len(table), 256))

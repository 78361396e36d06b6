"""How alike products are, and each one's nearest others in time that grows in step with the catalogue."""

from dataclasses import dataclass

import numpy as np

from endcap import compute
from endcap.arrays import Floats, Indices
from endcap.data.queries import Eligible, TopK
from endcap.data.ragged import Ragged, Weighted
from endcap.kernels.text import profile_similarities
from endcap.models.base import best_of, distinct, stacked
from endcap.models.factors import FactorIndex
from endcap.models.sparse import in_pieces, top_products
from endcap.models.table import ROWS_PER_BLOCK, strongest

_LEADING_TERMS = 16  # of a product, through which its candidates are found
_SHORTEST_PIECE = 250  # products; see `_sharing_terms`
_PAIRS_PER_TERM = 20_000_000  # so a catalogue of about 4,500 is searched in full
_CELL = 2_000  # products in a cluster of embeddings
_CELLS_SEARCHED = 4


@dataclass(frozen=True, eq=False)
class ProductVectors:
    """Products as terms and as vectors (of no dimensions, without embeddings), of unit length together."""

    terms: Weighted
    vectors: Floats

    def __len__(self) -> int:
        return len(self.terms)

    def similarity(
        self, profiles: Weighted, candidates: Indices, others: "ProductVectors | None" = None
    ) -> Floats:
        """Each candidate's cosines with a profile's products, weighted and summed; -inf unless positive."""
        others = self if others is None else others
        if len(profiles) > ROWS_PER_BLOCK:
            blocks = compute.even_blocks(len(profiles), ROWS_PER_BLOCK)
            return np.concatenate(
                compute.run(
                    lambda at: self.similarity(profiles.between(*at), candidates[slice(*at)], others), blocks
                )
            )
        sides = self.terms.arrays, self.vectors, others.terms.arrays, others.vectors
        return profile_similarities(profiles.arrays, *sides, np.ascontiguousarray(candidates))

    def best(self, candidates: Indices, k: int, others: "ProductVectors") -> TopK:
        """For each of these products, the k most alike of its distinct candidates among `others`."""

        def block(rows: tuple[int, int]) -> TopK:
            own = candidates[slice(*rows)]
            scores = self.similarity(singly(np.arange(*rows, dtype=np.int32)), own, others)
            return best_of(own, scores, k, anything)

        anything = Eligible.anything(ROWS_PER_BLOCK, len(others))
        return stacked(compute.run(block, compute.even_blocks(len(self), ROWS_PER_BLOCK)), k)


def singly(items: Indices) -> Weighted:
    """Each item as a row of its own; -1 gives an empty one."""
    return Weighted(np.arange(len(items) + 1), items, np.ones(len(items), np.float32)).where(items >= 0)


def padded(rows: Ragged, width: int) -> Indices:
    """Rows of at most `width` as a rectangle, filled out with -1."""
    items = np.full((len(rows), width), -1, np.int32)
    items[np.arange(width) < rows.lengths[:, None]] = rows.items
    return items


def neighbour_table(products: ProductVectors, n_terms: int, order: Indices, k: int) -> Weighted:
    """Each product's k nearest. `order` puts products that are alike side by side."""
    candidates = _sharing_terms(products.terms, n_terms, order, 2 * k)
    if products.vectors.shape[1]:
        candidates = distinct(candidates, _near_vectors(products.vectors, k + 1))
        candidates[candidates == np.arange(len(products))[:, None]] = -1
    best = products.best(candidates, k, products)
    del candidates
    return best.rows()


def _sharing_terms(terms: Weighted, n_terms: int, order: Indices, k: int) -> Indices:
    """A term that thousands share would cost their square, so it is split into one term for each run of them."""
    count = len(terms)
    piece = max(_SHORTEST_PIECE, _PAIRS_PER_TERM // max(count, 1))
    holders = strongest(terms, _LEADING_TERMS).take(order).transposed(n_terms)
    pieces = in_pieces(holders, piece)
    found = top_products(pieces.transposed(count), pieces, count, k, skip_diagonal=True).plain()
    candidates, done = np.empty((count, k), np.int32), 0
    for run, _ in found.runs():
        candidates[order[done : done + len(run)]] = padded(Ragged(run.offsets, order[run.items]), k)
        done += len(run)
    return candidates


def _near_vectors(vectors: Floats, k: int) -> Indices:
    """Exact for a small catalogue. A large one is cut into cells, and a product is sought in its nearest."""
    count = len(vectors)
    if count <= 2 * _CELL * _CELLS_SEARCHED:
        return FactorIndex(vectors).best(vectors, k, Eligible.anything(count, count)).items
    from scipy.cluster.vq import kmeans2

    sample = vectors[:: max(1, count // 20_000)]
    centres = kmeans2(sample, count // _CELL, minit="++", rng=0)[0]
    closeness = vectors @ centres.T - np.square(centres).sum(axis=1) / 2
    nearest = np.argsort(-closeness, axis=1)[:, :_CELLS_SEARCHED]
    found = np.full((count, k), -1, np.int32)
    for cell in range(len(centres)):
        members = np.flatnonzero(nearest[:, 0] == cell)
        pool = np.flatnonzero((nearest == cell).any(axis=1))
        top = FactorIndex(vectors[pool]).best(vectors[members], k, Eligible.anything(len(members), len(pool)))
        found[members] = np.append(pool, -1)[top.items]
    return found

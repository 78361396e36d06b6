"""The one path from vectors to scores, lists and reasons, for every model whose score is a dot product."""

from collections.abc import Callable
from typing import Annotated

import numpy as np
from pydantic import Field, NonNegativeInt

from endcap import compute
from endcap.arrays import Floats, Indices, Mask
from endcap.data.dataset import Dataset
from endcap.data.queries import Eligible, Queries, TopK
from endcap.data.ragged import Weighted
from endcap.kernels import dots
from endcap.kernels.simd import aligned_zeros
from endcap.models.base import Evidence, Model, Why
from endcap.models.features.new_items import NewItems
from endcap.models.vector_index import FactorIndex, IVFIndex, as_floats

FactorCount = Annotated[int, Field(ge=1, le=1024)]

_THREADED_ROWS = 8  # fewer rows than this do not repay starting threads


class FactorConfig(Model.Config):
    factors: FactorCount = 64
    new_items: NewItems = "auto"  # how a product with few or no events borrows a vector from its like
    seed: NonNegativeInt = 0


class FactorModel(Model):
    """A score is `vectors(queries) . state["item_factors"]`, plus `state["item_bias"]` if there is one.

    Leave them zero for an item that the fit never saw.
    """

    def _prepare(self, data: Dataset) -> None:
        state = self.state
        self.index = FactorIndex(
            state["item_factors"], state.get("item_bias"), IVFIndex.within(state, "item")
        )

    def searches(self, queries: Queries) -> dict[str, tuple[FactorIndex, Floats]]:
        """Each index by the name of its vectors, with what these queries ask of it."""
        return {"item": (self.index, as_floats(self.vectors(queries)))}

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
        return self.index.score(as_floats(self.vectors(queries)), candidates)

    def _retrieve(self, queries: Queries, k: int, eligible: Eligible) -> TopK:
        return self.index.best(as_floats(self.vectors(queries)), k, eligible)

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
    return as_floats(vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-20))


def in_blocks(work: Callable[[int, int], object], rows: Weighted) -> None:
    """Call `work(start, stop)` over the rows: on threads for a batch, and at once for a live request."""
    if len(rows) < _THREADED_ROWS:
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


def random_factors(seen: Mask, factors: int, spread: float, random: np.random.Generator) -> Floats:
    """A starting table, uniform around zero in the rows that have data."""
    table = aligned_zeros(len(seen), factors)
    random.random(dtype=np.float32, out=table)
    table -= 0.5
    table *= (seen * np.float32(spread))[:, None]
    return table

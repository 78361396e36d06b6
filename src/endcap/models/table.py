"""Scoring from a stored item-to-item table: a history's weighted items times the table."""

from typing import ClassVar, NamedTuple

import numpy as np
from pydantic import PositiveInt

from endcap import compute
from endcap.arrays import Floats, Indices
from endcap.data.dataset import Dataset
from endcap.data.queries import Eligible, Queries, TopK
from endcap.data.ragged import Weighted
from endcap.kernels.products import strongest_entries, sums_at, top_of_sums
from endcap.models.base import Evidence, Model, State, Why, stacked
from endcap.models.neighbours import arrays_of

ROWS_PER_BLOCK = 512


class TableScores(NamedTuple):
    """(rows, candidates)."""

    total: Floats  # -inf where no source lists the candidate
    largest: Floats  # the most that one source added, or 0
    source: Indices  # that source, or -1


def strongest(sources: Weighted, limit: int) -> Weighted:
    """Each row's `limit` weightiest items, which bounds the work that a long history can ask for."""
    if len(sources.items) <= limit:
        return sources
    return sources.where(strongest_entries(sources.offsets, sources.weights, limit))


def table_top(sources: Weighted, table: Weighted, k: int, eligible: Eligible) -> TopK:
    """The best k eligible items of each row of `sources @ table`."""
    if len(sources) <= ROWS_PER_BLOCK:
        barred = eligible.barred
        return TopK(
            *top_of_sums(
                arrays_of(sources), arrays_of(table), k, eligible.allowed, barred.offsets, barred.items
            )
        )
    blocks = compute.even_blocks(len(sources), ROWS_PER_BLOCK)
    return stacked(
        compute.run(lambda at: table_top(sources.between(*at), table, k, eligible.between(*at)), blocks), k
    )


def table_scores(sources: Weighted, table: Weighted, candidates: Indices) -> TableScores:
    """`sources @ table` at each row's candidates, and the source that gave most to each."""
    if len(sources) <= ROWS_PER_BLOCK:
        return TableScores(*sums_at(arrays_of(sources), arrays_of(table), np.ascontiguousarray(candidates)))
    blocks = compute.even_blocks(len(sources), ROWS_PER_BLOCK)
    parts = compute.run(lambda at: table_scores(sources.between(*at), table, candidates[slice(*at)]), blocks)
    return TableScores(*map(np.concatenate, zip(*parts, strict=True)))


def state_of(matrix: Weighted, name: str = "table") -> State:
    """A sparse matrix as named arrays."""
    return {
        f"{name}_offsets": matrix.offsets,
        f"{name}_items": matrix.items,
        f"{name}_weights": matrix.weights,
    }


def matrix_in(state: State, name: str = "table") -> Weighted:
    """The reverse of `state_of`."""
    return Weighted(state[f"{name}_offsets"], state[f"{name}_items"], state[f"{name}_weights"])


class TableModel(Model):
    """A model whose `_fit` returns `state_of(table)`, where row i lists the items that item i speaks for."""

    class Config(Model.Config):
        max_history: PositiveInt = 200  # only a history's weightiest items are read

    why: ClassVar[Why] = Why.ALSO_LIKED
    table: Weighted

    def _prepare(self, data: Dataset) -> None:
        self.table = matrix_in(self.state)

    def _weigh(self, queries: Queries) -> Weighted:
        """The items of each query, and how much each has to say."""
        return queries.interests()

    def sources(self, queries: Queries) -> Weighted:
        return strongest(self._weigh(queries), self.config.max_history)

    def score(self, queries: Queries, candidates: Indices) -> Floats:
        return table_scores(self.sources(queries), self.table, candidates).total

    def _retrieve(self, queries: Queries, k: int, eligible: Eligible) -> TopK:
        return table_top(self.sources(queries), self.table, k, eligible)

    def explain(self, queries: Queries, candidates: Indices) -> Evidence:
        return evidence_from(table_scores(self.sources(queries), self.table, candidates).source, self.why)


def evidence_from(sources: Indices, why: Why) -> Evidence:
    """`why` where an item has a source, and no claim where it has none."""
    return Evidence(np.where(sources >= 0, np.uint8(why), np.uint8(Why.CATALOGUE)), sources)

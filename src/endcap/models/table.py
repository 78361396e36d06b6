"""Scoring from a stored item-to-item table: a history's weighted items times the table."""

from abc import abstractmethod
from typing import TYPE_CHECKING, Annotated, ClassVar, NamedTuple, Self

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from endcap import compute
from endcap.arrays import Floats, Indices, Mask
from endcap.data.change import Change
from endcap.data.dataset import Dataset
from endcap.data.queries import Eligible, Queries, TopK
from endcap.data.ragged import Weighted
from endcap.kernels import tables
from endcap.kernels.selection import strongest_entries
from endcap.models.base import Evidence, Model, State, Why, stacked
from endcap.models.sparse import in_pieces, only
from endcap.options import Options

if TYPE_CHECKING:
    from scipy.sparse import sparray

ItemTable = Weighted | Floats  # sparse rows, or every pair of a small catalogue

ROWS_PER_BLOCK = 256
_LONGEST_HISTORY = 4000  # a crawler's pairs would otherwise cost more than everybody else's


class Scaling(NamedTuple):
    """Turns sums into similarities, as the options of `top_products` do."""

    row_norms: Floats
    column_norms: Floats
    union: bool
    shrinkage: float
    min_support: int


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


def table_top(
    sources: Weighted, table: ItemTable, k: int, eligible: Eligible, scaling: Scaling | None = None
) -> TopK:
    """The best k eligible items of each row of `sources @ table`. Only a sparse table takes `scaling`."""
    if len(sources) > ROWS_PER_BLOCK:

        def block(rows: tuple[int, int]) -> TopK:
            own = scaling and scaling._replace(row_norms=scaling.row_norms[slice(*rows)])
            return table_top(sources.between(*rows), table, k, eligible.between(*rows), own)

        return stacked(compute.run(block, compute.even_blocks(len(sources), ROWS_PER_BLOCK)), k)
    rules = k, eligible.allowed, eligible.excluded.offsets, eligible.excluded.items
    if isinstance(table, Weighted):
        return TopK(*tables.top_of_sums(sources.arrays, table.arrays, *rules, scaling))
    return TopK(*tables.top_of_full_sums(sources.arrays, table, *rules))


def table_scores(sources: Weighted, table: ItemTable, candidates: Indices) -> TableScores:
    """`sources @ table` at each row's candidates, and the source that gave most to each."""
    if len(sources) > ROWS_PER_BLOCK:
        parts = compute.run(
            lambda rows: table_scores(sources.between(*rows), table, candidates[slice(*rows)]),
            compute.even_blocks(len(sources), ROWS_PER_BLOCK),
        )
        return TableScores(*map(np.concatenate, zip(*parts, strict=True)))
    wanted = np.ascontiguousarray(candidates)
    if isinstance(table, Weighted):
        return TableScores(*tables.sums_at(sources.arrays, table.arrays, wanted))
    return TableScores(*tables.full_sums_at(sources.arrays, table, wanted))


def state_of(matrix: "Weighted | sparray", name: str = "table") -> State:
    """A sparse matrix, ours or scipy's, as named arrays."""
    if not isinstance(matrix, Weighted):
        matrix = Weighted.from_scipy(matrix.tocsr())
    return {
        f"{name}_offsets": matrix.offsets,
        f"{name}_items": matrix.items,
        f"{name}_weights": matrix.weights,
    }


def matrix_in(state: State, name: str = "table") -> Weighted:
    """The reverse of `state_of`."""
    return Weighted(state[f"{name}_offsets"], state[f"{name}_items"], state[f"{name}_weights"])


class TableModel(Model):
    """A model whose `_fit` returns `state_of(table)`, or a full array named "table".

    Row i holds the items that item i speaks for.
    """

    class Config(Model.Config):
        max_history: PositiveInt = 200  # only a history's weightiest items are read

    why: ClassVar[Why] = Why.ALSO_LIKED
    table: ItemTable

    def _prepare(self, data: Dataset) -> None:
        super()._prepare(data)
        full = self.state.get("table")
        self.table = matrix_in(self.state) if full is None else np.ascontiguousarray(full, np.float32)

    def _weigh(self, queries: Queries) -> Weighted:
        """The items of each query, and the weight of each."""
        return queries.interests()

    def sources(self, queries: Queries) -> Weighted:
        return strongest(self._weigh(queries), self.config.max_history)

    def score(self, queries: Queries, candidates: Indices) -> Floats:
        return table_scores(self.sources(queries), self.table, candidates).total

    def _retrieve(self, queries: Queries, k: int, eligible: Eligible) -> TopK:
        return table_top(self.sources(queries), self.table, k, eligible)

    def explain(self, queries: Queries, candidates: Indices) -> Evidence:
        return Evidence.naming(table_scores(self.sources(queries), self.table, candidates).source, self.why)


class RowModel(TableModel):
    """A table whose rows can be learned one by one, so that an update works out only those that events touched."""

    @abstractmethod
    def _fit(self, data: Dataset, among: Mask | None = None) -> State:
        """Rows that are not `among` may be left empty."""

    def updated(self, change: Change) -> Self:
        model = self.unfitted()
        model.check(change.data)
        state = model._fit(change.data, change.touched)
        kept = change.carried_table(matrix_in(self.state), ~change.touched)
        table = kept.followed_by(only(matrix_in(state), change.touched))
        return model.restore(state | state_of(table), {}, change.data)


class InterestSettings(Options):
    half_life_days: PositiveFloat | None = None  # the shop's default if not set
    # Applied to a person's summed weights for an item, to damp repeats; 0 counts every item alike.
    weight_power: Annotated[float, Field(ge=0, le=1)] = 0.5

    def of_people(self, data: Dataset) -> Weighted:
        """One fresh event of the weightiest kind counts 1, so regularization means the same in any shop."""
        interests = data.interests(self.half_life_days)
        weights = interests.weights
        weights /= data.histories.weights.max(initial=1e-30)
        weights **= np.float32(self.weight_power)
        return interests

    def of_queries(self, queries: Queries) -> Weighted:
        interests = queries.interests(self.half_life_days)
        return Weighted(
            interests.offsets, interests.items, interests.weights ** np.float32(self.weight_power)
        )


class InterestModel(TableModel):
    """A table that is learned from who chose what."""

    class Config(InterestSettings, TableModel.Config):
        pass

    def _matrix(self, data: Dataset) -> Weighted:
        return in_pieces(self.config.of_people(data), _LONGEST_HISTORY)

    def _weigh(self, queries: Queries) -> Weighted:
        settings: InterestSettings = self.config
        return settings.of_queries(queries)

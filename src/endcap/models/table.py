"""Scoring from a stored item-to-item table: a history's weighted items times the table."""

from abc import abstractmethod
from math import exp
from typing import TYPE_CHECKING, Annotated, ClassVar, NamedTuple, Self

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from endcap import compute
from endcap.arrays import Floats, Indices, Mask
from endcap.data.change import DataChange
from endcap.data.dataset import Dataset
from endcap.data.long_arrays import counts_of
from endcap.data.queries import Eligible, Queries, TopK
from endcap.data.ragged import Weighted
from endcap.data.sums import lengthened, without
from endcap.kernels import tables
from endcap.kernels.selection import strongest_entries
from endcap.kernels.table_updates import corrected_rows
from endcap.models.base import Evidence, Model, State, Why, stacked
from endcap.models.sparse import in_pieces, only
from endcap.options import Options

if TYPE_CHECKING:
    from scipy.sparse import sparray

ItemTable = Weighted | Floats  # sparse rows, or every pair of a small catalogue

ROWS_PER_BLOCK = 256
_BLOCKS_OF_ROWS = 16  # each takes scratch for every column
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

    fits_on_workers = True

    @abstractmethod
    def _fit(self, data: Dataset, among: Mask | None = None) -> State:
        """Rows that are not `among` may be left empty."""

    def _fit_on_workers(self, data: Dataset) -> State:
        """Each worker learns a share of the rows. The rest of the state is the same from all."""
        events = counts_of(data.histories.items, data.n_items)
        shares = compute.shares(np.append(0, np.cumsum(events + 1)))
        tables = []
        for state in compute.spread(self.unfitted()._fit_rows, shares, data):
            tables.append(matrix_in(state))
        return state | state_of(Weighted.stacked(tables))

    def _fit_rows(self, start: int, stop: int, data: Dataset) -> State:
        among = np.zeros(data.n_items, np.bool_)
        among[start:stop] = True
        state = self._fit(data, among)
        return state | state_of(matrix_in(state).between(start, stop))

    def updated(self, change: DataChange) -> Self:
        model = self.unfitted()
        model.check(change.data)
        state = model._fit(change.data, change.touched)
        kept = change.carried_table(matrix_in(self.state), ~change.touched)
        table = kept.followed_by(only(matrix_in(state), change.touched))
        return model.restore(state | state_of(table), {}, change.data)


class PairFactors(NamedTuple):
    """`left @ right` counts each pair of items."""

    left: Weighted
    right: Weighted
    totals: Floats  # each item's own count


class PairModel(RowModel):
    """A table of `count / (row_norm * column_norm + shrinkage)`, whose counts add up over people.

    With "totals" in its state, the counts can be had back from the table, so an increment corrects them.
    """

    @abstractmethod
    def _pairs(self, data: Dataset) -> PairFactors:
        """Count a partition as `_fit` counts the whole."""

    @abstractmethod
    def _decay_rate(self, data: Dataset) -> float:
        """Of a count, per second."""

    def _norms(self, totals: Floats) -> tuple[Floats, Floats]:
        damping = self.config.popularity_damping
        return totals ** (1 - damping), totals**damping

    @property
    def is_incremental(self) -> bool:
        return "totals" in self.state

    def updated(self, change: DataChange) -> Self:
        data = change.data
        if data.increment is None or not self.is_incremental:
            return super().updated(change)
        old, new = self._pairs(data.increment.old), self._pairs(data.increment.new)
        kept_share = exp(-self._decay_rate(data) * data.increment.elapsed)
        before = lengthened(self.state["totals"], data.n_items)
        totals = (without(before, old.totals) * kept_share + new.totals).astype(np.float32)
        table = matrix_in(self.state)
        arguments = (
            (lengthened(table.offsets, data.n_items + 1, len(table.items)), table.items, table.weights),
            (old.left.arrays, old.right.arrays),
            (new.left.arrays, new.right.arrays),
            (*self._norms(before), *self._norms(totals)),
            float(self.config.shrinkage),
            kept_share,
            min(self.config.neighbors, data.n_items),
        )
        blocks = compute.even_blocks(data.n_items, -(-data.n_items // _BLOCKS_OF_ROWS))
        rows = compute.run(lambda block: Weighted(*corrected_rows(*arguments, block)), blocks)
        state = self.state | state_of(Weighted.stacked(rows)) | {"totals": totals}
        return self.unfitted().restore(state, {}, data)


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

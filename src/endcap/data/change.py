"""How a shop's data differs from what its models were fitted on, and what they learned under the new indices."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from endcap.arrays import Array, Indices, Mask
from endcap.data.dataset import Dataset
from endcap.data.events import DAY, DISMISS
from endcap.data.numbering import positions_in, renumbered
from endcap.data.ragged import Weighted
from endcap.data.sums import lengthened
from endcap.kernels.rows import kept_offsets

_TRADE = ("price", "cost", "stock", "available")  # these move daily, and say nothing new of what a product is


@dataclass(frozen=True, eq=False)
class DataChange:
    """`data` is the whole history as it is now. Masks and origins run over its items and people.

    Where every model `is_incremental`, the latest events may be in `data.increment` alone.
    """

    before: Dataset
    data: Dataset
    afresh: bool = False  # the caller knows that it `forgets`
    memo: dict[str, Any] = field(default_factory=dict)  # models already updated

    @cached_property
    def origins(self) -> Indices:
        """Each item's earlier index, or -1 for a new one."""
        if self.data.increment:  # which only ever adds items
            return lengthened(np.arange(self.before.n_items, dtype=np.int32), self.data.n_items, -1)
        return positions_in(self.before.items.ids, self.data.items.ids)

    @cached_property
    def places(self) -> Indices:
        """Each earlier item's index now, or -1."""
        if self.data.increment:
            return np.arange(self.before.n_items, dtype=np.int32)
        return positions_in(self.data.items.ids, self.before.items.ids)

    @cached_property
    def person_origins(self) -> Indices:
        """Each customer's and visitor's earlier row, or -1."""
        before, data = self.before, self.data
        if data.increment:  # which only ever adds people, at the end of each kind
            users, visitors = np.split(
                np.arange(len(before.users) + len(before.visitors), dtype=np.int32), [len(before.users)]
            )
            return np.append(
                lengthened(users, len(data.users), -1), lengthened(visitors, len(data.visitors), -1)
            )
        visitors = positions_in(before.visitors.ids, data.visitors.ids)
        visitors[visitors >= 0] += len(before.users)
        return np.append(positions_in(before.users.ids, data.users.ids), visitors)

    @cached_property
    def interest(self) -> tuple[Array, Array]:
        """Each item's total weight of events, before and now."""
        before, now = (each.histories.totals(each.n_items) for each in (self.before, self.data))
        return self.carried(before), now

    @cached_property
    def touched(self) -> Mask:
        """Items that gained or lost an event, whatever its date."""
        return ~np.isclose(*self.interest, rtol=1e-9, atol=0)

    @cached_property
    def active(self) -> Mask:
        """Customers and visitors who are new, or whose history is longer or shorter."""
        earlier = np.append(self.before.histories.lengths, -1)[self.person_origins]
        return earlier != self.data.histories.lengths[: len(earlier)]

    @cached_property
    def forgets(self) -> bool:
        """Whether the models learned from events that have since gone, by an erasure, an opt-out or an undo."""
        before, data = self.before, self.data
        if data.increment:
            return False
        if self.afresh or (before.origin and not before.origin.fitted_on):  # as after an erasure
            return True
        if before.n_customers > np.count_nonzero(self.person_origins[: len(data.users)] >= 0):
            return True
        since = data.end - data.settings.window_days * DAY if data.settings.window_days else -np.inf
        had = rows_from(_interested_since(before, since), self.person_origins, False)
        return bool((had & ~_interested_since(data, since)[: len(had)]).any())

    @cached_property
    def rewritten(self) -> Mask:
        """Items that are new, or described in other words."""
        old, new = (each.catalogue.frame.drop(_TRADE, strict=False) for each in (self.before, self.data))
        if dict(old.schema) != dict(new.schema):
            return np.ones(new.height, np.bool_)
        old = old[self.origins.clip(0)]
        return (
            new.select(pl.any_horizontal(new[name].ne_missing(old[name]) for name in new.columns))
            .to_series()
            .to_numpy()
        )

    def carried(self, rows: Array, blank: float = 0) -> Array:
        """A copy of an array with a row for each earlier item, with a row for each item now."""
        return rows_from(rows, self.origins, blank)

    def carried_table(self, table: Weighted, rows: Mask) -> Weighted:
        """The marked rows of an item-to-item table."""
        table = table.take(np.where(rows, self.origins, np.int32(-1)))
        table = replace(table, items=renumbered(table.items, self.places))
        return table if (self.places >= 0).all() else table.where(table.items >= 0)


def _interested_since(data: Dataset, moment: float) -> Mask:
    """People with any event but a dismissal, which an opt-out keeps."""
    events = data.histories
    counted = (events.kinds != DISMISS) & ((events.times >= moment) | (not data.has_time))
    return np.diff(kept_offsets(events.offsets, counted)) > 0


def rows_from(rows: Array, origins: Indices, blank: float) -> Array:
    """Return `rows[origins]`, with a blank row for -1 and for one beyond the last."""
    if not len(rows):
        return np.full((len(origins), *rows.shape[1:]), blank, rows.dtype)
    taken = rows.take(origins, axis=0, mode="clip")
    taken[(origins < 0) | (origins >= len(rows))] = blank
    return taken

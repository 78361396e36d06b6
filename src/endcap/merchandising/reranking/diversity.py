"""Which products are the same kind of thing, for diversity and for following a visit."""

from functools import cached_property

import numpy as np
import polars as pl

from endcap.arrays import Indices, Mask
from endcap.catalogue.assortment import Describer
from endcap.data.dataset import Dataset
from endcap.data.events import PURCHASE
from endcap.data.ragged import Ragged
from endcap.kernels.rows import group_order
from endcap.merchandising.shelf import Shelf
from endcap.models.product_types import product_types

_DESCRIBING = ("product_type", "title", "category", "brand")
# A type is bought in sets if this share of the orders that hold it hold so many different ones.
_SET_SHARE, _SET_SIZE = 0.2, 3
_PRIOR_ORDERS = 10  # with no set, so that a few orders prove nothing
_SAMPLED_EVENTS = 500_000


class TypeTables:
    """Each product's type and its broader family, or -1, and the members of each, best selling first."""

    def __init__(self, shelf: Shelf, bestsellers: Indices) -> None:
        learned, trained = product_types(shelf.data), shelf.data.n_items
        self.types, self.families = learned.codes, learned.families
        if len(shelf) > trained:
            added = shelf.assortment.described(shelf.of_data(_typing_of_new), _DESCRIBING, first=trained)
            self.types = np.concatenate([self.types, added[:, 0]])
            self.families = np.concatenate([self.families, added[:, 1]])
        self._shelf, self._bestsellers = shelf, bestsellers

    @cached_property
    def is_set(self) -> Mask:
        """By type: people collect it, as with a bag in several patterns. The last entry answers for -1."""
        return self._shelf.of_data(_bought_in_sets)

    @cached_property
    def by_type(self) -> Ragged:
        return self._members(self.types)

    @cached_property
    def by_family(self) -> Ragged:
        return self._members(self.families)

    def _members(self, codes: Indices) -> Ragged:
        order = self._bestsellers[codes[self._bestsellers] >= 0]
        offsets, positions = group_order(codes[order], int(codes.max(initial=0)) + 1)
        return Ragged(offsets, order[positions])


def _typing_of_new(data: Dataset) -> Describer:
    learned = product_types(data)
    return lambda products: np.column_stack(learned.of_new(products))


def _bought_in_sets(data: Dataset) -> Mask:
    learned, events, sample = product_types(data), data.histories, slice(_SAMPLED_EVENTS)
    is_set = np.zeros(len(learned) + 1, np.bool_)
    if data.has_orders:
        items = events.items[sample]
        lines = pl.DataFrame({"order": events.baskets[sample], "item": items, "type": learned.codes[items]})
        orders = lines.filter(events.kinds[sample] == PURCHASE).filter(pl.col("type") >= 0)
        sizes = orders.group_by("order", "type").agg(size=pl.col("item").n_unique())
        shares = sizes.group_by("type").agg(
            share=(pl.col("size") >= _SET_SIZE).sum() / (pl.len() + _PRIOR_ORDERS)
        )
        is_set[shares.filter(pl.col("share") >= _SET_SHARE)["type"].to_numpy()] = True
    return is_set

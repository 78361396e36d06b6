"""New events folded into vectors that were learned by descent, without descending again."""

import numpy as np

from endcap.arrays import Array, Floats
from endcap.data.change import DataChange
from endcap.data.ragged import Weighted
from endcap.models.base import State
from endcap.models.factors import unit, weighted_sums
from endcap.models.features.new_items import NewItems, place_new_items

_FEWEST_TO_COMPARE = 10


def folded_in(state: State, change: DataChange, new_items: NewItems) -> State:
    """Every array of `state` has a row an item.

    A product turns toward what its buyers also chose, by the share of its events that is new. Its length and
    bias follow its popularity as they do across the catalogue.
    """
    before, now = change.interest
    moved = np.flatnonzero(now > before)
    share = (1 - before[moved] / now[moved]).astype(np.float32)[:, None]
    buyers, their_items = _company(change, moved)
    folded = {}
    for name, array in state.items():
        if "_cell_" in name:  # a search index, which is built again
            continue
        table = folded[name] = change.carried(array)
        if table.ndim == 1:
            table[moved] = _following(table, before, now)[moved]
            continue
        lengths = _following(np.sqrt(np.einsum("ij,ij->i", table, table)), before, now)[moved, None]
        company = unit(weighted_sums(buyers, weighted_sums(their_items, table)))
        table[moved] = unit((1 - share) * unit(table[moved]) + share * company) * lengths.clip(0)
    place_new_items(change.data, list(folded.values()), new_items, change.origins < 0)
    return folded


def _company(change: DataChange, items: Array) -> tuple[Weighted, Weighted]:
    """The items' buyers, and each of those people's items in equal shares."""
    interests = change.data.interests()
    buyers = interests.transposed(change.data.n_items).take(items.astype(np.int32))
    people, rows = np.unique(buyers.items, return_inverse=True)
    theirs = interests.take(people)
    shares = (1 / theirs.lengths).astype(np.float32).repeat(theirs.lengths)
    return (
        Weighted(buyers.offsets, rows.astype(np.int32), np.log1p(buyers.weights)),
        Weighted(theirs.offsets, theirs.items, shares),
    )


def _following(values: Floats, before: Array, now: Array) -> Array:
    known, earlier = before > 0, np.log1p(before)
    slope, intercept = 0.0, values[known].mean() if known.any() else 0.0
    if len(np.unique(earlier[known])) >= _FEWEST_TO_COMPARE:
        slope, intercept = np.polyfit(earlier[known], values[known], 1)
    return np.where(known, values - slope * earlier, intercept) + slope * np.log1p(now)

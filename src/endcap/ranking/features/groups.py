"""Ways to group products, so that a taste for one carries over to its kind, brand or range."""

from dataclasses import replace
from typing import Self
from weakref import WeakKeyDictionary

import numpy as np
import polars as pl

from endcap.arrays import Floats, Indices
from endcap.data.attributes import ItemAttributes
from endcap.data.change import DataChange
from endcap.data.dataset import Dataset
from endcap.data.ids import IdMap
from endcap.data.long_arrays import taken
from endcap.data.queries import Queries
from endcap.kernels.ranker import affinity, habits
from endcap.kernels.ranker.seeds import Sparse, strongest_seeds
from endcap.models.base import State
from endcap.models.cooccurrence import Cooccurrence
from endcap.models.features.fields import FeatureSettings, fields_of, guess_kind
from endcap.models.product_types import product_types
from endcap.models.table import matrix_in, state_of
from endcap.ranking.components import BuiltInComponent, FeatureBlock, Reads, SharedFits, bestsellers_spec
from endcap.ranking.profiles import scratch

_MOST_GROUPINGS = 4
_SEEDS_FOR_KINDS = 12  # a kind has many more links than a product

_known: WeakKeyDictionary[ItemAttributes, dict[str, Indices]] = WeakKeyDictionary()


class GroupAffinity(BuiltInComponent, FeatureBlock, name="group-features"):
    """How much of the person's history lies in the candidate's group, under the grouping `label`."""

    reads = Reads.SEEDS
    is_optional = True

    def _learn(self, fits: SharedFits) -> State:
        return self._shares_of(_groups_in(fits, self.config.label), fits)

    def updated_with(self, fits: SharedFits, change: DataChange) -> Self:
        if change.data.increment is None:
            return super().updated_with(fits, change)
        groups = _with_new_products(self.state["groups"], fits, self.config.label)
        return self.unfitted().restore(self._shares_of(groups, fits), {}, change.data)

    def _shares_of(self, groups: Indices, fits: SharedFits) -> State:
        sales = fits.history(bestsellers_spec(self.config.pace)).state["scores"]
        group_sales = np.bincount(groups + 1, sales)[groups + 1]
        return {
            "groups": groups,
            "share_of_group": (sales / (group_sales + 0.5)).astype(np.float32),
            "groups_share": (group_sales / (sales.sum() + 1e-9)).astype(np.float32),
        }

    def _prepare(self, data: Dataset) -> None:
        super()._prepare(data)
        self.names = tuple(f"affinity to {self.config.label}: {name}" for name in habits.GROUP_FEATURES)
        self._groups = self.state["groups"], self.state["share_of_group"], self.state["groups_share"]

    def compute(self, queries: Queries, candidates: Indices, out: Floats) -> None:
        events, slots = self.profile(queries).events, scratch(self.n_items).slots
        habits.group_features(events, queries.now, *self._groups, candidates, slots, out)


class KindsTogether(BuiltInComponent, FeatureBlock, name="kind-features"):
    """How often the candidate's kind shares orders with those of the seed items. `label` is the grouping."""

    names = tuple(f"kinds bought together: {name}" for name in affinity.NEIGHBOUR_FEATURES)
    reads = Reads.SEEDS
    is_optional = True

    def _learn(self, fits: SharedFits) -> State:
        kinds, events = _groups_in(fits, self.config.label), fits.data.histories
        of_events, weights = (
            taken(kinds.clip(0), events.items),
            taken((kinds >= 0).astype(np.float32), events.items),
        )
        weights *= events.weights
        by_kind = replace(
            fits.data,
            items=IdMap(pl.int_range(max(int(kinds.max()), 0) + 1, eager=True)),
            histories=replace(events, items=of_events, weights=weights),
        )
        together = Cooccurrence(popularity_damping=0.9, neighbors=200, size_damping=1.0).fit(by_kind)
        return {"kinds": kinds} | state_of(matrix_in(together.state))

    def updated_with(self, fits: SharedFits, change: DataChange) -> Self:
        """What kinds go together changes slowly, so an increment only gives new products their kinds."""
        if change.data.increment is None:
            return super().updated_with(fits, change)
        kinds = _with_new_products(self.state["kinds"], fits, self.config.label)
        return self.unfitted().restore(self.state | {"kinds": kinds}, {}, change.data)

    def _prepare(self, data: Dataset) -> None:
        super()._prepare(data)
        self._table = Sparse(*matrix_in(self.state).arrays)

    def compute(self, queries: Queries, candidates: Indices, out: Floats) -> None:
        seeds = strongest_seeds(self.profile(queries).seeds, _SEEDS_FOR_KINDS)
        slots = scratch(self.n_items).slots
        affinity.neighbour_features(seeds, self._table, self.state["kinds"], candidates, slots, out)


def _groups_in(fits: SharedFits, grouping: str) -> Indices:
    """No product has a group once the catalogue has lost the column that a ranker was trained with."""
    none = np.full(fits.data.n_items, -1, np.int32)
    return groupings(fits.catalogue.data).get(grouping, none)


def _with_new_products(groups: Indices, fits: SharedFits, grouping: str) -> Indices:
    """Return the earlier products' `groups`, and for each later one that of an earlier product like it, or -1."""
    if len(groups) == fits.data.n_items:
        return groups
    today = _groups_in(fits, grouping)
    as_before = np.full(today.max() + 2, -1, np.int32)
    as_before[today[: len(groups)]] = groups
    as_before[-1] = -1
    return np.append(groups, as_before[today[len(groups) :]])


def _codes(values: pl.Series) -> Indices:
    return (values.rank("dense").cast(pl.Int32) - 1).fill_null(-1).to_numpy(writable=True)


def _as_one_label(lists: pl.Series) -> pl.Series:
    """The same for the same entries in any order. `list.sort` is thirty times slower on text."""
    joined = lists.cast(pl.List(pl.String)).list.join("|")
    distinct = joined.unique().drop_nulls()
    return joined.replace(
        distinct, pl.Series(["|".join(sorted(each.split("|"))) for each in distinct], dtype=pl.String)
    )


def groupings(data: Dataset) -> dict[str, Indices]:
    """Each item's group, or -1, by name of grouping. The first says what kind of thing a product is."""
    catalogue = data.catalogue
    if catalogue not in _known:
        types, by_column = product_types(data).codes, _groupings(catalogue)
        _known[catalogue] = {"product type": types} | by_column if types.max(initial=-1) > 1 else by_column
    return _known[catalogue]


def _groupings(catalogue: ItemAttributes) -> dict[str, Indices]:
    frame = catalogue.frame
    columns = {}
    if "title" in catalogue:
        titles = frame["title"].cast(pl.String).str.to_lowercase()
        if titles.n_unique() * 2 < len(titles):
            columns["title"] = titles
        else:
            columns["last word of title"] = titles.str.extract(r"(\p{L}{3,})\P{L}*$")
            columns["first word of title"] = titles.str.extract(r"(\p{L}{3,})")
    labels = [field.column for field in fields_of(frame, FeatureSettings()) if field.kind == "labels"]
    makers = [
        name
        for name in frame.columns
        if any(word in name for word in ("brand", "manufacturer", "vendor")) and guess_kind(frame[name])
    ]
    for name in dict.fromkeys([*labels, *makers]):
        values = frame[name]
        columns[name] = _as_one_label(values) if values.dtype == pl.List else values.cast(pl.String)
    found = {
        name: _codes(values) for name, values in columns.items() if 2 < values.n_unique() <= len(values) / 2
    }
    makers = sorted((name for name in makers if name in found), key=lambda name: -found[name].max())[:1]
    preferred = ["title", "last word of title", "category", *makers, *found]
    usable = [name for name in dict.fromkeys(preferred) if name in found]
    chosen = {name: found[name] for name in usable[:_MOST_GROUPINGS]}
    if makers and (kind := next(iter(chosen))) != makers[0]:
        ranges = pl.Series(chosen[kind].astype(np.int64) * len(frame) + found[makers[0]])
        chosen[f"{kind} and {makers[0]}"] = np.where(
            (chosen[kind] < 0) | (found[makers[0]] < 0), -1, _codes(ranges)
        )
    return chosen

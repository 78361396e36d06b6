"""Alternatives to the product that a shopper is looking at."""

from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl
from pydantic import Field, NonNegativeFloat

from endcap.arrays import Array, Floats, Indices, Mask
from endcap.data.change import DataChange
from endcap.data.dataset import Dataset
from endcap.data.events import DAY
from endcap.data.queries import Eligible, Queries, TopK
from endcap.data.ragged import Ragged
from endcap.kernels.rows import group_order
from endcap.models.base import Evidence, Model, State, Why, best_of, distinct
from endcap.models.content import Content
from endcap.models.features.similarity import padded, singly
from endcap.models.fits import updated
from endcap.models.hybrids import Hybrid, Part
from endcap.models.popularity import popularity
from endcap.models.product_types import ProductTypes, product_types
from endcap.models.registry import create
from endcap.models.table import TableModel, table_scores, table_top

_SALES_HALF_LIFE_DAYS = 10.0
_LEADERS = 100  # the bestsellers of a type, and of a family, that are candidates
_NEIGHBOURS = 50  # candidates from each part
_SHORT_LIST = 10  # a filter that leaves fewer candidates than this has every product scored
_LARGEST_PRICE_GAP = 2.0  # in log price; further apart counts the same
_NO_PRICE = 1e-9  # far from every real one
_LOOSE_SPREADS = (0.3, 0.6)  # deviations of log price, between which a type goes from tight to loose
_IN_LOOSE_TYPE = 2  # wording and shoppers count this many times more there
_RESEMBLES = 0.25  # a lower cosine is a shared word or price band, and no more

# A slow seller has so few buyers, while the best of its type has so many times more. It comes after the proven
# products of the family, unless it is new or its type needs it to fill a row.
_FEW_BUYERS, _OUTSOLD_BY = 5, 20
_NEW_FOR_DAYS = 30
_ROW_OF_A_TYPE = 6  # the product and five alternatives


class _Terms(NamedTuple):
    """(rows, candidates)."""

    same_type: Mask
    same_family: Mask
    cosine: Floats
    compared: Floats  # by shoppers, as a share of the product's closest neighbour


class Similar(Hybrid, name="similar"):
    """Alternatives to one product: its own type first, near in price, and proven before unproven.

    Products of the same type come before the rest of the family, and those before all others. Within each, the
    settings weigh sales, price, what the catalogue says, and what the same shoppers chose.
    """

    class Config(Hybrid.Config):
        sales: NonNegativeFloat = 3.0  # for each unit of log(1 + recent buyers)
        price: NonNegativeFloat = 1.0  # against each unit of log price apart
        wording: NonNegativeFloat = 2.0  # for a cosine of 1
        shoppers: NonNegativeFloat = 0.5  # for the closest neighbour in `behaviour`
        content: Part = Field({"name": "content"})
        behaviour: Part = Field({"name": "item-knn"})

    counts_in_sums = True

    def _specs(self) -> dict[str, dict[str, Any]]:
        return {"content": self.config.content, "behaviour": self.config.behaviour}

    def obstacle(self, data: Dataset) -> str | None:
        content, behaviour = map(create, self._specs().values())
        if not isinstance(content, Content) or not isinstance(behaviour, TableModel):
            return (
                "its `content` must be the model 'content', and its `behaviour` a table such as 'item-knn'."
            )
        return content.obstacle(data) or behaviour.obstacle(data)

    def _fit(self, data: Dataset) -> State:
        return super()._fit(data) | _facts(data)

    def updated(self, change: DataChange) -> Self:
        parts = {role: updated(part, change) for role, part in self.parts.items()}
        return self.unfitted().restore(_facts(change.data), parts, change.data)

    def _prepare(self, data: Dataset) -> None:
        content, behaviour = self.parts["content"], self.parts["behaviour"]
        assert isinstance(content, Content) and isinstance(behaviour, TableModel)
        self._content, self._behaviour = content, behaviour
        self._leaders = [
            (self.state[group], Ragged(self.state[f"{group}_offsets"], self.state[f"{group}_leaders"]))
            for group in ("type", "family")
        ]

    def _terms(self, anchors: Indices, candidates: Indices) -> _Terms:
        def same(codes: Indices) -> Mask:
            own = codes[anchors, None]
            return (codes[candidates] == own) & (own >= 0)

        seeds = singly(anchors)
        cosine = np.maximum(self._content.products.similarity(seeds, candidates), 0)
        compared = np.maximum(table_scores(seeds, self._behaviour.table, candidates).total, 0)
        closest = table_top(seeds, self._behaviour.table, 1, self._anything(len(anchors))).scores
        return _Terms(
            same(self.state["type"]),
            same(self.state["family"]),
            cosine,
            (compared / np.maximum(closest, 1e-30)).astype(np.float32, copy=False),
        )

    def _anything(self, rows: int) -> Eligible:
        return Eligible(self.state["listed"], Ragged.empty(rows))

    def score(self, queries: Queries, candidates: Indices) -> Floats:
        config, state, anchors = self.config, self.state, _anchors(queries)
        same_type, same_family, cosine, compared = self._terms(anchors, candidates)
        gap = np.abs(state["log_price"][candidates] - state["log_price"][anchors, None])
        looseness = state["looseness"][anchors, None] * same_type if "looseness" in state else 0
        merit = (
            config.sales * state["log_sales"][candidates]
            + config.price * (_LARGEST_PRICE_GAP - np.minimum(gap, _LARGEST_PRICE_GAP))
            + (1 + _IN_LOOSE_TYPE * looseness) * (config.wording * cosine + config.shoppers * compared)
        )
        proven = ~state["slow"][candidates]
        tier = np.where(same_type, 2 + 2 * proven, same_family * (1 + 2 * proven))
        # Outside the family, sales and price are no reason to offer a product.
        merit = np.where(tier > 0, merit, merit * (cosine + compared))
        is_related = (tier > 0) | (cosine > 0) | (compared > 0)
        is_other = state["twin"][candidates] != state["twin"][anchors, None]
        counts = (
            is_related & is_other & state["listed"][candidates] & (candidates >= 0) & (anchors >= 0)[:, None]
        )
        return np.where(counts, tier + merit / (merit + 10), -np.inf).astype(np.float32)

    def _retrieve(self, queries: Queries, k: int, eligible: Eligible) -> TopK:
        anchors = _anchors(queries)
        seeds = singly(anchors)
        lists = [
            table_top(seeds, part.table, _NEIGHBOURS, eligible).items
            for part in (self._content, self._behaviour)
        ]
        for codes, leaders in self._leaders:
            lists.append(padded(leaders.take(np.where(anchors >= 0, codes[anchors], np.int32(-1))), _LEADERS))
        candidates = distinct(*lists)
        top = best_of(candidates, self.score(queries, candidates), k, eligible)
        starved = (top.items[:, min(k, _SHORT_LIST) - 1] < 0) & (anchors >= 0)
        if starved.any() and np.count_nonzero(eligible.allowed) < self.n_items / 2:
            rows = np.flatnonzero(starved).astype(np.int32)
            top.items[rows], top.scores[rows] = Model._retrieve(
                self, queries.take(rows), k, eligible.take(rows)
            )
        return top

    def explain(self, queries: Queries, candidates: Indices) -> Evidence:
        anchors = _anchors(queries)
        same_type, same_family, cosine, _ = self._terms(anchors, candidates)
        sources = np.where(candidates >= 0, anchors[:, None], np.int32(-1))
        evidence = Evidence.naming(sources, Why.ALSO_LIKED)
        evidence.why[(same_type | same_family | (cosine >= _RESEMBLES)) & (sources >= 0)] = (
            Why.RESEMBLES.value
        )
        return evidence


def _anchors(queries: Queries) -> Indices:
    """The product that each row viewed last, or -1."""
    viewed = queries.viewed
    return np.append(viewed.items, np.int32(-1))[np.where(viewed.lengths > 0, viewed.offsets[1:] - 1, -1)]


def _facts(data: Dataset) -> State:
    types = product_types(data)
    sales, buyers = popularity(data, _SALES_HALF_LIFE_DAYS if data.has_time else None)
    ranked = np.lexsort((-sales, ~data.offered)).astype(np.int32)  # what is on sale first
    prices = data.catalogue.numbers("price")
    twins = _twins(data, ranked)
    state = {
        "type": types.codes,
        "family": types.families,
        "log_sales": np.log1p(sales),
        "log_price": np.log(np.where(prices > 0, prices, np.float32(_NO_PRICE))),
        "looseness": _looseness(types, prices),
        "twin": twins,
        "listed": twins == np.arange(data.n_items),
    }
    ranked = ranked[state["listed"][ranked]]
    members = {group: _members(state[group], ranked) for group in ("type", "family")}
    state["slow"] = _slow_sellers(data, members["type"], buyers)
    for group, rows in members.items():
        leaders = rows.where(_places(rows) < _LEADERS)
        state |= {f"{group}_offsets": leaders.offsets, f"{group}_leaders": leaders.items}
    return state


def _looseness(types: ProductTypes, prices: Floats) -> Floats:
    """From 0 to 1 for each product: how much prices differ in its type, as those of "kit" do and "doormat" do not."""
    if not types.are_from_nouns:
        return np.zeros(len(prices), np.float32)
    products = pl.DataFrame({"type": types.codes, "price": prices}, nan_to_null=True)
    logs = pl.when(pl.col("price") > 0).then(pl.col("price").log())
    spread = products.select(logs.std().over("type")).to_series().fill_null(0).to_numpy()
    return np.interp(spread, _LOOSE_SPREADS, (0, 1)).astype(np.float32)


def _members(codes: Indices, ranked: Indices) -> Ragged:
    """The products of each code, in the order of `ranked`."""
    ranked = ranked[codes[ranked] >= 0]
    offsets, positions = group_order(codes[ranked], int(codes.max(initial=-1)) + 1)
    return Ragged(offsets, ranked[positions])


def _places(rows: Ragged) -> Array:
    return np.arange(len(rows.items)) - rows.offsets[:-1].repeat(rows.lengths)


def _twins(data: Dataset, ranked: Indices) -> Indices:
    """For each product, the first in `ranked` that has its title and its id but for case, as 85123a has 85123A's."""
    products = pl.DataFrame({"id": data.items.ids, "title": data.catalogue.column("title").cast(pl.String)})
    keys = products.with_columns(pl.all().str.to_lowercase())[ranked].with_columns(item=ranked)
    twins = np.empty(data.n_items, np.int32)
    twins[ranked] = keys.select(pl.col("item").first().over("id", "title")).to_series().to_numpy()
    return twins


def _slow_sellers(data: Dataset, by_type: Ragged, buyers: Array) -> Mask:
    items, places = by_type.items, _places(by_type)
    best_of_type = buyers[items[np.arange(len(items)) - places]]
    slow = np.zeros(data.n_items, np.bool_)
    slow[items] = (buyers[items] <= _FEW_BUYERS) & (_OUTSOLD_BY * (buyers[items] + 1) <= best_of_type)
    slow[items[places < _ROW_OF_A_TYPE]] = False
    if data.has_time and "created_at" in data.catalogue:
        age = (data.end - data.catalogue.column("created_at").dt.epoch("s").to_numpy()) / DAY
        slow[age <= _NEW_FOR_DAYS] = False
    return slow

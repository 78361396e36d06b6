"""Another model's answers, worked out at training time: the precomputed and the hybrid way of serving."""

from collections.abc import Callable
from copy import copy
from typing import Any, Self, cast

import numpy as np
from pydantic import Field, PositiveInt

from endcap import compute, progress
from endcap.arrays import Floats, Indices, Mask
from endcap.data.change import DataChange, rows_from
from endcap.data.dataset import Dataset
from endcap.data.events import DAY
from endcap.data.numbering import renumbered
from endcap.data.placements import POLICIES, PlacementKind, Seeds, excluded_items
from endcap.data.queries import Eligible, Queries, TopK
from endcap.data.ragged import Ragged
from endcap.kernels.rows import look_up
from endcap.kernels.stored_lists import FULL_SHARE, BlendedLists, ListArrays, blend_lists, evidence_in
from endcap.models.base import Evidence, Model, State, Why, best_entries
from endcap.models.popularity import Popular, Trending
from endcap.models.registry import create

ABOUT_PRODUCTS = tuple(kind for kind, policy in POLICIES.items() if policy.is_about_products)

Known = dict[str, tuple[ListArrays, Mask]]  # tables by name, and which of their rows must be worked out again

_FIELDS = {"items": np.int32, "shares": np.uint16, "whys": np.uint8, "sources": np.int32}
_TRENDING = 1  # its row of the shared table, after a cold user's list and before the new products
_TOP_UPS = 20  # trending products, and as many new ones
_NEW_DAYS = 30  # for so long, a product counts as new
_STORED_WEIGHT = 0.6  # against the visit's, at most
_TOP_UP_WEIGHT, _LAST_RESORT = (
    0.02,
    1e-5,
)  # what is merely trending must not displace what goes with a product
_ROWS_PER_BLOCK = 256
_ROWS_PER_REPORT = 2**15
_NO_REASON = int(Why.CATALOGUE)


class Stored(Model, name="stored"):
    """A list for each person or, for a placement that is about products, each product.

    A hybrid adds the lists of the products in this visit, and what is trending or new.
    """

    listed = False
    exhaustive = False
    personal = tuple(f"person_{field}" for field in _FIELDS)

    class Config(Model.Config):
        model: dict[str, Any] = Field({"name": "item-knn"})
        kind: PlacementKind = "home"
        hybrid: bool = False
        depth: PositiveInt = 50

    def _fit(self, data: Dataset) -> State:
        return self.of(create(self.config.model).fit(data), data, data.offered).state

    def of(self, model: Model, data: Dataset, allowed: Mask, known: Known | None = None) -> Self:
        """`fit`, with a model that is already fitted, among the `allowed` items, and for the rows not `known`."""
        kind, hybrid = self.config.kind, self.config.hybrid

        def about(items: Indices) -> Queries:
            each = Ragged(np.arange(len(items) + 1), items)
            nobody = np.full(len(items), -1, np.int32)
            return (
                data.queries_for(nobody, cart=each)
                if POLICIES[kind].seeds is Seeds.CART
                else data.queries_for(nobody, each)
            )

        def table(name: str, rows: int, ask: Callable[[Indices], Queries]) -> ListArrays:
            arrays, stale = (known or {}).get(name) or (
                _blank(rows, self.config.depth),
                np.ones(rows, np.bool_),
            )
            self._answer(model, data, allowed, np.flatnonzero(stale).astype(np.int32), ask, arrays)
            return arrays

        named = 0 if kind in (*ABOUT_PRODUCTS, "trending") else len(data.users) + len(data.visitors)
        shared = table("shared", 1, lambda rows: data.queries_for(rows - 1))
        if hybrid:
            trending = _top_up(Trending().fit(data).order, Why.TRENDING, self.config.depth)
            shared = _stacked(shared, trending, _top_up(_newest(data), Why.NEW, self.config.depth))
        tables = {
            "person": table("person", named, data.queries_for),
            "item": table("item", data.n_items if hybrid or kind in ABOUT_PRODUCTS else 0, about),
            "shared": shared,
        }
        state: dict[str, Any] = {
            f"{name}_{field}": array
            for name, arrays in tables.items()
            for field, array in zip(_FIELDS, arrays, strict=True)
        }
        return self.restore(state, {}, data)

    def personal_lists(self) -> Known:
        """A hybrid and a precomputed placement of one model store the same list for each person."""
        return {"person": (self.by_person, np.zeros(len(self.by_person[0]), np.bool_))}

    def carried(self, change: DataChange) -> Known:
        """Its lists under the new indices. Those of people and products with new events are stale."""
        known: Known = {}
        for name, origins, stale in (
            ("person", change.person_origins, change.active),
            ("item", change.origins, change.touched | change.rewritten),
        ):
            if len((table := self._table(name))[0]):
                items, shares, whys, sources = (rows_from(each, origins, 0) for each in table)
                moved = renumbered(items, change.places)
                stale = stale | ((moved < 0) & (items >= 0)).any(axis=1)
                known[name] = (moved, shares, whys, renumbered(sources, change.places)), stale
        return known

    def _answer(
        self,
        model: Model,
        data: Dataset,
        allowed: Mask,
        wanted: Indices,
        ask: Callable[[Indices], Queries],
        table: ListArrays,
    ) -> None:
        (items, shares, whys, sources), rows = table, len(wanted)

        def block(start: int) -> None:
            span = wanted[start : start + _ROWS_PER_BLOCK]
            asked = ask(span)
            eligible = Eligible(allowed, excluded_items(self.config.kind, asked, data))
            top = model.retrieve(asked, self.config.depth, eligible)
            items[span], shares[span] = top.items, _shares(top, asked.viewed)
            whys[span], sources[span] = model.explain(asked, top.items)

        for done in range(0, rows, _ROWS_PER_REPORT):
            progress.report(f"Storing lists for {self.config.kind}: {done:,} of {rows:,}")
            compute.run(block, range(done, min(done + _ROWS_PER_REPORT, rows), _ROWS_PER_BLOCK))

    def _prepare(self, data: Dataset) -> None:
        self.by_person, self.by_item, self._shared = (
            self._table(name) for name in ("person", "item", "shared")
        )
        self._trained = data.histories.offsets
        self._weights = (
            (0.0, _LAST_RESORT) if self.config.kind in ABOUT_PRODUCTS else (_STORED_WEIGHT, _TOP_UP_WEIGHT)
        )

    def _table(self, name: str) -> ListArrays:
        return cast(ListArrays, tuple(self.state[f"{name}_{field}"] for field in _FIELDS))

    def with_trending(self, trending: Indices) -> Self:
        """A copy that is topped up with what is trending now, in place of what was at training."""
        live = copy(self)
        if self.config.hybrid:
            live._shared = _stacked(self._shared)
            now = _top_up(trending[trending < self.n_items], Why.TRENDING, self.config.depth)
            for field in range(len(_FIELDS)):
                live._shared[field][_TRENDING] = now[field][0]
        return live

    def _blend(self, queries: Queries) -> BlendedLists:
        if (blend := queries.memo.get(self)) is None:
            history, tables = queries.history, (self.by_person, self.by_item, self._shared)
            events = history.offsets, history.items, history.weights
            blend = blend_lists(queries.users, *events, self._trained, *tables, *self._weights)
            queries.memo[self] = blend
        return blend

    def score(self, queries: Queries, candidates: Indices) -> Floats:
        offsets, items, scores, _, _ = self._blend(queries)
        return look_up(offsets, items, scores, np.ascontiguousarray(candidates), -np.inf)

    def _retrieve(self, queries: Queries, k: int, eligible: Eligible) -> TopK:
        offsets, items, scores, _, _ = self._blend(queries)
        return best_entries(offsets, items, scores, k, eligible)

    def explain(self, queries: Queries, candidates: Indices) -> Evidence:
        return Evidence(*evidence_in(self._blend(queries), np.ascontiguousarray(candidates), _NO_REASON))

    def for_people(self, state: State, origins: Indices, named: int) -> State:
        if self.config.kind in (*ABOUT_PRODUCTS, "trending"):
            return {}
        items = rows_from(state["person_items"], origins[:named], -1)
        return super().for_people(state, origins[:named], named) | {"person_items": items}


def _blank(rows: int, depth: int) -> ListArrays:
    arrays = (np.full((rows, depth), -1 if kind is np.int32 else 0, kind) for kind in _FIELDS.values())
    return cast(ListArrays, tuple(arrays))


def _stacked(*tables: ListArrays) -> ListArrays:
    return cast(ListArrays, tuple(np.concatenate(arrays) for arrays in zip(*tables, strict=True)))


def _shares(top: TopK, viewed: Ragged) -> Floats:
    """Models score on scales of their own. Each list is put on (0, 1], so that lists can be added.

    A viewed product may dwarf the rest of its own list, so it does not set the scale.
    """
    listed = top.items >= 0
    scores = np.where(listed, top.scores, 0).astype(np.float64)
    scores -= scores.min(axis=1, keepdims=True).clip(max=0)
    others = np.where(top.items == viewed.items[:, None], 0, scores) if len(viewed.items) else scores
    best = others.max(axis=1, keepdims=True).clip(1e-30)
    return np.where(listed, (scores / best * FULL_SHARE).clip(1, FULL_SHARE), 0)


def _top_up(order: Indices, why: Why, depth: int) -> ListArrays:
    table = items, shares, whys, _ = _blank(1, depth)
    count = min(len(order), _TOP_UPS, depth)
    items[0, :count], shares[0, :count], whys[0] = order[:count], FULL_SHARE / (1 + np.arange(count) / 4), why
    return table


def _newest(data: Dataset) -> Indices:
    """New products on sale, the best selling first."""
    order = Popular().fit(data).order
    if not data.has_time or "created_at" not in data.catalogue:
        return order[:0]
    age = (data.end - data.catalogue.column("created_at").dt.epoch("s").to_numpy()) / DAY
    return order[((age <= _NEW_DAYS) & data.offered)[order]]

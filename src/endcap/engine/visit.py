"""What a shopper is after in this visit, and the share of a personal list that follows it.

This is a prior, which needs no views to learn from: whoever has just viewed, carted or searched for a kind
of thing is shown more of it, beside their usual tastes. It stands aside for a model that has learned the same.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import accumulate, islice
from typing import NamedTuple

import numpy as np

from endcap.arrays import Indices
from endcap.data.events import Kind
from endcap.data.queries import CURRENT_BASKET, Eligible, Queries, TopK, Visit
from endcap.data.ragged import Ragged
from endcap.kernels.visit import DEPTH, steer
from endcap.merchandising.controls import BaseRequest
from endcap.merchandising.reranking.diversity import TypeTables
from endcap.merchandising.shelf import Shelf
from endcap.models.base import Model, Why
from endcap.models.fixed_order import FixedOrder

_WEIGHTS = {"view": 1.0, "click": 1.0, "wishlist": 1.5, "cart": 1.5, "search": 2.0}
_PICKS = ("pick", "pick_category")  # a new visitor's answers, which name their own reason
_WEIGHTS |= dict.fromkeys(_PICKS, 1.5)
_HALF_LIFE_SECONDS = 20 * 60
_LONGEST_VISIT_SECONDS = 6 * _HALF_LIFE_SECONDS
_STEP_DECAY = 0.8  # for each action that came later
_MOST_ACTIONS = 12
_MOST_INTERESTS = 4
# The visit's share of a list grows with its weight toward the first, and is half of that at the second.
# So one view takes two places in ten, a search three, and three views four.
_LARGEST_SHARE, _HALF_WEIGHT = 0.6, 1.5
_ALONE_FACTOR = 3  # a search weighs this much more where nothing else is known, so its best match leads
_CANDIDATES = 200  # of a type, and again of its family; enough to find some that the rules allow
_KIND_NAMES = {int(kind): kind.name.lower() for kind in Kind}


class Action(NamedTuple):
    """Something done in this visit."""

    kind: str
    item: int = -1
    query: str | None = None
    age: float = 0.0  # seconds


@dataclass(slots=True, eq=False)
class Interest:
    """A kind of product that the visit is about, or a search."""

    weight: float
    seed: int  # the latest product that showed it, or -1 for a search
    query: str | None = None
    was_picked: bool = False

    def why(self, item: int, types: Indices) -> Why:
        """Return the evidence for a product that it moved. Only one of the same type is called similar."""
        if self.seed < 0:
            return Why.MATCHES
        is_alike = types[item] == types[self.seed] >= 0
        return Why.RESEMBLES if is_alike and not self.was_picked else Why.ALSO_LIKED


@dataclass(slots=True, eq=False)
class Intent:
    """One visit's interests, and then the products that each moved up the ranking."""

    interests: list[Interest]
    seeds: list[int]
    moved: dict[int, Interest] = field(default_factory=dict)


def actions_of(request: BaseRequest, shelf: Shelf) -> Iterator[Action]:
    """Yield what a request says of its visit, the latest first."""
    if request.text:
        yield Action("search", query=request.text)
    for name in reversed(request.viewed):
        yield Action("view", shelf.find(name))
    for name in reversed(request.cart):
        yield Action("cart", shelf.find(name))
    now = request.moment() if request.events else 0.0
    for event in reversed(request.events):
        if event.time is None and event.basket is not None:
            continue
        age = 0.0 if event.time is None else max(now - event.time, 0.0)
        if age > _LONGEST_VISIT_SECONDS:
            return
        yield Action(event.kind, shelf.find(event.item), event.query, age)


def backtest_actions(queries: Queries, row: int) -> Iterator[Action]:
    """Yield the same for a backtest's query, which has no request."""
    history = queries.history
    for at in reversed(range(*history.offsets[row : row + 2])):
        if history.baskets[at] != CURRENT_BASKET:
            return
        yield Action(_KIND_NAMES.get(int(history.kinds[at]), ""), int(history.items[at]))


@dataclass(frozen=True, eq=False)
class VisitPrior:
    """Steers one placement's rankings by the visit."""

    shelf: Shelf
    model: Model  # the placement's
    search: Model | None

    def intent(self, actions: Iterable[Action], tables: TypeTables) -> Intent | None:
        """Gather a visit's actions, latest first, into its interests. None if it has none."""
        interests: dict[int | str, Interest] = {}
        seeds: list[int] = []
        satisfied: set[int] = set()
        recency, follows_products = 1.0, not self.model.follows_visit
        for kind, item, query, age in islice(actions, _MOST_ACTIONS):
            key: int | str
            if kind == "impression":
                continue
            if kind == "search" and query and self.search:
                key, item = query, -1
            elif item >= 0 and follows_products and item not in seeds:
                # Only its latest action counts, so a dismissal or a removal undoes the rest.
                seeds.append(item)
                key = int(tables.types[item]) if tables.types[item] >= 0 else -1 - item
                if kind == "purchase":
                    satisfied.add(key)
                if kind not in _WEIGHTS or key in satisfied:
                    continue
            else:
                continue
            weight = _WEIGHTS[kind] * recency * 0.5 ** (age / _HALF_LIFE_SECONDS)
            interest = Interest(0.0, item, query if item < 0 else None, was_picked=kind in _PICKS)
            interests.setdefault(key, interest).weight += weight
            recency *= _STEP_DECAY
        if not interests:
            return None
        strongest = sorted(interests.values(), key=lambda each: -each.weight)[:_MOST_INTERESTS]
        return Intent(strongest, seeds)

    def steer(
        self, intent: Intent, top: TopK, row: int, queries: Queries, eligible: Eligible, tables: TypeTables
    ) -> None:
        """Move the visit's products up one row of a ranking, in place, and note them in `intent.moved`."""
        items, history = top.items[row], queries.history
        baskets = history.baskets[history.offsets[row] : history.offsets[row + 1]]
        has_history = queries.users[row] >= 0 and bool((baskets[:1] != CURRENT_BASKET).any())
        found = [(each, self._candidates(each, tables, has_history)) for each in intent.interests]
        found = [(interest, candidates) for interest, candidates in found if len(candidates)]
        if not found:
            return
        total = sum(interest.weight for interest, _ in found)
        if not len(baskets):
            total *= _ALONE_FACTOR
        moved_by = steer(
            items,
            top.scores[row],
            _LARGEST_SHARE * total / (total + _HALF_WEIGHT),
            np.array([interest.weight for interest, _ in found], np.float32),
            np.array([tables.types[each.seed] if each.seed >= 0 else -1 for each, _ in found], np.int32),
            np.array([0, *accumulate(len(candidates) for _, candidates in found)], np.int64),
            np.concatenate([candidates for _, candidates in found]),
            np.array(intent.seeds, np.int32),
            tables.types,
            eligible.allowed,
            eligible.excluded[row],
        )
        for item, at in zip(items[:DEPTH].tolist(), moved_by[:DEPTH].tolist(), strict=True):
            if at >= 0:
                intent.moved[item] = found[at][0]

    def _candidates(self, interest: Interest, tables: TypeTables, has_history: bool) -> Indices:
        if interest.query is not None and self.search is not None:
            return self._best_for(self.search, text=interest.query)
        seed = interest.seed
        if (family := tables.families[seed]) >= 0:
            kin = tables.by_family[family][:_CANDIDATES]
            kind = tables.types[seed]
            return np.concatenate([tables.by_type[kind][:_CANDIDATES], kin]) if kind >= 0 else kin
        # The catalogue says nothing of it, so the model is asked what it would show for this product alone.
        # Without an earlier history, that is what the model has just been asked.
        if has_history and seed < self.shelf.data.n_items and not isinstance(self.model, FixedOrder):
            return self._best_for(self.model, viewed=(self.shelf.ids[seed],))
        return np.empty(0, np.int32)

    def _best_for(self, model: Model, *, text: str | None = None, viewed: tuple[str, ...] = ()) -> Indices:
        shelf, data = self.shelf, self.shelf.data

        def make() -> Indices:
            on_sale = Eligible(shelf.offered[: data.n_items], Ragged.empty(1))
            (items,) = model.retrieve(data.queries([Visit(viewed=viewed, text=text)]), DEPTH, on_sale).items
            return items[items >= 0]

        return shelf.cached((model, text, viewed), ("available",), make)

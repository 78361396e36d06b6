"""One placement's rules: what each request may be shown, and the layout of its list."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import reduce
from time import time
from typing import NamedTuple

import numpy as np
import polars as pl

from endcap.arrays import Indices, Mask
from endcap.catalogue.shelf import Shelf
from endcap.catalogue.variants import Variants
from endcap.data.events import CLICK, PICK_CATEGORY, VIEW
from endcap.data.placements import POLICIES
from endcap.data.queries import Queries
from endcap.errors import ConfigError
from endcap.kernels.arranging import bits_chosen
from endcap.merchandising.bound_rules import BoundRule, condition_on
from endcap.merchandising.conditions.evaluation import Condition, Values
from endcap.merchandising.controls import BaseRequest, RequestValues
from endcap.merchandising.reranking.diversity import traits_of
from endcap.merchandising.reranking.layouts import STRENGTHS, Explore, InForce, SlotPlan, SlotPlanner
from endcap.merchandising.sensitive import Sensitive, SensitiveProducts
from endcap.merchandising.settings import PUBLIC, Diversity, Merchandising

States = tuple[Values | None, ...]  # of the rules that are not constant

_GATES = ("block", "filter")
_GLANCES = np.isin(np.arange(256), (VIEW, CLICK, PICK_CATEGORY))


class Restrictions(NamedTuple):
    """All that decides which products a request may be shown, its own history apart."""

    gates: States
    closed_topics: int
    filters: tuple[tuple[Condition, Values], ...] = ()
    brands: tuple[str, ...] = ()
    categories: tuple[str, ...] = ()


class RuleContext(NamedTuple):
    """Requests in the same situation share their masks, and one call to the model."""

    limits: Restrictions
    slots: States
    boosts: States
    shown: int  # on earlier pages
    explore: Explore


class ProductTables(NamedTuple):
    """What every request needs to know of the products."""

    sensitive: SensitiveProducts
    variants: Variants
    traits: Indices
    bestsellers: Indices  # then the products added since training


class _RuleStage:
    """Rules that act at one stage."""

    def __init__(self, rules: Iterable[BoundRule]) -> None:
        self._rules = list(rules)
        self.varying = [bound for bound in self._rules if not bound.is_constant]
        self.reads = {name for bound in self._rules for name in bound.reads}

    def states(self, facts: RequestValues, now: float) -> States:
        return tuple([bound.state(facts, now) for bound in self.varying]) if self.varying else ()

    def in_force(self, states: States) -> InForce:
        varying = iter(states)
        found = [(bound, () if bound.is_constant else next(varying)) for bound in self._rules]
        return [(bound, values) for bound, values in found if values is not None]


class Merchandiser:
    def __init__(
        self,
        kind: str,
        shelf: Shelf,
        rules: Sequence[BoundRule],
        bestsellers: Indices,
        diversity: Diversity,
        sensitive: Sensitive,
        settings: Merchandising,
    ) -> None:
        self.kind, self.shelf, self.diversity, self.settings = kind, shelf, diversity, settings
        self._sensitive, self._bestsellers = sensitive, bestsellers
        self._gates = _RuleStage(bound for bound in rules if bound.action in _GATES)
        self._boosts = _RuleStage(bound for bound in rules if bound.action in STRENGTHS)
        self._slots = _RuleStage(bound for bound in rules if bound.action not in (*_GATES, *STRENGTHS))
        self._varies = not all(bound.is_constant for bound in rules)
        self._gates_read = {"available", "title", "category", "brand", *self._gates.reads}
        self._slots_read = {"price_tier", *self._slots.reads}
        self._layouts_read = self._slots_read | self._boosts.reads
        self._products: tuple[int, ProductTables] | None = None

    @property
    def products(self) -> ProductTables:
        shelf = self.shelf
        if self._products is None or self._products[0] != shelf.version:
            added = np.arange(shelf.data.n_items, len(shelf), dtype=np.int32)
            order = np.concatenate([self._bestsellers, added]) if len(added) else self._bestsellers
            goods = ProductTables(
                SensitiveProducts.on(shelf, self._sensitive),
                Variants.on(shelf),
                shelf.described(traits_of),
                order,
            )
            self._products = shelf.version, goods
        return self._products[1]

    def situations(
        self,
        queries: Queries,
        asks: Sequence[BaseRequest] | None,
        shown: Sequence[int] | None,
        now: float | None,
    ) -> list[RuleContext]:
        found = []
        for row, closed in enumerate(self._closed_topics(queries)):
            ask, before = asks[row] if asks else None, shown[row] if shown else 0
            narrows = ask and (
                ask.filter or ask.shop_filters or ask.dismissed_brands or ask.dismissed_categories
            )
            if not (self._varies or narrows or before or closed or (ask and ask.explore)):
                found.append(_PLAIN)
                continue
            facts = RequestValues(self.shelf, queries, row, self.kind, ask)
            now = time() if now is None else now
            moment = now if ask is None or ask.now is None else ask.now
            limits = Restrictions(self._gates.states(facts, moment), closed)
            if ask and narrows:
                limits = self._narrowed(limits, ask, facts)
            explore = (
                tuple((at, _listed(names)) for at, names in ask.explore.items())
                if ask and ask.explore
                else ()
            )
            ordering = self._slots.states(facts, moment), self._boosts.states(facts, moment)
            found.append(RuleContext(limits, *ordering, before, explore))
        return found

    def allowed(self, limits: Restrictions, on_sale: Mask | None = None) -> Mask:
        """`on_sale` replaces what the shelf offers."""
        if on_sale is not None:
            return reduce(np.logical_and, (passing for _, _, passing in self.gates(limits)), on_sale)

        def make() -> Mask:
            # What all requests share is joined once, and only the rest for each.
            shared = Restrictions((None,) * len(limits.gates), limits.closed_topics)
            if limits == shared:
                return self.allowed(limits, self.shelf.offered)
            own = (passing for _, _, passing in self.gates(limits, only_own=True))
            return reduce(np.logical_and, own, self.allowed(shared))

        reads = self._gates_read
        for condition, _ in limits.filters:
            reads = reads | condition.reads
        return self.shelf.cached((self, limits), reads, make)

    def allowed_for_anyone(self) -> Mask:
        """What passes the rules that hold whoever asks, and whenever."""
        return self.allowed(Restrictions((None,) * len(self._gates.varying), 0))

    def gates(self, limits: Restrictions, only_own: bool = False) -> Iterator[tuple[str, str, Mask]]:
        """The stage and name of each test that a product must pass, and who passes it."""
        shelf = self.shelf
        for bound, values in self._gates.in_force(limits.gates):
            if not (only_own and bound.is_constant):
                mask = bound.mask(values)
                yield bound.action, bound.name, mask if bound.action == "filter" else ~mask
        for condition, values in limits.filters:
            yield "request_filter", condition.expression.text, condition.mask(shelf, values)
        for column, names in (("brand", limits.brands), ("category", limits.categories)):
            if names:
                yield "dismissed", column, ~shelf.texts(column).where(_named_or_under(names))
        if limits.closed_topics and not only_own:
            yield "sensitive", "", self.products.sensitive.bits & limits.closed_topics == 0

    def layout(self, situation: RuleContext, n: int) -> SlotPlan:
        shelf, (_, slots, boosts, shown, explore) = self.shelf, situation

        def plan() -> SlotPlan:
            planner = SlotPlanner(shelf, self.products.bestsellers, n, shown, POLICIES[self.kind].pads)
            share = self.settings.sponsored_share
            return planner.plan(self._slots.in_force(slots), self.diversity, share, dict(explore))

        def make() -> SlotPlan:
            planned = shelf.cached((self, "plan", n, slots, shown, *dict(explore)), self._slots_read, plan)
            return planned.completed(shelf, self._boosts.in_force(boosts), explore)

        return make() if explore else shelf.cached((self, n, slots, boosts, shown), self._layouts_read, make)

    def _closed_topics(self, queries: Queries) -> list[int]:
        """A search says what it wants, and buying again offers only what was chosen."""
        guarded = self.products.sensitive
        if not guarded.present or not POLICIES[self.kind].pads:
            return [0] * len(queries.users)
        history = queries.history
        chosen = bits_chosen(
            history.offsets, history.items, history.kinds, history.weights, _GLANCES, guarded.bits
        )
        if self.kind == "similar":
            chosen[queries.viewed.rows] |= guarded.bits[queries.viewed.items]
        return [guarded.present & ~bits for bits in chosen.tolist()]

    def _narrowed(self, limits: Restrictions, ask: BaseRequest, facts: RequestValues) -> Restrictions:
        brands, categories = (
            tuple(sorted({str(name).strip().lower() for name in _listed(names)}))
            for names in (ask.dismissed_brands, ask.dismissed_categories)
        )
        conditions = [(self._condition(text, ()), facts) for text in ask.shop_filters]
        if ask.filter and not str(ask.filter).isspace():
            asked = self._condition(ask.filter, tuple(ask.attributes or ()) if ask.trusted else None)
            conditions.append((asked, facts if ask.trusted else replace(facts, for_browser=True)))
        filters, closed = tuple([(each, known.of(each)) for each, known in conditions]), limits.closed_topics
        for condition, values in filters if closed else ():
            closed &= ~self._topics_asked_for(condition, values)
        return Restrictions(limits.gates, closed, filters, brands, categories)

    def _topics_asked_for(self, condition: Condition, values: Values) -> int:
        """Asking for the wine aisle is choosing it."""
        shelf, reads = self.shelf, {"title", "category", *condition.reads}
        return shelf.cached(
            (condition, values, "topics"),
            reads,
            lambda: self.products.sensitive.mostly(condition.mask(shelf, values)),
        )

    def _condition(self, text: object, of_users: tuple[str, ...] | None) -> Condition:
        """`of_users` has the customer's attributes that came with the request; None means a browser."""
        if not isinstance(text, str):
            raise ConfigError(f'A filter is text, such as "price < 20", not {type(text).__name__}.')

        def make() -> Condition:
            public = {*PUBLIC, *self.settings.public}
            names = [name for name in self.shelf.names if of_users is not None or name in public]
            return condition_on(self.shelf, text, names, of_users)

        return self.shelf.cached((self, text, of_users), (), make)


_PLAIN = RuleContext(Restrictions((), 0), (), (), 0, ())


def _listed(names: Sequence[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names or ())


def _named_or_under(names: tuple[str, ...]) -> Callable[[pl.Series], pl.Series]:
    """Dismissing "Kitchen" dismisses "Kitchen > Mugs"."""

    def test(known: pl.Series) -> pl.Series:
        found = known.is_in(names)
        for name in names if known.str.contains(">", literal=True).any() else ():
            found |= known.str.starts_with(f"{name} >") | known.str.starts_with(f"{name}>")
        return found

    return test

"""One placement's rules: what each request may be shown, and the plan of its slots."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, reduce
from time import time
from typing import NamedTuple

import numpy as np

from endcap.arrays import Indices, Mask
from endcap.catalogue.columns import Texts
from endcap.catalogue.offers import Availability
from endcap.data.events import CLICK, PICK_CATEGORY, VIEW
from endcap.data.placements import Policy, Seeds
from endcap.data.queries import Queries
from endcap.errors import ConfigError, did_you_mean
from endcap.kernels.arranging import bits_chosen
from endcap.merchandising.bound_rules import BoundRule, condition_on
from endcap.merchandising.conditions.evaluation import Condition, Values
from endcap.merchandising.conditions.parsing import spelling
from endcap.merchandising.controls import BaseRequest, RequestValues
from endcap.merchandising.reranking.diversity import TypeTables
from endcap.merchandising.reranking.slots import STRENGTHS, Explore, RulesInForce, SlotPlan, SlotPlanner
from endcap.merchandising.sensitive import Sensitive, SensitiveProducts
from endcap.merchandising.settings import PUBLIC, Diversity, Merchandising
from endcap.merchandising.shelf import Shelf

RuleStates = tuple[Values | None, ...]  # `BoundRule.state` of each rule that is not constant

_UNSIGNED = "A browser's filter on what a customer has done needs `user_id`, with its signed `user_token`."
_MOST_NAMED = 30  # columns, in a message
GATES = ("block", "filter")
_IS_GLANCE = np.isin(np.arange(256), (VIEW, CLICK, PICK_CATEGORY))  # by kind of event; it opens no topic


class Restrictions(NamedTuple):
    """All that decides which products a request may be shown, its own history apart."""

    gates: RuleStates
    closed_topics: int  # a bit for each
    filters: tuple[tuple[Condition, Values], ...] = ()
    brands: tuple[str, ...] = ()  # dismissed, like the next
    categories: tuple[str, ...] = ()
    held_out: bool = False
    items: tuple[int, ...] | None = None  # the only ones that the request allows
    group_by: str | None = None


class RuleContext(NamedTuple):
    """All that the rules read of a request. Those with equal contexts share masks, and one call to the model."""

    restrictions: Restrictions
    slots: RuleStates = ()
    boosts: RuleStates = ()
    offset: int = 0  # the slots of earlier pages
    explore: Explore = ()
    curated: tuple[int, ...] = ()  # the shop's own choice of products for this one


@lru_cache(256)
def _without_topics(closed: int) -> RuleContext:
    """The context of most requests, in which nothing but sensitive topics differs."""
    return RuleContext(Restrictions((), closed))


class Gate(NamedTuple):
    """A test that a product must pass."""

    stage: str
    name: str
    passing: Mask


class ProductTables(NamedTuple):
    """What every request needs to know of the products."""

    sensitive: SensitiveProducts
    types: TypeTables
    bestsellers: Indices  # then the products added since training


class _RuleStage:
    """Rules that act at one stage."""

    def __init__(self, rules: Iterable[BoundRule]) -> None:
        self._rules = list(rules)
        self.varying = [bound for bound in self._rules if not bound.is_constant]
        self.reads = {name for bound in self._rules for name in bound.reads}

    def states(self, given: RequestValues, now: float) -> RuleStates:
        return tuple([bound.state(given, now) for bound in self.varying]) if self.varying else ()

    def in_force(self, states: RuleStates) -> RulesInForce:
        varying = iter(states)
        found = [(bound, () if bound.is_constant else next(varying)) for bound in self._rules]
        return [(bound, values) for bound, values in found if values is not None]


class Merchandiser:
    """Applies one placement's rules. Masks and plans are cached until a column that they read changes."""

    def __init__(
        self,
        policy: Policy,
        shelf: Shelf,
        rules: Sequence[BoundRule],
        *,
        bestsellers: Indices,
        diversity: Diversity,
        sensitive: Sensitive,
        settings: Merchandising,
        curated: Mapping[str, Sequence[str]] | None = None,
    ) -> None:
        self._curated = curated
        self.policy, self.shelf, self.diversity, self.settings = policy, shelf, diversity, settings
        self._sensitive, self._bestsellers = sensitive, bestsellers
        self._public = {*PUBLIC, *settings.public}
        self._gates = _RuleStage(bound for bound in rules if bound.action in GATES)
        self._boosts = _RuleStage(bound for bound in rules if bound.action in STRENGTHS)
        self._slots = _RuleStage(bound for bound in rules if bound.action not in (*GATES, *STRENGTHS))
        self.has_slot_rules = any(bound.rule.fixed_positions for bound in rules)
        self._blocks = any(bound.action == "block" for bound in rules)
        self._varies = bool(curated) or not all(bound.is_constant for bound in rules)
        self._gates_read = {"available", "title", "category", "brand", *self._gates.reads}
        self._slots_read = {"price_tier", *self._slots.reads}
        self._plans_read = self._slots_read | self._boosts.reads

    @property
    def products(self) -> ProductTables:
        return self.shelf.cached(self, ("title", "category"), self._product_tables)

    def _product_tables(self) -> ProductTables:
        shelf = self.shelf
        added = np.arange(shelf.data.n_items, len(shelf), dtype=np.int32)
        bestsellers = np.concatenate([self._bestsellers, added]) if len(added) else self._bestsellers
        return ProductTables(
            sensitive=SensitiveProducts.on(shelf, self._sensitive),
            types=shelf.cached((self, TypeTables), (), lambda: TypeTables(shelf, bestsellers)),
            bestsellers=bestsellers,
        )

    @property
    def on_sale(self) -> Mask:
        """What the catalogue lets this placement show. Some products are found by a search alone."""
        assortment = self.shelf.assortment
        return assortment.searchable if self.policy.seeds is Seeds.QUERY else assortment.offered

    def contexts(
        self,
        queries: Queries,
        requests: Sequence[BaseRequest] | None = None,
        offsets: Sequence[int] | None = None,
        now: float | None = None,
    ) -> list[RuleContext]:
        """Return what the rules read of each row. A backtest has queries and no requests."""
        contexts = []
        for row, closed in enumerate(self._closed_topics(queries)):
            request, offset = requests[row] if requests else None, offsets[row] if offsets else 0
            if not (self._varies or offset or (request and (request.narrows or request.explore))):
                contexts.append(_without_topics(closed))
                continue
            given = RequestValues(self.shelf, queries, row, self.policy, request)
            now = time() if now is None else now
            moment = now if request is None or request.now is None else request.now
            restrictions = Restrictions(self._gates.states(given, moment), closed)
            if request and request.narrows:
                restrictions = self._narrowed(restrictions, request, given)
            explored = request.explore.items() if request and request.explore else ()
            contexts.append(
                RuleContext(
                    restrictions,
                    slots=self._slots.states(given, moment),
                    boosts=self._boosts.states(given, moment),
                    offset=offset,
                    explore=tuple((position, _listed(names)) for position, names in explored),
                    curated=self._curated_for(request) if request and self._curated else (),
                )
            )
        return contexts

    def allowed(self, restrictions: Restrictions, on_sale: Mask | None = None) -> Mask:
        """Return the products that pass every gate. `on_sale` replaces what the catalogue offers."""
        if on_sale is not None:
            return reduce(np.logical_and, (gate.passing for gate in self.gates(restrictions)), on_sale)

        def make() -> Mask:
            # What all requests share is joined once, and only the rest for each.
            shared = Restrictions((None,) * len(restrictions.gates), restrictions.closed_topics)
            if restrictions == shared:
                return self.allowed(restrictions, self.on_sale)
            own = (gate.passing for gate in self.gates(restrictions, only_own=True))
            return reduce(np.logical_and, own, self.allowed(shared))

        reads = self._gates_read | {restrictions.group_by} if restrictions.group_by else self._gates_read
        for condition, _ in restrictions.filters:
            reads = reads | condition.reads
        return self.shelf.cached((self, restrictions), reads, make)

    def allowed_for_anyone(self) -> Mask:
        """Return what passes the rules that hold whoever asks, and whenever."""
        return self.allowed(self.restrictions_of_anyone())

    def restrictions_of_anyone(self) -> Restrictions:
        """Return those that hold whoever asks, and whenever."""
        return Restrictions((None,) * len(self._gates.varying), 0)

    def gates(self, restrictions: Restrictions, only_own: bool = False) -> Iterator[Gate]:
        """Yield each test that a product must pass; with `only_own`, just those that differ by request."""
        shelf = self.shelf
        if restrictions.held_out:
            yield Gate("hold_out", "", np.zeros(len(shelf), np.bool_))
        for bound, values in self._gates.in_force(restrictions.gates):
            if not (only_own and bound.is_constant):
                mask = bound.mask(values)
                yield Gate(bound.action, bound.name, mask if bound.action == "filter" else ~mask)
        for condition, values in restrictions.filters:
            yield Gate("request_filter", condition.expression.text, condition.mask(shelf, values))
        if restrictions.items is not None:
            yield Gate("request_items", "", self._marked(restrictions.items))
        if restrictions.group_by:
            yield Gate("group_by", restrictions.group_by, shelf.texts(restrictions.group_by).codes >= 0)
        if not self.policy.is_listing:
            yield from self.personal_gates(restrictions, only_own)

    def personal_gates(self, restrictions: Restrictions, only_own: bool = False) -> Iterator[Gate]:
        """Yield the tests of dismissed brands and categories, and of sensitive topics. A listing is spared them."""
        for column, names in (("brand", restrictions.brands), ("category", restrictions.categories)):
            if names:
                yield Gate("dismissed", column, ~_dismissed(self.shelf, column, names))
        if restrictions.closed_topics and not only_own:
            yield Gate("sensitive", "", self.products.sensitive.bits & restrictions.closed_topics == 0)

    def visible_columns(self, trusted: bool) -> list[str]:
        """Return the product columns that a caller may read."""
        return [name for name in self.shelf.names if trusted or name in self._public]

    def column_named(self, name: str, trusted: bool, option: str) -> str:
        """Return the column that a request's `option` names. To a browser, a private one does not exist."""
        known = {spelling(each): each for each in self.visible_columns(trusted)}
        if not isinstance(name, str) or spelling(name) not in known:
            hint = did_you_mean(str(name), known) or f" There are: {', '.join(list(known)[:_MOST_NAMED])}."
            hint += "" if trusted else " The shop can open more to browsers with `merchandising.public`."
            raise ConfigError(f"`{option}`: There is no product attribute {name!r}.{hint}")
        return known[spelling(name)]

    def variant_tests(self, restrictions: Restrictions) -> list[Mask]:
        """Return, for each filter in force that tells a product's variants apart, the variants that meet it."""
        conditions = list(restrictions.filters)
        for bound, values in self._gates.in_force(restrictions.gates):
            if bound.action == "filter" and bound.where:
                conditions.append((bound.where, values))
        masks = (condition.variant_mask(self.shelf, values) for condition, values in conditions)
        return [mask for mask in masks if mask is not None]

    def nameable(self, restrictions: Restrictions) -> Mask:
        """Return the products that a reason or a title may name: shoppers can see them, and no rule blocks them."""
        # A block that reads the request, such as `brand = anchor.brand`, narrows one list and hides nothing.
        in_force = self._gates.in_force(restrictions.gates) if self._blocks else ()
        blocks = tuple([bound for bound, values in in_force if bound.action == "block" and not values])

        def make() -> Mask:
            assortment = self.shelf.assortment
            is_public = assortment.on_show | (assortment.availabilities == Availability.STOPPED_SELLING.value)
            passing = (~bound.mask(()) for bound in blocks)
            return reduce(np.logical_and, passing, is_public & (self.products.sensitive.bits == 0))

        return self.shelf.cached((self, "nameable", blocks), self._gates_read, make)

    def pinned(self, context: RuleContext) -> set[int]:
        """Return the products that pins and collections would put in set positions, where they name few."""
        found: set[int] = set()
        for bound, values in self.slot_rules(context):
            if bound.action in ("pin", "collection"):
                eligible, slots = bound.mask(values) & self.shelf.offered, len(bound.rule.fixed_positions)
                if bound.rule.items:
                    found.update(
                        [item for item in self.shelf.known(bound.rule.items) if eligible[item]][:slots]
                    )
                elif np.count_nonzero(eligible) <= slots:
                    found.update(np.flatnonzero(eligible).tolist())
        return found

    def slot_rules(self, context: RuleContext) -> RulesInForce:
        """Return the pins, caps, quotas and their like that are in force."""
        return self._slots.in_force(context.slots)

    def plan(self, context: RuleContext, n: int) -> SlotPlan:
        """Return the claims on a list's `n` slots, with its caps and boosts."""
        shelf, explored, group_by = self.shelf, list(dict(context.explore)), context.restrictions.group_by

        def planner() -> SlotPlanner:
            products = self.products
            return SlotPlanner(shelf, products.bestsellers, products.types, n, context.offset, self.policy)

        def claims() -> SlotPlan:
            share = self.settings.sponsored_share
            return planner().plan(self.slot_rules(context), self.diversity, share, explored, context.curated)

        def whole() -> SlotPlan:
            key = self, "claims", n, context.slots, context.offset, context.curated, *explored
            planned = shelf.cached(key, self._slots_read, claims)
            return planned.completed(shelf, self._boosts.in_force(context.boosts), context.explore)

        if group_by:
            planned = planner().of_groups(shelf.texts(group_by).codes)
            return planned.completed(shelf, self._boosts.in_force(context.boosts), ())
        if explored:
            return whole()
        key = self, n, context.slots, context.boosts, context.offset, context.curated
        return shelf.cached(key, self._plans_read, whole)

    def _curated_for(self, request: BaseRequest) -> tuple[int, ...]:
        shelf = self.shelf

        def by_product() -> dict[int, tuple[int, ...]]:
            table: dict[int, tuple[int, ...]] = {}
            for name, others in (self._curated or {}).items():
                item = shelf.find(name)  # two names may be variants of one product
                table[item] = tuple(dict.fromkeys([*table.get(item, ()), *shelf.known(others)]))
            table.pop(-1, None)
            return table

        name = request.viewed[-1] if request.item is None and request.viewed else request.item
        return shelf.cached((self, "curated"), (), by_product).get(shelf.find(name), ())

    def _closed_topics(self, queries: Queries) -> list[int]:
        """Return, for each row, the sensitive topics that its person has not chosen."""
        sensitive = self.products.sensitive
        if not sensitive.present or not self.policy.guards_sensitive:
            return [0] * len(queries.users)
        history = queries.history
        chosen = bits_chosen(
            history.offsets, history.items, history.kinds, history.weights, _IS_GLANCE, sensitive.bits
        )
        if self.policy.seeds is Seeds.ITEM:
            chosen[queries.viewed.rows] |= sensitive.bits[queries.viewed.items]
        return [sensitive.present & ~bits for bits in chosen.tolist()]

    def _narrowed(
        self, restrictions: Restrictions, request: BaseRequest, given: RequestValues
    ) -> Restrictions:
        """Add the request's own filters and dismissals."""
        filters = []
        for text in request.shop_filters:
            condition = self._condition(text, ())
            filters.append((condition, given.of(condition)))
        if request.filter and not str(request.filter).isspace():
            of_users = tuple(request.attributes or ()) if request.trusted else None
            condition = self._condition(request.filter, of_users)
            if condition.reads_past and not (request.trusted or request.names_customer):
                raise ConfigError(_UNSIGNED)
            visible = given if request.trusted else replace(given, for_browser=True)
            filters.append((condition, visible.of(condition)))
        closed = restrictions.closed_topics
        for condition, values in filters if closed else ():
            closed &= ~self._topics_asked_for(condition, values)
        items = None if request.items is None else tuple(self.shelf.known(request.items))
        if items and closed and self.policy.is_listing:
            closed &= ~self.products.sensitive.mostly(self._marked(items))
        return Restrictions(
            restrictions.gates,
            closed,
            tuple(filters),
            brands=_lower_case(request.dismissed_brands),
            categories=_lower_case(request.dismissed_categories),
            held_out=request.held_out,
            items=items,
            group_by=request.group_by and self.column_named(request.group_by, request.trusted, "group_by"),
        )

    def _marked(self, items: tuple[int, ...]) -> Mask:
        marked = np.zeros(len(self.shelf), np.bool_)
        marked[np.array(items, np.intp)] = True
        return marked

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
            return condition_on(self.shelf, text, self.visible_columns(of_users is not None), of_users)

        return self.shelf.cached((self, text, of_users), (), make)


def _listed(names: Sequence[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names or ())


def _lower_case(names: Sequence[str]) -> tuple[str, ...]:
    return tuple(sorted({str(name).strip().lower() for name in _listed(names)}))


def _dismissed(shelf: Shelf, column: str, names: tuple[str, ...]) -> Mask:
    """Dismissing "Kitchen" dismisses "Kitchen > Mugs"."""
    values = shelf.column(column) if column in shelf else None
    return values.among(names) if isinstance(values, Texts) else np.zeros(len(shelf), np.bool_)

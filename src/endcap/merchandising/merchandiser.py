"""One placement's rules: what each request may be shown, and the layout of its list."""

from collections.abc import Callable, Iterator, Sequence
from time import time
from typing import NamedTuple

import numpy as np
import polars as pl

from endcap.arrays import Indices, Mask
from endcap.data.events import CLICK, PICK_CATEGORY, VIEW
from endcap.data.placements import NEVER_PADDED
from endcap.data.queries import Queries
from endcap.errors import ConfigError
from endcap.kernels.arranging import bits_chosen
from endcap.merchandising.conditions import Condition, Values
from endcap.merchandising.controls import Ask, Facts
from endcap.merchandising.layouts import Explore, InForce, Layout, Planner
from endcap.merchandising.rulebook import BoundRule, condition_on
from endcap.merchandising.sensitive import Guarded, Sensitive
from endcap.merchandising.settings import PUBLIC, Diversity, Merchandising
from endcap.merchandising.shelf import Shelf

States = tuple[Values | None, ...]  # of the rules that are not constant

_GLANCES = np.isin(np.arange(256), (VIEW, CLICK, PICK_CATEGORY))


class Limits(NamedTuple):
    """All that decides which products a request may be shown, its own history apart."""

    states: States
    closed_topics: int
    filter: Condition | None = None
    filter_values: Values = ()
    brands: tuple[str, ...] = ()
    categories: tuple[str, ...] = ()


class Situation(NamedTuple):
    """Requests in the same situation share their masks, and one call to the model."""

    limits: Limits
    states: States
    shown: int  # on earlier pages
    explore: Explore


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
        self._gates = [bound for bound in rules if bound.action in ("block", "filter")]
        self._ordering = [bound for bound in rules if bound not in self._gates]
        self._varying_gates = [bound for bound in self._gates if not bound.is_constant]
        self._varying = [bound for bound in self._ordering if not bound.is_constant]
        self._gates_read = {name for bound in self._gates for name in bound.reads}
        self._layouts_read = {"price_tier", *(name for bound in self._ordering for name in bound.reads)}

    @property
    def guarded(self) -> Guarded:
        return Guarded.on(self.shelf, self._sensitive)

    @property
    def bestsellers(self) -> Indices:
        """With the products added since training at the end."""
        known, size = self.shelf.data.n_items, len(self.shelf)
        if size == known:
            return self._bestsellers
        added = np.arange(known, size, dtype=np.int32)
        return self.shelf.cached((self, "order"), (), lambda: np.concatenate([self._bestsellers, added]))

    def situations(
        self, queries: Queries, asks: Sequence[Ask] | None, shown: Sequence[int] | None, now: float | None
    ) -> list[Situation]:
        clock, found = time() if now is None else now, []
        for row, closed in enumerate(self._closed_topics(queries)):
            ask = asks[row] if asks else None
            facts = Facts(self.shelf, queries, row, self.kind, ask)
            moment = clock if ask is None or ask.now is None else ask.now
            limits = Limits(tuple([bound.state(facts, moment) for bound in self._varying_gates]), closed)
            explore: Explore = ()
            if ask and (ask.filter or ask.dismissed_brands or ask.dismissed_categories):
                limits = self._narrowed(limits, ask, facts)
            if ask and ask.explore:
                explore = tuple((position, tuple(names)) for position, names in ask.explore.items())
            states = tuple([bound.state(facts, moment) for bound in self._varying])
            found.append(Situation(limits, states, shown[row] if shown else 0, explore))
        return found

    def allowed(self, limits: Limits, on_sale: Mask | None = None) -> Mask:
        def make(start: Mask) -> Mask:
            for _, _, passing in self.gates(limits):
                start = start & passing
            return start

        if on_sale is not None:
            return make(on_sale)
        reads = {"available", "title", "category", "brand", *self._gates_read}
        if limits.filter:
            reads |= limits.filter.reads
        return self.shelf.cached((self, limits), reads, lambda: make(self.shelf.offered))

    def gates(self, limits: Limits) -> Iterator[tuple[str, str, Mask]]:
        """The stage and name of each test that a product must pass, and who passes it."""
        shelf = self.shelf
        for bound, values in _in_force(self._gates, limits.states):
            yield (
                bound.action,
                bound.name,
                bound.mask(values) if bound.action == "filter" else ~bound.mask(values),
            )
        if limits.filter:
            yield (
                "request_filter",
                limits.filter.expression.text,
                limits.filter.mask(shelf, limits.filter_values),
            )
        for column, names in (("brand", limits.brands), ("category", limits.categories)):
            if names:
                yield "dismissed", column, ~shelf.texts(column).where(_named_or_under(names))
        if closed := limits.closed_topics:
            bits = self.guarded.bits
            key = self._sensitive.judge, closed
            yield "sensitive", "", shelf.cached(key, ("title", "category"), lambda: bits & closed == 0)

    def layout(self, situation: Situation, n: int) -> Layout:
        def make() -> Layout:
            planner = Planner(self.shelf, self.bestsellers, n, situation.shown, self.kind not in NEVER_PADDED)
            rules = _in_force(self._ordering, situation.states)
            return planner.plan(rules, self.diversity, self.settings.sponsored_share, situation.explore)

        if situation.explore:
            return make()
        return self.shelf.cached((self, n, situation.states, situation.shown), self._layouts_read, make)

    def _closed_topics(self, queries: Queries) -> list[int]:
        """A search says what it wants, and buying again offers only what was chosen."""
        guarded = self.guarded
        if not guarded.present or self.kind in NEVER_PADDED:
            return [0] * len(queries)
        history = queries.history
        chosen = bits_chosen(
            history.offsets, history.items, history.kinds, history.weights, _GLANCES, guarded.bits
        )
        if self.kind == "similar":
            chosen[queries.viewed.rows] |= guarded.bits[queries.viewed.items]
        return [guarded.present & ~bits for bits in chosen.tolist()]

    def _narrowed(self, limits: Limits, ask: Ask, facts: Facts) -> Limits:
        brands, categories = (
            tuple(sorted({name.strip().lower() for name in ([names] if isinstance(names, str) else names)}))
            for names in (ask.dismissed_brands, ask.dismissed_categories)
        )
        if not ask.filter or (isinstance(ask.filter, str) and ask.filter.isspace()):
            return Limits(limits.states, limits.closed_topics, None, (), brands, categories)
        condition = self.filter_of(ask)
        values, closed, shelf = facts.of(condition), limits.closed_topics, self.shelf
        if closed:
            # Asking for the wine aisle is choosing it.
            closed &= ~shelf.cached(
                (condition, values, "topics"),
                {"title", "category", *condition.reads},
                lambda: self.guarded.mostly(condition.mask(shelf, values)),
            )
        return Limits(limits.states, closed, condition, values, brands, categories)

    def filter_of(self, ask: Ask) -> Condition:
        if not isinstance(text := ask.filter, str):
            raise ConfigError(f'A filter is text, such as "price < 20", not {type(text).__name__}.')
        of_users = tuple(ask.attributes or ()) if ask.trusted else None

        def make() -> Condition:
            public = {*PUBLIC, *self.settings.public}
            names = [name for name in self.shelf.names if ask.trusted or name in public]
            return condition_on(self.shelf, text, names, of_users)

        return self.shelf.cached((self, text, of_users), (), make)


def _in_force(rules: Sequence[BoundRule], states: States) -> InForce:
    varying = iter(states)
    found = [(bound, () if bound.is_constant else next(varying)) for bound in rules]
    return [(bound, values) for bound, values in found if values is not None]


def _named_or_under(names: tuple[str, ...]) -> Callable[[pl.Series], pl.Series]:
    """Dismissing "Kitchen" dismisses "Kitchen > Mugs"."""

    def test(known: pl.Series) -> pl.Series:
        found = known.is_in(names)
        for name in names if known.str.contains(">", literal=True).any() else ():
            found |= known.str.starts_with(f"{name} >") | known.str.starts_with(f"{name}>")
        return found

    return test

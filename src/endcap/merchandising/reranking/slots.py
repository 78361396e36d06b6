"""The rules in force that order a list, in the form that the kernel reads."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from math import ceil, log
from typing import NamedTuple

import numpy as np

from endcap.arrays import Array, Floats, Indices, Mask
from endcap.data.placements import Policy, Seeds
from endcap.kernels.arranging import DIVERSITY, GAVE_WAY
from endcap.merchandising.bound_rules import BoundRule
from endcap.merchandising.conditions.evaluation import Values
from endcap.merchandising.reranking.diversity import TypeTables
from endcap.merchandising.settings import NO_DIVERSITY, Diversity
from endcap.merchandising.shelf import Shelf

RulesInForce = Sequence[tuple[BoundRule, Values]]
Explore = tuple[tuple[int, tuple[str, ...]], ...]

STRENGTHS = {"boost": 2.0, "bury": 10.0}
_FIXED_ORDER = ("pin", "collection", "sponsored")
_SPARE = 20  # reserves beyond a claim's slots, as caps and variants may use some up
_MOST_SPARE = 500
_MOST_TYPES = 25  # that a cap on types may make a list draw on
_SHORTEST_SPREAD = 5  # slots; a shorter list may be all of one price tier
_USUAL_COVER, _GLUT = 60, 240  # days of stock, between which an overstock boost grows from nothing to full


class Claim(NamedTuple):
    """A call on some slots."""

    stage: str  # a rule's action, or curated, price_spread, serendipity or exploration
    rule: BoundRule | None
    members: Mask | None  # None where they differ from row to row, or only the reserve counts
    reserve: Indices  # where to look beyond the ranking
    in_order: bool = False  # the reserve alone, in its own order
    size: int = 0  # its columns of the pool
    position: int = 0  # that an exploration asked for
    adds: bool = False  # it may bring a product that the model lacks into a list that is never padded


class Boost(NamedTuple):
    name: str
    degree: Array  # by product, from 0 to 1
    log_strength: float

    def lift_of(self, item: int) -> float:
        """Return the log of what it multiplies a product's relevance by."""
        return float(self.degree[item]) * self.log_strength


class Cap(NamedTuple):
    name: str | None  # of its rule; None for diversity's own
    buckets: Indices  # by product; -1 is not counted
    most: int
    strict: bool
    spares_sets: bool = False  # of a set that the cart has begun, it counts only products of one title


_NO_RESERVE = np.empty(0, np.int32)


@dataclass(eq=False)
class SlotPlan:
    """The claims on a list's slots, its caps and its boosts."""

    n: int
    caps: list[Cap] = field(default_factory=list)
    claims: list[Claim] = field(default_factory=list)
    reserved: int = 0  # columns of the pool
    groups: Indices | None = None  # by product, where each slot stands for a group
    # The kernel's `caps`, `claims` and `due`.
    cap_table: Indices = field(default_factory=_NO_RESERVE.copy)
    claim_table: Indices = field(default_factory=_NO_RESERVE.copy)
    due: Indices = field(default_factory=_NO_RESERVE.copy)
    boosts: Sequence[Boost] = ()
    shared_lift: Floats | None = None  # by product, the sum of the logs of the boosts that read no request
    own_boosts: Sequence[Boost] = ()  # the others

    def completed(self, shelf: Shelf, boosts: RulesInForce, explore: Explore) -> "SlotPlan":
        """A copy with the parts that vary most between requests, and cost least to make."""
        plan = SlotPlan(**vars(self))
        if shared := tuple([bound for bound, values in boosts if not values]):
            reads = {name for bound in shared for name in bound.reads}
            plan.boosts, plan.shared_lift = shelf.cached(shared, reads, lambda: _summed(shelf, shared))
        plan.own_boosts = [_boost(shelf, bound, values) for bound, values in boosts if values]
        plan.boosts = [*plan.boosts, *plan.own_boosts]
        if tried := dict(explore):
            plan.claims = [
                claim._replace(reserve=np.array(shelf.known(tried[claim.position]), np.int32))
                if claim.position
                else claim
                for claim in self.claims
            ]
        return plan

    def lift(self, items: Array) -> Floats:
        """The log of what the boosts multiply each product's relevance by."""
        lift = np.zeros(items.shape, np.float32) if self.shared_lift is None else self.shared_lift.take(items)
        for boost in self.own_boosts:
            lift += boost.degree.take(items) * np.float32(boost.log_strength)
        return lift

    def cause(self, code: int) -> str | None:
        """The rule or stage behind a slot's code."""
        if code < 0:
            return {DIVERSITY: "diversity", GAVE_WAY: "cap_gave_way"}.get(code)
        if code >= len(self.claims):
            name = self.caps[code - len(self.claims)].name
            return "diversity" if name is None else f"rule:{name}"
        claim = self.claims[code]
        return f"rule:{claim.rule.name}" if claim.rule else claim.stage


def _of_action(rules: RulesInForce, action: str) -> RulesInForce:
    return [(bound, values) for bound, values in rules if bound.action == action]


def _summed(shelf: Shelf, rules: Sequence[BoundRule]) -> tuple[Sequence[Boost], Floats]:
    boosts = [shelf.cached((bound, Boost), bound.reads, partial(_boost, shelf, bound, ())) for bound in rules]
    lift = np.zeros(len(shelf), np.float32)
    for boost in boosts:
        lift += boost.degree * np.float32(boost.log_strength)
    return boosts, lift


def _boost(shelf: Shelf, bound: BoundRule, values: Values) -> Boost:
    degree: Array = bound.mask(values)
    if bound.by:
        signal = shelf.numbers(bound.by)
        if bound.by == "stock_days":
            signal = (signal - _USUAL_COVER) / (_GLUT - _USUAL_COVER)
        elif bound.by == "discount":
            signal = (signal > 0) * 1.0
        degree = (np.fmax(np.minimum(signal, 1), 0) * degree).astype(np.float32)
    strength = log(bound.rule.strength or STRENGTHS[bound.action])
    return Boost(bound.name, degree, strength if bound.action == "boost" else -strength)


class SlotPlanner:
    """Makes the plan of slots `offset + 1` to `offset + n`. Positions count from the first page; the rest, by page."""

    def __init__(
        self, shelf: Shelf, bestsellers: Indices, types: TypeTables, n: int, offset: int, policy: Policy
    ) -> None:
        self._shelf, self._bestsellers, self._offset, self._policy = shelf, bestsellers, offset, policy
        self._types, self._plan = types, SlotPlan(n)
        self._free = set(range(n))
        self._table: list[tuple[int, int, bool, bool]] = []
        self._due: list[Indices] = []

    def plan(
        self,
        rules: RulesInForce,
        diversity: Diversity,
        sponsored_share: float,
        explored: Iterable[int],
        curated: Sequence[int] = (),
    ) -> SlotPlan:
        plan, n = self._plan, self._plan.n
        sponsored: set[int] = set()
        for action in _FIXED_ORDER:
            # One with dates takes over from a standing one while it is in force.
            for bound, values in sorted(
                _of_action(rules, action), key=lambda each: not each[0].rule.is_dated
            ):
                slots = self._slots(bound.rule.fixed_positions)
                if action == "sponsored":
                    room = int(sponsored_share * n + 1e-9) - len(sponsored)
                    sponsored.update([at for at in slots if at not in sponsored][:room])
                    slots = [at for at in slots if at in sponsored]
                self._add(self._claim_of(bound, values), slots, fixed=True, over_caps=action != "sponsored")
        claim = Claim("curated", None, None, np.array(curated, np.int32), in_order=True, adds=True)
        self._add(claim, sorted(self._free)[: len(curated)], fixed=True, over_caps=True)
        for bound, values in rules:
            rule = bound.rule
            if rule.action in ("quota", "new"):
                self._spread(self._claim_of(bound, values), rule.min or round((rule.share or 0) * n + 1e-9))
            elif rule.action == "cap":
                strict = rule.strict and not self._policy.is_listing
                plan.caps.append(Cap(rule.name, self._buckets(bound, values), rule.max or 0, strict))
        if diversity.max_per_type:
            plan.caps.append(self._cap_on_types(diversity.max_per_type, spares_sets=False))
        elif (
            self._policy.max_per_type and diversity.dial and "max_per_type" not in diversity.model_fields_set
        ):
            plan.caps.append(self._cap_on_types(self._policy.max_per_type, spares_sets=True))
        for position in explored:
            claim = Claim("exploration", None, None, np.empty(_SPARE, np.int32), True, position=position)
            self._add(claim, [at for slot in self._slots([position]) for at in self._near(slot)], fixed=True)
        self._spread(Claim("serendipity", None, None, _NO_RESERVE), diversity.serendipity)
        if diversity.price_spread and n >= _SHORTEST_SPREAD and "price_tier" in self._shelf:
            last = self._near(n - 1)  # a list cannot be all expensive and all cheap, so one slot serves both
            for tier in ("low", "high"):
                self._add(Claim("price_spread", None, self._outside(tier), _NO_RESERVE), last)
        plan.cap_table = np.array([(cap.most, cap.strict) for cap in plan.caps], np.int32).reshape(-1, 2)
        plan.claim_table = np.array(self._table, np.int32).reshape(-1, 4)
        plan.due = np.array(self._due, np.int32).reshape(-1, n)
        return plan

    def of_groups(self, groups: Indices) -> SlotPlan:
        """Return the plan of a list that holds one product of each group, and obeys no rule about slots."""
        self._plan.groups = groups
        self._plan.caps.append(Cap(None, groups, 1, strict=True))
        return self.plan((), NO_DIVERSITY, 0, ())

    def _cap_on_types(self, most: int, spares_sets: bool) -> Cap:
        """It is raised as far as it takes to fill the list, in a shop with few types or for a long list."""
        types = self._types.types
        on_sale = int(np.count_nonzero(np.bincount(types[self._shelf.offered & (types >= 0)])))
        needed = ceil(self._plan.n / min(max(on_sale, 1), _MOST_TYPES))
        return Cap(None, types, max(most, needed), strict=False, spares_sets=spares_sets)

    def _slots(self, positions: Sequence[int]) -> list[int]:
        return sorted({at - 1 - self._offset for at in positions if 0 < at - self._offset <= self._plan.n})

    def _near(self, slot: int) -> list[int]:
        """The nearest slot that nothing has claimed, if there is one."""
        return sorted(self._free, key=lambda at: (abs(at - slot), at))[:1]

    def _spread(self, claim: Claim, count: int) -> None:
        """A quota falls due at even steps, and acts only where the list has not met it unaided."""
        n, slots = self._plan.n, []
        count = min(count, len(self._free))
        for step in range(count, 0, -1):
            slots += self._near(ceil(step * n / count) - 1)
            self._free.discard(slots[-1])
        self._add(claim, sorted(slots))

    def _add(self, claim: Claim, slots: list[int], fixed: bool = False, over_caps: bool = False) -> None:
        plan = self._plan
        if not slots or (claim.in_order and not len(claim.reserve)):
            return
        if not (claim.in_order or claim.adds or self._policy.pads):
            claim = claim._replace(reserve=_NO_RESERVE)
        start, size = plan.reserved, min(len(claim.reserve), len(slots) + self._offset + _SPARE, _MOST_SPARE)
        plan.reserved += size
        claim = claim._replace(size=size)
        self._table.append((start, plan.reserved if claim.in_order else start, fixed, over_caps))
        due = np.zeros(plan.n, np.int32)
        due[slots] = range(1, len(slots) + 1)
        self._due.append(due)
        self._free.difference_update(slots)
        plan.claims.append(claim)

    def _claim_of(self, bound: BoundRule, values: Values) -> Claim:
        shelf, mask = self._shelf, bound.mask(values)
        in_order = bool(bound.rule.items) and bound.action in ("pin", "collection")

        def members() -> Indices:
            if in_order:
                order = np.array(list(dict.fromkeys(shelf.known(bound.rule.items))), np.int32)
                return order[mask[order]]
            return self._bestsellers[mask.take(self._bestsellers)]

        reserve = shelf.cached((bound, values, "reserve"), bound.reads, members)
        adds = self._policy.seeds is Seeds.QUERY and bound.action in _FIXED_ORDER and bound.rule.reads_query
        return Claim(bound.action, bound, None if in_order else mask, reserve, in_order, adds=adds)

    def _buckets(self, bound: BoundRule, values: Values) -> Indices:
        def make() -> Indices:
            codes = self._shelf.texts(bound.by).codes if bound.by else np.int32(0)
            return np.where(bound.mask(values), codes, np.int32(-1))

        return self._shelf.cached((bound, values, "buckets"), bound.reads, make)

    def _outside(self, tier: str) -> Mask:
        shelf = self._shelf
        return shelf.cached(
            ("outside", tier), ("price_tier",), lambda: ~shelf.texts("price_tier").among([tier])
        )

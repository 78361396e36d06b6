"""The price of a rule: the backtest with and without it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import isfinite, nan
from typing import Any

import numpy as np

from endcap import progress
from endcap.arrays import Array, Indices
from endcap.data.cases import Cases, can_backtest
from endcap.data.placements import PLACEMENTS
from endcap.display import Block, Displayed, Table, as_json_data
from endcap.engine.engine import Engine
from endcap.engine.requests import Request
from endcap.errors import ConfigError, did_you_mean
from endcap.merchandising.conditions.parsing import CONTEXT, DAYS_SINCE_MAILED, QUERY, parse
from endcap.merchandising.rules import Rule
from endcap.metrics.accuracy import accuracy, as_rows, hits
from endcap.metrics.intervals import Estimate, clustered, estimate
from endcap.metrics.variety import coverage, mean_of_lists
from endcap.training.backtest import lists_for
from endcap.training.replay import Replay

_MOVERS = 5
_MEASURES = {
    "hit_rate": ("Hit rate", ".1%"),
    "ndcg": ("NDCG", ".3f"),
    "revenue": ("Revenue of hits, per list", ",.2f"),
    "margin": ("Margin of hits, per list", ",.2f"),
    "margin_shown": ("Margin of what is shown", ".1%"),
    "coverage": ("Coverage", ".1%"),
}


@dataclass(frozen=True)
class MetricChange:
    """One measure without the rule and with it."""

    before: float
    after: float
    difference: Estimate  # coverage has no interval

    def row(self, label: str, form: str) -> list[str]:
        before, after = (format(each, form) if isfinite(each) else "-" for each in (self.before, self.after))
        mean, low, high = (format(each, f"+{form}") if isfinite(each) else "" for each in self.difference)
        return [label, before, after, mean, low and f"{low} to {high}"]


@dataclass(frozen=True)
class Mover:
    """A product that the rule puts into many lists, or takes out of many."""

    item_id: str
    title: str
    before: int  # lists that hold it
    after: int


@dataclass(frozen=True)
class Effect:
    """What the rule changes in one placement."""

    placement: str
    cases: int
    touched: float  # the share of lists that change at all, be it only in order
    replaced: float  # the share of places that go to a product which was not in the list
    changes: dict[str, MetricChange]
    gainers: list[Mover]
    losers: list[Mover]

    def tables(self) -> list[Table]:
        title = (
            f"{self.placement}: {self.touched:.1%} of {self.cases:,} lists touched, "
            f"{self.replaced:.1%} of places given to another product"
        )
        rows = [change.row(*_MEASURES[name]) for name, change in self.changes.items()]
        moves = [
            (each.item_id, each.title, f"{each.before:,}", f"{each.after:,}")
            for each in (*self.gainers, *self.losers)
        ]
        moved = [Table(None, ("Moved most", "Title", "Lists without", "Lists with"), moves)] if moves else []
        return [Table(title, ("", "Without", "With", "Change", "95% interval"), rows), *moved]


@dataclass(frozen=True, repr=False)
class RulePreview(Displayed):
    """What `preview` found."""

    rule: str
    hidden: str
    k: int
    effects: list[Effect]
    unmeasured: dict[str, str]  # by placement that the rule acts on, why its cost there is not known
    notes: list[str]

    def to_dict(self) -> dict[str, Any]:
        return as_json_data(self)

    def blocks(self) -> list[Block]:
        caveat = (
            f"Replayed on {self.hidden}. Customers chose without seeing these lists, so a rule gets no credit for "
            "sales that it would cause."
        )
        tables = [table for effect in self.effects for table in effect.tables()]
        unmeasured = [f"{placement} was not measured. {why}" for placement, why in self.unmeasured.items()]
        return [*tables, *unmeasured, *self.notes, caveat]


def preview(
    engine: Engine | Replay,
    rule: Rule | Mapping[str, Any] | str,
    *,
    placements: Sequence[str] = (),
    k: int = 10,
) -> RulePreview:
    """Measure what a rule would change, beside the engine's other rules. Nothing is saved.

    Args:
        engine: Pass a `Replay` that you keep, and only the first preview waits for a fit.
        rule: A new one, or the name of one of the engine's. It acts as if switched on and within its dates.
        placements: By default, every one that the rule acts on.
        k: The length of the lists.
    """
    replay = engine if isinstance(engine, Replay) else Replay(engine)
    present = replay.present
    Request(n=k)  # checks k as a list's length
    tried = _resolved(rule, present.settings.rules)
    others = [each for each in present.settings.rules if each.name != tried.name]
    present.with_rules([*others, tried])  # refuse a wrong rule before any fit
    settings = present.settings
    every = dict.fromkeys([*PLACEMENTS, *settings.placements])
    effects, unmeasured, notes = [], {}, _blind_spots(tried)
    for placement in placements or [name for name in every if tried.acts_on(name, settings.kind_of(name))]:
        if obstacle := _obstacle(replay, placement):
            unmeasured[placement] = obstacle
            continue
        cases, past = replay.cases(placement), replay.engine(placement)
        progress.report(f"Replaying {placement}")
        lists = [
            lists_for(past.with_rules(rules), placement, cases.queries, k)
            for rules in (others, [*others, tried])
        ]
        effects.append(_effect(past, placement, cases, *lists))
    if effects and "margin" not in effects[0].changes:
        notes.append("Margin needs a price and a cost in the product list.")
    return RulePreview(tried.name, replay.hidden, k, effects, unmeasured, notes)


def _obstacle(replay: Replay, placement: str) -> str | None:
    """Say why a placement cannot be measured, or return None if it can."""
    present = replay.present
    if not can_backtest(present.settings.kind_of(placement)):
        return "Past orders cannot show what this kind of list should hold."
    if not present.live.pipelines.can_serve(placement):
        return "It has no model."
    if not len(replay.cases(placement)):
        return "The latest history has nothing to test it on."
    return None


def _blind_spots(rule: Rule) -> list[str]:
    """A rule that depends on what only a live request says may seem to cost nothing."""
    names = {name for text in (rule.where, rule.audience) if text for name in parse(text).positions}
    unknown = sorted(f"{CONTEXT}.{name.attribute}" for name in names if name.scope == CONTEXT)
    unknown += [name.attribute for name in (QUERY, DAYS_SINCE_MAILED) if name in names]
    if not unknown:
        return []
    return [
        f"The rule reads {', '.join(unknown)}. Where the history does not record that, the rule is replayed as "
        "for a request without it, so it may cost more than this."
    ]


def _resolved(rule: Rule | Mapping[str, Any] | str, known: Sequence[Rule]) -> Rule:
    if isinstance(rule, str):
        named = {each.name: each for each in known}
        if rule not in named:
            hint = did_you_mean(rule, named) or f" Its rules are: {', '.join(named) or 'none'}."
            raise ConfigError(f"This shop has no rule {rule!r}.{hint}")
        rule = named[rule]
    elif not isinstance(rule, Rule):
        rule = Rule.parse({"name": "draft", **rule}, "the rule")
    return rule.model_copy(update={"enabled": True, "starts": None, "ends": None})


def _effect(engine: Engine, placement: str, cases: Cases, before: Indices, after: Indices) -> Effect:
    data, people = engine.data, cases.people
    prices, margins = engine.shelf.numbers("price"), engine.shelf.numbers("margin")

    def measures(lists: Indices) -> dict[str, Array]:
        scores, hit = accuracy(lists, cases.truth, lists.shape[1]), hits(lists, cases.truth)
        found = {"hit_rate": scores["hit_rate"], "ndcg": scores["ndcg"]}
        if not np.isnan(prices).all():
            found["revenue"] = np.nansum(prices[lists] * hit, axis=1)
        if not np.isnan(margins).all():
            found["margin"] = np.nansum((prices * margins)[lists] * hit, axis=1)
            found["margin_shown"] = mean_of_lists(lists, margins)
        return found

    old, new = measures(before), measures(after)
    changes = {
        name: MetricChange(
            estimate(old[name]).mean,
            estimate(new[name]).mean,
            estimate(clustered(new[name] - old[name], people)),
        )
        for name in old
    }
    was, now = coverage(before, data.offered), coverage(after, data.offered)
    changes["coverage"] = MetricChange(was, now, Estimate(now - was, nan, nan))

    counts = [np.bincount(lists[lists >= 0], minlength=data.n_items) for lists in (before, after)]

    def movers(gain: Array) -> list[Mover]:
        leading = [item for item in np.argsort(-gain, kind="stable")[:_MOVERS].tolist() if gain[item] > 0]
        return [
            Mover(data.items[item], data.catalogue.titles[item], int(counts[0][item]), int(counts[1][item]))
            for item in leading
        ]

    slots = as_rows(after)
    return Effect(
        placement,
        len(cases),
        touched=float((before != after).any(axis=1).mean()),
        replaced=float((~slots.found_in(as_rows(before)) & (slots.items >= 0)).mean()),
        changes=changes,
        gainers=movers(counts[1] - counts[0]),
        losers=movers(counts[0] - counts[1]),
    )

"""The bandits of a serving shop. They learn in the background, and a request only draws from what they know."""

from collections.abc import Mapping
from random import Random
from threading import Lock
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import orjson
import polars as pl

from endcap.arrays import Mask
from endcap.engine.engine import Engine
from endcap.experiments.bandit_counts import EXPLORATION, BanditCounts
from endcap.experiments.plans import Plan
from endcap.experiments.running import RunningExperiment, RunningExperiments
from endcap.experiments.stats.thompson import ExploreSettings, ItemBandit, StrategyBandit, Tally
from endcap.merchandising.bound_rules import condition_on

if TYPE_CHECKING:
    from endcap.store.store import Store

TEAM = "team:"  # in the log, before the name of the ranker that drafted a slot

_NEW_DAYS = 30
_MOST_PRODUCTS = 500  # that are explored, the newest first
_MOST_TALLIES = 2000  # pairs of context and variant that a bandit learns from, the commonest first


class Explorer(NamedTuple):
    items: list[str]
    counts: pl.DataFrame  # `shown` and `rewarded`, for each of them
    allowed: dict[str, Mask]  # by placement
    bandit: ItemBandit


class Bandits:
    """What each running bandit and exploration has learned, in one process."""

    def __init__(self) -> None:
        self._tallies: dict[str, BanditCounts] = {}
        self._strategies: dict[str, StrategyBandit] = {}
        self._explorers: dict[str, Explorer] = {}
        self._forgotten: object = None
        self._learning = Lock()

    def strategy(
        self, running: RunningExperiment, context: Mapping[str, str], random: Random
    ) -> tuple[str | None, float | None]:
        """A variant and the chance that it had; none until this process has read the log."""
        bandit = self._strategies.get(running.key)
        return bandit.choose(context, random) if bandit else (None, None)

    def picks(
        self, running: RunningExperiment, placement: str, n: int, random: Random
    ) -> list[tuple[int, str, float]]:
        """Positions from 1, each with a product and its chance."""
        explorer = self._explorers.get(running.key)
        if explorer is None or placement not in explorer.allowed:
            return []
        picks = explorer.bandit.draw(n, explorer.allowed[placement], random)
        return [(position + 1, explorer.items[arm], chance) for position, arm, chance in picks]

    def learn(self, running: RunningExperiments, store: "Store", forgotten: object) -> None:
        """Count what has been logged since the last call.

        `forgotten` stands for the people who were erased or opted out. Sums cannot give back one person's part,
        so when it changes, everything is counted again without them.
        """
        with self._learning:
            if not (bandits := running.bandits):
                self._tallies, self._strategies, self._explorers = {}, {}, {}
                return
            kept = self._tallies if forgotten == self._forgotten else {}
            self._forgotten = forgotten
            self._tallies = {
                each.key: kept.get(each.key) or BanditCounts(each.experiment, each.placements)
                for each in bandits
            }
            for each in bandits:
                (tallies := self._tallies[each.key]).follow(store)
                if each.kind == EXPLORATION:
                    self._explorers[each.key] = explorer_of(
                        running.engine, each.experiment.plan, tallies.counts
                    )
                else:
                    self._strategies[each.key] = strategies_of(each.experiment.plan, tallies.counts)


def strategies_of(plan: Plan, counts: pl.DataFrame) -> StrategyBandit:
    commonest = counts.sort("shown", descending=True, maintain_order=True).head(_MOST_TALLIES)
    rows = commonest.select("context", "arm", "shown", "rewarded").iter_rows()
    return StrategyBandit(
        list(plan.variants), [Tally(orjson.loads(context), *rest) for context, *rest in rows]
    )


def explorer_of(engine: Engine, plan: Plan, counts: pl.DataFrame) -> Explorer:
    shelf = engine.shelf
    with shelf.steady:
        # A product that is never let in is never judged, and would keep its share of the draws for good.
        rules = {name: engine.pipeline(name).rules for name in plan.placements_in(engine.settings)}
        allowed = {
            name: each.allowed_for_anyone() & (each.products.sensitive.bits == 0)
            for name, each in rules.items()
        }
        found = np.flatnonzero(candidates(engine, plan) & np.logical_or.reduce(list(allowed.values())))
        ages = np.nan_to_num(shelf.numbers("age_days")[found], nan=np.inf)
        found = found[np.argsort(ages, kind="stable")[:_MOST_PRODUCTS]]
        items = [shelf.ids[item] for item in found.tolist()]
    own = pl.DataFrame({"arm": items}, {"arm": pl.String}).join(
        counts, on="arm", how="left", maintain_order="left"
    )
    own = own.select(pl.col("shown", "rewarded").fill_null(0))
    bandit = ItemBandit(
        own["shown"].to_numpy(), own["rewarded"].to_numpy(), ExploreSettings(share=plan.share)
    )
    return Explorer(items, own, {name: mask[found] for name, mask in allowed.items()}, bandit)


def candidates(engine: Engine, plan: Plan) -> Mask:
    shelf = engine.shelf
    if plan.where:
        condition = condition_on(shelf, plan.where, shelf.names, ())
        return condition.mask(shelf, condition.blanks)
    events = shelf.of_data(
        lambda data: np.bincount(data.histories.items, minlength=data.n_items), "event counts"
    )
    is_little_seen = np.pad(events < plan.little_seen, (0, len(shelf) - len(events)), constant_values=True)
    return is_little_seen | (shelf.numbers("age_days") <= _NEW_DAYS)

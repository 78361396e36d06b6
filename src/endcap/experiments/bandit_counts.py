"""What a bandit has tried and earned. It is counted from the log alone, so every replica and every restart agree."""

from time import time
from typing import TYPE_CHECKING

import polars as pl

from endcap.experiments.plans import REWARDS, Experiment
from endcap.experiments.reporting.journal import key, seconds

if TYPE_CHECKING:
    from endcap.store.store import Store

EXPLORATION = "exploration"
REWARD_SECONDS = 3600  # how long after a list its click or cart counts

_UNLOGGED_SECONDS = 120  # for how long an event waits for its list, which is logged a moment late
_VOICE = ("source", "item_id", pl.col("received").dt.date().alias("day"))
_PEOPLE = ("user_id", "visitor_id")


class BanditCounts:
    """`counts` has `shown` and `rewarded` for each `context` and `arm`: a variant, or an explored product."""

    def __init__(self, experiment: Experiment, placements: list[str]) -> None:
        self._experiment, self._placements = experiment, placements
        self._explores = experiment.plan.kind == EXPLORATION
        self._lists_read = self._events_read = 0
        self._open = self._early = pl.DataFrame()
        self._voices = pl.DataFrame(schema={"source": pl.String, "item_id": pl.String, "day": pl.Date})
        self.counts = pl.DataFrame()
        self.simulated = False

    def follow(self, store: "Store") -> pl.DataFrame:
        """Count what has been logged since the last call. Returns those pulls, with their `reward` so far."""
        now = time()
        (pulls, lists_read), (rewards, events_read) = self._pulls(store), self._rewards(store)
        # A simulator dates both in the past, so how long they stay open goes by when they were read.
        read = pl.col("time") if not self.counts.width else pl.lit(now)
        waiting = pl.concat(
            [self._open, pulls.select("key", "time", "context", "arm", read=read)], how="diagonal"
        )
        rewards = pl.concat([self._early, rewards.with_columns(read=read)], how="diagonal")
        in_time = pl.col("rewarded_at") <= pl.col("time") + REWARD_SECONDS
        won = waiting.join(rewards.select("key", rewarded_at="time"), on="key").filter(in_time).unique("key")
        is_won = pl.col("key").is_in(won["key"].implode())
        added = [
            rows.group_by("context", "arm").agg(pl.len().cast(pl.Int64).alias(name))
            for name, rows in (("shown", pulls), ("rewarded", won))
        ]
        counts = pl.concat([self.counts, *added], how="diagonal")
        self.counts = (
            counts.group_by("context", "arm").agg(pl.col("shown", "rewarded").sum()).sort("context", "arm")
        )
        self._open = waiting.filter(~is_won, pl.col("read") > now - REWARD_SECONDS)
        self._early = rewards.filter(~is_won, pl.col("read") > now - _UNLOGGED_SECONDS)
        self._lists_read, self._events_read = lists_read, events_read
        self.simulated |= pulls["simulated"].any()
        return pulls.with_columns(reward=is_won)

    def _pulls(self, store: "Store") -> tuple[pl.DataFrame, int]:
        experiment, explores = self._experiment, self._explores
        own = (
            ["placement", "items", "propensities"]
            if explores
            else ["experiment", "variant", "context", "propensity"]
        )
        lists = store.scan_served(
            self._lists_read, ["position", "recommendation_id", "time", "simulated", *_PEOPLE, *own]
        )
        end = _end(lists, self._lists_read)
        lists = lists.with_columns(time=seconds("time"))
        lists = lists.filter(
            pl.col("time").is_between(experiment.started - 1e-6, experiment.stopped or float("inf"))
        )
        if explores:
            lists = lists.filter(pl.col("placement").is_in(self._placements)).drop_nulls("propensities")
            lists = lists.explode("items", "propensities").drop_nulls("propensities")
            lists = lists.with_columns(arm="items", propensity="propensities", context=pl.lit("{}"))
        else:
            lists = lists.filter(pl.col("experiment") == experiment.name).with_columns(arm="variant")
        person = pl.coalesce(*_PEOPLE, "recommendation_id").hash()
        columns = "time", "context", "arm", "propensity", "simulated", *_PEOPLE
        pulls = lists.select(*columns, key=self._key("arm"), person=person).collect()
        if pulls.height:
            for name, opted_out in zip(_PEOPLE, store.opted_out(), strict=True):
                pulls = pulls.filter(~pl.col(name).is_in(opted_out).fill_null(False))
        return pulls.drop(_PEOPLE), end

    def _rewards(self, store: "Store") -> tuple[pl.DataFrame, int]:
        events = store.scan_events(
            self._events_read,
            ["position", "recommendation_id", "timestamp", "event", "item_id", "source", "received"],
        )
        earns = pl.col("event").is_in(REWARDS[self._experiment.plan.metric])
        rewards = events.filter(earns).select(*_VOICE, key=self._key("item_id"), time=seconds("timestamp"))
        return self._once_a_source(rewards.drop_nulls("key").collect()), _end(events, self._events_read)

    def _once_a_source(self, rewards: pl.DataFrame) -> pl.DataFrame:
        """Keep what the shop's server sent, and each source's first reward of a day for each product."""
        sent = rewards.drop_nulls("source").unique(self._voices.columns, keep="first", maintain_order=True)
        sent = sent.join(self._voices, on=self._voices.columns, how="anti")
        voices = pl.concat([self._voices, sent.select(self._voices.columns)])
        self._voices = voices.filter(pl.col("day") == pl.col("day").max())
        return pl.concat([rewards.filter(pl.col("source").is_null()), sent]).select("key", "time")

    def _key(self, item: str) -> pl.Expr:
        return key("recommendation_id").xor(key(item, 1)) if self._explores else key("recommendation_id")


def _end(log: pl.LazyFrame, otherwise: int) -> int:
    return log.select(pl.col("position").max()).collect().item() or otherwise

"""Daily totals, which take the place of served lists and impressions once those expire. They name nobody."""

from collections.abc import Iterator
from typing import get_args

import polars as pl

from endcap.data.events import DAY
from endcap.experiments.reporting.attribution import WINDOW_DAYS, Attribution, credited
from endcap.experiments.reporting.journal import Journal
from endcap.experiments.reporting.list_figures import (
    DAY_NUMBER,
    GROUPINGS,
    actions_since,
    figures_of,
    served_between,
)
from endcap.experiments.reporting.measures import Measures, share

SHOP = "shop"  # the grouping of the whole shop's visitors and impressions

_SUMS = ("lists", "slots", "clicks", "orders", "attributed_revenue")
_SHARES_OF_LISTS = ("fallback_share", "click_through_rate", "add_to_cart_rate", "conversion_rate")
_SHARES_OF_VISITORS = ("add_to_cart_rate", "conversion_rate", "revenue_per_visitor")
TOTALS = pl.Schema(
    {
        "day": pl.Int32,
        **dict.fromkeys(("traffic", "attribution", "grouping", "name"), pl.String),
        **dict.fromkeys(("lists", "slots", "clicks", "orders", "visitors", "impressions"), pl.Int64),
        **dict.fromkeys(("attributed_revenue", *_SHARES_OF_LISTS), pl.Float64),
    }
)


def daily_totals(journal: Journal, start: float, stop: float) -> pl.DataFrame:
    """Return the totals of what was logged from `start` to `stop`, with their `traffic` left blank."""
    seen = journal.sightings.filter(pl.col("time").is_between(start, stop, "left"))
    visitors = seen.group_by(day=DAY_NUMBER).agg(visitors=pl.col("person").n_unique())
    shop = visitors.join(journal.daily_impressions(start, stop), on="day", how="full", coalesce=True)
    parts = [TOTALS.to_frame(), shop.with_columns(grouping=pl.lit(SHOP)), *_of_lists(journal, start, stop)]
    return pl.concat(parts, how="diagonal_relaxed").select(list(TOTALS)).cast(TOTALS)


def with_expired_lists(tables: dict[str, pl.DataFrame], totals: pl.DataFrame) -> dict[str, pl.DataFrame]:
    """Add the totals to `figures_of` the lists that are left. Figures that cannot be summed stay as they are."""
    if totals.is_empty():
        return tables
    days = totals.filter(grouping="day")
    expired = {name: totals.filter(grouping=name) for name in GROUPINGS}
    expired |= {"day": days.with_columns(name="day"), "all": days.with_columns(name=0)}
    return {
        grouping: _added(table, expired[grouping], with_visitors=grouping == "day")
        for grouping, table in tables.items()
    }


def with_expired_visitors(daily: pl.DataFrame, totals: pl.DataFrame) -> pl.DataFrame:
    """Give the shop's days back the visitors of whom only a list or an impression was logged."""
    counted = totals.filter(grouping=SHOP).group_by(name="day").agg(then=pl.col("visitors").sum())
    counts = [name for name in daily.columns if daily[name].dtype.is_integer() and name != "name"]
    daily = daily.join(counted, on="name", how="full", coalesce=True)
    visitors = pl.max_horizontal("visitors", "then")
    rates = (share(pl.col(name) * pl.col("visitors"), visitors).alias(name) for name in _SHARES_OF_VISITORS)
    daily = daily.with_columns(pl.col(*counts, "revenue").fill_null(0))
    return daily.with_columns(*rates, visitors=visitors).drop("then")


def _of_lists(journal: Journal, start: float, stop: float) -> Iterator[pl.DataFrame]:
    # Later lists take part, since a sale goes to the last one that led to it.
    window = WINDOW_DAYS * DAY
    lists, actions = served_between(journal, start, stop + window), actions_since(journal, start)
    due = lists.with_row_index("list").filter(pl.col("time") < stop).partition_by("day", as_dict=True)
    if not due:
        return
    measures = Measures(journal, start, with_imports=False)
    for attribution in get_args(Attribution):
        credits = credited(actions, lists, window, attribution)
        for (day,), own in due.items():
            first, last = own["list"][0], own["list"][-1]  # they are in order of time
            earned = credits.filter(pl.col("list").is_between(first, last)).with_columns(
                pl.col("list") - first
            )
            tables = figures_of(own.drop("list"), earned, measures)
            for grouping in (*GROUPINGS, "day"):
                yield tables[grouping].select(
                    *(*_SUMS, *_SHARES_OF_LISTS, "visitors"),
                    name=pl.col("name").cast(pl.String),
                    day=pl.lit(day),
                    attribution=pl.lit(attribution),
                    grouping=pl.lit(grouping),
                )


def _added(table: pl.DataFrame, expired: pl.DataFrame, with_visitors: bool) -> pl.DataFrame:
    """Visitors can be added only within a day, as one person may come on many."""
    sums = [*_SUMS, "visitors"] if with_visitors else list(_SUMS)
    figures = [*sums, *_SHARES_OF_LISTS]
    expired = expired.select(pl.col("name").cast(table["name"].dtype), *figures)
    added = (
        pl.concat([table.select("name", *figures), expired], how="vertical_relaxed")
        .group_by("name")
        .agg(
            pl.col(sums).sum(),
            *(
                share((pl.col(name) * pl.col("lists")).sum(), pl.col("lists").sum()).alias(name)
                for name in _SHARES_OF_LISTS
            ),
        )
    )
    merged = added.join(table.drop(figures), on="name", how="left", nulls_equal=True)
    return merged.select(table.columns).with_columns(pl.col("visitors").fill_null(0))

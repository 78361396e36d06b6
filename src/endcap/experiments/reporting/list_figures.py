"""What the served lists showed and earned, by placement, model, version, rule and mailing."""

import polars as pl

from endcap.data.events import DAY
from endcap.experiments.reporting.journal import Journal
from endcap.experiments.reporting.measures import Measures
from endcap.store.records import RULES_APART

DAY_NUMBER = (pl.col("time") // DAY).cast(pl.Int32)
WHOLE = pl.lit(0, pl.Int32)  # the name of the one group that holds everything
GROUPINGS = ("placement", "model", "version", "rule", "mailing")

_NAMED_BY = {
    # Few mailed lists are ever opened, so they would drag down the rates of their placement on the site.
    "placement": pl.when(pl.col("mailing").is_null()).then("placement").otherwise(pl.lit("mailings")),
    "model": pl.col("strategy"),
    "version": pl.col("model"),
    "mailing": pl.col("mailing"),
}
_RULED = pl.col("rules").cast(pl.List(pl.Categorical))


def served_between(journal: Journal, start: float, stop: float = float("inf")) -> pl.DataFrame:
    """Return the lists of a time, with a column for each grouping."""
    # A hold-out's empty answers are exposures, not lists.
    wanted = pl.col("time").is_between(start, stop, "left") & (pl.col("items").list.len() > 0)
    labels = [column.cast(pl.Categorical).alias(name) for name, column in _NAMED_BY.items()]
    lists = journal.lists(wanted, *labels, "id", "fallback", "items", _RULED)
    return lists.with_columns(day=DAY_NUMBER, all=WHOLE)


def actions_since(journal: Journal, start: float) -> pl.DataFrame:
    """Return what may be credited to a list, in order of time."""
    browsed = journal.actions.filter(pl.col("event") != "purchase")
    actions = pl.concat([browsed, journal.purchases], how="diagonal").filter(pl.col("time") >= start)
    return actions.sort("time", maintain_order=True)


def figures_of(lists: pl.DataFrame, credits: pl.DataFrame, measures: Measures) -> dict[str, pl.DataFrame]:
    """Return a table for each of `GROUPINGS`, "day" and "all". What a list leads to counts on the day of the list."""
    tables = measures.of_lists(lists, credits, [*_NAMED_BY, "day", "all"])
    tables["mailing"] = tables["mailing"].drop_nulls("name")
    # A rule's row takes the slots that it placed or moved in a list as a list of their own.
    slots = _ruled_slots(lists)
    parts = slots.group_by("list", "rule").agg(items="item").with_row_index("part")
    parts = parts.hstack(lists.select(pl.col("person", "fallback").gather(parts["list"])))
    credits = credits.join(parts.select("part", "list", item="items").explode("item"), on=["list", "item"])
    return tables | measures.of_lists(parts, credits.with_columns(list="part"), ["rule"])


def _ruled_slots(lists: pl.DataFrame) -> pl.DataFrame:
    """A row for each slot and each rule, or other stage, that placed or moved its product."""
    rows = lists.lazy().select("rules", item="items").with_row_index("list").drop_nulls("rules")
    slots = rows.explode("item", "rules").filter(pl.col("rules") != "")
    names = pl.col("rules").cast(pl.String).str.split(RULES_APART)
    return slots.select("list", "item", rule=names).explode("rule").collect()

"""One person's part of an export or a dataset, under all the names that they go by."""

from dataclasses import replace

import numpy as np
import polars as pl

from endcap.arrays import Indices
from endcap.data.attributes import Attributes
from endcap.data.dataset import Dataset
from endcap.data.events import DAY
from endcap.data.identities import Names, among
from endcap.data.ids import IdMap
from endcap.data.tables import Tables, with_blanks

ORDER_COLUMNS = ("order_id", "order_ref")


def their_events(events: pl.DataFrame, names: Names) -> pl.Series:
    """What carries their name; and what carries nobody else's, from their browsers, visits and orders."""
    events = with_blanks(events, pl.String, "user_id", "visitor_id")
    unclaimed = pl.col("user_id").is_null()
    theirs = among("user_id", names.users) | (unclaimed & among("visitor_id", names.visitors))
    named = events.filter(theirs)
    for column in {"session_id", *ORDER_COLUMNS} & set(events.columns):
        # Tills reuse their numbers: one that is also somebody else's proves nothing.
        used = among(column, named[column].drop_nulls().unique())
        others = events.filter(used & ~unclaimed & ~among("user_id", names.users))[column]
        theirs |= used & ~among(column, others) & unclaimed & pl.col("visitor_id").is_null()
    return events.select(theirs).to_series()


def their_orders(events: pl.DataFrame, names: Names, until: float) -> set[str]:
    """Return the numbers of the orders that they placed until a time."""
    theirs = events.filter(their_events(events, names))
    if "timestamp" in theirs.columns:
        theirs = theirs.remove(pl.col("timestamp").dt.epoch("us") > (until + DAY) * 1e6)
    columns = [name for name in ORDER_COLUMNS if name in theirs.columns]
    return {number for name in columns for number in theirs[name].drop_nulls().cast(pl.String)}


def their_rows(tables: Tables, names: Names) -> dict[str, pl.Series]:
    """For each table that is about people, which of its rows are about them."""
    rows = {"events": their_events(tables.events, names)}
    user = among("user_id", names.users)
    tests = {"users": user, "identities": user | among("alias", names.users), "sign_ins": user}
    for name, test in tests.items():
        if (frame := getattr(tables, name)) is not None:
            rows[name] = frame.select(test).to_series()
    return rows


def without_rows(data: Dataset, people: Indices) -> Dataset:
    """They keep their rows, which models refer to by number, but the rows have no id and no content."""
    if not len(people):
        return data
    customers, visitors = people[people < len(data.users)], people[people >= len(data.users)]
    frame = data.user_attributes.frame
    kept = ~pl.int_range(pl.len()).is_in(customers.tolist())
    blanked = plain_text(frame).select(pl.when(kept).then(pl.col(name)).alias(name) for name in frame.columns)
    return replace(
        data.select(~np.isin(data.histories.rows, people)),
        users=_unnamed(data.users, customers),
        visitors=_unnamed(data.visitors, visitors - len(data.users)),
        user_attributes=Attributes(blanked),
        variants_bought=data.variants_bought.where(~np.isin(data.variants_bought.rows, people)),
    )


def plain_text(frame: pl.DataFrame) -> pl.DataFrame:
    """A column of categories is stored with all of them, even those that no row has any more."""
    return frame.cast(
        {name: pl.String for name, kind in frame.schema.items() if kind in (pl.Categorical, pl.Enum)}
    )


def _unnamed(ids: IdMap, rows: Indices) -> IdMap:
    if not len(rows):
        return ids
    gone = set(rows.tolist())
    names = ids.ids.cast(pl.String).clone().scatter(rows, None)
    return IdMap(names, {alias: at for alias, at in ids.aliases.items() if at not in gone})

"""One person's part of an export or a dataset, under all the names that they go by."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from endcap.arrays import Indices
from endcap.data.attributes import Attributes
from endcap.data.dataset import Dataset
from endcap.data.ids import IdMap
from endcap.data.tables import Tables, stacked, with_blanks

_ORDER_COLUMNS = ("order_id", "order_ref")


@dataclass(frozen=True)
class Names:
    users: frozenset[str] = frozenset()  # customer ids and hashed addresses
    visitors: frozenset[str] = frozenset()

    def __or__(self, other: "Names") -> "Names":
        return Names(self.users | other.users, self.visitors | other.visitors)

    def __bool__(self) -> bool:
        return bool(self.users or self.visitors)


def among(column: str, values: frozenset[str] | pl.Series) -> pl.Expr:
    listed = values if isinstance(values, pl.Series) else pl.Series(list(values), dtype=pl.String)
    return pl.col(column).cast(pl.String).is_in(listed.cast(pl.String).implode()).fill_null(False)


def ties(tables: Tables) -> pl.DataFrame:
    """Each browser, beside each customer who has signed in on it."""
    pair = ("visitor_id", "user_id")
    frames = [each for each in (tables.events, tables.sign_ins) if each is not None]
    found = stacked(*(each.select(pair).cast(pl.String) for each in frames if set(pair) <= set(each.columns)))
    return (
        pl.DataFrame(schema=dict.fromkeys(pair, pl.String)) if found is None else found.drop_nulls().unique()
    )


def linked(tables: Tables, names: Names, shared_browsers: bool = False) -> Names:
    """With their addresses, accounts and browsers. An address that two accounts share names neither."""
    users = names.users
    if tables.identities is not None:
        pairs = tables.identities.select("alias", "user_id").unique().filter(pl.col("alias").is_unique())
        users |= frozenset(pairs.filter(among("alias", users))["user_id"])
        users |= frozenset(pairs.filter(among("user_id", users))["alias"])
    theirs = among("user_id", users)
    browsers = ties(tables).filter(theirs if shared_browsers else theirs.all().over("visitor_id"))
    return Names(users, names.visitors | frozenset(browsers["visitor_id"]))


def their_events(events: pl.DataFrame, names: Names) -> pl.Series:
    """What carries their name; and what carries nobody else's, from their browsers, visits and orders."""
    events = with_blanks(events, pl.String, "user_id", "visitor_id")
    unclaimed = pl.col("user_id").is_null()
    theirs = among("user_id", names.users) | (unclaimed & among("visitor_id", names.visitors))
    named = events.filter(theirs)
    for column in {"session_id", *_ORDER_COLUMNS} & set(events.columns):
        # Tills reuse their numbers: one that is also somebody else's proves nothing.
        used = among(column, named[column].drop_nulls().unique())
        others = events.filter(used & ~unclaimed & ~among("user_id", names.users))[column]
        theirs |= used & ~among(column, others) & unclaimed & pl.col("visitor_id").is_null()
    return events.select(theirs).to_series()


def their_rows(tables: Tables, names: Names) -> dict[str, pl.Series]:
    """For each table that is about people, which of its rows are about them."""
    rows = {"events": their_events(tables.events, names)}
    user = among("user_id", names.users)
    tests = {"users": user, "identities": user | among("alias", names.users), "sign_ins": user}
    for name, test in tests.items():
        if (frame := getattr(tables, name)) is not None:
            rows[name] = frame.select(test).to_series()
    return rows


def rows_of(data: Dataset, names: Names) -> Indices:
    """Their rows of `data.histories`."""
    visitors = [len(data.users) + at for at in data.visitors.known(names.visitors)]
    return np.unique(np.array(data.users.known(names.users) + visitors, np.int32))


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

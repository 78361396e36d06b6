"""Logged searches, each with what its shopper then chose."""

from typing import NamedTuple

import numpy as np
import polars as pl

from endcap.arrays import Indices
from endcap.data.histories import Histories
from endcap.data.ragged import Ragged
from endcap.kernels.rows import last_of_each
from endcap.times import epoch_seconds

FOLLOW_UP_SECONDS = 600.0  # what comes later than this after a search is not put down to it
_FIRST_EVENTS = 3  # after a search; by then the shopper has left its results

SEARCH_SCHEMA = pl.Schema({"person": pl.Int32, "time": pl.Float64, "query": pl.String})


class AnsweredSearches(NamedTuple):
    """One row for each search that led to a product."""

    people: Indices
    texts: list[str]
    chosen: Ragged


def logged_searches(events: pl.DataFrame, people: Indices) -> pl.DataFrame:
    """Return the searches among `events`, for `Dataset.searches`.

    Args:
        people: Each event's row of the histories, or -1 for one that is not in them, as a search never is. A search
            belongs to the person whose other events carry one of its ids.
    """
    ids = [name for name in ("user_id", "visitor_id", "session_id") if name in events.columns]
    if not ids or not {"event", "query", "timestamp"} <= set(events.columns):
        return SEARCH_SCHEMA.to_frame()
    searches = events.lazy().filter(pl.col("event") == "search").select("query", "timestamp", *ids)
    others = events.lazy().select(ids).with_columns(person=pl.Series(people)).filter(pl.col("person") >= 0)
    for name in ids:
        owners = others.drop_nulls(name).group_by(name).agg(pl.col("person").last().alias(f"by {name}"))
        searches = searches.join(owners, on=name, how="left", maintain_order="left")
    found = searches.select(
        person=pl.coalesce(f"by {name}" for name in ids),
        time=epoch_seconds(pl.col("timestamp")),
        query="query",
    )
    return found.drop_nulls().cast(SEARCH_SCHEMA).collect()


def answered_searches(searches: pl.DataFrame, events: Histories) -> AnsweredSearches:
    """Pair each search with the products that its person showed interest in next, before searching again.

    Args:
        searches: As `Dataset.searches`.
        events: The same people's histories. A search whose events are not among them is left out.
    """
    searches = searches.sort("person", "time", maintain_order=True).with_row_index("search")
    people = searches["person"].unique().sort().to_numpy(writable=True)
    own = events.take(people)
    later = pl.DataFrame({"person": people[own.rows], "at": own.times, "item": own.items}).filter(
        own.weights > 0
    )
    followed = later.join_asof(
        searches,
        left_on="at",
        right_on="time",
        by="person",
        tolerance=FOLLOW_UP_SECONDS,
        check_sortedness=False,
    )
    answered = (
        followed.drop_nulls("search")
        .group_by("search", maintain_order=True)
        .agg(pl.col("person", "query").first(), pl.col("item").head(_FIRST_EVENTS))
    )
    offsets = np.append(0, answered["item"].list.len().cum_sum()).astype(np.int64)
    chosen = Ragged(offsets, np.array(answered["item"].explode().drop_nulls(), np.int32))
    chosen = chosen.where(last_of_each(offsets, chosen.items, np.ones(len(chosen.items), np.bool_)))
    return AnsweredSearches(np.array(answered["person"], np.int32), answered["query"].to_list(), chosen)

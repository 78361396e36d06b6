"""What shoppers searched for, which searches failed them, and the synonyms that would help."""

from collections.abc import Sequence
from datetime import datetime, timedelta

import numpy as np
import polars as pl
from pydantic import BaseModel, Field

from endcap.data.dataset import Dataset
from endcap.data.searches import FOLLOW_UP_SECONDS
from endcap.engine.engine import Engine
from endcap.engine.requests import Request
from endcap.errors import ConfigError
from endcap.merchandising.synonyms import Synonym
from endcap.models.features.words import words_of
from endcap.models.product_types import product_types

MOST_DAYS, MOST_ROWS = 3660, 500
_QUERIES_TRIED = 1000  # the commonest are searched again, to count what they find today
_MOST_RESULTS = 100
_LONGEST_QUERY = 200  # characters
_FEWEST_PEOPLE = 2  # behind a suggestion
_CHOICES = ("click", "view", "cart", "wishlist", "purchase")
_FOLLOW_UP = timedelta(seconds=FOLLOW_UP_SECONDS)


class SearchedQuery(BaseModel):
    query: str
    searches: int
    people: int
    clicked: int = Field(description="Searches that were followed by a click, view, cart or purchase.")
    results: int = Field(description=f"Products that it finds today, counted up to {_MOST_RESULTS}.")


class SuggestedSynonym(BaseModel):
    words: list[str]
    finds: list[str]
    people: int
    because: str


class SearchReport(BaseModel):
    """Each list has the queries of most people first."""

    days: int
    until: datetime | None = Field(description="The latest search, from which the days count back.")
    searches: int
    commonest: list[SearchedQuery]
    no_result: list[SearchedQuery]
    no_click: list[SearchedQuery] = Field(description="They find products, but nobody chose one.")
    suggestions: list[SuggestedSynonym] = Field(description="Each can be saved as a one-way synonym.")


def search_report(events: pl.LazyFrame, engine: Engine, days: int, n: int) -> SearchReport:
    """Return the report of the `days` up to the latest search event, with up to `n` rows in each list."""
    if not (1 <= days <= MOST_DAYS and 1 <= n <= MOST_ROWS):
        raise ConfigError(
            f"A search report covers 1 to {MOST_DAYS:,} days, and has 1 to {MOST_ROWS} rows in a list."
        )
    searches = _with_outcomes(events, days)
    counted = (
        searches.group_by("query")
        .agg(searches=pl.len(), people=pl.col("person").n_unique(), clicked=pl.col("item_id").count())
        .sort("people", "searches", "query", descending=[True, True, False])
        .head(_QUERIES_TRIED)
    )
    found = engine.lists(
        [Request(text=query, placement="search", n=_MOST_RESULTS) for query in counted["query"]]
    )
    rows = [
        SearchedQuery(**row, results=len(items))
        for row, (items, _) in zip(counted.to_dicts(), found, strict=True)
    ]
    return SearchReport(
        days=days,
        until=searches.select(pl.col("timestamp").max()).item(),
        searches=searches.height,
        commonest=rows[:n],
        no_result=[row for row in rows if not row.results][:n],
        no_click=[row for row in rows if row.results and not row.clicked][:n],
        suggestions=_suggestions(searches, rows, engine)[:n],
    )


def _with_outcomes(events: pl.LazyFrame, days: int) -> pl.DataFrame:
    """Each search, with the `item_id` that was chosen next, or else the `next_query` and its `next_item`."""
    moment, person, is_search = pl.col("timestamp"), pl.col("person"), pl.col("event") == "search"
    query = pl.col("query").str.to_lowercase().str.replace_all(r"[\s\p{Cc}]+", " ")
    events = events.drop_nulls("timestamp").select(
        "timestamp",
        "event",
        "item_id",
        query=query.str.head(_LONGEST_QUERY).str.strip_chars(),
        person=pl.coalesce("visitor_id", "user_id", "session_id"),  # a visitor's id outlasts signing in
    )
    typed = events.filter(is_search, pl.col("query") != "").drop("item_id")
    searches = typed.filter(moment > moment.max() - timedelta(days)).collect()
    choices = events.drop("query").filter(
        pl.col("event").is_in(_CHOICES),
        person.is_in(searches["person"].drop_nulls().unique().implode()),
        moment >= pl.lit(searches["timestamp"].min(), searches["timestamp"].dtype),
    )
    steps = pl.concat([searches, choices.collect()], how="diagonal")
    steps = steps.sort(person, moment, ~is_search, maintain_order=True)
    is_followed = (person.shift(-1) == person) & (moment.shift(-1) - moment <= _FOLLOW_UP)
    return steps.with_columns(
        item_id=pl.when(is_followed).then(pl.col("item_id").shift(-1)),
        next_query=pl.when(is_followed).then(pl.col("query").shift(-1)),
        next_item=pl.when(is_followed & is_followed.shift(-1)).then(pl.col("item_id").shift(-2)),
    ).filter(is_search)


def _suggestions(
    searches: pl.DataFrame, tried: Sequence[SearchedQuery], engine: Engine
) -> list[SuggestedSynonym]:
    """For a query that fails: what people typed instead and then chose from, or else the type of what they chose."""
    failing = [row.query for row in tried if not row.results or not row.clicked]
    unfound = [row.query for row in tried if not row.results]
    working = [row.query for row in tried if row.results]
    retyped = searches.filter(
        pl.col("query").is_in(failing), pl.col("next_query").is_in(working), pl.col("next_item").is_not_null()
    )
    browsed = searches.filter(pl.col("query").is_in(unfound)).drop_nulls("item_id")
    evidence = pl.concat(
        [
            retyped.select("query", "person", meant="next_query", because=pl.lit("then searched for it")),
            browsed.select(
                "query",
                "person",
                meant=_type_names(browsed["item_id"], engine.data),
                because=pl.lit("then chose such a product"),
            ),
        ]
    )
    ranked = (
        evidence.drop_nulls("meant")
        .group_by("query", "meant", "because")
        .agg(people=pl.col("person").n_unique())
        .filter(pl.col("people") >= _FEWEST_PEOPLE)
        .sort("people", "query", "meant", "because", descending=[True, False, False, False])
    )
    known = {
        (typed.lower(), meant.lower())
        for synonym in engine.settings.synonyms.values()
        for typed, meant in synonym.pairs()
    }
    best: dict[str, SuggestedSynonym] = {}
    for query, meant, because, people in ranked.iter_rows():
        if query not in best and (query, meant) not in known and _is_synonym(query, meant):
            best[query] = SuggestedSynonym(
                words=[query], finds=[meant], people=people, because=f"{people:,} people {because}."
            )
    return list(best.values())


def _type_names(item_ids: pl.Series, data: Dataset) -> pl.Series:
    """The name of each product's type, or null where it has none."""
    types = product_types(data)
    items = np.array([data.items.find(item) for item in item_ids], np.int32)
    return types.named(np.where(items >= 0, types.codes[items], np.int32(-1))).str.to_lowercase()


def _is_synonym(query: str, meant: str) -> bool:
    """Adding or dropping words narrows or widens a search, and is no other name for the thing."""
    try:
        Synonym.parse({"words": [query], "finds": [meant]})
    except ConfigError:
        return False
    typed, other = set(words_of(query)), set(words_of(meant))
    return not (typed <= other or other <= typed)

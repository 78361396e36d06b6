"""Amazon Personalize and the public data sets, whose headers the common vocabulary already covers."""

import re

import polars as pl

from endcap.data.long_tables import with_columns
from endcap.readers.containers.sheet import Sheet
from endcap.readers.formats.base import SheetFormat
from endcap.readers.headers.vocabulary import EVENTS, ITEMS
from endcap.readers.values.cells import CellParser
from endcap.readers.values.text import keywords, of_distinct


def _is_personalize(sheet: Sheet) -> bool:
    own = "EVENT_TYPE" in sheet.headers or sheet.has("EVENT_VALUE") or sheet.has("IMPRESSION")
    return own and sheet.has("USER_ID", "ITEM_ID", "TIMESTAMP")


def _personalize(cells: CellParser, rows: pl.DataFrame) -> pl.DataFrame:
    """A click opens the product's page. EVENT_VALUE means whatever the shop likes, so only a rating's is read."""
    if "event" not in rows.columns:
        return rows.drop("rating", strict=False)
    rows = rows.with_columns(of_distinct(rows["event"], keywords).alias("words"))
    words, event = pl.col("words"), pl.col("event").cast(pl.String)
    changes = {"event": pl.when(words == "click").then(pl.lit("view")).otherwise(event)}
    if "rating" in rows.columns:
        changes["rating"] = pl.when(words.is_in(["rating", "rate", "review"])).then("rating")
    return with_columns(rows, **changes).drop("words")


def _films(cells: CellParser, rows: pl.DataFrame) -> pl.DataFrame:
    genres = cells.text(rows, "tags").replace("(no genres listed)", None).str.split("|")
    return rows.with_columns(tags=genres, category=genres.list.first())


def _is_recbole(sheet: Sheet) -> bool:
    return sheet.has("user_id", "item_id") and any(
        re.search(r"(?i):token$", header) for header in sheet.headers
    )


FORMATS = (
    SheetFormat("RecBole", "events", _is_recbole, EVENTS),
    SheetFormat(
        "Amazon Personalize",
        "events",
        _is_personalize,
        {**EVENTS, "rating": "rating; event value"},
        _personalize,
    ),
    SheetFormat(
        "RetailRocket",
        "events",
        lambda sheet: sheet.has("visitorid", "itemid", "event", "transactionid"),
        EVENTS,
    ),
    SheetFormat(
        "REES46",
        "events",
        lambda sheet: sheet.has("event_time", "event_type", "product_id", "user_session"),
        EVENTS,
    ),
    SheetFormat(
        "MovieLens ratings", "events", lambda sheet: sheet.has("userId", "movieId", "rating"), EVENTS
    ),
    SheetFormat(
        "MovieLens films",
        "items",
        lambda sheet: sheet.has("movieId", "title", "genres"),
        {**ITEMS, "tags": "genres"},
        _films,
    ),
)

"""Any export's rows, under endcap's names, made into events."""

from collections.abc import Collection

import polars as pl

from endcap.data.merge import with_buyers_of_returns
from endcap.data.readers.cells import Cells
from endcap.data.readers.containers.sheet import ROW
from endcap.data.readers.dates import read_times
from endcap.data.readers.kinds import CANCEL, OTHER, event_kinds, mostly_kinds
from endcap.data.readers.orders import (
    spread_over_orders,
    with_returned_lines,
    without_void_orders,
    without_write_offs,
)
from endcap.data.tables import CONTEXT_COLUMNS, PERSON_COLUMNS, Reading, Tables
from endcap.errors import DataError

PRODUCT_COLUMNS = ("item_id", "sku", "variant_id", "title")  # the first that a row fills is its item
WHO_COLUMNS = (*PERSON_COLUMNS, "email")
NUMBER_COLUMNS = ("price", "quantity", "rating", "dwell")
_IDS = (*WHO_COLUMNS, *PRODUCT_COLUMNS[:3], "event_id", "order_ref")
_TEXTS = ("title", "category", "brand", "query", *CONTEXT_COLUMNS)
_WORKING = ("email", "status", "payment_status", "cancelled_at", "time_of_day", "type", ROW)
_GUEST = (
    r"(?i)^(0|-1|guest|guest (customer|user|checkout)|anonymous|anon|unknown|walk[ -]?in( customer)?|gast)$"
)


def read_events(cells: Cells, rows: pl.DataFrame, own_events: Collection[str]) -> Tables:
    reading = cells.reading
    rows = rows.with_columns(
        *(cells.ids(rows, name) for name in _IDS if name in rows.columns),
        *(cells.text(rows, name) for name in _TEXTS if name in rows.columns),
    )
    rows = spread_over_orders(_with_items(rows), "user_id", "email", "timestamp")
    rows, identities = _with_customers(rows, reading)
    sign_ins = _pairs(rows, "visitor_id", "user_id")
    rows = _with_kinds(cells, rows, own_events)
    rows, voided = without_void_orders(rows, reading)
    if rows["item_id"].has_nulls():
        unnamed = pl.col("item_id").is_null()
        if {"event", "query"} <= set(rows.columns):
            unnamed &= pl.col("event").ne_missing("search")
        rows = reading.without(rows, unnamed, "no product id")
    if "timestamp" in rows.columns:
        rows = _with_times(cells, rows)
    rows = _with_ratings(cells, without_write_offs(rows, reading))
    if "event_id" in rows.columns:
        line = pl.struct(name for name in ("event_id", "event", *PRODUCT_COLUMNS) if name in rows.columns)
        rows = reading.without(
            rows, pl.col("event_id").is_not_null() & ~line.is_first_distinct(), "sent twice"
        )
    rows = with_buyers_of_returns(with_returned_lines(rows)).drop(_WORKING, strict=False)
    if "event" in rows.columns and rows["event"].has_nulls():
        rows = rows.with_columns(pl.col("event").fill_null("purchase"))
    reading.kept = rows.height
    rows = rows.select(name for name in rows.columns if name == "item_id" or rows[name].count())
    if rows.height and not {*PERSON_COLUMNS, "order_ref"} & set(rows.columns):
        raise DataError(
            f"No row of {reading.name} names a customer, visitor, session or order. "
            "Export it with one of those, or name the right column with --column user_id=HEADER."
        )
    return Tables(rows, identities=identities, sign_ins=sign_ins, voided=voided, readings=(reading,))


def _with_items(rows: pl.DataFrame) -> pl.DataFrame:
    given = [name for name in PRODUCT_COLUMNS if name in rows.columns]
    return rows.with_columns(item_id=pl.coalesce(given))


def _pairs(rows: pl.DataFrame, *names: str) -> pl.DataFrame | None:
    return (
        rows.select(names).drop_nulls().unique(maintain_order=True)
        if set(names) <= set(rows.columns)
        else None
    )


def _with_customers(rows: pl.DataFrame, reading: Reading) -> tuple[pl.DataFrame, pl.DataFrame | None]:
    """The customer is their id, else their e-mail address. Also `Tables.identities`."""
    if "user_id" in rows.columns:
        for name in _stand_ins(rows):
            reading.notes.append(f"the customer {name!r} stands for guests, who are not one person")
            rows = rows.with_columns(pl.col("user_id").replace(name, None))
    if "email" not in rows.columns:
        return rows, None
    if "user_id" in rows.columns and _are_names(rows["user_id"]):
        reading.notes.append("customers are told apart by e-mail address, since two may share a name")
        return rows.with_columns(user_id=pl.coalesce("email", "user_id")), None
    pairs = _pairs(rows, "email", "user_id")
    rows = rows.with_columns(
        user_id=pl.coalesce(name for name in ("user_id", "email") if name in rows.columns)
    )
    return rows, None if pairs is None else pairs.rename({"email": "alias"})


def _are_names(ids: pl.Series) -> bool:
    sample = ids.drop_nulls().head(1000)
    return 2 * sample.str.contains(r"^\D+ \D+$").sum() > len(sample)


def _stand_ins(rows: pl.DataFrame) -> list[str]:
    """Ids that a shop gives to every guest: a word, or a 0 that behaves like no one customer."""
    user = rows["user_id"]
    maybe = (
        rows.lazy()
        .select("user_id")
        .filter(pl.col("user_id").str.contains(_GUEST))
        .unique()
        .collect()["user_id"]
    )
    found = sorted(set(maybe) - {"0", "-1"})
    for name in sorted(set(maybe) & {"0", "-1"}):
        theirs = rows.filter(user == name)
        if name == "-1" or ("email" in rows.columns and theirs["email"].drop_nulls().n_unique() > 1):
            found.append(name)
        elif "order_id" in rows.columns and theirs.height > rows.height / 50:
            others = (
                rows.filter(user != name).group_by("user_id").agg(pl.col("order_id").n_unique())["order_id"]
            )
            orders, busiest = theirs["order_id"].n_unique(), max(others.top_k(1), default=0)
            if orders >= 3 * max(busiest, 1) or (orders > 1 and not (user == "1").any()):
                found.append(name)
    return found


def _with_kinds(cells: Cells, rows: pl.DataFrame, own_events: Collection[str]) -> pl.DataFrame:
    if "type" in rows.columns:
        header = cells.reading.columns.pop("type")
        if "event" not in rows.columns and mostly_kinds(rows["type"]):
            rows, cells.reading.columns["event"] = rows.rename({"type": "event"}), header
    if "event" in rows.columns:
        rows = rows.with_columns(event=event_kinds(rows["event"], own_events))
        rows = cells.reading.without(
            rows, pl.col("event") == OTHER, "a list, page, checkout or cart-removal event"
        )
    cells.learn_decimal(rows, *NUMBER_COLUMNS)
    # What names no product is set aside, so its cells need not be numbers: a row of units, a subtotal.
    named = rows["item_id"].is_not_null()
    for name in NUMBER_COLUMNS:
        if name in rows.columns:
            rows = rows.with_columns(pl.when(named).then(name)) if not named.all() else rows
            rows = rows.with_columns(cells.numbers(rows, name))
    if "quantity" not in rows.columns or not (sent_back := rows["quantity"] < 0).any():
        return rows
    if "event" not in rows.columns:
        return rows.with_columns(
            event=pl.when(sent_back).then(pl.lit("return")).otherwise(pl.lit("purchase"))
        )
    ordered = pl.col("event").fill_null("purchase").is_in(["purchase", CANCEL])
    return rows.with_columns(
        pl.when(ordered & sent_back).then(pl.lit("return")).otherwise("event").alias("event")
    )


def _with_times(cells: Cells, rows: pl.DataFrame) -> pl.DataFrame:
    if "time_of_day" in rows.columns:
        date = cells.text(rows, "timestamp").str.replace(r"[ T]00:00:00(\.0+)?$", "")
        clock = cells.text(rows, "time_of_day").str.extract(r"(\d{1,2}:\d\d.*)")
        rows = rows.with_columns(
            timestamp=date.zip_with(date.str.contains(":") | clock.is_null(), date + " " + clock)
        )
    rows = rows.with_columns(timestamp=read_times(cells, rows, "timestamp"))
    if rows.height and not rows["timestamp"].count():
        cells.reading.notes.append("the date column is empty, so row order stands in for time")
        return rows
    return cells.reading.without(rows, pl.col("timestamp").is_null(), "no date")


def _with_ratings(cells: Cells, rows: pl.DataFrame) -> pl.DataFrame:
    rated = "rating" in rows.columns and rows["rating"].count() > 0
    if "event" not in rows.columns:
        seldom_rated = rated and 2 * rows["rating"].count() < rows.height
        if not rated or seldom_rated or {"order_id", "quantity"} & set(rows.columns):
            if rated:
                cells.reading.notes.append("these are order lines, so their ratings are not used")
            return rows.drop("rating", strict=False)
        rows = rows.with_columns(event=pl.lit("rating"))
    is_rating = pl.col("event") == "rating"
    if rated:
        return cells.reading.without(rows, is_rating & pl.col("rating").is_null(), "a rating with no value")
    if (rows["event"] == "rating").any():
        cells.reading.notes.append("reviews have no stars here, so each counts as a purchase")
        return rows.with_columns(pl.col("event").replace("rating", "purchase"))
    return rows

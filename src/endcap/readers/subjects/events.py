"""Any export's rows, under endcap's names, made into events."""

from collections.abc import Collection, Sequence

import numpy as np
import polars as pl

from endcap.data.crawlers import is_crawler
from endcap.data.long_tables import piecewise, whole_groups, with_columns
from endcap.data.merge import with_buyers_of_returns
from endcap.data.tables import CONTEXT_COLUMNS, PERSON_COLUMNS, Reading, Tables
from endcap.errors import DataError
from endcap.readers.containers.sheet import ROW
from endcap.readers.headers.matching import naming
from endcap.readers.subjects import orders
from endcap.readers.values.cells import CellParser
from endcap.readers.values.dates import read_times
from endcap.readers.values.kinds import CANCEL, OTHER, event_kinds
from endcap.readers.values.text import NO_ID, of_distinct

PRODUCT_COLUMNS = ("item_id", "sku", "variant_id", "title")  # the first that a row fills is its item
WHO_COLUMNS = (*PERSON_COLUMNS, "email")
NUMBER_COLUMNS = ("price", "quantity", "rating", "dwell", "line_total")
_IDS = (*WHO_COLUMNS, "item_id", "sku", "variant_id", "event_id", "order_ref")
_TEXTS = ("title", "category", "brand", "query", *CONTEXT_COLUMNS)
_WORKING = (
    *orders.STATUS_COLUMNS, "email", "cancelled_at", "voided", "refunded", "returned", "returned_at",
    "returned_quantity", "cancelled_quantity", "test", "time_of_day", "time_zone", "type", "line_id",
    "parent_line_id", "line_type", "line_total", "user_agent", "bot", ROW,
)  # fmt: skip
_NAMES_OF_ONE_PRODUCT = 2  # it may have been renamed
_SPREADSHEET_DAY_OF_1970 = 25_569
_GUEST = (
    r"(?i)^(guest|guest (customer|user|checkout)|anonymous|anon|unknown|walk[ -]?in( customer)?"
    r"|gast|laufkunde|invit[ée]|invitado|convidado|ospite|consumidor final|p[úu]blico (en )?general)$"
)


def read_events(cells: CellParser, rows: pl.DataFrame, own_events: Collection[str]) -> Tables:
    reading = cells.reading
    rows = rows.with_columns(
        *(cells.ids(rows, name) for name in _IDS if name in rows.columns),
        *(cells.text(rows, name) for name in _TEXTS if name in rows.columns),
    )
    rows = orders.with_fields_of_orders(_with_products(rows))
    rows, identities = _with_customers(rows, reading)
    sign_ins = _pairs(rows, "visitor_id", "user_id")
    rows = _with_kinds(cells, rows, own_events)
    rows = orders.without_other_lines(cells, _without_crawlers(cells, rows))
    rows, voided = orders.without_void_lines(cells, orders.with_known_statuses(cells, rows))
    if rows["item_id"].has_nulls():
        unnamed = pl.col("item_id").is_null()
        if {"event", "query"} <= set(rows.columns):
            unnamed &= pl.col("event").ne_missing("search")
        rows = reading.without(rows, unnamed, "no product id")
    if "timestamp" in rows.columns:
        rows = _with_times(cells, rows)
    rows = _with_ratings(cells, orders.without_write_offs(rows, reading))
    if "event_id" in rows.columns:
        rows = reading.without(rows, _sent_before(rows), "sent twice")
    if "event" in rows.columns and rows["event"].has_nulls():
        rows = with_columns(rows, event=pl.col("event").fill_null("purchase"))
    rows = with_buyers_of_returns(orders.with_returned_lines(rows)).drop(_WORKING, strict=False)
    reading.kept = rows.height
    rows = rows.drop(name for name in rows.columns if name != "item_id" and not rows[name].count())
    if rows.height and not {*PERSON_COLUMNS, "order_ref"} & set(rows.columns):
        raise DataError(
            f"No row of {reading.name} names a customer, visitor, session or order.",
            naming("Export it with one of those, or name the right column", "user_id"),
        )
    return Tables(rows, identities=identities, sign_ins=sign_ins, voided=voided, readings=(reading,))


def _with_products(rows: pl.DataFrame) -> pl.DataFrame:
    """A title stands in for a missing id, unless it is a till's word for a blank, such as NONE."""
    if "item_id" in rows.columns and _is_many_products(rows, "0"):
        rows = with_columns(rows, item_id=pl.col("item_id").replace("0", None))
    if "title" in rows.columns and ("item_id" not in rows.columns or rows["item_id"].has_nulls()):
        titles = of_distinct(rows["title"], lambda each: each.set(each.str.to_lowercase().is_in(NO_ID), None))
        rows = rows.with_columns(titles)
    return _first_filled(rows, "item_id", PRODUCT_COLUMNS)


def _is_many_products(rows: pl.DataFrame, name: str) -> bool:
    """Platforms give the id 0 to every product that was deleted, or typed into an order by hand."""
    if not {"sku", "title"} & set(rows.columns) or not (rows["item_id"] == name).any():
        return False
    names = rows.lazy().filter(item_id=name).select(pl.col("title" if "title" in rows.columns else "sku"))
    return names.drop_nulls().unique().collect().height > _NAMES_OF_ONE_PRODUCT


def _without_crawlers(cells: CellParser, rows: pl.DataFrame) -> pl.DataFrame:
    """An order counts whatever sent it: a crawler buys nothing."""
    are_order_lines = "event" not in rows.columns and "order_id" in rows.columns
    if are_order_lines or not {"user_agent", "bot"} & set(rows.columns):
        return rows
    crawls = orders.marked(cells, rows, "bot")
    if "user_agent" in rows.columns:
        agents = cells.text(rows, "user_agent")
        crawls |= of_distinct(
            agents, lambda each: pl.Series(map(is_crawler, each), dtype=pl.Boolean)
        ).fill_null(False)
    if "event" in rows.columns:
        crawls &= ~rows["event"].is_in(["purchase", "return", CANCEL]).fill_null(True)
    return cells.reading.without(rows, crawls, "sent by a crawler")


def _first_filled(rows: pl.DataFrame, name: str, choices: Sequence[str]) -> pl.DataFrame:
    given = [each for each in choices if each in rows.columns]
    if len(given) == 1 or not rows[given[0]].has_nulls():
        return rows.with_columns(rows[given[0]].alias(name))
    return with_columns(rows, **{name: pl.coalesce(given)})


def _pairs(rows: pl.DataFrame, *names: str) -> pl.DataFrame | None:
    if not set(names) <= set(rows.columns):
        return None
    return rows.lazy().select(names).drop_nulls().unique(maintain_order=True).collect()


def _sent_before(rows: pl.DataFrame) -> pl.Series:
    line = [name for name in ("event_id", "event", *PRODUCT_COLUMNS) if name in rows.columns]
    again = np.zeros(rows.height, np.bool_)
    for messages in whole_groups(rows, *line):
        again[messages.filter(~pl.struct(line).is_first_distinct())["position"].to_numpy()] = True
    return pl.Series(again)


def _with_customers(rows: pl.DataFrame, reading: Reading) -> tuple[pl.DataFrame, pl.DataFrame | None]:
    """The customer is their id, else their e-mail address. Also `Tables.identities`."""
    if "user_id" in rows.columns:
        for name in _stand_ins(rows):
            reading.notes.append(f"the customer {name!r} stands for guests, who are not one person")
            rows = with_columns(rows, user_id=pl.col("user_id").replace(name, None))
    if "email" not in rows.columns:
        return rows, None
    if "user_id" in rows.columns and _are_names(rows):
        reading.notes.append("customers are told apart by e-mail address, since two may share a name")
        return _first_filled(rows, "user_id", ("email", "user_id")), None
    pairs = _pairs(rows, "email", "user_id")
    rows = _first_filled(rows, "user_id", ("user_id", "email"))
    return rows, None if pairs is None else pairs.rename({"email": "alias"})


def _are_names(rows: pl.DataFrame) -> bool:
    sample = rows.lazy().select("user_id").drop_nulls().head(1000).collect().to_series()
    return 2 * sample.str.contains(r"^\D+ \D+$").sum() > len(sample)


def _stand_ins(rows: pl.DataFrame) -> list[str]:
    """Ids that a shop gives to every guest: a word, or a 0 that behaves like no one customer."""
    ids, user = rows["user_id"], pl.col("user_id")
    maybe = {each for each in ("0", "-1") if (ids == each).any()}
    if (ids >= "A").any():  # spares numbered customers the pattern
        maybe.update(
            rows.lazy().select(user).filter(user.str.contains(_GUEST)).unique().collect().to_series()
        )
    return sorted(name for name in maybe if name != "0" or _is_many_people(rows, name))


def _is_many_people(rows: pl.DataFrame, name: str) -> bool:
    def distinct(column: str) -> int:
        return rows.lazy().filter(user_id=name).select(column).drop_nulls().unique().collect().height

    if "email" in rows.columns and distinct("email") > 1:
        return True
    if "order_id" not in rows.columns or (rows["user_id"] == name).sum() <= rows.height / 50:
        return False
    busiest, orders = 1, distinct("order_id")
    for lines in whole_groups(rows, "user_id", "order_id"):
        others = lines.filter(pl.col("user_id") != name).group_by("user_id").agg(pl.n_unique("order_id"))
        busiest = max(busiest, *others["order_id"].top_k(1), 1)
    return orders >= 3 * busiest or (orders > 1 and not (rows["user_id"] == "1").any())


def _with_kinds(cells: CellParser, rows: pl.DataFrame, own_events: Collection[str]) -> pl.DataFrame:
    if "type" in rows.columns:
        header = cells.reading.columns.pop("type")
        if "event" not in rows.columns:
            rows, cells.reading.columns["event"] = rows.rename({"type": "event"}), header
    if "event" in rows.columns:
        rows = rows.with_columns(event_kinds(rows["event"], own_events))
        rows = cells.reading.without(
            rows, pl.col("event") == OTHER, "a list, page, checkout or cart-removal event"
        )
    cells.learn_decimal(rows, *NUMBER_COLUMNS)
    # What names no product is set aside, so its cells need not be numbers: a row of units, a subtotal.
    for name in NUMBER_COLUMNS:
        if name in rows.columns:
            if rows[name].dtype == pl.String and rows["item_id"].has_nulls():
                rows = with_columns(rows, **{name: pl.when(pl.col("item_id").is_not_null()).then(name)})
            rows = rows.with_columns(cells.numbers(rows, name))
    if "line_total" in rows.columns and not rows.get_column("price", default=pl.Series()).count():
        units = pl.col("quantity").fill_null(1).replace(0, None) if "quantity" in rows.columns else pl.lit(1)
        rows = with_columns(rows, price=(pl.col("line_total") / units).abs())
    if "quantity" not in rows.columns or not (rows["quantity"] < 0).any():
        return rows
    event = pl.col("event") if "event" in rows.columns else pl.lit("purchase")
    sent_back = event.fill_null("purchase").is_in(["purchase", CANCEL]) & (pl.col("quantity") < 0)
    return with_columns(rows, event=pl.when(sent_back).then(pl.lit("return")).otherwise(event))


def read_event_times(cells: CellParser, rows: pl.DataFrame) -> pl.Series:
    """The date, with the time of day and the zone if those have columns of their own."""

    def with_clock(piece: pl.DataFrame) -> pl.Series:
        date = cells.text(piece, "timestamp").str.replace(r"[ T]00:00:00(\.0+)?$", "")
        days = date.str.extract(r"^(\d{5})$").cast(pl.Int32)  # as a spreadsheet counts them
        date = (days - _SPREADSHEET_DAY_OF_1970).cast(pl.Date).cast(pl.String).fill_null(date)
        clock = cells.text(piece, "time_of_day").str.extract(r"(\d{1,2}:\d\d.*)")
        return date.zip_with(date.str.contains(":") | clock.is_null(), date + " " + clock)

    if "time_of_day" in rows.columns:
        rows = rows.with_columns(piecewise(rows, with_clock))
    return read_times(cells, rows, "timestamp", zones="time_zone")


def _with_times(cells: CellParser, rows: pl.DataFrame) -> pl.DataFrame:
    rows = rows.with_columns(read_event_times(cells, rows))
    if rows.height and not rows["timestamp"].count():
        cells.reading.notes.append("the date column is empty, so row order stands in for time")
        return rows
    return cells.reading.without(rows, rows["timestamp"].is_null(), "no date")


def _with_ratings(cells: CellParser, rows: pl.DataFrame) -> pl.DataFrame:
    rated = "rating" in rows.columns and rows["rating"].count() > 0
    if "event" not in rows.columns:
        seldom_rated = rated and 2 * rows["rating"].count() < rows.height
        if not rated or seldom_rated or {"order_id", "quantity"} & set(rows.columns):
            if rated:
                cells.reading.notes.append("these are order lines, so their ratings are not used")
            return rows.drop("rating", strict=False)
        rows = with_columns(rows, event=pl.lit("rating"))
    is_rating = pl.col("event") == "rating"
    if rated:
        return cells.reading.without(rows, is_rating & pl.col("rating").is_null(), "a rating with no value")
    if (rows["event"] == "rating").any():
        cells.reading.notes.append("reviews have no stars here, so each counts as a purchase")
        return with_columns(rows, event=pl.col("event").replace("rating", "purchase"))
    return rows

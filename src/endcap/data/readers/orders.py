"""Rules about whole orders: which are void, and which lines are the stockroom's bookkeeping."""

import polars as pl

from endcap.data.readers.cells import BLANK, keywords, of_distinct
from endcap.data.readers.kinds import CANCEL
from endcap.data.tables import Reading, with_blanks

_VOID_FOR_GOOD = (
    r"^(wc |order |fully )?(cancell?ed|cancell?ation|void(ed)?|refund(ed)?|trash(ed)?|deleted|fraud|charge ?back"
    r"|storniert|erstattet|annul[eé]e?|rembours[eé]e?|cancelado|geannuleerd)\b"
)
_VOID_FOR_NOW = (
    r"^(wc |payment |checkout |auto )?(failed|draft|declined|denied|rejected|expired|abandoned|incomplete)$"
)
_NOT_CANCELLED = [*BLANK, "n a", "not set", "false", "f", "no", "n", "0", "0 0", "nat", "nan"]
_REASON = "cancelled, failed or fully refunded"


def spread_over_orders(rows: pl.DataFrame, *names: str) -> pl.DataFrame:
    """Many exports give an order's customer and date on its first line only."""
    if "order_id" not in rows.columns:
        return rows
    orders = rows["order_id"]
    for name in names:
        if name in rows.columns and rows[name].has_nulls():
            blank = rows[name].is_null()
            changes = (blank != blank.shift()).arg_true()
            if (orders.gather(changes) == orders.gather(changes - 1)).any():
                known = rows.select("order_id", name).drop_nulls().unique("order_id", keep="first")
                rows = rows.with_columns(rows[name].fill_null(orders.replace_strict(*known, default=None)))
    return rows


def without_void_orders(rows: pl.DataFrame, reading: Reading) -> tuple[pl.DataFrame, pl.DataFrame | None]:
    """The rows that stand, and `Tables.voided`. The news may come on any of an order's rows."""
    statuses = [
        of_distinct(rows[name], keywords) for name in ("status", "payment_status") if name in rows.columns
    ]
    if not statuses and "cancelled_at" not in rows.columns and not _may_cancel(rows):
        return rows, None
    final, passing, stated = pl.lit(False), pl.lit(False), pl.lit(False)
    for status in statuses:
        final |= pl.lit(status.str.contains(_VOID_FOR_GOOD).fill_null(False))
        passing |= pl.lit(status.str.contains(_VOID_FOR_NOW).fill_null(False))
        stated |= pl.lit(status.is_not_null())
    if "cancelled_at" in rows.columns:
        when = of_distinct(rows["cancelled_at"], keywords)
        final |= pl.lit((~when.is_in(_NOT_CANCELLED) & ~when.str.starts_with("0000")).fill_null(False))
    ordered = pl.lit(True)
    if "event" in rows.columns:
        event = pl.col("event").fill_null("purchase")
        ordered = event.is_in(["purchase", "return", CANCEL])
        # A refund that names a product returns that product. One that names none returns everything.
        final = (
            pl.when(event == "return").then(pl.col("item_id").is_null()).otherwise(final | (event == CANCEL))
        )
    marked = rows.with_columns(_final=final & ordered, _void=(final | passing) & ordered)
    if not marked["_void"].any():
        return rows, None
    if "order_id" not in rows.columns:
        return reading.without(rows, marked["_void"], _REASON), None

    void, line = pl.col("_void"), pl.struct("order_id", "item_id")
    named = pl.col("order_id").is_not_null()
    marked = marked.with_columns(
        _gone=void | (named & ordered & pl.col("_final").any().over(line)), _stated=stated
    )
    orders = marked.filter(
        named, pl.col("order_id").is_in(pl.col("order_id").filter(void).implode())
    ).group_by("order_id", maintain_order=True)
    whole = (pl.col("_final") & pl.col("item_id").is_null()).any() | ~(
        pl.col("_stated") & ~pl.col("_gone")
    ).any()
    voided = orders.agg(whole=whole, final=pl.col("_final").any()).filter("whole").drop("whole")
    gone = pl.lit(marked["_gone"]) | (ordered & pl.col("order_id").is_in(voided["order_id"].implode()))
    lines = marked.filter(named, "_final").join(voided, on="order_id", how="anti")
    lines = lines.select("order_id", "item_id", final=True).unique(maintain_order=True)
    return reading.without(rows, gone, _REASON), pl.concat([lines, voided], how="diagonal")


def _may_cancel(rows: pl.DataFrame) -> bool:
    return "event" in rows.columns and (rows["item_id"].has_nulls() or (rows["event"] == CANCEL).any())


def without_write_offs(rows: pl.DataFrame, reading: Reading) -> pl.DataFrame:
    """A sales ledger also moves stock: lost or found, for no customer and at no price."""
    if not {"user_id", "price", "quantity"} <= set(rows.columns) or not rows["user_id"].has_nulls():
        return rows
    unpaid = pl.col("user_id").is_null() & (pl.col("price") == 0)
    if "visitor_id" in rows.columns:
        unpaid &= pl.col("visitor_id").is_null()
    if not rows.select((unpaid & (pl.col("quantity") < 0)).any()).item():
        return rows
    # A guest's free gift comes with something that was paid for.
    orders = with_blanks(rows, pl.String, "order_id")["order_id"]
    paid = orders.is_in(orders.filter(rows["user_id"].is_null() & (rows["price"] != 0)).implode()).fill_null(
        False
    )
    return reading.without(
        rows, unpaid & pl.lit(~paid), "stock write-off or correction (no customer, no price)"
    )


def with_returned_lines(rows: pl.DataFrame) -> pl.DataFrame:
    """A line whose status is "returned" was bought and then sent back."""
    if "status" not in rows.columns:
        return rows
    rows = with_blanks(rows, pl.String, "event")
    bought = pl.col("event").fill_null("purchase") == "purchase"
    returned = rows.filter(bought, of_distinct(rows["status"], keywords) == "returned")
    return pl.concat([rows, returned.with_columns(event=pl.lit("return"))]) if returned.height else rows

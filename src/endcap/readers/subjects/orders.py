"""Rules about whole orders: which are void, and which lines are the stockroom's bookkeeping."""

import numpy as np
import polars as pl

from endcap.data.spilling import collected, piecewise, where, whole_groups, with_columns
from endcap.data.tables import Reading
from endcap.readers.values.cells import BLANK
from endcap.readers.values.kinds import CANCEL
from endcap.readers.values.text import keywords, of_distinct

_VOID_FOR_GOOD = (
    r"^(wc |order |fully )?(cancell?ed|cancell?ation|void(ed)?|refund(ed)?|trash(ed)?|deleted|fraud|charge ?back"
    r"|storniert|erstattet|annul[eé]e?|rembours[eé]e?|cancelado|geannuleerd)\b"
)
_VOID_FOR_NOW = (
    r"^(wc |payment |checkout |auto )?(failed|draft|declined|denied|rejected|expired|abandoned|incomplete)$"
)
_NOT_CANCELLED = [*BLANK, "n a", "not set", "false", "f", "no", "n", "0", "0 0", "nat", "nan"]
_REASON = "cancelled, failed or fully refunded"
_STANDS, _FOR_NOW, _FOR_GOOD = 1, 2, 3  # what a status says of its order; 0 is a blank one


def spread_over_orders(rows: pl.DataFrame, *names: str) -> pl.DataFrame:
    """Many exports give an order's customer and date on its first line only."""
    if "order_id" not in rows.columns:
        return rows
    same_order = pl.col("order_id") == pl.col("order_id").shift()
    for name in names:
        if name in rows.columns and rows[name].has_nulls():
            blank = pl.col(name).is_null()
            if where(rows, same_order & (blank != blank.shift())).any():
                rows = rows.with_columns(_filled_by_order(rows, name))
    return rows


def _filled_by_order(rows: pl.DataFrame, name: str) -> pl.Series:
    sources = np.arange(rows.height, dtype=np.uint32)
    first = pl.when(pl.col(name).is_not_null()).then("position").min().over("order_id")
    for lines in whole_groups(rows, "order_id", name):
        blanks = lines.with_columns(source=first).filter(pl.col(name).is_null()).drop_nulls("source")
        sources[blanks["position"].to_numpy()] = blanks["source"].to_numpy()
    values = rows[name]
    return piecewise(
        pl.DataFrame([values, pl.Series("source", sources)]), lambda piece: values.gather(piece["source"])
    )


def without_void_orders(rows: pl.DataFrame, reading: Reading) -> tuple[pl.DataFrame, pl.DataFrame | None]:
    """The rows that stand, and `Tables.voided`. The news may come on any of an order's rows."""
    if (marks := _marks(rows)) is None or not marks["void"].any():
        return rows, None
    if "order_id" not in rows.columns:
        return reading.without(rows, marks["void"], _REASON), None
    lines = marks.with_columns(rows["order_id"], rows["item_id"]).lazy().with_row_index("position")
    touched = lines.filter("void").select("order_id")
    final, line = pl.col("final"), pl.struct("order_id", "item_id")
    theirs = lines.join(touched, on="order_id", how="semi", maintain_order="left").collect()
    theirs = theirs.with_columns(gone=pl.col("void") | (pl.col("ordered") & final.any().over(line)))
    named_none, none_stands = (
        (final & pl.col("item_id").is_null()).any(),
        ~(pl.col("stated") & ~pl.col("gone")).any(),
    )
    theirs = theirs.with_columns(whole=(named_none | none_stands).over("order_id"))
    gone = (
        marks["void"]
        .clone()
        .scatter(theirs.filter(pl.col("gone") | (pl.col("ordered") & pl.col("whole")))["position"], True)
    )
    voided = [
        theirs.filter(final, ~pl.col("whole"))
        .select("order_id", "item_id", "final")
        .unique(maintain_order=True),
        theirs.filter("whole").group_by("order_id", maintain_order=True).agg(final.any()),
    ]
    return reading.without(rows, gone, _REASON), pl.concat(voided, how="diagonal")


def _marks(rows: pl.DataFrame) -> pl.DataFrame | None:
    """Whether each row is `ordered` (part of an order), `void`, void for good (`final`), and has a `stated` status."""
    statuses = [
        of_distinct(rows[name], _verdicts) for name in ("status", "payment_status") if name in rows.columns
    ]
    if not statuses and "cancelled_at" not in rows.columns and not _may_cancel(rows):
        return None
    verdict = pl.max_horizontal(0, *(each.name for each in statuses))
    final, ordered = verdict == _FOR_GOOD, pl.lit(True)
    rows = rows.with_columns(statuses)
    if "cancelled_at" in rows.columns:
        rows = rows.with_columns(of_distinct(rows["cancelled_at"], _are_cancelled))
        final |= pl.col("cancelled_at").fill_null(False)
    if "event" in rows.columns:
        event = pl.col("event").fill_null("purchase")
        ordered = event.is_in(["purchase", "return", CANCEL])
        # A refund that names a product returns that product. One that names none returns everything.
        final = (
            pl.when(event == "return").then(pl.col("item_id").is_null()).otherwise(final | (event == CANCEL))
        )
    marks = {
        "ordered": ordered,
        "final": final & ordered,
        "void": (final | (verdict == _FOR_NOW)) & ordered,
        "stated": verdict >= _STANDS,
    }
    return rows.lazy().with_columns(**marks).select(list(marks)).collect()


def _verdicts(statuses: pl.Series) -> pl.Series:
    words = pl.lit(keywords(statuses))
    verdict = (
        pl.when(words.str.contains(_VOID_FOR_GOOD)).then(_FOR_GOOD)
        .when(words.str.contains(_VOID_FOR_NOW)).then(_FOR_NOW)
        .when(words.is_not_null()).then(_STANDS)
    )  # fmt: skip
    return pl.select(verdict.cast(pl.UInt8)).to_series()


def _are_cancelled(moments: pl.Series) -> pl.Series:
    words = keywords(moments)
    return ~words.is_in(_NOT_CANCELLED) & ~words.str.starts_with("0000")


def _may_cancel(rows: pl.DataFrame) -> bool:
    return "event" in rows.columns and (rows["item_id"].has_nulls() or (rows["event"] == CANCEL).any())


def without_write_offs(rows: pl.DataFrame, reading: Reading) -> pl.DataFrame:
    """A sales ledger also moves stock: lost or found, for no customer and at no price."""
    if not {"user_id", "price", "quantity"} <= set(rows.columns) or not rows["user_id"].has_nulls():
        return rows
    unpaid = pl.col("user_id").is_null() & (pl.col("price") == 0)
    if "visitor_id" in rows.columns:
        unpaid &= pl.col("visitor_id").is_null()
    if not where(rows, unpaid & (pl.col("quantity") < 0)).any():
        return rows
    if "order_id" in rows.columns:  # a guest's free gift comes with something that was paid for
        paid = rows.lazy().filter(pl.col("user_id").is_null(), pl.col("price") != 0).select("order_id")
        unpaid &= ~pl.col("order_id").is_in(paid.unique().collect().to_series().implode()).fill_null(False)
    return reading.without(rows, unpaid, "stock write-off or correction (no customer, no price)")


def with_returned_lines(rows: pl.DataFrame) -> pl.DataFrame:
    """A line whose status is "returned" was bought and then sent back."""
    if "status" not in rows.columns:
        return rows
    sent_back = of_distinct(rows["status"], lambda statuses: keywords(statuses) == "returned")
    if not sent_back.any():
        return rows
    if "event" not in rows.columns:
        rows = with_columns(rows, event=pl.lit("purchase"))
    returned = rows.with_columns(sent_back).lazy().filter("status", event="purchase")
    returned = returned.with_columns(event=pl.lit("return")).drop("status")
    return pl.concat([rows.drop("status"), collected(returned, int(sent_back.sum()))])

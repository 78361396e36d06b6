"""Rules about whole orders: which fields they share, which are void or returned, and which lines are no sale."""

import numpy as np
import polars as pl

from endcap.data.long_tables import collected, piecewise, where, whole_groups, with_columns
from endcap.data.tables import Doubt, Reading, stacked
from endcap.errors import Remedy
from endcap.readers.headers.contents import DATE, EPOCH
from endcap.readers.values import codes
from endcap.readers.values.cells import CellParser
from endcap.readers.values.dates import read_times
from endcap.readers.values.kinds import CANCEL
from endcap.readers.values.text import BLANK, keywords, of_distinct

STATUS_COLUMNS = ("status", "payment_status", "line_status", "delivery_status")
WHOLE_LINE = 1e9  # a returned quantity that stands for all of a line, however many were bought

_WHO_AND_WHEN = ("user_id", "email", "visitor_id", "session_id", "timestamp")
_SHARED_BY_LINES = ("user_id", "email", "timestamp", "time_of_day", "time_zone", "device", "region")
_FLAGS = ("voided", "refunded", "returned", "test")
_NOT_CANCELLED = [*BLANK, "n a", "not set", "nat", "nan"]
_REASON = "cancelled, failed or fully refunded"
_STANDS, _FOR_NOW, _FOR_GOOD = 1, 2, 3  # what a status says of its order; 0 is a blank one
_VERDICTS = {"cancelled": _FOR_GOOD, "failed": _FOR_NOW}


def with_fields_of_orders(rows: pl.DataFrame) -> pl.DataFrame:
    """Many exports give an order's customer and date, or even its number, on its first line only."""
    rows = _with_continuation_lines(rows)
    if "order_id" not in rows.columns:
        return rows
    same_order = pl.col("order_id") == pl.col("order_id").shift()

    def is_patchy(name: str) -> bool:
        blank = pl.col(name).is_null()
        has_blanks = name in rows.columns and rows[name].has_nulls()
        return has_blanks and where(rows, same_order & (blank != blank.shift())).any()

    names = [name for name in _SHARED_BY_LINES if is_patchy(name)]
    if "timestamp" in names:  # a flag that no later line has is the order's too
        undated = pl.col("timestamp").is_null()
        flags = [name for name in _FLAGS if name in rows.columns]
        names += [name for name in flags if not where(rows, undated & pl.col(name).is_not_null()).any()]
    return rows.with_columns(_filled_by_order(rows, name) for name in names)


def _with_continuation_lines(rows: pl.DataFrame) -> pl.DataFrame:
    """Where the lines that lack an order's number also lack its customer and date, they continue the order above."""
    described = [name for name in _WHO_AND_WHEN if name in rows.columns]
    if "order_id" in rows.columns:
        leader = "order_id"
    elif "timestamp" in described and len(described) > 1:
        leader = "timestamp"
    else:
        return rows
    if not rows[leader].has_nulls() or rows[leader][0] is None or "event" in rows.columns:
        return rows
    continues = pl.col(leader).is_null() & pl.col("item_id").is_not_null()
    says_more = pl.any_horizontal(False, *(pl.col(name).is_not_null() for name in described))
    if where(rows, continues & says_more).any():
        return rows
    places = np.arange(rows.height, dtype=np.uint32)
    leaders = np.maximum.accumulate(np.where(rows[leader].is_null().to_numpy(), 0, places))
    sources = np.where(where(rows, continues).to_numpy(), leaders, places)
    names = ["order_id"] if leader == "order_id" else [*described, *set(_SHARED_BY_LINES) & set(rows.columns)]
    return rows.with_columns(_gathered(rows[name], sources) for name in dict.fromkeys(names))


def _gathered(values: pl.Series, sources: np.ndarray) -> pl.Series:
    places = pl.DataFrame([values, pl.Series("source", sources)])
    return piecewise(places, lambda piece: values.gather(piece["source"]))


def _filled_by_order(rows: pl.DataFrame, name: str) -> pl.Series:
    sources = np.arange(rows.height, dtype=np.uint32)
    first = pl.when(pl.col(name).is_not_null()).then("position").min().over("order_id")
    for lines in whole_groups(rows, "order_id", name):
        blanks = lines.with_columns(source=first).filter(pl.col(name).is_null()).drop_nulls("source")
        sources[blanks["position"].to_numpy()] = blanks["source"].to_numpy()
    return _gathered(rows[name], sources)


def holds_dates(cells: CellParser, rows: pl.DataFrame, name: str) -> bool:
    """Whether a column such as "Returned" says when, and not just whether."""
    return cells.text(rows, name).str.contains(f"{DATE}|{EPOCH}").any()


def marked(cells: CellParser, rows: pl.DataFrame, name: str) -> pl.Series:
    """Where a flag is set: by a yes, a date or any word that is not a no."""
    if name not in rows.columns:
        return pl.repeat(False, rows.height, eager=True).alias(name)
    return of_distinct(cells.text(rows, name), _are_set).cast(pl.Boolean).fill_null(False)


def _are_set(values: pl.Series) -> pl.Series:
    is_no = [codes.meaning_of(each, codes.FLAGS) == "no" or _is_standing(each) for each in values]
    return ~keywords(values).fill_null("").is_in(_NOT_CANCELLED) & ~pl.Series(is_no, dtype=pl.Boolean)


def _is_standing(value: str) -> bool:
    return codes.keywords_of(value) in ("active", "valid", "ok", "kept")


def without_other_lines(cells: CellParser, rows: pl.DataFrame) -> pl.DataFrame:
    """Set aside tests, lines that the export calls shipping or tax, and second lines for one purchase."""
    reading = cells.reading
    if "test" in rows.columns:
        rows = reading.without(rows, marked(cells, rows, "test"), "a test order")
    if "parent_line_id" in rows.columns:
        is_child = cells.ids(rows, "parent_line_id").fill_null("0") != "0"
        rows = reading.without(rows, is_child, "part of another line")
    if "line_type" not in rows.columns:
        return rows
    rows = rows.with_columns(cells.meanings(rows, "line_type", codes.LINE_TYPES))
    rows = reading.without(rows, pl.col("line_type") == "other", "shipping, tax, a discount or a note")
    if "parent_line_id" in rows.columns or "order_id" not in rows.columns:
        return rows
    # The parent line has the price, and both have the chosen variant's SKU.
    product = "sku" if "sku" in rows.columns else "item_id"
    follows_parent = (pl.col("line_type") == "parent").any().over("order_id", product)
    return reading.without(rows, follows_parent & (pl.col("line_type") == "product"), "part of another line")


def with_known_statuses(cells: CellParser, rows: pl.DataFrame) -> pl.DataFrame:
    """Statuses as the meanings of `codes.ORDER_STATUSES`. An unknown one stands, and is reported."""
    for name in (name for name in STATUS_COLUMNS if name in rows.columns):
        meanings = cells.meanings(rows, name, codes.ORDER_STATUSES)
        if meanings.null_count() > rows[name].null_count() and (
            unknown := cells.unknown(rows, name, meanings)
        ):
            joined = (join.columns[name] for join in cells.reading.joins if name in join.columns)
            header = cells.reading.columns.get(name) or next(joined, name)
            text = f"The column {header!r} says {', '.join(map(repr, unknown))}, which endcap does not know"
            key, *more_keys = (f"{name}:{code}" for code in unknown)
            remedy = Remedy("Leave one out", "codes", ("cancelled",), key, tuple(more_keys))
            cells.reading.doubts.append(Doubt(f"{text}, so those rows count.", remedy))
            is_unknown = meanings.is_null() & cells.text(rows, name).is_not_null()
            meanings = piecewise(pl.DataFrame([meanings, is_unknown.alias("unknown")]), _standing_if_unknown)
        rows = rows.with_columns(meanings)
    return rows


def _standing_if_unknown(piece: pl.DataFrame) -> pl.Series:
    return piece.to_series().set(piece["unknown"], "standing")


def without_void_lines(cells: CellParser, rows: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame | None]:
    """The rows that stand, and `Tables.voided`. Each line's `returned_quantity` is settled too."""
    rows = _with_returned_quantities(cells, rows)
    rows, voided = _without_void_orders(cells, rows)
    if not {"voided", "cancelled_quantity", "returned_quantity"} & set(rows.columns):
        return rows, voided
    bought = cells.numbers(rows, "quantity").fill_null(1)
    cancelled = cells.numbers(rows, "cancelled_quantity").abs()
    void = marked(cells, rows, "voided") | ((cancelled > 0) & (cancelled >= bought)).fill_null(False)
    if "returned_quantity" in rows.columns:  # what was sent back stays a purchase and its return
        refunded = (
            (rows["returned_quantity"] >= bought.abs()).fill_null(False) & ~rows["returned"] & (bought > 0)
        )
        void |= _throughout_order(rows, refunded | void)
    if "order_id" in rows.columns and void.any():
        lines = pl.LazyFrame([rows["order_id"], rows["item_id"], void.alias("final")]).drop_nulls()
        touched = lines.join(lines.filter("final"), on="order_id", how="semi", maintain_order="left")
        # A till may void a line and ring the same product up again.
        gone = (
            touched.group_by("order_id", "item_id", maintain_order=True).agg(pl.all("final")).filter("final")
        )
        voided = stacked(voided, gone.collect())
    return cells.reading.without(rows, void, _REASON), voided


def _throughout_order(rows: pl.DataFrame, holds: pl.Series) -> pl.Series:
    if "order_id" not in rows.columns or not holds.any():
        return holds
    lines = pl.DataFrame([rows["order_id"], holds.alias("holds")])
    whole = (
        pl.when(pl.col("order_id").is_null()).then("holds").otherwise(pl.col("holds").all().over("order_id"))
    )
    return where(lines, whole)


def _with_returned_quantities(cells: CellParser, rows: pl.DataFrame) -> pl.DataFrame:
    """A flag, a date, a status or a quantity may say that a line came back. `returned` is false for a mere refund."""
    statuses = [pl.col(name) == "returned" for name in STATUS_COLUMNS if name in rows.columns]
    by_status = where(rows, pl.any_horizontal(statuses)) if statuses else pl.Series([False])
    if not by_status.any() and not {"returned", "refunded", "returned_quantity"} & set(rows.columns):
        return rows
    for name in ("returned", "refunded"):
        if name in rows.columns and "returned_at" not in rows.columns and holds_dates(cells, rows, name):
            rows = rows.with_columns(read_times(cells, rows, name).alias("returned_at"))
    returned = marked(cells, rows, "returned") | by_status
    rows = rows.with_columns(
        returned, marked(cells, rows, "refunded"), cells.numbers(rows, "returned_quantity")
    )
    counted, flagged = pl.col("returned_quantity").abs(), pl.col("returned") | pl.col("refunded")
    return with_columns(
        rows, returned_quantity=pl.when(counted > 0).then(counted).when(flagged).then(WHOLE_LINE)
    )


def _without_void_orders(cells: CellParser, rows: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame | None]:
    """By statuses and cancellations. The news may come on any of an order's rows."""
    reading = cells.reading
    if (marks := _marks(cells, rows)) is None or not marks["void"].any():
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


def _marks(cells: CellParser, rows: pl.DataFrame) -> pl.DataFrame | None:
    """Whether each row is `ordered` (part of an order), `void`, void for good (`final`), and has a `stated` status."""
    statuses = [of_distinct(rows[name], _verdicts) for name in STATUS_COLUMNS if name in rows.columns]
    if not statuses and "cancelled_at" not in rows.columns and not _may_cancel(rows):
        return None
    verdict = pl.max_horizontal(0, *(each.name for each in statuses))
    final, ordered, stated = verdict == _FOR_GOOD, pl.lit(True), verdict >= _STANDS
    rows = rows.with_columns(statuses)
    if "cancelled_at" in rows.columns:
        says_no = cells.meanings(rows, "cancelled_at", {"no": codes.NO}).is_not_null()
        rows = rows.with_columns(marked(cells, rows, "cancelled_at"), says_no.alias("says_no"))
        final, stated = final | pl.col("cancelled_at"), stated | pl.col("says_no")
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
        "stated": stated,
    }
    return rows.lazy().with_columns(**marks).select(list(marks)).collect()


def _verdicts(meanings: pl.Series) -> pl.Series:
    return pl.Series([_VERDICTS.get(each, _STANDS) for each in meanings], dtype=pl.UInt8)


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
    """A line that was bought and then sent back is two events."""
    if "returned_quantity" not in rows.columns or not rows["returned_quantity"].count():
        return rows
    if "event" not in rows.columns:
        rows = with_columns(rows, event=pl.lit("purchase"))
    back = rows.lazy().filter(pl.col("returned_quantity").is_not_null(), event="purchase")
    back = back.with_columns(event=pl.lit("return"))
    if "quantity" in rows.columns:
        back = back.with_columns(
            quantity=pl.min_horizontal("quantity", pl.col("returned_quantity").replace(WHOLE_LINE, None))
        )
    if {"returned_at", "timestamp"} <= set(rows.columns):
        back = back.with_columns(timestamp=pl.max_horizontal("timestamp", "returned_at"))
    return pl.concat([rows, collected(back, rows["returned_quantity"].count())])

"""What a product costs now, and what it costs when nothing is off."""

from datetime import UTC, datetime, time

import polars as pl

from endcap.readers.values.cells import CellParser
from endcap.readers.values.dates import read_times

FULL_PRICE = "compare_at_price"


def current_prices(cells: CellParser, rows: pl.DataFrame) -> pl.Series:
    """The sale price while its sale runs, by the wall clock; else the usual one."""
    sale = cells.numbers(rows, "sale_price")
    on_sale = (sale > 0).fill_null(False)
    if on_sale.any() and {"sale_starts", "sale_ends"} & set(rows.columns):
        now = datetime.now(UTC)
        starts, ends = _moments(cells, rows, "sale_starts"), _ends(cells, rows)
        pending, ending = (on_sale & (each > now).fill_null(False) for each in (starts, ends))
        if len(changes := pl.concat([starts.filter(pending), ends.filter(ending)])):
            cells.reading.notes.append(
                f"prices are today's; the next sale starts or ends on {changes.sort().dt.date()[0]}, so import "
                "the products again then"
            )
        on_sale &= ~pending & (ends > now).fill_null(True)
    return sale.zip_with(on_sale, cells.numbers(rows, "price"))


def _moments(cells: CellParser, rows: pl.DataFrame, name: str) -> pl.Series:
    return read_times(cells, rows.with_columns(rows.get_column(name, default=cells.text(rows, name))), name)


def _ends(cells: CellParser, rows: pl.DataFrame) -> pl.Series:
    """A sale that ends on a date, at no time, lasts through that day."""
    written = rows.get_column("sale_ends", default=None)
    if written is not None and written.dtype == pl.Datetime:
        whole_day = written.dt.time() == time()
    else:
        whole_day = ~cells.text(rows, "sale_ends").str.contains(r":|^\d{9}")
    ends = _moments(cells, rows, "sale_ends")
    return ends.dt.offset_by("1d").zip_with(whole_day.fill_null(False), ends)


def with_full_prices(
    cells: CellParser, rows: pl.DataFrame, items: pl.DataFrame, offers: pl.DataFrame
) -> pl.DataFrame:
    """That of the variant which prices the product. With no sale it is the price, so a later export can end one."""
    if FULL_PRICE in items.columns or not {"sale_price", FULL_PRICE} & set(rows.columns):
        return items
    written = pl.DataFrame([cells.numbers(rows, name) for name in (FULL_PRICE, "price")])
    offers = offers.with_columns(written.max_horizontal().alias(FULL_PRICE))
    full = offers.group_by("item_id", "price").agg(pl.col(FULL_PRICE).max())
    return items.join(full, on=["item_id", "price"], how="left", maintain_order="left")

"""A product list's prices, and the dates of its sales."""

from datetime import time

import polars as pl

from endcap.catalogue import fields as f
from endcap.readers.subjects.attributes import PREFIX
from endcap.readers.values.cells import CellParser
from endcap.readers.values.dates import read_times


def read_prices(cells: CellParser, rows: pl.DataFrame) -> dict[str, pl.Series]:
    """The fields that the rows have. A list with no price at all says nothing of prices."""
    if PREFIX + f.FULL_PRICE in rows.columns and f.FULL_PRICE not in rows.columns:
        rows = rows.rename({PREFIX + f.FULL_PRICE: f.FULL_PRICE})
    amounts = (f.PRICE, f.SALE_PRICE, f.FULL_PRICE, f.COST)
    fields = {name: cells.numbers(rows, name) for name in amounts if name in rows.columns}
    for name in (f.PRICE, f.COST):
        if name in fields and not fields[name].count() and "needs_price" not in rows.columns:
            del fields[name]
    if f.SALE_PRICE in fields and fields[f.SALE_PRICE].count():
        if f.SALE_STARTS in rows.columns:
            fields[f.SALE_STARTS] = read_times(cells, rows, f.SALE_STARTS)
        if f.SALE_ENDS in rows.columns:
            fields[f.SALE_ENDS] = _ends(cells, rows)
    for name in (f.CURRENCY, PREFIX + f.CURRENCY):
        if (currencies := cells.text(rows, name)).count():
            fields[f.CURRENCY] = currencies.str.to_uppercase()
    if f.CURRENCY not in fields and rows.schema.get(f.PRICE) == pl.String:
        currencies = rows[f.PRICE].str.extract(r"\d ?([A-Z]{3})\s*$")  # "12.00 EUR", as in a feed
        fields |= {f.CURRENCY: currencies} if currencies.count() else {}
    return fields


def _ends(cells: CellParser, rows: pl.DataFrame) -> pl.Series:
    """A sale that ends on a date, at no time, lasts through that day."""
    written = rows[f.SALE_ENDS]
    if written.dtype == pl.Datetime:
        whole_day = written.dt.time() == time()
    else:
        whole_day = ~cells.text(rows, f.SALE_ENDS).str.contains(r":|^\d{9}")
    ends = read_times(cells, rows, f.SALE_ENDS)
    return ends.dt.offset_by("1d").zip_with(whole_day.fill_null(False), ends)

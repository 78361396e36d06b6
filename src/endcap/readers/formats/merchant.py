"""Google Merchant Center feeds, as TSV or XML."""

import polars as pl

from endcap.readers.formats.base import SheetFormat
from endcap.readers.headers.vocabulary import ITEMS
from endcap.readers.values.cells import CellParser


def _feed(cells: CellParser, rows: pl.DataFrame) -> pl.DataFrame:
    """A sale's dates come as one ISO 8601 interval."""
    if "sale_period" not in rows.columns:
        return rows
    header = cells.reading.columns.pop("sale_period")
    cells.reading.columns |= {"sale_starts": header, "sale_ends": header}
    period = cells.text(rows, "sale_period").str.split_exact("/", 1)
    return rows.with_columns(period.struct.rename_fields(["sale_starts", "sale_ends"]).struct.unnest())


FEED = SheetFormat(
    "Google Merchant feed",
    "items",
    lambda sheet: sheet.has("id", "title", "availability") and (sheet.has("link") or sheet.has("image_link")),
    {
        **ITEMS,
        "item_id": "id",
        "category": "product_type; google_product_category",
        "sale_period": "sale_price_effective_date",
    },
    _feed,
    attributes=r"^(?!shipping|tax|additional.image|availability|sale.price|mobile.link|identifier)",
)

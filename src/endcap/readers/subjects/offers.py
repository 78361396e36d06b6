"""Stock and reductions that a plain table of products states in its own way, as the usual columns."""

import polars as pl

from endcap.readers.values import codes
from endcap.readers.values.cells import CellParser

_REDUCTIONS = ("is_reduced", "discount", "discount_type")


def with_counted_stock(cells: CellParser, rows: pl.DataFrame) -> pl.DataFrame:
    """A column of counts may have words among them. "Out of stock" is none, and "Unlimited" is not counted."""
    if rows.schema.get("stock") != pl.String or not cells.text(rows, "stock").str.contains(r"\d").any():
        return rows
    words = cells.meanings(rows, "stock", codes.STOCK_WORDS)
    counts = pl.when(words == "none").then(pl.lit("0")).when(words.is_null()).then("stock")
    return rows.with_columns(stock=counts)


def with_reductions(cells: CellParser, rows: pl.DataFrame) -> pl.DataFrame:
    """A sale price may be switched off, or be given as a product's discount, in percent or in money."""
    if {"is_reduced", "sale_price"} <= set(rows.columns):
        is_off = cells.meanings(rows, "is_reduced", codes.FLAGS).eq_missing("no")
        rows = rows.with_columns(pl.when(~is_off).then("sale_price"))
    if {"discount", "price", "item_id"} <= set(rows.columns):
        is_percent = cells.meanings(rows, "discount_type", {"percent": "percent(age)?"})
        rows = rows.with_columns(cells.numbers(rows, "price"), cells.numbers(rows, "discount"), is_percent)
        discount, kind = (
            pl.col(name).first(ignore_nulls=True).over("item_id") for name in ("discount", "discount_type")
        )
        off = pl.when(kind == "percent").then(pl.col("price") * discount / 100).otherwise(discount)
        rows = rows.with_columns(sale_price=pl.when(off > 0).then((pl.col("price") - off).round(2)))
    return rows.drop(_REDUCTIONS, strict=False)

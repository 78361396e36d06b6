"""Columns that endcap has no name for, kept as attributes of products or customers."""

import re
from collections.abc import Collection

import polars as pl

from endcap.catalogue.fields import market_name
from endcap.readers.containers.sheet import Sheet
from endcap.readers.values.cells import CellParser
from endcap.readers.values.text import BLANK, one_spelling

PREFIX = "attribute:"  # until the standard columns have been read
BY_MARKET = "market:"  # then a field and a market, as in "market:price:germany"
_FIELDS_BY_MARKET = {
    **{name: name for name in ("price", "sale_price", "compare_at_price", "currency", "stock")},
    **{name: name for name in ("title", "description", "category", "url", "image_url")},
    "included": "@included",
}
_UNITS = r"(per )?\d* ?(unit|each|piece|item|pack|box|case|[km]?g|lbs?|oz|[cm]?l|lit(re|er)|[cm]?m[23²³]?|day|month)"
_RESERVED = (
    "item_id", "user_id", "title", "description", "category", "brand", "tags", "price", "cost", "stock",
    "available", "group_id", "created_at", "image_url", "url",
)  # fmt: skip


def attribute_name(header: str) -> str:
    """A name that a rule can spell, "pack_size", and that is none of the standard ones."""
    label = re.sub(r"\s*\(product\.metafields.*|:(token|float)(_seq)?$", "", header.lower())
    name = re.sub(r"[\W_]+", "_", label).strip("_")
    return f"{name}_2" if name in _RESERVED else name


def attribute_columns(sheet: Sheet, used: Collection[int], wanted: str) -> dict[str, int]:
    """Positions of the other headers that match `wanted`, under their names as attributes."""
    columns: dict[str, int] = {}
    for at, header in enumerate(sheet.headers):
        if at not in used and (of_market := _of_a_market(header)):
            columns[of_market] = at
            continue
        name = attribute_name(header)
        if name and at not in used and re.search(wanted, header, re.IGNORECASE):
            while PREFIX + name in columns:
                name += "_2"
            columns[PREFIX + name] = at
    return columns


def _of_a_market(header: str) -> str | None:
    """The column's name, if the header is like "Price / Germany" or "stock:london", and not like "Price / kg"."""
    parts = re.fullmatch(r"\s*([a-z _-]+?)\s*[/:@]\s*(\w.*?)\s*", header.lower())
    if parts is None or re.fullmatch(f"{_UNITS}|(token|float)(_seq)?", parts[2]):
        return None
    field = _FIELDS_BY_MARKET.get(re.sub(r"[ -]", "_", parts[1]))
    return field and f"{BY_MARKET}{field}:{market_name(parts[2])}"


def read_attributes(cells: CellParser, rows: pl.DataFrame) -> list[pl.Series]:
    """Typed as Parquet would have them. A column with nothing in it is left out."""
    columns = (_typed(cells, rows, name) for name in rows.columns if name.startswith(PREFIX))
    return [column.alias(column.name.removeprefix(PREFIX)) for column in columns if column.count()]


def _typed(cells: CellParser, rows: pl.DataFrame, name: str) -> pl.Series:
    values = rows[name]
    if values.dtype.is_float() or values.dtype == pl.Decimal:
        numbers = values.cast(pl.Float64)
        return numbers.set(~numbers.is_finite().fill_null(True), None)
    if values.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return values
    text = cells.text(rows, name)
    filled = text.set(text.str.to_lowercase().is_in(BLANK).fill_null(False), None)
    if not filled.count() or re.search(r"[:_](id|code|zip|postcode|phone|gtin|ean|upc|isbn|mpn)$", name):
        return text
    if filled.str.contains(r"(?i)^(true|false)$").all():
        return filled.str.to_lowercase() == "true"
    if filled.str.contains(r"^-?(0|[1-9]\d{0,10})$").all():
        return filled.cast(pl.Int64, strict=False)
    mark = "[.,]" if "," in (cells.options.decimal, cells.decimal) or cells.separator == ";" else r"\."
    if filled.str.contains(rf"^-?(0|[1-9]\d{{0,10}})({mark}\d+)?([eE]-\d+)?$").all():
        return filled.str.replace(",", ".").cast(pl.Float64, strict=False)
    return one_spelling(text)

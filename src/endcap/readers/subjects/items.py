"""Any product list's rows, under endcap's names, made into a change to the catalogue."""

from dataclasses import replace
from pathlib import PurePath

import polars as pl

from endcap.catalogue import fields as f
from endcap.catalogue.changes import Change, Origin
from endcap.data.tables import Reading, Tables
from endcap.readers.headers.vocabulary import fold
from endcap.readers.subjects.attributes import PREFIX, read_attributes
from endcap.readers.subjects.markets import MARKET, in_markets
from endcap.readers.subjects.prices import read_prices
from endcap.readers.subjects.variants import GROUP, IS_VARIANT, OPTION, ROW_ID, ListKind, with_products
from endcap.readers.values.cells import CellParser
from endcap.readers.values.dates import read_times
from endcap.readers.values.text import as_labels, keywords, one_spelling, without_markup

KEY_COLUMNS = ("item_id", "sku", "variant_id", "title")  # the first that a row fills is its id
KIND = "list_kind"  # a column in which a format gives its `ListKind`

_IDS = {"variant_id": f.VARIANT_ID, "sku": f.SKU, "product_ref": f.NUMBER, "group_id": GROUP}
_AS_THEY_COME = {
    "name": f.ORDER_NAME,
    "options": f.OPTIONS,
    "is_variant": IS_VARIANT,
    "needs_price": f.NEEDS_PRICE,
    "marked_sold_out": f.MARKED_SOLD_OUT,
}
_ABOUT_STOCK = "stock|sold|order"
_WITHDRAWN = "discontinued|retired|hidden|deleted|draft|archived|disabled|inactive|unpublished"
_SAY_WHAT_IS_SOLD = (f.STOCK, f.IN_STOCK, f.AVAILABLE, f.STATUS, f.TRACKED)


def read_items(cells: CellParser, rows: pl.DataFrame) -> Tables:
    """Read a product list. Besides the common columns, a format may give these:

    `is_variant`; `options` and `name`, which are a variant's own label and what an order line calls it; a column
    for each option, as `option:size`; `variant_image`; `categories`, a list; the flags `in_stock`, `tracked`,
    `backorder`, `shared_stock` and `needs_price`; `publish_at`; and `list_kind`.
    """
    reading = cells.reading
    kind = ListKind(rows[KIND][0]) if KIND in rows.columns and rows.height else ListKind.TABLE
    given = set(rows.columns)
    rows = rows.with_columns(
        *(cells.ids(rows, name) for name in ("item_id", *_IDS)), cells.text(rows, "title")
    ).with_columns(item_id=pl.coalesce(KEY_COLUMNS))
    rows = reading.without(
        rows, ~pl.col("item_id").fill_null("").str.contains("[^[:punct:]]"), "no product id"
    )
    cells.learn_decimal(rows, f.PRICE, f.COST, f.SALE_PRICE, f.FULL_PRICE)
    fields = {
        **{attribute.name: attribute for attribute in read_attributes(cells, _without_standard_names(rows))},
        ROW_ID: rows["item_id"],
        **{field: rows[name] for name, field in (_IDS | _AS_THEY_COME).items() if name in given},
        **{name: rows[name] for name in rows.columns if name.startswith(OPTION)},
        **_descriptions(cells, rows, given),
        **read_prices(cells, rows),
        **_status(cells, rows),
        **read_stock(cells, rows),
    }
    table = with_products(pl.DataFrame(fields), kind)
    tables, products, variants = in_markets(cells, rows, table, kind)
    reading.kept, reading.variants = products, variants
    if variants > products:
        reading.notes.append(f"{variants:,} variants roll up to their products")
    says_what_is_sold = any(name in fields and fields[name].count() for name in _SAY_WHAT_IS_SOLD)
    is_described = "title" in fields and fields["title"].count() > 0 and kind != ListKind.TRANSLATIONS
    change = Change(
        source=PurePath(reading.name).name if reading.saved_at else reading.name,
        origin=Origin.IMPORT,
        rows=tuple(rows.relisting() if is_described and says_what_is_sold else rows for rows in tables),
        as_of=reading.saved_at,
        may_be_whole_range=is_described and says_what_is_sold,
        follows_renames=kind == ListKind.SHOPIFY,
    )
    return Tables(products=_by_file(change, reading), readings=(reading,))


def _by_file(change: Change, reading: Reading) -> tuple[Change, ...]:
    """Prices or stock that were joined from another file are news of their own, as of that file's time."""
    parts = []
    for name, fields in ((f.PRICE, f.PRICE_FIELDS), (f.STOCK, f.STOCK_FIELDS)):
        giving = [join for join in reading.joins if name in join.columns]
        if len(giving) == 1 and giving[0].saved_at not in (None, reading.saved_at):
            change, part = change.split_off(fields)
            parts.append(replace(part, source=PurePath(giving[0].table).name, as_of=giving[0].saved_at))
    return (change, *parts)


def _without_standard_names(rows: pl.DataFrame) -> pl.DataFrame:
    """A column that a plain table keeps as an attribute too, or that has a standard name, is read as that field."""
    taken = [
        name for name in (*f.STANDARD_TYPES, MARKET) if name not in (f.FULL_PRICE, f.CURRENCY, "categories")
    ]
    return rows.drop([PREFIX + name for name in taken], strict=False)


def _descriptions(cells: CellParser, rows: pl.DataFrame, given: set[str]) -> dict[str, pl.Series]:
    """A column with nothing in it is left out, since a file that has lost it must not blank the whole range."""
    columns = {name: cells.text(rows, name) for name in ("title", "url", "image_url", "variant_image")}
    columns |= {name: one_spelling(cells.text(rows, name)) for name in ("category", "brand")}
    columns |= {"description": without_markup(cells.text(rows, "description")), "tags": _tags(cells, rows)}
    if isinstance(rows.schema.get("category"), pl.List | pl.Array):
        listed = as_labels(rows["category"])
        columns |= {"category": listed.list.first(), "categories": listed}
    elif "categories" in given:
        columns["categories"] = rows["categories"]
    elif PREFIX + "categories" in given:
        columns["categories"] = _labels(cells, rows, PREFIX + "categories")
    columns |= {name: read_times(cells, rows, name) for name in ("created_at",) if name in given}
    if "publish_at" in given:
        columns[f.PUBLISH_AT] = read_times(cells, rows, "publish_at")
    is_message = cells.reading.saved_at is None and cells.reading.format.endswith("(JSON)")
    return {name: each for name, each in columns.items() if each.count() or (is_message and name in given)}


def _tags(cells: CellParser, rows: pl.DataFrame) -> pl.Series:
    return _labels(cells, rows, "tags")


def _labels(cells: CellParser, rows: pl.DataFrame, name: str) -> pl.Series:
    if isinstance(rows.schema.get(name), pl.List | pl.Array):
        return as_labels(rows[name])
    text = cells.text(rows, name).str.replace_all(r"""^\[['"]?|['"]?\]$|['"](,) ?['"]""", "$1")
    return text.str.extract_all(r"[^,;|\s]([^,;|]*[^,;|\s])?")


def _status(cells: CellParser, rows: pl.DataFrame) -> dict[str, pl.Series]:
    """Whether each row is published, and where it is shown. Blank where the file does not say."""
    fields = {}
    if "published" in rows.columns:
        words = keywords(cells.text(rows, "published"))
        flags = cells.flags(rows, "published", strict=False)
        by_flag = flags.replace_strict({True: f.ACTIVE, False: f.DRAFT}, default=None, return_dtype=pl.String)
        fields[f.STATUS] = words.zip_with(words.is_in(f.STATUSES).fill_null(False), by_flag)
    if "visibility" in rows.columns:
        words = keywords(cells.text(rows, "visibility"))
        fields[f.VISIBILITY] = words.set(~words.is_in(f.VISIBILITIES).fill_null(False), None)
    if "discontinued" in rows.columns:
        fields[f.DISCONTINUED] = cells.flags(rows, "discontinued", strict=False).fill_null(False)
    return fields


def read_stock(cells: CellParser, rows: pl.DataFrame) -> dict[str, pl.Series]:
    """The count, any word on stock, and the shop's own switch, which new stock does not lift."""
    flags = {
        "tracked": f.TRACKED,
        "backorder": f.BACKORDER,
        "shared_stock": f.SHARED_STOCK,
        "in_stock": f.IN_STOCK,
    }
    fields = {
        field: cells.flags(rows, name, strict=name == "in_stock")
        for name, field in flags.items()
        if name in rows.columns
    }
    if "stock" in rows.columns:
        is_text = rows.schema["stock"] in (pl.String, pl.Boolean)
        written = cells.text(rows, "stock") if is_text else None
        if written is not None and written.count() and not written.str.contains(r"\d").any():
            fields[f.IN_STOCK] = cells.flags(rows, "stock")  # "in stock", where a count was expected
        elif (counts := cells.numbers(rows, "stock")).count() or f.IN_STOCK in fields:
            fields[f.STOCK] = counts
    if "available" not in rows.columns:
        return fields
    said, words = cells.flags(rows, "available"), keywords(cells.text(rows, "available"))
    header = fold(cells.reading.columns.get("available", ""))
    is_withdrawn = words.str.contains(f"^({_WITHDRAWN})$").fill_null(False)
    table = pl.DataFrame({"said": said, "stock": fields.get(f.STOCK, said.clear(len(said)).cast(pl.Float64))})
    flag, is_empty = pl.col("said"), (pl.col("stock") <= 0).fill_null(False)
    if "stock" in header or "availability" in header or words.str.contains(_ABOUT_STOCK).any():
        fields[f.IN_STOCK] = said.fill_null(fields[f.IN_STOCK]) if f.IN_STOCK in fields else said
        if is_withdrawn.any():
            fields[f.LISTED] = pl.select(pl.when(is_withdrawn).then(False)).to_series()
        return fields
    # Unavailable with none left is only sold out; available with none left is a backorder.
    fields[f.AVAILABLE] = table.select(pl.when(flag | ~is_empty | is_withdrawn).then(flag)).to_series()
    if f.STOCK in fields:
        fields[f.IN_STOCK] = table.select(pl.when(flag & is_empty).then(True)).to_series()
    return fields

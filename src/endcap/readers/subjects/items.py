"""Any catalogue's rows, under endcap's names, made into products and their variants."""

from itertools import takewhile

import polars as pl

from endcap.data.tables import Tables
from endcap.data.variants import summed_up
from endcap.readers.subjects.attributes import read_attributes
from endcap.readers.subjects.prices import FULL_PRICE, current_prices, with_full_prices
from endcap.readers.values.cells import CellParser
from endcap.readers.values.dates import read_times
from endcap.readers.values.text import as_labels, one_spelling, without_markup

KEY_COLUMNS = ("item_id", "sku", "variant_id", "title")  # the first that a row fills is its id
_OTHER_IDS = ("variant_id", "sku", "product_ref")
_STOCKED = ("price", "stock", "available")


def read_items(cells: CellParser, rows: pl.DataFrame) -> Tables:
    """Besides the common columns, a format may give `name` (a variant's, on an order line) and `is_variant`."""
    reading = cells.reading
    rows = rows.with_columns(
        *(cells.ids(rows, name) for name in ("item_id", "group_id", *_OTHER_IDS)),
        *(cells.text(rows, name) for name in ("title", "name")),
    ).with_columns(item_id=pl.coalesce(KEY_COLUMNS))
    rows = reading.without(
        rows, ~pl.col("item_id").fill_null("").str.contains("[^[:punct:]]"), "no product id"
    )
    described = pl.DataFrame([rows["title"], *_descriptions(cells, rows), *read_attributes(cells, rows)])
    product = _product_of(rows)
    grouped = product != rows["item_id"]
    is_parent = (
        ~grouped & rows["group_id"].is_null() & rows["item_id"].is_in(product.filter(grouped).implode())
    )
    is_variant = rows["is_variant"] if "is_variant" in rows.columns else ~is_parent
    offers = rows.select(
        "sku",
        "product_ref",
        item_id=product,
        variant_id=pl.coalesce("variant_id", pl.when(grouped).then("item_id")),
        name=pl.coalesce("name", pl.when(grouped | is_parent).then("title")),
        **_offer(cells, rows, product, is_variant),
    )
    if product.is_unique().all():
        items = pl.DataFrame([product]).hstack(described).hstack(offers.select(_STOCKED))
    else:
        items = _rolled_up(described, offers, is_variant)
    items = with_full_prices(cells, rows, items, offers)
    variants = offers.filter(is_variant)
    # A parent's own SKU names the product too.
    parents = offers.filter(~is_variant).select("item_id", ref="sku").drop_nulls().unique("item_id")
    variants = variants.with_columns(
        pl.col("product_ref").fill_null(pl.col("item_id").replace_strict(*parents, default=None))
    )
    if variants.height > items.height:
        reading.notes.append(f"{variants.height:,} variants roll up to their products")
    if not {"available", "published", "discontinued"} & set(
        rows.columns
    ):  # the count alone decides, now and later
        items = items.with_columns(pl.when(pl.col("stock").is_null()).then("available"))
    reading.kept = items.height
    items = items.select(name for name in items.columns if name == "item_id" or items[name].count())
    plain = variants.height == items.height and not any(
        variants[name].count() for name in (*_OTHER_IDS, "name")
    )
    return Tables(items=items, variants=None if plain else variants, readings=(reading,))


def _product_of(rows: pl.DataFrame) -> pl.Series:
    """A row's group, which may be given as its parent's SKU; else the row itself."""
    skus = (
        rows.filter(pl.col("group_id").is_null())
        .select("sku", "item_id")
        .drop_nulls()
        .unique("sku", keep="first")
    )
    group = pl.col("group_id")
    if not (rows["item_id"] == "0").any():
        group = group.replace("0", None)  # a database's way to say "no parent"
    parent = pl.when(group.is_in(rows["item_id"].implode())).then(group).otherwise(group.replace(*skus))
    return rows.select(item_id=pl.coalesce(parent, "item_id")).to_series()


def _descriptions(cells: CellParser, rows: pl.DataFrame) -> list[pl.Series]:
    columns = [one_spelling(cells.text(rows, name)) for name in ("category", "brand")]
    columns += [cells.text(rows, name) for name in ("url", "image_url")]
    columns += [without_markup(cells.text(rows, "description")), _tags(cells, rows)]
    cells.learn_decimal(rows, "price", "cost", "sale_price", FULL_PRICE)
    columns.append(cells.numbers(rows, "cost"))
    if "created_at" in rows.columns:
        columns.append(read_times(cells, rows, "created_at"))
    return columns


def _tags(cells: CellParser, rows: pl.DataFrame) -> pl.Series:
    if isinstance(rows.schema.get("tags"), pl.List | pl.Array):
        return as_labels(rows["tags"])
    text = cells.text(rows, "tags").str.replace_all(r"""^\[['"]?|['"]?\]$|['"](,) ?['"]""", "$1")
    return text.str.extract_all(r"[^,;|\s]([^,;|]*[^,;|\s])?")


def _offer(
    cells: CellParser, rows: pl.DataFrame, product: pl.Series, is_variant: pl.Series
) -> dict[str, pl.Series]:
    """Each row's price, stock, and whether it can be ordered: null where the file does not say."""
    said = cells.flags(rows, "available")
    if (
        rows.schema.get("stock") in (pl.String, pl.Boolean)
        and not cells.text(rows, "stock").str.contains(r"\d").any()
    ):
        said = said.fill_null(cells.flags(rows, "stock"))  # "in stock", where a count was expected
        rows = rows.drop("stock")
    stock = cells.numbers(rows, "stock")
    published = cells.flags(rows, "published", strict=False)
    hidden = (~published).fill_null(False) | cells.flags(rows, "discontinued", strict=False).fill_null(False)
    hidden |= product.is_in(product.filter(hidden & ~is_variant).implode())
    return {
        "price": current_prices(cells, rows),
        "stock": stock,
        "available": said.fill_null(stock > 0).fill_null(published).set(hidden, False),
    }


def _rolled_up(described: pl.DataFrame, offers: pl.DataFrame, is_variant: pl.Series) -> pl.DataFrame:
    """One row a product. A parent row describes it, and its variants price and stock it."""
    rows = described.with_columns(offers["item_id"], _variant=is_variant)
    titles = pl.col("title").filter(pl.col("_variant") == pl.col("_variant").min())
    items = (
        rows.sort("_variant", maintain_order=True)
        .group_by("item_id")
        .agg(pl.exclude("_variant").first(ignore_nulls=True), _first=titles.min(), _last=titles.max())
    )
    differing = items.filter(pl.col("_first") != pl.col("_last")).select(
        "item_id", "title", "_first", "_last"
    )
    shared = [_shared_title(*titles) for titles in differing.drop("item_id").iter_rows()]
    items = items.update(differing.select("item_id", title=pl.Series(shared, dtype=pl.String)), on="item_id")
    childless = ~offers["item_id"].is_in(offers["item_id"].filter(is_variant).implode())
    totals = summed_up(offers.filter(is_variant | childless))
    order = offers.select(pl.col("item_id").unique(maintain_order=True))
    for part in (items.drop("_first", "_last"), totals):
        order = order.join(part, on="item_id", how="left", maintain_order="left")
    return order


def _shared_title(usual: str, first: str, last: str) -> str:
    """ "Percale Sheet" from "Percale Sheet, Blue" and "Percale Sheet, White"."""
    words = takewhile(lambda pair: pair[0] == pair[1], zip(first.split(), last.split(), strict=False))
    stem = " ".join(word for word, _ in words).rstrip(" ,/|(-\u2013")
    return stem if 3 * len(stem) >= len(usual) else usual

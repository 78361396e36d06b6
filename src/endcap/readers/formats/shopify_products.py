"""Shopify's products: the admin's CSVs of products, inventory and translations, and its JSON."""

from collections.abc import Mapping

import orjson
import polars as pl

from endcap.readers.containers.records import NestedRecords
from endcap.readers.containers.sheet import ROW, Sheet
from endcap.readers.formats.base import RecordFormat, SheetFormat
from endcap.readers.subjects.attributes import PREFIX
from endcap.readers.subjects.items import KIND
from endcap.readers.subjects.variants import ListKind, option_columns
from endcap.readers.values.cells import CellParser
from endcap.readers.values.text import keywords

_OPTIONS = ("option1", "option2", "option3")
_OPTION_VALUES = {option: f"{option} value" for option in _OPTIONS}
_OPTION_NAMES = {f"{option}_name": f"{option} name" for option in _OPTIONS}
_NO_COUNTS = (
    "it has no quantities, as with several locations, so it leaves stock as it is and new products count as in stock; "
    "import the inventory CSV too (Products > Inventory > Export)"
)


def _of_product(name: str) -> pl.Expr:
    """Only a product's first row has it."""
    return pl.col(name).first(ignore_nulls=True).over("item_id")


def _label(cells: CellParser, rows: pl.DataFrame) -> pl.Series:
    """A variant's options as Shopify's title for it: "Red / S"."""
    values = pl.DataFrame([cells.text(rows, name) for name in _OPTIONS])
    return values.select(
        pl.concat_str(_OPTIONS, separator=" / ", ignore_nulls=True).replace("", None)
    ).to_series()


def _products(cells: CellParser, rows: pl.DataFrame) -> pl.DataFrame:
    """A product's first row describes it; later rows are further variants, or only images."""
    given = set(rows.columns)
    texts = ("item_id", "title", "category", "taxonomy", "sku", "variant_id", "image_url", *_OPTION_NAMES)
    status, is_published = keywords(cells.text(rows, "status")), cells.flags(rows, "published", strict=False)
    rows = rows.with_columns(
        *(cells.text(rows, name) for name in texts),
        options=cells.text(rows, "options").fill_null(_label(cells, rows)),
        status=pl.when(status == "archived")
        .then(pl.lit("archived"))
        .when(status.is_in(["draft", "unlisted"]) | ~is_published)
        .then(pl.lit("draft"))
        .when((status == "active") | is_published)
        .then(pl.lit("active")),
        # With no word on tracking, a count of 0 must not overrule what is known.
        tracked=cells.text(rows, "tracker").is_not_null() if "tracker" in given else pl.lit(None, pl.Boolean),
        backorder=cells.flags(rows, "policy", strict=False),
        _is_priced=cells.text(rows, "price").is_not_null(),
    )
    has_options = pl.col("options").str.to_lowercase() != "default title"
    names = rows.select(map(_of_product, _OPTION_NAMES))
    options = option_columns(
        [(name, cells.text(rows, value)) for name, value in zip(names, _OPTIONS, strict=True)]
    )
    rows = rows.with_columns(
        *options,
        pl.lit(ListKind.SHOPIFY.value).alias(KIND),
        name=pl.when(has_options)
        .then(_of_product("title") + " - " + pl.col("options"))
        .otherwise(_of_product("title")),
        published=_of_product("status"),
        category=pl.coalesce("category", "taxonomy"),
        image_url=_of_product("image_url"),
        url="/products/" + pl.col("item_id"),
        _is_variant=pl.any_horizontal(pl.col("sku", "variant_id", "options").is_not_null(), "_is_priced"),
    )
    if "stock" not in given and rows["tracked"].any():
        cells.reading.notes.append(_NO_COUNTS)
    is_only_an_image = ~pl.col("_is_variant") & pl.col("title").is_null()
    rows = rows.filter(~is_only_an_image).with_columns(is_variant="_is_variant")
    return rows.rename({"available": "in_stock"}, strict=False)


PRODUCTS = SheetFormat(
    "Shopify products",
    "items",
    lambda sheet: (
        sheet.has("URL handle")
        or any(sheet.has("Handle", each) for each in ("Variant SKU", "Variant Price"))
        or (sheet.has("Handle", "Option1 Value") and not sheet.has("Name"))  # as a till's export has
    ),
    {
        "item_id": "Handle, URL handle",
        "sku": "Variant SKU, SKU",
        "title": "Title",
        "description": "Body (HTML), Description",
        "category": "Type",
        "taxonomy": "Product Category",
        "brand": "Vendor",
        "tags": "Tags",
        "price": "Variant Price, Price",
        "compare_at_price": "Variant Compare At Price, Compare-at price",
        "cost": "Cost per item",
        "stock": "Variant Inventory Qty, Inventory quantity",
        "tracker": "Variant Inventory Tracker, Inventory tracker",
        "policy": "Variant Inventory Policy, Continue selling when out of stock",
        "published": "Published, Published on online store",
        "status": "Status",
        "image_url": "Image Src, Product image URL",
        "variant_image": "Variant Image, Variant image URL",
        **_OPTION_VALUES,
        **_OPTION_NAMES,
    },
    _products,
    attributes="metafields|gender|age group|custom label|gift card",
)


def _is_inventory(sheet: Sheet) -> bool:
    return sheet.has("Handle", "SKU") and (sheet.has("Location") or sheet.has("HS Code", "COO"))


def _inventory(cells: CellParser, rows: pl.DataFrame) -> pl.DataFrame:
    """It has a row for each variant and location, or else a column for each location."""
    rows = rows.with_columns(options=_label(cells, rows))
    keys = [name for name in ("item_id", "sku", "options", ROW) if name in rows.columns]
    if "location" in rows.columns:
        counts = cells.text(rows, "stock").fill_null(cells.text(rows, "on_hand"))
        rows = rows.select(*keys, "location", stock=counts)
    else:
        locations = [name for name in rows.columns if name.startswith(PREFIX)]
        rows = rows.with_columns(pl.col(locations).cast(pl.String))
        rows = rows.unpivot(locations, index=keys, variable_name="location", value_name="stock")
        rows = rows.with_columns(pl.col("location").str.strip_prefix(PREFIX).str.replace_all("_", " "))
    stock = pl.col("stock").str.replace(r"(?i)^\s*not stocked\s*$", "0")
    return rows.with_columns(stock, pl.lit(ListKind.INVENTORY.value).alias(KIND))


INVENTORY = SheetFormat(
    "Shopify inventory",
    "items",
    _is_inventory,
    {
        "item_id": "Handle",
        "sku": "SKU",
        "location": "Location",
        "stock": "Available (not editable), Available",
        "on_hand": "On hand (current), On hand",
        **_OPTION_VALUES,
    },
    _inventory,
    attributes=r"^(?!(title|option ?\d name|hs code|coo)$)",
)

_TRANSLATED_FIELDS = {
    "title": "title",
    "body_html": "description",
    "product_type": "category",
    "handle": "slug",
}


def _translations(cells: CellParser, rows: pl.DataFrame) -> pl.DataFrame:
    """It has a row for each field of each thing in the store. A product's handle is one of its fields."""
    texts = ("type", "field", "market", "only_in", "original", "translated")
    rows = rows.with_columns(*(cells.text(rows, name) for name in texts), cells.ids(rows, "item_id"))
    rows = cells.reading.without(
        rows, pl.col("type").str.to_uppercase().ne_missing("PRODUCT"), "not about a product"
    )
    rows = cells.reading.without(rows, pl.col("only_in").is_not_null(), "a translation for one country alone")
    field = pl.col("field").str.to_lowercase()
    products = rows.group_by(
        pl.col("item_id").str.extract(r"(\d+)$").alias("product_ref"), "market", maintain_order=True
    ).agg(
        pl.col(ROW).first(),
        pl.col("original").filter(field == "handle").first().alias("handle"),
        *(
            pl.col("translated").filter(field == name).first().alias(ours)
            for name, ours in _TRANSLATED_FIELDS.items()
        ),
    )
    return products.with_columns(
        pl.lit(ListKind.TRANSLATIONS.value).alias(KIND),
        item_id=pl.coalesce("handle", "product_ref"),
        url="/" + pl.col("market").str.to_lowercase() + "/products/" + pl.coalesce("slug", "handle"),
    )


TRANSLATIONS = SheetFormat(
    "Shopify translations",
    "items",
    lambda sheet: sheet.has("Identification", "Field", "Locale", "Translated content"),
    {
        "item_id": "Identification",
        "type": "Type",
        "field": "Field",
        "market": "Locale",
        "only_in": "Market",
        "original": "Default content",
        "translated": "Translated content",
    },
    _translations,
    attributes="^$",
)


def _api_products(cells: CellParser, records: NestedRecords, paths: Mapping[str, str]) -> pl.DataFrame:
    images = {"image_id": "images[].id", "variant_image": "images[].src"}
    rows, options, pictures = records.tables(paths, {"name": "options[].name"}, images)
    names = options.group_by(ROW).agg(
        pl.col("name").get(at, null_on_oob=True).alias(name) for at, name in enumerate(_OPTION_NAMES)
    )
    rows = rows.join(names, on=ROW, how="left", maintain_order="left")
    rows = rows.join(
        pictures.unique([ROW, "image_id"]), on=[ROW, "image_id"], how="left", maintain_order="left"
    )
    if records.has("published_at"):
        rows = rows.with_columns(publish_at="published", published=pl.col("published").is_not_null())
    else:
        rows = rows.drop("published")
    if not rows["tracker"].count() and b"inventory_management" not in orjson.dumps(records.sample):
        rows = rows.drop("tracker")  # left out since API 2024-07
    if not records.has("images"):
        rows = rows.drop("variant_image")
    rows = rows.drop(
        name for name, path in paths.items() if name in _IF_SENT and not records.has(path.split(".")[0])
    )
    return _products(cells, rows.with_columns(item_id=pl.coalesce("item_id", "product_ref")))


_IF_SENT = ("description", "brand", "tags", "created_at")  # a webhook can be set to send only some fields

API_PRODUCTS = RecordFormat(
    "Shopify products (JSON)",
    "items",
    lambda records: records.has("handle", "variants"),
    {
        "item_id": "handle",
        "product_ref": "id",
        "title": "title",
        "description": "body_html",
        "category": "product_type",
        "brand": "vendor",
        "tags": "tags",
        "status": "status",
        "published": "published_at",
        "created_at": "created_at",
        "image_url": "image.src",
        "variant_id": "variants[].id",
        "sku": "variants[].sku",
        "options": "variants[].title",
        **{option: f"variants[].{option}" for option in _OPTIONS},
        "image_id": "variants[].image_id",
        "price": "variants[].price",
        "compare_at_price": "variants[].compare_at_price",
        "stock": "variants[].inventory_quantity",
        "available": "variants[].available",
        "tracker": "variants[].inventory_management",
        "policy": "variants[].inventory_policy",
    },
    _api_products,
)

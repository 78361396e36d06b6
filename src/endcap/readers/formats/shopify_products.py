"""Shopify's products: the admin's CSV, and the JSON of its API and webhooks."""

from collections.abc import Mapping

import orjson
import polars as pl

from endcap.readers.containers.records import Records
from endcap.readers.formats.base import RecordFormat, SheetFormat
from endcap.readers.values.cells import CellParser

_OPTIONS = ("option1", "option2", "option3")


def _products(cells: CellParser, rows: pl.DataFrame) -> pl.DataFrame:
    """A product's first row describes it; later rows are further variants, or only images."""
    texts = ("item_id", "title", "category", "taxonomy", "sku", "price", "tracker", *_OPTIONS)
    withdrawn = ~cells.flags(rows, "status", strict=False) | ~cells.flags(rows, "published", strict=False)
    sells_on, stock = cells.flags(rows, "policy", strict=False), cells.numbers(rows, "stock")
    tracked = cells.text(rows, "tracker").is_not_null() if "tracker" in rows.columns else stock.is_not_null()
    orderable = ~tracked | sells_on.fill_null(False) | (stock > 0)
    rows = rows.with_columns(*(cells.text(rows, name) for name in texts), published=~withdrawn)
    options = pl.concat_str(_OPTIONS, separator=" / ", ignore_nulls=True)
    title = pl.col("title").first(ignore_nulls=True).over("item_id")
    has_options = options.ne("") & options.str.to_lowercase().ne("default title")
    return rows.with_columns(
        name=pl.when(has_options).then(title + " - " + options).otherwise(title),
        is_variant=pl.any_horizontal(pl.col("sku", "price", *_OPTIONS).is_not_null()),
        published=pl.col("published").all().over("item_id"),
        stock=pl.when(tracked).then(stock),
        available=cells.flags(rows, "available").fill_null(orderable).fill_null(True),
        category=pl.coalesce("category", "taxonomy"),
        url="/products/" + pl.col("item_id"),
    )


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
        **{option: f"{option} value" for option in _OPTIONS},
    },
    _products,
    attributes="metafields|gender|age group|custom label|gift card",
)


def _api_products(cells: CellParser, records: Records, paths: Mapping[str, str]) -> pl.DataFrame:
    rows = records.table(paths)
    if records.has("published_at"):
        rows = rows.with_columns(published=pl.col("published").is_not_null())
    else:
        rows = rows.drop("published")
    if not rows["tracker"].count() and b"inventory_management" not in orjson.dumps(records.sample):
        rows = rows.drop("tracker")  # newer API versions leave it out, and then the count is all there is
    return _products(cells, rows.with_columns(item_id=pl.coalesce("item_id", "product_ref")))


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
        "option1": "variants[].title",
        "price": "variants[].price",
        "compare_at_price": "variants[].compare_at_price",
        "stock": "variants[].inventory_quantity",
        "available": "variants[].available",
        "tracker": "variants[].inventory_management",
        "policy": "variants[].inventory_policy",
    },
    _api_products,
)

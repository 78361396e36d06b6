"""Shopify: the admin's CSV exports, and the JSON of its API and webhooks."""

from collections.abc import Mapping

import orjson
import polars as pl

from endcap.data.spilling import piecewise
from endcap.readers.containers.records import Records
from endcap.readers.containers.sheet import ROW
from endcap.readers.formats.base import RecordFormat, SheetFormat
from endcap.readers.values.cells import Cells

_OPTIONS = ("option1", "option2", "option3")


def _orders(cells: Cells, rows: pl.DataFrame) -> pl.DataFrame:
    # The order's number is its id here, so it does no harm that a spreadsheet has rounded the other.
    return rows.with_columns(
        piecewise(rows, lambda piece: cells.text(piece, "order_ref").str.extract(r"^(\d+)(\.0)?$"))
    )


def _products(cells: Cells, rows: pl.DataFrame) -> pl.DataFrame:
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


ORDERS = SheetFormat(
    "Shopify orders",
    "events",
    lambda sheet: sheet.has("Name", "Lineitem name"),
    {
        "order_id": "Name",
        "order_ref": "Id",
        "user_id": "Customer ID",
        "email": "Email",
        "sku": "Lineitem sku",
        "title": "Lineitem name",
        "timestamp": "Created at; Paid at",
        "payment_status": "Financial Status",
        "cancelled_at": "Cancelled at",
        "quantity": "Lineitem quantity",
        "price": "Lineitem price",
        "brand": "Vendor",
    },
    _orders,
)
PRODUCTS = SheetFormat(
    "Shopify products",
    "items",
    lambda sheet: (
        sheet.has("URL handle")
        or any(sheet.has("Handle", each) for each in ("Option1 Value", "Variant SKU", "Variant Price"))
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


def _line(at: str) -> dict[str, str]:
    fields = {
        "item_id": "product_id",
        "variant_id": "variant_id",
        "sku": "sku",
        "title": "name",
        "price": "price",
    }
    return {name: f"{at}.{field}" for name, field in fields.items()}


def _refund(at: str) -> dict[str, str]:
    lines = f"{at}refund_line_items[]"
    return {"timestamp": f"{at}created_at", "quantity": f"{lines}.quantity", **_line(f"{lines}.line_item")}


def _returns(refunds: pl.DataFrame) -> pl.DataFrame:
    """A refund of shipping or of a sum names no line, and returns nothing."""
    return refunds.drop_nulls("quantity").with_columns(event=pl.lit("return"))


def _api_orders(cells: Cells, records: Records, paths: Mapping[str, str]) -> pl.DataFrame:
    paths = {**paths, "test": "test"}
    order = {name: path for name, path in paths.items() if "[]" not in path}
    # An order brought over from another platform was created on the day of the move.
    lines, refunds = records.tables({**paths, "placed": "processed_at"}, order | _refund("refunds[]."))
    lines = lines.with_columns(timestamp=pl.coalesce("placed", "timestamp")).drop("placed")
    rows = pl.concat([lines, _returns(refunds)], how="diagonal")
    rows = cells.reading.without(rows, pl.col("test") == "true", "a test order").drop("test")
    return rows.with_columns(order_id=pl.coalesce("order_id", "order_ref")).sort(ROW, maintain_order=True)


def _api_products(cells: Cells, records: Records, paths: Mapping[str, str]) -> pl.DataFrame:
    rows = records.table(paths)
    if records.has("published_at"):
        rows = rows.with_columns(published=pl.col("published").is_not_null())
    else:
        rows = rows.drop("published")
    if not rows["tracker"].count() and b"inventory_management" not in orjson.dumps(records.sample):
        rows = rows.drop("tracker")  # newer API versions leave it out, and then the count is all there is
    return _products(cells, rows.with_columns(item_id=pl.coalesce("item_id", "product_ref")))


API_ORDERS = RecordFormat(
    "Shopify orders (JSON)",
    "events",
    lambda records: records.has("line_items", "financial_status"),
    {
        "order_id": "name",
        "order_ref": "id",
        "user_id": "customer.id",
        "email": "email",
        "timestamp": "created_at",
        "payment_status": "financial_status",
        "cancelled_at": "cancelled_at",
        "quantity": "line_items[].quantity",
        "brand": "line_items[].vendor",
        **_line("line_items[]"),
    },
    _api_orders,
)
API_REFUNDS = RecordFormat(
    "Shopify refunds (JSON)",
    "events",
    lambda records: records.has("order_id", "refund_line_items"),
    {"order_ref": "order_id", **_refund("")},
    lambda cells, records, paths: _returns(records.table(paths)),
)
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

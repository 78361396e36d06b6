"""Shopify's orders and refunds: the admin's CSV, and the JSON of its API and webhooks."""

from collections.abc import Mapping

import polars as pl

from endcap.data.long_tables import piecewise
from endcap.readers.containers.records import NestedRecords
from endcap.readers.containers.sheet import ROW
from endcap.readers.formats.base import RecordFormat, SheetFormat
from endcap.readers.values.cells import CellParser


def _orders(cells: CellParser, rows: pl.DataFrame) -> pl.DataFrame:
    # The order's number is its id here, so it does no harm that a spreadsheet has rounded the other.
    return rows.with_columns(
        piecewise(rows, lambda piece: cells.text(piece, "order_ref").str.extract(r"^(\d+)(\.0)?$"))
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


def _api_orders(cells: CellParser, records: NestedRecords, paths: Mapping[str, str]) -> pl.DataFrame:
    paths = {**paths, "test": "test"}
    order = {name: path for name, path in paths.items() if "[]" not in path}
    # An order brought over from another platform was created on the day of the move.
    lines, refunds = records.tables({**paths, "placed": "processed_at"}, order | _refund("refunds[]."))
    lines = lines.with_columns(timestamp=pl.coalesce("placed", "timestamp")).drop("placed")
    rows = pl.concat([lines, _returns(refunds)], how="diagonal")
    rows = cells.reading.without(rows, pl.col("test") == "true", "a test order").drop("test")
    return rows.with_columns(order_id=pl.coalesce("order_id", "order_ref")).sort(ROW, maintain_order=True)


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

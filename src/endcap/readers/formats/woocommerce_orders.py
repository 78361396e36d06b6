"""WooCommerce's orders: the JSON of its REST API and webhooks."""

from collections.abc import Mapping

import polars as pl

from endcap.readers.containers.records import NestedRecords
from endcap.readers.formats.base import RecordFormat
from endcap.readers.values.cells import CellParser
from endcap.readers.values.text import unescaped


def _api_orders(cells: CellParser, records: NestedRecords, paths: Mapping[str, str]) -> pl.DataFrame:
    rows = records.table({**paths, "local_time": "date_created"})
    return rows.with_columns(
        # 0 is a guest, a deleted product, or a product with no variations.
        pl.col("user_id", "item_id", "variant_id").replace("0", None),
        timestamp=pl.coalesce(pl.col("timestamp").str.replace(r"(T[\d:.]+)$", "${1}Z"), "local_time"),
        title=unescaped(rows["title"]),
    ).drop("local_time")


API_ORDERS = RecordFormat(
    "WooCommerce orders (JSON)",
    "events",
    lambda records: (
        records.has("line_items", "status")
        and (records.has("date_created_gmt") or records.has("date_created"))
    ),
    {
        "order_id": "id",
        "user_id": "customer_id",
        "email": "billing.email",
        "timestamp": "date_created_gmt",
        "status": "status",
        "item_id": "line_items[].product_id",
        "variant_id": "line_items[].variation_id",
        "sku": "line_items[].sku",
        "title": "line_items[].name",
        "quantity": "line_items[].quantity",
        "price": "line_items[].price",
    },
    _api_orders,
)

"""Segment's calls, by its e-commerce specification."""

from collections.abc import Mapping

import polars as pl

from endcap.readers.containers.records import Records
from endcap.readers.formats.analytics import settled
from endcap.readers.formats.base import RecordFormat
from endcap.readers.values.cells import Cells
from endcap.readers.values.kinds import OTHER

_PRODUCT = {
    "item_id": "product_id",
    "sku": "sku",
    "title": "name",
    "category": "category",
    "brand": "brand",
    "quantity": "quantity",
    "price": "price",
}


def _rows(cells: Cells, records: Records, paths: Mapping[str, str]) -> pl.DataFrame:
    """A call names one product among its properties, or has a list of them."""
    listed = {
        f"listed {name}": path.replace("properties.", "properties.products[].")
        for name, path in paths.items()
        if name in _PRODUCT
    }
    rows = records.table({**paths, **listed, "sent": "originalTimestamp", "received": "receivedAt"})
    rows = rows.with_columns(
        *(pl.coalesce(f"listed {name}", name).alias(name) for name in _PRODUCT),
        timestamp=pl.coalesce("timestamp", "sent", "received"),
        event=pl.col("event").fill_null(OTHER),
    )
    # A custom event may have a name or a category, and no product.
    rows = rows.with_columns(
        title=pl.when(pl.any_horizontal(pl.col("item_id", "sku", "listed title").is_not_null())).then("title")
    )
    return rows.drop(*listed, "sent", "received")


EVENTS = RecordFormat(
    "Segment",
    "events",
    lambda records: any(
        records.has(who, what) for who in ("anonymousId", "userId") for what in ("properties", "messageId")
    ),
    {
        "user_id": "userId",
        "email": "traits.email",
        "visitor_id": "anonymousId",
        "order_id": "properties.order_id",
        "timestamp": "timestamp",
        "event": "event",
        "event_id": "messageId",
        "rating": "properties.rating",
        "query": "properties.query",
        **{name: f"properties.{field}" for name, field in _PRODUCT.items()},
    },
    _rows,
    settled,
)

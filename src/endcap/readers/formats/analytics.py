"""Event streams: Google Analytics 4 as BigQuery exports it, and Segment's e-commerce calls."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from endcap.data.long_tables import where, whole_groups, with_columns
from endcap.readers.containers.records import NestedRecords
from endcap.readers.containers.sheet import ROW
from endcap.readers.formats.base import RecordFormat
from endcap.readers.values.cells import CellParser
from endcap.readers.values.kinds import CANCEL, OTHER, event_kinds


def _reconciled(cells: CellParser, rows: pl.DataFrame) -> pl.DataFrame:
    """Drop purchases that were sent twice, and make a refund of a whole order its cancellation."""
    rows = rows.with_columns(cells.ids(rows, "order_id"), event_kinds(rows["event"]).alias("kind"))
    again, cancelled = np.zeros((2, rows.height), np.bool_)
    message = ["event_id"] if "event_id" in rows.columns else []
    bought, refunded = (pl.col("kind") == kind for kind in ("purchase", "return"))
    for lines in whole_groups(rows, "order_id", "kind", "item_id", "quantity", ROW, *message):
        repeats = where(lines, bought & (pl.col(ROW) > pl.col(ROW).min().over("order_id", "kind")))
        again[lines["position"].filter(repeats).to_numpy()] = True
        whole = lines.filter(refunded).join(_wholly_refunded(lines.filter(~repeats)), on="order_id")
        cancelled[whole["position"].to_numpy()] = True
    rows = rows.drop("kind")
    if cancelled.any():
        rows = with_columns(
            rows.with_columns(pl.Series("cancelled", cancelled)),
            event=pl.when("cancelled").then(pl.lit(CANCEL)).otherwise("event"),
            quantity=pl.when(~pl.col("cancelled")).then("quantity"),
        ).drop("cancelled")
    return cells.reading.without(rows, pl.Series(again), "sent twice")


def _wholly_refunded(lines: pl.DataFrame) -> pl.DataFrame:
    lines = lines.join(lines.filter(kind="return"), on="order_id", how="semi")
    if "event_id" in lines.columns:
        lines = lines.filter(
            pl.col("event_id").is_null() | (pl.col(ROW) == pl.col(ROW).min().over("event_id"))
        )
    quantity = pl.col("quantity").cast(pl.Float64, strict=False).abs().fill_null(1)
    units = lines.group_by("order_id", "item_id").agg(
        bought=quantity.filter(kind="purchase").sum(), back=quantity.filter(kind="return").sum()
    )
    whole = (pl.col("back") >= pl.col("bought")).all() & (pl.col("bought") > 0).any()
    return units.group_by("order_id").agg(whole=whole).filter("whole").select("order_id")


_GA4_PARAMETERS = {"key": "event_params[].key", "number": "event_params[].value.int_value"}


def _ga4_rows(cells: CellParser, records: NestedRecords, paths: Mapping[str, str]) -> pl.DataFrame:
    rows, parameters = records.tables(paths, _GA4_PARAMETERS)
    sessions = parameters.filter(key="ga_session_id").unique(ROW).drop("key")
    rows = rows.join(sessions, on=ROW, how="left", maintain_order="left")
    rows = rows.with_columns(
        pl.col("title", "category", "brand").replace("(not set)", None),
        pl.col("event").replace(["page_view", "click"], OTHER),  # a click here leaves the site
        # The session's id is only its starting second, which other visitors share.
        session_id=pl.concat_str("visitor_id", "number", separator="/"),
    )
    return rows.drop("number")


GA4 = RecordFormat(
    "Google Analytics 4",
    "events",
    lambda records: (
        records.has("event_name", "event_timestamp") and (records.has("items") or records.has("event_params"))
    ),
    {
        "user_id": "user_id",
        "visitor_id": "user_pseudo_id",
        "order_id": "ecommerce.transaction_id",
        "timestamp": "event_timestamp",
        "event": "event_name",
        "device": "device.category",
        "region": "geo.country",
        "item_id": "items[].item_id",
        "title": "items[].item_name",
        "category": "items[].item_category",
        "brand": "items[].item_brand",
        "quantity": "items[].quantity",
        "price": "items[].price",
    },
    _ga4_rows,
    _reconciled,
)


_SEGMENT_PRODUCT = {
    "item_id": "product_id",
    "sku": "sku",
    "title": "name",
    "category": "category",
    "brand": "brand",
    "quantity": "quantity",
    "price": "price",
}


# The first version of the specification, and libraries that write in camel case.
_SEGMENT_SPELLINGS = {"item_id": ("productId", "id"), "order_id": ("orderId",)}


def _segment_rows(cells: CellParser, records: NestedRecords, paths: Mapping[str, str]) -> pl.DataFrame:
    """A call names one product among its properties, or has a list of them."""
    choices = {name: [path] for name, path in paths.items()}
    for name, spellings in _SEGMENT_SPELLINGS.items():
        choices[name] += [f"properties.{field}" for field in spellings]
    for name in _SEGMENT_PRODUCT:
        choices[name][:0] = [path.replace("properties.", "properties.products[].") for path in choices[name]]
    choices["timestamp"] += ["originalTimestamp", "receivedAt"]
    fields = records.table({path: path for paths in choices.values() for path in paths})
    # A custom event may have an id, a name or a category, and no product. So may an order.
    kinds = event_kinds(fields[paths["event"]])
    is_of_a_product = kinds.is_in(["view", "cart", "wishlist", "rating"]).fill_null(False)
    fields = fields.with_columns(pl.when(is_of_a_product).then("properties.id"))
    rows = fields.select(ROW, **{name: pl.coalesce(paths) for name, paths in choices.items()})
    is_named = pl.any_horizontal(
        pl.col("item_id", "sku").is_not_null(), fields[choices["title"][0]].is_not_null()
    )
    return rows.with_columns(title=pl.when(is_named).then("title"), event=pl.col("event").fill_null(OTHER))


SEGMENT = RecordFormat(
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
        "user_agent": "context.userAgent",
        **{name: f"properties.{field}" for name, field in _SEGMENT_PRODUCT.items()},
    },
    _segment_rows,
    _reconciled,
)

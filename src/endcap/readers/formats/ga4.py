"""Google Analytics 4, as BigQuery exports it."""

from collections.abc import Mapping

import polars as pl

from endcap.readers.containers.records import Records
from endcap.readers.containers.sheet import ROW
from endcap.readers.formats.analytics import settled
from endcap.readers.formats.base import RecordFormat
from endcap.readers.values.cells import Cells
from endcap.readers.values.kinds import OTHER

_PARAMETERS = {"key": "event_params[].key", "number": "event_params[].value.int_value"}


def _rows(cells: Cells, records: Records, paths: Mapping[str, str]) -> pl.DataFrame:
    rows, parameters = records.tables(paths, _PARAMETERS)
    sessions = parameters.filter(key="ga_session_id").unique(ROW).drop("key")
    rows = rows.join(sessions, on=ROW, how="left", maintain_order="left")
    rows = rows.with_columns(
        pl.col("title", "category", "brand").replace("(not set)", None),
        pl.col("event").replace(["page_view", "click"], OTHER),  # a click here leaves the site
        # The session's id is only its starting second, which other visitors share.
        session_id=pl.concat_str("visitor_id", "number", separator="/"),
    )
    return rows.drop("number")


EVENTS = RecordFormat(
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
    _rows,
    settled,
)

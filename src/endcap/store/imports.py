"""An export as it is stored: its events and cancellations as numbered records, beside its other tables."""

from collections.abc import Mapping

import polars as pl

from endcap.store.partitions import IMPORTS, PARTITION_ROWS, Partitions, StoredImport
from endcap.store.records import CANCEL, VOID

# A record's id, `row`, never changes: its import or store in the high bits, and its place there in the low ones.
ROW_BITS = 40


def without_hash_sign(order: pl.Expr) -> pl.Expr:
    """Shopify writes order 2004 as #2004, and a shop's own code may not."""
    return order.cast(pl.String).str.strip_prefix("#")


def event_records(events: pl.LazyFrame, number: int) -> pl.LazyFrame:
    """Return the events of import `number` as records, in the same order."""
    schema = events.collect_schema()
    # A column of categories is stored with all of them, even those of erased people.
    records = events.cast({name: pl.String for name in schema if schema[name] in (pl.Categorical, pl.Enum)})
    return _numbered(records, number << ROW_BITS).with_columns(
        *([without_hash_sign(pl.col("order_id"))] if "order_id" in schema else []),
        event=pl.col("event").fill_null("purchase") if "event" in schema else pl.lit("purchase"),
    )


def void_records(voided: pl.LazyFrame, number: int) -> pl.LazyFrame:
    """Return `Tables.voided` as records. They are numbered apart from the events."""
    records = voided.drop_nulls("order_id").with_columns(
        without_hash_sign(pl.col("order_id")),
        event=pl.when("final").then(pl.lit(CANCEL)).otherwise(pl.lit(VOID)),
    )
    return _numbered(records.drop("final"), (number << ROW_BITS) + (1 << ROW_BITS - 1))


def write_import(
    partitions: Partitions,
    stored: StoredImport,
    records: list[pl.LazyFrame],
    tables: Mapping[str, pl.DataFrame],
) -> None:
    """Write an import's files, and list them in `stored`."""
    stored.records = []
    for rows in records:
        for batch in rows.collect_batches(chunk_size=PARTITION_ROWS):
            if batch.height:
                stored.records.append(partitions.write(IMPORTS, batch, "timestamp"))
    stored.tables = {name: partitions.write(IMPORTS, frame) for name, frame in tables.items()}


def _numbered(records: pl.LazyFrame, first: int) -> pl.LazyFrame:
    return records.with_row_index("row").with_columns(pl.col("row").cast(pl.Int64) + first)

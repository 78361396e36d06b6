"""What a store has deleted. Absence from a listing proves nothing, so each product and order is asked for by number."""

from collections.abc import Collection
from time import time

import polars as pl

from endcap import progress
from endcap.catalogue import fields as f
from endcap.data.events import DAY
from endcap.platforms.sync.api import Kind, StoreApi
from endcap.shop.shop import Shop
from endcap.store.imports import ROW_BITS


def deleted(api: StoreApi, kind: Kind, known: Collection[str]) -> list[str]:
    if not known:
        return []
    progress.report(f"Looking for deleted {kind}")
    return sorted(set(known) - api.existing(kind, sorted(known)))


def products_from_webhooks(shop: Shop, source: str) -> set[str]:
    """Return the numbers of the products that a platform's messages have added, and that are still listed."""
    products = shop.engine.shelf.catalogue.records.products
    if (added := products.get(f.ADDED_AT)) is None:
        return set()
    numbers = {
        products.at(f.NUMBER, row) or products.at(f.ITEM_ID, row)
        for _, row in products.filled(f.ADDED_AT)
        if (stamp := added.stamp_at(row)) and stamp.source == source
        if products.at(f.STATUS, row) != f.DELETED and products.at(f.LISTED, row) is not False
        if products.at(f.MERGED_INTO, row) is None
    }
    return set(filter(str.isdecimal, numbers))


def orders_from_store(shop: Shop, api: StoreApi, days: float | None) -> set[str]:
    """Return the numbers of the orders of the last `days` that count, and that came from this store.

    A till's orders, or an earlier platform's, have numbers too, and the store has never heard of them.
    """
    history, connection = shop.history, api.connection
    pulls = [each for each in history.imports() if connection.name in each.sources]
    if not pulls:
        return set()
    snapshot = history.snapshot()
    sources = [
        snapshot.imported().filter((pl.col("row") // (1 << ROW_BITS)).is_in([int(each.id) for each in pulls]))
    ]
    if (logged := snapshot.logged()) is not None:
        is_sent = pl.col("event_id").str.starts_with(f"{connection.platform}:")
        sources.append(snapshot.counting(logged).filter(is_sent, pl.col("arrived") >= pulls[0].as_of))
    numbers: set[str] = set()
    for lines in sources:
        if "timestamp" in (columns := lines.collect_schema()):
            since = time() - days * DAY if days else 0
            recent = lines.filter(pl.col("timestamp").dt.epoch("s") >= since, event="purchase")
            number = pl.coalesce(name for name in ("order_ref", "order_id") if name in columns)
            numbers.update(recent.select(number).drop_nulls().unique().collect().to_series())
    return set(filter(str.isdecimal, numbers))

"""What browsers have sent lately, by source and by product, so that an operator can see a burst and drop it."""

from collections.abc import Collection
from time import time
from typing import TYPE_CHECKING, Any

import polars as pl

from endcap.data.identities import among
from endcap.errors import ConfigError
from endcap.people.sources import CROWD, ONE_SOURCE, is_one_source
from endcap.store.folder import Folder
from endcap.times import epoch_seconds

if TYPE_CHECKING:
    from endcap.store.store import Store

DROPPED = "dropped_burst"  # a kind of document, which tells every worker to count its trends again

_HOUR = 3600
_COLUMNS = ("position", "received", "source", "user_id", "visitor_id", "item_id")
_SHOPPER = pl.coalesce("user_id", "visitor_id")


class Sources:
    """The networks that browsers' events have come from."""

    def __init__(self, folder: Folder, store: "Store") -> None:
        self._folder, self._store = folder, store

    def report(self, hours: float = 24, n: int = 10) -> dict[str, Any]:
        """Return the `n` busiest `sources` and `products` of the last hours, and any `warnings`, as plain data."""
        events = self._browsing(_since(hours)).drop_nulls("source").collect()
        received = epoch_seconds(pl.col("received"))
        counts = {
            "events": pl.len(),
            "visitors": _SHOPPER.n_unique(),
            "first_at": received.min(),
            "last_at": received.max(),
        }
        daily = _SHOPPER.n_unique().over("source", pl.col("received").dt.date())
        sources = (
            events.with_columns(daily=daily)
            .group_by("source")
            .agg(
                **counts,
                top_item=pl.col("item_id").drop_nulls().mode().min(),
                is_crowd=pl.max("daily") > CROWD,
            )
        )
        products = (
            events.drop_nulls("item_id").group_by("item_id").agg(**counts, sources=pl.n_unique("source"))
        )
        return {
            "events": events.height,
            "sources": sources.sort("events", "source", descending=[True, False]).head(n).to_dicts(),
            "products": products.sort("events", "item_id", descending=[True, False]).head(n).to_dicts(),
            "warnings": [ONE_SOURCE] * is_one_source(sources["visitors"]),
        }

    def drop(self, sources: Collection[str] = (), items: Collection[str] = (), hours: float = 24) -> int:
        """Delete what browsers sent in the last hours from these sources, about these products, or both.

        Events that came with the secret key stay. Trending follows at once, and models at the next training.
        Returns how many events went.
        """
        named = {"source": _texts(sources), "item_id": _texts(items)}
        if not any(named.values()):
            raise ConfigError("Name a source or a product to drop. `endcap sources list` shows the busiest.")
        store, since = self._store, _since(hours)
        is_named = pl.all_horizontal(among(column, values) for column, values in named.items() if values)
        with self._folder.locked():
            dropped = self._browsing(since).filter(is_named).select("position", "received").collect()
            if dropped.height:
                # Positions alone repeat between stores.
                store.event_log.remove_sealed(
                    pl.struct("position", "received").is_in(dropped.to_struct().implode())
                )
                with store.transaction():
                    store.tail.delete(dropped["position"].to_list())
                    record = {column: sorted(values) for column, values in named.items()}
                    store.documents.put(DROPPED, "last", record | {"since": since, "events": dropped.height})
        return dropped.height

    def _browsing(self, since: float) -> pl.LazyFrame:
        return self._store.event_log.scan(since=since, columns=[*_COLUMNS, "trusted"]).filter(
            ~pl.col("trusted")
        )


def _since(hours: float) -> float:
    if not hours > 0:
        raise ConfigError(f"hours must be above 0, not {hours!r}.")
    return max(time() - hours * _HOUR, 0)


def _texts(given: Collection[str]) -> frozenset[str]:
    return frozenset([given] if isinstance(given, str) else map(str, given))

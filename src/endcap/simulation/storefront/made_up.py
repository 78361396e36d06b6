"""The demo's export files: the synthetic shop with pictures, a few crazes, and a history that ends lately."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl

from endcap.simulation.storefront.pictures import with_pictures
from endcap.simulation.storefront.traffic import DAYS
from endcap.simulation.synthetic import SyntheticShop

_EVENTS = 24_000  # enough to train the ranker, whose lists follow a single click
_CRAZES, _BUYERS, _CRAZE_DAYS = (
    10,
    28,
    28,
)  # products, the buyers of each, and for how long it has been rising
_NEWCOMERS = 0.2  # of those buyers


def write_export(folder: Path) -> tuple[Path, Path, Path]:
    """Orders, products and customers."""
    shop = SyntheticShop(events=_EVENTS)
    events = pl.concat([shop.events, _crazes(shop)], how="diagonal_relaxed").sort(
        "timestamp", maintain_order=True
    )
    last: datetime = events["timestamp"][-1]
    later = timedelta((datetime.now(UTC) - last).days - DAYS)  # the simulated visits go on from there
    shop.events = events.with_columns(pl.col("timestamp") + later)
    shop.items = with_pictures(shop.items).with_columns(pl.col("created_at") + later)
    return shop.write(folder)


def _crazes(shop: SyntheticShop) -> pl.DataFrame:
    """Orders of a few products that come ever faster. The synthetic shop has seasons, but nothing that trends."""
    random, count = np.random.default_rng(0), _CRAZES * _BUYERS
    products = shop.items.filter(pl.col("stock") > 0).head(10 * _CRAZES).sample(_CRAZES, seed=0)
    seconds_ago = (1 - random.random(count) ** 0.8) * timedelta(_CRAZE_DAYS).total_seconds()
    orders = pl.DataFrame({"number": np.arange(count), "seconds_ago": seconds_ago.astype(np.int64)})
    customers, chosen = shop.users["user_id"], products["item_id"].to_list()
    taste = shop.taste(customers.to_list(), [chosen] * len(customers)).astype(np.float64)
    fans = [random.choice(len(customers), _BUYERS, p=liking / liking.sum()) for liking in taste.T]
    regulars = customers.gather(np.column_stack(fans).ravel())
    is_new = pl.Series(random.random(count) < _NEWCOMERS)
    return orders.select(
        user_id=pl.when(is_new).then(pl.format("N{}", "number")).otherwise(regulars),
        order_id=pl.format("R{}", "number"),
        timestamp=shop.events["timestamp"][-1] - pl.duration(seconds="seconds_ago"),
        event=pl.lit("purchase"),
        quantity=1,
    ).hstack(products.select("item_id", "price")[np.arange(count) % _CRAZES])

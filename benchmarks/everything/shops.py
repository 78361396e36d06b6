"""The shops that are timed: a tiny one, an ordinary one, odd shapes of it, and the real ones."""

from collections.abc import Callable
from pathlib import Path
from string import ascii_lowercase

import numpy as np
import polars as pl

from endcap.simulation.synthetic import SyntheticShop

Export = dict[str, pl.DataFrame]  # under "events", "items" and "users"

REAL = ("online_retail", "completejourney", "ml100k", "amazon_beauty", "diginetica", "gowalla")
_EVENTS_A_PRODUCT, _EVENTS_A_CUSTOMER = 20, 12
_WORDS_A_DESCRIPTION, _VOCABULARY = 500, 50_000


def _export(shop: SyntheticShop) -> Export:
    return {"events": shop.events, "items": shop.items, "users": shop.users}


def ordinary(events: int) -> Export:
    return _export(SyntheticShop(events // _EVENTS_A_PRODUCT, events // _EVENTS_A_CUSTOMER, events))


def long_histories(events: int) -> Export:
    """Three trade accounts make half of the customers' events."""
    shop = ordinary(events)
    lot = pl.col("user_id").str.slice(1).cast(pl.Int64) % 6
    account = pl.when(lot < 3).then(pl.format("trade-{}", lot)).otherwise("user_id")
    return shop | {"events": shop["events"].with_columns(user_id=account)}


def huge_order(events: int) -> Export:
    """One order, a month before the end, holds the whole catalogue."""
    shop = ordinary(events)
    order = shop["items"].select(
        "item_id",
        "price",
        user_id=pl.lit("wholesaler"),
        order_id=pl.lit("stocking-up"),
        event=pl.lit("purchase"),
        timestamp=pl.lit(shop["events"]["timestamp"].max()) - pl.duration(days=30),
    )
    return shop | {"events": pl.concat([shop["events"], order], how="diagonal_relaxed")}


def _redrawn(events: int, steepness: float) -> Export:
    """Each line's product is drawn anew, the one of rank r with a chance in proportion to r ** -steepness."""
    shop = ordinary(events)
    ids = shop["items"]["item_id"]
    chances = np.arange(1.0, len(ids) + 1) ** -steepness
    drawn = np.random.default_rng(0).choice(len(ids), events, p=chances / chances.sum())
    return shop | {"events": shop["events"].with_columns(item_id=ids.gather(drawn))}


def long_descriptions(events: int) -> Export:
    """Each description gains 500 made-up words, whose frequencies follow Zipf's law."""
    shop, random = ordinary(events), np.random.default_rng(0)
    letters = random.choice(list(ascii_lowercase), (_VOCABULARY, 7))
    words, count = pl.Series(letters.view("U7").ravel()), shop["items"].height
    ranks = (_VOCABULARY ** random.random(count * _WORDS_A_DESCRIPTION)).astype(np.int64)
    prose = words.gather(ranks).reshape((count, _WORDS_A_DESCRIPTION)).arr.join(" ")
    return shop | {"items": shop["items"].with_columns(pl.format("{} {}", "description", prose))}


def big_catalogue(events: int) -> Export:
    """A tenth of the events, and ten products for each."""
    few = events // 10
    return _export(SyntheticShop(events, few // _EVENTS_A_CUSTOMER, few))


SYNTHETIC: dict[str, Callable[[int], Export]] = {
    "tiny": lambda _: _export(SyntheticShop()),
    "ordinary": ordinary,
    "long-histories": long_histories,
    "huge-order": huge_order,
    "flat": lambda events: _redrawn(events, 0),
    "steep": lambda events: _redrawn(events, 1.5),
    "long-descriptions": long_descriptions,
    "big-catalogue": big_catalogue,
}


def real(folder: Path, events: int) -> Export:
    """With more than `events`, a random share of its people are kept, whole. The catalogue is not cut."""
    shop = {path.stem: pl.read_parquet(path) for path in folder.glob("*.parquet")}
    log = shop.get("events", shop.get("train")).drop("split", strict=False)
    person = pl.coalesce(name for name in ("user_id", "session_id", "order_id") if name in log.columns)
    kept = log.filter(person.hash(0) % log.height < events)
    return {"events": kept} | {name: shop[name] for name in ("items", "users") if name in shop}


def size_of(shop: Export) -> int:
    """In rows: one for an event, ten for a product, and one more for each 50 characters of its text."""
    items = shop.get("items", shop["events"].select("item_id").unique())
    characters = sum(column.str.len_chars().sum() for column in items.select(pl.col(pl.String)))
    return shop["events"].height + 10 * items.height + characters // 50

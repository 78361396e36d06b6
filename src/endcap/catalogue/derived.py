"""Attributes that endcap works out, unless the catalogue has a column of the same name."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import polars as pl

from endcap.arrays import Array
from endcap.catalogue.columns import Column, Texts
from endcap.data.dataset import Dataset
from endcap.data.events import DAY, PURCHASE

if TYPE_CHECKING:
    from endcap.catalogue.shelf import Shelf

FULL_PRICES = ("compare_at_price", "regular_price", "list_price", "original_price", "full_price", "rrp")
_SALES_DAYS = 90
_LONGEST_COVER = 9999.0


def _share_off(part: Array, whole: Array) -> Array:
    """Rounded, so that 8 of 10 is 0.2 off exactly."""
    return np.round(1 - part / np.where(whole > 0, whole, np.nan), 9)


def _margin(shelf: "Shelf") -> Array:
    return _share_off(shelf.numbers("cost"), shelf.numbers("price"))


def _discount(shelf: "Shelf") -> Array:
    full = np.fmax.reduce([shelf.numbers(name) for name in ("price", *FULL_PRICES) if name in shelf])
    return _share_off(shelf.numbers("price"), full)


def _tier_edges(data: Dataset) -> Array:
    prices = data.catalogue.column("price").cast(pl.Float64).filter(data.offered).drop_nulls().to_numpy()
    return np.quantile(prices, [1 / 3, 2 / 3]) if len(prices) else np.array([0, np.inf])


def _price_tier(shelf: "Shelf") -> Texts:
    low, high = shelf.of_data(_tier_edges)
    price = shelf.numbers("price")
    codes = (price >= low).astype(np.int32) + (price > high) - np.isnan(price)
    return Texts(codes, pl.Series(["low", "mid", "high"]))


def _first_sales(data: Dataset) -> Array:
    """Blank for what was there from early in the export, whose age cannot be known."""
    events, first = data.histories, np.full(data.n_items, np.inf)
    np.minimum.at(first, events.items, events.times)
    start = first.min(initial=data.end)
    return np.where((first > start + max(14 * DAY, (data.end - start) / 4)) & (first < np.inf), first, np.nan)


def _age_days(shelf: "Shelf") -> Array:
    data, born = shelf.data, shelf.numbers("created_at")
    if np.isnan(born[: data.n_items]).all():
        born = np.concatenate([shelf.of_data(_first_sales), born[data.n_items :]])
    now = data.end if data.has_time else np.fmax.reduce(born, initial=0)
    age = np.maximum(now - born, 0) / DAY
    age[data.n_items :] = np.nan_to_num(age[data.n_items :])
    return age


def _daily_sales(data: Dataset) -> Array:
    events = data.histories
    sold = (events.kinds == PURCHASE) & (events.times > data.end - _SALES_DAYS * DAY)
    days = np.clip((data.end - events.times.min(initial=data.end)) / DAY, 1, _SALES_DAYS)
    units = np.bincount(events.items[sold], np.nan_to_num(events.values[sold], nan=1), data.n_items)
    return units / (days if data.has_time else _SALES_DAYS)


def _stock_days(shelf: "Shelf") -> Array:
    daily = np.pad(shelf.of_data(_daily_sales), (0, len(shelf) - shelf.data.n_items), constant_values=np.nan)
    return np.minimum(shelf.numbers("stock") / np.maximum(daily, 1e-9), _LONGEST_COVER)


class Derived(NamedTuple):
    make: Callable[["Shelf"], Column]
    needs: tuple[str, ...]
    also_reads: tuple[str, ...] = ()


DERIVED = {
    "margin": Derived(_margin, ("price", "cost")),
    "discount": Derived(_discount, ("price",), FULL_PRICES),
    "price_tier": Derived(_price_tier, ("price",)),
    "age_days": Derived(_age_days, (), ("created_at",)),
    "stock_days": Derived(_stock_days, ("stock",)),
}

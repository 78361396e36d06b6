"""Every attribute that can be read: those that are stored, those of the offer, and those that are worked out."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np
import polars as pl

from endcap.arrays import Array
from endcap.catalogue import fields as f
from endcap.catalogue.columns import Column, Texts
from endcap.catalogue.offers import listed_prices, prices, stock_counts
from endcap.catalogue.records import CatalogueTables
from endcap.catalogue.selection import ProductRows, otherwise

DAY = 86_400.0
FULL_PRICES = (f.FULL_PRICE, "regular_price", "list_price", "original_price", "full_price", "rrp")
_LONGEST_COVER = 9999.0  # days of stock, for a product that does not sell

# By variant. A product has the value of the variant that stands for it, but the stock of them all.
OFFER_NUMBERS: dict[str, Callable[[ProductRows], Array]] = {
    f.PRICE: prices,
    f.FULL_PRICE: lambda selection: listed_prices(selection).full,
    f.COST: lambda selection: selection.variants.numbers(f.COST),
    f.STOCK: stock_counts,
}


class Numbers(Protocol):
    """The products, or their variants."""

    def numbers(self, name: str) -> Array: ...
    def __contains__(self, name: str) -> bool: ...
    def price_tier_edges(self) -> Array: ...


def _share_off(part: Array, whole: Array) -> Array:
    """Rounded, so that 8 of 10 is 0.2 off exactly."""
    return np.round(1 - part / np.where(whole > 0, whole, np.nan), 9)


def _margin(rows: Numbers) -> Array:
    return _share_off(rows.numbers(f.COST), rows.numbers(f.PRICE))


def _discount(rows: Numbers) -> Array:
    full = np.fmax.reduce([rows.numbers(name) for name in (f.PRICE, *FULL_PRICES) if name in rows])
    return _share_off(rows.numbers(f.PRICE), full)


_TIERS = pl.Series(["low", "mid", "high"])


def _price_tier(rows: Numbers) -> Texts:
    low, high = rows.price_tier_edges()
    price = rows.numbers(f.PRICE)
    return Texts((price >= low).astype(np.int32) + (price > high) - np.isnan(price), _TIERS)


FROM_THE_PRICE: dict[str, Callable[[Numbers], Column]] = {
    "margin": _margin,
    "discount": _discount,
    "price_tier": _price_tier,
}


def age_days(selection: ProductRows) -> Array:
    """Ages count back from the end of the data, but that of a product added by a live change from today."""
    products, facts = selection.products, selection.records.facts
    created = np.broadcast_to(products.numbers("created_at"), products.size)
    first_sold = products.in_layer(f.FIRST_SOLD, f.FROM_ORDERS)
    added = products.numbers(f.ADDED_AT)
    if (dated := products.table.get("created_at")) is None or not dated.base.values.count():
        created = otherwise(created, np.where(first_sold > facts.ages_known_after, first_sold, np.nan))
    end = facts.data_end
    if end is None:
        end = np.fmax.reduce(dated.numbers(products.table.size), initial=0) if dated else 0.0
    is_added = ~np.isnan(added) & np.isnan(products.numbers("created_at")) & ~(first_sold < added - DAY)
    return np.maximum(np.where(is_added, selection.now - added, end - created), 0) / DAY


def stock_days(selection: ProductRows, stock: Array) -> Array:
    daily = selection.products.in_layer(f.DAILY_SALES, f.FROM_ORDERS)
    return np.minimum(stock / np.maximum(daily, 1e-9), _LONGEST_COVER)


class Derived(NamedTuple):
    needs: tuple[str, ...]  # attributes, without which it does not exist
    reads: tuple[str, ...]  # fields


_PRICED = (*f.PRICE_FIELDS, f.COST)
_STOCKED = (*f.STOCK_FIELDS, f.LISTED, f.STATUS)
DERIVED = {  # unless the shop has a column of the same name
    "margin": Derived((f.PRICE, f.COST), _PRICED),
    "discount": Derived((f.PRICE,), (*_PRICED, *FULL_PRICES)),
    "price_tier": Derived((f.PRICE,), _PRICED),
    "age_days": Derived((), ("created_at", f.ADDED_AT)),
    "stock_days": Derived((f.STOCK,), _STOCKED),
    "group_id": Derived((), (f.ITEM_ID,)),  # a group of variants is a product
}


def fields_behind(name: str) -> tuple[str, ...]:
    """The stored fields whose change may change an attribute."""
    if name in DERIVED:
        return (name, *DERIVED[name].reads)
    if name in f.OFFER_FIELDS:
        return _STOCKED if name == f.STOCK else _PRICED
    return (name, "categories") if name == "category" else (name,)


def stored_names(records: CatalogueTables) -> list[str]:
    """The attributes that the shop has given, or that its orders have, in a type that conditions can read."""
    types = {**records.products.names, **records.variants.names}
    names = [name for name, dtype in types.items() if f.is_attribute(name) and f.is_plain(dtype)]
    if f.SALE_PRICE in types:
        names += [f.PRICE, f.FULL_PRICE]
    return list(dict.fromkeys([f.ITEM_ID, *names]))


def category_lines(selection: ProductRows) -> pl.Series:
    """For `Categories`. A translated product stays in the categories that the shop's rules name."""
    table, layers = selection.records.products, dict.fromkeys((*selection.layers, f.AT_HOME))
    is_translated = sum(table.get("category", layer) is not None for layer in layers) > 1
    if not is_translated and "categories" not in table.names:
        return selection.attribute("category", by_variant=False)
    parts = [selection.attribute("category", by_variant=False)]
    for layer in layers:
        main, listed = table.get("category", layer), table.get("categories", layer)
        if listed:
            parts.append(listed.series(selection.products.rows).list.join("\n").replace("", None))
        if main and is_translated:
            parts.append(main.series(selection.products.rows))
    columns = pl.DataFrame({str(at): part for at, part in enumerate(parts)})
    return columns.select(pl.concat_str(pl.all(), separator="\n", ignore_nulls=True)).to_series()

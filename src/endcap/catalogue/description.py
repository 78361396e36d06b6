"""One product in full: what is stored, where each value came from, and why it is or is not on sale."""

from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np

from endcap.catalogue import fields as f
from endcap.catalogue.changes import Origin
from endcap.catalogue.offers import (
    Availability,
    availability,
    listed_prices,
    offers,
    prices,
    stock_counts,
    total_stock,
)
from endcap.catalogue.records import FieldTable
from endcap.catalogue.snapshot import Catalogue
from endcap.errors import NotFoundError, did_you_mean
from endcap.ids import id_text

_BOOKKEEPING = f.IDENTITY | {
    f.VARIANTS_LISTED,
    f.SHARED_STOCK,
    f.WAS_SEEN,
    f.WAS_BOUGHT,
    f.FIXED,
    f.DAILY_SALES,
}
_SHOWN_ONLY_IF_TRUE = (f.STOPPED_SELLING, f.IS_CHARGE, f.KEPT)


@dataclass(frozen=True)
class StoredValue:
    field: str
    value: bool | int | float | str | datetime | list[str]
    market: str | None  # None where it holds everywhere
    source: str
    as_of: datetime | None  # None for what was worked out from the orders
    import_id: str | None


@dataclass(frozen=True)
class VariantRecord:
    variant_id: str | None
    sku: str | None
    options: str | None
    on_sale: bool
    availability: str
    price: float | None
    stock: float | None
    values: list[StoredValue]


@dataclass(frozen=True)
class MarketRecord:
    market: str
    item_id: str
    title: str
    on_sale: bool
    availability: str
    price: float | None
    currency: str | None
    stock: float | None


@dataclass(frozen=True)
class ProductRecord:
    item_id: str
    title: str
    market: str | None
    on_sale: bool  # a list may show it
    availability: str  # on_sale, search_only, sold_out, draft and so on
    reason: str
    price: float | None
    currency: str | None
    stock: float | None
    aliases: list[str]
    values: list[StoredValue]
    variants: list[VariantRecord]
    markets: list[MarketRecord]


def describe(catalogue: Catalogue, name: object, market: str | None = None) -> ProductRecord:
    """Return all that is known of the product that has this id, variant id or SKU.

    Raises:
        NotFoundError: No product has it.
    """
    shop = catalogue.at(market)
    if (item := catalogue.find(name)) < 0:
        text = id_text(name)[:100]
        if text in catalogue.unmatched_deletions():
            raise NotFoundError(
                f"The platform has deleted {text!r}, but no product is known by that number. The deletion is kept "
                "until one is; import a new product list to take it off sale now."
            )
        hint = did_you_mean(text, shop.ids) if len(shop) < 50_000 else ""
        raise NotFoundError(f"There is no product {text!r}.{hint or ' Give its id, a variant id or a SKU.'}")
    products, variants = catalogue.records.products, catalogue.records.variants
    selection = shop.selection(np.array([item], np.int32))
    state, size = shop.availability(item), selection.variants.size
    own_states = availability(selection, listed_prices(selection))[1]
    # What withdraws the whole product withdraws each variant.
    states = (
        own_states
        if state == own_states.min() or state == Availability.SEARCH_ONLY
        else np.maximum(own_states, state)
    )
    columns = (
        selection.variant_rows.tolist(),
        states,
        prices(selection),
        np.broadcast_to(stock_counts(selection), size),
    )
    aliases = [
        name
        for (field, _), stored in products.fields.items()
        if field in (f.ALIASES, f.NUMBER, f.LOCAL_ID, f.OTHER_IDS) and (value := stored.at(item))
        for name in (value if isinstance(value, list) else [value])
    ]
    return ProductRecord(
        item_id=catalogue.id_of(item),
        title=shop.titles[item],
        market=shop.market,
        on_sale=state == Availability.ON_SALE,
        availability=state.name.lower(),
        reason=state.sentence,
        price=shop.value(f.PRICE, item),
        currency=shop.value(f.CURRENCY, item),
        stock=shop.value(f.STOCK, item),
        aliases=[each for each in dict.fromkeys(aliases) if each != catalogue.id_of(item)],
        values=_stored(products, item),
        variants=[
            VariantRecord(
                variant_id=variants.at(f.VARIANT_ID, variant),
                sku=variants.at(f.SKU, variant),
                options=variants.at(f.OPTIONS, variant),
                on_sale=bool(code == Availability.ON_SALE),
                availability=Availability(code).name.lower(),
                price=_number(price),
                stock=_number(stock),
                values=_stored(variants, variant),
            )
            for variant, code, price, stock in zip(*columns, strict=True)
        ],
        markets=[_in_market(catalogue, item, each) for each in catalogue.markets],
    )


def _in_market(catalogue: Catalogue, item: int, market: str) -> MarketRecord:
    """Worked out for this product alone, since a market that no request has named has no arrays yet."""
    there = catalogue.at(market)
    selection = there.selection(np.array([item], np.int32))
    offer = offers(selection)
    state = Availability(offer.availability[0])
    return MarketRecord(
        market=market,
        item_id=there.ids[item],
        title=there.titles[item],
        on_sale=state == Availability.ON_SALE,
        availability=state.name.lower(),
        price=_number(offer.price[0]),
        currency=there.currency_of(int(offer.variant[0])),
        stock=_number(total_stock(selection)[0]),
    )


def _number(value: float) -> float | None:
    return None if np.isnan(value) else float(value)


def _stored(table: FieldTable, row: int) -> list[StoredValue]:
    found = []
    for (name, layer), stored in table.fields.items():
        value, stamp = stored.at(row), stored.stamp_at(row)
        if value is None or stamp is None or name in _BOOKKEEPING or layer == f.AT_HOME:
            continue
        if name in _SHOWN_ONLY_IF_TRUE and not value:
            continue
        if name == f.FIRST_SOLD:
            value = datetime.fromtimestamp(value, UTC)
        is_dated = stamp.origin != Origin.ORDERS and stamp.as_of > 0
        found.append(
            StoredValue(
                field=name.removeprefix("@"),
                value=value if isinstance(value, bool | int | float | str | datetime | list) else str(value),
                market=None if layer in (f.EVERYWHERE, f.FROM_ORDERS) else layer,
                source=stamp.source,
                as_of=datetime.fromtimestamp(stamp.as_of, UTC) if is_dated else None,
                import_id=stamp.import_id,
            )
        )
    return found

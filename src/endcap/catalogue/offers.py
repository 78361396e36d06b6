"""What each variant costs and whether it is on sale, in one market at one moment. Nothing else decides that."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from endcap.arrays import Array, Codes, Indices, Mask
from endcap.catalogue import fields as f
from endcap.catalogue.selection import BLANK, ProductRows, TableReader, otherwise


class Availability(IntEnum):
    """Whether a product or variant is on sale, or else why not. Of several reasons, the last one is given."""

    ON_SALE = 0
    SEARCH_ONLY = 1
    STOPPED_SELLING = 2
    SOLD_OUT = 3
    UNPRICED = 4
    NOT_IN_MARKET = 5
    NAMELESS = 6
    SWITCHED_OFF = 7
    HIDDEN = 8
    DRAFT = 9
    ARCHIVED = 10
    DELETED = 11
    LEFT_OUT = 12
    UNLISTED = 13
    NOT_A_PRODUCT = 14
    NOT_YET = 15
    UNUSED = 16

    @property
    def sentence(self) -> str:
        return _SENTENCES[self]


_SENTENCES = {
    Availability.ON_SALE: "It is on sale.",
    Availability.SEARCH_ONLY: "It is on sale, but the shop shows it only in search results.",
    Availability.STOPPED_SELLING: (
        "It has stopped selling, and nothing is known of its stock. `data.keep_items` keeps it."
    ),
    Availability.SOLD_OUT: "It is sold out.",
    Availability.UNPRICED: "It has no price, or no variation with one, so the shop will not sell it.",
    Availability.NOT_IN_MARKET: "It is not sold in this market.",
    Availability.NAMELESS: "It has no title, where the other products have one.",
    Availability.SWITCHED_OFF: "It is marked unavailable.",
    Availability.HIDDEN: "It is hidden from the shop's pages.",
    Availability.DRAFT: "It is not published.",
    Availability.ARCHIVED: "It is archived or discontinued.",
    Availability.DELETED: "It was deleted.",
    Availability.LEFT_OUT: "It is unavailable: the newest product list leaves it out.",
    Availability.UNLISTED: "It is in the orders, but not in the catalogue.",
    Availability.NOT_A_PRODUCT: "It was taken for postage or a fee. `data.keep_items` keeps it.",
    Availability.NOT_YET: "It was not in the shop yet.",
    Availability.UNUSED: "It is now part of another product, or its import was undone.",
}


class Prices(NamedTuple):
    """By variant; NaN where there is none."""

    paid: Array  # the sale price while its sale runs, else the regular one
    full: Array  # with nothing off


def listed_prices(selection: ProductRows) -> Prices:
    """A market that has its own price has none of the common sale."""
    variants, now = selection.variants, selection.now
    regular = sale = compared = BLANK
    for layer in reversed(selection.layers):
        own = variants.in_layer(f.PRICE, layer)
        if own is not BLANK:
            sale, compared = (
                each if each is BLANK else np.where(np.isnan(own), each, np.nan) for each in (sale, compared)
            )
        if (reduced := variants.in_layer(f.SALE_PRICE, layer)) is not BLANK:
            is_over = (variants.in_layer(f.SALE_STARTS, layer) > now) | (
                variants.in_layer(f.SALE_ENDS, layer) <= now
            )
            sale = otherwise(np.where(is_over | (reduced <= 0), np.nan, reduced), sale)
        regular, compared = (
            otherwise(own, regular),
            otherwise(variants.in_layer(f.FULL_PRICE, layer), compared),
        )
    return Prices(otherwise(sale, regular), np.fmax(regular, compared))


def prices(selection: ProductRows, listed: Prices | None = None) -> Array:
    """What each variant costs. Where the catalogue does not say, what was usually paid of late."""
    usual = selection.by_variant(selection.products.in_layer(f.PRICE, f.FROM_ORDERS))
    paid = otherwise((listed or listed_prices(selection)).paid, usual)
    return np.broadcast_to(paid, selection.variants.size)


def stock_counts(selection: ProductRows) -> Array:
    """By variant; NaN where it is not counted. Without a count for the whole shop, the stores' are added up."""
    variants = selection.variants
    counts = variants.numbers(f.STOCK)
    stores = [layer for layer in variants.table.layers_of(f.STOCK) if layer != f.EVERYWHERE]
    if stores:
        total = np.full(variants.size, np.nan)
        for store in stores:
            own = np.maximum(variants.in_layer(f.STOCK, store), 0)
            total = np.where(np.isnan(own), total, np.nan_to_num(total) + own)
        is_store = any(layer in stores for layer in selection.layers)
        counts = otherwise(
            counts, total * 0 if is_store else total
        )  # a store has none of what only others count
    if f.TRACKED in variants.table.names:
        counts = np.where(variants.numbers(f.TRACKED) == 0, np.nan, counts)
    return counts


def _in_stock(selection: ProductRows) -> Array:
    """By variant: 1 if it can be ordered, 0 if not, and NaN if nothing says."""
    variants, counts = selection.variants, stock_counts(selection)
    said = BLANK
    for layer in reversed(selection.layers):
        if said is not BLANK:  # a market's own count outranks the common word
            said = np.where(np.isnan(variants.in_layer(f.STOCK, layer)), said, np.nan)
        said = otherwise(variants.in_layer(f.IN_STOCK, layer), said)
    by_count = counts if counts is BLANK else np.where(np.isnan(counts), np.nan, counts > 0)
    sells_on = (variants.numbers(f.BACKORDER) == 1) | (variants.numbers(f.TRACKED) == 0)
    return otherwise(said, np.where(sells_on, 1.0, by_count))


def _withdrawals(rows: TableReader) -> list[tuple[Mask, Availability]]:
    """The reasons that a product and a variant have in common."""
    reasons = [
        (rows.is_anywhere(f.AVAILABLE, False), Availability.SWITCHED_OFF),
        (rows.is_anywhere(f.DISCONTINUED, True), Availability.ARCHIVED),
        (rows.in_layer(f.LISTED, f.EVERYWHERE) == 0, Availability.LEFT_OUT),
    ]
    if rows.layers[0] != f.EVERYWHERE:
        reasons.append((rows.numbers(f.INCLUDED) == 0, Availability.NOT_IN_MARKET))
    if f.STATUS in rows.table.names:
        for layer in rows.layers:
            status = rows.in_layer(f.STATUS, layer, f.STATUSES)
            reasons += [(status == code, reason) for code, reason in _BY_STATUS]
    return reasons


_BY_STATUS = [
    (f.STATUSES.index(word), Availability[word.upper()]) for word in (f.DRAFT, f.ARCHIVED, f.DELETED)
]


def _weightiest(reasons: list[tuple[Mask, Availability]], codes: Codes) -> Codes:
    for applies, reason in reasons:
        if applies.ndim or applies:
            np.maximum(codes, applies * np.uint8(reason), out=codes)
    return codes


def availability(selection: ProductRows, listed: Prices) -> tuple[Codes, Codes]:
    """The `Availability` of each product, and that of each variant as far as it is the variant's own.

    A product is on sale if nothing withdraws it and any of its variants is on sale.
    """
    products, facts = selection.products, selection.records.facts
    in_stock = _in_stock(selection)
    unpriced = selection.by_variant(products.numbers(f.NEEDS_PRICE) == 1) & np.isnan(listed.paid)
    sold_out = (in_stock == 0) | (selection.variants.numbers(f.MARKED_SOLD_OUT) == 1)
    own_reasons = [(sold_out, Availability.SOLD_OUT), (unpriced, Availability.UNPRICED)]
    by_variant = _weightiest(
        own_reasons + _withdrawals(selection.variants), np.zeros(selection.variants.size, np.uint8)
    )
    best = np.full(products.size, Availability.UNUSED, np.uint8)
    np.minimum.at(best, selection.owners, by_variant)

    def implied(name: str) -> Mask:
        return products.in_layer(name, f.FROM_ORDERS) == 1

    is_free = ~implied(f.KEPT)  # the shop's wish to keep a product yields only to its stock and status
    is_unlisted = np.isnan(products.in_layer(f.LISTED, f.EVERYWHERE))
    is_ordered = ~np.isnan(products.in_layer(f.WAS_SEEN, f.FROM_ORDERS))
    reasons = [
        *_withdrawals(products),
        (products.is_anywhere(f.VISIBILITY, f.SEARCH_ONLY, f.VISIBILITIES), Availability.SEARCH_ONLY),
        (products.is_anywhere(f.VISIBILITY, f.HIDDEN, f.VISIBILITIES), Availability.HIDDEN),
        (products.numbers(f.PUBLISH_AT) > selection.now, Availability.DRAFT),
        (is_unlisted & (facts.tracks_stock | ~is_ordered) & is_free, Availability.UNLISTED),
        (implied(f.IS_CHARGE), Availability.NOT_A_PRODUCT),
        (~np.isnan(products.numbers(f.MERGED_INTO)), Availability.UNUSED),
    ]
    if (stopped := implied(f.STOPPED_SELLING) & is_free).any():
        is_stated = selection.any_variant(~np.isnan(in_stock))
        is_stated |= ~np.isnan(products.numbers(f.AVAILABLE)) | ~np.isnan(
            products.numbers(f.STATUS, f.STATUSES)
        )
        reasons.append((stopped & ~is_stated, Availability.STOPPED_SELLING))
    if facts.has_titles:
        reasons.append((~products.is_filled("title") & is_free, Availability.NAMELESS))
    best = _weightiest(reasons, best)
    if (fixed := products.numbers(f.FIXED)) is not BLANK:
        best = otherwise(fixed, best).astype(np.uint8)
    return best, by_variant


class Offers(NamedTuple):
    """What every request needs to know of the products."""

    availability: Codes
    offered: Mask
    searchable: Mask
    variant: Indices  # the one that stands for the product: the cheapest of its eligible ones
    price: Array
    eligible: Mask  # by variant: on sale; of a product with none on sale, those that come closest


def offers(selection: ProductRows) -> Offers:
    listed, owners = listed_prices(selection), selection.owners
    by_product, by_variant = availability(selection, listed)
    closest = np.full(selection.products.size, Availability.UNUSED, np.uint8)
    np.minimum.at(closest, owners, by_variant)
    eligible = by_variant == closest[owners]
    paid = prices(selection, listed)
    asked = np.where(eligible & ~np.isnan(paid), paid, np.inf)
    lowest = np.full(selection.products.size, np.inf)
    np.minimum.at(lowest, owners, asked)
    cheapest = selection.first_variant(eligible & (asked == lowest[owners]))
    in_search = ~selection.products.is_anywhere(f.VISIBILITY, f.NOT_IN_SEARCH, f.VISIBILITIES)
    return Offers(
        availability=by_product,
        offered=by_product == Availability.ON_SALE.value,
        searchable=(by_product <= Availability.SEARCH_ONLY.value) & in_search,
        variant=np.append(selection.variant_rows, np.int32(-1))[cheapest],
        price=np.where(np.isinf(lowest), np.nan, lowest),
        eligible=eligible,
    )


def total_stock(selection: ProductRows) -> Array:
    """By product. One variant that is not counted leaves it unknown, and a count that variants share counts once."""
    variants, owners, size = selection.variants, selection.owners, selection.products.size
    counts = np.broadcast_to(np.maximum(stock_counts(selection), 0), variants.size)
    exists = (variants.in_layer(f.LISTED, f.EVERYWHERE) != 0) & ~variants.is_anywhere(
        f.STATUS, f.DELETED, f.STATUSES
    )
    is_shared = np.broadcast_to(exists & (variants.numbers(f.SHARED_STOCK) == 1), variants.size)
    shared = np.zeros(size)
    np.fmax.at(shared, owners[is_shared], counts[is_shared])
    own = np.bincount(owners, np.where(exists & (~is_shared | np.isnan(counts)), counts, 0), size)
    return np.where(selection.any_variant(exists), own + shared, np.nan)

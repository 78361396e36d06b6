"""The names that platforms give to kinds of event."""

from collections.abc import Collection

import polars as pl

from endcap.readers.headers.vocabulary import fold
from endcap.readers.values.text import as_type, of_distinct

CANCEL = "cancel"  # news that an order is void
OTHER = "other"  # known, and no sign of interest in a product

_CART_REMOVALS = "remove from cart, removed from cart, cart remove, product removed, remove from basket"
_SPELLINGS = {
    "purchase": "purchase, purchased, transaction, buy, bought, order, ordered, sale, sold, payment, order completed, "
    "completed order, order placed, placed order, ordered product, checkout completed, product purchased",
    "cart": "cart, add to cart, added to cart, add cart, cart add, add to basket, add to bag, basket, "
    "product added, added product, product added to cart, wishlist product added to cart",
    "wishlist": "wishlist, add to wishlist, added to wishlist, product added to wishlist, wishlist add, fav, "
    "favorite, favourite, like",
    "click": "click, clicked",
    "view": "view, viewed, view item, item view, product view, product viewed, viewed product, view product, "
    "detail, detail view, detail page view, page view, pv, watch, select item, product clicked",
    "rating": "rating, rate, rated, review, reviewed, product reviewed",
    "return": "return, returned, refund, refunded, order refunded",
    "dismiss": "dismiss, dismissed, dislike, not interested",
    "impression": "impression",
    "search": "search, products searched",
    CANCEL: "cancel, cancelled, canceled, cancellation, void, order cancelled, order canceled",
    OTHER: f"{_CART_REMOVALS}, remove from wishlist, "
    "product removed from wishlist, view cart, cart viewed, view item list, product list viewed, "
    "product list filtered, view promotion, select promotion, begin checkout, checkout, checkout started, "
    "checkout step viewed, checkout step completed, add shipping info, add payment info, payment info entered, "
    "transfer, payout, service fee, adjustment, "  # of a marketplace's statement
    "order updated, session start, first visit, user engagement, scroll, identify, page, screen, login",
}
_KINDS = {fold(name): kind for kind, names in _SPELLINGS.items() for name in names.split(",")}


def usual_name(name: str) -> str:
    """Return endcap's name for a live event. Only there is a cart removal one; an export's is set aside."""
    if fold(name) in map(fold, _CART_REMOVALS.split(",")):
        return "cart_remove"
    return _KINDS.get(fold(name), name)


def mostly_kinds(names: pl.Series) -> bool:
    """Whether a column such as "Type" holds kinds of event, and not, say, types of product."""
    counts = pl.LazyFrame({"name": names}).group_by("name").len().drop_nulls().top_k(50, by="len").collect()
    return 2 * sum(count for name, count in counts.iter_rows() if fold(str(name)) in _KINDS) > len(names)


def event_kinds(names: pl.Series, own: Collection[str] = ()) -> pl.Series:
    """endcap's name for each event. One that the shop weighs, or that nobody knows, keeps its own."""

    def kind(name: str) -> str | None:
        name = name.strip().lower()
        return name if name in own else _KINDS.get(fold(name), name or None)

    return of_distinct(as_type(names, pl.String), lambda each: pl.Series(map(kind, each), dtype=pl.String))

"""The headers that shops and platforms give to endcap's columns.

Each entry lists tiers, likeliest first, between semicolons. Two headers from one tier are ambiguous.
Letter case, accents, punctuation and the order of words do not matter, and `words` translates other
languages. A "*" stands for any further words.
"""

import re
from collections.abc import Iterable, Mapping
from functools import cache, lru_cache
from typing import NamedTuple

from endcap.data.tables import Subject
from endcap.readers.headers.words import without_accents, words_of

Vocabulary = Mapping[str, str]

_CUSTOMER_ID = (
    "user id; customer unique id; customer id, client id, cust id, buyer id, member id, shopper id, customer user id, "
    "customer user, customer number, customer no, customer nr, customer code, customer ref, customer key, "
    "cust no, client number, client no, client code, client ref; buyer user id, account id, "
    "account number, account no, household id, household key, person id, reviewer id, contact id, "
    "member number, uid, loyalty id, card number, partner id, author id, profile id, loyalty card number"
)
_CUSTOMER_NAME = (
    "user, customer, client, buyer, member, shopper, username, buyer username, reviews username, reviewer; "
    "customer name, client name, buyer name, user name"
)
_EMAIL = (
    "email, email address, customer email, user email, buyer email, client email, customer email address; "
    "billing email, billing email address, contact email, mail, traits email, order customer email"
)
_PRODUCT = (
    "item id, product id; article id, movie id, book id, lineitem product id, prod id, goods id, "
    "listing id, iid, aid; asin"
)
_SKU = (
    "sku; product sku, item sku, lineitem sku, variant sku, seller sku, sku code, sku id, sku number, stock code, "
    "sku reference, sku reference number, "
    "product code, item code, article code, item number, item no, product number, product no, article number, "
    "article no, part number, part no, product ref, product reference, item reference, product code sku, "
    "custom label, product key, item key, internal reference, product internal reference, default code; "
    "plu, isbn, ean, ean13, upc, gtin, barcode, product barcode"
)
_VARIANT = "variant id; variation id, product variant id, lineitem variant id"
BARE_PRODUCT = "product, item, article, menu item; products, items"  # a title, or the id if there is no other
_TITLE = (
    "product name, product title, item name, item title, lineitem name, lineitem title, article name, "
    "prod name, listing title, movie title, book title, order item name"
)
_CATEGORY = (
    "category; product category, item category, category name, category code, categories, product type, "
    "product category name"
)
_BRAND = "brand; brand name, item brand, product brand, vendor, manufacturer, manufacturer name"
_UNIT_PRICE = "item price, product price, lineitem price, price each, price per unit, product unit price"
_OTHER_PRICES = (
    "selling price, sales price, retail price, regular price, variant price, price gross, "
    "price tax included, price incl tax, price ttc, pu ttc, price brutto, unit price *, unit value, product value; "
    "price net, price tax excluded, price excl tax, price ht, pu ht, price netto, list price"
)

EVENTS: Vocabulary = {
    "user_id": f"{_CUSTOMER_ID}; {_CUSTOMER_NAME}",
    "email": _EMAIL,
    "visitor_id": "visitor id; anonymous id, user pseudo id, cookie id, full visitor id, visitor; device id",
    "session_id": "session id; user session, session, visit id, ga session id, session key, website session id; "
    "visit",
    "order_id": "order id; order number, order no, order nr, order num, order ref, order reference, order name, "
    "order code, order key, amazon order id, increment id, sales order id, sales order number, order increment id; "
    "invoice, invoice no, invoice number, invoice id, invoice nr; "
    "transaction id, transaction no, transaction number, receipt, receipt id, receipt no, receipt number, "
    "basket id, sale id, sales id, purchase id, bill no, bill number, ticket id, ticket number, txn id, "
    "sale number, sales number, check id; order, transaction, basket, ticket",
    "line_id": "order item id, order line id, line item id, line id, order detail id, order details id, "
    "invoice line id",
    "parent_line_id": "parent item id, parent line id, parent line item id, parent order item id",
    "item_id": _PRODUCT,
    "variant_id": _VARIANT,
    "sku": _SKU,
    "title": f"title; {_TITLE}; {BARE_PRODUCT}; description, product description, item description; name",
    "timestamp": "timestamp; event time, event timestamp, datetime, date time, occurred at, order date, ordered at, "
    "order time stamp, order timestamp, order datetime, order date time, purchase date, purchased at, sale date, "
    "date ordered, date purchased, placed at, order purchase timestamp, order created at; "
    "invoice date, transaction date, receipt date, transaction timestamp, order date key, order date *; "
    "created at, date created, created, created time, created on, "
    "created date, create date, date added, date add, "
    "sold at, sold on, date sold, sales date, ts, t dat, unix review time, review date, rated at; "
    "date, event date, day, date key; time, when, order time; paid at, date paid, paid date; "
    "completed at, checkout date; started at, start time, visit start time",
    "time_of_day": "time, time of day, order time, transaction time, invoice time, sales time",
    "time_zone": "time zone, timezone, tz, utc offset",
    "event": "event; event type, event name, action, action type, interaction, interaction type, behavior, "
    "behaviour, behavior type, behaviour type, activity, activity type",
    "type": "transaction type, line type, record type, receipt type, document type; type, kind",
    "line_type": "order item type, line item type, item type, display type, product type, type",
    "status": "order status, sales status; status, order state, status name; transaction status, state",
    "payment_status": "financial status, payment status",
    "line_status": "item status, line status, line item status, order item status",
    "delivery_status": "delivery status, shipping status, fulfillment status, fulfilment status",
    "cancelled_quantity": "quantity cancelled, quantity voided, void quantity",
    "returned_quantity": "quantity refunded, quantity returned, return quantity, refund quantity, units returned; "
    "sku quantity return, product quantity refunded, item quantity refunded, item quantity returned",
    "cancelled_at": "cancelled at, cancelled on, cancellation date, date cancelled, cancel date; "
    "cancelled, order cancelled, cancelled flag",
    "voided": "void, voided, void flag, line voided, item voided, item cancelled; voided at, void date; "
    "deleted, deleted at",
    "refunded": "refunded, refund, refund flag; refunded at, refund date, date refunded",
    "returned": "returned, return, return flag, item returned, return status; returned at, return date, date returned",
    "test": "test, test order",
    "quantity": "quantity; lineitem quantity, item quantity, product quantity, quantity ordered, "
    "quantity purchased, quantity sold, order quantity, units, units sold, product uom qty, sales quantity, "
    "order item quantity, transaction quantity",
    "price": f"price; unit price, {_UNIT_PRICE}; {_OTHER_PRICES}, item cost, sale price, sold for, "
    "deal price, agreed price",
    "line_total": "line total, row total, item total, line amount, line subtotal, item subtotal, product subtotal; "
    "net sales, net revenue, product net revenue; gross sales, product sales, product gross revenue",
    "rating": "rating; stars, star rating, review rating, review score, user rating, overall; "
    "rating *, stars *; score, rate, grade, vote, note, nota, voto",
    "dwell": "dwell; dwell time, dwell seconds, time on page",
    "query": "query; search term, search query",
    "event_id": "event id; message id",
    "user_agent": "user agent, useragent, ua; user agent *",
    "bot": "bot, crawler, robot",
    "category": _CATEGORY,
    "brand": _BRAND,
    "device": "device; device type, device category",
    "region": "region; country, shipping country, ship country, country code, billing country",
}
ITEMS: Vocabulary = {
    "item_id": "item id; product id; article id, movie id, book id, prod id, goods id, listing id, iid; asin; "
    "id, handle, entity id, handle id, url id",
    "group_id": "group id; item group id, parent id, parent sku, parent product id, style id, parent, "
    "parent code, parent item number, parent product number, parent asin",
    "variant_id": _VARIANT,
    "sku": f"{_SKU}; code, ref, reference",
    "variant_list": "configurable variations, variant skus, child skus, variant ids, child ids, children, variants",
    "row_type": "item type, item, field type, row type, record type, type",
    "title": f"title; {_TITLE}; name; {BARE_PRODUCT}; display name",
    "description": "description; product description, item description, body html, long description, "
    "detail desc; short description, summary",
    "category": f"{_CATEGORY}; collection, collections",
    "brand": _BRAND,
    "tags": "tags; keywords, product tags, labels",
    "price": f"price; {_UNIT_PRICE}; unit price; {_OTHER_PRICES}",
    "sale_price": "sale price; special price, offer price",
    "sale_starts": "sale starts; sale start, sale start date, sale from, sale price start date, "
    "special price from date, special from date",
    "sale_ends": "sale ends; sale end, sale end date, sale to, sale until, sale price end date, "
    "special price to date, special to date",
    "cost": "cost; unit cost, cost price, cost per item, cost of goods sold, cogs, product cost, standard price",
    "tracked": "track inventory, inventory tracking, manage stock, track stock, track quantity",
    "stock": "stock; stock quantity, stock level, stock on hand, current stock, current stock level, inventory, "
    "inventory quantity, quantity in stock, units in stock, on hand, quantity on hand, quantity available, "
    "stock available; current quantity *; quantity",
    "available": "available; availability, in stock, stock status",
    "published": "published, active, enabled, online, product online, product active",
    "product_status": "status, product status, item status, listing status; state",
    "sellable": "sellable, salable, saleable, can be sold, sale ok, for sale, purchasable, allow purchases, "
    "available for order, available for sale",
    "visibility": "visibility, catalog visibility, visible, product visible; mostrar en tienda, exibir na loja",
    "discontinued": "discontinued, archived, hidden, disabled, inactive; deleted, deleted at, archived at, "
    "discontinued date, discontinued at",
    "language": "language, language code, locale, language id",
    "translation_group": "translation group, translation id",
    "market": "market, store view, store view code",
    "location": "location, warehouse, location id, warehouse id, store id, source code",
    "currency": "currency, currency code",
    "created_at": "created at; date created, created, date added, added, published at, launch date",
    "image_url": "image url; image link, image, image src, thumbnail, picture",
    "url": "url; link, product url, permalink",
}
USERS: Vocabulary = {"user_id": f"{_CUSTOMER_ID}; id, entity id; {_CUSTOMER_NAME}", "email": _EMAIL}
COMMON: Mapping[Subject, Vocabulary] = {"events": EVENTS, "items": ITEMS, "users": USERS}

_UNIT = r"(?i)\s*(\(.*\)|\[.*\]|[ _](utc|gmt|usd|eur|gbp|ms|(in[ _])?cents)|(?-i:(?<=[a-z])(Utc|UTC|Gmt|GMT)))[\s*]*$"
_LINE_PATH = r"(?i)^((order|invoice)?[ _]?lines?([ _]?items?)?(_ids)?|items|events?|properties)\s*[/.:]\s*"
_TABLE_PREFIX = r"(?i)^(product|order|customer)s_(?=[a-z])"  # "products_id"
_LONGEST_HEADER = 100


class KnownHeader(NamedTuple):
    """One header of a vocabulary."""

    folded: str
    words: frozenset[str]
    is_open: bool  # further words may come with these


def fold(header: str) -> str:
    """A header reduced to its letters and digits, less RecBole's ":type" suffix."""
    return "".join(filter(str.isalnum, without_accents(_untyped(header).lower())))


def _untyped(header: str) -> str:
    return re.sub(r"(?i):(token|float)(_seq)?\s*$", "", header)


@lru_cache(maxsize=8192)
def spellings(header: str) -> tuple[str | frozenset[str], ...]:
    """What a file's header may be matched by, closest first: as it is, without a unit or path, and as words."""
    bare = re.sub(_UNIT, "", _untyped(header))
    field = re.sub(_TABLE_PREFIX, r"\1_", re.sub(_LINE_PATH, "", bare))
    return fold(header), fold(bare), words_of(bare), fold(field), words_of(field)


@cache
def tiers(entry: str) -> list[list[KnownHeader]]:
    return [
        [KnownHeader(fold(header), words_of(header), "*" in header) for header in tier.split(",")]
        for tier in entry.split(";")
    ]


@cache
def _all_spellings() -> frozenset[str | frozenset[str]]:
    entries = (entry for vocabulary in COMMON.values() for entry in vocabulary.values())
    known = [header for entry in entries for tier in tiers(entry) for header in tier]
    return frozenset(spelling for header in known for spelling in (header.folded, header.words))


def is_known_header(header: str) -> bool:
    return len(header) < _LONGEST_HEADER and not _all_spellings().isdisjoint(spellings(header))


def is_header_of(header: str, names: Iterable[str]) -> bool:
    """Whether a header, as it stands, is one for any of these columns of events."""
    known = (each for name in names for tier in tiers(EVENTS[name]) for each in tier)
    return any(not {each.folded, each.words}.isdisjoint(spellings(header)) for each in known)

"""The headers that shops and platforms give to endcap's columns.

Each entry lists tiers, likeliest first, between semicolons. Two headers from one tier are ambiguous.
Letter case, accents, spaces and punctuation do not matter.
"""

import re
import unicodedata
from collections.abc import Mapping
from functools import cache

from endcap.data.tables import Subject

Vocabulary = Mapping[str, str]

_CUSTOMER = (
    "user id; customer id, client id, cust id, buyer id, member id, shopper id, id customer, customer user id, "
    "customer user, customer number, customer no, customer nr, customer code, customer ref, customer key, "
    "cust no, client number, client no, client code, client ref, kundennummer, kundennr, kunden id, id client, "
    "code client, id cliente, klantnummer, customer unique id; buyer user id, account id, account number, "
    "account no, household id, household key, person id, reviewer id, contact id, member number, uid, "
    "loyalty id, card number; user, customer, client, buyer, member, shopper, kunde, cliente, klant, "
    "username, buyer username; customer name, client name, buyer name"
)
_EMAIL = (
    "email, email address, customer email, user email, buyer email, client email, customer email address; "
    "billing email, email billing, billing email address, contact email, mail, traits email"
)
_PRODUCT = (
    "item id; product id, article id, movie id, book id, id product, lineitem product id, prod id, goods id, "
    "listing id, iid, id produit, id producto; asin"
)
_SKU = (
    "sku; product sku, item sku, lineitem sku, variant sku, seller sku, sku code, sku id, stock code, "
    "product code, item code, article code, item number, item no, product number, product no, article number, "
    "article no, part number, part no, product ref, product reference, product code sku, custom label, "
    "artikelnummer, artikelnr, art nr, code article, reference produit, product key; isbn, ean, upc, gtin, barcode"
)
_VARIANT = "variant id; variation id, product variant id, lineitem variant id"
BARE_PRODUCT = (
    "product, item, article, artikel, produkt, produit, producto"  # a title, or the id if none other
)
_TITLE = (
    "title; product name, product title, item name, item title, lineitem name, lineitem title, article name, "
    "prod name, listing title, movie title, artikelname, produktname, nom du produit; "
    f"{BARE_PRODUCT}, bezeichnung, designation, titel"
)
_CATEGORY = (
    "category; product category, item category, category name, category code, categories, product type, "
    "kategorie, categorie, categoria"
)
_BRAND = "brand; brand name, item brand, product brand, vendor, manufacturer, marke, marque, marca"
_PRICE = (
    "unit price, item price, product price, lineitem price, price each, price per unit, product unit price, "
    "einzelpreis, prix unitaire, precio unitario; selling price, sales price, retail price, regular price, "
    "variant price, preis, prix, precio, prijs"
)

EVENTS: Vocabulary = {
    "user_id": _CUSTOMER,
    "email": _EMAIL,
    "visitor_id": "visitor id; anonymous id, user pseudo id, cookie id, full visitor id, visitor; device id",
    "session_id": "session id; user session, session, visit id, ga session id, session key; visit",
    "order_id": "order id; order number, order no, order nr, order num, order ref, order reference, order name, "
    "order code, id order, amazon order id, increment id, bestellnummer, bestellnr, numero de commande, "
    "ordernummer; invoice, invoice no, invoice number, invoice id, invoice nr, rechnungsnummer; "
    "transaction id, transaction no, transaction number, receipt, receipt id, receipt no, receipt number, "
    "basket id, sale id, sales id, purchase id, bill no, ticket id, txn id; "
    "order, transaction, basket, bestellung, commande, pedido",
    "item_id": _PRODUCT,
    "variant_id": _VARIANT,
    "sku": _SKU,
    "title": f"{_TITLE}; description, product description, item description; name",
    "timestamp": "timestamp; event time, event timestamp, datetime, occurred at, order date, ordered at, "
    "order time stamp, order datetime, order date time, purchase date, purchased at, sale date, "
    "date ordered, date purchased, placed at, order purchase timestamp, order created at, "
    "bestelldatum, date de commande; invoice date, transaction date; "
    "created at, date created, created, created on, created date, date added, "
    "sold at, sold on, date sold, sales date, ts, t dat, unix review time, review date, rated at; "
    "date, event date, datum, fecha, day; time, when, order time; paid at, date paid, paid date",
    "time_of_day": "time, time of day, order time, transaction time, invoice time, uhrzeit, zeit, heure, hora",
    "event": "event; event type, event name, action, action type, interaction, interaction type, behavior, "
    "behaviour, behavior type, activity, activity type",
    "type": "transaction type, line type, record type; type, kind",  # an event, if its values say so
    "status": "order status; status, order state, bestellstatus, statut",
    "payment_status": "financial status, payment status",
    "cancelled_at": "cancelled at, canceled at, cancelled on, cancellation date, date cancelled; "
    "cancelled, canceled, is cancelled, is canceled",
    "quantity": "quantity; qty, lineitem quantity, item quantity, product quantity, quantity ordered, "
    "qty ordered, quantity purchased, quantity sold, order quantity, order qty, product qty, units, units sold, "
    "menge, anzahl, quantite, cantidad, aantal",
    "price": f"price; {_PRICE}, item cost",
    "rating": "rating; stars, star rating, review rating, review score, user rating, overall, bewertung",
    "dwell": "dwell; dwell time, dwell seconds, time on page",
    "query": "query; search term, search query",
    "event_id": "event id; message id",
    "category": _CATEGORY,
    "brand": _BRAND,
    "device": "device; device type, device category",
    "region": "region; country, shipping country, ship country, country code, billing country",
}
ITEMS: Vocabulary = {
    "item_id": f"{_PRODUCT}; id, handle, entity id",
    "group_id": "group id; item group id, parent id, parent sku, parent product id, style id, parent",
    "variant_id": _VARIANT,
    "sku": f"{_SKU}; code, ref, reference",
    "title": _TITLE.replace("; product,", "; name; product,"),
    "description": "description; product description, item description, body html, long description, "
    "detail desc, beschreibung; short description, summary",
    "category": _CATEGORY,
    "brand": _BRAND,
    "tags": "tags; keywords, product tags, labels",
    "price": f"price; {_PRICE}, list price",
    "sale_price": "sale price; special price, offer price",
    "sale_starts": "sale starts; sale start, sale start date, sale from, sale price start date, "
    "special price from date, special from date",
    "sale_ends": "sale ends; sale end, sale end date, sale to, sale until, sale price end date, "
    "special price to date, special to date",
    "cost": "cost; unit cost, cost price, cost per item, cost of goods sold, cogs",
    "stock": "stock; stock quantity, stock qty, stock level, stock on hand, current stock, inventory, "
    "inventory quantity, inventory qty, quantity in stock, units in stock, on hand, qty on hand, "
    "quantity available, available quantity, bestand, lagerbestand, voorraad; quantity, qty",
    "available": "available; availability, is available, in stock, is in stock, stock status",
    "published": "published, active, is active, enabled, visible, product online, product visible; "
    "status, product status",
    "discontinued": "discontinued, is discontinued, archived, hidden",
    "created_at": "created at; date created, created, date added, added, published at, launch date",
    "image_url": "image url; image link, image, image src, thumbnail, picture",
    "url": "url; link, product url, permalink",
}
USERS: Vocabulary = {"user_id": f"{_CUSTOMER}; id", "email": _EMAIL}
COMMON: Mapping[Subject, Vocabulary] = {"events": EVENTS, "items": ITEMS, "users": USERS}


def fold(header: str) -> str:
    """A header reduced to its letters and digits, less RecBole's ":type" suffix."""
    plain = unicodedata.normalize("NFKD", re.sub(r":(token|float)(_seq)?\s*$", "", header.lower()))
    return "".join(filter(str.isalnum, plain))


def without_unit(header: str) -> str:
    """ "Unit price (EUR)" as "Unit price"."""
    return re.sub(r"(?i)\s*(\(.*\)|\[.*\]|[ _](utc|gmt|usd|eur|gbp|ms))\s*$", "", header)


@cache
def tiers(entry: str) -> list[list[str]]:
    return [[fold(header) for header in tier.split(",")] for tier in entry.split(";")]


@cache
def _all_headers() -> frozenset[str]:
    entries = (entry for vocabulary in COMMON.values() for entry in vocabulary.values())
    return frozenset(header for entry in entries for tier in tiers(entry) for header in tier)


def is_known_header(header: str) -> bool:
    return len(header) < 100 and fold(without_unit(header)) in _all_headers()

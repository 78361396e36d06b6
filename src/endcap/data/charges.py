"""Order lines that are not products: postage, fees, discounts, a checkout's add-ons and bookkeeping.

A whole title is judged, never a word in it: a carriage lantern and a manual grinder are products. In a
language that has no words here, postage is still known by the way that it is ordered.
"""

import numpy as np
import polars as pl

from endcap.arrays import Codes, Indices, Mask
from endcap.data.events import PURCHASE, RETURN

# Alone, or among qualifiers only, these name a charge.
_CHARGES = (
    "postage|carriage|shipping|delivery|freight|handling|p p|s h|charges?|surcharges?|fees?|commissions?"
    "|discounts?|coupons?|rebate|adjust|adjustments?|corrections?|rounding|refund|bad debt|write off"
    "|tax|taxes|vat|gst|duty|duties|gratuity"
    "|versand|lieferung|rabatt|rabat|aufschlag|nachnahme|mwst|trinkgeld|porto (und )?verpackung"  # German
    "|frais|livraison|exp[ée]dition|remise|r[ée]duction|tva|pourboire"  # French
    "|env[íi]o|portes|descuento|recargo|propina|frete|desconto"  # Spanish, Portuguese
    "|spedizione|consegna|contrassegno|sconto|arrotondamento"  # Italian
    "|verzending|bezorging|korting|frakt|fragt|toimitus|alennus"  # Dutch, Nordic
    "|wysy[łl]k[ai]|dostaw[ay]|przesy[łl]k[ai]|doprava|po[šs]tovn[ée]|sleva|kargo|доставка|скидка"
    r"|\w*(gebühr|gebuehr|zuschlag|pauschale|kosten|toeslag|avgift|gebyr|kulut)(en)?"  # in compounds
    r"|(配送|送)料|\w*手数料|値引き?|割引|运费|運費|邮费|배송비"
)
_QUALIFIERS = (
    "and|for|of|on|to|the|de|port|gastos|spese|di|next|same|day|days|saturday|overnight|standard|express"
    "|expedited|economy|priority|tracked|signed|first|second|st|nd|class|ground|air|free|flat|rate|extra"
    "|additional|local|home|domestic|international|overseas|worldwide|uk|us|usa|eu|europe|royal|mail|courier"
    "|ups|usps|dhl|dpd|fedex|packing|packaging|cost|costs|upgrade|insurance|protection|bank|card|credit"
    "|payment|paypal|service|processing|transaction|order|sales|price|stock|balance|manual|misc|staff|trade"
    "|loyalty|promo|promotional|code|off|return|returns|import|customs|gbp|usd|eur"
    "|und|für|per|inland|ausland|deutschland|kostenlos(er|e)?|verpackung|gls|hermes|et|en|à|d|domicile|point|relais"
    "|gratuite?|offerte?|colissimo|dossier|y|a|domicilio|gratis|grátis|gratuit[ao]|urgente|est[áa]ndar|coste|costo"
    "|taxa|e|standaard|postnl|fri|koszty?|kurier|kurierska|inpost|ücreti|bedeli"
)
_ONLY_ALONE = "manual|manual entry|samples|tip|custom amount|(sub|grand )?total"
# What a till rings up for anything. In a catalogue, such a title only describes a real product poorly.
_PLACEHOLDER = (
    "^(?:none|unknown( item| product)?|misc(ellaneous)?( item| product| sale)?"
    "|(open|custom|generic|test) (item|product|sale)"
    "|open (food|drink|price)|no (item|sale)|placeholder|varios|diversos|divers|varie|diverse[ns]?|sonstiges)$"
)
# What a checkout adds to an order: insurance for the parcel, and gifts. A maker's name may come before or after.
_ADD_ONS = (
    r"(\w+ ){0,2}(package|parcel|shipping|shipment|delivery|order|checkout) (protection|insurance|guarantee)"
    r"( plan| plus| (powered )?by( \w+){1,3})?|(\w+ )?carbon (offset|neutral (order|shipping|delivery))"
    r"|(transport|versand|paket)versicherung|verzendverzekering|assicurazione (di |sulla )?spedizione"
    r"|assurance (colis|livraison|transport)|seguro de (env[íi]o|frete|entrega)"
    r"|free (gift|sample)s?( .*)?|(.* )?gift with purchase( .*)?|gwp( .*)?|gratis ?(geschenk|zugabe|cadeau|probe)( .*)?"
    r"|cadeau offert( .*)?|regalo gratis( .*)?|brinde( .*)?|(campione )?omaggio"
)
# Whatever comes before these, it is a charge: "marketplace fee".
_AFTER_ANYTHING = "postage|fees?|surcharges?"
_TITLE = (
    f"^(?:(?:(?:{_QUALIFIERS}) )*(?:{_CHARGES})(?: (?:{_QUALIFIERS}|{_CHARGES}))*"
    f"|{_ONLY_ALONE}|{_ADD_ONS}|(?:\\w+ ){{1,2}}(?:{_AFTER_ANYTHING}))$"
)
_RECENT_LINES = 100_000
_LEAST_ORDERS, _LEAST_PRODUCTS = 100, 20
_LEAST_GIFTS = 10  # lines, before a product that is always free is taken for a gift


def _matches(titles: pl.Series, pattern: str) -> Mask:
    words = titles.str.to_lowercase().str.replace_all(r"[^\p{L}]+", " ").str.strip_chars()
    return words.str.contains(pattern).fill_null(False).to_numpy(writable=True)


def find_charges(titles: pl.Series, listed: Mask, events: pl.DataFrame, items: Indices, kinds: Codes) -> Mask:
    """Marks products, of which the `listed` are the catalogue's. `items` may hold -1."""
    charges = names_a_charge(titles) | _only_credited(titles, items, kinds)
    charges[[item for item in _added_to_most_orders(events, items, kinds) if not listed[item]]] = True
    charges[~listed] |= _matches(titles.filter(~listed), _PLACEHOLDER)
    charges[_always_given_away(events, items, kinds)] = True
    return charges


def names_a_charge(titles: pl.Series) -> Mask:
    return _matches(titles, _TITLE)


def _only_credited(titles: pl.Series, items: Indices, kinds: Codes) -> Mask:
    """A "portrait commission" is sold; an "agency commission" is only ever paid out."""
    credited = np.zeros(len(titles) + 1, np.bool_)
    credited[items[kinds == RETURN]] = True
    if credited.any():
        credited[:-1] &= _matches(titles, f" (?:{_CHARGES})$")
    if credited[:-1].any():
        credited[items[kinds != RETURN]] = False
    return credited[:-1]


def _always_given_away(events: pl.DataFrame, items: Indices, kinds: Codes) -> list[int]:
    """What is never paid for, never ordered by itself, and never looked at: a gift, whatever its name."""
    if not {"order_id", "price"} <= set(events.columns):
        return []
    lines = events.tail(_RECENT_LINES).select("order_id", "price")
    if not (lines["price"].cast(pl.Float64) == 0).any():
        return []
    lines = lines.with_columns(item=items[-lines.height :], kind=kinds[-lines.height :])
    is_gift = (
        (pl.col("kind") == PURCHASE) & (pl.col("price") == 0) & (pl.col("price").max().over("order_id") > 0)
    )
    lines = lines.with_columns(gift=is_gift.fill_null(False)).filter(
        pl.col("item") >= 0, pl.col("kind") != RETURN
    )
    gifts = lines.group_by("item").agg(pl.col("gift").all() & (pl.len() >= _LEAST_GIFTS)).filter("gift")
    return gifts["item"].to_list()


def _added_to_most_orders(events: pl.DataFrame, items: Indices, kinds: Codes) -> list[int]:
    """What most orders hold exactly one of, as a small part of their price, and nobody views or buys alone."""
    if not {"order_id", "quantity", "price"} <= set(events.columns) or events.height < _LEAST_ORDERS:
        return []
    lines = events.tail(_RECENT_LINES).select("order_id", "quantity", "price")
    lines = lines.with_columns(item=items[-lines.height :], kind=kinds[-lines.height :]).filter(
        pl.col("item") >= 0
    )
    sold = lines.filter(kind=PURCHASE).drop_nulls()
    if sold["item"].n_unique() < _LEAST_PRODUCTS or not (sold["quantity"] > 1).any():
        return []
    least = max(_LEAST_ORDERS, sold["order_id"].n_unique() / 2)
    price = pl.col("price")
    found = (
        sold.with_columns(rest=(price * pl.col("quantity")).sum().over("order_id") - price)
        .group_by("item")
        .agg(
            charge=(pl.len() >= least)
            & (pl.len() == pl.n_unique("order_id"))
            & (pl.col("quantity") == 1).all()
            & ((pl.col("rest") <= 0).mean() < 0.01)
            & ((2 * price < pl.col("rest")).mean() > 0.5)
        )
        .filter("charge")
    )
    looked_at = lines.filter(~pl.col("kind").is_in([PURCHASE, RETURN]))
    return found.join(looked_at, on="item", how="anti")["item"].to_list()

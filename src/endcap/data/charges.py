"""Order lines that are not products: postage, fees, discounts and bookkeeping.

A whole title is judged, never a word in it: a carriage lantern and a manual grinder are products.
"""

import numpy as np
import polars as pl

from endcap.arrays import Codes, Indices, Mask
from endcap.data.events import RETURN

# Alone, or among qualifiers only, these name a charge.
_CHARGES = (
    "postage|carriage|shipping|delivery|freight|handling|p p|s h|charges?|surcharges?|fees?|commissions?"
    "|discounts?|coupons?|rebate|adjust|adjustments?|corrections?|rounding|refund|bad debt|write off"
    "|tax|taxes|vat|gst|duty|duties|gratuity"
    "|versand|versandkosten|rabatt|frais|livraison|remise|envío|envio|descuento|spedizione|verzendkosten"
)
_QUALIFIERS = (
    "and|for|of|on|to|the|de|port|gastos|spese|di|next|same|day|days|saturday|overnight|standard|express"
    "|expedited|economy|priority|tracked|signed|first|second|st|nd|class|ground|air|free|flat|rate|extra"
    "|additional|local|home|domestic|international|overseas|worldwide|uk|us|usa|eu|europe|royal|mail|courier"
    "|ups|usps|dhl|dpd|fedex|packing|packaging|cost|costs|upgrade|insurance|protection|bank|card|credit"
    "|payment|paypal|service|processing|transaction|order|sales|price|stock|balance|manual|misc|staff|trade"
    "|loyalty|promo|promotional|code|off|return|returns|import|customs|gbp|usd|eur"
)
_ONLY_ALONE = (
    "manual|manual entry|samples|tip|custom amount|(sub|grand )?total|(\\w+ )?(package|shipping) protection"
)
# Whatever comes before these, it is a charge: "marketplace fee".
_AFTER_ANYTHING = "postage|fees?|surcharges?"
_TITLE = (
    f"^(?:(?:(?:{_QUALIFIERS}) )*(?:{_CHARGES})(?: (?:{_QUALIFIERS}|{_CHARGES}))*"
    f"|{_ONLY_ALONE}|(?:\\w+ ){{1,2}}(?:{_AFTER_ANYTHING}))$"
)


def _matches(titles: pl.Series, pattern: str) -> Mask:
    words = titles.str.to_lowercase().str.replace_all(r"[^\p{L}]+", " ").str.strip_chars()
    return words.str.contains(pattern).fill_null(False).to_numpy(writable=True)


def names_a_charge(titles: pl.Series) -> Mask:
    return _matches(titles, _TITLE)


def credited_charges(titles: pl.Series, items: Indices, kinds: Codes) -> Mask:
    """A "portrait commission" is sold; an "agency commission" is only ever paid out. `items` may hold -1."""
    credited = np.zeros(len(titles) + 1, np.bool_)
    credited[items[kinds == RETURN]] = True
    if credited.any():
        credited[:-1] &= _matches(titles, f" (?:{_CHARGES})$")
    if credited[:-1].any():
        credited[items[kinds != RETURN]] = False
    return credited[:-1]

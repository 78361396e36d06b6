"""The names and types of what the catalogue stores.

An attribute has a plain name, which conditions and models read. The catalogue's own state has names that begin
with `@`, so that no column of a shop's can be mistaken for it.
"""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

import polars as pl

from endcap.errors import DataError

Value = Any  # text, a number, a flag, a time, a list of texts, or None for blank
Values = Sequence[Value] | pl.Series  # a list for a few rows, a series for a file's

# A field has a layer for each market, over the one that holds everywhere, over what the orders imply.
EVERYWHERE, FROM_ORDERS = "", "@orders"
# A product that is sold only in named markets is shown, where no market is named, as in the first of them.
AT_HOME, HOME_MARKET = "@home", "@home_market"
FALLBACKS = (AT_HOME, FROM_ORDERS)

# Identity.
ITEM_ID = "item_id"
NUMBER = "@number"  # a platform's second id for a product
ALIASES = "@aliases"  # its other handles
OTHER_IDS = (
    "@other_ids"  # that yield to any product's or variant's own: a parent's SKU, or one that was replaced
)
LOCAL_ID = "@local_id"  # the id of a product's translation, in that market's layer
MERGED_INTO = "@merged_into"  # the index of the product that took this one over, or -1 for an unused index
OWNER = "@product"  # of a variant
VARIANT_ID, SKU = "@variant_id", "@sku"
OPTIONS = "@options"  # "Red / S"
ORDER_NAME = "@order_name"  # what an order line calls a variant
FORMER_ID = "@former_id"  # in a change only: a product of this id has become this variant

# Whether it may be shown.
STATUS = "@status"
ACTIVE, DRAFT, ARCHIVED, DELETED = STATUSES = ("active", "draft", "archived", "deleted")
VISIBILITY = "@visibility"
VISIBLE, NOT_IN_SEARCH, SEARCH_ONLY, HIDDEN = VISIBILITIES = ("visible", "catalog", "search", "hidden")
PUBLISH_AT = "@publish_at"
DISCONTINUED = "@discontinued"
AVAILABLE = "@available"  # the shop's own switch
LISTED = "@listed"  # false once a whole range, or a whole list of variants, has left it out
INCLUDED = "@included"  # in a market
NEEDS_PRICE = "@needs_price"  # the platform will not sell it without one
VARIANTS_LISTED = "@variants_listed"  # stamped by each whole list of a product's variants
ADDED_AT = "@added_at"  # by a live change

# Stock.
STOCK = "stock"
IN_STOCK = "@in_stock"  # a word on stock that is newer than the count, or comes with none
TRACKED = "@tracked"
BACKORDER = "@backorder"
SHARED_STOCK = "@shared_stock"  # the count is the product's, and not this variant's alone
MARKED_SOLD_OUT = "@marked_sold_out"  # by a status, so the next status lifts it, as news of stock does

# Price.
PRICE, SALE_PRICE, SALE_STARTS, SALE_ENDS = "price", "sale_price", "sale_starts", "sale_ends"
FULL_PRICE, CURRENCY, COST = "compare_at_price", "currency", "cost"

# What the orders imply, besides a title and a usual price.
STOPPED_SELLING, IS_CHARGE, KEPT = "@stopped_selling", "@is_charge", "@kept"
FIRST_SOLD, DAILY_SALES = "@first_sold", "@daily_sales"
WAS_SEEN, WAS_BOUGHT = "@was_seen", "@was_bought"  # the first is blank unless some event names it
# An `Availability` that came with no reasons, from a backtest or from format 1. It holds until news outdates it.
FIXED = "@fixed"

IDENTITY = frozenset({ITEM_ID, NUMBER, ALIASES, OTHER_IDS, MERGED_INTO, OWNER, VARIANT_ID, SKU, OPTIONS})
PRICE_FIELDS = (PRICE, SALE_PRICE, SALE_STARTS, SALE_ENDS, FULL_PRICE, CURRENCY)
STOCK_FIELDS = (STOCK, IN_STOCK, TRACKED, BACKORDER, SHARED_STOCK)
OFFER_FIELDS = frozenset({*PRICE_FIELDS, *STOCK_FIELDS, MARKED_SOLD_OUT, COST})  # only variants have these
WORDS = ("title", "description", "category", "categories", "brand", "tags")
PRODUCT_FIELDS = frozenset(  # only products have these
    {*WORDS, "created_at", NUMBER, ALIASES, LOCAL_ID, VISIBILITY, PUBLISH_AT, NEEDS_PRICE}
)
LINKS = ("url", "image_url")
TIMED_FIELDS = (SALE_STARTS, SALE_ENDS, PUBLISH_AT)

# A new value of the first field blanks the others, unless they come with it.
OUTDATES = {
    STOCK: (IN_STOCK, TRACKED, SHARED_STOCK, MARKED_SOLD_OUT),
    IN_STOCK: (MARKED_SOLD_OUT,),
    PRICE: (SALE_PRICE, SALE_STARTS, SALE_ENDS),
    SALE_PRICE: (SALE_STARTS, SALE_ENDS),
    "category": ("categories",),
}

TIME = pl.Datetime("us", "UTC")
TEXTS = pl.List(pl.String)
_FLAGS = (DISCONTINUED, AVAILABLE, LISTED, INCLUDED, NEEDS_PRICE, VARIANTS_LISTED, *STOCK_FIELDS[1:])
_TEXT = (
    ITEM_ID,
    NUMBER,
    LOCAL_ID,
    VARIANT_ID,
    SKU,
    OPTIONS,
    ORDER_NAME,
    HOME_MARKET,
    STATUS,
    VISIBILITY,
    CURRENCY,
    *LINKS,
)
STANDARD_TYPES: dict[str, pl.DataType] = {
    **dict.fromkeys((PRICE, SALE_PRICE, FULL_PRICE, COST, STOCK), pl.Float64()),
    **dict.fromkeys(("title", "description", "category", "brand", *_TEXT), pl.String()),
    **dict.fromkeys((*_FLAGS, MARKED_SOLD_OUT), pl.Boolean()),
    **dict.fromkeys(("tags", "categories", ALIASES, OTHER_IDS), TEXTS),
    **dict.fromkeys(("created_at", ADDED_AT, *TIMED_FIELDS), TIME),
    **dict.fromkeys((OWNER, MERGED_INTO, FIXED), pl.Int32()),
}
_HELD_AS: dict[type, tuple[pl.DataType, ...]] = {
    str: (pl.String(),),
    float: (pl.Float64(),),
    int: (pl.Int64(), pl.Int32()),
    bool: (pl.Boolean(),),
    datetime: (TIME,),
}


def is_attribute(name: str) -> bool:
    return not name.startswith("@")


def is_plain(dtype: pl.DataType) -> bool:
    """Whether a condition can read a column of this type: not records, bytes or vectors."""
    if isinstance(dtype, pl.List | pl.Array):
        return not (dtype.inner.is_float() or dtype.inner.is_nested())
    return dtype not in (pl.Struct, pl.Binary, pl.Object, pl.Duration)


def market_name(name: object) -> str:
    """A market's name as it is stored and compared: "de_CH" is "de-ch"."""
    return str(name).strip().lower().replace("_", "-")


def fits_as_it_is(values: Sequence[Value], dtype: pl.DataType) -> bool:
    """Whether a few values need no conversion, which would cost more than the rest of a small change."""
    return all(value is None or dtype in _HELD_AS.get(type(value), ()) for value in values)


def as_attribute(name: str, values: Values, dtype: pl.DataType | None = None) -> pl.Series:
    """Return values in the standard type for this name, else in the `dtype` that the catalogue has for it.

    Raises:
        DataError: One of them does not suit that type.
    """
    try:
        given = values if isinstance(values, pl.Series) else pl.Series(name, values, strict=False)
        blanks = given.null_count() if given is values else sum(value is None for value in values)
        dtype = STANDARD_TYPES.get(name) or dtype or given.dtype
        if dtype.is_numeric() and not (dtype.is_integer() and given.dtype.is_integer()):
            typed = given.cast(dtype if given.dtype == pl.Null else pl.Float64)
        elif dtype == pl.Datetime and given.dtype == pl.String:
            typed = given.str.to_datetime(time_unit="us", time_zone="UTC")
        elif name in STANDARD_TYPES or not dtype.is_integer():
            typed = given.cast(pl.String if dtype in (pl.Categorical, pl.Enum) else dtype)
        else:
            typed = given.cast(pl.Int64)
        if (is_plain(typed.dtype) or given is values) and typed.null_count() == blanks:
            return typed.alias(name)
    except (pl.exceptions.PolarsError, TypeError, ValueError, OverflowError):
        pass
    shown = str(list(values[:20]))[:80]
    raise DataError(f"{shown} do not all suit the attribute {name!r}. Give values like its others.")

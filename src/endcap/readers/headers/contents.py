"""What a column's first values say of it, whatever its header says."""

import re
from collections.abc import Callable, Mapping
from functools import partial

import polars as pl

from endcap.readers.headers.words import words_of
from endcap.readers.values import codes
from endcap.readers.values.kinds import mostly_kinds

CLOCK = r"(?i)^\d{1,2}:\d\d(:\d\d(\.\d+)?)?\s*([ap]\.?m\.?)?$"
DATE = r"^\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}($|[ T,])|^\d{1,2}[- ]\p{L}{3,}[- ]\d{2,4}|^\p{L}{3,}[- ]\d{1,2},?[- ]\d{2,4}"
EPOCH = r"^([89]\d{8}|1\d{9})(\d{3})?(\.\d+)?$"  # seconds or milliseconds, from 1995 to 2033
NUMBER = r"^[-+]?\p{Sc}?\d+([.,]\d+)?$"
EMAIL = r"^[^@\s]+@[^@\s]+\.\w+$"

_OF_MANY_RATINGS = {"average", "avg", "mean", "count", "number", "total", "seller", "age", "content"}
_HIGHEST_RATING, _HIGHEST_SCORE = 100, 10  # under a header that says "rating", and under a vaguer one
_JUDGED_VALUES = 50  # distinct ones, of a column of words


def fits(name: str, header: str, values: pl.Series) -> bool:
    """Whether a column could be endcap's `name`. One bad cell does not rule it out: reading names that cell."""
    filled = values.drop_nulls()
    if filled.is_empty():
        return name not in _ONLY_BY_VALUES
    if name == "rating":
        return _are_ratings(words_of(header), filled)
    if name in ("status", "product_status") and words_of(header) == {
        "state"
    }:  # more often part of an address
        known = codes.ORDER_STATUSES if name == "status" else codes.PRODUCT_STATUSES
        return _mostly_mean(known, filled.filter(filled.str.len_chars() > 2))
    return name not in _CHECKS or _CHECKS[name](filled)


def share_matching(values: pl.Series, pattern: str) -> float:
    """Of the values that are not blank."""
    return int(values.str.contains(pattern).sum()) / max(values.count(), 1)


def is_line_number(values: pl.Series, orders: pl.Series | None, product: pl.Series) -> bool:
    """Whether ids count the rows, or each order's lines, where the column `product` names products."""
    numbers = values.cast(pl.Int64, strict=False)
    if numbers.count() < 2 or numbers.count() < values.count():
        return False
    lines = pl.DataFrame({"number": numbers, "product": product, "order": orders}).drop_nulls("number")
    pairs = lines.select("number", "product").drop_nulls().unique()
    if pairs["number"].is_duplicated().any():  # one number for several products
        places = lines.select(pl.col("number") - pl.int_range(pl.len()).over("order")).to_series()
        return orders is not None and 2 * places.is_in([0, 1]).sum() > lines.height
    in_order = lines["number"].is_sorted() or lines["number"].is_sorted(descending=True)
    return in_order and lines["number"].is_unique().all() and pairs["product"].is_duplicated().any()


def determines(values: pl.Series, other: pl.Series) -> bool:
    """Whether each value always comes with the same one of `other`."""
    return pl.DataFrame({"value": values, "other": other}).drop_nulls().unique()["value"].is_unique().all()


def _are_ratings(words: frozenset[str], values: pl.Series) -> bool:
    numbers = values.str.extract(r"^(-?\d+([.,]\d+)?)").str.replace(",", ".").cast(pl.Float64, strict=False)
    highest = _HIGHEST_RATING if words & {"rating", "stars", "review"} else _HIGHEST_SCORE
    return not words & _OF_MANY_RATINGS and numbers.count() > 0 and (numbers <= highest).all()


def _has_digits(values: pl.Series) -> bool:
    return values.str.contains(r"\d").any()


def _are_times(values: pl.Series) -> bool:
    return _has_digits(values) and not values.str.contains(CLOCK).all()


def _mostly_mean(meanings: codes.Meanings, values: pl.Series) -> bool:
    counts = values.alias("value").value_counts(sort=True).head(_JUDGED_VALUES)
    return 2 * sum(count for value, count in counts.iter_rows() if codes.meaning_of(value, meanings)) > len(
        values
    )


def _are_states(meanings: codes.Meanings, values: pl.Series) -> bool:
    """Known words or short codes, and not, say, the year in which a book was published."""
    distinct = values.unique().head(_JUDGED_VALUES)
    return any(codes.meaning_of(each, meanings) or len(each) <= 2 for each in distinct)


def _are_marks(values: pl.Series) -> bool:
    """Yes or no, a status, or the date on which it happened; not an amount or a remark."""
    return all(
        codes.meaning_of(each, codes.FLAGS)
        or codes.meaning_of(each, codes.ORDER_STATUSES)
        or codes.meaning_of(each, codes.PRODUCT_STATUSES)
        or re.match(r"\d{1,4}[-/.]\d{1,2}[-/.]\d|\d{9}|.*\d:\d\d|\w+[- ]\w+,?[- ]\d\d|[-\\]\W*N?$", each)
        for each in values.unique().head(_JUDGED_VALUES)
    )


def _are_row_types(values: pl.Series) -> bool:
    kinds = {codes.meaning_of(each, codes.ROW_TYPES) for each in values.unique().head(_JUDGED_VALUES)}
    return "product" in kinds and None not in kinds


def _are_line_types(values: pl.Series) -> bool:
    kinds = {codes.meaning_of(each, codes.LINE_TYPES) for each in values.unique().head(_JUDGED_VALUES)}
    return None not in kinds and kinds != {"other"}


_ONLY_BY_VALUES = ("type", "line_type", "row_type", "variant_list")  # whose headers could mean anything
_CHECKS: Mapping[str, Callable[[pl.Series], bool]] = {
    "timestamp": _are_times,
    "created_at": _are_times,
    "time_of_day": lambda values: values.str.contains(r"\d[:h]\d\d").any(),
    "type": mostly_kinds,
    "line_type": _are_line_types,
    "row_type": _are_row_types,
    "variant_list": lambda values: not values.str.contains(r"^\d{1,2}$").all(),  # a count of them
    "tracked": partial(_mostly_mean, codes.TRACKING),
    "published": partial(_are_states, codes.PRODUCT_STATUSES),
    "sellable": partial(_are_states, codes.PRODUCT_STATUSES),
    "visibility": lambda values: not values.str.contains(r"^0[.,]\d").any(),  # a share of shelf space
    **dict.fromkeys(("voided", "refunded", "returned", "test", "bot", "discontinued"), _are_marks),
    **dict.fromkeys(
        ("quantity", "price", "line_total", "cost", "sale_price", "cancelled_quantity", "returned_quantity"),
        _has_digits,
    ),
}

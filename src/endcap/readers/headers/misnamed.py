"""Columns that the user named, and that are unlikely to be what they were named as."""

from collections.abc import Iterator, Mapping
from itertools import combinations

import polars as pl

from endcap.data.tables import Doubt, Subject
from endcap.readers.containers.sheet import Sheet
from endcap.readers.headers.matching import naming
from endcap.readers.headers.words import singular, words_of

# One column may well serve as several names of one thing, but not as two of these things.
_THINGS = {
    "the customer": ("user_id", "email", "visitor_id"),
    "the product": ("item_id", "sku", "variant_id", "title"),
    "the date": ("timestamp",),
    "the quantity": ("quantity",),
    "the price": ("price",),
    "the rating": ("rating",),
}
_TIME_WORDS = {"date", "time", "timestamp", "day", "week", "month", "year", "hour", "step", "period"}
_SMALL_NUMBER = 10_000  # a spreadsheet's day numbers passed this in 1927


def doubts_about_named(sheet: Sheet, subject: Subject, columns: Mapping[str, int]) -> Iterator[Doubt]:
    """`columns` are all that were matched, by the user or by their headers."""
    things = [(thing, name) for thing, names in _THINGS.items() for name in names if name in columns]
    for (one, name), (other, other_name) in combinations(things, 2):
        if one != other and columns[name] == columns[other_name]:
            text = f"The column {sheet.headers[columns[name]]!r} is read as both {one} and {other}."
            yield Doubt(text, naming("If it is only one, name the other", name, subject))
            return
    if "timestamp" in columns and _holds_amounts(sheet, at := columns["timestamp"]):
        examples = ", ".join(sheet.sample(at).drop_nulls().unique(maintain_order=True).head(3))
        text = f"The column {sheet.headers[at]!r} is read as the date, but holds small numbers ({examples})."
        yield Doubt(text, naming("If another has the dates, name it", "timestamp", subject))


def _holds_amounts(sheet: Sheet, at: int) -> bool:
    values = sheet.sample(at).drop_nulls()
    numbers = values.str.replace(",", ".").cast(pl.Float64, strict=False)
    is_named_as_time = _TIME_WORDS & set(map(singular, words_of(sheet.headers[at])))
    return not is_named_as_time and 0 < len(values) == (numbers.abs() < _SMALL_NUMBER).sum()

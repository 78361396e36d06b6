"""Help with writing a rule's conditions: the attributes, their usual values, and a clause from three choices."""

import re
from math import isfinite

import polars as pl

from endcap.catalogue.columns import Tags, Texts
from endcap.catalogue.shelf import Shelf
from endcap.console.views.products import holding
from endcap.errors import ConfigError
from endcap.merchandising.conditions.parsing import spelling
from endcap.quoting import quoted
from endcap.store.email_hashes import HASH_PREFIX

TESTS = {"=": "is", "<>": "is not", "contains": "contains", "<": "is below", ">": "is above"}

_FIRST = ("category", "brand", "tags", "price")
_NOT_OFFERED = ("url", "image_url", "available", "user_id")
_USER = "user."
_SUGGESTED = 30


def attributes(shelf: Shelf, of_people: bool = False) -> list[str]:
    if of_people:
        own = [_USER + name for name in shelf.data.user_attributes.frame.columns if name not in _NOT_OFFERED]
        return [*own, "user.orders", "context.device", "context.region"]
    return [
        name for name in dict.fromkeys([*_FIRST, *shelf.names]) if name in shelf and name not in _NOT_OFFERED
    ]


def suggestions(shelf: Shelf, attribute: str, typed: str) -> list[tuple[str, int]]:
    """The commonest values that hold what was typed, each with its count."""
    counts = shelf.cached((suggestions, attribute), (attribute,), lambda: _counts(_values(shelf, attribute)))
    return counts.filter(holding(counts["value"].str.to_lowercase(), typed)).head(_SUGGESTED).rows()


def clause(shelf: Shelf, attribute: str, test: str, value: str) -> str:
    if not value or test not in TESTS:
        raise ConfigError("Choose or type a value first.")
    scope, _, name = attribute.partition(".") if attribute not in shelf else ("", "", attribute)
    name = spelling(name)
    name = f"{scope}{'.' * bool(scope)}" + (
        name if re.fullmatch("[a-z]+(_[a-z0-9]+)*", name) else quoted(name, '"')
    )
    column = shelf.column(attribute) if attribute in shelf else None
    if isinstance(column, Tags):
        return f"{'NOT ' * (test == '<>')}{quoted(value)} IN {name}"
    if test == "contains":
        return f"{name} LIKE {quoted(f'%{value}%')}"
    is_text = isinstance(column, Texts) if column is not None else _is_text_of_people(shelf, attribute)
    return f"{name} {test} {value if not is_text and _is_number(value) else quoted(value)}"


def joined(condition: str, more: str) -> str:
    if re.search(r"\bor\b", condition, re.IGNORECASE):
        condition = f"({condition})"
    return f"{condition} AND {more}" if condition else more


def _values(shelf: Shelf, attribute: str) -> pl.Series:
    if attribute == "price_tier":
        return shelf.texts(attribute).expanded()
    if attribute in shelf:
        return shelf.series(attribute)
    if attribute.startswith(_USER):
        return shelf.data.user_attributes.column(attribute.removeprefix(_USER))
    return shelf.data.contexts.get_column(
        attribute.removeprefix("context."), default=pl.Series(dtype=pl.String)
    )


def _counts(values: pl.Series) -> pl.DataFrame:
    values = values.explode() if values.dtype.is_nested() else values
    if values.dtype not in (pl.String, pl.Categorical, pl.Enum, pl.Boolean):
        values = pl.Series(dtype=pl.String)
    counts = values.alias("value").drop_nulls().value_counts().cast({"value": pl.String})
    kept = pl.col("value").str.len_chars().is_between(1, 80) & ~pl.col("value").str.starts_with(HASH_PREFIX)
    return counts.filter(kept).sort("count", "value", descending=[True, False])


def _is_text_of_people(shelf: Shelf, attribute: str) -> bool:
    return attribute != "user.orders" and not _values(shelf, attribute).dtype.is_numeric()


def _is_number(text: str) -> bool:
    try:
        return isfinite(float(text)) and text.isascii() and "_" not in text
    except ValueError:
        return False

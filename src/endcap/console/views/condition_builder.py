"""Help with writing a rule's conditions: the attributes, their usual values, and a clause from three choices."""

import re
from math import isfinite

import polars as pl

from endcap.catalogue.columns import Tags, Texts
from endcap.console.views.text_search import holding, searchable
from endcap.errors import ConfigError
from endcap.merchandising.conditions.parsing import spelling
from endcap.merchandising.shelf import Shelf
from endcap.quoting import quoted
from endcap.store.email_hashes import HASH_PREFIX

TESTS = {
    "=": "is",
    "in": "is any of",
    "<>": "is not",
    "contains": "contains",
    "<": "is below",
    ">": "is above",
}
PERCENTAGES = ("margin", "discount")  # shares from 0 to 1 in a condition

_FIRST = ("category", "brand", "tags", "price")
_NOT_OFFERED = ("url", "image_url", "available", "user_id")
_USER = "user."
_SUGGESTED = 30
_LITERAL = r"(?:'(?:[^']|'')*'|-?[\d.]+)"


def attributes(shelf: Shelf, of_people: bool = False) -> list[str]:
    if of_people:
        own = [_USER + name for name in shelf.data.user_attributes.columns if name not in _NOT_OFFERED]
        return [*own, "user.orders", "context.device", "context.region"]
    return [
        name for name in dict.fromkeys([*_FIRST, *shelf.names]) if name in shelf and name not in _NOT_OFFERED
    ]


def suggestions(shelf: Shelf, attribute: str, typed: str) -> list[tuple[str, int]]:
    """The commonest values that hold what was typed, each with its count."""
    counts = shelf.cached((suggestions, attribute), (attribute,), lambda: _counts(_values(shelf, attribute)))
    return counts.filter(holding(searchable([counts["value"]]), typed)).head(_SUGGESTED).rows()


def extended(condition: str, shelf: Shelf, attribute: str, test: str, value: str) -> str:
    """Return `condition` with one more clause. A second value of one attribute means either of them."""
    more = clause(shelf, attribute, test, value)
    if re.search(r"\bor\b", re.sub(_LITERAL, "", condition), re.IGNORECASE):
        return f"({condition}) AND {more}"
    name = _written(shelf, attribute)
    one_of = rf"{re.escape(name)} (?:= ({_LITERAL})|IN \(({_LITERAL}(?:, ?{_LITERAL})*)\))"
    earlier = re.search(rf"(?:^|(?<= AND )){one_of}(?= AND |$)", condition, re.IGNORECASE)
    added = re.fullmatch(one_of, more)
    if earlier and added:
        values = re.findall(_LITERAL, f"{earlier[1] or earlier[2]}, {added[1] or added[2]}")
        either = _one_of(name, list(dict.fromkeys(values)))
        return condition[: earlier.start()] + either + condition[earlier.end() :]
    return f"{condition} AND {more}" if condition else more


def clause(shelf: Shelf, attribute: str, test: str, value: str) -> str:
    """Return the condition for a builder's three choices. For "is any of", commas part the values."""
    values = [each.strip() for each in value.split(",") if each.strip()] if test == "in" else [value]
    if not any(values) or test not in TESTS:
        raise ConfigError("Choose or type a value first.")
    name = _written(shelf, attribute)
    column = shelf.column(attribute) if attribute in shelf else None
    if isinstance(column, Tags):
        tagged = " OR ".join(f"{quoted(each)} IN {name}" for each in values)
        return f"({tagged})" if len(values) > 1 else f"{'NOT ' * (test == '<>')}{tagged}"
    if test == "contains":
        return f"{name} LIKE {quoted(f'%{value}%')}"
    is_text = isinstance(column, Texts) if column is not None else _is_text_of_people(shelf, attribute)
    literals = [quoted(each) if is_text else _number_or_text(attribute, each) for each in values]
    return _one_of(name, literals) if test == "in" else f"{name} {test} {literals[0]}"


def _written(shelf: Shelf, attribute: str) -> str:
    scope, _, name = attribute.partition(".") if attribute not in shelf else ("", "", attribute)
    name = spelling(name)
    if not re.fullmatch("[a-z]+(_[a-z0-9]+)*", name):
        name = quoted(name, '"')
    return f"{scope}.{name}" if scope else name


def _one_of(name: str, literals: list[str]) -> str:
    return f"{name} IN ({', '.join(literals)})" if len(literals) > 1 else f"{name} = {literals[0]}"


def _number_or_text(attribute: str, value: str) -> str:
    if attribute in PERCENTAGES and _is_number(percent := value.removesuffix("%").strip()):
        return f"{float(percent) / 100:.10g}"
    return value if _is_number(value) else quoted(value)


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

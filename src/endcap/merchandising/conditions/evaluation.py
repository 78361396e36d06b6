"""What a condition matches. As in SQL, a comparison with a blank is neither true nor false."""

import operator
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property, reduce
from itertools import product
from typing import Any

import numpy as np
import polars as pl

from endcap.arrays import Array, Mask
from endcap.catalogue.columns import Scalar, Tags, Texts, is_blank, scalar
from endcap.catalogue.variant_columns import VariantColumns
from endcap.ids import id_text
from endcap.merchandising.conditions.parsing import CONDITIONS, ITEM, OF_THE_PAST, Expression, Name, name_of
from endcap.merchandising.conditions.past import NO_PAST, Past
from endcap.merchandising.shelf import Shelf

Values = tuple[Scalar | Past, ...]  # of `Condition.given`

_COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "eq": operator.eq,
    "neq": operator.ne,
    "lt": operator.lt,
    "lte": operator.le,
    "gt": operator.gt,
    "gte": operator.ge,
}
_OPPOSITES = {"eq": "neq", "neq": "eq", "lt": "gte", "gte": "lt", "gt": "lte", "lte": "gt"}
_ARITHMETIC = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "div": np.divide}
_FLAGS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}


@dataclass(frozen=True, eq=False)
class Condition:
    """An expression whose names have been found among a shop's columns."""

    expression: Expression
    columns: Mapping[Name, str]  # of all its names but the built-in ones

    @cached_property
    def given(self) -> tuple[Name, ...]:
        """The names whose values come with a request."""
        return tuple(name for name in self.expression.positions if not self.is_of_products(name))

    @cached_property
    def reads_past(self) -> bool:
        """Whether it reads what the person has bought, viewed or been mailed."""
        return any(name in OF_THE_PAST and name not in self.columns for name in self.given)

    @cached_property
    def blanks(self) -> Values:
        """The values of a request that says nothing."""
        return tuple(
            NO_PAST if name in OF_THE_PAST and name not in self.columns else None for name in self.given
        )

    def is_of_products(self, name: Name) -> bool:
        """Whether the name is a column of the products that are listed."""
        return name.scope == ITEM and name in self.columns

    @cached_property
    def reads(self) -> frozenset[str]:
        return frozenset(column for name, column in self.columns.items() if name.scope == ITEM)

    def mask(self, shelf: Shelf, values: Values = ()) -> Mask:
        """The products for which it is true: of one with variants, all of it for one that is on sale.

        Shared: do not write.
        """

        def make() -> Mask:
            if (variants := shelf.variants) and (met := self.variant_mask(shelf, values)) is not None:
                return variants.products_with(met)
            return self._rows(shelf, values)

        # One that varies by request is kept only in what is made of it, or the two would compete for the cache.
        return make() if values else shelf.cached((self.expression.text, ()), self.reads, make)

    def variant_mask(self, shelf: Shelf, values: Values = ()) -> Mask | None:
        """The variants for which it is true. None if it reads nothing in which a product's variants may differ."""
        if (variants := shelf.variants) is None or not variants.differ_in(self.reads):
            return None
        return variants.cached(
            (self.expression.text, values), self.reads, lambda: self._rows(variants, values)
        )

    def _rows(self, table: Shelf | VariantColumns, values: Values) -> Mask:
        found = _Evaluation(self, table, values).where(self.expression.tree, True)
        return found if isinstance(found, np.ndarray) else np.full(len(table), found)

    def holds(self, shelf: Shelf, values: Values) -> bool:
        """For a condition that reads no attribute of the products listed."""
        return bool(_Evaluation(self, shelf, values).where(self.expression.tree, True))


class _Evaluation:
    """One evaluation. A literal of the wrong type is an error; a request's value of the wrong type is blank."""

    def __init__(self, condition: Condition, shelf: Shelf | VariantColumns, values: Values) -> None:
        self._condition, self._shelf = condition, shelf
        self._values = dict(zip(condition.given, values, strict=True))
        self._fail = condition.expression.fail

    def where(self, node: Any, wanted: bool) -> Any:
        """Where `node` is known to be `wanted`: a mask, or one answer for every product."""
        key = node.key
        if key in ("paren", "not"):
            return self.where(node.this, wanted == (key == "paren"))
        if key in ("and", "or"):
            sides = self.where(node.this, wanted), self.where(node.expression, wanted)
            return _both(*sides) if wanted == (key == "and") else _either(*sides)
        if key in ("in", "like", "ilike"):
            # These are the slow tests, so each outlives a change of price, or of the anchor.
            names = [name_of(each) for each in node.walk() if each.key == "column"]
            if all(map(self._condition.is_of_products, names)):
                reads = [self._condition.columns[name] for name in names]
                return self._shelf.cached(
                    (self._condition, id(node), wanted), reads, lambda: self._test(node, wanted)
                )
        return self._test(node, wanted)

    def _test(self, node: Any, wanted: bool) -> Any:
        key, wanted = node.key, wanted != bool(node.args.get("negate"))
        if key in _COMPARISONS:
            return self._compare_any(key, node.this, node.expression, wanted)
        if key == "between":
            low, high = node.args["low"], node.args["high"]
            if wanted:
                return _both(self._compare("gte", node.this, low), self._compare("lte", node.this, high))
            return _either(self._compare("lt", node.this, low), self._compare("gt", node.this, high))
        if key == "in":
            return self._among(node, wanted)
        if key in ("like", "ilike"):
            return self._like(node, wanted)
        if key == "is":
            found = self._is(node)
            return found if wanted else np.logical_not(found)
        flag = self._number(node, flag=True)
        return np.abs(flag) > 0 if wanted else flag == 0

    def _is(self, node: Any) -> Any:
        if node.expression.key == "boolean":
            return self.where(node.this, node.expression.this)
        if node.expression.key != "null":
            self._fail("IS goes with NULL, TRUE or FALSE. Compare values with =.", node)
        if isinstance(value := self._value(node.this), np.ndarray | Texts | Tags):
            return is_blank(value)
        return not value if isinstance(value, tuple) else scalar(value) is None

    def _value(self, node: Any) -> Any:
        key = node.key
        if key == "column":
            return self._named(node)
        if key == "literal":
            return node.this.strip().lower() if node.is_string else self._as_number(node.this, node)
        if key in ("paren", "lower", "upper"):  # text is compared without regard to case anyway
            return self._value(node.this)
        if key == "neg":
            return -self._number(node.this)
        if key in _ARITHMETIC:
            left, right = self._number(node.this), self._number(node.expression)
            if key == "div":
                right = np.where(right == 0, np.nan, right)[()]
            with np.errstate(all="ignore"):
                return _ARITHMETIC[key](left, right)
        if key in CONDITIONS:
            self._fail("A value is needed here. Join comparisons with AND or OR.", node)
        return float(node.this) if key == "boolean" else None

    def _named(self, node: Any) -> Any:
        name = name_of(node)
        if name not in self._values:
            return self._shelf.column(self._condition.columns[name])
        if not isinstance(value := self._values[name], Past):
            return value
        if name.scope != ITEM:
            self._fail(f"This is a set of products. Write item_id IN user.{name.attribute}.", node)
        return self._days_since(value)

    def _days_since(self, past: Past) -> Array:
        if isinstance(variants := self._shelf, VariantColumns):
            return past.days_since(variants.n_products)[variants.owners]
        return past.days_since(len(self._shelf))

    def _number(self, node: Any, flag: bool = False) -> Any:
        value = self._value(node)
        if isinstance(value, Texts) and flag:
            return value.among(("true", "yes")) * 1.0 + np.where(value.among(_FLAGS), 0, np.nan)
        return self._as_number(value, node)

    def _as_number(self, value: Any, node: Any, strict: bool = True) -> Any:
        if isinstance(value, Texts | Tags):
            self._fail(f"{node.name or 'This'} holds text, and a number is needed here.", node)
        if isinstance(value, np.ndarray | float):
            return value
        for read in (float, _FLAGS.__getitem__, lambda text: scalar(datetime.fromisoformat(text.upper()))):
            try:
                return read(value)
            except (ValueError, TypeError, KeyError, AttributeError, OverflowError):
                continue
        if strict and node.key == "literal":
            self._fail(f"{node.this!r} is not a number, or a date like '2026-12-31'.", node)
        return np.nan

    def _as_text(self, value: Any, node: Any) -> str | None:
        if isinstance(value, np.ndarray):
            self._fail("A column of numbers cannot be compared with text.", node)
        if node.key in ("literal", "boolean"):  # as typed: 007 is not 7
            return str(node.this).strip().lower()
        return None if value is None or isinstance(value, tuple) else id_text(value)

    def _compare_any(self, key: str, first: Any, second: Any, wanted: bool) -> Any:
        """A comparison with several values, such as the cart's brands, holds if it does for one; <> if = for none."""
        sides = self._value(first), self._value(second)
        if not any(isinstance(side, tuple) for side in sides):
            return self._compare_values(key if wanted else _OPPOSITES[key], first, second, *sides)
        if key == "neq":
            key, wanted = "eq", not wanted
        pairs = product(*(side if isinstance(side, tuple) else [side] for side in sides))
        found = (
            self._compare_values(key if wanted else _OPPOSITES[key], first, second, *pair) for pair in pairs
        )
        return reduce(_either, found, False) if wanted else reduce(_both, found, True)

    def _compare(self, key: str, first: Any, second: Any) -> Any:
        return self._compare_values(key, first, second, self._value(first), self._value(second))

    def _compare_values(self, key: str, first: Any, second: Any, left: Any, right: Any) -> Any:
        compare = _COMPARISONS[key]
        for node, value in ((first, left), (second, right)):
            if isinstance(value, Tags):
                self._fail(f"This holds a list. Write 'sale' IN {node.name or 'tags'}.", node)
            if node.key == "null":
                self._fail("Nothing equals NULL. Write IS NULL or IS NOT NULL.", first)
        if isinstance(left, Texts) and isinstance(right, Texts):
            return compare(left.expanded(), right.expanded()).fill_null(False).to_numpy(writable=True)
        if isinstance(right, Texts):
            left, right, first, second, compare = right, left, second, first, _swapped(compare)
        if isinstance(left, Texts):
            if key not in ("eq", "neq") and isinstance(right, float | int):
                return left.where(
                    lambda names: compare(names.cast(float, strict=False), right).fill_null(False)
                )
            text = self._as_text(right, second)
            if text is not None and key in ("eq", "neq"):
                return left.among([text]) if key == "eq" else ~left.among([text]) & (left.codes >= 0)
            return text is not None and left.where(lambda names: compare(names, text))
        if isinstance(left, str) and isinstance(right, str):
            return compare(left, right)
        strict = isinstance(left, np.ndarray) or isinstance(right, np.ndarray)
        left, right = self._as_number(left, first, strict), self._as_number(right, second, strict)
        return (left < right) | (left > right) if key == "neq" else compare(left, right)

    def _among(self, node: Any, wanted: bool) -> Any:
        nodes = [node.args["field"]] if node.args.get("field") else node.expressions
        if len(nodes) == 1 and nodes[0].key == "column" and name_of(nodes[0]).scope != ITEM:
            past = self._values[name_of(nodes[0])]
            if isinstance(past, Past):
                return self._among_past(node.this, past, wanted)
        sought, choices = self._value(node.this), [(self._value(each), each) for each in nodes]
        if isinstance(sought, Tags):
            self._fail("This holds a list. Write 'sale' IN tags OR 'new' IN tags.", node.this)
        if len(choices) == 1 and isinstance(tags := choices[0][0], Tags):
            if isinstance(sought, Texts):
                self._fail("Only one text can be sought in a list, not a column.", node.this)
            text = self._as_text(sought, node.this)
            return text is not None and tags.marking(tags.texts.among([text])) == wanted
        if any(isinstance(value, np.ndarray | Texts | Tags) for value, _ in choices):
            self._fail("IN takes values in brackets, or a column of lists such as tags.", nodes[0])
        choices = [
            (one, at) for value, at in choices for one in (value if isinstance(value, tuple) else [value])
        ]
        if not wanted and any(value is None for value, _ in choices):
            return False
        if isinstance(sought, Texts | str):
            texts = [text for choice in choices if (text := self._as_text(*choice)) is not None]
            if isinstance(sought, str):
                return (sought in texts) == wanted
            return sought.among(texts) if wanted else ~sought.among(texts) & (sought.codes >= 0)
        number = self._as_number(sought, node.this)
        numbers = [self._as_number(value, at, isinstance(number, np.ndarray)) for value, at in choices]
        return (np.isin(number, numbers) == wanted) & (number == number)

    def _among_past(self, node: Any, past: Past, wanted: bool) -> Any:
        """`item_id IN user.bought`, or the same for one id, or for a column such as `brand`."""
        had = self._days_since(past) < np.inf
        name = name_of(node) if node.key == "column" else None
        if name and self._condition.is_of_products(name) and self._condition.columns[name] == "item_id":
            return had if wanted else ~had
        sought = self._value(node)
        if isinstance(sought, Texts):
            return (np.isin(sought.codes, sought.codes[had]) == wanted) & (sought.codes >= 0)
        if isinstance(sought, np.ndarray | Tags | tuple):
            self._fail("An id, or a column of text such as item_id or brand, is needed here.", node)
        if (text := self._as_text(sought, node)) is None:
            return False
        ids = self._shelf.column("item_id")
        return isinstance(ids, Texts) and bool(had[ids.among([text])].any()) == wanted

    def _like(self, node: Any, wanted: bool) -> Any:
        value, typed = self._value(node.this), node.expression
        if not typed.is_string or isinstance(value, np.ndarray | Tags):
            self._fail("LIKE compares text with a pattern in quotes, as in title LIKE '%mug%'.", node)
        parts = re.sub("%+", "%", typed.this.lower())
        if len(parts) > 200:
            self._fail("A pattern may have 200 characters. Shorten it.", typed)
        wildcards = {"%": ".*", "_": "."}
        pattern = "".join(wildcards.get(mark) or f"\\x{{{ord(mark):x}}}" for mark in parts.strip("%"))
        pattern = "(?s)" + "^" * (not parts.startswith("%")) + pattern + "$" * (not parts.endswith("%"))
        if isinstance(value, Texts):
            literal = re.fullmatch("%[^%_]+%", parts) is not None
            found = value.where(
                lambda names: names.str.contains(parts[1:-1] if literal else pattern, literal=literal)
            )
            return found if wanted else ~found & (value.codes >= 0)
        if value is None:
            return False
        texts = [self._as_text(each, node.this) for each in (value if isinstance(value, tuple) else [value])]
        # The same engine as for columns: it takes linear time on any pattern.
        return pl.Series(texts, dtype=pl.String).str.contains(pattern).any() == wanted


def _swapped(compare: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    return lambda left, right: compare(right, left)


def _both(left: Any, right: Any) -> Any:
    """numpy's `&` is slow between a mask and a single answer."""
    if not isinstance(left, np.ndarray):
        return right if left else False
    return left & right if isinstance(right, np.ndarray) else _both(right, left)


def _either(left: Any, right: Any) -> Any:
    if not isinstance(left, np.ndarray):
        return True if left else right
    return left | right if isinstance(right, np.ndarray) else _either(right, left)

"""The product columns that a request asks to get with its list."""

from collections.abc import Sequence
from decimal import Decimal
from math import isfinite
from typing import Any

import polars as pl

from endcap.catalogue.attributes import DERIVED
from endcap.catalogue.columns import value_at
from endcap.catalogue.fields import CURRENCY
from endcap.engine.requests import Recommendation, Request
from endcap.errors import ConfigError
from endcap.merchandising.merchandiser import Merchandiser
from endcap.merchandising.settings import PUBLIC
from endcap.merchandising.shelf import Shelf

_ALWAYS_THERE = ("item_id", "title")
_OWN_NAMES = frozenset(Recommendation.__slots__) - {"fields", "offer", *_ALWAYS_THERE}


def add_fields(
    slots: Sequence[Recommendation], items: Sequence[int], request: Request, rules: Merchandiser
) -> None:
    """Give each slot the request's `fields`, and the value that it stands for under `group_by`."""
    shelf = rules.shelf
    columns: dict[str, str | None] = {}
    for name in request.fields:
        if name in _OWN_NAMES:
            raise ConfigError(
                f"`fields`: Each item has a {name!r} of its own. Rename that column to ask for it."
            )
        if name == CURRENCY:  # a market may have one where no product has
            columns[name] = name
        elif name in PUBLIC and name not in shelf:
            columns[name] = None  # a page can ask for a picture without knowing whether the shop has any
        elif name not in _ALWAYS_THERE:
            columns[name] = rules.column_named(name, request.trusted, "fields")
    grouped = request.group_by and rules.column_named(request.group_by, request.trusted, "group_by")
    for slot, item in zip(slots, items, strict=False):
        variant = slot.offer.variant if slot.offer else -1
        slot.fields = {
            name: column and _value(shelf, column, item, variant) for name, column in columns.items()
        } or None
        if grouped:
            group = _value(shelf, grouped, item)
            slot.group = group[0] if isinstance(group, list) else group


def _value(shelf: Shelf, name: str, item: int, variant: int = -1) -> Any:
    """Return it as the shop wrote it, in a type that JSON has."""
    if name == "available":
        return bool(shelf.offered[item])
    value = shelf.assortment.value(name, item, variant)
    if value is None and name in DERIVED:
        value = value_at(shelf.column(name), item)
    if isinstance(value, pl.Series):
        return value.to_list()
    if isinstance(value, float | Decimal):
        return float(value) if isfinite(value) else None
    return value.isoformat() if hasattr(value, "isoformat") else value

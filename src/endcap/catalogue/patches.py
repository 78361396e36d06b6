"""`PATCH /v1/items` and `update_items`, checked and made into a change."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from itertools import groupby
from math import isfinite
from numbers import Real

import orjson
import polars as pl

from endcap.catalogue import fields as f
from endcap.catalogue.changes import About, Change, ChangeRows, Origin
from endcap.errors import DataError
from endcap.ids import MAX_ID_LENGTH, id_text

Row = dict[str, f.Value]

_LONGEST_NAME = 100
_FLAGS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_STATUSES = {word: word for word in f.STATUSES} | {
    "publish": f.ACTIVE,
    "published": f.ACTIVE,
    "private": f.DRAFT,
}
_IDS = {"item_id": f.ITEM_ID, "group_id": "group_id", "variant_id": f.VARIANT_ID, "sku": f.SKU}


def patch(items: Sequence[Mapping[str, object]], as_of: float | None = None, source: str = "API") -> Change:
    """Return the change that sets these attributes of products or variants.

    Args:
        items: Each has an `item_id`, and may have a `market`, and a `variant_id`, `sku` or `group_id`.
        as_of: When the values were true, in seconds since 1970. Without it, they win over all earlier ones.
        source: Who says so.

    Raises:
        DataError: An item is malformed; the message says which.
    """
    checked = []
    for at, item in enumerate(items):
        try:
            checked.append(_row(item))
        except DataError as error:
            raise DataError(f"Item {at + 1} of {len(items)}: {error} Nothing was changed.") from None
    tables = []
    for (market, names), alike in groupby(checked, lambda pair: (pair[0], tuple(pair[1]))):
        rows = [row for _, row in alike]
        tables.append(ChangeRows(About.EITHER, {name: [row[name] for row in rows] for name in names}, market))
    return Change(source, Origin.LIVE, tuple(tables), as_of=as_of)


def _row(item: object) -> tuple[str, Row]:
    """The market, and the values by field."""
    if not isinstance(item, Mapping) or item.get("item_id") is None:
        raise DataError("It has no item_id. Give each item as an object with one.")
    row: Row = {}
    for name, value in ((str(name), value) for name, value in item.items()):
        if not name.isidentifier() or len(name) > _LONGEST_NAME:
            raise DataError(
                f"{name[:_LONGEST_NAME]!r} is no name for an attribute. Use letters, digits and _, as in pack_size."
            )
        row[_IDS.get(name, name)] = None if value is None else _CHECKS.get(name, _plain)(name, value)
    if not row[f.ITEM_ID]:
        raise DataError("Its item_id is blank. Give the product's id.")
    if isinstance(row.get("category"), list):
        row["categories"] = row.pop("category")
    if "categories" in row and "category" not in row:
        row["category"] = next(iter(row["categories"] or ()), None)
    starts, ends = row.get(f.SALE_STARTS), row.get(f.SALE_ENDS)
    if starts and ends and ends <= starts:
        raise DataError("sale_ends must be after sale_starts.")
    return f.market_name(row.pop("market", None) or ""), row | _state(row)


def _state(row: Row) -> Row:
    """The shop's words for status stay as attributes, which rules may read; those that are known also take effect."""
    state: Row = {}
    if "available" in row:
        state[f.AVAILABLE] = row.pop("available")
        if state[f.AVAILABLE] and row.get(f.STOCK) is not None:
            state[f.IN_STOCK] = True if row[f.STOCK] <= 0 else None  # available with none left: a backorder
    if (published := _FLAGS.get(str(row.get("published")).lower())) is not None:
        state[f.STATUS] = f.ACTIVE if published else f.DRAFT
    if (status := _STATUSES.get(str(row.get("status")).lower())) is not None:
        state[f.STATUS] = status
    if state.get(f.STATUS) == f.ACTIVE:
        state[f.LISTED] = True
    if str(row.get("status")).lower().replace("_", " ") in ("sold out", "out of stock"):
        state[f.MARKED_SOLD_OUT] = True
    elif state.get(f.STATUS) == f.ACTIVE or state.get(f.AVAILABLE):
        state[f.MARKED_SOLD_OUT] = None
    if (discontinued := _FLAGS.get(str(row.get("discontinued")).lower())) is not None:
        state[f.DISCONTINUED] = discontinued
    if (visibility := str(row.get("visibility")).lower()) in f.VISIBILITIES:
        state[f.VISIBILITY] = visibility
    return state


def _id(name: str, value: object) -> str:
    if not isinstance(value, str | Real) or len(text := id_text(value)) > MAX_ID_LENGTH or "\0" in text:
        raise DataError(f"{name} must be text of up to {MAX_ID_LENGTH} characters.")
    return text


def _market(name: str, value: object) -> str:
    if (text := _id(name, value)).startswith("@"):
        raise DataError("A market's name cannot begin with @.")
    return text


def _flag(name: str, value: object) -> bool:
    if (flag := _FLAGS.get(str(value).strip().lower())) is None:
        raise DataError(f"{name} must be true or false.")
    return flag


def _amount(name: str, value: object) -> float:
    with suppress(TypeError, ValueError, OverflowError):
        number = float(value)  # type: ignore[arg-type]
        if isfinite(number) and (number >= 0 or name == f.STOCK) and not isinstance(value, bool):
            return number
    raise DataError(f"{name} must be a number{'' if name == f.STOCK else ', and not negative'}.")


def _moment(name: str, value: object) -> datetime:
    """A sale that ends on a date, at no time, lasts through that day."""
    with suppress(ValueError, OverflowError, OSError):
        if isinstance(value, str):
            value = (
                date.fromisoformat(value)
                if len(value) <= len("2027-01-31")
                else datetime.fromisoformat(value)
            )
        if isinstance(value, Real) and not isinstance(value, bool):
            return datetime.fromtimestamp(float(value), UTC)
        if isinstance(value, datetime):
            return value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC)
        if isinstance(value, date):
            return datetime.combine(value, time(), UTC) + timedelta(days=name == f.SALE_ENDS)
    raise DataError(f"{name} must be a date or a time, such as 2027-01-31 or 2027-01-31T18:00:00Z.")


def _text(name: str, value: object) -> str | None:
    if isinstance(plain := _plain(name, value), list):
        raise DataError(f"{name} must be text.")
    return str(plain).strip() or None


def _labels(name: str, value: object) -> list[str]:
    plain = _plain(name, value)
    parts = plain if isinstance(plain, list) else str(plain).split(",")
    if any(isinstance(part, list | dict) for part in parts):
        raise DataError(f"{name} must be a list of texts.")
    return [label for part in parts if part is not None and (label := str(part).strip())]


def _category(name: str, value: object) -> str | list[str] | None:
    return _labels(name, value) if isinstance(value, list | tuple) else _text(name, value)


def _plain(name: str, value: object) -> f.Value:
    """As JSON holds it."""
    try:
        text = orjson.dumps(value, option=orjson.OPT_NAIVE_UTC | orjson.OPT_SERIALIZE_NUMPY)
    except TypeError:
        text = b"{"
    if text.startswith(b"{") or rb"\u0000" in text:
        raise DataError(
            f"{name} must be text with no NUL character, a number, true or false, a date, or a list."
        )
    return orjson.loads(text)


_CHECKS: dict[str, Callable[[str, object], f.Value]] = {
    **dict.fromkeys(_IDS, _id),
    **dict.fromkeys((f.PRICE, f.SALE_PRICE, f.FULL_PRICE, f.COST, f.STOCK), _amount),
    **dict.fromkeys(("created_at", f.SALE_STARTS, f.SALE_ENDS), _moment),
    **dict.fromkeys(("title", "description", "brand", f.CURRENCY, *f.LINKS), _text),
    **dict.fromkeys(("tags", "categories"), _labels),
    "category": _category,
    "available": _flag,
    "market": _market,
}


def of_table(products: pl.DataFrame) -> Change:
    """Return the change that lists these products: a table made in code, with endcap's columns and their types."""
    values = products.to_dict()
    if "available" in values:
        is_empty = (products.get_column(f.STOCK, default=pl.Series([None], dtype=pl.Float64)) <= 0).fill_null(
            False
        )
        said = values.pop("available").cast(pl.Boolean)
        values[f.AVAILABLE] = pl.select(pl.when(said | ~is_empty).then(said)).to_series()
        values[f.IN_STOCK] = pl.select(pl.when(said & is_empty).then(True)).to_series()
    about = About.EITHER if "group_id" in values else About.PRODUCTS
    return Change("a table", Origin.IMPORT, (ChangeRows(about, values, optional=frozenset({f.AVAILABLE})),))

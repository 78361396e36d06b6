"""The type of each product attribute, and new values checked against it."""

from typing import Any

import polars as pl

from endcap.errors import DataError

STANDARD_TYPES: dict[str, Any] = {
    **dict.fromkeys(("price", "cost", "stock"), pl.Float64),
    **dict.fromkeys(("title", "description", "category", "brand", "group_id"), pl.String),
    "available": pl.Boolean,
    "tags": pl.List(pl.String),
    "created_at": pl.Datetime("us", "UTC"),
}


def as_attribute(name: str, values: list[Any], kind: Any = None) -> pl.Series:
    """A column of the standard type for this name, else of the `kind` that the catalogue has, if it has one."""
    try:
        given = pl.Series(name, values, strict=False)
        kind = STANDARD_TYPES.get(name) or kind or given.dtype
        if kind.is_numeric():
            typed = given.cast(pl.Float64)
        elif kind == pl.Datetime and given.dtype == pl.String:
            typed = given.str.to_datetime(time_unit="us", time_zone="UTC")
        else:
            typed = given.cast(pl.String if kind in (pl.Categorical, pl.Enum) else kind)
        if is_plain(typed.dtype) and typed.null_count() == sum(value is None for value in values):
            return typed
    except (pl.exceptions.PolarsError, TypeError, ValueError, OverflowError):
        pass
    raise DataError(
        f"{str(values)[:80]} do not all suit the attribute {name!r}. Give values like its others."
    )


def is_plain(kind: Any) -> bool:
    """Not records, bytes or vectors."""
    if isinstance(kind, pl.List | pl.Array):
        return not (kind.inner.is_float() or kind.inner.is_nested())
    return kind not in (pl.Struct, pl.Binary, pl.Object, pl.Duration)

"""A webhook's body, read by the same readers as the platform's exports."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

import polars as pl
from pydantic import TypeAdapter, ValidationError

from endcap.data.tables import Tables
from endcap.errors import DataError
from endcap.readers import read_records

Message = Mapping[str, Any]  # a JSON object
Row = dict[str, Any]

_DATETIME = TypeAdapter(datetime)


def read_message(message: Message) -> Tables:
    """Read an order, a refund or a product as an export of one record."""
    try:
        return read_records(message)
    except DataError as error:
        cause = str(error).split(". ")[0]  # the rest is advice for the command line
        raise DataError(
            f"This is not an order, refund or product as the platform sends them: {cause}."
        ) from None


def filled_rows(frame: pl.DataFrame | None) -> list[Row]:
    """Return each row without its blank cells."""
    rows = [] if frame is None else frame.to_dicts()
    return [{name: value for name, value in row.items() if value is not None} for row in rows]


def seconds_of(timestamp: object) -> float | None:
    """Return a time as seconds since 1970, or None if it is no time. It is UTC unless it says otherwise."""
    try:
        moment = _DATETIME.validate_python(timestamp)
    except ValidationError:
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()

"""Dates whose year, month and day each have a column."""

from collections.abc import Mapping

import polars as pl

from endcap.readers.containers.sheet import Sheet
from endcap.readers.headers.words import words_of
from endcap.readers.values.cells import CellParser


def date_parts(sheet: Sheet, columns: Mapping[str, int]) -> dict[str, int]:
    """Return the positions of the three, if the date column holds only the day of the month."""
    day = columns.get("timestamp")
    if day is None or "day" not in (words := words_of(sheet.headers[day])):
        return {}
    places = {words_of(header): at for at, header in enumerate(sheet.headers)}
    year, month = (places.get(words - {"day"} | {part}) for part in ("year", "month"))
    if year is None or month is None or not sheet.sample(day).str.contains(r"^\d\d?$").all():
        return {}
    return {"year": year, "month": month, "day": day}


def whole_dates(cells: CellParser, parts: pl.DataFrame) -> pl.Series:
    year, month, day = (cells.ids(parts, name) for name in ("year", "month", "day"))
    return (year + "-" + month + "-" + day).alias("timestamp")

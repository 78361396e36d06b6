"""A batch's input: a table with a request in each row."""

import json
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, Union

import polars as pl

from endcap.catalogue.shelf import Shelf
from endcap.engine.requests import Request
from endcap.errors import DataError, did_you_mean
from endcap.ids import id_text
from endcap.readers import read_cells
from endcap.readers.containers.frames import as_polars
from endcap.shop.batch_files import JSON_LINES

if TYPE_CHECKING:
    import pandas as pd

RequestTable: TypeAlias = Union[pl.DataFrame, "pd.DataFrame", str, PathLike[str]]

IDS = {"user_id": "user", "visitor_id": "visitor", "item_id": "item"}  # column: field of `Request`
_LISTS = ("cart", "viewed", "exclude")
COLUMNS = ("request_id", *IDS, *_LISTS, "query")


def read_requests(source: RequestTable) -> pl.DataFrame:
    """A frame or a file, under the names of `COLUMNS`. Every row has a `request_id`."""
    return _checked(frame_of(source, COLUMNS, "requests"))


def requests_of(rows: pl.DataFrame, shelf: Shelf, **common: Any) -> list[Request]:
    given: dict[str, list[Any]] = {}
    for column in rows:
        if column.name in IDS:
            given[IDS[column.name]] = [_id(cell) for cell in column.to_list()]
        elif column.name in _LISTS:
            given[column.name] = [_ids(cell, shelf) for cell in column.to_list()]
        elif column.name == "query":
            given["text"] = [text or None for text in column.cast(pl.String).to_list()]
    return [
        Request(**{field: values[row] for field, values in given.items()}, **common)
        for row in range(rows.height)
    ]


def frame_of(source: RequestTable, columns: Sequence[str], what: str) -> pl.DataFrame:
    """Return a frame as it is, or read a small table that has some of these columns."""
    if isinstance(source, pl.DataFrame):
        return source
    if not isinstance(source, str | PathLike):
        return as_polars(source)
    path = Path(source)
    if not path.is_file():
        raise DataError(f"There is no file {path}. Check the path of the {what}.")
    try:
        if path.suffix.lower() == ".parquet":
            return pl.read_parquet(path, glob=False)
        if path.suffix.lower() in JSON_LINES:
            return pl.read_ndjson(path.read_bytes(), infer_schema_length=None)
        return _with_numbered_requests(read_cells(path, columns))
    except pl.exceptions.PolarsError as error:
        cause = str(error).splitlines()[0]
        raise DataError(f"{path} cannot be read ({cause}). Give Parquet, CSV or JSON Lines.") from None


def _with_numbered_requests(requests: pl.DataFrame) -> pl.DataFrame:
    """A CSV has no types. Its request ids are numbers if that changes none of them."""
    for column in requests:
        if _column_name(column.name) == "request_id" and column.dtype == pl.String:
            numbers = column.cast(pl.Int64, strict=False)
            if numbers.cast(pl.String).equals(column):
                return requests.with_columns(numbers)
    return requests


def _ids(cell: Any, shelf: Shelf) -> list[str]:
    """A list, or the text of one: JSON, or ids parted by bars, semicolons or commas."""
    if isinstance(cell, str) and shelf.find(cell) < 0:
        text = cell.strip()
        try:
            cell = json.loads(text, parse_int=str, parse_float=str) if text.startswith("[") else None
        except ValueError:
            text, cell = text.strip("[]"), None
        if cell is None:
            separator = next((mark for mark in "|;," if mark in text), None)
            cell = [each.strip(" '\"") for each in text.split(separator)]
    return [name for each in (cell if isinstance(cell, list) else [cell]) if (name := _id(each))]


def _id(cell: Any) -> str | None:
    # NaN is how pandas writes a blank.
    return None if cell is None or cell != cell else id_text(cell) or None


def _column_name(header: str) -> str:
    return "_".join(header.lower().replace("-", " ").split())


def _checked(requests: pl.DataFrame) -> pl.DataFrame:
    names = list(map(_column_name, requests.columns))
    for header, name in zip(requests.columns, names, strict=True):
        if name not in COLUMNS:
            raise DataError(
                f"The requests have a column {header!r}, which batch does not know.{did_you_mean(name, COLUMNS)} "
                f"Rename or remove it. The columns are: {', '.join(COLUMNS)}."
            )
        if names.count(name) > 1:
            raise DataError(f"The requests have two columns for {name}. Remove one.")
    if requests.is_empty():
        raise DataError("The requests have no rows. Leave out --requests to list every customer.")
    requests = requests.rename(dict(zip(requests.columns, names, strict=True)))
    return requests if "request_id" in names else requests.with_row_index("request_id", 1)

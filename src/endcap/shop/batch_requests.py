"""A batch's input: a table with a request in each row."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias, Union

import polars as pl

from endcap.engine.requests import Request
from endcap.errors import DataError, did_you_mean
from endcap.ids import id_text
from endcap.merchandising.shelf import Shelf
from endcap.readers import read_cells
from endcap.readers.containers.frames import as_polars
from endcap.shop.batch_files import JSON_LINES

if TYPE_CHECKING:
    import pandas as pd

RequestTable: TypeAlias = Union[pl.DataFrame, "pd.DataFrame", str, PathLike[str]]

IDS = {"user_id": "user", "visitor_id": "visitor", "item_id": "item"}  # column: field of `Request`
_LISTS = ("cart", "viewed", "exclude")
COLUMNS = ("request_id", *IDS, *_LISTS, "query", "market", "context")
_CONTEXT = "context."  # starts the name of a column that holds one key of the context
_ROW = "\0row"  # no header can be this


class RequestRows(NamedTuple):
    """Two frames with a row for each request."""

    asked: pl.DataFrame  # under the names of `COLUMNS`; every row has a `request_id`
    kept: pl.DataFrame  # the columns to pass through, under their own headers; it may have none


def read_requests(source: RequestTable, keep: Sequence[str] = ()) -> RequestRows:
    """Read a frame or a file. Any column that is not a request's must be named in `keep`."""
    frame = frame_of(source, [*COLUMNS, *keep], "requests")
    kept = headers_of(keep, frame.columns, "The requests have")
    asked = frame.with_row_index(_ROW, 1).drop(name for name in kept if not _is_known(_column_name(name)))
    return RequestRows(_checked(asked), frame.select(kept))


def read_customers(source: RequestTable) -> pl.Series:
    """Return the ids of a mailing list's `user_id` column, as text. Its other columns are not read."""
    frame = frame_of(source, ["user_id"], "mailing list")
    (header,) = headers_of(["user_id"], frame.columns, "The mailing list has")
    return pl.Series([_id(cell) for cell in frame[header].to_list()], dtype=pl.String).drop_nulls()


def headers_of(names: Sequence[str], headers: Sequence[str], owner: str) -> list[str]:
    """Return the header that each name means, whatever its case and spacing."""
    by_name = {_column_name(header): header for header in headers}
    for name in names:
        if _column_name(name) not in by_name:
            hint = did_you_mean(name, headers) or f" There are: {', '.join(headers[:20]) or 'none'}."
            raise DataError(f"{owner} no column {name!r}.{hint}")
    return list(dict.fromkeys(name if name in headers else by_name[_column_name(name)] for name in names))


def requests_of(
    rows: pl.DataFrame,
    shelf: Shelf,
    context: Mapping[str, Any] | None = None,
    market: str | None = None,
    **common: Any,
) -> list[Request]:
    """Make a request of each row. A row's own context is added to the common one, and its market outranks it."""
    given: dict[str, list[Any]] = {"context": _contexts(rows, context), "market": [market] * rows.height}
    for column in rows:
        if column.name in IDS:
            given[IDS[column.name]] = [_id(cell) for cell in column.to_list()]
        elif column.name in _LISTS:
            given[column.name] = [_ids(cell, shelf) for cell in column.to_list()]
        elif column.name == "market" and shelf.catalogue.markets:
            given["market"] = [_id(cell) or market for cell in column.to_list()]
        elif column.name == "query":
            given["text"] = [text or None for text in column.cast(pl.String).to_list()]
    return [
        Request(**dict(zip(given, values, strict=True)), **common)
        for values in zip(*given.values(), strict=True)
    ]


def _contexts(rows: pl.DataFrame, common: Mapping[str, Any] | None) -> list[Mapping[str, Any] | None]:
    names = [name for name in rows.columns if name == "context" or name.startswith(_CONTEXT)]
    if not names:
        return [common] * rows.height
    contexts: list[Mapping[str, Any] | None] = []
    for row in rows.select(names).iter_rows(named=True):
        own = _mapping(row.pop("context", None)) | {name.removeprefix(_CONTEXT): row[name] for name in row}
        contexts.append(
            {**(common or {}), **{key: each for key, each in own.items() if each not in (None, "")}}
        )
    return contexts


def _mapping(cell: Any) -> dict[str, Any]:
    parsed = cell or {}
    if isinstance(parsed, str):
        with suppress(ValueError):
            parsed = json.loads(parsed)
    if not isinstance(parsed, dict):
        raise DataError(
            f'A request has the context {str(cell)[:60]!r}. Write it as {{"language": "fr"}}, '
            "or give each key a column, such as context.language."
        )
    return parsed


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


def _is_known(name: str) -> bool:
    return name in COLUMNS or name.startswith(_CONTEXT)


def _checked(numbered: pl.DataFrame) -> pl.DataFrame:
    """`numbered` has the rows' numbers under `_ROW`, which serve where there is no `request_id`."""
    headers = numbered.drop(_ROW).columns
    names = list(map(_column_name, headers))
    for header, name in zip(headers, names, strict=True):
        if not _is_known(name):
            raise DataError(
                f"The requests have a column {header!r}, which batch does not know.{did_you_mean(name, COLUMNS)} "
                f"Rename it, remove it, or pass it through with --keep. The columns are: {', '.join(COLUMNS)}."
            )
        if names.count(name) > 1:
            raise DataError(f"The requests have two columns for {name}. Remove one.")
    if numbered.is_empty():
        raise DataError("The requests have no rows. Leave out --requests to list every customer.")
    requests = numbered.rename(dict(zip(headers, names, strict=True)))
    return requests.drop(_ROW) if "request_id" in names else requests.rename({_ROW: "request_id"})

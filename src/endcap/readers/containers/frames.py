"""pandas and polars frames, and Parquet files."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from endcap.errors import ConfigError, DataError
from endcap.readers.containers.records import NestedRecords
from endcap.readers.containers.sheet import Sheet
from endcap.readers.options import Frame

if TYPE_CHECKING:
    import pandas as pd


def read_parquet(name: str, path: Path, scratch: Path) -> Sheet | NestedRecords:
    rows = pl.scan_parquet(path, glob=False, hive_partitioning=False)
    return _read(name, rows, scratch, rows.select(pl.len()).collect().item())


def read_frame(name: str, frame: Frame, scratch: Path) -> Sheet | NestedRecords:
    return _read(name, as_polars(frame).lazy(), scratch)


def _read(name: str, rows: pl.LazyFrame, scratch: Path, height: int = 0) -> Sheet | NestedRecords:
    """Nested columns, as in a warehouse's Parquet, are read as the JSON that they stand for."""
    extended = [each for each, kind in rows.collect_schema().items() if isinstance(kind, pl.BaseExtension)]
    rows = rows.with_columns(pl.col(each).ext.storage() for each in extended)
    if not any(
        isinstance(getattr(kind, "inner", kind), pl.Struct) for kind in rows.collect_schema().dtypes()
    ):
        return Sheet.of(name, rows, height=height)
    # JSON has no bytes: alone they may be an id, and nested they are a picture or the like.
    rows = rows.with_columns(pl.col(pl.Binary).bin.encode("hex"))
    rows = rows.drop(each for each, kind in rows.collect_schema().items() if _holds_bytes(kind))
    rows.sink_ndjson(scratch)
    if not scratch.stat().st_size:
        raise DataError(f"{name} is empty. Export it again.")
    return NestedRecords(name, scratch, [dict.fromkeys(rows.collect_schema())], height)


def as_polars(source: Frame) -> pl.DataFrame:
    if isinstance(source, pl.DataFrame | pl.LazyFrame):
        return source.lazy().collect()
    if not hasattr(source, "iloc") or not hasattr(source, "columns"):
        raise ConfigError(f"endcap reads paths and pandas or polars frames, not {type(source).__name__}.")
    if any(source.index.names):
        source = source.reset_index(drop=any(name in source.columns for name in source.index.names))
    if source.columns.has_duplicates:
        raise DataError(
            f"The frame has two columns named {source.columns[source.columns.duplicated()][0]!r}. Drop one."
        )
    return pl.DataFrame([_from_pandas(str(name), column) for name, column in source.items()])


def _from_pandas(name: str, column: "pd.Series") -> pl.Series:
    if str(getattr(column.dtype, "categories", column).dtype).startswith(("interval", "period")):
        column = column.astype(object).map(str, na_action="ignore")  # bands, as `pandas.cut` makes them
    if getattr(column.dtype, "tz", None):
        return pl.Series(name, column.dt.tz_convert(None).to_numpy()).dt.replace_time_zone("UTC")
    try:
        return pl.Series(pl.from_pandas(column)).alias(name)
    except (TypeError, ValueError, OverflowError, NotImplementedError, ImportError):
        # Values of several types, of one that Arrow lacks, or of one that polars takes only through pyarrow.
        return series_of(name, column.astype(object).where(column.notna(), None).tolist())


def _holds_bytes(kind: object) -> bool:
    if isinstance(kind, pl.Struct):
        return any(_holds_bytes(field.dtype) for field in kind.fields)
    return _holds_bytes(kind.inner) if isinstance(kind, pl.List | pl.Array) else kind == pl.Binary


def series_of(name: str, values: Sequence[object]) -> pl.Series:
    """Python values as a column; as text where they are of several types, or of one that polars lacks."""
    if len(set(map(type, values)) - {type(None)}) <= 1:
        try:
            series = pl.Series(name, values)
        except (TypeError, OverflowError, RuntimeError):
            pass
        else:
            if series.dtype != pl.Object:
                return series
    return pl.Series(name, [None if value is None else str(value) for value in values], pl.String)

"""Tables too large to hold lie in a mapped temporary file, whose pages the system may drop and read again."""

import os
import tempfile
from pathlib import Path

import polars as pl

LARGE_ROWS = 20_000_000  # an event takes about 150 bytes while its ids are text


def spilled(rows: pl.LazyFrame) -> pl.DataFrame:
    if os.name != "posix":  # elsewhere a mapped file cannot be deleted
        return rows.collect()
    with tempfile.TemporaryDirectory(prefix="endcap-") as scratch:
        path = Path(scratch, "rows.arrow")
        rows.sink_ipc(path, compression="uncompressed")
        return pl.read_ipc(path)


def filtered(rows: pl.DataFrame, kept: pl.Series) -> pl.DataFrame:
    if rows.height < LARGE_ROWS:
        return rows.filter(kept)
    return spilled(rows.with_columns(_kept=kept).lazy().filter("_kept").drop("_kept"))


def read_parquet(path: Path) -> pl.DataFrame:
    rows = pl.scan_parquet(path, glob=False, hive_partitioning=False)
    return rows.collect() if rows.select(pl.len()).collect().item() < LARGE_ROWS else spilled(rows)

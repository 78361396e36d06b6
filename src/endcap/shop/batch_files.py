"""A batch's output: Parquet, CSV or JSON Lines, by extension."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path

import polars as pl

from endcap.errors import ConfigError
from endcap.store.files import replacing

JSON_LINES = (".jsonl", ".ndjson")
_FORMULA = r"^(\s*[=+\-@]|[\t\r])"
_NUMBER = r"^[+-]?\d+(\.\d+)?$"


def checked_path(out: str | PathLike[str]) -> Path:
    path = Path(out)
    if path.suffix.lower() not in (".parquet", ".csv", *JSON_LINES) or path.is_dir():
        raise ConfigError(
            f"{path} names no kind of file that endcap writes. End it in .parquet, .csv or .jsonl."
        )
    return path


def write_lists(blocks: Iterable[pl.DataFrame], out: str | PathLike[str]) -> None:
    """The file appears whole or not at all."""
    path = checked_path(out)
    suffix = path.suffix.lower()
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as draft, draft.open("wb") as file:
        parts = []
        for at, block in enumerate(blocks):
            if suffix == ".csv":
                spreadsheet_safe(block).write_csv(file, include_header=at == 0)
            elif suffix == ".parquet":
                parts.append(draft.with_name(f"part-{at}"))
                block.write_parquet(parts[-1])
            else:
                block.write_ndjson(file)
        if parts:
            pl.scan_parquet(parts, glob=False, hive_partitioning=False).sink_parquet(file)


def spreadsheet_safe(frame: pl.DataFrame) -> pl.DataFrame:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    columns = []
    for name, kind in frame.schema.items():
        if kind in (pl.String, pl.Categorical, pl.Enum):
            text = pl.col(name).cast(pl.String)
            runs = text.str.contains(_FORMULA) & ~text.str.contains(_NUMBER)
            columns.append(pl.when(runs).then("'" + text).otherwise(text).alias(name))
    return frame.with_columns(columns)

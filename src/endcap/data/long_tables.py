"""Tables too large to hold. polars' streaming engine writes them to a temporary file, which is then mapped.

On such a table use lazy queries, masks and the functions here. polars' eager methods copy every column into
memory as soon as two of them are chunked differently, so these keep all columns chunked alike.
"""

import os
import tempfile
from collections.abc import Callable, Iterable, Iterator
from importlib.util import find_spec
from itertools import accumulate, pairwise
from typing import TypeVar

import polars as pl

from endcap.data import long_arrays
from endcap.errors import ConfigError, at_a_terminal

Rows = TypeVar("Rows", pl.Series, pl.DataFrame)


def can_spill() -> bool:
    """It takes the extra `large`, and a system that lets a mapped file be deleted, which Windows does not."""
    return os.name == "posix" and find_spec("pyarrow") is not None


def spilled(rows: pl.LazyFrame) -> pl.DataFrame:
    if not can_spill():
        return rows.collect()
    import pyarrow as pa  # polars' own reader copies the file into memory

    with tempfile.TemporaryFile() as file:  # with no name, so a killed process leaves nobody's rows behind
        try:
            rows.sink_ipc(file, compression="uncompressed", record_batch_size=long_arrays.PIECE_ROWS)
        except OSError as error:
            raise ConfigError(
                f"A table too large for memory cannot be written under {tempfile.gettempdir()} ({error}).",
                at_a_terminal("Set TMPDIR to a folder on a disk with more room."),
            ) from None
        with pa.memory_map(f"/dev/fd/{file.fileno()}") as mapped:
            return pl.DataFrame(pl.from_arrow(pa.ipc.open_file(mapped).read_all(), rechunk=False))


def collected(rows: pl.LazyFrame, height: float) -> pl.DataFrame:
    """`height` need only be about right."""
    return rows.collect() if height < long_arrays.LARGE_ROWS else spilled(rows)


def gathered(pieces: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """The pieces as one frame, never holding many rows at once. There must be a piece."""
    on_disk: list[pl.DataFrame] = []
    held: list[pl.DataFrame] = []
    for piece in pieces:
        held.append(piece)
        if 4 * sum(map(len, held)) >= long_arrays.LARGE_ROWS:
            on_disk, held = [*on_disk, spilled(pl.concat(held, how="vertical_relaxed").lazy())], []
    return pl.concat([*on_disk, *held], how="vertical_relaxed")


def only_columns(rows: pl.DataFrame, names: Iterable[str]) -> pl.DataFrame:
    """As `rows.select(names)`, which may first copy all the other columns too."""
    return pl.DataFrame([rows[name] for name in names])


def filtered(rows: pl.DataFrame, kept: pl.Series) -> pl.DataFrame:
    if rows.height < long_arrays.LARGE_ROWS:
        return rows.filter(kept)
    return spilled(rows.with_columns(kept.alias("_kept")).lazy().filter("_kept").drop("_kept"))


def where(rows: pl.DataFrame, condition: pl.Expr) -> pl.Series:
    """A mask, false where the condition is null."""
    return rows.lazy().with_columns(_where=condition.fill_null(False)).select("_where").collect().to_series()


def piecewise(rows: Rows, change: Callable[[Rows], pl.Series]) -> pl.Series:
    """`change(rows)`, for a change that treats each row by itself."""
    if len(rows) < long_arrays.LARGE_ROWS:
        return change(rows)
    parts = []
    for piece in _pieces(rows):
        part = change(piece)
        fits = part is piece or part.dtype == pl.Boolean
        parts.append(part if fits else spilled(part.to_frame().lazy()).to_series())
    return pl.concat(parts)


def with_columns(rows: pl.DataFrame, **columns: pl.Expr) -> pl.DataFrame:
    """As the frame's method, for expressions that treat each row by itself."""
    if rows.height < long_arrays.PIECE_ROWS:
        return rows.with_columns(**columns)
    query = rows.lazy().with_columns(**columns).select(list(columns))
    added = query.collect().rechunk() if rows.height < long_arrays.LARGE_ROWS else spilled(query)
    return _chunked_alike((rows.to_dict() | added.to_dict()).values())


def concatenated(frames: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """The rows of each frame in turn, with the columns of all. None is copied."""
    return _chunked_alike(pl.concat(map(_chunked_alike, frames), how="diagonal_relaxed"))


def whole_groups(rows: pl.DataFrame, key: str, *columns: str) -> Iterator[pl.DataFrame]:
    """The rows that have a `key`, with their `position`, in pieces that each hold all the rows of their keys."""
    count = 1 if rows.height < long_arrays.LARGE_ROWS else -(-rows.height // (8 * long_arrays.PIECE_ROWS))
    lot = (pl.col(key).hash() % count).cast(pl.UInt16)
    lots = rows.lazy().select(_lot=pl.when(pl.col(key).is_not_null()).then(lot)).collect()
    numbered = rows.with_columns(lots.to_series()).lazy().with_row_index("position")
    for each in range(count):
        yield numbered.filter(_lot=each).select(*dict.fromkeys(["position", key, *columns])).collect()


def _chunked_alike(columns: Iterable[pl.Series]) -> pl.DataFrame:
    """Cut each column wherever any of them has a chunk's end, which copies nothing."""
    columns = list(columns)
    ends = [list(accumulate(each.chunk_lengths())) for each in columns]
    if any(each != ends[0] for each in ends):
        spans = list(pairwise(sorted({0}.union(*ends)))) or [(0, 0)]
        columns = [pl.concat([each[start:stop] for start, stop in spans]) for each in columns]
    return pl.DataFrame(columns)


def _pieces(rows: Rows) -> Iterator[Rows]:
    start = 0
    for length in (rows if isinstance(rows, pl.Series) else rows.to_series()).chunk_lengths():
        for offset in range(0, length, long_arrays.PIECE_ROWS):
            yield rows.slice(start + offset, min(long_arrays.PIECE_ROWS, length - offset))
        start += length

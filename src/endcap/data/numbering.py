"""Columns of text ids as dense integers."""

import numpy as np
import polars as pl

from endcap.arrays import Array, Indices, Mask
from endcap.compute import even_blocks, run, thread_count
from endcap.data.long_arrays import empty, taken
from endcap.kernels.indexing import number_distinct

_EVALUATED_ROWS = 2**17  # polars reuses buffers this small, where fresh memory costs more than the work
_LEAST_ROWS_A_THREAD, _MOST_ROWS_A_THREAD = 2**20, 2**22


def evaluate(frame: pl.DataFrame, column: pl.Expr) -> Array:
    """The values of an expression that treats each row by itself, as an array that a kernel takes."""
    read = pl.DataFrame([frame[name] for name in dict.fromkeys(column.meta.root_names())])

    def values_of(start: int, stop: int) -> Array:
        return read[start:stop].select(column).to_series().to_numpy()

    def fill(block: tuple[int, int]) -> None:
        values[slice(*block)] = values_of(*block)

    first = values_of(0, _EVALUATED_ROWS)
    values = empty(frame.height, first.dtype)
    values[: len(first)] = first
    run(fill, even_blocks(frame.height, _EVALUATED_ROWS)[1:])
    return values


def number_ids(frame: pl.DataFrame, column: str, among: Mask) -> tuple[Indices, pl.Series]:
    """A number for the id in each row (-1 if blank or not `among`), and the ids in order of first sight."""
    if column not in frame.columns:
        (blanks := empty(frame.height, np.int32)).fill(-1)
        return blanks, pl.Series(column, [], pl.String)
    ids = frame[column]
    if ids.has_nulls():
        among = among & ids.is_not_null().to_numpy()
    # Twice as fast as a Categorical. Two of a million ids share a 64-bit hash once in 40 million shops.
    hashes = evaluate(frame, pl.col(column).hash())
    size = int(np.clip(-(-len(ids) // thread_count()), _LEAST_ROWS_A_THREAD, _MOST_ROWS_A_THREAD))
    if len(ids) <= size:
        numbers, firsts = _numbered(hashes, among)
        return numbers, ids.gather(firsts).cast(pl.String)

    # Each block numbers its own ids, and then their numbers are made common.
    numbers = empty(len(ids), np.int32)
    blocks = [slice(*block) for block in even_blocks(len(ids), size)]

    def number(block: slice) -> Array:
        numbers[block], firsts = _numbered(hashes[block], among[block])
        return firsts.astype(np.int64) + block.start

    def renumber(at: int) -> None:
        numbers[blocks[at]] = renumbered(numbers[blocks[at]], common[starts[at] : starts[at + 1]])

    seen = run(number, blocks)
    rows, starts = np.concatenate(seen), np.cumsum([0, *map(len, seen)])
    common, firsts = _numbered(hashes[rows], np.ones(len(rows), np.bool_))
    run(renumber, range(1, len(blocks)))
    return numbers, ids.gather(rows[firsts]).cast(pl.String)


def _numbered(keys: Array, among: Mask) -> tuple[Indices, Indices]:
    return number_distinct(np.array([0, len(keys)]), keys, among)


def positions_in(known: pl.Series, names: pl.Series) -> Indices:
    """Where each name stands among distinct `known` ones, or -1."""
    places = known.to_frame("name").with_row_index("place")
    found = names.to_frame("name").join(places, on="name", how="left", maintain_order="left")
    return found["place"].cast(pl.Int32).fill_null(-1).to_numpy(writable=True)


def first_positions(known: pl.Series, names: pl.Series) -> tuple[Indices, bool]:
    """Where each name first stands among `known` ones, or -1, and whether any of those is repeated.

    For millions of ids. Like `number_ids`, it compares their hashes.
    """
    keys, wanted = (evaluate(each.to_frame("id"), pl.col("id").hash()) for each in (known, names))
    # An order's lines mostly lie together, and only the first of each run is looked up.
    is_first = np.ones(len(wanted), np.bool_)
    np.not_equal(wanted[1:], wanted[:-1], out=is_first[1:])
    hashes = np.concatenate([keys, wanted[is_first]])
    numbers, firsts = _numbered(hashes, np.ones(len(hashes), np.bool_))
    is_known = firsts < len(known)
    found = np.where(is_known, firsts, np.int32(-1))[numbers[len(known) :]]
    return found[np.cumsum(is_first, dtype=np.int32) - 1], int(is_known.sum()) < len(known)


def renumbered(numbers: Indices, new: Indices) -> Indices:
    """`new[numbers]`, where -1 stays -1."""
    return taken(np.append(new, np.int32(-1)), numbers)


def unambiguous(pairs: pl.DataFrame, key: str) -> pl.DataFrame:
    """The distinct, complete pairs whose `key` goes with one value only."""
    return pairs.drop_nulls().unique(maintain_order=True).unique(key, keep="none", maintain_order=True)


def alias_indices(ids: pl.Series, aliases: pl.Series, owners: pl.Series) -> dict[str, int]:
    """`IdMap.aliases` for aliases and the ids that they stand for."""
    pairs = pl.DataFrame({"alias": aliases, "index": positions_in(ids, owners)})
    return dict(pairs.filter(pl.col("index") >= 0, ~pl.col("alias").is_in(ids.implode())).iter_rows())

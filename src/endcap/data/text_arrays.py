"""Text as plain arrays, which can be saved and then mapped by every worker, where a data frame cannot."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from endcap.arrays import Array, Codes, Indices, Offsets
from endcap.compute import by_path, even_blocks
from endcap.kernels.fingerprints import find_text, fnv1a

_ROWS_AT_ONCE = 2**18


@dataclass(frozen=True, eq=False)
class TextColumn:
    """Row r is the UTF-8 in `text[offsets[r]:offsets[r + 1]]`. An empty one reads as None."""

    offsets: Offsets
    text: Codes

    @staticmethod
    def of(values: pl.Series) -> "TextColumn":
        values = values.cast(pl.String).fill_null("")
        offsets = np.zeros(len(values) + 1, np.int64)
        np.cumsum(values.str.len_bytes().to_numpy(), dtype=np.int64, out=offsets[1:])
        text = np.empty(offsets[-1], np.uint8)
        for start, stop in even_blocks(len(values), _ROWS_AT_ONCE):
            joined = values[start:stop].str.join("").item().encode()
            text[offsets[start] : offsets[stop]] = np.frombuffer(joined, np.uint8)
        return TextColumn(offsets, text)

    def __getstate__(self) -> dict[str, Any]:
        return by_path(vars(self))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, row: int) -> Any:
        start, stop = self.offsets[row : row + 2].tolist()
        return self.text[start:stop].tobytes().decode() or None

    def __iter__(self) -> Iterator[Any]:
        for first, last in even_blocks(len(self), _ROWS_AT_ONCE):
            offsets = self.offsets[first : last + 1]
            text = self.text[offsets[0] : offsets[-1]].tobytes()
            yield from (
                text[start:stop].decode() or None for start, stop in pairwise((offsets - offsets[0]).tolist())
            )


@dataclass(frozen=True, eq=False)
class TextIndex(TextColumn):
    """Distinct texts, each of which can be found."""

    hashes: Array  # of the rows that are not empty, ascending
    rows: Indices  # of each hash

    @staticmethod
    def of(values: pl.Series) -> "TextIndex":
        column = TextColumn.of(values)
        lengths = np.diff(column.offsets)
        hashes = fnv1a(column.text, lengths)
        rows = np.argsort(hashes).astype(np.int32)
        rows = rows[lengths[rows] > 0]
        return TextIndex(column.offsets, column.text, hashes[rows], rows)

    def find(self, text: str) -> int:
        """Return the row that holds a text, or -1."""
        return find_text(text.encode(errors="replace"), self.hashes, self.rows, self.offsets, self.text)


class AliasTable(Mapping[str, int]):
    """Aliases and the indices that they stand for, to look up either way round."""

    def __init__(self, names: TextIndex, owners: Indices) -> None:
        self.names, self.owners = names, owners  # by owner, ascending

    @staticmethod
    def of(pairs: pl.DataFrame) -> "AliasTable":
        """From each `alias` and its `index`."""
        pairs = pairs.unique("alias", keep="last", maintain_order=True).sort("index", maintain_order=True)
        return AliasTable(TextIndex.of(pairs["alias"]), pairs["index"].to_numpy(writable=True))

    def __getstate__(self) -> dict[str, Any]:
        return by_path(vars(self))

    def __len__(self) -> int:
        return len(self.owners)

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __getitem__(self, alias: str) -> int:
        if (row := self.names.find(alias)) < 0:
            raise KeyError(alias)
        return int(self.owners[row])

    def values(self) -> list[int]:  # type: ignore[override]
        return self.owners.tolist()

    def items(self) -> Iterator[tuple[str, int]]:  # type: ignore[override]
        return zip(self, self.values(), strict=True)

    def of_owner(self, index: int) -> list[str]:
        start, stop = self.owners.searchsorted(np.array((index, index + 1), np.int32)).tolist()
        return [self.names[row] for row in range(start, stop)]

"""Rows of unequal length, held flat."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from endcap.arrays import Array, Floats, Indices, Mask, Offsets
from endcap.compute import balanced_blocks, by_path, empty_like, scratch_columns
from endcap.kernels.rows import found_in_rows, joined_positions, kept_offsets, row_positions, transpose

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_NO_ITEMS = np.empty(0, np.int32)
_ENTRIES_A_RUN = 2**22


@dataclass(frozen=True, eq=False)
class Ragged:
    """Row r is `items[offsets[r]:offsets[r + 1]]`. Subclasses add arrays that run beside `items`."""

    offsets: Offsets
    items: Indices

    def __getstate__(self) -> dict[str, Any]:
        return by_path(vars(self))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, row: int) -> Indices:
        return self.items[self.offsets[row] : self.offsets[row + 1]]

    @property
    def lengths(self) -> Offsets:
        return self.offsets[1:] - self.offsets[:-1]

    @property
    def rows(self) -> Indices:
        """The row of each entry."""
        return np.repeat(np.arange(len(self), dtype=np.int32), self.lengths)

    def _columns(self) -> list[Array]:
        return [getattr(self, name) for name in self.__match_args__[1:]]

    def pick(self, offsets: Offsets, entries: Array | slice) -> Self:
        """New rows made of the given entries."""
        return type(self)(offsets, *[column[entries] for column in self._columns()])

    def take(self, rows: Indices) -> Self:
        """The chosen rows; -1 gives an empty one."""
        if len(rows) == 1 and (row := rows.item()) >= 0:
            first, last = self.offsets[row : row + 2].tolist()
            return self.pick(np.array((0, last - first), np.int64), slice(first, last))
        return self.pick(*row_positions(self.offsets, rows))

    def between(self, start: int, stop: int) -> Self:
        """Consecutive rows, without copying their entries."""
        first = self.offsets[start]
        return self.pick(self.offsets[start : stop + 1] - first, slice(first, self.offsets[stop]))

    def runs(self) -> Iterator[tuple[Self, slice]]:
        """Consecutive rows and where their entries lie, few enough for temporary arrays not to matter."""
        if len(self.items) <= _ENTRIES_A_RUN:
            yield self, slice(None)
            return
        for start, stop in balanced_blocks(self.offsets, len(self.items) // _ENTRIES_A_RUN + 1):
            yield self.between(start, stop), slice(self.offsets[start], self.offsets[stop])

    def where(self, keep: Mask) -> Self:
        """The same rows, with only the marked entries."""
        return self.pick(kept_offsets(self.offsets, keep), keep)

    def followed_by(self, other: Self) -> Self:
        """Each row with the same row of `other` after it."""
        if not len(other.items):
            return self
        if not len(self.items):
            return other
        pairs = zip(self._columns(), other._columns(), strict=True)
        joined = type(self)(self.offsets + other.offsets, *[np.concatenate(pair) for pair in pairs])
        if len(self) == 1:
            return joined
        return joined.pick(joined.offsets, joined_positions(self.offsets, other.offsets))

    def found_in(self, other: "Ragged") -> Mask:
        """For each entry, whether the same row of `other` holds its item."""
        return found_in_rows(self.offsets, self.items, other.offsets, other.items)

    def plain(self) -> "Ragged":
        return Ragged(self.offsets, self.items)

    @classmethod
    def stacked(cls, parts: Sequence[Self]) -> Self:
        """The rows of each part in turn."""
        offsets = np.concatenate([[0], *(part.lengths for part in parts)]).cumsum()
        return cls(offsets, *map(np.concatenate, zip(*(part._columns() for part in parts), strict=True)))

    @classmethod
    def stacked_on_disk(cls, parts: Iterable[Self]) -> Self:
        """As `stacked`, into mapped files. There must be a part, and one is held at a time."""

        def pieces() -> Iterator[list[Array]]:
            filled = 0
            for at, part in enumerate(parts):
                yield [part.offsets[1 if at else 0 :] + filled, *part._columns()]
                filled += len(part.items)

        return cls(*scratch_columns(pieces()))

    @staticmethod
    def of(rows: Sequence[Sequence[int]]) -> "Ragged":
        if len(rows) == 1 and not len(rows[0]):
            return _ONE_EMPTY_ROW
        offsets = np.array([0, *accumulate(map(len, rows))], np.int64)
        return Ragged(offsets, np.fromiter(chain.from_iterable(rows), np.int32, offsets[-1]))

    @staticmethod
    def empty(rows: int) -> "Ragged":
        return _ONE_EMPTY_ROW if rows == 1 else Ragged(np.zeros(rows + 1, np.int64), _NO_ITEMS)


_ONE_EMPTY_ROW = Ragged(np.zeros(2, np.int64), _NO_ITEMS)  # most parts of most requests


@dataclass(frozen=True, eq=False)
class Weighted(Ragged):
    """A sparse matrix by rows. Items are distinct within a row, and in no set order."""

    weights: Floats

    @property
    def arrays(self) -> tuple[Offsets, Indices, Floats]:
        """As kernels take it."""
        return self.offsets, self.items, self.weights

    def transposed(self, columns: int) -> "Weighted":
        rows, values = empty_like(self.items, np.int32), empty_like(self.items, np.float32)
        return Weighted(transpose(*self.arrays, columns, rows, values), rows, values)

    def to_scipy(self, columns: int) -> "csr_array":
        """A copy, since scipy sorts a matrix's arrays in place."""
        from scipy.sparse import csr_array

        small = len(self.items) < 2**31
        offsets = self.offsets.astype(np.int32 if small else np.int64)
        return csr_array((self.weights.copy(), self.items.copy(), offsets), shape=(len(self), columns))

    @staticmethod
    def from_scipy(matrix: "csr_array") -> "Weighted":
        return Weighted(
            matrix.indptr.astype(np.int64, copy=False),
            matrix.indices.astype(np.int32, copy=False),
            matrix.data.astype(np.float32, copy=False),
        )

"""Ids are text outside a dataset and dense integers inside."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from zlib import crc32

import numpy as np
import polars as pl

from endcap.arrays import Array, Indices
from endcap.ids import id_text

_MOST_IN_A_DICT = 200_000  # a dictionary takes 120 bytes an id in every worker; a sorted checksum takes 8


def _checksum(name: str) -> int:
    return crc32(name.encode(errors="replace"))


class IdMap:
    """Distinct ids in index order. An alias is another name (a variant, an e-mail) for one of them."""

    def __init__(self, ids: pl.Series, aliases: Mapping[str, int] | None = None) -> None:
        self.ids = ids
        self.aliases = aliases or {}

    def __repr__(self) -> str:
        return f"IdMap({len(self):,} ids, from {self.ids.head(3).to_list()})"

    def __iter__(self) -> Iterator[str]:
        return iter(self.ids)

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, index: int) -> str:
        return self.names[index] if len(self.ids) <= _MOST_IN_A_DICT else self.ids[int(index)]

    @cached_property
    def names(self) -> list[str]:
        return self.ids.to_list()

    @cached_property
    def _indices(self) -> dict[str, int]:
        return {**self.aliases, **dict(zip(self.names, range(len(self)), strict=True))}

    @cached_property
    def _by_checksum(self) -> tuple[Array, Indices]:
        checksums = np.fromiter(map(_checksum, self.ids), np.uint32, len(self))
        order = np.argsort(checksums, kind="stable").astype(np.int32)
        return checksums[order], order

    @cached_property
    def _look_up(self) -> Callable[[str], int | None]:
        return self._indices.get if len(self) <= _MOST_IN_A_DICT else self._search

    def _search(self, name: str) -> int | None:
        checksums, order = self._by_checksum
        wanted = np.uint32(_checksum(name))
        at = int(checksums.searchsorted(wanted))
        while at < len(order) and checksums[at] == wanted:
            if self.ids[index := int(order[at])] == name:
                return index
            at += 1
        return self.aliases.get(name)

    def find(self, name: object) -> int:
        """The index of an id or alias, or -1."""
        if name is None:
            return -1
        index = self._look_up(name) if isinstance(name, str) else None
        index = self._look_up(id_text(name)) if index is None else index
        return -1 if index is None else index

    def encode(self, names: Iterable[object]) -> Indices:
        return np.array([self.find(name) for name in names], np.int32)

    def known(self, names: Iterable[object]) -> list[int]:
        """Catalogues change between fits, so unknown names are skipped."""
        return [index for index in map(self.find, names) if index >= 0]

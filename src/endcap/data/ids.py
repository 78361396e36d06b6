"""Ids are text outside a dataset and dense integers inside."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from endcap.arrays import Indices
from endcap.compute import by_path
from endcap.data.packed import Packed, unpacked
from endcap.data.text_arrays import AliasTable, TextIndex
from endcap.ids import id_text
from endcap.store.email_hashes import AddressHasher

MOST_IN_A_DICT = 50_000  # which is the quickest, but takes 120 bytes an id in every worker


class IdMap:
    """Distinct ids in index order. An alias is another name (a variant, an e-mail) for one of them."""

    hasher: AddressHasher | None = None  # where people's e-mail addresses are stored as hashes

    def __init__(self, ids: pl.Series, aliases: Mapping[str, int] | None = None) -> None:
        self.ids = ids
        self.aliases = aliases or {}

    def __getstate__(self) -> dict[str, Any]:
        return by_path({name: value for name, value in vars(self).items() if name != "_look_up"})

    def __repr__(self) -> str:
        return f"IdMap({len(self):,} ids, from {self.ids.head(3).to_list()})"

    def __iter__(self) -> Iterator[str]:
        return iter(self.ids)

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, index: int) -> str:
        return self.names[index] if len(self.ids) <= MOST_IN_A_DICT else self.ids[int(index)]

    @property
    def n_named(self) -> int:
        """Somebody who has been erased keeps an index, with no id."""
        return self.ids.count()

    @property
    def is_large(self) -> bool:
        return len(self) + len(self.aliases) > MOST_IN_A_DICT

    @cached_property
    def names(self) -> list[str]:
        return self.ids.to_list()

    @cached_property
    def text_index(self) -> TextIndex:
        return TextIndex.of(self.ids)

    @cached_property
    def _look_up(self) -> Callable[[str], int | None]:
        if self.is_large:
            return self._search
        return {**self.aliases, **dict(zip(self.names, range(len(self)), strict=True))}.get

    def _search(self, name: str) -> int | None:
        index = self.text_index.find(name)
        return index if index >= 0 else self.aliases.get(name)

    def aliases_of(self, index: int) -> list[str]:
        return self._aliases_by_index.get(index, [])

    @cached_property
    def _aliases_by_index(self) -> dict[int, list[str]]:
        found: dict[int, list[str]] = {}
        for alias, index in self.aliases.items():
            found.setdefault(index, []).append(alias)
        return found

    def find(self, name: object) -> int:
        """The index of an id or alias, or -1."""
        if name is None:
            return -1
        if self.hasher and isinstance(name, str):
            name = self.hasher.text(name)
        index = self._look_up(name) if isinstance(name, str) else None
        index = self._look_up(id_text(name)) if index is None else index
        return -1 if index is None else index

    def encode(self, names: Iterable[object]) -> Indices:
        return np.array([self.find(name) for name in names], np.int32)

    def known(self, names: Iterable[object]) -> list[int]:
        """Catalogues change between fits, so unknown names are skipped."""
        return [index for index in map(self.find, names) if index >= 0]


class MappedIds(IdMap):
    """Many ids, in files that all workers share. A look-up keeps nothing in this process."""

    aliases: AliasTable

    def __init__(self, packed: Packed, text_index: TextIndex, aliases: AliasTable) -> None:
        self._packed, self.text_index, self.aliases = packed, text_index, aliases

    @property
    def ids(self) -> pl.Series:  # type: ignore[override]
        """Unpacked at each use, so that one audience does not leave a worker holding them all."""
        return unpacked(self._packed).to_series()

    @property
    def n_named(self) -> int:
        return len(self.text_index.rows)

    def __iter__(self) -> Iterator[str]:
        return iter(self.text_index)

    def __len__(self) -> int:
        return len(self.text_index)

    def __getitem__(self, index: int) -> str:
        return self.text_index[index]

    def aliases_of(self, index: int) -> list[str]:
        return self.aliases.of_owner(index)

"""Ids are text outside a dataset and dense integers inside."""

from collections.abc import Iterable, Mapping
from functools import cached_property

import numpy as np
import polars as pl

from endcap.arrays import Indices


def id_text(value: object) -> str:
    """An id as a caller may hold it: 42, 42.0, "42.0" and " 42 " are all "42"; "007" stays."""
    text = str(value).strip()
    return text[:-2] if text.endswith(".0") and text[:-2].isdigit() else text


class IdMap:
    """Distinct ids in index order. An alias is another name (a variant, an e-mail) for one of them."""

    def __init__(self, ids: pl.Series, aliases: Mapping[str, int] | None = None) -> None:
        self.ids = ids
        self.aliases = aliases or {}

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, index: int) -> str:
        return self.names[index]

    @cached_property
    def names(self) -> list[str]:
        return self.ids.to_list()

    @cached_property
    def _indices(self) -> dict[str, int]:
        return {**self.aliases, **dict(zip(self.names, range(len(self)), strict=True))}

    def find(self, name: object) -> int:
        """The index of an id or alias, or -1."""
        if name is None:
            return -1
        index = self._indices.get(name) if isinstance(name, str) else None
        return self._indices.get(id_text(name), -1) if index is None else index

    def encode(self, names: Iterable[object]) -> Indices:
        return np.array([self.find(name) for name in names], np.int32)

    def known(self, names: Iterable[object]) -> list[int]:
        """Catalogues change between fits, so unknown names are skipped."""
        return [index for index in map(self.find, names) if index >= 0]

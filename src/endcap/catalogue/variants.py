"""Items that share a `group_id` are variants of one product."""

from typing import NamedTuple

import numpy as np

from endcap.arrays import Indices
from endcap.catalogue.shelf import Shelf
from endcap.data.ragged import Ragged
from endcap.kernels.rows import group_order


class Variants(NamedTuple):
    groups: Indices  # by item; one with no group has its own
    members: Ragged | None  # by group; None where no group has two

    @staticmethod
    def on(shelf: Shelf) -> "Variants":
        def make() -> Variants:
            own = np.arange(len(shelf), dtype=np.int32)
            if "group_id" not in shelf:
                return Variants(own, None)
            named = shelf.texts("group_id")
            groups = np.where(named.codes >= 0, named.codes, own + np.int32(len(named.names)))
            offsets, positions = group_order(groups, len(own) + len(named.names))
            members = Ragged(offsets, positions.astype(np.int32))
            return Variants(groups, members if members.lengths.max(initial=0) > 1 else None)

        return shelf.cached(Variants, ("group_id",), make)

    def with_siblings(self, rows: Ragged) -> Ragged:
        if self.members is None or not len(rows.items):
            return rows
        found = self.members.take(self.groups[rows.items])
        return Ragged(found.offsets[rows.offsets], found.items)

"""What has been worked out from the catalogue, kept from one snapshot to the next for as long as it holds."""

from collections import OrderedDict
from collections.abc import Hashable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from endcap.arrays import Indices

_STEPS_KEPT = 1024
_MOST_REDONE = 2000  # products; for more, working all of them out anew is as quick
_CACHE_BYTES = 2**25  # were every entry one mask


class Revision(NamedTuple):
    """Where a snapshot stands among those that it came from. Tokens are compared only by identity."""

    number: int
    token: object
    epoch: object  # changes when anything may have, as after an import
    shape: object  # changes when products or variants are added or moved
    fields: dict[str, object]  # for each, a token that changes with any of its values
    steps: tuple[tuple[object, tuple[int, ...]], ...]  # earlier tokens, each with the products changed next

    @staticmethod
    def first(number: int = 0) -> "Revision":
        token = object()
        return Revision(number, token, token, token, {}, ())

    def next(self, products: set[int], fields: set[str], has_new_shape: bool) -> "Revision":
        if len(products) > _MOST_REDONE:
            return Revision.first(self.number + 1)
        token = object()
        return Revision(
            number=self.number + 1,
            token=token,
            epoch=self.epoch,
            shape=token if has_new_shape else self.shape,
            fields=self.fields | dict.fromkeys(fields, token),
            steps=(*self.steps[1 - _STEPS_KEPT :], (self.token, tuple(products))),
        )

    def changed_since(self, token: object) -> Indices | None:
        """The products changed since the snapshot of this token. None if that is unknown, or they are many."""
        changed: set[int] = set()
        if token is not self.token:
            for earlier, products in reversed(self.steps):
                changed.update(products)
                if earlier is token or len(changed) > _MOST_REDONE:
                    break
            else:
                return None
        return np.array(sorted(changed), np.int32) if len(changed) <= _MOST_REDONE else None


class Entry(NamedTuple):
    value: Any  # whatever its key stands for
    view: object  # the token of the last assortment that it was right for
    signature: tuple[object, ...]  # of all that it was made from
    revision: Revision
    period: object


class Cache:
    """The least recently used entry goes first. It needs no lock: at worst two threads make the same thing."""

    def __init__(self, rows: int, lasting: dict[Hashable, Entry] | None = None) -> None:
        self._entries: OrderedDict[Hashable, Entry] = OrderedDict()
        self._capacity = min(max(_CACHE_BYTES // max(rows, 1), 128), 2048)
        self.lasting = {} if lasting is None else lasting  # columns and the like: slow to make, and few

    def get(self, key: Hashable) -> Entry | None:
        if (entry := self._entries.get(key)) is not None:
            try:  # noqa: SIM105  # a request comes here a dozen times, and `suppress` is slow
                self._entries.move_to_end(key)
            except KeyError:
                pass  # dropped by another thread just now
        return entry

    def put(self, key: Hashable, entry: Entry) -> None:
        self._entries[key] = entry
        if len(self._entries) > self._capacity:
            with suppress(KeyError):
                self._entries.popitem(last=False)

"""A batch of requests as a model sees them, and the items that it may answer with."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from endcap.arrays import Floats, Indices, Mask
from endcap.data.histories import Histories
from endcap.data.ragged import Ragged, Weighted

CURRENT_BASKET = np.iinfo(np.int32).max  # the visit in progress


class Event(NamedTuple):
    """Something that a person did after training."""

    item: str
    kind: str = "view"
    time: float | None = None
    value: float | None = None  # quantity, rating or dwell seconds
    basket: str | None = None  # an order or an earlier visit; none means the visit in progress
    query: str | None = None  # what a search was for; its `item` is blank
    variant: str | None = None  # the id or SKU of the one that was chosen


@dataclass(slots=True)
class Visit:
    """One request, in the shop's own ids. Whatever is not known is left out."""

    user: str | int | None = None
    visitor: str | None = None
    cart: Sequence[str] = ()
    viewed: Sequence[str] = ()  # oldest first
    text: str | None = None
    events: Sequence[Event] = ()  # oldest first
    attributes: Mapping[str, Any] | None = None  # about the person, over what training knew
    context: Mapping[str, Any] | None = None  # device, region, and `time` in seconds since 1970


@dataclass(frozen=True, eq=False)
class Queries:
    """A batch of requests as a model reads them, a row each. Customers, visitors and carts use the same fields."""

    users: Indices  # the person's row in training; -1 when anonymous or new
    history: Histories  # all the evidence: it ends with `viewed` and then `cart`, as events at `now`
    viewed: Ragged
    cart: Ragged
    now: float  # ages count back from here: the end of the training data
    half_life_days: float | None  # the shop's default
    texts: Sequence[str | None]
    attributes: Sequence[Mapping[str, Any] | None]
    contexts: Sequence[Mapping[str, Any] | None]
    memo: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)  # work that stages share

    def __len__(self) -> int:
        return len(self.users)

    def interests(self, half_life_days: float | None = None) -> Weighted:
        """Distinct items with decayed weights, as `Dataset.interests`. Shared by models: do not write."""
        half_life = half_life_days or self.half_life_days
        if half_life not in self.memo:
            self.memo[half_life] = self.history.interests(self.now, half_life)
        return self.memo[half_life]

    def take(self, rows: Indices) -> Self:
        picked = rows.tolist()
        return replace(
            self,
            users=self.users[rows],
            history=self.history.take(rows),
            viewed=self.viewed.take(rows),
            cart=self.cart.take(rows),
            texts=[self.texts[row] for row in picked],
            attributes=[self.attributes[row] for row in picked],
            contexts=[self.contexts[row] for row in picked],
        )

    def without(self, items: Indices) -> Self:
        """Each row as if its person were unknown, and had no event with that row's item."""
        history, viewed, cart = self.history, self.viewed, self.cart
        return replace(
            self,
            users=np.full(len(self), -1, np.int32),
            history=history.where(history.items != items[history.rows]),
            viewed=viewed.where(viewed.items != items[viewed.rows]),
            cart=cart.where(cart.items != items[cart.rows]),
        )

    def between(self, start: int, stop: int) -> Self:
        return self if stop - start == len(self) else self.take(np.arange(start, stop, dtype=np.int32))


@dataclass(frozen=True, eq=False)
class Eligible:
    """What may be returned. It applies before top-k, so lists stay full."""

    allowed: Mask  # by item, for every row
    excluded: Ragged  # by row; may repeat an item

    @staticmethod
    def anything(rows: int, items: int) -> "Eligible":
        return Eligible(np.ones(items, np.bool_), Ragged.empty(rows))

    def take(self, rows: Indices) -> "Eligible":
        return Eligible(self.allowed, self.excluded.take(rows))

    def between(self, start: int, stop: int) -> "Eligible":
        return Eligible(self.allowed, self.excluded.between(start, stop))


class TopK(NamedTuple):
    """(rows, k), best first, padded at the end with -1 and -inf."""

    items: Indices
    scores: Floats

    def rows(self) -> Weighted:
        """Without the padding."""
        offsets, items = np.arange(len(self.items) + 1) * self.items.shape[1], self.items.ravel()
        return Weighted(offsets, items, self.scores.ravel()).where(items >= 0)

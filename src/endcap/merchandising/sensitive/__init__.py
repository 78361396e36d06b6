"""Products that are suggested only to those who have chosen them, and never named in a reason."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from endcap.arrays import Array, Mask
from endcap.data.dataset import Dataset
from endcap.data.events import PURCHASE
from endcap.merchandising.sensitive.topics import TOPICS, Classifier, classifier
from endcap.merchandising.shelf import Shelf
from endcap.options import Options


class Sensitive(Options):
    enabled: bool = True
    # More words for a topic, or a new one. An empty list switches a topic off.
    topics: Annotated[dict[str, tuple[str, ...]], Field(max_length=30)] = {}  # noqa: RUF012
    harmless: tuple[str, ...] = ()  # more words that clear a product, as "glass" clears "wine glass"
    # Of sales or of products, from which a topic is open.
    trade_share: Annotated[float, Field(gt=0, le=1)] = 0.2

    @model_validator(mode="after")
    def _has_words(self) -> Self:
        for word in (word for words in (*self.topics.values(), self.harmless) for word in words):
            if not any(map(str.isalpha, word)):
                raise ValueError("Each entry must hold a word. An empty list switches a topic off")
        return self

    @cached_property
    def classifier(self) -> Classifier:
        names = [name for name in dict.fromkeys([*TOPICS, *self.topics]) if self.topics.get(name, True)]
        in_force = tuple((name, self.topics.get(name, ())) for name in names if self.enabled)
        return classifier(in_force, self.harmless)


@dataclass(frozen=True, eq=False)
class SensitiveProducts:
    """A shop's sensitive products, but for the topics that are its trade."""

    bits: Array  # by product
    present: int
    names: list[str]

    @staticmethod
    def on(shelf: Shelf, settings: Sensitive) -> "SensitiveProducts":
        classify = settings.classifier

        def make() -> SensitiveProducts:
            bits = shelf.described(classify)
            shares = shelf.of_data(
                lambda data: _shares(data, bits, len(classify.names)), (classify, "shares")
            )
            bits = bits & sum(1 << bit for bit, share in enumerate(shares) if share < settings.trade_share)
            return SensitiveProducts(bits, int(np.bitwise_or.reduce(bits)), classify.names)

        return shelf.cached((classify, settings.trade_share), ("title", "category"), make)

    def topics_of(self, item: int) -> list[str]:
        return [name for bit, name in enumerate(self.names) if self.bits[item] >> bit & 1]

    def mostly(self, items: Mask) -> int:
        """The topics to which at least half of these products belong."""
        bits, half = self.bits[items & (self.bits != 0)], np.count_nonzero(items) / 2
        return sum(1 << bit for bit in range(len(self.names)) if np.count_nonzero(bits >> bit & 1) >= half)


def _shares(data: Dataset, bits: Array, topics: int) -> list[float]:
    events = data.histories
    sales = np.bincount(events.items[events.kinds == PURCHASE], minlength=data.n_items)
    members = [bits[: data.n_items] >> bit & 1 for bit in range(topics)]
    return [
        max(float(member @ amounts / max(amounts.sum(), 1)) for amounts in (sales, data.offered))
        for member in members
    ]

"""Why an item is in a list, as data and as a sentence."""

from dataclasses import dataclass

import numpy as np

from endcap.arrays import Indices
from endcap.data.dataset import Dataset
from endcap.data.events import CART, PURCHASE, RATING, WISHLIST
from endcap.data.queries import Queries
from endcap.kernels.rows import look_up
from endcap.models.base import Evidence, Why

TEMPLATES = {
    "together": "Often chosen with {source}",
    "also_liked": "Because you {did} {source}",
    "resembles": "Similar to {source}",
    "again": "You {did} this before",
    "popular": "Popular in the shop",
    "popular_in_category": "Popular in {category}",
    "trending": "Selling faster than usual",
    "top_rated": "Rated highly by customers",
    "people_like_you": "Chosen by customers with similar tastes",
    "same_group": "Popular with customers like you",
    "matches": "Matches your search",
    "new": "New in the shop",
    "catalogue": "More from the shop",
}
_KINDS = [why.name.lower() for why in Why]
_DEEDS = {PURCHASE: "bought", CART: "picked", WISHLIST: "saved", RATING: "liked"}


@dataclass(slots=True)
class Reason:
    kind: str
    text: str
    item_id: str | None = None  # the product that the sentence names


def reasons(data: Dataset, queries: Queries, items: Indices, evidence: Evidence) -> list[list[Reason]]:
    """A reason for each slot of (rows, n) lists."""
    history = queries.history
    shown_interest = np.where(history.weights > 0, history.items, -2)
    deeds = look_up(history.offsets, shown_interest, history.kinds.astype(np.float32), evidence.sources, -1.0)
    titles, categories = data.catalogue.titles, data.catalogue.values("category")

    def reason(item: int, why: int, source: int, deed: float) -> Reason:
        kind = _KINDS[why]
        did = _DEEDS.get(int(deed), "viewed")
        text = TEMPLATES[kind].format(source=titles[source], did=did, category=categories[item])
        return Reason(kind, text, data.items[source] if source >= 0 else None)

    columns = items.tolist(), evidence.why.tolist(), evidence.sources.tolist(), deeds.tolist()
    return [
        [reason(*slot) for slot in zip(*row, strict=True) if slot[0] >= 0]
        for row in zip(*columns, strict=True)
    ]

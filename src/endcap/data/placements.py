"""The seven kinds of list, and what each may never hold."""

from typing import Literal, get_args

import numpy as np

from endcap.data.dataset import Dataset
from endcap.data.events import PURCHASE, RATING
from endcap.data.queries import Eligible, Queries
from endcap.data.ragged import Ragged

PlacementKind = Literal["home", "discover", "buy_again", "similar", "cart", "trending", "search"]
PLACEMENTS: tuple[PlacementKind, ...] = get_args(PlacementKind)
NEVER_PADDED = ("buy_again", "search")

RARE_REPEATS = 0.02  # below it, offering people what they already have is a waste of a slot


def barred_items(kind: str, queries: Queries, data: Dataset) -> Ragged:
    history = queries.history
    if kind == "discover":
        return history.plain()
    # Only an event of no weight can be a refusal, and most histories have none.
    has_refusals = np.count_nonzero(history.weights) < len(history.weights)
    barred = history.refused.followed_by(queries.cart) if has_refusals else queries.cart
    if kind == "similar":
        return barred.followed_by(queries.viewed)
    if kind == "home" and data.repeat_rate < RARE_REPEATS:
        return barred.followed_by(
            history.plain().where((history.kinds == PURCHASE) | (history.kinds == RATING))
        )
    return barred


def eligible_items(kind: str, queries: Queries, data: Dataset) -> Eligible:
    return Eligible(data.offered, barred_items(kind, queries, data))

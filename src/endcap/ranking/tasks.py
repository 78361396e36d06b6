"""What a ranker is trained for, and how it then reads a query: whole, or as a person and a visit."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from endcap.data.dataset import Dataset
from endcap.data.events import PURCHASE
from endcap.data.histories import Histories
from endcap.data.placements import POLICIES, Seeds
from endcap.data.queries import CURRENT_BASKET, Queries


class RankingTask(NamedTuple):
    """A kind of list. One that is about products has a second task, for requests that also name a customer."""

    kind: str
    signed_in: bool = False

    @staticmethod
    def of(kind: str) -> "RankingTask":
        """A list of the person's own purchases is scored by the ranker of their home page."""
        return RankingTask("home" if POLICIES[kind].only_bought else kind)

    def __str__(self) -> str:
        return f"signed-in {self.kind}" if self.signed_in else self.kind

    @property
    def is_cart_alone(self) -> bool:
        """Whether a cart is all that it knows of the shopper."""
        return POLICIES[self.kind].seeds is Seeds.CART and not self.signed_in

    def reads_visit(self, data: Dataset) -> bool:
        """Whether the products at hand get candidates and features of their own, beside the person's history.

        Otherwise three views, or a cart, would be lost among a regular customer's hundreds of purchases.
        """
        if POLICIES[self.kind].is_about_products:
            return self.signed_in
        return data.has_views and data.has_time and len(data.users) > 0


class QueryParts(NamedTuple):
    """A batch of queries, row for row."""

    main: Queries
    visit: Queries | None = None  # only the products at hand

    def part(self, of_visit: bool) -> Queries:
        return self.visit if of_visit and self.visit is not None else self.main


def parts_of(queries: Queries, task: RankingTask, data: Dataset, reads_visit: bool) -> QueryParts:
    """Split queries as a ranker for `task` reads them."""
    if not reads_visit:
        return QueryParts(queries)
    history = queries.history
    if not task.signed_in and CURRENT_BASKET not in history.baskets:
        return QueryParts(queries, replace(queries, history=Histories.of_nobody(len(queries))))
    in_visit = (history.baskets == CURRENT_BASKET) & (history.kinds != PURCHASE)
    if task.signed_in:
        return QueryParts(
            replace(queries, history=history.where(~in_visit)), seeds_alone(queries, task, data)
        )
    return QueryParts(queries, replace(queries, history=history.where(in_visit)))


def seeds_alone(queries: Queries, task: RankingTask, data: Dataset) -> Queries:
    """The cart, or the product whose page it is, as an anonymous visitor would ask about it."""
    nobody = np.full(len(queries), -1, np.int32)
    if POLICIES[task.kind].seeds is Seeds.CART:
        return data.queries_for(nobody, cart=queries.cart)
    return data.queries_for(nobody, viewed=queries.viewed)

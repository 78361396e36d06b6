"""For a cart that names nobody: what the customers who shop like that usually buy."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from endcap.arrays import Floats, Indices
from endcap.data.dataset import Dataset
from endcap.data.queries import Eligible, Queries
from endcap.data.ragged import Ragged, Weighted
from endcap.models.sparse import row_sums
from endcap.models.table import strongest, table_scores, table_top
from endcap.ranking.components import BuiltInComponent, CandidateSource, FeatureBlock, Reads

_HALF_LIFE_DAYS = 60
_FEWEST_BUYERS = 5  # a product with fewer would point to one person, so it neither finds nor is offered
_BUYERS_KEPT, _USUALS_KEPT, _LIKELIEST = 200, 100, 30  # these bound the work of one request
_HABIT = 2.0  # the weight of a customer's own shares of products, against the shop's
_PRIOR_WEIGHT = 20  # of events, so that a short history has no large shares


class _Tables(NamedTuple):
    buyers: Weighted  # by product: the log of how much likelier it makes each customer
    usuals: Weighted  # by customer: each product's share of their events
    activity: Floats  # by customer


class Regulars(BuiltInComponent, CandidateSource, FeatureBlock, name="regulars-source"):
    """Weighs each customer by the chance that the cart is theirs (naive Bayes), and adds up their usual products.

    It has no `state`, but reads the dataset's histories, so a saved model holds nothing of a person to erase.
    """

    names = ("regulars: share",)
    reads = Reads.CART_ALONE

    def _prepare(self, data: Dataset) -> None:
        super()._prepare(data)
        self._data = data

    @cached_property
    def _tables(self) -> _Tables:
        data = self._data
        chosen = data.histories.between(0, len(data.users)).interests(
            data.end, _HALF_LIFE_DAYS * self.config.pace
        )
        is_common = np.bincount(chosen.items, minlength=data.n_items) >= _FEWEST_BUYERS
        chosen = chosen.where(is_common[chosen.items])
        activity, sales = row_sums(chosen), np.bincount(chosen.items, chosen.weights, data.n_items)
        shares = replace(chosen, weights=chosen.weights / (activity + _PRIOR_WEIGHT).repeat(chosen.lengths))
        rarity = (_HABIT * sales.sum() / (sales + 0.5)).astype(np.float32)
        evidence = replace(chosen, weights=np.log1p(shares.weights * rarity[chosen.items]))
        return _Tables(
            buyers=strongest(evidence.transposed(data.n_items), _BUYERS_KEPT),
            usuals=strongest(shares, _USUALS_KEPT),
            activity=activity,
        )

    def _likely_customers(self, queries: Queries) -> Weighted:
        """Each row's chances add up to 1, unless nobody has bought what its cart holds."""
        if self not in queries.memo:
            (buyers, _, activity), cart = self._tables, queries.cart
            anybody = Eligible(np.ones(len(activity), np.bool_), Ragged.empty(len(cart)))
            lines = Weighted(cart.offsets, cart.items, np.ones(len(cart.items), np.float32))
            people, evidence = table_top(lines, buyers, _LIKELIEST, anybody)
            odds = np.exp(evidence - np.maximum(evidence[:, :1], 0)) * activity[people]
            odds /= odds.sum(axis=1, keepdims=True) + np.float32(1e-20)
            offsets = np.arange(0, people.size + 1, _LIKELIEST)
            queries.memo[self] = Weighted(offsets, people.ravel(), odds.ravel()).where(people.ravel() >= 0)
        likely: Weighted = queries.memo[self]
        return likely

    def candidates(self, queries: Queries, k: int, eligible: Eligible) -> Indices:
        return table_top(self._likely_customers(queries), self._tables.usuals, k, eligible).items

    def compute(self, queries: Queries, candidates: Indices, out: Floats) -> None:
        shares = table_scores(self._likely_customers(queries), self._tables.usuals, candidates).total
        np.maximum(shares, 0, out=out[0])

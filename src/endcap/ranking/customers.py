"""Sources that find the customers who resemble a request, and add up what those choose.

They have no `state`, but read the dataset's histories, so a saved model holds nothing of a person to erase.
"""

from abc import abstractmethod
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from endcap.arrays import Floats, Indices
from endcap.data.dataset import Dataset
from endcap.data.queries import Eligible, Queries, TopK
from endcap.data.ragged import Ragged, Weighted
from endcap.models.sparse import row_sums
from endcap.models.table import strongest, table_scores, table_top
from endcap.ranking.components import BuiltInComponent, CandidateSource, FeatureBlock, Reads

_HALF_LIFE_DAYS = 60
# Anybody can send what they know a neighbour buys. So this many of the closest customers always count alike, and a
# product with fewer buyers neither finds anybody nor is offered.
_CROWD = 5
_BUYERS_KEPT, _CHOICES_KEPT, _CLOSEST = 200, 100, 30  # these bound the work of one request
_HABIT = 2.0  # the weight of a customer's own shares of products, against the shop's
_PRIOR_WEIGHT = 20  # of events, so that a short history has no large shares


class _Tables(NamedTuple):
    buyers: Weighted  # by product: how much it speaks for each customer
    choices: Weighted  # by customer: how much they speak for each product
    activity: Floats  # by customer


class _ThroughCustomers(BuiltInComponent, CandidateSource, FeatureBlock):
    """Its features are the sum over the closest customers, and the largest term of that sum."""

    @abstractmethod
    def _weigh(self, chosen: Weighted) -> tuple[Floats, Floats]:
        """Return, for each entry of customers by products, its weights in `buyers` and in `choices`."""

    @abstractmethod
    def _seeds(self, queries: Queries) -> Weighted:
        """Return the products to find customers by."""

    @abstractmethod
    def _votes(self, found: TopK) -> Floats:
        """Return the weight of each customer that was found."""

    def _prepare(self, data: Dataset) -> None:
        super()._prepare(data)
        self._data, self._everybody = data, np.ones(len(data.users), np.bool_)

    @cached_property
    def _tables(self) -> _Tables:
        data = self._data
        customers = data.histories.between(0, len(data.users))
        chosen = customers.interests(data.end, _HALF_LIFE_DAYS * self.config.pace)
        is_common = np.bincount(chosen.items, minlength=data.n_items) >= _CROWD
        chosen = chosen.where(is_common[chosen.items])
        buyers, choices = (replace(chosen, weights=each) for each in self._weigh(chosen))
        return _Tables(
            buyers=strongest(buyers.transposed(data.n_items), _BUYERS_KEPT),
            choices=strongest(choices, _CHOICES_KEPT),
            activity=row_sums(chosen),
        )

    def _customers(self, queries: Queries) -> Weighted:
        if self not in queries.memo:
            anybody = Eligible(self._everybody, Ragged.empty(len(queries)))
            found = table_top(self._seeds(queries), self._tables.buyers, _CLOSEST, anybody)
            people, offsets = found.items.ravel(), np.arange(0, found.items.size + 1, _CLOSEST)
            rows = Weighted(offsets, people, self._votes(found).ravel())
            queries.memo[self] = rows.where(people >= 0) if -1 in people else rows
        customers: Weighted = queries.memo[self]
        return customers

    def candidates(self, queries: Queries, k: int, eligible: Eligible) -> Indices:
        return table_top(self._customers(queries), self._tables.choices, k, eligible).items

    def compute(self, queries: Queries, candidates: Indices, out: Floats) -> None:
        scores = table_scores(self._customers(queries), self._tables.choices, candidates)
        np.maximum(scores.total, 0, out=out[0])
        out[1] = scores.largest


class Regulars(_ThroughCustomers, name="regulars-source"):
    """The usual products of each customer, by the chance that an anonymous cart is theirs (naive Bayes)."""

    names = ("regulars: share", "regulars: closest")
    reads = Reads.CART_ALONE

    def _weigh(self, chosen: Weighted) -> tuple[Floats, Floats]:
        shares = chosen.weights / (row_sums(chosen) + _PRIOR_WEIGHT).repeat(chosen.lengths)
        sales = np.bincount(chosen.items, chosen.weights)
        rarity = (_HABIT * sales.sum() / (sales + 0.5)).astype(np.float32)
        return np.log1p(shares * rarity[chosen.items]), shares

    def _seeds(self, queries: Queries) -> Weighted:
        cart = queries.cart
        return Weighted(cart.offsets, cart.items, np.ones(len(cart.items), np.float32))

    def _votes(self, found: TopK) -> Floats:
        people, evidence = found
        odds = _levelled(np.exp(evidence - np.maximum(evidence[:, :1], 0)) * self._tables.activity[people])
        return odds / (odds.sum(axis=1, keepdims=True) + np.float32(1e-37))


class Peers(_ThroughCustomers, name="peers-source"):
    """The products of the customers whose own are most like the person's, by a cosine that favours rare ones."""

    names = ("peers: score", "peers: closest")

    def _weigh(self, chosen: Weighted) -> tuple[Floats, Floats]:
        rarity = ((np.bincount(chosen.items) + 1.0) ** -0.5).astype(np.float32)[chosen.items]
        lengths = np.sqrt(row_sums(chosen, rarity)).repeat(chosen.lengths)
        sizes = chosen.lengths.repeat(chosen.lengths)
        return (rarity / lengths).astype(np.float32), (sizes**-0.25).astype(np.float32)

    def _seeds(self, queries: Queries) -> Weighted:
        seeds = self.profile(queries).seeds
        return Weighted(seeds.offsets, seeds.items, seeds.lasting)

    def _votes(self, found: TopK) -> Floats:
        return _levelled(np.maximum(found.scores, 0) ** 3)


def _levelled(votes: Floats) -> Floats:
    """Bring each row's largest votes down to the last of a crowd's, which is 0 if there is no crowd."""
    return np.minimum(votes, np.sort(votes, axis=1)[:, -_CROWD, None])

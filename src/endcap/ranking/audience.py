"""Customers ranked for a product: the ranker's question, asked the other way round.

A list's scores compare products for one person, and say nothing of who is likelier to buy at all. Here a few
features of how much each customer buys, and how near their tastes are to the product, are weighed by a softmax
regression over customers. It learns the weights from the shop's own last window.
"""

import operator
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.optimize import minimize
from scipy.sparse import csr_array
from scipy.special import logsumexp

from endcap import compute
from endcap.arrays import Array, Floats, Indices, Mask
from endcap.data.dataset import Dataset
from endcap.data.events import PURCHASE
from endcap.data.histories import Histories
from endcap.data.partitions import people_of_partitions
from endcap.data.ragged import Weighted
from endcap.data.splits import Splitter
from endcap.data.sums import lengthened
from endcap.models.features.encoder import Encoder
from endcap.models.features.fields import FeatureSettings
from endcap.models.linear_algebra import truncated_svd
from endcap.models.product_types import product_types

# Each feature's weight in a shop with too little history to learn its own.
_PRIOR = {
    "activity": 0.7,
    "recent activity": 0.1,
    "variety": 0.0,
    "price gap": -0.25,
    "taste: shared buyers": 0.5,
    "taste: closest shared buyers": 0.2,
    "taste: factors": 0.35,
    "taste: content": 0.35,
    "taste: type": 0.1,
    "own interest": 0.7,
    "recent own interest": 0.0,
    "has met it": 0.5,
}
_PRIOR_STRENGTH = 1.0  # in products' worth of evidence
_HALF_LIFE_DAYS, _RECENT_HALF_LIFE_DAYS = 120, 20
_SAMPLE_EVENTS = 1_000_000  # of whole customers, to learn from
_SAMPLE_PRODUCTS, _SAMPLE_CUSTOMERS = 64, 2000  # beside those who bought the products
_FEWEST_BUYERS = 3  # in the hidden window, for a product to teach
_EVERY_NTH_IS_NEW = 4  # products taught as if they had no history, so that content earns its weight
_FACTORS, _SVD_ITERATIONS = 32, 3
_SHARPNESS = 3  # a power of likeness, so that a few close products outweigh many distant ones
_USUAL_PRODUCTS = 10  # every customer is taken to have this many products' worth of the average taste
_LEAST_LIFT = 0.3  # having bought nothing like it is weak evidence against
_LEAST_ACTIVITY = 0.1  # added before a logarithm, so that a long absence is not infinitely bad
_USUAL_BUYERS = 0.5  # of votes, added to each product's, so that one buyer does not make two products alike
_USUAL_VARIETY = 5  # products, added to each customer's, so that a single purchase has no outsize vote
_OWN_INTEREST_GAIN = 3  # so that even a view of the product itself stands out from nothing
_TELLING_LIFT = 2  # a product explains a customer's place if it is this much nearer than the usual one


class AudienceTarget(NamedTuple):
    """The products that an audience is for, as the known products relate to them."""

    items: Indices  # those that were added since training all have the index `n_items`
    content: Floats  # by product: its cosine with the nearest of them
    same_type: Mask
    log_prices: Floats  # of each of them that has a price


class AudienceScores(NamedTuple):
    lifts: Array  # by customer: their chance of buying over the average customer's; 0 with no history
    nearness: Floats  # by product: how much more than the usual product it suggests the target


class AudienceRanker:
    """What one dataset teaches about audiences. It holds nothing about any single customer."""

    def __init__(self, data: Dataset) -> None:
        # One more product, of which nothing is known, stands for the targets that were added since training.
        self._now, self._n_items = data.end, data.n_items + 1
        self._encoder, terms = Encoder.fitted(data.catalogue.frame, FeatureSettings())
        self._describe(data, terms, data.prices)
        self._purchase_weight = data.settings.weights.get("purchase") or 1.0
        sample = _sample_of(data)
        splitter = Splitter.suited_to(sample)
        self._pace = splitter.pace
        past, later = next(splitter.windows(sample), (sample, None))
        active = np.flatnonzero(past.histories.lengths[: len(data.users)]).astype(np.int32)
        customers = self._customers(past.histories.take(active), past.end)
        self._factors = customers.item_factors()
        self.weights = np.array(list(_PRIOR.values()))
        if later is not None:
            self._learn(customers, _choices(later.histories.take(active), data.n_items))

    def extended_to(self, data: Dataset) -> "AudienceRanker | None":
        """Return a copy for a later dataset, or None unless that has these products first.

        The weights and the factors stay, so a later product has no factors. Who shares its buyers is counted anew
        for each audience.
        """
        known = len(self._ids)
        if not data.items.ids.head(known).equals(self._ids, check_names=False):
            return None
        later = copy(self)
        later._now, later._n_items = data.end, data.n_items + 1
        if data.n_items > known:
            terms = (
                Weighted.from_scipy(self._terms[:known]),
                self._encoder.encode(data.catalogue.frame[known:]),
            )
            prices = np.append(np.exp(self._log_prices[:known]), data.catalogue.numbers("price")[known:])
            later._describe(data, Weighted.stacked(terms), prices)
            later._factors = lengthened(self._factors, later._n_items)
        return later

    def _describe(self, data: Dataset, terms: Weighted, prices: Floats) -> None:
        self._ids, self._types = data.items.ids, product_types(data)
        self._type_codes = np.append(self._types.codes, -1)
        self._terms = terms.to_scipy(len(self._encoder.idf))
        self._terms.resize(self._n_items, self._terms.shape[1])
        prices = np.append(prices, np.float32(np.nan))
        self._log_prices = np.log(prices, out=np.full_like(prices, np.nan), where=prices > 0)

    def target(self, items: Indices, products: pl.DataFrame) -> AudienceTarget:
        """Describe some products, by their indices and their rows of today's catalogue."""
        terms = self._encoder.encode(products).to_scipy(len(self._encoder.idf))
        types = np.append(self._types.of_new(products).types, self._type_codes[items])
        listed = products["price"].cast(pl.Float32).to_numpy() if "price" in products.columns else np.empty(0)
        prices = np.log(listed[listed > 0]) if (listed > 0).any() else self._log_prices[items]
        return self._target(items, terms, types, prices)

    def score(
        self, histories: Histories, target: AudienceTarget, recent: Histories | None = None
    ) -> AudienceScores:
        """Score customers, one row of `histories` each, which the same row of `recent` follows.

        It takes two passes over the partitions, which stay on a cluster's workers in between.
        """
        blocks = (
            (histories.between(*rows), None if recent is None else recent.between(*rows))
            for rows in people_of_partitions(histories)
        )
        ranker = compute.keep(self)
        parts = [(ranker, each) for each in compute.hold(_customers_of, blocks, ranker)]
        own = self._own([target])
        demand = compute.reduced(_Customers.demand, operator.add, ((each,) for _, each in parts), own)
        tastes = self._tastes(demand, [target])
        scores = np.concatenate(list(compute.spread(AudienceRanker._scores, parts, tastes)))
        active = np.count_nonzero(scores > -np.inf)
        lifts = np.exp(scores - logsumexp(scores)) * active if active else np.zeros(len(scores))
        return AudienceScores(lifts.astype(np.float64), tastes.nearness[:, 0])

    def _scores(self, customers: "_Customers", tastes: "_Tastes") -> Floats:
        """-inf for a customer with no history."""
        scores = self._features(customers, tastes)[0] @ self.weights.astype(np.float32)
        return np.where(customers.sizes > 0, scores, np.float32(-np.inf))

    def _target(self, items: Indices, terms: csr_array, types: Indices, log_prices: Array) -> AudienceTarget:
        content = np.zeros(self._n_items, np.float32)
        for row in range(terms.shape[0]):
            np.maximum(content, self._terms @ terms[[row]].toarray()[0], out=content)
        same_type = np.isin(self._type_codes, types[types >= 0])
        return AudienceTarget(items, content, same_type, log_prices[~np.isnan(log_prices)])

    def _customers(self, histories: Histories, now: float) -> "_Customers":
        def interests(half_life_days: float) -> csr_array:
            rows = histories.interests(now, half_life_days * self._pace)
            weights = np.sqrt(rows.weights / np.float32(self._purchase_weight))
            return csr_array((weights, rows.items, rows.offsets), shape=(len(rows), self._n_items))

        return _Customers.of(interests(_HALF_LIFE_DAYS), interests(_RECENT_HALF_LIFE_DAYS))

    def _own(self, targets: Sequence[AudienceTarget]) -> Floats:
        """(products, targets): 1 for each target's own products."""
        own = np.zeros((self._n_items, len(targets)), np.float32)
        for at, target in enumerate(targets):
            own[target.items, at] = 1
        return own

    def _tastes(self, demand: Floats, targets: Sequence[AudienceTarget]) -> "_Tastes":
        """`demand` is `_Customers.demand`, over everybody."""
        own = self._own(targets)
        by_factors = np.column_stack(
            [(self._factors @ self._factors[target.items].T).max(axis=1, initial=0) for target in targets]
        )
        interest, buyers, interested = demand[:, 0], demand[:, 1:2], demand[:, 2:]
        shared = interested / (buyers + _USUAL_BUYERS)  # how much each product's buyers care for the target
        likenesses = {
            "taste: shared buyers": shared,
            "taste: closest shared buyers": shared**_SHARPNESS,
            "taste: factors": by_factors**_SHARPNESS,
            "taste: content": np.column_stack([target.content for target in targets]) ** _SHARPNESS,
            "taste: type": np.column_stack([target.same_type for target in targets]).astype(np.float32),
        }
        shares = interest / max(float(interest.sum()), 1e-9)
        lifts = {name: _over_usual(each * (1 - own), shares) for name, each in likenesses.items()}
        return _Tastes(own, lifts, [target.log_prices for target in targets])

    def _features(self, some: "_Customers", tastes: "_Tastes") -> Floats:
        """(targets, customers, features)."""
        own, lifts, log_prices = tastes
        interest = some.lasting @ own
        columns = {name: some.taste_for(each) for name, each in lifts.items()} | {
            "activity": np.log(some.sizes + _LEAST_ACTIVITY)[:, None],
            "recent activity": np.log(some.recent.sum(axis=1) + _LEAST_ACTIVITY)[:, None],
            "variety": np.log1p(np.diff(some.lasting.indptr))[:, None],
            "price gap": some.price_gaps(self._log_prices, log_prices),
            "own interest": np.log1p(_OWN_INTEREST_GAIN * interest**2),
            "recent own interest": np.log1p(_OWN_INTEREST_GAIN * (some.recent @ own) ** 2),
            "has met it": interest > 0,
        }
        features = np.empty((len(_PRIOR), len(log_prices), len(some.sizes)), np.float32)
        for at, name in enumerate(_PRIOR):
            features[at] = columns[name].T
        return features.transpose(1, 2, 0)

    def _learn(self, customers: "_Customers", chosen: csr_array) -> None:
        """Fit the weights, so that those who went on to choose each of some products rank first for it."""
        rng = np.random.default_rng(0)
        teaching = np.flatnonzero(chosen.sum(axis=0) >= _FEWEST_BUYERS)
        products = rng.permutation(teaching)[:_SAMPLE_PRODUCTS].astype(np.int32)
        if not len(products):
            return
        targets = []
        for at, item in enumerate(products[:, None]):
            known = item if at % _EVERY_NTH_IS_NEW else item[:0]
            targets.append(
                self._target(known, self._terms[item], self._types.codes[item], self._log_prices[item])
            )
        chosen = chosen[:, products]
        # Buyers are sampled apart from the others, and each row stands for those of its kind that were left out.
        is_buyer = np.diff(chosen.indptr) > 0
        alike = np.where(is_buyer, np.count_nonzero(is_buyer), np.count_nonzero(~is_buyer))
        chances = np.minimum(_SAMPLE_CUSTOMERS / alike, 1)
        rows = np.flatnonzero(rng.random(len(chances)) < chances)
        tastes = self._tastes(customers.demand(self._own(targets)), targets)
        features = self._features(customers.take(rows), tastes)
        self.weights = _softmax_regression(
            features, chosen[rows].toarray().T, -np.log(chances[rows]), self.weights
        )


def telling_events(histories: Histories, target: AudienceTarget, nearness: Floats) -> Array:
    """Return, for each row, the place of the event that best explains an interest in the target, or -1."""
    is_target = np.isin(histories.items, target.items)  # the product itself comes before any like it
    is_telling = is_target | (nearness[histories.items] >= _TELLING_LIFT)
    strengths = np.where(is_target, 1, nearness[histories.items]) * histories.weights
    found = np.flatnonzero(is_telling & (strengths > 0))
    found = found[np.lexsort((strengths[found], is_target[found]))]
    places = np.full(len(histories), -1)
    np.maximum.at(places, histories.rows[found], np.arange(len(found)))
    return np.append(found, -1)[places]


@dataclass(frozen=True)
class _Customers:
    """Customers by products: the root of each interest, decayed slowly and quickly."""

    lasting: csr_array
    recent: csr_array
    sizes: Floats  # each row's sum of `lasting`

    @staticmethod
    def of(lasting: csr_array, recent: csr_array) -> "_Customers":
        return _Customers(lasting, recent, lasting @ np.ones(lasting.shape[1], np.float32))

    def take(self, rows: Array) -> "_Customers":
        return _Customers(self.lasting[rows], self.recent[rows], self.sizes[rows])

    @property
    def _votes(self) -> Floats:
        """Somebody who buys everything says little about what goes with what."""
        return (np.diff(self.lasting.indptr) + _USUAL_VARIETY).astype(np.float32) ** -0.5

    def demand(self, targets: Floats) -> Floats:
        """For each product: all interest in it, its buyers' votes, and their interest in each target.

        These add up over partitions.
        """
        votes = self._votes[:, None]
        return self.lasting.T @ np.hstack([np.ones_like(votes), votes, self.lasting @ targets * votes])

    def taste_for(self, lifts: Floats) -> Floats:
        """(customers, targets): the log of the mean lift of each customer's products."""
        mean = (self.lasting @ lifts + _USUAL_PRODUCTS) / (self.sizes[:, None] + _USUAL_PRODUCTS)
        return np.log(mean + _LEAST_LIFT)

    def price_gaps(self, log_prices: Floats, targets: Sequence[Floats]) -> Floats:
        """(customers, targets): from what the customer usually pays to the nearest of the target's prices."""
        gaps = np.zeros((len(self.sizes), len(targets)), np.float32)
        if np.isnan(log_prices).all():
            return gaps
        middling = float(np.nanmedian(log_prices))
        usual = (self.lasting @ np.nan_to_num(log_prices, nan=middling) + middling) / (self.sizes + 1)
        for at, prices in enumerate(targets):
            if len(prices):
                gaps[:, at] = np.abs(usual - usual.clip(prices.min(), prices.max()))
        return gaps

    def item_factors(self) -> Floats:
        """(products, factors), each row of unit length or zero."""
        rows, votes = Weighted.from_scipy(self.lasting), self._votes
        popularity = self.lasting.T @ votes + _USUAL_BUYERS
        scaled = replace(rows, weights=rows.weights * votes[rows.rows] / popularity[rows.items] ** 0.25)
        factors = truncated_svd(scaled, len(popularity), _FACTORS, _SVD_ITERATIONS, seed=0)[1]
        return factors / (np.linalg.norm(factors, axis=1, keepdims=True) + 1e-9)


class _Tastes(NamedTuple):
    """How the products relate to some targets. Arrays are (products, targets)."""

    own: Floats
    lifts: dict[str, Floats]  # by feature
    log_prices: list[Floats]  # of each target

    @property
    def nearness(self) -> Floats:
        return np.maximum(self.lifts["taste: closest shared buyers"], self.lifts["taste: content"])


def _customers_of(histories: Histories, recent: Histories | None, ranker: AudienceRanker) -> _Customers:
    return ranker._customers(histories if recent is None else histories.followed_by(recent), ranker._now)


def _over_usual(likeness: Floats, shares: Floats) -> Floats:
    """(products, targets) as multiples of their mean over all interests; 1 throughout where that is 0."""
    usual = shares @ likeness
    return np.divide(likeness, usual, out=np.ones_like(likeness), where=usual > 0)


def _sample_of(data: Dataset) -> Dataset:
    """Whole customers, drawn at random."""
    lengths = data.histories.lengths
    share = _SAMPLE_EVENTS / max(int(lengths[: len(data.users)].sum()), 1)
    drawn = np.random.default_rng(0).random(len(lengths)) < share
    drawn[len(data.users) :] = False
    return data.select(drawn.repeat(lengths))


def _choices(later: Histories, n_items: int) -> csr_array:
    """Customers by products: 1 for a purchase, or for any sign of interest where nothing was bought."""
    bought = later.kinds == PURCHASE
    rows = (later.where(bought) if bought.any() else later).interests(0.0, None)
    return replace(rows, weights=np.ones_like(rows.weights)).to_scipy(n_items)


def _softmax_regression(features: Floats, chosen: Floats, shifts: Array, prior: Array) -> Array:
    """Weights for (targets, customers, features). A target counts as the root of its number of buyers."""
    counts = chosen.sum(axis=1, keepdims=True)
    scales = 1 / np.sqrt(counts.clip(min=1))
    flat = features.reshape(-1, len(prior))

    def loss_and_gradient(weights: Array) -> tuple[float, Array]:
        scores = (flat @ weights.astype(np.float32)).reshape(chosen.shape) + shifts
        scores -= scores.max(axis=1, keepdims=True)
        log_chances = scores - np.log(np.exp(scores).sum(axis=1, keepdims=True))
        errors = scales * (np.exp(log_chances) * counts - chosen)
        drift = weights - prior
        loss = _PRIOR_STRENGTH * drift @ drift - (scales * chosen * log_chances).sum()
        return loss, errors.ravel().astype(np.float32) @ flat + 2 * _PRIOR_STRENGTH * drift

    return minimize(loss_and_gradient, prior, jac=True, method="L-BFGS-B", tol=1e-5).x

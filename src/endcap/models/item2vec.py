"""Skip-gram with negative sampling over orders (Barkan and Koenigstein, 2016)."""

from typing import Self

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from endcap.arrays import Array, Floats, Indices
from endcap.data.change import DataChange
from endcap.data.dataset import Dataset
from endcap.data.long_arrays import counts_of
from endcap.data.queries import Eligible, Queries, TopK
from endcap.data.ragged import Ragged, Weighted
from endcap.kernels.sampled import skip_gram
from endcap.kernels.simd import aligned_zeros, width_of
from endcap.models.base import Evidence, State, Why
from endcap.models.factors import (
    FactorConfig,
    FactorCount,
    FactorIndex,
    FactorModel,
    random_factors,
    weighted_sums,
)
from endcap.models.features.new_items import place_new_items
from endcap.models.fold_in import folded_in
from endcap.models.sampled import descend, refuse_divergence
from endcap.models.vector_index import IVFIndex

_NOISE_POWER = 0.75
_ENOUGH_LINES = 2_000_000  # over all passes
_SAMPLED_LINES = 200_000


def _lines_are_sorted(orders: Ragged) -> bool:
    """Whatever they are sorted by, two products then never follow each other both ways."""
    orders = orders.between(0, int(np.searchsorted(orders.offsets[:-1], _SAMPLED_LINES)))
    within = np.diff(orders.rows) == 0
    first, second = orders.items[:-1][within].astype(np.int64), orders.items[1:][within].astype(np.int64)
    pair = np.unique(np.minimum(first, second) << 32 | np.maximum(first, second), return_inverse=True)[1]
    met, rising = np.bincount(pair), np.bincount(pair, first < second)
    return bool(np.count_nonzero((rising > 0) & (rising < met)) < 0.02 * np.count_nonzero(met > 1))


class Item2Vec(FactorModel, name="item2vec"):
    """Item embeddings from orders as sentences: alternatives by cosine, and what goes with a cart.

    A history is the weighted mean of its items' directions. A cart is its items' input vectors,
    scored against output vectors. The fit is lock-free: a seed fixes the model only on one thread.
    """

    class Config(FactorConfig):
        factors: FactorCount = 128
        iterations: PositiveInt | None = None  # if not set: 10, and up to 100 on little data
        window: PositiveInt = 5
        negatives: PositiveInt = 5
        learning_rate: PositiveFloat = 0.025
        subsample: NonNegativeFloat = 0.0  # word2vec's threshold for thinning common items; 0 for none
        # Lets any two lines of an order meet in a window. If not set: where the export has sorted the lines.
        shuffle: bool | None = None
        long_order: PositiveInt | None = 50  # beyond this many lines, each counts for less

    def obstacle(self, data: Dataset) -> str | None:
        if data.baskets[0].lengths.max(initial=0) < 2:
            return "no order or visit holds two different products. Use 'item-knn' or 'popular'."
        return None

    def _fit(self, data: Dataset) -> State:
        config, orders = self.config, data.baskets[0]
        random = np.random.default_rng(config.seed)
        alone = orders.items[orders.offsets[:-1][orders.lengths == 1]]
        counts = counts_of(orders.items, data.n_items) - counts_of(alone, data.n_items)
        rarity = config.subsample * counts.sum() / np.maximum(counts, 1)
        keep = np.minimum(np.sqrt(rarity) + rarity, 1) if config.subsample else np.ones(data.n_items)
        inputs = random_factors(counts > 0, config.factors, 2 / config.factors, random)
        outputs = aligned_zeros(data.n_items, config.factors)
        tables = keep.astype(np.float32), inputs, outputs
        shuffle = _lines_are_sorted(orders) if config.shuffle is None else config.shuffle
        shape = config.window, config.negatives, shuffle, config.long_order or data.n_items

        def step(rows: Indices, rate: float, seed: np.uint64, noise: Indices) -> None:
            skip_gram(
                rows,
                rate,
                seed,
                noise,
                orders.offsets,
                orders.items,
                *tables,
                *shape,
                width_of(config.factors),
            )

        iterations = config.iterations or int(np.clip(_ENOUGH_LINES // counts.sum(), 10, 100))
        descend(self.name, step, orders, 2, counts**_NOISE_POWER, iterations, config.learning_rate, random)
        refuse_divergence(self.name, inputs, outputs)
        place_new_items(data, [inputs, outputs], config.new_items)
        return self.state_from(inputs, outputs, counts)

    @staticmethod
    def state_from(inputs: Floats, outputs: Floats, counts: Array) -> State:
        """From the two tables of a skip-gram fit, which it takes over, and each item's number of lines."""
        # Negatives push every input one way. That part says nothing of the cart, so it joins the bias.
        centre = (counts / counts.sum()).astype(np.float32) @ inputs
        np.subtract(inputs, centre, out=inputs, where=inputs.any(axis=1, keepdims=True))
        lengths = np.sqrt(np.einsum("ij,ij->i", inputs, inputs))
        inputs /= np.maximum(lengths, 1e-30)[:, None]
        # A product is the log odds against the noise, so adding the noise's log share gives a likelihood.
        bias = outputs @ centre + _NOISE_POWER * np.log(np.maximum(counts, 1), dtype=np.float32)
        return {
            "item_factors": inputs,
            "input_lengths": lengths,
            "output_factors": outputs,
            "output_bias": bias,
        }

    def _prepare(self, data: Dataset) -> None:
        super()._prepare(data)
        state = self.state
        self._outputs = FactorIndex(
            state["output_factors"], state["output_bias"], IVFIndex.within(state, "output")
        )

    def searches(self, queries: Queries) -> dict[str, tuple[FactorIndex, Floats]]:
        return super().searches(queries) | {"output": (self._outputs, weighted_sums(*self._carts(queries)))}

    def updated(self, change: DataChange) -> Self:
        return self.unfitted().restore(folded_in(self.state, change, self.config.new_items), {}, change.data)

    def influences(self, queries: Queries) -> tuple[Weighted, Floats]:
        """Of the rows that have no cart. A sum ranks items as the mean does."""
        rows = queries.interests()
        if len(queries.cart.items):
            rows = rows.where(np.repeat(queries.cart.lengths == 0, rows.lengths))
        return rows, self.index.factors

    def _carts(self, queries: Queries) -> tuple[Weighted, Floats]:
        """Input vectors over the root of the cart's size: its items overlap in what they tell."""
        cart = queries.cart
        sizes = np.repeat(cart.lengths, cart.lengths)
        weights = self.state["input_lengths"][cart.items] / np.sqrt(sizes)
        return Weighted(cart.offsets, cart.items, weights.astype(np.float32)), self.index.factors

    def score(self, queries: Queries, candidates: Indices) -> Floats:
        with_cart = self._outputs.score(weighted_sums(*self._carts(queries)), candidates)
        return np.maximum(super().score(queries, candidates), with_cart)

    def _retrieve(self, queries: Queries, k: int, eligible: Eligible) -> TopK:
        top = super()._retrieve(queries, k, eligible)
        if not len(queries.cart.items):
            return top
        with_cart = self._outputs.best(weighted_sums(*self._carts(queries)), k, eligible)
        has_cart = queries.cart.lengths[:, None] > 0
        return TopK(*(np.where(has_cart, *pair) for pair in zip(with_cart, top, strict=True)))

    def explain(self, queries: Queries, candidates: Indices) -> Evidence:
        why, sources = super().explain(queries, candidates)
        in_cart = self._outputs.sources(*self._carts(queries), candidates)
        in_cart[in_cart == candidates] = -1
        why[in_cart >= 0] = Why.TOGETHER.value
        return Evidence(why, np.maximum(sources, in_cart))

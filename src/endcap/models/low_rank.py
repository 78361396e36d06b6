"""Models built on a truncated SVD: PureSVD (Cremonesi, Koren and Turrin, 2010) and a low-rank forecast."""

from dataclasses import replace
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from endcap.arrays import Floats
from endcap.data.change import Change
from endcap.data.dataset import Dataset
from endcap.data.histories import decay_rate
from endcap.data.queries import Queries
from endcap.data.ragged import Weighted
from endcap.models.base import Model, State
from endcap.models.factors import FactorConfig, FactorCount, FactorModel, damped, item_counts, weighted_sums
from endcap.models.features.new_items import place_new_items
from endcap.models.fold_in import folded_in
from endcap.models.linear_algebra import passed_through, truncated_svd
from endcap.models.sparse import row_sums

Exponent = Annotated[float, Field(ge=0, le=1)]
_GROWN = 1.05  # in events, since the last fit or update


class TruncatedSVD(FactorModel, name="truncated-svd"):
    """Projects a history onto the leading singular vectors of the people-by-items matrix.

    It keeps at most a third of the possible factors, since all of them would only give the history back.
    """

    class Config(FactorConfig):
        factors: FactorCount = 32
        iterations: PositiveInt = 4  # of subspace iteration
        long_history: PositiveInt | None = 50  # beyond this many items, each counts for less

    def _fit(self, data: Dataset) -> State:
        config = self.config
        rows = damped(data.interests(), config.long_history)
        seen = item_counts(rows.items, data.n_items) > 0
        factors = min(
            config.factors, max(min(np.count_nonzero(rows.lengths), np.count_nonzero(seen)) // 3, 1)
        )
        _, directions = truncated_svd(rows, data.n_items, int(factors), config.iterations, config.seed)
        items = directions * seen[:, None]
        place_new_items(data, [items], config.new_items)
        return {"item_factors": items}

    def updated(self, change: Change) -> Self:
        return self.unfitted().restore(folded_in(self.state, change, self.config.new_items), {}, change.data)

    def influences(self, queries: Queries) -> tuple[Weighted, Floats]:
        return damped(queries.interests(), self.config.long_history), self.index.factors


class Forecast(FactorModel, name="forecast"):
    """What people with a history like this one have chosen lately: tastes change slowly, and ranges fast.

    Histories are reduced to their leading singular directions, from which a ridge regression predicts each
    person's recent choices. With `by="order"` the rows are orders, weighted by age, which suits carts.
    """

    class Config(Model.Config):
        factors: FactorCount = 128
        by: Literal["person", "order"] = "person"
        half_life_days: PositiveFloat | None = None  # of histories; the shop's default if not set
        recent_days: PositiveFloat = 21.0  # the half-life of what is predicted
        regularization: PositiveFloat = 2.0  # in units of the weakest direction kept
        popularity_damping: Exponent = 0.25
        length_damping: Exponent = 0.7
        passes: PositiveInt = 2
        seed: NonNegativeInt = 0

    def _rows(self, data: Dataset) -> tuple[Weighted, Weighted]:
        """Inputs and targets, row for row."""
        if self.config.by == "person":
            known, recent = (
                data.interests(self.config.half_life_days),
                data.interests(self.config.recent_days),
            )
            return replace(known, weights=np.log1p(known.weights)), replace(
                recent, weights=np.log1p(recent.weights)
            )
        baskets, ages = data.baskets
        orders = Weighted(baskets.offsets, baskets.items, np.ones(len(baskets.items), np.float32))
        decay = np.exp(-np.minimum(decay_rate(self.config.recent_days) * ages, 30)).astype(np.float32)
        return orders, replace(orders, weights=decay.repeat(orders.lengths))

    def _scaled(self, data: Dataset) -> tuple[Weighted, Weighted, Floats]:
        """The regression's inputs and targets, and the scale of each item among the inputs."""
        config = self.config
        inputs, targets = self._rows(data)
        lengths = np.sqrt(row_sums(inputs, np.square(inputs.weights)))
        by_row = (np.maximum(lengths, 1) ** -config.length_damping * (inputs.lengths > 1)).repeat(
            inputs.lengths
        )
        if config.by == "order":  # a weighted regression: each side carries the root of an order's weight
            by_row *= np.sqrt(targets.weights)
            targets = inputs
        totals = np.bincount(inputs.items, np.square(inputs.weights * by_row), data.n_items)
        by_item = (
            (totals + 3 * totals.mean()) ** -config.popularity_damping if totals.any() else totals
        ).astype(np.float32)
        inputs = replace(inputs, weights=inputs.weights * by_row * by_item[inputs.items])
        return inputs, replace(targets, weights=targets.weights * by_row), by_item

    def _fit(self, data: Dataset) -> State:
        config = self.config
        inputs, targets, by_item = self._scaled(data)
        values, directions = truncated_svd(inputs, data.n_items, config.factors, config.passes, config.seed)
        if not values.any():
            return {"history_factors": directions, "item_factors": directions}
        strengths = np.square(values)
        outputs = passed_through(inputs, targets, directions)
        outputs /= strengths + np.float32(config.regularization) * strengths[-1]
        directions *= by_item[:, None]
        return {"history_factors": directions, "item_factors": outputs}

    def updated(self, change: Change) -> Self:
        """The directions stay, but for products that have grown; the regression is solved again."""
        inputs, targets, by_item = self._scaled(change.data)
        if not by_item.all() or not self.state["history_factors"].any():
            return self.refitted(change.data)
        directions = change.carried(self.state["history_factors"])
        directions /= by_item[:, None]
        image = passed_through(inputs, inputs, directions)
        strengths = np.einsum("ij,ij->j", directions, image).clip(1e-30)
        before, now = change.interest
        grown = np.flatnonzero((now > _GROWN * before) | (now < before))
        directions[grown] = image[grown] * (np.einsum("ij,ij->j", directions, directions) / strengths)
        outputs = passed_through(inputs, targets, directions)
        outputs /= strengths + np.float32(self.config.regularization) * strengths.min()
        directions *= by_item[:, None]
        return self.unfitted().restore(
            {"history_factors": directions, "item_factors": outputs}, {}, change.data
        )

    def influences(self, queries: Queries) -> tuple[Weighted, Floats]:
        known = queries.interests(self.config.half_life_days)
        return replace(known, weights=np.log1p(known.weights)), self.state["history_factors"]

    def vectors(self, queries: Queries) -> Floats:
        return weighted_sums(*self.influences(queries))

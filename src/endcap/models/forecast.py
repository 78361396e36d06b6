"""A low-rank ridge regression from whole histories to what their owners chose lately."""

from dataclasses import replace
from typing import Annotated, Literal

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from endcap.arrays import Floats
from endcap.data.dataset import Dataset
from endcap.data.histories import decay_rate
from endcap.data.queries import Queries
from endcap.data.ragged import Weighted
from endcap.models.algebra import leading_eigenvectors
from endcap.models.base import Model, State
from endcap.models.factors import FactorCount, FactorModel, in_blocks, weighted_sums
from endcap.models.neighbours import row_sums

Exponent = Annotated[float, Field(ge=0, le=1)]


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

    def _fit(self, data: Dataset) -> State:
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
        targets = replace(targets, weights=targets.weights * by_row)
        # Scaled so that no eigenvalue exceeds 1: none is larger than a row sum of the Gram matrix.
        bound = np.bincount(inputs.items, inputs.weights * row_sums(inputs).repeat(inputs.lengths)).max(
            initial=0
        )
        if not bound:
            return dict.fromkeys(("history_factors", "item_factors"), np.zeros((data.n_items, 1), np.float32))
        scale = np.float32(bound**-0.5)
        inputs = replace(inputs, weights=inputs.weights * scale)
        strengths, directions = leading_eigenvectors(
            inputs, inputs.transposed(data.n_items), config.factors, config.passes, config.seed
        )
        outputs = product(targets.transposed(data.n_items), product(inputs, directions))
        outputs *= scale / (strengths + np.float32(config.regularization) * strengths[-1])
        directions *= by_item[:, None]
        return {"history_factors": directions, "item_factors": outputs}

    def influences(self, queries: Queries) -> tuple[Weighted, Floats]:
        known = queries.interests(self.config.half_life_days)
        return replace(known, weights=np.log1p(known.weights)), self.state["history_factors"]

    def vectors(self, queries: Queries) -> Floats:
        return weighted_sums(*self.influences(queries))


def product(rows: Weighted, table: Floats) -> Floats:
    result = np.empty((len(rows), table.shape[1]), np.float32)

    def block(start: int, stop: int) -> None:
        result[start:stop] = weighted_sums(rows.between(start, stop), table)

    in_blocks(block, rows)
    return result

"""Models built on a truncated SVD: PureSVD (Cremonesi, Koren and Turrin, 2010) and a low-rank forecast."""

from dataclasses import dataclass, replace
from typing import Annotated, Literal, NamedTuple, Self

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from endcap.arrays import Array, Floats
from endcap.data.change import DataChange
from endcap.data.dataset import Dataset
from endcap.data.histories import decay_rate
from endcap.data.long_arrays import counts_of
from endcap.data.partitions import stacked_rows
from endcap.data.queries import Queries
from endcap.data.ragged import Weighted
from endcap.data.sums import Increment, Sums, lengthened, without
from endcap.models.base import Model, State
from endcap.models.factors import FactorConfig, FactorCount, FactorModel, damped, weighted_sums
from endcap.models.features.new_items import place_new_items
from endcap.models.fold_in import folded_in
from endcap.models.linear_algebra import passed_through, truncated_svd
from endcap.models.sparse import column_sums, row_sums

Exponent = Annotated[float, Field(ge=0, le=1)]
_GROWN = 1.05  # in events, since the last fit or update


@dataclass(frozen=True, eq=False)
class _Sides(Weighted):
    """The inputs of a regression."""

    targets: Floats  # of the same entries


class _Regression(NamedTuple):
    inputs: Weighted
    targets: Weighted  # row for row
    totals: Array  # of each item's squared inputs

    def among(self, items: Array) -> "_Regression":
        """With only these items, numbered from 0."""
        places = np.full(len(self.totals), -1, np.int32)
        places[items] = np.arange(len(items))
        sides = (replace(side, items=places[side.items]) for side in (self.inputs, self.targets))
        inputs, targets = (side.where(side.items >= 0) for side in sides)
        return _Regression(inputs, targets, self.totals[items])


class TruncatedSVD(FactorModel, name="truncated-svd"):
    """Projects a history onto the leading singular vectors of the people-by-items matrix.

    It keeps at most a third of the possible factors, since all of them would only give the history back.
    """

    fits_on_workers = True

    class Config(FactorConfig):
        factors: FactorCount = 32
        iterations: PositiveInt = 4  # of subspace iteration
        long_history: PositiveInt | None = 50  # beyond this many items, each counts for less

    def _fit(self, data: Dataset) -> State:
        config = self.config
        rows = damped(data.interests(), config.long_history)
        seen = counts_of(rows.items, data.n_items) > 0
        rank = min(int(np.count_nonzero(rows.lengths)), int(np.count_nonzero(seen)))
        factors = min(config.factors, max(rank // 3, 1))
        _, directions = truncated_svd(rows, data.n_items, factors, config.iterations, config.seed)
        items = directions * seen[:, None]
        place_new_items(data, [items], config.new_items)
        return {"item_factors": items}

    def updated(self, change: DataChange) -> Self:
        return self.unfitted().restore(folded_in(self.state, change, self.config.new_items), {}, change.data)

    def influences(self, queries: Queries) -> tuple[Weighted, Floats]:
        return damped(queries.interests(), self.config.long_history), self.index.factors


class Forecast(FactorModel, name="forecast"):
    """What people with a history like this one have chosen lately: tastes change slowly, and ranges fast.

    Histories are reduced to their leading singular directions, from which a ridge regression predicts each
    person's recent choices. With `by="order"` the rows are orders, weighted by age, which suits carts.
    """

    fits_on_workers = True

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

    def _weighted(self, data: Dataset) -> _Regression:
        sides = stacked_rows(self._sides, data)
        inputs, targets = (
            Weighted(sides.offsets, sides.items, each) for each in (sides.weights, sides.targets)
        )
        return _Regression(
            inputs, targets, column_sums(inputs, data.n_items, lambda run: np.square(run.weights))
        )

    def _sides(self, data: Dataset) -> _Sides:
        config = self.config
        inputs, targets = self._rows(data)
        lengths = np.sqrt(row_sums(inputs, np.square(inputs.weights)))
        by_row = (np.maximum(lengths, 1) ** -config.length_damping * (inputs.lengths > 1)).repeat(
            inputs.lengths
        )
        if config.by == "order":  # a weighted regression: each side carries the root of an order's weight
            by_row *= np.sqrt(targets.weights)
            targets = inputs
        return _Sides(inputs.offsets, inputs.items, inputs.weights * by_row, targets.weights * by_row)

    def _item_scales(self, totals: Array) -> Floats:
        scales = (totals + 3 * totals.mean()) ** -self.config.popularity_damping if totals.any() else totals
        return scales.astype(np.float32)

    def _scaled(self, data: Dataset) -> tuple[_Regression, Floats]:
        """The regression, and the scale that it gives each item among the inputs."""
        inputs, targets, totals = self._weighted(data)
        by_item = self._item_scales(totals)
        for run, _ in inputs.runs():
            run.weights[:] *= by_item[run.items]
        return _Regression(inputs, targets, totals), by_item

    def _solved(
        self, regression: _Regression, by_item: Floats, directions: Floats, strengths: Floats
    ) -> State:
        outputs = passed_through(regression.inputs, regression.targets, directions)
        outputs /= self._divisors(strengths)
        directions *= by_item[:, None]
        return {
            "history_factors": directions,
            "item_factors": outputs,
            "strengths": strengths,
            "totals": regression.totals.astype(np.float32),
        }

    def _divisors(self, strengths: Floats) -> Floats:
        return strengths + np.float32(self.config.regularization) * strengths.min()

    def _fit(self, data: Dataset) -> State:
        config = self.config
        regression, by_item = self._scaled(data)
        values, directions = truncated_svd(
            regression.inputs, data.n_items, config.factors, config.passes, config.seed
        )
        if not values.any():
            return {"history_factors": directions, "item_factors": directions}
        return self._solved(regression, by_item, directions, np.square(values))

    @property
    def is_incremental(self) -> bool:
        return "totals" in self.state

    def updated(self, change: DataChange) -> Self:
        """The directions stay, but for products that have grown; the regression is solved again."""
        data = change.data
        if data.increment and self.is_incremental:
            return self.unfitted().restore(self._corrected(data.increment), {}, data)
        regression, by_item = self._scaled(data)
        if not by_item.all() or not self.state["history_factors"].any():
            return self.refitted(data)
        directions = change.carried(self.state["history_factors"])
        directions /= by_item[:, None]
        image = passed_through(regression.inputs, regression.inputs, directions)
        strengths = np.einsum("ij,ij->j", directions, image).clip(1e-30)
        before, now = change.interest
        grown = np.flatnonzero((now > _GROWN * before) | (now < before))
        directions[grown] = image[grown] * (np.einsum("ij,ij->j", directions, directions) / strengths)
        return self.unfitted().restore(self._solved(regression, by_item, directions, strengths), {}, data)

    def _corrected(self, increment: Increment) -> State:
        """Both sets of vectors are sums over the regression's rows, so some people's rows can be replaced."""
        count, strengths = increment.new.n_items, self.state["strengths"]
        old, new = self._weighted(increment.old), self._weighted(increment.new)
        kept = {name: np.float32(share) for name, share in increment.ageing(self._masses).items()}
        before = lengthened(self.state["totals"], count)
        totals = (without(before, old.totals) * kept["inputs"] + new.totals).astype(np.float32)

        items = np.flatnonzero((old.totals > 0) | (new.totals > 0))
        old, new = old.among(items), new.among(items)
        factors = lengthened(self.state["history_factors"], count)
        own = factors[items]
        outputs = lengthened(self.state["item_factors"], count) * kept["targets"]
        outputs[items] -= passed_through(old.inputs, old.targets, own) * (
            kept["targets"] / self._divisors(strengths)
        )
        larger, smaller = (pick(totals[items], before[items]) for pick in (np.maximum, np.minimum))
        if len(moved := np.flatnonzero(larger > _GROWN * smaller)):
            then, now = (np.square(self._item_scales(each)[items[moved], None]) for each in (before, totals))
            taken, added = (
                passed_through(each.inputs, each.inputs, own)[moved] / strengths for each in (old, new)
            )
            own[moved] = ((own[moved] / then - taken) * kept["inputs"] + added) * now
            own[totals[items] == 0] = 0  # rounding would leave a trace of those who have gone
            factors = factors.copy()
            factors[items] = own
        outputs[items] += passed_through(new.inputs, new.targets, own) / self._divisors(strengths)
        outputs[items[totals[items] == 0]] = 0
        return {"history_factors": factors, "item_factors": outputs, "strengths": strengths, "totals": totals}

    def _masses(self, partition: Dataset) -> Sums:
        """How much each row adds to the two sets of vectors."""
        inputs, targets, _ = self._weighted(partition)
        return {"inputs": np.square(row_sums(inputs)), "targets": row_sums(inputs) * row_sums(targets)}

    def influences(self, queries: Queries) -> tuple[Weighted, Floats]:
        known = queries.interests(self.config.half_life_days)
        return replace(known, weights=np.log1p(known.weights)), self.state["history_factors"]

    def vectors(self, queries: Queries) -> Floats:
        return weighted_sums(*self.influences(queries))

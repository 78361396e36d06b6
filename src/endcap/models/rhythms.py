"""When a product is due again for a person: by their own rhythm, the product's, and the quantity bought."""

from typing import NamedTuple

import numpy as np

from endcap.arrays import Array, Floats, Indices
from endcap.data.dataset import Dataset
from endcap.data.histories import Histories
from endcap.data.queries import Queries
from endcap.data.sums import Sums, summed
from endcap.kernels.rhythms import RHYTHM_FEATURES, Purchases, own_rhythms, rhythm_sums
from endcap.models.base import State

_PRIOR_PURCHASES = 5  # a product with few is taken to be like the shop's average
_USUAL_CYCLE_DAYS = 30.0  # in a shop where nobody has bought anything twice
# Until the shop's own purchases say otherwise, twice the quantity lasts 2 ** 0.8 times as long.
_PRIOR_ELASTICITY, _ELASTICITY_WEIGHT = 0.8, 20.0


class Rhythm(NamedTuple):
    """(rows, products), NaN where the person has not bought the product. As `RHYTHM_FEATURES`."""

    days_since: Floats
    gap_days: Floats  # from their last purchase until it is due
    share_of_gap: Floats
    irregularity: Floats  # the variance of their log gaps
    stocked_up: Floats  # the last quantity over their usual one


class Rhythms:
    """Each product's usual gap and quantity, and how much longer a larger quantity lasts."""

    def __init__(self, state: State) -> None:
        self.state = state
        self._known = state["cycles"], state["usual_quantities"], float(state["elasticity"][0])

    def write(self, queries: Queries, items: Indices, out: Floats) -> None:
        """Write the fields of `Rhythm` to `out`, for those of `items` that each person has bought."""
        own_rhythms(_purchases(queries.history), queries.now, *self._known, items, out)

    def __call__(self, queries: Queries, items: Indices) -> Rhythm:
        """`items` is (rows, products). Padding, and products added since training, count as never bought."""
        out = np.full((len(RHYTHM_FEATURES), *items.shape), np.nan, np.float32)
        self.write(queries, items, out)
        return Rhythm(*out)


def rhythms_of(data: Dataset) -> Rhythms:
    """Return a dataset's rhythms, which are counted once, in one pass over its events."""
    sums = summed(count_rhythms, data)
    elasticity = (sums["covariance"] + _ELASTICITY_WEIGHT * _PRIOR_ELASTICITY) / (
        sums["variance"] + _ELASTICITY_WEIGHT
    )
    return Rhythms(
        {
            "cycles": _geometric_means(sums["log_gaps"], sums["gaps"], _USUAL_CYCLE_DAYS),
            "usual_quantities": _geometric_means(sums["log_quantities"], sums["purchases"], 1.0),
            "elasticity": elasticity.clip(0, 1),
        }
    )


def count_rhythms(partition: Dataset) -> Sums:
    sums = rhythm_sums(_purchases(partition.histories), partition.n_items)
    return {name: np.atleast_1d(each) for name, each in sums._asdict().items()}


def _purchases(events: Histories) -> Purchases:
    return Purchases(events.offsets, events.items, events.times, events.kinds, events.values, events.weights)


def _geometric_means(log_sums: Array, counts: Array, otherwise: float) -> Floats:
    usual = log_sums.sum() / counts.sum() if counts.any() else np.log(otherwise)
    return np.exp((log_sums + _PRIOR_PURCHASES * usual) / (counts + _PRIOR_PURCHASES)).astype(np.float32)

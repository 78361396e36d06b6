"""What a hit on each product is worth to the shop."""

from typing import Literal

import numpy as np

from endcap.arrays import Floats
from endcap.data.dataset import Dataset
from endcap.errors import ConfigError

Objective = Literal["purchases", "revenue", "margin", "engagement", "discovery"]
_BESTSELLERS = 200  # these count as about equally well known


def item_values(data: Dataset, objective: str) -> Floats:
    """Positive, and 1 for the middling product. Engagement changes which events are hits, and not their worth."""
    if objective in ("purchases", "engagement"):
        return np.ones(data.n_items, np.float32)
    if objective == "discovery":
        values = (1.0 + np.bincount(data.interests().items, minlength=data.n_items)) ** -0.5
    else:
        listed = data.catalogue.numbers("price")
        values = np.where(np.isnan(listed), data.prices, listed)
        if objective == "margin":
            values = values - data.catalogue.numbers("cost")
        if not (values > 0).any():
            needs = (
                "prices above costs: give a catalogue with `price` and `cost`"
                if objective == "margin"
                else "prices"
            )
            raise ConfigError(f"The objective {objective!r} needs {needs}. Add them, or choose 'purchases'.")
    middling = np.median(values[values > 0])
    return np.nan_to_num(values / middling, nan=1).clip(0.01, 100).astype(np.float32)


def sales_factors(sales: Floats) -> Floats:
    """1 for a bestseller, and less for any other product as it sells less."""
    least = np.sort(sales)[-_BESTSELLERS:].min(initial=np.inf)
    shares = sales / least if least > 0 else np.ones_like(sales)
    return (np.minimum(shares + 0.01, 1) ** 0.75).astype(np.float32)


def obscurity(sales: Floats) -> Floats:
    """The log of each product's rank by sales. Unlike sales themselves, it means the same in a shop of any size."""
    outsold_by = np.searchsorted(np.sort(-sales), -sales)
    return np.log1p(outsold_by / _BESTSELLERS).astype(np.float32)

"""The products that one person has bought, viewed or been mailed, as a condition reads them."""

from dataclasses import dataclass

import numpy as np

from endcap.arrays import Array, Indices


@dataclass(frozen=True, eq=False)
class Past:
    """Some of a person's events. A product may have several."""

    items: Indices
    days: Array  # since each

    def days_since(self, products: int) -> Array:
        """Return, for every product, the days since its latest event; infinite if it has none."""
        days = np.full(products, np.inf)
        np.minimum.at(days, self.items, self.days)
        return days


NO_PAST = Past(np.empty(0, np.int32), np.empty(0))  # one object, so that such requests share their masks

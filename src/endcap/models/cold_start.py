"""Lists for people who have not bought anything yet."""

from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field

from endcap.arrays import Floats
from endcap.data.dataset import Dataset
from endcap.data.events import PURCHASE, RATING
from endcap.data.queries import Queries
from endcap.models.base import Model, State
from endcap.models.hybrid import Blend, Part, pair_of
from endcap.models.registry import create


class ColdStart(Blend, name="cold-start"):
    """Until a first purchase, 70% what this visit suggests and 30% what people of the same group buy.

    From then on, and in a shop that knows no attributes of its customers, the visit's model answers alone.
    """

    class Config(Blend.Config):
        visit: Part = Field({"name": "item-knn"})
        demographic: Part = Field({"name": "demographic"})
        weight: Annotated[float, Field(ge=0, le=1)] = 0.7  # of the visit

    def _specs(self) -> dict[str, dict[str, Any]]:
        return {"visit": self.config.visit, "demographic": self.config.demographic}

    def obstacle(self, data: Dataset) -> str | None:
        return create(self.config.visit).obstacle(data)

    def _fit(self, data: Dataset) -> State:
        return self.around(create(self.config.visit).fit(data), data).state

    def around(self, visit: Model, data: Dataset) -> Self:
        """`fit`, with a model of the visit that is already fitted."""
        parts = {"visit": visit}
        if not (demographic := create(self.config.demographic)).obstacle(data):
            parts["demographic"] = demographic.fit(data)
        return self.restore({}, parts, data)

    def _shares(self, queries: Queries) -> Floats:
        history = queries.history
        committed = (history.kinds == PURCHASE) | (history.kinds == RATING)
        alone = (np.bincount(history.rows, committed, len(queries)) > 0) | ("demographic" not in self.parts)
        return pair_of(np.where(alone, np.float32(1), np.float32(self.config.weight)))

"""Models that rank the items the same way for everyone."""

import numpy as np

from endcap.arrays import Floats, Indices
from endcap.data.dataset import Dataset
from endcap.data.queries import Eligible, Queries, TopK
from endcap.kernels.rows import fill_in_order
from endcap.models.base import Model


class FixedOrder(Model):
    """`_fit` returns "scores", one an item, with -inf for no opinion."""

    def _prepare(self, data: Dataset) -> None:
        scores = np.asarray(self.state["scores"], np.float32)
        self._scores = np.append(scores, np.float32(-np.inf))  # the last answers for the padding, -1
        self.order = np.argsort(-scores, kind="stable")[: np.isfinite(scores).sum()].astype(np.int32)

    def score(self, queries: Queries, candidates: Indices) -> Floats:
        return self._scores[candidates]

    def fill(self, lists: Indices, eligible: Eligible) -> None:
        """Put the best eligible items that a list lacks into its empty slots."""
        fill_in_order(lists, self.order, eligible.allowed, eligible.excluded.offsets, eligible.excluded.items)

    def _retrieve(self, queries: Queries, k: int, eligible: Eligible) -> TopK:
        items = np.full((len(queries), k), -1, np.int32)
        self.fill(items, eligible)
        return TopK(items, self._scores[items])

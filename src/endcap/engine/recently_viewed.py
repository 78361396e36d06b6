"""The placement `recently_viewed`, which needs no model."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from endcap.arrays import Indices
from endcap.data.events import CLICK, VIEW
from endcap.data.queries import Eligible
from endcap.engine.pipeline import Pipeline, RankedLists, Rows
from endcap.merchandising.reranking.arranging import Ranking
from endcap.models.base import Evidence, Why

_MOST_VIEWS = 1000  # of the latest, which are looked through


class RecentlyViewed(Pipeline):
    """The products that a person has viewed or clicked, newest first, but for the one that is being looked at."""

    def score_of(self, lists: RankedLists, item: int) -> None:
        return None

    def evidence(self, lists: RankedLists) -> Evidence:
        return Evidence.of(Why.AGAIN, lists.items, lists.items)

    def source_events(self, lists: RankedLists, sources: Indices) -> Indices:
        return np.full(sources.shape, VIEW, np.int32)

    def _ranking(self, rows: Rows, depth: int, eligible: Eligible) -> Ranking:
        items = np.full((len(rows.queries), depth), -1, np.int32)
        for row in range(len(items)):
            left_out = set(eligible.excluded[row].tolist())
            if rows.requests:
                left_out.add(self.shelf.find(rows.requests[row].item))
            viewed = dict.fromkeys(islice(self._views(rows, row), _MOST_VIEWS))
            kept = [item for item in viewed if eligible.allowed[item] and item not in left_out][:depth]
            items[row, : len(kept)] = kept
        scores = np.where(items >= 0, 1 / np.arange(1, depth + 1, dtype=np.float32), np.float32(-np.inf))
        return Ranking(items, scores, items < 0)

    def _views(self, rows: Rows, row: int) -> Iterator[int]:
        """Yield the latest first. The request comes before the history, which lacks products added since training."""
        if rows.visits:
            visit = rows.visits[row]
            recorded = [event.item for event in visit.events if event.kind in ("view", "click")]
            yield from reversed(self.shelf.known([*recorded, *visit.viewed]))
        history = rows.queries.history.between(row, row + 1)
        yield from history.items[(history.kinds == VIEW) | (history.kinds == CLICK)][::-1].tolist()

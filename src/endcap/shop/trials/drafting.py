"""Two rankers as one model, for one request. The rules then act on the drafted ranking as on any other."""

import numpy as np

from endcap.arrays import Floats, Indices
from endcap.data.queries import Eligible, Queries, TopK
from endcap.experiments.interleaving import team_draft
from endcap.models.base import Evidence, Model


class Draft:
    """Has what a pipeline asks of a model."""

    def __init__(self, first: Model, second: Model, seed: str) -> None:
        self._models, self._seed = (first, second), seed
        self.teams: dict[int, int] = {}  # by product: 0, 1, or -1 where neither can take the credit

    def retrieve(self, queries: Queries, k: int, eligible: Eligible) -> TopK:
        tops = [model.retrieve(queries, k, eligible).items[0] for model in self._models]
        first, second = (top[top >= 0].tolist() for top in tops)
        if first and second:
            picked, teams = team_draft(first, second, k, self._seed)
            self.teams.update(zip(picked, teams, strict=True))
        else:  # no contest
            picked = first or second
            self.teams.update(dict.fromkeys(picked, -1))
        self._spare = int(not first)
        items = np.full((1, k), -1, np.int32)
        items[0, : len(picked)] = picked
        return TopK(items, _by_place(items))

    def explain(self, queries: Queries, candidates: Indices) -> Evidence:
        teams = np.array([[self.teams.get(item, -1) for item in candidates[0].tolist()]])
        second = np.where(teams < 0, self._spare, teams) == 1
        ours, theirs = (
            model.explain(queries, np.where(own, candidates, np.int32(-1)))
            for model, own in zip(self._models, (~second, second), strict=True)
        )
        return Evidence(
            np.where(second, theirs.why, ours.why), np.where(second, theirs.sources, ours.sources)
        )


def _by_place(items: Indices) -> Floats:
    """The rankers' own scores are on two scales, and boosts and diversity would favour the steeper."""
    return np.where(items >= 0, np.arange(1, items.shape[1] + 1) ** -0.5, -np.inf).astype(np.float32)

"""Two rankers as one model, for one request.

Boosts and diversity order each ranker's own list before the draft: after it, they would favour one team's
products. Pins, caps and quotas act on the drafted list, which is the one that has to obey them.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from endcap.arrays import Floats, Indices
from endcap.data.queries import Eligible, Queries, TopK
from endcap.engine.engine import Engine
from endcap.engine.indexing import lists_of
from endcap.engine.pipeline import Pipeline
from endcap.engine.requests import Request
from endcap.experiments.plans import ExperimentVariant
from endcap.experiments.stats.team_draft import NO_TEAM, team_draft
from endcap.experiments.variants import variant_engine
from endcap.merchandising.reranking.slots import STRENGTHS
from endcap.models.base import Evidence


def keeping_order(engine: Engine, placement: str) -> Pipeline:
    """The placement's pipeline without the stages that reorder a ranking."""
    settings = engine.settings
    plain = ExperimentVariant(
        diversity=settings.diversity_of(placement).model_copy(update={"dial": 0.0}),
        without_rules=tuple(rule.name for rule in settings.rules if rule.action in STRENGTHS),
    )
    return replace(variant_engine(engine, plain, [placement]).pipeline(placement), taste=None, visit=None)


class InterleavedModel:
    """Has what a pipeline asks of a model. Make and use it while the shelf is steady."""

    name = "interleaving"

    def __init__(self, engines: Iterable[Engine], request: Request, seed: str) -> None:
        pipelines = [engine.pipeline(request.chosen_placement) for engine in engines]
        first, second = (_ranked(pipeline, request) for pipeline in pipelines)
        self._models = [pipeline.model for pipeline in pipelines]
        self.reads_person = any(model.reads_person for model in self._models)
        self.n_items = self._models[0].n_items
        self._firsts = set(first)
        self.teams = dict(zip(*team_draft(first, second, len(first) + len(second), seed), strict=True))

    def retrieve(self, queries: Queries, k: int, eligible: Eligible) -> TopK:
        """The first ranker supplies what lies beyond both lists, for caps that bind and for the next page."""
        rest = self._models[0].retrieve(queries, k, eligible).items[0]
        rest = rest[rest >= 0].tolist()
        self._firsts.update(rest)
        drafted = [item for item in self.teams if item < self.n_items and eligible.allowed[item]]
        picked = list(dict.fromkeys([*drafted, *rest]))[:k]
        items = np.full((1, k), -1, np.int32)
        items[0, : len(picked)] = picked
        return TopK(items, _by_place(items))

    def score(self, queries: Queries, candidates: Indices) -> Floats:
        """For a listing: the drafted products in their order, and then the first ranker's."""
        scores = self._models[0].score(queries, candidates)
        drafted = {item: len(self.teams) - at for at, item in enumerate(self.teams)}
        leads = np.array([[drafted.get(item, 0) for item in candidates[0].tolist()]], np.float32)
        return np.where(leads > 0, scores.max(initial=0) + leads, scores)

    def explain(self, queries: Queries, candidates: Indices) -> Evidence:
        items = candidates[0].tolist()
        second = np.array(
            [[self.teams.get(item, NO_TEAM) == 1 or item not in self._firsts for item in items]]
        )
        ours, theirs = (
            model.explain(queries, np.where(own, candidates, np.int32(-1)))
            for model, own in zip(self._models, (~second, second), strict=True)
        )
        return Evidence(
            np.where(second, theirs.why, ours.why), np.where(second, theirs.sources, ours.sources)
        )


def _ranked(pipeline: Pipeline, request: Request) -> list[int]:
    """The products of a ranker's own list that it chose itself."""
    lists, known = lists_of(pipeline, (request,)), pipeline.shelf.data.n_items
    slots = zip(lists.items[0].tolist(), lists.origins(0), strict=False)
    return [item for item, (placed_by, _, _) in slots if placed_by == "model" and item < known]


def _by_place(items: Indices) -> Floats:
    return np.where(items >= 0, np.arange(1, items.shape[1] + 1) ** -0.5, -np.inf).astype(np.float32)

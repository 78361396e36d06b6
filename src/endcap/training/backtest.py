"""The one backtest: models fitted on a split's past, asked through the serving pipeline, scored on what it hid.

Training, tuning, `evaluate`, the audit, rule previews and the checks of a retraining all use it.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import TypeVar, cast

import numpy as np

from endcap import compute
from endcap.arrays import Array, Indices, Mask
from endcap.data.cases import Cases, cases
from endcap.data.dataset import Dataset
from endcap.data.queries import Queries
from endcap.data.splits import Split
from endcap.engine.engine import Engine
from endcap.engine.settings import EngineSettings
from endcap.metrics.accuracy import accuracy, hits
from endcap.models.base import Model
from endcap.models.fits import Fits
from endcap.models.popularity import Popular
from endcap.models.product_types import product_types
from endcap.ranking.objectives import item_values
from endcap.ranking.ranker import Ranker

AnyModel = TypeVar("AnyModel", bound=Model)

USUAL_K = 10
_QUERIES_PER_BLOCK = 256


class Backtest:
    """One split of a shop's data. Cases are drawn, and models fitted, once and when first needed.

    Args:
        data: The shop as it is today. Only the objective and the rules read it, never a model.
        objective: What counts as a hit, and what each is worth to `score`.
        max_cases: Of each placement, drawn at random; None for all.
        enough_answers: Fewer than `max_cases` do where they hold this many right answers between them.
    """

    def __init__(
        self,
        data: Dataset,
        split: Split,
        *,
        objective: str = "purchases",
        max_cases: int | None = None,
        enough_answers: int | None = None,
        seed: int = 0,
    ) -> None:
        self.split, self.train = split, split.train
        self.fits = Fits(split.train)
        self._data, self._max_cases, self._seed = data, max_cases, seed
        self._enough_answers = enough_answers
        self._any_interest = objective == "engagement"
        self._values = item_values(data, objective)
        self._cases: dict[tuple[str, bool], Cases] = {}
        self._refitted: dict[Model, Model] = {}

    def cases(self, kind: str, *, signed_in: bool = False) -> Cases:
        """Return the cases of one kind of placement. See `endcap.data.cases.cases`."""
        if (kind, signed_in) not in self._cases:
            self._cases[kind, signed_in] = cases(
                self.split,
                kind,
                limit=self._max_cases,
                answers=self._enough_answers,
                seed=self._seed,
                any_interest=self._any_interest,
                signed_in=signed_in,
                types=product_types(self.train).codes if kind == "similar" else None,
            )
        return self._cases[kind, signed_in]

    def refitted(self, model: AnyModel) -> AnyModel:
        """Return a copy of a trained model, fitted on the past. A ranker keeps what it learned."""
        if model not in self._refitted:
            if isinstance(model, Ranker):  # the rankers of all placements share one fit of their features
                features = self.refitted(model.store)
                self._refitted[model] = model.unfitted().over(model.state, features, self.train)
            else:
                self._refitted[model] = model.refitted(self.train)
        return cast("AnyModel", self._refitted[model])

    def engine(self, models: Mapping[str, Model], settings: EngineSettings | None = None) -> Engine:
        """Return an engine of models fitted on the past.

        A shop's `settings` bring today's catalogue with them, since the past has no stock for a rule to read.
        """
        data = self.train if settings is None else replace(self.train, catalogue=self._data.catalogue)
        return Engine(data, models, self.bestsellers, settings)

    def __getstate__(self) -> dict[str, object]:
        """A cluster's workers score only cases that are already drawn."""
        return vars(self) | dict.fromkeys(("fits", "_refitted", "_data"))

    @cached_property
    def bestsellers(self) -> Popular:
        return Popular().fit(self.train)

    def score(self, kind: str, model: Model, asked: Cases | None = None) -> Array:
        """Return each case's NDCG@10 for a model fitted on the past, with hits weighted by the objective."""
        asked = self.cases(kind) if asked is None else asked
        lists = lists_for(self.engine({kind: model}), kind, asked.queries, USUAL_K)
        gains = hits(lists, asked.truth) / np.log2(np.arange(2, USUAL_K + 2))
        mean_values = (gains * self._values[lists]).sum(axis=1) / np.maximum(gains.sum(axis=1), 1e-9)
        return accuracy(lists, asked.truth, USUAL_K)["ndcg"] * mean_values


def engine_of(data: Dataset, placement: str, model: Model, settings: EngineSettings | None = None) -> Engine:
    """Return an engine that answers one placement with a model already fitted on `data`."""
    return Engine(data, {placement: model}, Popular().fit(data), settings)


def lists_for(
    engine: Engine, placement: str, queries: Queries, k: int, allowed: Mask | None = None
) -> Indices:
    """Return the engine's lists as (queries, k), padded with -1. `allowed` replaces what is on sale."""
    blocks = compute.run(
        lambda rows: engine.rank(placement, queries.between(*rows), k, allowed=allowed).items,
        compute.even_blocks(len(queries), _QUERIES_PER_BLOCK),
    )
    return np.concatenate([np.empty((0, k), np.int32), *blocks])


def ndcg_of(engine: Engine, placement: str, asked: Cases, k: int = USUAL_K) -> Array:
    """Return each case's NDCG."""
    return accuracy(lists_for(engine, placement, asked.queries, k), asked.truth, k)["ndcg"]

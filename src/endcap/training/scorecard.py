"""The figures that `train` prints: each placement beside its obvious baselines, on days that chose nothing."""

from collections.abc import Iterable, Iterator
from math import isfinite

import numpy as np

from endcap import progress
from endcap.arrays import Array, Indices
from endcap.data.cases import Cases
from endcap.data.dataset import Dataset
from endcap.engine.engine import Engine
from endcap.engine.manifest import PlacementScore
from endcap.engine.summary import shown_name
from endcap.metrics.accuracy import hits
from endcap.metrics.intervals import Estimate, clustered, estimate
from endcap.models.base import Model
from endcap.training.backtest import Backtest, lists_for, ndcg_of

_FEWEST_CASES = 5
_TRENDING_SLOTS = 20
_BESTSELLERS = {"bestsellers": "popular"}
_BASELINES = {
    "home": _BESTSELLERS | {"buy-again": "buy-again"},
    "discover": _BESTSELLERS,
    "buy_again": {"buy-again": "buy-again"},
    "similar": {"category bestsellers": "popular-by-category"},
    "cart": _BESTSELLERS,
    "trending": _BESTSELLERS,
    "search": {"words alone": "search"},
}


def baselines_of(kind: str, data: Dataset) -> dict[str, str]:
    """Return the models that a kind of list has to beat, by the names under which they are printed."""
    if kind == "similar" and "category" not in data.catalogue:
        return _BESTSELLERS
    return _BASELINES[kind]


def scorecard(backtest: Backtest, models: dict[str, Model], kinds: Iterable[str]) -> list[PlacementScore]:
    """Score each kind of list that has enough cases. `models` were fitted on the backtest's past."""
    engine = backtest.engine(models)
    return [row for kind in kinds for row in _rows(backtest, engine, kind)]


def _rows(backtest: Backtest, engine: Engine, kind: str) -> Iterator[PlacementScore]:
    cases = backtest.cases(kind)
    if not len(cases):
        return
    progress.report(f"Backtesting {kind}")
    ours, people = _scores(engine, kind, cases)
    baselines = {
        label: _scores(backtest.engine({kind: backtest.fits(name)}), kind, cases)[0]
        for label, name in baselines_of(kind, backtest.train).items()
    }
    segments: dict[str | None, Array] = {None: np.ones(len(ours), np.bool_)}
    if kind == "home":
        segments = {None: ~cases.first_timers, "first-time customers": cases.first_timers}
    for who, among in segments.items():
        if among.sum() >= _FEWEST_CASES:
            yield PlacementScore(
                placement=kind,
                who=who,
                model=shown_name(engine.models[kind]),
                cases=int(among.sum()),
                metric=f"risers in the top {_TRENDING_SLOTS}" if kind == "trending" else "ndcg@10",
                score=_estimate(ours[among], people[among]),
                baselines={
                    label: _estimate(scores[among], people[among])
                    for label, scores in baselines.items()
                    if who is None or label in _BESTSELLERS
                },
            )


def _scores(engine: Engine, kind: str, cases: Cases) -> tuple[Array, Indices]:
    """Each case's score, and its person. Trending is one list, so its slots are the cases."""
    if kind != "trending":
        return ndcg_of(engine, kind, cases), cases.people
    rose = hits(lists_for(engine, kind, cases.queries, _TRENDING_SLOTS), cases.truth).ravel()
    return rose.astype(np.float64), np.full(len(rose), -1, np.int32)


def _estimate(scores: Array, people: Indices) -> Estimate:
    mean, low, high = estimate(clustered(scores, people))
    return Estimate(mean, max(low, 0.0), min(high, 1.0)) if isfinite(low) else Estimate(mean, 0.0, 1.0)

"""The figures that `train` prints: each placement beside its obvious baselines, on days that chose nothing."""

from math import isfinite
from typing import Any

import numpy as np

from endcap import progress
from endcap.arrays import Array
from endcap.data.cases import Cases
from endcap.engine.engine import Engine
from endcap.engine.summary import shown_name
from endcap.metrics.accuracy import hits
from endcap.metrics.intervals import clustered, estimate
from endcap.models.base import Model
from endcap.training.backtest import lists_for, ndcg_of
from endcap.training.trial import Trial

_FEWEST_CASES = 5
_BASELINES = {
    "home": {"bestsellers": "popular", "buy-again": "buy-again"},
    "discover": {"bestsellers": "popular"},
    "buy_again": {"buy-again": "buy-again"},
    "similar": {"category bestsellers": "popular-by-category"},
    "cart": {"bestsellers": "popular"},
    "trending": {"bestsellers": "popular"},
    "search": {"words alone": "search"},
}


def _marks(engine: Engine, kind: str, cases: Cases) -> Array:
    if kind == "trending":  # one list, so its slots are the cases
        return hits(lists_for(engine, kind, cases, 20), cases.truth).ravel().astype(np.float64)
    return ndcg_of(engine, kind, cases)


def _figures(marks: Array, people: Array | None) -> list[float]:
    mean, low, high = estimate(clustered(marks, people))
    return [mean, max(low, 0.0), min(high, 1.0)] if isfinite(low) else [mean, 0.0, 1.0]


def scorecard(trial: Trial, models: dict[str, Model], kinds: tuple[str, ...]) -> list[dict[str, Any]]:
    """`models` were fitted on the trial's past."""
    engine, rows = trial.engine(models), []
    for kind in kinds:
        cases = trial.cases(kind)
        if len(cases) < (1 if kind == "trending" else _FEWEST_CASES):
            continue
        progress.report(f"Backtesting {kind}")
        ours, baselines = _marks(engine, kind, cases), {}
        for label, name in _BASELINES[kind].items():
            if name == "popular-by-category" and "category" not in engine.data.catalogue:
                label, name = "bestsellers", "popular"
            baselines[label] = _marks(trial.engine({kind: trial.fits(name)}), kind, cases)
        groups: dict[str | None, Array] = {None: np.ones(len(ours), np.bool_)}
        if kind == "home":
            groups = {None: ~cases.first_timers, "first-time customers": cases.first_timers}
        for who, among in groups.items():
            if among.sum() >= _FEWEST_CASES:
                people = None if kind == "trending" else cases.queries.users[among]
                rows.append(
                    {
                        "placement": kind,
                        "who": who,
                        "model": shown_name(models[kind]),
                        "cases": int(among.sum()),
                        "metric": "risers in the top 20" if kind == "trending" else "ndcg@10",
                        "score": _figures(ours[among], people),
                        "baselines": {
                            label: _figures(marks[among], people)
                            for label, marks in baselines.items()
                            if not who or label == "bestsellers"
                        },
                    }
                )
    return rows

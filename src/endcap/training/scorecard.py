"""The figures that `train` prints: each placement beside its obvious baselines, and what to do about a weak one."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import isfinite

import numpy as np

from endcap import progress
from endcap.arrays import Array, Indices, Mask
from endcap.data.cases import Cases, has_logged_searches
from endcap.data.dataset import Dataset
from endcap.data.placements import POLICIES, Seeds
from endcap.engine.engine import Engine
from endcap.engine.manifest import PlacementScore, Verdict
from endcap.engine.summary import shown_name
from endcap.metrics.accuracy import accuracy, hits
from endcap.metrics.intervals import Estimate, clustered, difference, estimate
from endcap.models.base import Model
from endcap.models.product_types import product_types
from endcap.models.registry import ModelSpec
from endcap.training.backtest import USUAL_K, Backtest, lists_for

FIRST_TIME, SIGNED_IN = "first-time customers", "signed-in customers"

_FEWEST_CASES = 5  # for a row
_MOST_CASES, _MOST_SEARCHES = 2000, 500  # enough for a figure that chooses nothing by a hair
_TELLING_CASES = 200  # with fewer, a tie says more of the test than of the list
_TRENDING_SLOTS = 20
_BESTSELLERS: dict[str, ModelSpec] = {"bestsellers": "popular"}
_BASELINES: dict[str, dict[str, ModelSpec]] = {
    "home": _BESTSELLERS | {"buy-again": "buy-again"},
    "discover": _BESTSELLERS,
    "buy_again": {"buy-again": "buy-again"},
    "similar": {"type bestsellers": {"name": "popular-by-category", "attribute": "product_type"}},
    "cart": _BESTSELLERS,
    "trending": _BESTSELLERS,
    "search": {"words alone": {"name": "search", "sales": 0, "clicks": False}},
}
# Bestsellers are in every order, and `together` avoids them on purpose. Its rival is its own lists, shuffled.
_AGAINST_CHANCE = ("together",)


def baselines_of(kind: str, data: Dataset) -> dict[str, ModelSpec]:
    """Return the models that a kind of list has to beat, by the names under which they are printed."""
    if kind == "similar" and not len(product_types(data)):
        return _BESTSELLERS
    if kind == "similar" and "category" in data.catalogue:
        return {"category bestsellers": "popular-by-category", **_BASELINES[kind]}
    return _BASELINES.get(kind, {})


def verdict_on(ours: Array, theirs: Array, people: Indices) -> Verdict:
    """Say whether one's scores differ from the other's, on the same cases, by more than chance."""
    gap = difference(clustered(ours, people), clustered(theirs, people))
    return "better" if gap.low > 0 else "worse" if gap.high < 0 else "level"


def scorecard(backtest: Backtest, models: dict[str, Model], kind: str) -> list[PlacementScore]:
    """Score one kind of list, if it has enough cases. `models` were fitted on the backtest's past."""
    if kind not in _BASELINES and kind not in _AGAINST_CHANCE:
        return []
    progress.report(f"Backtesting {kind}")
    engine, cases = backtest.engine(models), backtest.cases(kind)
    sample = _thinned(cases, _MOST_SEARCHES if kind == "search" else _MOST_CASES)
    rows = list(_rows(backtest, engine, kind, sample))
    if sample is not cases and any(row.verdict == "worse" and row.who is None for row in rows):
        # `auto` judges a loss on every case, and what is printed must agree with what then serves.
        return list(_rows(backtest, engine, kind, cases))
    return rows


def _rows(backtest: Backtest, engine: Engine, kind: str, cases: Cases) -> Iterator[PlacementScore]:
    if not len(cases):
        return
    scores = _Scores.of(backtest, engine, kind, cases)
    if kind == "home":
        yield from scores.among(~cases.first_timers).row()
        yield from scores.among(cases.first_timers, baseline="bestsellers").row(FIRST_TIME)
    elif kind == "search" and not has_logged_searches(backtest.split):
        yield from (row.model_copy(update={"simulated": True}) for row in scores.row())
    else:
        yield from scores.row()
    if POLICIES[kind].seeds is Seeds.CART and len(signed_in := backtest.cases(kind, signed_in=True)):
        yield from _Scores.of(backtest, engine, kind, _thinned(signed_in, _MOST_CASES)).row(SIGNED_IN)


def _thinned(cases: Cases, most: int) -> Cases:
    return cases if len(cases) <= most else cases.take(np.linspace(0, len(cases) - 1, most))


@dataclass(frozen=True)
class _Scores:
    """One value a case, of a placement's model and of its baselines."""

    kind: str
    model: str
    data: Dataset
    people: Indices
    ours: Array
    baselines: dict[str, Array]

    @staticmethod
    def of(backtest: Backtest, engine: Engine, kind: str, cases: Cases) -> "_Scores":
        k = _TRENDING_SLOTS if kind == "trending" else USUAL_K
        ours = lists_for(engine, kind, cases.queries, k)
        theirs = {
            label: lists_for(backtest.engine({kind: backtest.fits(spec)}), kind, cases.queries, k)
            for label, spec in baselines_of(kind, backtest.train).items()
        }
        if kind in _AGAINST_CHANCE:
            theirs["chance"] = np.random.default_rng(0).permutation(ours)

        def scored(lists: Indices) -> Array:
            if kind == "trending":  # one list, so its slots are the cases
                return hits(lists, cases.truth).ravel().astype(np.float64)
            return accuracy(lists, cases.truth, k)["ndcg"]

        people = np.full(k, -1, np.int32) if kind == "trending" else cases.people
        baselines = {label: scored(lists) for label, lists in theirs.items()}
        return _Scores(kind, shown_name(engine.models[kind]), backtest.train, people, scored(ours), baselines)

    def among(self, rows: Mask, baseline: str | None = None) -> "_Scores":
        baselines = {label: each[rows] for label, each in self.baselines.items() if baseline in (None, label)}
        return _Scores(self.kind, self.model, self.data, self.people[rows], self.ours[rows], baselines)

    def row(self, who: str | None = None) -> Iterator[PlacementScore]:
        """Nothing, where the cases are too few."""
        if len(self.ours) < _FEWEST_CASES:
            return
        verdict = verdict_on(self.ours, max(self.baselines.values(), key=np.mean), self.people)
        yield PlacementScore(
            placement=self.kind,
            who=who,
            model=self.model,
            cases=len(self.ours),
            metric=f"risers in the top {_TRENDING_SLOTS}" if self.kind == "trending" else f"ndcg@{USUAL_K}",
            score=self._estimate(self.ours),
            baselines={label: self._estimate(scores) for label, scores in self.baselines.items()},
            verdict=verdict,
            advice=self._advice(verdict, who),
        )

    def _estimate(self, scores: Array) -> Estimate:
        mean, low, high = estimate(clustered(scores, self.people))
        return Estimate(mean, max(low, 0.0), min(high, 1.0)) if isfinite(low) else Estimate(mean, 0.0, 1.0)

    def _advice(self, verdict: Verdict, who: str | None) -> str | None:
        """The likeliest reason that a list is weak, and its remedy. None for a list that is as it should be."""
        policy, data = POLICIES[self.kind], self.data
        tie_is_expected = who == FIRST_TIME or policy.only_bought or policy.seeds is Seeds.QUERY
        if verdict == "better" or (verdict == "level" and tie_is_expected):
            return None
        if policy.seeds is Seeds.NOTHING:
            return "Few products rose in those days, or their rise gave no warning. A bestseller row may do as well."
        if who == FIRST_TIME:
            return "Nothing is known of them before their first view, so send visitors' views as events."
        if verdict == "level" and len(self.ours) < _TELLING_CASES:
            return f"{len(self.ours):,} cases are too few to tell. Train again once there is more history."
        if self.kind == "similar" and not data.has_views:
            return "The history has no product views to show what shoppers compare. Send them as events."
        if policy.is_about_products and self.kind != "similar" and not data.has_orders:
            return "The history has no order ids to show what is bought together. Add them to the export."
        if policy.predicts_next and not data.has_views:
            return "Past orders say little about the next ones here. Send views and carts as events."
        if policy.seeds is Seeds.QUERY:
            return (
                "Sales and tastes do not help to order the matches here. Lower the model's setting `sales`."
            )
        return "Most shoppers choose the same few products, which leaves little to gain."

"""Fits each model, puts it through each fold, and gathers what was found."""

import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from endcap import progress
from endcap.data.dataset import Dataset
from endcap.engine.engine import Engine
from endcap.evaluation.aggregation import Segments, groups
from endcap.evaluation.contenders import Contender
from endcap.evaluation.fairness.audit import Auditor
from endcap.evaluation.fold import Fold, FoldResult
from endcap.evaluation.results import BASELINE, Evaluation, ModelResult, SampleCase, SampleSlot
from endcap.models.base import Model
from endcap.training.backtest import USUAL_K


def summary_length(cuts: Sequence[int]) -> int:
    """Return the length of list that headline figures speak of."""
    return min(cuts, key=lambda cut: abs(cut - USUAL_K))


def compare(
    data: Dataset, folds: list[Fold], contenders: dict[str, Contender], auditor: Auditor | None, hidden: str
) -> Evaluation:
    """Fit and score every contender on every fold, and audit the best."""
    first = folds[0]
    k = summary_length(first.cuts)
    segments = Segments(np.concatenate([fold.history_lengths for fold in folds]))
    headline = f"ndcg@{k}"
    results: dict[str, ModelResult] = {}
    samples: dict[str, list[list[SampleSlot]]] = {}
    baseline: list[FoldResult] = []
    leader = None  # only its engine is kept, to be audited
    for name, contender in ({BASELINE: Contender(BASELINE, {})} | contenders).items():
        engine, outcomes, seconds = _fit_and_test(name, contender, folds, k)
        baseline = baseline or outcomes
        samples[name] = first.sample_lists(engine, k)
        results[name] = ModelResult(
            name,
            contender.about,
            contender.spec,
            groups(outcomes, baseline, segments),
            tail=np.mean([outcome.tail for outcome in outcomes], axis=0).tolist(),
            seconds=seconds,
            swept=contender.swept,
            **_insights(engine.pipeline(first.placement).model),
        )
        if leader is None or leader[0] == BASELINE or results[name][headline] > results[leader[0]][headline]:
            leader = name, engine, outcomes[0].scores["all"]
    kinds = segments.of(first.history_lengths[first.sampled]).tolist()
    found = Evaluation(
        models={name: results[name] for name in contenders},
        baseline=results[BASELINE],
        placement=first.placement,
        kind=first.kind,
        hidden=hidden,
        by_time=first.by_time,
        cuts=tuple(first.cuts),
        k=k,
        counts={"events": data.n_events, "customers": len(data.users), "products": data.n_items},
        people=int(np.count_nonzero(data.histories.lengths)),
        skipped_people=round(np.mean([fold.cases.skipped_people for fold in folds])),
        segments={name: text for name, text in segments.meanings.items() if name in results[BASELINE].groups},
        demand=np.mean([fold.demand for fold in folds], axis=0).tolist(),
        out_of_reach=float(np.mean([fold.out_of_reach for fold in folds])),
        alike_by=first.alike_by,
        samples=[
            SampleCase(kinds[at], first.given(row), {name: lists[at] for name, lists in samples.items()})
            for at, row in enumerate(first.sampled)
        ],
    )
    if auditor is None or leader is None:
        return found
    _, engine, scores = leader
    return replace(
        found, audit=auditor.examine(engine, first.placement, scores.people, scores.values[headline])
    )


def _fit_and_test(
    name: str, contender: Contender, folds: list[Fold], k: int
) -> tuple[Engine, list[FoldResult], float]:
    """The engine of the first fold, its result in each, and the seconds that a fit takes."""
    engines: list[Engine] = []
    outcomes, seconds = [], 0.0
    for at, fold in enumerate(folds):
        start = time.perf_counter()
        engine = fold.engine(contender.fit(fold.backtest, fold.kind))
        seconds += time.perf_counter() - start
        progress.report(f"Testing {name}" + (f", fold {at + 1} of {len(folds)}" if len(folds) > 1 else ""))
        outcomes.append(fold.result_of(engine, k))
        engines = engines or [engine]
    return engines[0], outcomes, seconds / len(folds)


def _insights(model: Model) -> dict[str, dict[str, float]]:
    """What a ranker says of itself, be it the model or one of its parts."""
    own = {name: getattr(model, name)() for name in ("importances", "source_recall") if hasattr(model, name)}
    return own or next(filter(None, map(_insights, model.parts.values())), {})

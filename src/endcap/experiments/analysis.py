"""The analysis of an A/B test, with the person as the unit. By default it is safe to look at every day."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from scipy.special import chdtrc

from endcap.arrays import Array
from endcap.experiments.errors import TooEarlyError
from endcap.experiments.settings import DEFAULTS, AnalysisSettings, Metric
from endcap.experiments.stats import sentences
from endcap.experiments.stats.cohort import Cohort, Shares
from endcap.experiments.stats.contrasts import Contrast, contrast, moments
from endcap.experiments.stats.novelty import novelty

Result = dict[str, Any]

_MISMATCH = 0.001  # strict, because the split too is looked at every day
_VERDICTS = {1: "better", 0: "undecided", -1: "worse"}


def analyze(
    people: pl.DataFrame,
    metric: Metric,
    *,
    days: pl.DataFrame | None = None,
    last_day: int | None = None,
    guardrails: Sequence[Metric] = (),
    others: Sequence[Metric] = (),
    split: Shares | Sequence[Shares] | None = None,
    settings: AnalysisSettings = DEFAULTS,
) -> Result:
    """The verdict on `metric`, and the figures behind it, as plain data.

    `people` has a row a person: `variant`, the metrics' columns and, if known, `stage` and `first_day` (of
    their first exposure) and columns named `before...` (what they did before it). `days` may hold the metrics'
    columns instead, by `person` (a row number) and `day`, which adds the history and the novelty correction.
    `split` gives each variant's planned share, or a list of those, one a stage; the default is equal shares.
    """
    cohort = Cohort(people, days, split, settings.control, last_day)
    metrics = [metric, *guardrails, *others]
    roles = ["goal", *["guardrail"] * len(guardrails), *["other"] * len(others)]
    _check_conversions(cohort, metric)
    measured = [moments(cohort.outcomes(each), cohort.starts, cohort.counts) for each in metrics]
    histories = _histories(cohort, metric, settings)
    comparisons = []
    for arm, name in enumerate(cohort.names[1:], 1):
        figures = [
            _figures(each, role, contrast(cells, arm, settings))
            for each, role, cells in zip(metrics, roles, measured, strict=True)
        ]
        lasting = novelty(cohort, metric, arm, settings) if cohort.follows(metric) else None
        verdict = _verdict(figures, lasting)
        comparisons.append(
            {"variant": name, "verdict": verdict, "metrics": figures}
            | {"history": histories[arm - 1], "novelty": lasting}
        )
    expected = cohort.planned * cohort.counts.sum(axis=1, keepdims=True)
    variants = [
        {"name": name, "people": int(count), "planned_share": float(share)}
        for name, count, share in zip(
            cohort.names, cohort.counts.sum(axis=0), expected.sum(axis=0) / people.height, strict=True
        )
    ]
    p_value = _sample_ratio(cohort.counts, expected)
    conclusion = (
        _withheld(comparisons, variants)
        if p_value < _MISMATCH
        else _conclusion(comparisons, metrics, settings)
    )
    return conclusion | {
        "metric": metric.name,
        "method": settings.method,
        "confidence": settings.confidence,
        "people": people.height,
        "sample_ratio": {"ok": p_value >= _MISMATCH, "p_value": p_value},
        "variants": variants,
        "comparisons": comparisons,
    }


def _check_conversions(cohort: Cohort, metric: Metric) -> None:
    top = cohort.outcomes(metric)[0]
    if not any(top[cell].any() for cell in cohort.cells()[:: len(cohort.names)]):
        where = f"in {cohort.names[0]!r}" if top.any() else "in any variant"
        raise TooEarlyError(
            f"There are no conversions {where}: {metric.words} is zero, so there is no lift to measure. "
            "Wait for some, or check that they are being recorded."
        )


def _figures(metric: Metric, role: str, found: Contrast) -> Result:
    verdict = _VERDICTS[found.direction if metric.higher_is_better else -found.direction]
    return {"name": metric.name, "role": role, **found._asdict(), "verdict": verdict}


def _histories(cohort: Cohort, metric: Metric, settings: AnalysisSettings) -> list[list[Result]]:
    """For each variant, the interval that the analysis would have given on each day."""
    histories: list[list[Result]] = [[] for _ in cohort.names[1:]]
    for day, outcomes, counts in cohort.looks(metric) if cohort.follows(metric) else ():
        cells = moments(outcomes, cohort.starts, counts)
        for arm, history in enumerate(histories, 1):
            found, people = contrast(cells, arm, settings), int(counts[:, [0, arm]].sum())
            history.append(
                {"day": day, "people": people, "lift": found.lift, "low": found.low, "high": found.high}
            )
    return histories


def _verdict(figures: list[Result], lasting: Result | None) -> str:
    if any(each["role"] == "guardrail" and each["verdict"] == "worse" for each in figures):
        return "worse"
    goal = figures[0]
    if lasting and lasting["fading"]:
        nearer_end = lasting["lasting"]["low" if (goal["difference"] or 0) > 0 else "high"]
        if nearer_end is None or nearer_end * (goal["difference"] or 0) <= 0:
            return "undecided"
    return goal["verdict"]


def _sample_ratio(counts: Array, expected: Array) -> float:
    """The chance of a split at least this far from the plan, each stage against its own."""
    planned = expected > 0
    if counts[~planned].any():
        return 0.0
    freedom = int(planned.sum()) - len(counts)
    return (
        float(chdtrc(freedom, np.sum((counts - expected)[planned] ** 2 / expected[planned])))
        if freedom
        else 1.0
    )


def _withheld(comparisons: list[Result], variants: list[Result]) -> Result:
    for comparison in comparisons:
        for judged in (comparison, *comparison["metrics"]):
            judged["verdict"] = "invalid"
    return {"verdict": "invalid", "sentence": sentences.mismatch(variants), "winner": None, "notes": []}


def _conclusion(comparisons: list[Result], metrics: list[Metric], settings: AnalysisSettings) -> Result:
    """That of the most promising variant: a test is lost only when every variant has lost."""
    sign = 1 if metrics[0].higher_is_better else -1
    rank = {verdict: place for place, verdict in _VERDICTS.items()}
    best = max(
        comparisons, key=lambda each: (rank[each["verdict"]], sign * (each["metrics"][0]["difference"] or 0))
    )
    notes = [sentences.outcome(each, metrics, settings.control) for each in comparisons if each is not best]
    notes += [
        f"{best['variant']} is worse than {settings.control} on {metric.words}."
        for metric, figures in zip(metrics, best["metrics"], strict=True)
        if figures["role"] == "other" and figures["verdict"] == "worse"
    ]
    return {
        "verdict": best["verdict"],
        "sentence": sentences.outcome(best, metrics, settings.control),
        "winner": best["variant"] if best["verdict"] == "better" else None,
        "notes": notes,
    }

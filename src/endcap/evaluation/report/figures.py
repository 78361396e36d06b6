"""Numbers as people read them. Whatever is undefined is a dash."""

from collections.abc import Callable
from math import isfinite
from typing import Any

from endcap.evaluation.labels import LABELS
from endcap.metrics.intervals import Estimate

UNDEFINED = "-"


def decimal(value: float, digits: int = 3) -> str:
    return f"{value:,.{digits}f}" if isfinite(value) else UNDEFINED


def percent(value: float) -> str:
    if 0 < value < 0.0005:
        return "<0.1%"
    return f"{value:.{1 if 0 < value < 0.0995 else 0}%}" if isfinite(value) else UNDEFINED


def change(value: float) -> str:
    if not isfinite(value):
        return UNDEFINED
    return f"{value:+,.0%}" if round(value * 100) else "0%"


def interval(estimate: Estimate, form: Callable[[float], str] = decimal) -> str:
    bounded = isfinite(estimate.low) and isfinite(estimate.high)
    return f"{form(estimate.low)} to {form(estimate.high)}" if bounded else UNDEFINED


def figure(value: float, metric: str) -> str:
    """In the form that suits the metric."""
    name = metric.partition("@")[0]
    if name == "coverage":
        return percent(value)
    return decimal(value, {"novelty": 1, "diversity": 2, "rmse": 4, "mae": 4}.get(name, 3))


def label(metric: str) -> str:
    name, at, k = metric.partition("@")
    return LABELS[name] + at + k


def verdict(change: Estimate) -> str:
    """Whether a lift or a difference is beyond chance."""
    return "better" if change.low > 0 else "worse" if change.high < 0 else "unclear"


FORMS: dict[str, Callable[[float], str]] = {
    "decimal": decimal,
    "money": lambda value: decimal(value, 2),
    "percent": percent,
    "change": change,
    "plain": lambda value: f"{value:,.10g}",
}
FILTERS: dict[str, Callable[..., Any]] = FORMS | {
    "form": lambda value, form: FORMS[form](value),
    "tick": lambda value, form: FORMS["plain" if form in ("decimal", "money") else form](value),
    "interval": lambda estimate, form="decimal": interval(estimate, FORMS[form]),
    "figure": figure,
    "label": label,
    "verdict": verdict,
}

"""Lift by days since a person's first exposure, and the part of it that lasts.

The log of the lift is fitted as lasting + novelty * exp(-days / decay), by generalised least squares,
because the same people come back on several days.
"""

from math import sqrt
from typing import Any, NamedTuple

import numpy as np

from endcap.arrays import Array
from endcap.experiments.settings import AnalysisSettings, Metric
from endcap.experiments.stats.cohort import Cohort
from endcap.experiments.stats.contrasts import finite

_BANDS = np.array([0, 1, 2, 3, 4, 5, 7, 9, 11, 14, 18, 22, 28, 42, 56, 91, 182, 3650])  # first days
_FEWEST_ACTIVE = 10  # people in a band, on each side
_FEWEST_BANDS = 6  # a week
_USUAL_DECAY = 3.0  # days; fixed beforehand, so that the test for fading is one test
_DECAYS = np.geomspace(0.5, 30, 25)


class _Curve(NamedTuple):
    bands: Array
    log_lift: Array
    covariance: Array


class _Fit(NamedTuple):
    lasting: float
    novelty: float
    lasting_variance: float
    novelty_variance: float
    misfit: float


def novelty(cohort: Cohort, metric: Metric, arm: int, settings: AnalysisSettings) -> dict[str, Any] | None:
    """None until there is a week of returning people."""
    curve = _curve(cohort, metric, arm)
    if curve is None:
        return None
    comparisons = len(cohort.names) - 1
    ends = np.minimum(_BANDS[curve.bands + 1], cohort.last_day - cohort.first_day.min() + 1)
    ages = [np.arange(first, end) for first, end in zip(_BANDS[curve.bands], ends, strict=True)]
    precision = np.linalg.pinv(curve.covariance, hermitian=True)

    def fitted(decay: float) -> _Fit:
        return _fit(curve.log_lift, precision, np.array([np.exp(-days / decay).mean() for days in ages]))

    usual = fitted(_USUAL_DECAY)
    changing = abs(usual.novelty) > settings.margin(usual.novelty_variance, comparisons) * sqrt(
        usual.novelty_variance
    )
    # A decay much slower than the test is long cannot be told from a lasting lift.
    fits = [fitted(decay) for decay in _DECAYS[ends[-1] / 3 >= _DECAYS]]
    best = min(fits, key=lambda fit: fit.misfit)
    overall = (precision @ curve.log_lift).sum() / precision.sum()
    lasting = best.lasting if changing else overall
    low, high = _profile(fits, best, settings.margin(best.lasting_variance, comparisons))
    # An early gain that turns into a larger loss is fading too, while the total still favours it.
    shrinking = abs(usual.lasting + usual.novelty) > abs(usual.lasting) or usual.novelty * overall > 0
    reaches = [settings.margin(each, comparisons) * sqrt(each) for each in np.diag(curve.covariance)]
    return {
        "fading": bool(changing and shrinking),
        "lasting": _lifts(lasting, min(low, lasting), max(high, lasting)),
        "by_day": [
            {"day": int(days[0]), "until": int(days[-1]), **_lifts(lift, lift - reach, lift + reach)}
            for days, lift, reach in zip(ages, curve.log_lift, reaches, strict=True)
        ],
    }


def _lifts(*logs: float) -> dict[str, float | None]:
    with np.errstate(over="ignore"):
        return dict(zip(("lift", "low", "high"), map(finite, np.expm1(logs)), strict=True))


def _fit(log_lift: Array, precision: Array, remaining: Array) -> _Fit:
    design = np.stack((np.ones(len(remaining)), remaining), axis=1)
    covariance = np.linalg.pinv(design.T @ precision @ design)
    terms = covariance @ design.T @ precision @ log_lift
    errors = log_lift - design @ terms
    return _Fit(terms[0], terms[1], covariance[0, 0], covariance[1, 1], float(errors @ precision @ errors))


def _profile(fits: list[_Fit], best: _Fit, margin: float) -> tuple[float, float]:
    """Every lasting lift that fits nearly as well as the best, at any speed of decay."""
    reaches = [
        (fit.lasting, sqrt(fit.lasting_variance * room))
        for fit in fits
        if (room := margin**2 - fit.misfit + best.misfit) >= 0
    ]
    return min(mid - reach for mid, reach in reaches), max(mid + reach for mid, reach in reaches)


def _curve(cohort: Cohort, metric: Metric, arm: int) -> _Curve | None:
    longest = cohort.last_day - cohort.first_day.min()
    width = min(int(np.searchsorted(_BANDS, longest, side="right")), len(_BANDS) - 1)
    if width < _FEWEST_BANDS:
        return None
    top = cohort.daily(metric.column)
    daily = (top > 0 if metric.once else top, cohort.daily(metric.per) if metric.per else None)
    cells, arms = cohort.cells(), len(cohort.names)
    stages = np.flatnonzero((cohort.counts[:, [0, arm]] > 1).all(axis=1))
    if not len(stages):
        return None
    sums = [_sums(cohort, cells[stage * arms + side], *daily, width) for stage in stages for side in (0, arm)]
    # Each is indexed by stage and side, then by band.
    watched, active, totals, scatter = (
        np.reshape(part, (len(stages), 2, *part[0].shape)) for part in zip(*sums, strict=True)
    )
    weights = watched.prod(axis=1, keepdims=True) / np.maximum(watched.sum(axis=1, keepdims=True), 1)
    scale = np.tile(weights / np.maximum(watched, 1), 2)
    levels = (scale * totals).sum(axis=0)
    enough = ((active * (weights > 0)).sum(axis=0) >= _FEWEST_ACTIVE).all(axis=0)
    bands = np.flatnonzero(enough & (levels.reshape(4, width) > 0).all(axis=0))
    if len(bands) < _FEWEST_BANDS:
        return None
    used = np.concatenate((bands, width + bands))
    levels, scale, scatter = levels[:, used], scale[..., used], scatter[..., used, :][..., used]
    top_less_bottom = np.hstack((np.eye(len(bands)), -np.eye(len(bands))))
    slopes = top_less_bottom * (scale / levels)[..., None, :]
    covariance = (slopes @ scatter @ slopes.swapaxes(-1, -2)).sum(axis=(0, 1))
    if not (np.diag(covariance) > 1e-18).all():
        return None
    return _Curve(bands, top_less_bottom @ np.log(levels[1] / levels[0]), covariance)


def _sums(cohort: Cohort, cell: slice, top: Array, bottom: Array | None, width: int) -> tuple[Array, ...]:
    """By band: days watched, people active, then numerators beside denominators, and their scatter."""
    ages = cohort.last_day + 1 - cohort.first_day[cell]
    watched = np.clip(ages[:, None] - _BANDS[:width], 0, np.diff(_BANDS)[:width]).astype(np.float64)
    rows = np.flatnonzero((cohort.person >= cell.start) & (cohort.person < cell.stop))
    person = cohort.person[rows]
    band = np.searchsorted(_BANDS[:width], cohort.day[rows] - cohort.first_day[person], side="right") - 1

    def by_band(values: Array) -> Array:
        places = (person - cell.start) * width + band
        return np.bincount(places, values[rows], watched.size).reshape(watched.shape)

    values = np.hstack((by_band(top), watched if bottom is None else by_band(bottom)))
    days, totals = watched.sum(axis=0), values.sum(axis=0)
    active = np.count_nonzero(values[:, :width], axis=0)
    values -= np.tile(watched, 2) * (totals / np.tile(np.maximum(days, 1), 2))
    return days, active, totals, values.T @ values

"""One variant against the control: CUPED, the delta method, stages as strata, and Fieller's interval."""

from math import inf, isfinite, sqrt
from typing import NamedTuple

import numpy as np

from endcap.arrays import Array
from endcap.experiments.settings import FEWEST_PEOPLE, AnalysisSettings

_PEOPLE_A_COVARIATE = 50


class Moments(NamedTuple):
    """Of a metric's numerator and denominator. The first two axes are the stage and the variant."""

    people: Array
    mean: Array
    scatter: Array  # sums of products about the mean


class Contrast(NamedTuple):
    """None is a value that does not exist, or an end that is not bounded."""

    control: float | None = None
    value: float | None = None
    lift: float | None = None
    low: float | None = None
    high: float | None = None
    difference: float | None = None
    difference_low: float | None = None
    difference_high: float | None = None

    @property
    def direction(self) -> int:
        """1 if the variant is surely higher, -1 if it is surely lower."""
        if self.difference_low is None or self.difference_high is None:
            return 0
        return (self.difference_low > 0) - (self.difference_high < 0)


def moments(outcomes: Array, starts: Array, counts: Array) -> Moments:
    """Of the first `counts` people of each cell, less what their behaviour before the test foretold."""
    width = len(outcomes)
    mean, scatter = np.zeros((counts.size, width)), np.zeros((counts.size, width, width))
    for cell, (start, count) in enumerate(zip(starts[:-1], counts.flat, strict=True)):
        if count:
            values = outcomes[:, start : start + count]
            mean[cell] = values.mean(axis=1)
            centred = values - mean[cell, :, None]
            scatter[cell] = centred @ centred.T
    mean, scatter = mean.reshape(*counts.shape, width), scatter.reshape(*counts.shape, width, width)
    if width == 2 or counts.sum() < _PEOPLE_A_COVARIATE * (width - 2):
        return Moments(counts, mean[..., :2], scatter[..., :2, :2])
    within = scatter.sum(axis=(0, 1))
    slopes = np.linalg.lstsq(within[2:, 2:], within[2:, :2], rcond=1e-12)[0]
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    usual = (shares[..., None] * mean[..., 2:]).sum(axis=1, keepdims=True)
    residual = np.vstack((np.eye(2), -slopes))
    return Moments(counts, mean[..., :2] - (mean[..., 2:] - usual) @ slopes, residual.T @ scatter @ residual)


def contrast(cells: Moments, arm: int, settings: AnalysisSettings) -> Contrast:
    """Both sides weigh the stages alike, so that a ramp cannot pass off a good week as a good variant."""
    comparisons = cells.people.shape[1] - 1
    shared = np.flatnonzero((cells.people[:, [0, arm]] > 1).all(axis=1))[:, None], [0, arm]
    count, mean, scatter = cells.people[shared], cells.mean[shared], cells.scatter[shared]
    precision = 1 / (1 / count).sum(axis=1)
    weights = precision / precision.sum()
    top, bottom = np.einsum("s,sac->ca", weights, mean)
    if not (bottom > 0).all():
        return Contrast()
    rates = top / bottom
    control, value = rates.tolist()
    lift = value / control - 1 if control > 0 else None
    point = Contrast(control, value, lift, difference=value - control)

    linear = np.stack((1 / bottom, -rates / bottom), axis=1)
    squares = np.maximum(np.einsum("ai,saij,aj->sa", linear, scatter, linear), 0)
    if_alike = (squares.sum(axis=1) + precision * (value - control) ** 2) / (count.sum(axis=1) - 1)
    spread = np.where(squares > 0, squares / (count - 1), if_alike[:, None])
    variances = weights**2 @ (spread / count)
    level = (abs(control) + abs(value)) / 2
    if count.sum(axis=0).min() < FEWEST_PEOPLE or not variances.sum() > 1e-24 * level**2 or not level:
        return point
    # A small variant that has missed the rare large orders looks both poorer and steadier than it is.
    variances *= max(1, weights**2 @ (if_alike / precision) / variances.sum())
    variance = float(variances.sum())
    margin = settings.margin(variance / level**2, comparisons)
    reach = margin * sqrt(variance)
    low, high = _fieller(control, value, *(margin**2 * variances).tolist()) if control > 0 else (-inf, inf)
    return point._replace(
        low=finite(low - 1),
        high=finite(high - 1),
        difference_low=value - control - reach,
        difference_high=value - control + reach,
    )


def finite(value: float) -> float | None:
    return float(value) if isfinite(value) else None


def _fieller(control: float, value: float, control_slack: float, value_slack: float) -> tuple[float, float]:
    """The ratios r for which value - r * control may be zero. A slack is a squared margin of error."""
    a, b, c = control**2 - control_slack, control * value, value**2 - value_slack
    root = sqrt(max(b * b - a * c, 0))
    if value < 0:
        return ((b - root) / a, (b + root) / a) if a > 0 else (-inf, inf)
    return c / (b + root) if c > 0 else 0, (b + root) / a if a > 0 else inf

"""How many people, and how many days, a test needs."""

from collections.abc import Sequence
from math import ceil, isfinite, sqrt
from statistics import NormalDist, fmean

from scipy.optimize import brentq

from endcap.errors import ConfigError
from endcap.experiments.assignment import normalised
from endcap.experiments.errors import TooEarlyError
from endcap.experiments.settings import DEFAULTS, FEWEST_PEOPLE, AnalysisSettings

_MOST_PEOPLE = 1e15


def sample_size(
    mean: float,
    lift: float,
    *,
    variance: float | None = None,
    shares: Sequence[float] = (0.5, 0.5),
    power: float = 0.8,
    settings: AnalysisSettings = DEFAULTS,
) -> int:
    """People in all, for `analyze` with these settings to find a relative `lift` with probability `power`.

    `mean` and `variance` are those of one person in the control, whose share comes first. With no variance,
    the metric is a rate: each person converts or does not.
    """
    control_share, *others = normalised(shares)
    _check(mean, lift, variance, power, [control_share, *others])
    share, lifted = min(others), mean * (1 + lift)
    # Where the metric is no rate, a lift is taken to be more orders, and not larger ones.
    before, after = (
        (mean * (1 - mean), lifted * (1 - lifted)) if variance is None else (variance, variance * (1 + lift))
    )
    pair, gap = control_share + share, abs(lifted - mean)
    true = before / control_share + after / share
    assumed = max(true, before / share + after / control_share + gap**2 / pair)  # as `contrast` does

    def surplus(people: float) -> float:
        margin = settings.margin(assumed / people / ((mean + lifted) / 2) ** 2, len(others))
        return gap * sqrt(people) - margin * sqrt(assumed) - NormalDist().inv_cdf(power) * sqrt(true)

    fewest = FEWEST_PEOPLE / min(control_share, share)
    if not surplus(_MOST_PEOPLE) > 0:
        raise ConfigError(f"No shop has the traffic to find a lift of {lift:g}. Plan for a larger one.")
    return ceil(fewest if surplus(fewest) > 0 else brentq(surplus, fewest, _MOST_PEOPLE, maxiter=500))


def days_needed(people: int, arrivals: Sequence[float], traffic: float = 1.0) -> int:
    """`arrivals` are the people first seen on each day of a recent period, counting from its start.

    They fall off as regulars come back. Past the period, they go on as in its last week.
    """
    if not 0 < traffic <= 1:
        raise ConfigError(f"The traffic cannot be {traffic:g}. Give a share above 0 and at most 1.")
    if not sum(arrivals):
        raise TooEarlyError("There is no traffic to plan from yet. Serve some lists first.")
    lacking = people / traffic
    for day, arrived in enumerate(arrivals, 1):
        lacking -= arrived
        if lacking <= 0:
            return day
    return len(arrivals) + ceil(lacking / (fmean(arrivals[-7:]) or fmean(arrivals)))


def _check(mean: float, lift: float, variance: float | None, power: float, shares: list[float]) -> None:
    if len(shares) < 2 or not all(shares):
        raise ConfigError("A test needs a control and another variant, each with a share of the traffic.")
    if not 0.5 <= power < 1:
        raise ConfigError(f"The power cannot be {power:g}. Give a chance from 0.5 to below 1, such as 0.8.")
    if not -1 < lift < 1000 or not lift:
        raise ConfigError(f"The lift cannot be {lift:g}. Give a relative change, such as 0.05 for 5%.")
    if mean == 0 or variance == 0:
        raise TooEarlyError("There are no conversions to plan from, or all people are alike. Wait for more.")
    if not 0 < mean < 1e30 or (variance is not None and not (isfinite(variance) and variance > 0)):
        raise ConfigError("The baseline and its variance must be numbers above zero.")
    if variance is None and max(mean, mean * (1 + lift)) >= 1:
        raise ConfigError(f"A rate of {mean:g} with a lift of {lift:g} reaches 100%. Give 3% as 0.03.")

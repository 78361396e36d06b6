"""The people and days that a new A/B test would need, from the shop's own traffic."""

from typing import Annotated

import numpy as np
import polars as pl
from pydantic import Field

from endcap.data.events import DAY
from endcap.experiments.errors import TooEarlyError
from endcap.experiments.participants import participants_of
from endcap.experiments.planning import days_needed, sample_size
from endcap.experiments.plans import Share, metric_named
from endcap.experiments.reporting.journal import Journal
from endcap.experiments.results import Result, result_of
from endcap.experiments.settings import Metric
from endcap.options import Options

_PLANNING_DAYS = 28


class Sizing(Options):
    placement: str = "home"
    metric: str = "conversion"
    lift: float = 0.1
    variants: Annotated[int, Field(ge=2, le=10)] = 2
    traffic: Share = 1.0
    power: float = 0.8


def _baseline(people: pl.DataFrame, metric: Metric) -> tuple[float, float | None]:
    """The metric's mean, and its variance a person; None for a rate, whose mean gives it."""
    values = people[metric.column].to_numpy()
    if metric.once:
        return float((values > 0).mean()), None
    per = people[metric.per].to_numpy() if metric.per else np.ones(len(values))
    mean = float(values.sum() / per.sum()) if per.any() else 0.0
    return mean, float(np.var(values - mean * per) / per.mean() ** 2) if mean else 0.0  # the delta method


def size(journal: Journal, placements: list[str], asked: Sizing) -> Result:
    """From the people who met these placements lately, as if a test had begun then."""
    metric, lift, variants, power = metric_named(asked.metric), asked.lift, asked.variants, asked.power
    recent = pl.col("time") > journal.until - _PLANNING_DAYS * DAY
    lists = journal.lists(recent & pl.col("placement").is_in(placements), "variant", "id").drop_nulls(
        "person"
    )
    if lists.is_empty():
        raise TooEarlyError(
            f"For {', '.join(placements)}, no shopper with an id has been shown a list in the last {_PLANNING_DAYS} "
            "days, so there is no traffic to plan from. Try again once the lists have been live for a few days."
        )
    start = lists["time"][0]
    cohort = participants_of(journal, lists, [start])
    people, span = cohort.totals(), (journal.until - start) / DAY
    arrivals = np.bincount(people["first_day"].to_numpy(), minlength=int(span))[: int(span)].tolist()
    arrivals = arrivals or [people.height / max(span, 1 / 24)]  # under a day: at the same pace
    # A short test sees less of each person, so each length is planned from what people had done by then.
    for length in range(1, len(arrivals) + 1):
        mean, variance = _baseline(cohort.totals(length) if length < len(arrivals) else people, metric)
        if length == len(arrivals) or (mean and not (metric.once and max(mean, mean * (1 + lift)) >= 1)):
            needed = sample_size(mean, lift, variance=variance, shares=[1] * variants, power=power)
            if (days := max(days_needed(needed, arrivals, asked.traffic), length)) == length:
                break
    sentence = (
        f"It takes {needed:,} people, about {days:,} day{'s' * (days != 1)} of this shop's traffic, to find a change "
        f"of {lift:+.1%} in {metric.words} (now {mean:{metric.form}}) with a chance of {power:.0%}."
    )
    return {
        "people": needed,
        "per_variant": -(-needed // variants),
        "days": days,
        "baseline": mean,
        "people_per_day": float(np.mean(arrivals)),
        "simulated": cohort.simulated,
        "sentence": result_of(sentence, cohort.simulated)["sentence"],
    }

"""A test's result in one plain sentence."""

from typing import Any

from endcap.experiments.settings import FEWEST_PEOPLE, Metric

Result = dict[str, Any]


def percent(lift: float) -> str:
    return f"{lift:+.1%}"


def lift_range(figures: Result) -> str:
    low, high = figures["low"], figures["high"]
    if low is None or (high is None and low <= -1):
        return "not yet bounded"
    return f"at least {percent(low)}" if high is None else f"between {percent(low)} and {percent(high)}"


def _change(figures: Result, metric: Metric) -> str:
    verb = "raises" if figures["difference"] > 0 else "lowers"
    if figures["lift"] is None:
        return f"{verb} {metric.words} from {figures['control']:.3g} to {figures['value']:.3g}"
    return f"{verb} {metric.words} by {abs(figures['lift']):.1%} ({lift_range(figures)})"


def mismatch(variants: list[Result]) -> str:
    everyone = sum(variant["people"] for variant in variants)
    off = max(variants, key=lambda variant: abs(variant["people"] / everyone - variant["planned_share"]))
    return (
        f"No verdict: people were not split as planned ({off['name']} has {off['people'] / everyone:.1%} of "
        f"them against a planned {off['planned_share']:.1%}), so check the assignment, the logging and the split."
    )


def outcome(comparison: Result, metrics: list[Metric], control: str) -> str:
    """`metrics` are in the order of the comparison's own, the goal first."""
    name, goal, novelty = comparison["variant"], comparison["metrics"][0], comparison["novelty"]
    for figures, metric in zip(comparison["metrics"], metrics, strict=True):
        if figures["role"] == "guardrail" and figures["verdict"] == "worse":
            return f"{name} is worse than {control}: it {_change(figures, metric)}, which breaks a guardrail."
    if goal["difference_low"] is None:
        return (
            f"It is too early to tell {name} from {control}: each needs at least {FEWEST_PEOPLE} people, "
            f"who do not all have the same {metrics[0].words}."
        )
    fading = novelty is not None and novelty["fading"]
    lasts = (
        f", but the effect is fading, and what lasts is {lift_range(novelty['lasting'])}" if fading else ""
    )
    if goal["verdict"] == "undecided":
        return (
            f"There is no clear difference between {name} and {control} yet: "
            f"the change in {metrics[0].words} is {lift_range(goal)}{lasts}."
        )
    if comparison["verdict"] == "undecided":
        return f"So far {name} {_change(goal, metrics[0])}{lasts}."
    return f"{name} is {comparison['verdict']} than {control}: it {_change(goal, metrics[0])}{lasts}."

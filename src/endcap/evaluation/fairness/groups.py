"""Customers grouped by one attribute, and the gaps between what the groups are shown."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import exp, log
from typing import NamedTuple

import numpy as np
import polars as pl

from endcap.arrays import Array, Indices
from endcap.data.dataset import Dataset
from endcap.errors import ConfigError, did_you_mean
from endcap.evaluation.fairness.results import Breakdown, CustomerGroup, Finding
from endcap.metrics.disparity import standing_out
from endcap.metrics.intervals import Estimate, estimate
from endcap.models.demographic import attributes_of, groupings_of

FOUR_FIFTHS = 0.8
_FALSE_ALARMS = 0.01  # for a whole audit
_MOST_UNASKED = 4


def _a_fifth_apart(and_at_least: float) -> Callable[[float, float], bool]:
    return lambda a, b: min(a, b) < FOUR_FIFTHS * max(a, b) and abs(a - b) >= and_at_least


_MATTERS = {
    "accuracy": _a_fifth_apart(0.0),
    "price": lambda a, b: abs(a - b) > log(1.1),
    "discount": _a_fifth_apart(0.02),
    "diversity": _a_fifth_apart(0.02),
}
_SENTENCES = {
    "accuracy": "get {} accurate lists than others (NDCG {:.3f} against {:.3f})",
    "price": "are shown {} expensive products than others (typically {:,.2f} against {:,.2f})",
    "discount": "are shown discounts {} often than others ({:.0%} of a list against {:.0%})",
    "diversity": "get {} varied lists than others (diversity {:.2f} against {:.2f})",
}


class Measure(NamedTuple):
    """One value a customer, or NaN. Prices are logarithms, so that a few expensive products do not swamp the rest."""

    shown: Array
    chosen: Array | None = None  # the same, of the customer's own strongest interests


@dataclass(frozen=True)
class Segmentation:
    attribute: str
    names: list[str]
    codes: Array  # of each customer; -1 where blank


def partitions(data: Dataset, by: Sequence[str], people: Indices) -> list[Segmentation]:
    """By each attribute named; by default, by the first few that are neither protected nor identifying."""
    known = attributes_of(data)[people]
    asked = by or [each.column for each in groupings_of(known, None, 2)][:_MOST_UNASKED]
    return [_partition(name, _values(known, name)) for name in dict.fromkeys(asked)]


def _values(known: pl.DataFrame, name: str) -> pl.Series:
    """`postcode:3` is the first three characters of `postcode`."""
    columns = {column.casefold(): column for column in known.columns}
    if name.casefold() in columns:
        return known[columns[name.casefold()]]
    column, _, length = name.casefold().rpartition(":")
    if column in columns and length.isdecimal() and len(length) < 4:
        return known[columns[column]].str.strip_chars().str.head(int(length)) + "…"
    others = [column for column in known.columns if column != "user_id"]
    hint = did_you_mean(name, others) or (
        f" They have: {', '.join(others)}." if others else " Give a customer list with --users."
    )
    raise ConfigError(f"Customers have no attribute {name!r}.{hint}")


def _partition(attribute: str, values: pl.Series) -> Segmentation:
    groupings = groupings_of(values.to_frame(), (values.name,), 1)
    if not groupings:
        return Segmentation(attribute, [], np.full(len(values), -1))
    grouping = groupings[0]
    labels = grouping.labels(values)
    if edges := [f"{edge:,.6g}" for edge in grouping.edges]:
        names = [
            f"under {edges[0]}",
            *(f"{a} to under {b}" for a, b in pairwise(edges)),
            f"{edges[-1]} and over",
        ]
        return Segmentation(attribute, names, labels.cast(pl.Int32).fill_null(-1).to_numpy())
    spelt = dict(zip(labels, values.str.strip_chars(), strict=True))
    order = sorted(grouping.groups, key=_numbers_by_value)
    places = {label: at for at, label in enumerate(order)}
    codes = labels.replace_strict(places, default=-1, return_dtype=pl.Int32).fill_null(-1)
    return Segmentation(attribute, [spelt[label] for label in order], codes.to_numpy())


def _numbers_by_value(label: str) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), label)


def compare(
    parts: Sequence[Segmentation], measures: dict[str, Measure], min_group: int
) -> tuple[list[Breakdown], list[Finding]]:
    breakdowns = [_breakdown(part, measures, min_group) for part in parts]
    tests = sum(len(group.measures) for each in breakdowns for group in each.groups)
    findings = [
        finding
        for part in parts
        for name, measure in measures.items()
        for finding in _findings(part, name, measure, min_group, _FALSE_ALARMS / max(tests, 1))
    ]
    return breakdowns, sorted(findings, key=lambda each: bool(each.mirrors_history))


def _large_groups(codes: Array, values: Array, min_group: int) -> Array:
    """The codes, with -1 for whoever has no value, or is one of too few that have."""
    codes = np.where(np.isnan(values), -1, codes)
    return np.where(np.bincount(codes + 1)[codes + 1] >= min_group, codes, -1)


def _breakdown(part: Segmentation, measures: dict[str, Measure], min_group: int) -> Breakdown:
    sizes = np.bincount(part.codes[part.codes >= 0], minlength=len(part.names))
    groups = {
        at: CustomerGroup(part.names[at], int(sizes[at]), {})
        for at in np.flatnonzero(sizes >= min_group).tolist()
    }
    for name, measure in measures.items():
        codes = _large_groups(part.codes, measure.shown, min_group)
        for at in np.unique(codes[codes >= 0]).tolist():
            figures = estimate(measure.shown[codes == at])
            groups[at].measures[name] = Estimate(*(_natural(name, value) for value in figures))
    small = sizes[(sizes > 0) & (sizes < min_group)]
    return Breakdown(part.attribute, list(groups.values()), len(small), int(small.sum()))


def _natural(measure: str, value: float) -> float:
    return exp(value) if measure == "price" else min(max(value, 0.0), 1.0)


def _findings(
    part: Segmentation, name: str, measure: Measure, min_group: int, level: float
) -> Iterator[Finding]:
    codes = _large_groups(part.codes, measure.shown, min_group)
    for at, others in standing_out(measure.shown, codes, _MATTERS[name], level):
        ours, theirs = float(measure.shown[codes == at].mean()), float(measure.shown[others].mean())
        mirrors = None
        if measure.chosen is not None:
            own_gap = estimate(measure.chosen[codes == at]).mean - estimate(measure.chosen[others]).mean
            mirrors = None if np.isnan(own_gap) else own_gap / (ours - theirs) >= 0.5
        value, rest = _natural(name, ours), _natural(name, theirs)
        if mirrors and not _a_fifth_apart(0.0)(value, rest):
            continue  # tastes differ, and lists should follow them
        gap = _SENTENCES[name].format("more" if ours > theirs else "less", value, rest)
        cause = {
            True: " Their own choices differ in the same way.",
            False: " Their own choices do not account for this: check the rules and the attributes in use.",
            None: "",
        }[mirrors]
        text = f"Customers whose {part.attribute} is {part.names[at]} {gap}.{cause}"
        yield Finding(part.attribute, part.names[at], name, value, rest, mirrors, text)

"""An audit in sentences and tables of text."""

from __future__ import annotations

from typing import TYPE_CHECKING

from endcap.display import Table
from endcap.evaluation.labels import MEASURES
from endcap.evaluation.report.figures import FORMS, UNDEFINED, decimal, interval, percent

if TYPE_CHECKING:
    from endcap.evaluation.fairness.results import Audit, Breakdown

MEASURE_FORMS = {"accuracy": "decimal", "price": "money", "discount": "percent", "diversity": "decimal"}


def verdict(audit: Audit) -> str:
    compared = [each.attribute for each in audit.breakdowns if len(each.groups) > 1]
    if not compared:
        return "No groups could be compared"
    count = len(audit.findings)
    if not count:
        return f"No group stands out by {', '.join(compared)}"
    return (
        "1 gap between groups deserves a look"
        if count == 1
        else f"{count} gaps between groups deserve a look"
    )


def breadth(audit: Audit) -> str:
    if not (found := audit.breadth):
        return "Too few customers have a history to say whether lists are narrower."
    how = (
        "clearly narrower"
        if found.narrower
        else "a little narrower"
        if found.difference.high < 0
        else "no narrower"
    )
    return (
        f"Lists are {how} than customers' own histories: diversity by {found.alike_by} is "
        f"{found.lists.mean:.2f} against {found.histories.mean:.2f}."
    )


def suppressed(breakdown: Breakdown, min_group: int) -> str:
    count = breakdown.suppressed_groups
    groups = "1 group" if count == 1 else f"{count:,} groups"
    return f"Not shown: {groups} of under {min_group} customers." if count else ""


def conclusions(audit: Audit) -> list[str]:
    return [
        f"{verdict(audit)}.",
        *(f"* {each.text}" for each in audit.findings),
        breadth(audit),
        *audit.notes,
    ]


def audit_tables(audit: Audit) -> list[Table]:
    rows = [
        [name, decimal(each.gini, 2), percent(each.top_tenth), percent(each.coverage)]
        for name, each in (("Places in lists", audit.exposure), ("Customers' own interests", audit.demand))
    ]
    spread = Table(
        "Concentration over the catalogue", ["", "Gini", "Top tenth of products", "Coverage"], rows
    )
    return [*(_groups(audit, each) for each in audit.breakdowns if each.groups), spread]


def _groups(audit: Audit, breakdown: Breakdown) -> Table:
    flagged = {(each.group, each.measure) for each in audit.findings if each.attribute == breakdown.attribute}
    rows = []
    for group in breakdown.groups:
        cells = []
        for name in breakdown.measures:
            form = FORMS[MEASURE_FORMS[name]]
            found, mark = group.measures.get(name), " *" * ((group.name, name) in flagged)
            cells.append(f"{form(found.mean)} ({interval(found, form)}){mark}" if found else UNDEFINED)
        rows.append([group.name, f"{group.customers:,}", *cells])
    title = f"By {breakdown.attribute}, with 95% intervals. {suppressed(breakdown, audit.min_group)}".strip()
    return Table(title, ["Group", "Customers", *(MEASURES[name] for name in breakdown.measures)], rows)

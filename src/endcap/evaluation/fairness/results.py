"""What an audit found."""

from dataclasses import dataclass
from typing import Any

from endcap.display import Block, Displayed, as_json_data
from endcap.evaluation.labels import MEASURES
from endcap.metrics.intervals import Estimate


@dataclass(frozen=True)
class CustomerGroup:
    name: str
    customers: int
    measures: dict[str, Estimate]  # a measure that too few of them have is absent


@dataclass(frozen=True)
class Finding:
    attribute: str
    group: str
    measure: str
    value: float
    others: float
    mirrors_history: bool | None  # their own choices differ that way too, by half as much or more
    text: str


@dataclass(frozen=True)
class Breakdown:
    attribute: str
    groups: list[CustomerGroup]
    suppressed_groups: int
    suppressed_customers: int

    @property
    def measures(self) -> list[str]:
        return [name for name in MEASURES if any(name in group.measures for group in self.groups)]


@dataclass(frozen=True)
class Concentration:
    """Over the products on offer."""

    gini: float
    top_tenth: float  # the share that goes to the leading tenth of products
    coverage: float


@dataclass(frozen=True)
class Breadth:
    """Diversity of the same customers' lists and strongest interests."""

    lists: Estimate
    histories: Estimate
    difference: Estimate
    narrower: bool  # beyond chance, and by a fifth or more
    alike_by: str


@dataclass(frozen=True, repr=False)
class Audit(Displayed):
    """What `audit` returns: how the lists differ between groups of customers."""

    placement: str
    k: int
    customers: int
    min_group: int
    findings: list[Finding]
    breakdowns: list[Breakdown]
    exposure: Concentration  # of places in lists
    demand: Concentration  # of the same customers' strongest interests
    breadth: Breadth | None
    notes: list[str]  # what could not be measured, and why

    def to_dict(self) -> dict[str, Any]:
        """Return it as plain data."""
        return as_json_data(self)

    def to_html(self) -> str:
        """Return the report as one self-contained HTML page."""
        from endcap.evaluation.report import environment

        return environment().get_template("audit_page.html").render(audit=self)

    def blocks(self) -> list[Block]:
        from endcap.evaluation.report.audit_tables import audit_tables, conclusions

        return [*conclusions(self), *audit_tables(self)]

"""An evaluation as a page that a shop's owner can read, and the charts that it is made of."""

from __future__ import annotations

from functools import cache
from math import isfinite
from typing import TYPE_CHECKING

from jinja2 import Environment, PackageLoader, StrictUndefined

from endcap.evaluation.report import audit_tables, charts, figures
from endcap.evaluation.report.story import Story

if TYPE_CHECKING:
    from endcap.evaluation.results import Evaluation


@cache
def environment() -> Environment:
    """Knows `charts.html` and `charts.css`, with what they need. Another page's environment can overlay it."""
    pages = Environment(
        loader=PackageLoader(__name__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.globals.update(Axis=charts.Axis, label_places=charts.label_places, audit_words=audit_tables)
    pages.filters.update(figures.FILTERS)
    pages.tests["finite"] = isfinite
    return pages


def render(evaluation: Evaluation) -> str:
    return environment().get_template("report.html").render(e=evaluation, story=Story(evaluation))

"""The console's templates, over those of the report, whose charts it shares."""

from datetime import date, datetime, time, timedelta
from functools import cache
from importlib.metadata import version
from math import isfinite
from time import time as now
from typing import Any
from zoneinfo import ZoneInfo

from jinja2 import ChoiceLoader, Environment, PackageLoader, pass_context
from jinja2.runtime import Context

from endcap.console.web import words

_SPANS = ((86_400, "day"), (3600, "hour"), (60, "minute"), (1, "second"))


@cache
def templates() -> Environment:
    # These load the training code, which a worker that only serves lists can do without.
    from endcap.evaluation import report
    from endcap.metrics.intervals import Estimate

    shared = report.environment()
    assert shared.loader is not None
    pages = shared.overlay(
        loader=ChoiceLoader([PackageLoader("endcap.console"), shared.loader]), auto_reload=False
    )
    pages.globals = {
        **shared.globals,
        "words": words,
        "Estimate": Estimate,
        "release": version("endcap"),
        "now": now,
    }
    pages.filters = {
        **shared.filters,
        "counted": counted,
        "span": span,
        "ago": ago,
        "when": _when,
        "scheduled": _scheduled,
        "shown": shown,
    }
    return pages


def counted(count: float, noun: str) -> str:
    return f"{count:,.0f} {noun}{'s' * (count != 1)}"


def span(seconds: float) -> str:
    size, unit = next((each for each in _SPANS if seconds >= each[0]), _SPANS[-1])
    return counted(max(seconds, 0) // size, unit)


def ago(moment: float) -> str:
    return "just now" if (seconds := now() - moment) < 5 else f"{span(seconds)} ago"


def shown(value: Any, form: str) -> str:
    """`form` is a format specification. What is not known is a dash."""
    return "\N{EN DASH}" if value is None or not isfinite(value) else format(value, form)


@pass_context
def _when(context: Context, moment: float | datetime, clock: bool = True) -> str:
    """In the time zone of whoever is signed in."""
    zone = context["call"].zone
    local = moment.astimezone(zone) if isinstance(moment, datetime) else datetime.fromtimestamp(moment, zone)
    return f"{local.day} {local:%b %Y}" + f", {local:%H:%M}" * clock


@pass_context
def _scheduled(context: Context, moment: datetime, is_end: bool = False) -> str:
    """A rule's start or end, as it was entered."""
    day, clock = day_and_time(moment, context["call"].zone, is_end=is_end)
    return f"{day.day} {day:%b %Y}" + (f", {clock:%H:%M}" if clock else "")


def day_and_time(moment: datetime, zone: ZoneInfo, *, is_end: bool) -> tuple[date, time | None]:
    """Return a start or an end as the form has it. With no time, the whole of that day is included."""
    local = moment.astimezone(zone)
    if local.time() != time.min:
        return local.date(), local.time()
    return local.date() - timedelta(days=is_end), None

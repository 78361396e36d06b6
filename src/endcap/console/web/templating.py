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
from endcap.console.web.remedies import for_owner
from endcap.experiments.reporting.labels import MONEY

_SYMBOLS = {"USD": "$", "EUR": "€", "GBP": "£"}
_WHOLE_CURRENCIES = frozenset(("CLP", "ISK", "JPY", "KRW", "PYG", "UGX", "VND", "XAF", "XOF"))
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
        "shown": _shown,
        "money": _money,
        "for_owner": for_owner,
    }
    return pages


def counted(count: float, noun: str) -> str:
    return f"{count:,.0f} {noun}{'s' * (count != 1)}"


def span(seconds: float) -> str:
    size, unit = next((each for each in _SPANS if seconds >= each[0]), _SPANS[-1])
    return counted(max(seconds, 0) // size, unit)


def ago(moment: float) -> str:
    return "just now" if (seconds := now() - moment) < 5 else f"{span(seconds)} ago"


def money(amount: float, currency: str) -> str:
    digits = f"{abs(amount):,.{0 if currency in _WHOLE_CURRENCIES else 2}f}"
    written = f"{_SYMBOLS[currency]}{digits}" if currency in _SYMBOLS else f"{digits} {currency}".strip()
    return f"-{written}" if round(amount, 2) < 0 else written


@pass_context
def _money(context: Context, amount: float | None, currency: str | None = None) -> str:
    return money(amount, currency) if currency and amount is not None else _shown(context, amount, MONEY)


@pass_context
def _shown(context: Context, value: Any, form: str) -> str:
    """`form` is a format specification. What is not known is a dash."""
    if value is None or not isfinite(value):
        return "\N{EN DASH}"
    return money(value, context["call"].currency) if form == MONEY else format(value, form)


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

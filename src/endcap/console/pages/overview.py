"""What the recommendations earn, and whether all is well."""

from datetime import date
from time import monotonic
from typing import Any

from fastapi import Response

from endcap.console.views import health
from endcap.console.views.series import Point, Series
from endcap.console.web.calls import Call, TheCall
from endcap.console.web.routing import page_router
from endcap.experiments.reporting.labels import LABELS

router = page_router()

_PERIODS = (7, 30, 90)
_KEPT_FOR_COST = 20
_CHARTED = ("attributed_revenue", "click_through_rate", "conversion_rate")


@router.get("")
def overview(call: TheCall) -> Response:
    return call.render(
        "overview.html", concerns=list(health.concerns(call.service)), days=_days(call), periods=_PERIODS
    )


@router.get("/figures")
def figures(call: TheCall) -> Response:
    """Apart from the page, since a long log takes a moment to add up."""
    found = _metrics(call)
    dates = [date.fromisoformat(row["day"]) for row in found["by_day"]]
    days = list(zip([*(f"{day.day} {day:%b}" for day in dates[:-1]), "Today"], found["by_day"], strict=True))
    # The days before the first list are not days of no revenue.
    days = days[next((at for at, (_, row) in enumerate(days) if row["lists"]), 0) :]
    return call.render(
        "parts/figures.html",
        figures=found,
        labels=LABELS,
        charts={name: Series([Point(day, row[name]) for day, row in days]) for name in _CHARTED},
        concerns=list(health.concerns_in(found)),
        latency=health.usual_latency(call.service),
        health=call.shop.health(),
    )


def _metrics(call: Call) -> dict[str, Any]:
    """Kept in proportion to what it cost, so that reloading never takes much of the server from the shoppers."""
    kept, days, began = call.request.app.state.figures, _days(call), monotonic()
    if days not in kept or kept[days][0] < began:
        found = call.shop.metrics(days, with_imports=False)
        kept[days] = began + _KEPT_FOR_COST * (monotonic() - began), found
    return kept[days][1]


def _days(call: Call) -> int:
    return days if (days := call.number("days")) in _PERIODS else 30

"""The business report: the whole shop, and its recommendations by placement, model, rule and day."""

from datetime import UTC, datetime
from typing import Annotated, Any, Literal

import polars as pl
from pydantic import Field

from endcap.data.events import DAY
from endcap.experiments.reporting.attribution import WINDOW_DAYS, Attribution, credited
from endcap.experiments.reporting.journal import Journal
from endcap.experiments.reporting.labels import SIMULATED
from endcap.experiments.reporting.list_figures import (
    DAY_NUMBER,
    GROUPINGS,
    WHOLE,
    actions_since,
    figures_of,
    served_between,
)
from endcap.experiments.reporting.measures import Measures, blank
from endcap.experiments.reporting.totals import SHOP, TOTALS, with_expired_lists, with_expired_visitors
from endcap.options import Options

_EMPTY = "Nothing was logged in this period. Lists are logged while `endcap serve` runs, and events as they are sent."
_ATTRIBUTED = (
    "Attributed revenue is what followed a recommendation; some of it would have been spent anyway. "
    "Only a hold-out group shows incremental revenue."
)
_UNNAMED = (
    "No event names a list, so nothing is attributed by click. Send each list's recommendation_id with the "
    'clicks that it leads to, or use the attribution "view".'
)
_EXPIRED = (
    "Lists from before {date} have expired. Their daily totals count in the lists, slots, clicks, orders, "
    "attributed revenue and rates of recommendations, and in each day's visitors. Other figures lack them."
)
_UNPRICED = "No purchase has a price, nor has its product in the catalogue, so revenue is 0."


class ReportPeriod(Options):
    days: Annotated[int, Field(ge=1, le=3660)] = 30  # whole days in UTC, the last being that of `until`
    until: Annotated[float, Field(gt=0, lt=1e11)]
    window_days: Annotated[float, Field(gt=0, le=365)] = WINDOW_DAYS
    attribution: Attribution = "click"
    traffic: Literal["all", "real", "simulated"] = "all"
    # Only the figures about customers need the imported orders, which take a while to read.
    with_imports: bool = Field(default=True, exclude=True)

    @property
    def since(self) -> float:
        return (self.until // DAY - self.days + 1) * DAY

    @property
    def simulated(self) -> bool | None:
        return None if self.traffic == "all" else self.traffic == "simulated"


def report(journal: Journal, period: ReportPeriod) -> dict[str, Any]:
    recent = pl.col("time") >= period.since
    measures, sightings = (
        Measures(journal, period.since, period.with_imports),
        journal.sightings.filter(recent),
    )
    lines = journal.purchases.filter(recent)
    carts = journal.actions.filter(recent, pl.col("event") == "cart")
    whole, daily = (
        measures.of_shop(*(rows.with_columns(name=name) for rows in (sightings, carts, lines)))
        for name in (WHOLE, DAY_NUMBER)
    )
    expired_before, stored = journal.expired()
    totals, start = _totals_of(period, stored), max(period.since, expired_before)
    lists = served_between(journal, start)
    credits = credited(actions_since(journal, start), lists, period.window_days * DAY, period.attribution)
    tables = with_expired_lists(figures_of(lists, credits, measures), totals)
    daily = with_expired_visitors(daily, totals)
    shown = pl.concat(
        [journal.daily_impressions(start), totals.select("day", "impressions")], how="vertical_relaxed"
    )
    impressions = dict(shown.group_by("day").sum().iter_rows())
    shop = _rows(whole).get(0, blank(whole)) | measures.to_date().row(0, named=True)
    shop["impressions"] = sum(impressions.values())
    listed = _rows(tables["all"]).get(0, blank(tables["all"]))
    listed["attributed_share"] = listed["attributed_revenue"] / shop["revenue"] if shop["revenue"] else None
    days, shop_days = _rows(tables["day"]), _rows(daily)
    simulated = float(sightings["simulated"].mean() or 0)  # type: ignore[arg-type]
    notes = {
        SIMULATED.format(share=simulated): simulated > 0,
        _EMPTY: (empty := not (sightings.height or listed["lists"])),
        _ATTRIBUTED: not empty,
        _UNNAMED: listed["lists"] and period.attribution == "click" and not journal.actions["id"].count(),
        _EXPIRED.format(date=_date(expired_before / DAY)): totals.height,
        _UNPRICED: lines.height and not shop["revenue"],
    }
    return {
        "since": period.since,
        **period.model_dump(),
        "simulated": simulated > 0,
        "simulated_share": simulated,
        "empty": empty,
        "notes": [note for note, holds in notes.items() if holds],
        "shop": shop,
        "recommendations": listed,
        **{
            f"by_{name}": tables[name].sort("lists", "name", descending=[True, False]).to_dicts()
            for name in GROUPINGS
        },
        "by_day": [
            {
                "day": _date(day),
                **days.get(day, blank(tables["day"])),
                "shop": shop_days.get(day, blank(daily)) | {"impressions": impressions.get(day, 0)},
            }
            for day in range(int(period.since // DAY), int(period.until // DAY) + 1)
        ],
    }


def _totals_of(period: ReportPeriod, stored: pl.DataFrame | None) -> pl.DataFrame:
    return (TOTALS.to_frame() if stored is None else stored).filter(
        pl.col("day").is_between(period.since // DAY, period.until // DAY),
        (pl.col("attribution") == period.attribution) | (pl.col("grouping") == SHOP),
        traffic=period.traffic,
    )


def _date(day: float) -> str:
    return datetime.fromtimestamp(day * DAY, UTC).date().isoformat()


def _rows(table: pl.DataFrame) -> dict[Any, dict[str, Any]]:
    return {row.pop("name"): row for row in table.to_dicts()}

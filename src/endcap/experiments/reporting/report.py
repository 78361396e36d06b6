"""The business report: the whole shop, and its recommendations by placement, model, rule and day."""

from datetime import UTC, datetime
from typing import Annotated, Any, Literal

import polars as pl
from pydantic import Field

from endcap.data.events import DAY
from endcap.experiments.reporting.attribution import Attribution, credited
from endcap.experiments.reporting.journal import Journal
from endcap.experiments.reporting.labels import SIMULATED
from endcap.experiments.reporting.measures import Measures, blank
from endcap.options import Options
from endcap.store.records import RULES_APART

_DAY = (pl.col("time") // DAY).cast(pl.Int32)
_RULED = pl.col("rules").cast(pl.List(pl.Categorical))
_WHOLE = pl.lit(0, pl.Int32)

_EMPTY = "Nothing was logged in this period. Lists are logged while `endcap serve` runs, and events as they are sent."
_ATTRIBUTED = (
    "Attributed revenue is what followed a recommendation; some of it would have been spent anyway. "
    "Only a hold-out group shows incremental revenue."
)
_UNNAMED = (
    "No event names a list, so nothing is attributed by click. Send each list's recommendation_id with the "
    'clicks that it leads to, or use the attribution "view".'
)
_UNPRICED = "No purchase has a price, nor has its product in the catalogue, so revenue is 0."


class Period(Options):
    days: Annotated[int, Field(ge=1, le=3660)] = 30  # whole days in UTC, the last being that of `until`
    until: Annotated[float, Field(gt=0, lt=1e11)]
    window_days: Annotated[float, Field(gt=0, le=365)] = 7.0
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


def report(journal: Journal, period: Period) -> dict[str, Any]:
    recent = pl.col("time") >= period.since
    measures, sightings = (
        Measures(journal, period.since, period.with_imports),
        journal.sightings.filter(recent),
    )
    lines = journal.purchases.filter(recent)
    carts = journal.actions.filter(recent, pl.col("event") == "cart")
    whole, daily = (
        measures.of_shop(*(rows.with_columns(name=name) for rows in (sightings, carts, lines)))
        for name in (_WHOLE, _DAY)
    )
    tables = _of_lists(journal, period, measures)
    shop = _rows(whole).get(0, blank(whole)) | measures.to_date().row(0, named=True)
    listed = _rows(tables["all"]).get(0, blank(tables["all"]))
    listed["attributed_share"] = listed["attributed_revenue"] / shop["revenue"] if shop["revenue"] else None
    days, shop_days = _rows(tables["day"]), _rows(daily)
    simulated = float(sightings["simulated"].mean() or 0)  # type: ignore[arg-type]
    notes = {
        SIMULATED.format(share=simulated): simulated > 0,
        _EMPTY: (empty := not (sightings.height or listed["lists"])),
        _ATTRIBUTED: not empty,
        _UNNAMED: listed["lists"] and period.attribution == "click" and not journal.actions["id"].count(),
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
            for name in ("placement", "model", "version", "rule")
        },
        "by_day": [
            {
                "day": datetime.fromtimestamp(day * DAY, UTC).date().isoformat(),
                **days.get(day, blank(tables["day"])),
                "shop": shop_days.get(day, blank(daily)),
            }
            for day in range(int(period.since // DAY), int(period.until // DAY) + 1)
        ],
    }


def _of_lists(journal: Journal, period: Period, measures: Measures) -> dict[str, pl.DataFrame]:
    """What a list leads to counts on the day of the list."""
    # A hold-out's empty answers are exposures, not lists.
    wanted = (pl.col("time") >= period.since) & (pl.col("items").list.len() > 0)
    names = {"placement": "placement", "model": "strategy", "version": "model"}
    labels = [pl.col(column).cast(pl.Categorical).alias(name) for name, column in names.items()]
    lists = journal.lists(wanted, *labels, "id", "fallback", "items", _RULED).with_columns(
        day=_DAY, all=_WHOLE
    )
    browsed = journal.actions.filter(pl.col("event") != "purchase")
    actions = pl.concat([browsed, journal.purchases], how="diagonal").filter(pl.col("time") >= period.since)
    actions = actions.sort("time", maintain_order=True)
    credits = credited(actions, lists, period.window_days * DAY, period.attribution)
    tables = measures.of_lists(lists, credits, [*names, "day", "all"])
    # A rule's row takes the slots that it placed or moved in a list as a list of their own.
    slots = _ruled_slots(lists)
    parts = slots.group_by("list", "rule").agg(items="item").with_row_index("part")
    parts = parts.hstack(lists.select(pl.col("person", "fallback").gather(parts["list"])))
    credits = credits.join(parts.select("part", "list", item="items").explode("item"), on=["list", "item"])
    return tables | measures.of_lists(parts, credits.with_columns(list="part"), ["rule"])


def _ruled_slots(lists: pl.DataFrame) -> pl.DataFrame:
    """A row for each slot and each rule, or other stage, that placed or moved its product."""
    rows = lists.lazy().select("rules", item="items").with_row_index("list").drop_nulls("rules")
    slots = rows.explode("item", "rules").filter(pl.col("rules") != "")
    names = pl.col("rules").cast(pl.String).str.split(RULES_APART)
    return slots.select("list", "item", rule=names).explode("rule").collect()


def _rows(table: pl.DataFrame) -> dict[Any, dict[str, Any]]:
    return {row.pop("name"): row for row in table.to_dicts()}

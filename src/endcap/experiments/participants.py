"""The log as a row a person: when they first met an experiment, what they did before it, and what since."""

from typing import NamedTuple

import numpy as np
import polars as pl

from endcap.data.events import DAY
from endcap.experiments.plans import Experiment
from endcap.experiments.reporting.attribution import CLICKS
from endcap.experiments.reporting.journal import Journal

OUTCOMES = ("clicks", "carts", "orders", "revenue", "units", "returned")


class Participants(NamedTuple):
    people: pl.DataFrame  # `variant`, `stage`, `first_day` and the `before_` columns
    days: pl.DataFrame  # `person`, as a row of `people`; `day`; and the OUTCOMES
    simulated: bool

    def totals(self, days: float = np.inf) -> pl.DataFrame:
        """A row a person, as the test stood after its first `days`."""
        sums = self.days.filter(pl.col("day") < days).group_by("person").agg(pl.col(OUTCOMES).sum())
        people = self.people.with_row_index("person").join(
            sums, on="person", how="left", maintain_order="left"
        )
        return (
            people.with_columns(pl.col(OUTCOMES).fill_null(0))
            .drop("person")
            .filter(pl.col("first_day") < days)
        )


def exposures(journal: Journal, experiment: Experiment, *columns: str) -> pl.DataFrame:
    """Its lists. One of the same name that was deleted has left its own in the log, before the start."""
    own = (pl.col("experiment") == experiment.name) & (pl.col("time") >= experiment.started - 1e-6)
    return journal.lists(own, "variant", *columns)


def participants_of(journal: Journal, lists: pl.DataFrame, starts: list[float]) -> Participants:
    """Carts and orders count from a person's first list, whatever led to them. A click must be on one of `lists`."""
    first = lists.drop_nulls("person").unique("person", keep="first", maintain_order=True)
    first = first.filter(~pl.col("person").is_in(journal.opted_out.implode())).with_row_index("row")
    day = ((pl.col("time") - starts[0]).clip(0) // DAY).cast(pl.Int32)
    stage = pl.Series(np.searchsorted(starts[1:], first["time"].to_numpy() + 1e-6), dtype=pl.Int32)
    people = first.select("variant", stage=stage, first_day=day).hstack(_before(journal, first, starts[0]))
    entered = first.select("person", "row", entered="time")
    is_elsewhere = pl.col("event").is_in(CLICKS) & ~pl.col("id").is_in(lists["id"].implode())
    days = _outcomes(
        ["row", "day"],
        *(
            rows.join(entered, on="person").filter(pl.col("time") >= pl.col("entered")).with_columns(day=day)
            for rows in (journal.actions.remove(is_elsewhere), journal.purchases)
        ),
    )
    return Participants(people, days.rename({"row": "person"}), first["simulated"].any())


def _outcomes(by: list[str], actions: pl.DataFrame, lines: pl.DataFrame) -> pl.DataFrame:
    kind = pl.col("event")
    browsed = actions.filter(kind.is_in([*CLICKS, "cart"]))
    parts = (
        browsed.group_by(by).agg(clicks=kind.is_in(CLICKS).sum(), carts=(kind == "cart").sum()),
        lines.group_by(by).agg(
            pl.col("units", "returned").sum(),
            orders=pl.col("order").n_unique(),
            revenue=pl.col("amount").sum(),
        ),
    )
    both = parts[0].join(parts[1], on=by, how="full", coalesce=True)
    return both.select(*by, pl.col(OUTCOMES).fill_null(0).cast(pl.Float64)).sort(by)


def _before(journal: Journal, first: pl.DataFrame, start: float) -> pl.DataFrame:
    """A visitor who signs in during the test does not bring that account's past, since a variant may cause it."""
    known = journal.sign_ins.filter(pl.col("since") < start)

    def as_known_then(rows: pl.DataFrame) -> pl.DataFrame:
        rows = rows.join(known, on="visitor", how="left", maintain_order="left")
        return rows.with_columns(person=pl.coalesce("user", "owner", "visitor"))

    lines = pl.concat([journal.purchases, journal.imported.with_columns(returned=0.0)], how="diagonal")
    earlier = (
        as_known_then(rows.filter(pl.col("time").fill_null(0) < start)) for rows in (journal.actions, lines)
    )
    past = _outcomes(["person"], *earlier)
    past = as_known_then(first).select("person").join(past, on="person", how="left", maintain_order="left")
    return past.select(pl.col("clicks", "carts", "orders", "revenue").fill_null(0).name.prefix("before_"))

"""The history as reports and experiments read it: what the shop saw happen, apart from what it was only told."""

from typing import NamedTuple

import polars as pl

from endcap.history.snapshot import Snapshot
from endcap.history.superseding import CANCELLED, REMOVED, with_last_winners

_SEEN_LIVE = ("user_id", "visitor_id", "session_id", "simulated")
_ORDER = pl.coalesce("order_id", pl.col("row").cast(pl.String))
_IS_PURCHASE = pl.col("event") == "purchase"
COLUMNS = pl.Schema(
    {
        "row": pl.Int64(),
        "timestamp": pl.Datetime("us", "UTC"),
        **dict.fromkeys(("event", "item_id", "order_id", "order_ref", "recommendation_id"), pl.String()),
        **dict.fromkeys(("user_id", "visitor_id", "session_id"), pl.String()),
        **dict.fromkeys(("quantity", "price"), pl.Float64()),
        "simulated": pl.Boolean(),
    }
)


class Attributable(NamedTuple):
    """Between them, every event that counts, with `COLUMNS`."""

    live: pl.LazyFrame
    imported: pl.LazyFrame


def attributable(snapshot: Snapshot) -> Attributable:
    """Split the events that count. An order that came live stays live, with its newest lines from any source.

    Those lines take the time, the browser and the list that the live ones named, which an export lacks.
    """
    logged, imported = _uniform(snapshot.logged()), _uniform(snapshot.imported())
    live = snapshot.counting(logged)
    verdicts = with_last_winners(snapshot.superseded, snapshot.superseded).filter(pl.col("how") != CANCELLED)
    ordered = logged.filter(pl.col("event").is_in(["purchase", "return"]))
    lost = ordered.join(verdicts.lazy(), on="row").sort("row").collect()
    if lost.is_empty():
        return Attributable(live, imported)
    lines = pl.concat([live, imported]).filter(pl.col("event").is_in(["purchase", "return"]))
    winning_lines = lines.filter(pl.col("row").is_in(lost["by"].implode()))
    winners = winning_lines.select(
        by="row", order=_ORDER, placed=pl.when(_IS_PURCHASE).then("timestamp")
    ).collect()
    seen = (
        lost.join(winners, on="by", maintain_order="left")
        .group_by("order", "placed")
        .agg(pl.col(_SEEN_LIVE).drop_nulls().first(), pl.col("timestamp").filter(_IS_PURCHASE).min())
    )
    lists = lost.filter(pl.col("how") != REMOVED).select(row="by", recommendation_id="recommendation_id")
    heirs = (
        lines.with_columns(order=_ORDER)
        .join(seen.lazy(), on="order", suffix="_live")
        .filter(
            ~_IS_PURCHASE
            | (pl.col("timestamp").eq_missing(pl.col("placed")) & pl.col("timestamp_live").is_not_null())
        )
        .unique("row")
        .join(lists.drop_nulls().unique("row").lazy(), on="row", how="left", suffix="_live")
        .with_columns(
            *(pl.coalesce(f"{name}_live", name).alias(name) for name in (*_SEEN_LIVE, "recommendation_id")),
            timestamp=pl.when(_IS_PURCHASE).then("timestamp_live").otherwise("timestamp"),
        )
        .select(list(COLUMNS))
        .collect()
    )
    is_other = ~pl.col("row").is_in(heirs["row"].implode())
    return Attributable(pl.concat([live.filter(is_other), heirs.lazy()]), imported.filter(is_other))


def _uniform(records: pl.LazyFrame | None) -> pl.LazyFrame:
    blank = pl.LazyFrame(schema=COLUMNS)
    if records is None:
        return blank
    return pl.concat([blank, records], how="diagonal_relaxed").select(list(COLUMNS)).cast(COLUMNS)

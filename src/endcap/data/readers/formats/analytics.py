"""What event streams share: a purchase may be sent twice, and a refund may cover all of it."""

import polars as pl

from endcap.data.readers.cells import Cells
from endcap.data.readers.containers.sheet import ROW
from endcap.data.readers.kinds import CANCEL, event_kinds


def settled(cells: Cells, rows: pl.DataFrame) -> pl.DataFrame:
    rows = rows.with_columns(cells.ids(rows, "order_id"), _kind=event_kinds(rows["event"]))
    ordered = pl.col("order_id").is_not_null()
    bought, refunded = (ordered & (pl.col("_kind") == kind) for kind in ("purchase", "return"))
    rows = cells.reading.without(
        rows, bought & (pl.col(ROW) > pl.col(ROW).min().over("order_id", "_kind")), "sent twice"
    )

    quantity = pl.col("quantity").cast(pl.Float64, strict=False).abs().fill_null(1)
    refunds = rows.filter(refunded).select("order_id")
    lines = rows.join(refunds, on="order_id", how="semi")
    if "event_id" in lines.columns:
        lines = lines.filter(
            pl.col("event_id").is_null() | (pl.col(ROW) == pl.col(ROW).min().over("event_id"))
        )
    kept = lines.group_by("order_id", "item_id").agg(
        bought=quantity.filter(bought).sum(), back=quantity.filter(refunded).sum()
    )
    whole = kept.group_by("order_id").agg(
        all_back=(pl.col("back") >= pl.col("bought")).all() & (pl.col("bought") > 0).any()
    )
    cancelled = refunded & pl.col("order_id").is_in(whole.filter("all_back")["order_id"].implode())
    event = pl.when(cancelled).then(pl.lit(CANCEL)).otherwise("event")
    return rows.with_columns(event=event, quantity=pl.when(~cancelled).then("quantity")).drop("_kind")

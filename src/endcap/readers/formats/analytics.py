"""What event streams share: a purchase may be sent twice, and a refund may cover all of it."""

import numpy as np
import polars as pl

from endcap.data.spilling import where, whole_groups, with_columns
from endcap.readers.containers.sheet import ROW
from endcap.readers.values.cells import Cells
from endcap.readers.values.kinds import CANCEL, event_kinds


def settled(cells: Cells, rows: pl.DataFrame) -> pl.DataFrame:
    rows = rows.with_columns(cells.ids(rows, "order_id"), event_kinds(rows["event"]).alias("kind"))
    again, cancelled = np.zeros((2, rows.height), np.bool_)
    message = ["event_id"] if "event_id" in rows.columns else []
    bought, refunded = (pl.col("kind") == kind for kind in ("purchase", "return"))
    for lines in whole_groups(rows, "order_id", "kind", "item_id", "quantity", ROW, *message):
        repeats = where(lines, bought & (pl.col(ROW) > pl.col(ROW).min().over("order_id", "kind")))
        again[lines["position"].filter(repeats).to_numpy()] = True
        whole = lines.filter(refunded).join(_wholly_refunded(lines.filter(~repeats)), on="order_id")
        cancelled[whole["position"].to_numpy()] = True
    rows = rows.drop("kind")
    if cancelled.any():
        rows = with_columns(
            rows.with_columns(pl.Series("cancelled", cancelled)),
            event=pl.when("cancelled").then(pl.lit(CANCEL)).otherwise("event"),
            quantity=pl.when(~pl.col("cancelled")).then("quantity"),
        ).drop("cancelled")
    return cells.reading.without(rows, pl.Series(again), "sent twice")


def _wholly_refunded(lines: pl.DataFrame) -> pl.DataFrame:
    lines = lines.join(lines.filter(kind="return"), on="order_id", how="semi")
    if "event_id" in lines.columns:
        lines = lines.filter(
            pl.col("event_id").is_null() | (pl.col(ROW) == pl.col(ROW).min().over("event_id"))
        )
    quantity = pl.col("quantity").cast(pl.Float64, strict=False).abs().fill_null(1)
    units = lines.group_by("order_id", "item_id").agg(
        bought=quantity.filter(kind="purchase").sum(), back=quantity.filter(kind="return").sum()
    )
    whole = (pl.col("back") >= pl.col("bought")).all() & (pl.col("bought") > 0).any()
    return units.group_by("order_id").agg(whole=whole).filter("whole").select("order_id")

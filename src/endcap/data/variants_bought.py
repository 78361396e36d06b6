"""Which variants each person has bought and kept, from which their sizes are learned."""

import numpy as np
import polars as pl

from endcap.arrays import Array, Indices, Offsets
from endcap.catalogue import fields as f
from endcap.catalogue.snapshot import Catalogue
from endcap.data.events import DAY, PURCHASE, RETURN
from endcap.data.histories import Histories
from endcap.data.ragged import Weighted

_HALF_LIFE_DAYS = 180  # children grow
# A column of an order line, and the variant's field that it may hold, the surest first.
_NAMED_BY = (
    *(("variant_id", f.VARIANT_ID), ("sku", f.SKU)),
    *(("variant_id", f.SKU), ("sku", f.VARIANT_ID)),
    *(("item_id", f.VARIANT_ID), ("item_id", f.SKU)),
    *(("title", f.ORDER_NAME), ("item_id", f.ORDER_NAME)),
)


def nothing_bought() -> Weighted:
    """Return the table of a shop whose products have no variants. It has no rows."""
    return Weighted(np.zeros(1, np.int64), np.empty(0, np.int32), np.empty(0, np.float32))


def freshness_of(seconds: Array | float) -> Array:
    """Return what a purchase of this age counts for."""
    return np.power(0.5, seconds / (_HALF_LIFE_DAYS * DAY))


def variants_bought(
    events: pl.DataFrame, rows: Offsets, histories: Histories, catalogue: Catalogue, end: float
) -> Weighted:
    """Return people by variants: each purchase counts 1, halving with age, and a return takes it back.

    Args:
        events: The table in which `rows` has the place of each event of `histories`.
        end: The moment from which ages count back.
    """
    if catalogue.at().variants is None:
        return nothing_bought()
    lines = np.flatnonzero((histories.kinds == PURCHASE) | (histories.kinds == RETURN))
    naming = events.select(name for name in dict(_NAMED_BY) if name in events.columns)[rows[lines]]
    counts = np.nan_to_num(histories.values[lines], nan=1.0)
    bought = pl.DataFrame(
        {
            "person": np.searchsorted(histories.offsets, lines, "right") - 1,
            "variant": _variants_named(naming, histories.items[lines], catalogue),
            "count": np.where(histories.kinds[lines] == RETURN, -counts, counts),
            "freshness": freshness_of(end - histories.times[lines]),
        }
    )
    is_purchase = pl.col("count") > 0
    kept_share = pl.col("count").sum() / pl.col("count").filter(is_purchase).sum()
    kept = (
        bought.drop_nulls()
        .group_by("person", "variant")
        .agg(weight=(pl.col("freshness").filter(is_purchase).sum() * kept_share).cast(pl.Float32))
        .filter(pl.col("weight").fill_nan(0) > 0)
        .sort("person", "variant")
    )
    offsets = np.searchsorted(kept["person"].to_numpy(), np.arange(len(histories) + 1))
    return Weighted(offsets, kept["variant"].to_numpy(writable=True), kept["weight"].to_numpy(writable=True))


def _variants_named(lines: pl.DataFrame, items: Indices, catalogue: Catalogue) -> pl.Series:
    """Each line's variant, among those of its product; blank where it names none."""
    variants = catalogue.records.variants
    lines = lines.select(pl.all().cast(pl.String).str.to_lowercase(), item=pl.Series(items))
    found = pl.repeat(None, lines.height, dtype=pl.Int32, eager=True)
    for column, field in _NAMED_BY:
        if column in lines.columns and field in variants.names and found.null_count():
            known = pl.DataFrame(
                {
                    "item": variants.series(f.OWNER),
                    column: variants.series(field).str.to_lowercase(),
                    "variant": pl.int_range(variants.size, dtype=pl.Int32, eager=True),
                }
            )
            known = known.drop_nulls().unique(["item", column], keep="none")
            joined = lines.select("item", column).join(known, ["item", column], "left", maintain_order="left")
            found = found.fill_null(joined["variant"])
    return found

"""Which products may be offered, and why not the others."""

from enum import IntEnum

import numpy as np
import polars as pl

from endcap.arrays import Codes, Mask
from endcap.data.attributes import ItemAttributes
from endcap.data.events import DAY, PURCHASE, RETURN
from endcap.data.histories import Histories
from endcap.kernels.indexing import spans

# A silence is plain once this many sales were to be expected in it: by chance, under 1% of the time.
_MISSED_SALES = 5


class Status(IntEnum):
    """Stored in model files: never renumber."""

    OFFERED = 0
    UNAVAILABLE = 1  # the catalogue says so
    RETIRED = 2  # nothing is known of its stock, and it stopped selling
    NOT_A_PRODUCT = 3  # postage, a fee, an adjustment
    UNLISTED = 4  # ordered once, but missing from a catalogue that tracks stock
    NOT_YET = 5  # unknown at a backtest's cut


def stated_availability(catalogue: ItemAttributes) -> pl.Series:
    """True, false, or null where the catalogue does not say. `available` outranks `stock`: backorders."""
    in_stock = catalogue.column("stock").cast(pl.Float64) > 0
    if "available" not in catalogue:
        return in_stock
    return catalogue.column("available").cast(pl.Boolean).fill_null(in_stock)


def stopped_selling(histories: Histories, items: int, end: float, after_days: float) -> Mask:
    """Products whose silence is too long for chance, by their own past or by the shop's pace."""
    sold = histories.kinds == PURCHASE
    if not after_days or not sold.any():
        return np.zeros(items, np.bool_)
    sales, first, last = spans(histories.items, items, histories.times, sold)
    silence = np.where(sales > 0, end - last, 0) / DAY
    own_pace = sales / np.maximum((last - first) / DAY, after_days)
    recent = np.count_nonzero(sold & (histories.times > end - after_days * DAY))
    shop_pace = recent / np.count_nonzero(sales) / after_days
    long_for_any = (silence >= after_days) & (np.maximum(own_pace, shop_pace) * silence >= _MISSED_SALES)
    long_for_it = (silence >= after_days * 2 / 3) & (own_pace * silence >= 2 * _MISSED_SALES)
    only_returned = np.zeros(items, np.bool_)  # sold before the export begins, and never since
    only_returned[histories.items[histories.kinds == RETURN]] = True
    only_returned &= sales == 0
    if only_returned.any():
        only_returned[histories.items[histories.kinds != RETURN]] = False
    return long_for_any | long_for_it | only_returned


def statuses(stated: pl.Series, listed: int, stopped: Mask, charges: Mask, kept: Mask) -> Codes:
    """The first `listed` products are the catalogue's. A shop's wish to keep one yields only to its stock."""
    unlisted = (np.arange(len(stated)) >= listed) & (stated.count() > 0)
    return np.select(
        [charges, ~stated.fill_null(True).to_numpy(), kept, unlisted, stopped & stated.is_null().to_numpy()],
        [Status.NOT_A_PRODUCT, Status.UNAVAILABLE, Status.OFFERED, Status.UNLISTED, Status.RETIRED],
        Status.OFFERED,
    ).astype(np.uint8)

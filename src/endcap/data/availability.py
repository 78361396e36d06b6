"""Which products may be offered, and why not the others."""

from enum import IntEnum

import numpy as np
import polars as pl

from endcap.arrays import Codes, Mask
from endcap.data.catalogue import Catalogue
from endcap.data.events import DAY, PURCHASE
from endcap.data.histories import Histories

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


def stated_availability(catalogue: Catalogue) -> pl.Series:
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
    item, time = histories.items[sold], histories.times[sold]
    first, last = np.full(items, end), np.full(items, -np.inf)
    np.minimum.at(first, item, time)
    np.maximum.at(last, item, time)
    sales = np.bincount(item, minlength=items)
    silence = np.where(sales > 0, end - last, 0) / DAY
    own_pace = sales / np.maximum((last - first) / DAY, after_days)
    shop_pace = np.count_nonzero(time > end - after_days * DAY) / np.count_nonzero(sales) / after_days
    long_for_any = (silence >= after_days) & (np.maximum(own_pace, shop_pace) * silence >= _MISSED_SALES)
    long_for_it = (silence >= after_days * 2 / 3) & (own_pace * silence >= 2 * _MISSED_SALES)
    return long_for_any | long_for_it


def statuses(stated: pl.Series, stopped: Mask) -> Codes:
    status = np.where(stopped & stated.is_null().to_numpy(), Status.RETIRED, Status.OFFERED).astype(np.uint8)
    status[~stated.fill_null(True).to_numpy()] = Status.UNAVAILABLE
    return status

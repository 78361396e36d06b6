"""What its sales say of each product: its usual price, its age and pace, and whether it has stopped selling."""

import numpy as np
import polars as pl

from endcap.arrays import Array, Floats, Mask, Times
from endcap.catalogue import fields as f
from endcap.data.events import DAY, PURCHASE, RETURN
from endcap.data.histories import Histories
from endcap.data.long_arrays import spans_of
from endcap.kernels.indexing import spans

# A silence is plain once this many sales were to be expected in it: by chance, under 1% of the time.
_MISSED_SALES = 5
_LONGEST_LULL_DAYS = 7  # of a time in which the whole shop sold nothing, no more counts against a product
_RECENT_DAYS = 90
_SETTLING_DAYS = 14


def stopped_selling(histories: Histories, items: int, end: float, after_days: float) -> Mask:
    """Products whose silence, while others sold, is too long for chance: by their own past or the shop's pace."""
    sold = histories.kinds == PURCHASE
    if not after_days or not sold.any():
        return np.zeros(items, np.bool_)
    sales, first, last = spans(histories.items, items, histories.times, sold)
    end = min(end, last[sales > 0].max())
    days_with_sales = np.concatenate(
        [_days_before(end, histories.times[span][sold[span]]) for span in spans_of(len(sold))]
    )
    silence = np.where(
        sales > 0, _trading_days(np.unique(days_with_sales), np.where(sales > 0, last, end), end), 0
    )
    own_pace = sales / np.maximum((last - first) / DAY, after_days)
    recent = np.count_nonzero(sold & (histories.times > end - after_days * DAY))
    shop_pace = recent / np.count_nonzero(sales) / after_days
    long_for_any = (silence >= after_days) & (np.maximum(own_pace, shop_pace) * silence >= _MISSED_SALES)
    long_for_it = (silence >= after_days * 2 / 3) & (own_pace * silence >= 2 * _MISSED_SALES)
    only_returned = np.zeros(items, np.bool_)  # sold before the export begins, and never since
    only_returned[histories.items[histories.kinds == RETURN]] = True
    only_returned &= sales == 0
    if only_returned.any():
        for span in spans_of(len(sold)):
            only_returned[histories.items[span][histories.kinds[span] != RETURN]] = False
    return long_for_any | long_for_it | only_returned


def _days_before(end: float, times: Times) -> Array:
    """The distinct ages of these moments, in whole days."""
    return np.flatnonzero(np.bincount(((end - np.minimum(times, end)) / DAY).astype(np.int32)))


def _trading_days(ages: Array, since: Times, end: float) -> Array:
    """The days from each moment to the end, less the shop's long lulls. `ages` are those of its days with sales."""
    lost = np.cumsum(np.maximum(np.diff(ages, prepend=0) - _LONGEST_LULL_DAYS, 0))
    days = (end - np.minimum(since, end)) / DAY
    return days - lost[np.searchsorted(ages, days, side="right") - 1]


def usual_prices(histories: Histories, items: int, paid: Floats) -> pl.Series:
    """The middle price of each product's last 90 days of sales: one odd line, or one discount, does not set it."""
    priced = paid > 0
    _, _, last = spans(histories.items, items, histories.times, priced)
    since = last - _RECENT_DAYS * DAY
    for span in spans_of(len(priced)):
        priced[span] &= histories.times[span] >= since[histories.items[span]]
    lines = pl.DataFrame({"item": histories.items[priced], "price": paid[priced]})
    middle = lines.group_by("item").agg(pl.col("price").quantile(0.5, "lower").cast(pl.Float32))
    prices = np.full(items, np.nan, np.float32)
    prices[middle["item"].to_numpy()] = middle["price"].to_numpy()
    return pl.Series(prices, nan_to_null=True).cast(pl.String).cast(pl.Float64)  # 12.75, not 12.7500001


def sales_evidence(
    histories: Histories, items: int, end: float, has_time: bool
) -> tuple[dict[str, pl.Series], float]:
    """Return the catalogue's fields on sales, and the time before which a first sale does not date a product."""
    events, first, _ = spans(histories.items, items, histories.times, np.ones(len(histories.items), np.bool_))
    start = first[events > 0].min(initial=end)
    sold = histories.kinds == PURCHASE
    bought = np.zeros(items, np.bool_)
    bought[histories.items[sold]] = True
    sold &= histories.times > end - _RECENT_DAYS * DAY
    units = np.bincount(histories.items[sold], np.nan_to_num(histories.values[sold], nan=1), items)
    days = np.clip((end - start) / DAY, 1, _RECENT_DAYS) if has_time else _RECENT_DAYS
    fields = {
        f.WAS_SEEN: pl.Series(events > 0),
        f.WAS_BOUGHT: pl.Series(bought),
        f.FIRST_SOLD: pl.Series(np.where((events > 0) & has_time, first, np.nan), nan_to_null=True),
        f.DAILY_SALES: pl.Series(units / days),
    }
    return fields, float(start + max(_SETTLING_DAYS * DAY, (end - start) / 4))

"""What the ranker knows of each product, whoever asks. Sales are shares of the shop's, so that windows compare."""

import numpy as np

from endcap.arrays import Array, Floats
from endcap.data.dataset import Dataset
from endcap.data.events import DAY, PURCHASE, RETURN
from endcap.kernels.rows import last_of_each
from endcap.models.buy_again import repurchase_habits

_HALF_LIVES = (1.5, 5, 15, 45)
_WEEKS = 8
_PERIOD_ENDS = (0, 4, 8, 14, 21, 30, 42, 56, 75, 95, 120, 150, 185, 225, 270, 320)  # days ago
COMPARED = ("price", "popularity", "era")  # the first columns; each is also set against the person's usual


def item_stats(data: Dataset, pace: float) -> dict[str, Floats]:
    """`pace` scales every span of days, for a log too short to hold them."""
    events, count = data.histories, data.n_items
    items, liked = events.items, events.weights > 0
    bought = liked & (events.kinds == PURCHASE)
    votes = np.sqrt(events.weights / events.weights.max(initial=1e-9))
    sizes = np.bincount(events.baskets, liked)[events.baskets].astype(np.float32)
    order_share = votes / np.sqrt(np.maximum(sizes, 1))  # a huge order says little about each line

    def total(weights: Array) -> Array:
        return np.bincount(items, weights, count)

    def share(weights: Array) -> Array:
        sums = total(weights)
        return sums * (1000 / max(sums.sum(), 1e-20))

    sales, fans = total(liked), total(last_of_each(events.offsets, items, liked))
    repeat_rates, cycles = repurchase_habits(data)
    prices = np.log(data.prices, out=np.full(count, np.nan, np.float32), where=data.prices > 0)
    stats = {
        "price": np.nan_to_num(prices, nan=np.nanmedian(prices) if np.isfinite(prices).any() else 0),
        "popularity": np.log(share(votes) + 1e-3),
        "era": np.zeros(count) if data.has_time else _eras(data),
        "popularity: in small orders": share(order_share),
        "repeat rate: events per person": sales / (fans + 1),
        "repeat rate": repeat_rates,
        "repurchase cycle": cycles,
        "return rate": total(events.kinds == RETURN) / (total(bought) + 20),
        "conversion rate": total(bought) / (sales + 5) * (not bought[liked].all()),
        "order size": (total(liked * np.log1p(sizes)) + 1) / (sales + 1),
    }
    if not data.has_time:
        ends = np.zeros(len(items), np.bool_)
        ends[events.offsets[1:][events.lengths > 0] - 1] = True
        stats["popularity: as a last choice"] = (total(ends) + 0.5) / (sales + 3)
        stats["popularity: as a first choice"] = (total(np.roll(ends, 1)) + 0.5) / (sales + 3)
        stats["popularity: lately"] = share(
            0.6 ** (events.offsets[1:].repeat(events.lengths) - np.arange(len(items)))
        )
        stats["repeat rate: at once"] = (total((items == np.roll(items, -1)) & ~ends) + 0.3) / (sales + 5)
        return {name: column.astype(np.float32) for name, column in stats.items()}

    age = (np.maximum(data.end - events.times, 0) / (DAY * pace)).astype(np.float32)
    fresh = {half_life: np.exp2(-np.minimum(age / half_life, 60)) for half_life in _HALF_LIVES}
    recent = {half_life: share(votes * fresh[half_life]) for half_life in _HALF_LIVES}
    stats |= {f"popularity: last {half_life:g} days": column for half_life, column in recent.items()}
    floor = 100 / max(np.count_nonzero(sales), 1)
    for short, long in ((1.5, 15), (5, 15), (5, 45), (15, 45)):
        stats[f"trend: {short:g} over {long:g} days"] = (recent[short] + floor) / (recent[long] + floor)
    backwards = len(items) - events.offsets[::-1]
    first_time = last_of_each(backwards, items[::-1].copy(), liked[::-1].copy())[::-1]
    returning = events.baskets != events.baskets[events.offsets[:-1].repeat(events.lengths)]
    for half_life in (5, 15):
        stats[f"popularity: with new buyers, {half_life} days"] = share(
            first_time * returning * order_share * fresh[half_life]
        )
        stats[f"popularity: in small orders, {half_life} days"] = share(
            order_share / np.sqrt(np.maximum(sizes, 1)) * fresh[half_life]
        )
    stats["repeat rate: lately"] = (total((liked & ~first_time) * fresh[45]) + 0.3) / (
        total(returning * fresh[45]) + 2
    )

    week = (age / 7).astype(np.int64)
    within = liked & (week < _WEEKS)
    weekly = np.bincount(week[within] * count + items[within], order_share[within], _WEEKS * count).reshape(
        _WEEKS, count
    )
    weekly = weekly * (1000 / np.maximum(weekly.sum(axis=1, keepdims=True), 1e-20))
    stats["popularity: in a usual week"] = np.median(weekly, axis=0)
    stats["trend: swings between weeks"] = weekly.std(axis=0) / (weekly.mean(axis=0) + floor)
    stats["season: a year ago"] = (share(votes * (np.abs(age * pace - 358) < 10)) + floor) / (
        share(votes * (np.abs(age * pace - 378) < 10)) + floor
    )

    newest, oldest = np.full(count, 90, np.float32), np.zeros(count, np.float32)
    np.minimum.at(newest, items[liked], age[liked])
    np.maximum.at(oldest, items[liked], age[liked])
    stats["days since last sale"], stats["days since first sale"] = newest, oldest.clip(0, 90)
    stats["days since last sale: sales missed"] = newest * total(liked * fresh[15]) * np.exp2(newest / 15)
    if (priced := data.paid > 0).any():
        discount = (
            np.log(data.paid, out=np.zeros(len(items), np.float32), where=priced) - stats["price"][items]
        )
        for half_life in (1.5, 15):
            weights = priced * fresh[half_life]
            stats[f"discount: last {half_life:g} days"] = total(weights * discount) / (total(weights) + 0.5)
    return {name: column.astype(np.float32) for name, column in stats.items()}


def _eras(data: Dataset) -> Array:
    """With no dates, how late each item comes: the numbers that best put every step of a history at +1."""
    events = data.histories
    within = np.diff(events.rows) == 0
    before, after = events.items[:-1][within], events.items[1:][within]
    links = np.bincount(before, minlength=data.n_items) + np.bincount(after, minlength=data.n_items)
    eras = np.zeros(data.n_items)
    for _ in range(30):
        pull = np.bincount(after, eras[before] + 1, data.n_items) + np.bincount(
            before, eras[after] - 1, data.n_items
        )
        eras = 0.2 * eras + 0.8 * pull / (links + 0.5)
    return eras


def period_shares(data: Dataset, pace: float) -> dict[str, Array]:
    """Each item's share of the events in periods that lengthen into the past, and the time that each ends."""
    events = data.histories
    edges = data.end - np.array(_PERIOD_ENDS[::-1]) * DAY * pace
    periods = np.searchsorted(edges, events.times).clip(0, len(edges) - 1)
    counts = np.bincount(
        events.items * np.int64(len(edges)) + periods, events.weights > 0, data.n_items * len(edges)
    )
    counts = counts.reshape(-1, len(edges))
    return {
        "period_edges": edges,
        "period_shares": (counts / np.maximum(counts.sum(axis=0), 1)).astype(np.float32),
    }

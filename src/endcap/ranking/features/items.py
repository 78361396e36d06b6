"""What the ranker knows of each product, whoever asks. Sales are shares of the shop's, so that windows compare."""

import numpy as np

from endcap import progress
from endcap.arrays import Array, Floats, Indices
from endcap.data.dataset import Dataset
from endcap.data.events import DAY, PURCHASE, RETURN
from endcap.data.histories import Histories
from endcap.data.queries import Queries
from endcap.data.sums import HIGHEST, Sums, summed
from endcap.kernels.indexing import spans
from endcap.kernels.ranker import affinity
from endcap.kernels.rows import last_of_each
from endcap.models.base import State
from endcap.models.buy_again import repurchase_habits
from endcap.ranking.components import BuiltInComponent, FeatureBlock, Reads, SharedFits

_HALF_LIVES: tuple[float, ...] = (1.5, 5, 15, 45)
_HALF_LIVES_IN_LOG = (0.015, 0.06, 0.25)  # as shares of its visits
_WEEKS = 8
_LONGEST_SILENCE = 90  # days since a sale, beyond which it makes no difference
COMPARED = ("price", "popularity", "era")  # these are also set against the person's usual


class ItemStatistics(BuiltInComponent, FeatureBlock, name="item-features"):
    """The candidate's price, sales, trend and repeat rates."""

    def _learn(self, fits: SharedFits) -> State:
        return statistics_of(fits, self.config.pace).state

    def _fit(self, data: Dataset) -> State:
        progress.report("Counting sales")
        statistics = item_statistics(data, self.config.pace)
        return {
            "names": np.array(list(statistics), np.str_),
            "statistics": np.column_stack(list(statistics.values())),
        }

    def _prepare(self, data: Dataset) -> None:
        super()._prepare(data)
        self.names = tuple(self.state["names"].tolist())

    def column(self, name: str) -> Floats:
        """One statistic of every product."""
        return self.state["statistics"][:, self.names.index(name)].copy()

    def compute(self, queries: Queries, candidates: Indices, out: Floats) -> None:
        affinity.item_features(self.state["statistics"], candidates, out)


def statistics_of(fits: SharedFits, pace: float) -> ItemStatistics:
    """Counted once, for all the blocks that need one of them."""
    block = fits.history(ItemStatistics(pace=pace))
    assert isinstance(block, ItemStatistics)
    return block


class AgainstUsual(BuiltInComponent, FeatureBlock, name="usual-item-features"):
    """The candidate's price, popularity and era, beside those of what the person usually chooses."""

    names = tuple(f"{name}: {how}" for name in COMPARED for how in affinity.COMPARISON_FEATURES)
    reads = Reads.SEEDS

    def _learn(self, fits: SharedFits) -> State:
        statistics = statistics_of(fits, self.config.pace)
        return {"statistics": np.column_stack([statistics.column(name) for name in COMPARED])}

    def compute(self, queries: Queries, candidates: Indices, out: Floats) -> None:
        affinity.comparison_features(self.profile(queries).seeds, self.state["statistics"], candidates, out)


def item_statistics(data: Dataset, pace: float) -> dict[str, Floats]:
    """Ratios of sums over the events. What is added to a denominator keeps a rare product's ratio ordinary."""
    count, total = data.n_items, summed(count_sales, data, float(pace))
    listed = data.catalogue.numbers("price")
    prices = np.log(listed, out=np.full(count, np.nan, np.float32), where=listed > 0)
    np.divide(total["log paid"], total["priced"], out=prices, where=total["priced"] > 0)
    prices = np.nan_to_num(prices, nan=np.nanmedian(prices) if np.isfinite(prices).any() else 0)

    def share(name: str) -> Array:
        return total[name] * (1000 / max(total[name].sum(), 1e-20))

    sales, bought = total["sales"], total["bought"]
    repeat_rates, cycles = repurchase_habits(data)
    stats = {
        "price": prices,
        "popularity": np.log(share("votes") + 1e-3),
        "era": np.zeros(count) if data.has_time else _eras(data),
        "popularity: in small orders": share("order share"),
        "repeat rate: events per person": sales / (total["fans"] + 1),
        "repeat rate": repeat_rates,
        "repurchase cycle": cycles,
        "return rate": total["returns"] / (bought + 20),
        "conversion rate": bought / (sales + 5) * (bought.sum() < sales.sum()),
        "order size": (total["order size"] + 1) / (sales + 1),
    }
    if not data.has_time:
        stats["popularity: as a last choice"] = (total["last"] + 0.5) / (sales + 3)
        stats["popularity: as a first choice"] = (total["first"] + 0.5) / (sales + 3)
        stats["popularity: lately"] = share("lately")
        stats["repeat rate: at once"] = (total["at once"] + 0.3) / (sales + 5)
        if not len(data.users) and not len(data.visitors):
            stats |= _in_latest_visits(data)
        return {name: column.astype(np.float32) for name, column in stats.items()}

    recent = {half_life: share(f"votes {half_life}") for half_life in _HALF_LIVES}
    stats |= {f"popularity: last {half_life:g} days": column for half_life, column in recent.items()}
    floor = 100 / max(int(np.count_nonzero(sales)), 1)
    for short, long in ((1.5, 15), (5, 15), (5, 45), (15, 45)):
        stats[f"trend: {short:g} over {long:g} days"] = (recent[short] + floor) / (recent[long] + floor)
    for half_life in (5, 15):
        stats[f"popularity: with new buyers, {half_life} days"] = share(f"new buyers {half_life}")
        stats[f"popularity: in small orders, {half_life} days"] = share(f"small orders {half_life}")
    stats["repeat rate: lately"] = (total["repeats"] + 0.3) / (total["returning"] + 2)
    weekly = total["weekly"] * (1000 / np.maximum(total["weekly"].sum(axis=0, dtype=np.float64), 1e-20))
    stats["popularity: in a usual week"] = np.median(weekly, axis=1)
    stats["trend: swings between weeks"] = weekly.std(axis=1) / (weekly.mean(axis=1) + floor)
    stats["season: a year ago"] = (share("coming season") + floor) / (share("past season") + floor)
    newest, oldest = (
        (age / (DAY * pace)).clip(0, _LONGEST_SILENCE)
        for age in (data.end - total[f"{HIGHEST}time"], data.end + total[f"{HIGHEST}-time"])
    )
    stats["days since last sale"], stats["days since first sale"] = newest, oldest
    stats["days since last sale: sales missed"] = newest * total["recent sales"] * np.exp2(newest / 15)
    for days in (1.5, 15):
        priced = total[f"priced {days}"]
        stats[f"discount: last {days:g} days"] = (total[f"log paid {days}"] - prices * priced) / (
            priced + 0.5
        )
    return {name: column.astype(np.float32) for name, column in stats.items()}


def count_sales(data: Dataset, pace: float) -> Sums:
    count = data.n_items
    weekly, sums = np.zeros((count, _WEEKS), np.float32), None
    for events, span in data.histories.blocks():
        items, liked = events.items, events.weights > 0
        votes = np.sqrt(events.weights)
        priced = data.paid[span] > 0
        log_paid = np.log(np.where(priced, data.paid[span], np.float32(1)))
        baskets = events.baskets - events.baskets.min(initial=2**31 - 1)
        sizes = np.bincount(baskets, liked)[baskets].astype(np.float32)
        order_share = votes / np.sqrt(np.maximum(sizes, 1))  # a huge order says little about each line
        amounts = {
            "sales": liked,
            "fans": last_of_each(events.offsets, items, liked),
            "votes": votes,
            "order share": order_share,
            "bought": liked & (events.kinds == PURCHASE),
            "returns": events.kinds == RETURN,
            "order size": liked * np.log1p(sizes),
            "priced": priced,
            "log paid": log_paid,
        }
        if data.has_time:
            age = (np.maximum(data.end - events.times, 0) / (DAY * pace)).astype(np.float32)
            fresh = {half_life: np.exp2(-np.minimum(age / half_life, 60)) for half_life in _HALF_LIVES}
            amounts |= _by_age(events, fresh, votes, order_share, sizes)
            for half_life in (1.5, 15):
                amounts[f"priced {half_life}"] = priced * fresh[half_life]
                amounts[f"log paid {half_life}"] = log_paid * fresh[half_life]
            # A year ago: the days that followed this date, and those that led up to it.
            amounts["coming season"] = votes * (np.abs(age * pace - 358) < 10)
            amounts["past season"] = votes * (np.abs(age * pace - 378) < 10)
            lately = np.flatnonzero(liked & (age < 7 * _WEEKS))
            cells = (age[lately] / 7).astype(np.int64).clip(0, _WEEKS - 1) + items[lately] * np.int64(_WEEKS)
            np.add.at(weekly.ravel(), cells, order_share[lately])
        else:
            amounts |= _by_position(events)
        sums = np.zeros((count, len(amounts))) if sums is None else sums
        affinity.add_by_item(items, np.array(list(amounts.values()), np.float32), sums)
    assert sums is not None  # there is always a block
    _, first, last = spans(data.histories.items, count, data.histories.times, data.histories.weights > 0)
    times = {f"{HIGHEST}time": last, f"{HIGHEST}-time": -first}
    return (
        dict(zip(amounts, np.ascontiguousarray(sums.T, np.float32), strict=True)) | times | {"weekly": weekly}
    )


def _by_age(
    events: Histories, fresh: dict[float, Floats], votes: Floats, order_share: Floats, sizes: Floats
) -> dict[str, Array]:
    items, liked = events.items, events.weights > 0
    backwards = len(items) - events.offsets[::-1]
    first_time = last_of_each(backwards, items[::-1].copy(), liked[::-1].copy())[::-1]
    returning = events.baskets != events.baskets[events.offsets[:-1].repeat(events.lengths)]
    amounts = {f"votes {half_life}": votes * fresh[half_life] for half_life in _HALF_LIVES}
    for half_life in (5, 15):
        amounts[f"new buyers {half_life}"] = first_time * returning * order_share * fresh[half_life]
        amounts[f"small orders {half_life}"] = order_share / np.sqrt(np.maximum(sizes, 1)) * fresh[half_life]
    return amounts | {
        "repeats": (liked & ~first_time) * fresh[45],
        "returning": returning * fresh[45],
        "recent sales": liked * fresh[15],
    }


def _by_position(events: Histories) -> dict[str, Array]:
    items = events.items
    ends = np.zeros(len(items), np.bool_)
    ends[events.offsets[1:][events.lengths > 0] - 1] = True
    return {
        "last": ends,
        "first": np.roll(ends, 1),
        "lately": 0.6 ** (events.offsets[1:].repeat(events.lengths) - np.arange(len(items))),
        "at once": (items == np.roll(items, -1)) & ~ends,
    }


def _in_latest_visits(data: Dataset) -> dict[str, Array]:
    """With no dates, a visit's place in the log stands for its age."""
    events = data.histories
    last = int(np.flatnonzero(events.lengths).max(initial=1))
    ages = (1 - np.arange(len(events)) / last).clip(0)

    def share(half_life: float) -> Array:
        weights = np.exp2(-ages / half_life).repeat(events.lengths) * (events.weights > 0)
        return np.bincount(events.items, weights, data.n_items) * (data.n_items / max(weights.sum(), 1e-20))

    stats, usual = {}, share(np.inf)
    for half_life in _HALF_LIVES_IN_LOG:
        recent = stats[f"popularity: last {half_life:.1%} of visits"] = share(half_life)
        stats[f"trend: last {half_life:.1%} of visits"] = (recent + 0.2) / (usual + 0.2)
    return stats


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

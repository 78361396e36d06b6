"""Whether some customers get worse, costlier or narrower lists than others, and who gets the exposure."""

from collections.abc import Sequence
from math import ceil
from typing import Annotated

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveInt

from endcap import progress
from endcap.arrays import Array, Indices, Mask
from endcap.catalogue.attributes import FULL_PRICES
from endcap.data.dataset import Dataset
from endcap.data.events import DAY
from endcap.data.placements import POLICIES, TRAINED_PLACEMENTS, Seeds
from endcap.data.ragged import Ragged
from endcap.engine.engine import Engine
from endcap.engine.requests import MAX_N
from endcap.errors import ConfigError, DataError
from endcap.evaluation.fairness.groups import FOUR_FIFTHS, Measure, compare, partitions
from endcap.evaluation.fairness.results import Audit, Breadth, Concentration
from endcap.kernels.rows import best_in_rows
from endcap.merchandising.shelf import Shelf
from endcap.metrics.disparity import gini
from endcap.metrics.intervals import difference, estimate
from endcap.metrics.variety import diversity, mean_of_lists, traits_of
from endcap.options import Options
from endcap.training.backtest import lists_for, ndcg_of
from endcap.training.replay import Replay

PERSONAL_KINDS = [kind for kind in TRAINED_PLACEMENTS if POLICIES[kind].seeds is Seeds.HISTORY]
_SALE_DAYS, _SALE_DEPTH = 14, 0.1  # a product is on sale if it lately sold this far under its usual price


class AuditSettings(Options):
    k: Annotated[int, Field(ge=1, le=MAX_N)] = 10
    min_group: Annotated[int, Field(ge=10)] = 20  # smaller groups are neither shown nor named
    max_customers: PositiveInt = 20_000
    seed: NonNegativeInt = 0


def audit(
    engine: Engine,
    by: str | Sequence[str] = (),
    *,
    placement: str = "home",
    replay: Replay | None = None,
    k: int = 10,
    min_group: int = 20,
    max_customers: int = 20_000,
    seed: int = 0,
) -> Audit:
    """Compare groups of customers on the lists that the engine gives them today, rules included.

    Args:
        by: Columns of the customer list, `region` or `device`; "postcode:3" groups by the first three characters.
        replay: Measures accuracy; pass one that you keep, to save its fit.
        k: The length of the lists.
        min_group: Smaller groups are neither shown nor named.
        max_customers: Beyond this many, a random sample is audited.
    """
    options = {"k": k, "min_group": min_group, "max_customers": max_customers, "seed": seed}
    auditor = Auditor(engine.data, by, AuditSettings.parse(options, "audit"))
    if engine.settings.kind_of(placement) not in PERSONAL_KINDS:
        raise ConfigError(
            f"Lists for {placement!r} are not made for one customer. Audit one of: {', '.join(PERSONAL_KINDS)}."
        )
    replay = replay or Replay(engine, auditor.settings.max_customers)
    tested = replay.cases(placement)
    scores = (
        ndcg_of(replay.engine(placement), placement, tested, auditor.settings.k)
        if len(tested)
        else np.empty(0)
    )
    return auditor.examine(engine, placement, tested.people, scores)


class Auditor:
    """Draws the customers and checks the attributes before any model is fitted."""

    def __init__(self, data: Dataset, by: str | Sequence[str], settings: AuditSettings) -> None:
        count = len(data.users) or data.n_people
        if not count:
            raise DataError("This shop has no customers to audit yet. Train it on an export of orders.")
        self.settings = settings
        drawn = np.random.default_rng(settings.seed).permutation(count)[: settings.max_customers]
        self._people = np.sort(drawn).astype(np.int32)
        self._partitions = partitions(data, [by] if isinstance(by, str) else by, self._people)

    def examine(self, engine: Engine, placement: str, tested: Indices, ndcg: Array) -> Audit:
        """`tested` is the person of each backtest case, and `ndcg` its score."""
        progress.report("Auditing")
        data, people, k = engine.data, self._people, self.settings.k
        queries = data.queries_for(people)
        lists = lists_for(engine, placement, queries, k)
        lists[lists >= data.n_items] = -1  # added since training, so nothing is known to compare them by
        interests, nothing = queries.interests(), Ragged.empty(len(people))
        own, _ = best_in_rows(
            interests.offsets,
            interests.items,
            interests.weights,
            k,
            data.offered,
            nothing.offsets,
            nothing.items,
        )
        traits, alike_by = traits_of(data)
        variety = Measure(diversity(lists, traits), diversity(own, traits))
        measures = {"accuracy": Measure(_mean_by_person(tested, ndcg, data.n_people)[people])}
        notes = []
        listed = engine.shelf.numbers("price")[: data.n_items]
        prices = np.where(np.isnan(listed), data.prices, listed)
        logs = np.log(prices, out=np.full(len(prices), np.nan), where=prices > 0)
        on_sale = discounted(engine.shelf)
        for name, of_items, known, lack in (
            ("price", logs, not np.isnan(logs).all(), "No product has a price, so price level"),
            (
                "discount",
                on_sale,
                on_sale.any(),
                "No product is known to be discounted, so discount exposure",
            ),
        ):
            if known:
                measures[name] = Measure(mean_of_lists(lists, of_items), mean_of_lists(own, of_items))
            else:
                notes.append(f"{lack} was not measured.")
        breakdowns, findings = compare(
            self._partitions, measures | {"diversity": variety}, self.settings.min_group
        )
        for each in breakdowns:
            if len(each.groups) < 2:
                notes.append(
                    f"{each.attribute} has under two groups of {self.settings.min_group} customers, so nothing was "
                    f"compared. Group it more coarsely, as in {each.attribute.partition(':')[0]}:2."
                )
            elif sum("accuracy" in group.measures for group in each.groups) < 2:
                notes.append(
                    f"Too few customers came back in the backtest to compare accuracy by {each.attribute}."
                )
        if not breakdowns:
            notes.append(
                "No groups were compared. Give a customer list with --users, and name a column with --by."
            )
        exposure, demand = _concentration(lists, data.offered), _concentration(own, data.offered)
        breadth = _breadth(variety, alike_by, self.settings.min_group)
        return Audit(
            placement,
            k,
            len(people),
            self.settings.min_group,
            findings,
            breakdowns,
            exposure,
            demand,
            breadth,
            notes,
        )


def discounted(shelf: Shelf) -> Mask:
    """By the catalogue, where it says; else products that lately sold well under their usual price."""
    data = shelf.data
    if any(name in data.catalogue for name in ("discount", "on_sale", *FULL_PRICES)):
        return (np.fmax(shelf.numbers("discount"), shelf.numbers("on_sale")) > 0)[: data.n_items]
    events = data.histories
    lately = (data.paid > 0) & (events.times > data.end - _SALE_DAYS * DAY)
    items = events.items[lately]
    cheap = data.paid[lately] < (1 - _SALE_DEPTH) * data.prices[items]
    return np.bincount(items, cheap - 0.5, data.n_items) > 0


def _mean_by_person(people: Indices, values: Array, count: int) -> Array:
    cases = np.bincount(people + 1, minlength=count + 1)[1:]
    totals = np.bincount(people + 1, values, count + 1)[1:]
    return np.where(cases > 0, totals / np.maximum(cases, 1), np.nan)


def _concentration(lists: Indices, offered: Mask) -> Concentration:
    counts = np.sort(np.bincount(lists[lists >= 0], minlength=len(offered))[offered])[::-1]
    top = counts[: ceil(len(counts) / 10)].sum() / max(int(counts.sum()), 1)
    return Concentration(gini(counts), float(top), int(np.count_nonzero(counts)) / max(len(counts), 1))


def _breadth(variety: Measure, alike_by: str, fewest: int) -> Breadth | None:
    assert variety.chosen is not None
    both = ~np.isnan(variety.shown + variety.chosen)
    if both.sum() < fewest:
        return None
    lists, histories = estimate(variety.shown[both]), estimate(variety.chosen[both])
    gap = difference(variety.shown[both], variety.chosen[both])
    return Breadth(
        lists, histories, gap, gap.high < 0 and lists.mean < FOUR_FIFTHS * histories.mean, alike_by
    )

"""One split's cases, put to one engine after another and scored alike."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from endcap.arrays import Array, Indices, Mask
from endcap.data.cases import Cases
from endcap.data.dataset import Dataset
from endcap.data.events import DAY
from endcap.engine.engine import Engine
from endcap.engine.settings import EngineSettings
from endcap.errors import DataError
from endcap.evaluation.labels import BANDS
from endcap.evaluation.results import SampleSlot
from endcap.merchandising.sensitive import SensitiveProducts
from endcap.metrics.accuracy import accuracy, as_rows, hits
from endcap.metrics.variety import coverage, diversity, novelty, serendipity, traits_of
from endcap.models.base import Model
from endcap.training.backtest import Backtest, lists_for

NEW_DAYS = 30
_SAMPLES = 6
_TITLES_GIVEN = 4


class CaseScores(NamedTuple):
    """One value a case, by metric."""

    people: Indices
    values: dict[str, Array]


class Predictions(NamedTuple):
    predicted: Array
    actual: Array
    people: Indices


@dataclass(frozen=True)
class FoldResult:
    """What one engine scored in one fold."""

    scores: dict[str, CaseScores]  # on "all" cases, and on those that involve new items
    coverage: dict[str, float]
    tail: Array
    predictions: Predictions | None


class Fold:
    """What `evaluate` measures on one backtest, beyond the NDCG that training needs."""

    def __init__(
        self,
        backtest: Backtest,
        placement: str,
        settings: EngineSettings | None,
        cuts: Sequence[int],
        seed: int,
    ) -> None:
        self.backtest = backtest
        self.train, self.test = backtest.split
        self.placement, self._settings, self.cuts = placement, settings, cuts
        self.kind = settings.kind_of(placement) if settings else placement
        self.cases = backtest.cases(self.kind)
        if not len(self.cases):
            raise DataError(
                f"The hidden events give nothing to test the placement {placement!r} on. "
                "Try another placement or split, or a longer export."
            )
        train = self.train
        self.history_lengths = np.append(train.histories.lengths, 0)[self.cases.queries.users]
        bestsellers = self.engine({self.kind: backtest.bestsellers})
        self._bestseller_lists = lists_for(bestsellers, placement, self.cases.queries, max(cuts))
        self._sensitive = SensitiveProducts.on(bestsellers.shelf, bestsellers.settings.sensitive).bits
        self._audience = np.bincount(train.interests().items, minlength=train.n_items)
        self._traits, self.alike_by = traits_of(train)
        self._bands = _bands(self._audience, train.offered)
        self._unseen = train.offered & (np.bincount(train.histories.items, minlength=train.n_items) == 0)
        self.by_time = train.has_time and bool(self.test.histories.times.min() > train.end)
        self._new = self._unseen | (train.offered & _recent_arrivals(train)) if self.by_time else self._unseen
        self.sampled = self._draw_samples(np.random.default_rng(seed))

    @property
    def demand(self) -> Array:
        chosen = self.cases.truth.items
        return self._tail(chosen[self.train.offered[chosen]])

    @property
    def out_of_reach(self) -> float:
        """The share of right answers that no list may hold, as they were not on offer at the cut."""
        return float(1 - self.train.offered[self.cases.truth.items].mean())

    def engine(self, models: dict[str, Model]) -> Engine:
        """Return an engine of models fitted on the past, under the shop's rules if it gave any."""
        return self.backtest.engine(models, self._settings)

    def result_of(self, engine: Engine, k: int) -> FoldResult:
        """Score an engine on every metric. `k` is the length of list that the long tail is measured on."""
        asked = self.cases
        lists = lists_for(engine, self.placement, asked.queries, max(self.cuts))
        scores = {"all": self._scores(lists, asked)}
        people = np.count_nonzero(self.train.histories.lengths)
        for cut in self.cuts:
            obvious = as_rows(self._bestseller_lists[:, :cut]).followed_by(asked.queries.history.plain())
            scores["all"].values[f"diversity@{cut}"] = diversity(lists[:, :cut], self._traits)
            scores["all"].values[f"novelty@{cut}"] = novelty(lists[:, :cut], self._audience, int(people))
            scores["all"].values[f"serendipity@{cut}"] = serendipity(lists, asked.truth, obvious, cut)
        rows, for_new = asked.wanting(self._new)
        scores["new_items"] = self._scores(lists[rows], for_new)
        _, for_unseen = asked.wanting(self._unseen)
        only_unseen = lists_for(engine, self.placement, for_unseen.queries, max(self.cuts), self._unseen)
        scores["unseen_items"] = self._scores(only_unseen, for_unseen)
        return FoldResult(
            scores,
            {f"coverage@{cut}": coverage(lists[:, :cut], self.train.offered) for cut in self.cuts},
            self._tail(lists[:, :k]),
            self._predictions(engine),
        )

    def sample_lists(self, engine: Engine, k: int) -> list[list[SampleSlot]]:
        sample = self.cases.take(self.sampled)
        lists = engine.rank(self.placement, sample.queries, k)
        said = engine.reasons(lists)
        return [
            [
                SampleSlot(self._title(item), reason.text, bool(hit))
                for item, reason, hit in zip(*row, strict=False)
            ]
            for row in zip(lists.items, said, hits(lists.items, sample.truth), strict=True)
        ]

    def given(self, row: int) -> list[str]:
        """What a case's request showed, latest first."""
        queries = self.cases.queries
        if (text := queries.texts[row]) is not None:
            return [text]
        history = queries.history.between(row, row + 1)
        latest = dict.fromkeys(history.items[history.weights > 0][::-1].tolist())
        return [self._title(item) for item in list(latest)[:_TITLES_GIVEN]]

    def _title(self, item: int) -> str:
        """Samples are real people's, and a report gets passed around."""
        return "(a sensitive product)" if self._sensitive[item] else self.train.catalogue.titles[item]

    def _draw_samples(self, rng: np.random.Generator) -> Array:
        """From the longest history to the shortest, and blind to how any model fares."""
        order = np.argsort(-self.history_lengths + rng.random(len(self.cases)))
        return order[np.unique(((np.arange(_SAMPLES) + 0.5) / _SAMPLES * len(order)).astype(np.int64))]

    def _scores(self, lists: Indices, asked: Cases) -> CaseScores:
        values = {
            f"{name}@{cut}": per_row
            for cut in self.cuts
            for name, per_row in accuracy(lists, asked.truth, cut).items()
        }
        return CaseScores(asked.people, values)

    def _tail(self, items: Indices) -> Array:
        counts = np.bincount(self._bands[items[items >= 0]], minlength=len(BANDS))
        return counts / max(int(counts.sum()), 1)

    def _predictions(self, engine: Engine) -> Predictions | None:
        model = engine.pipeline(self.placement).model
        if not self.test.has_ratings or not hasattr(model, "predict_pairs"):
            return None
        ratings = self.test.histories.ratings
        people = ratings.rows
        return Predictions(model.predict_pairs(self.train, people, ratings.items), ratings.weights, people)


def _bands(audience: Array, offered: Mask) -> Array:
    """Each item's band of popularity among those on offer."""
    place = np.argsort(np.argsort(np.where(offered, -audience, 1), kind="stable"))
    return np.searchsorted(np.array(list(BANDS.values())[:-1]) * offered.sum(), place, side="right")


def _recent_arrivals(train: Dataset) -> Mask:
    """Items first seen shortly before the cut; in a young shop, in the last eighth of its life."""
    events = train.histories
    since = train.end - min(NEW_DAYS * DAY, (train.end - events.times.min(initial=train.end)) / 8)
    return np.bincount(events.items[events.times <= since], minlength=train.n_items) == 0

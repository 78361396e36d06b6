"""Rolling windows: a feature store fitted on what came before each, and examples from what happened in it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from endcap import compute, progress
from endcap.data.cases import cases
from endcap.data.dataset import Dataset
from endcap.data.placements import POLICIES, RARE_REPEATS
from endcap.data.splits import Split, Splitter
from endcap.models.fits import Fits
from endcap.ranking.components import SharedFits
from endcap.ranking.defaults import Spec, Specs, default_sources
from endcap.ranking.examples import VISITS_TO_LEARN, Examples, examples_of, n_cases
from endcap.ranking.sources import describe_catalogue
from endcap.ranking.store import FeatureStore
from endcap.ranking.tasks import RankingTask

# For one window. A dated case has many right answers; any other has about one.
_DATED_CASES, _UNDATED_CASES = 10_000, 50_000
_CASES_OF_VISITS = 30_000  # fewer, since three windows' are kept
_ENOUGH_DATED = 4000  # cases whose candidates hold a right answer. Without dates, a full window's cases do
_SHARE_ABOUT_PRODUCTS = 0.4  # of the undated cases: a product or two leave less to learn than a history
_MOST_WINDOWS, _USUAL_WINDOWS, _FEWEST_WINDOWS = 8, 3, 2  # each further one gains little
# Over all windows, with dates and without. It lets a small shop have more than usual.
_EVENTS_TO_REFIT = {True: 3_000_000, False: 600_000}
_LARGE_SHOP = 2_000_000  # events; it has the fewest, since each takes a fit of the feature store
# Longer training gains about 1%, but would double a small shop's wait.
_EVENTS_PER_EFFORT, _MOST_EFFORT = 200_000, 2.5
_SIGNED_IN_ANSWERS = 16_000  # in a window. Such a case costs the most, as it reads a history and a cart
_EXAMPLES_PER_WINDOW = 250_000
_MISSES_KEPT = (0.08, 0.3)  # the least and the most, as shares of the candidates that were passed over


@dataclass(frozen=True, eq=False)
class TrainingConfig:
    """How one shop's feature stores and training examples are made."""

    data: Dataset
    splitter: Splitter
    sources: Specs
    seed: int = 0
    any_interest: bool = False  # views and clicks count as right answers too
    own_sources: tuple[Spec, ...] = ()  # the user's models
    own_features: tuple[Spec, ...] = ()  # the user's feature blocks

    @staticmethod
    def suited_to(data: Dataset, seed: int = 0) -> "TrainingConfig":
        splitter = Splitter.suited_to(data)
        return TrainingConfig(data, splitter, default_sources(data, splitter), seed)

    @property
    def effort(self) -> float:
        """What scales the epochs of a ranker that is to serve."""
        return float(np.clip(self.data.n_events / _EVENTS_PER_EFFORT, 1, _MOST_EFFORT))

    @cached_property
    def _catalogue_fits(self) -> Fits:
        return Fits(self.data)

    def feature_store(self, fits: Fits) -> FeatureStore:
        """Fit the sources and feature blocks on `fits.data`."""
        store = FeatureStore(
            sources=self.sources,
            own_sources=self.own_sources,
            own_features=self.own_features,
            method=self.splitter.method,
            pace=self.splitter.pace,
        )
        return store.fit_with(SharedFits(fits, self._catalogue_fits))

    def task_of(self, kind: str) -> RankingTask:
        """Where nobody views, or buys a product twice, `discover` is the same list as `home`.

        Where nobody is known beyond a visit, it is that list less the visit's few products.
        """
        is_like_home = self.data.repeat_rate < RARE_REPEATS and not self.data.has_views
        is_like_home |= self.splitter.method == "visits"
        return RankingTask.of("home" if is_like_home and POLICIES[kind].predicts_next else kind)

    def tasks_of(self, kind: str) -> list[RankingTask]:
        """What a ranker for this kind of list has to learn."""
        task = self.task_of(kind)
        has_customers = POLICIES[kind].is_about_products and len(self.data.users) > 0
        return [task, task._replace(signed_in=True)] if has_customers else [task]

    def _cases_per_window(self, task: RankingTask, share: float) -> int:
        if self.splitter.method == "days":
            return _DATED_CASES
        share *= _SHARE_ABOUT_PRODUCTS if POLICIES[task.kind].is_about_products else 1
        return int(share * (_CASES_OF_VISITS if self.splitter.latest else _UNDATED_CASES))

    def has_enough(self, task: RankingTask, windows: list[Examples], share: float = 1) -> bool:
        """Whether more examples would teach a task little. `share` asks for fewer."""
        if self.splitter.method != "days":
            if task.signed_in and sum(each.wanted for each in windows) >= 1.5 * _SIGNED_IN_ANSWERS:
                return True
            return sum(each.asked for each in windows) >= 0.9 * self._cases_per_window(task, share)
        if 0 < sum(each.visits for each in windows) < share * VISITS_TO_LEARN:
            return False
        return n_cases(windows) >= share * _ENOUGH_DATED

    def examples(
        self, store: FeatureStore, split: Split, task: RankingTask, share: float = 1
    ) -> Examples | None:
        """None where the window has nothing to teach."""
        asked = cases(
            split,
            task.kind,
            limit=self._cases_per_window(task, share),
            answers=_SIGNED_IN_ANSWERS if task.signed_in else None,
            seed=self.seed + 1,
            any_interest=self.any_interest,
            signed_in=task.signed_in,
        )
        # Cold users all look alike, so a few teach as much as many.
        cold = asked.first_timers
        asked = asked.take(np.flatnonzero(~cold | (cold.cumsum() <= max(len(asked) // 20, 20))))
        if not len(asked):
            return None
        kept = float(np.clip(_EXAMPLES_PER_WINDOW / len(asked) / 400, *_MISSES_KEPT))
        examples = examples_of(store, split.train, task, asked, kept, self.seed)
        return examples if len(examples.sizes) else None

    def earlier_windows(self, past: Dataset) -> Iterator[Split]:
        """The latest first. A small shop's overlap by half, which makes more of its few cases."""
        events = max(self.data.n_events, 1)
        fewest = _FEWEST_WINDOWS if events > _LARGE_SHOP else _USUAL_WINDOWS
        count = int(
            np.clip(_EVENTS_TO_REFIT[self.splitter.method == "days"] // events, fewest, _MOST_WINDOWS)
        )
        windows = self.splitter.windows(past, self.seed + 1, overlapping=count == _MOST_WINDOWS)
        for _, split in zip(range(count), windows, strict=False):
            if split.train.n_events * 3 < past.n_events:
                return
            yield split

    def gather(
        self,
        past: Dataset,
        tasks: Sequence[RankingTask],
        share: float = 1,
        known: Mapping[RankingTask, list[Examples]] | None = None,
    ) -> dict[RankingTask, list[Examples]]:
        """Examples from the windows of `past`, after any that are `known`, until each task `has_enough`."""
        found = {task: list(known[task]) if known else [] for task in tasks}
        if not (tasks := [task for task in tasks if not self.has_enough(task, found[task], share)]):
            return found
        describe_catalogue(self._catalogue_fits)  # once, and not on every worker of a cluster

        def windows() -> Iterator[tuple[Split, Sequence[RankingTask]]]:
            for number, split in enumerate(self.earlier_windows(past), 1):
                progress.report(f"Gathering examples for the ranker, window {number}")
                yield split, tasks

        for seen, examples_by_task in enumerate(
            compute.spread(_window_examples, windows(), self, share, ahead=1), 1
        ):
            for task in tasks:  # a window that began early may have more than is still wanted
                if examples := examples_by_task[task]:
                    found[task].append(examples)
            tasks = [task for task in tasks if not self.has_enough(task, found[task], share)]
            if not tasks or (seen >= _FEWEST_WINDOWS and not any(found.values())):
                break
        return found


def _window_examples(
    split: Split, tasks: Sequence[RankingTask], config: TrainingConfig, share: float
) -> dict[RankingTask, Examples | None]:
    store = config.feature_store(Fits(split.train))
    return {task: config.examples(store, split, task, share) for task in tasks}

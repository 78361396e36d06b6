"""How `auto` chooses: for each placement, the best single model, or the ranker if it does better still."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace

from endcap import compute, progress
from endcap.data.dataset import Dataset
from endcap.data.placements import POLICIES
from endcap.data.splits import Split
from endcap.metrics.intervals import leads, lift
from endcap.models.base import Model, State
from endcap.models.fits import Fits
from endcap.models.hybrids import ColdStart
from endcap.models.registry import ModelSpec, create
from endcap.ranking.examples import FEWEST_RANKER_CASES, Examples, n_cases
from endcap.ranking.ranker import Ranker, with_signed_in
from endcap.ranking.store import FeatureStore
from endcap.ranking.tasks import RankingTask
from endcap.ranking.windows import TrainingConfig
from endcap.training.backtest import Backtest
from endcap.training.settings import TrainSettings
from endcap.training.single_models import FEWEST_CASES, best_single_model, default_models
from endcap.training.tuning import tuned_sources

_EVENTS_FOR_RANKER = 20_000
_MOST_CASES = 5000  # of each placement, in a backtest
_ANSWERS_TO_CHOOSE, _ANSWERS_TO_PRINT = 5000, 10_000  # a basket's many answers make each case tell more
_TRIAL_EXAMPLES = 0.25  # the share of its examples that a ranker gets, to show whether it wins
_TRIAL_EFFORT = 0.7  # and of its epochs
_TREES = 100  # beside the network. They gain about 1% where a case has one answer, and nothing elsewhere
CHOSEN_BY_BACKTEST = ("home", "discover", "cart", "similar", "buy_again")


def backtest_on(
    split: Split, data: Dataset, settings: TrainSettings, answers: int = _ANSWERS_TO_PRINT
) -> Backtest:
    """Return the backtest that training makes of one window of `data`."""
    return Backtest(
        data,
        split,
        objective=settings.objective,
        max_cases=_MOST_CASES,
        enough_answers=answers,
        seed=settings.seed,
    )


@dataclass
class Selection:
    """What to fit for each placement, on whatever span of the history."""

    config: TrainingConfig
    settings: TrainSettings
    singles: dict[str, ModelSpec]  # by placement; the ranker takes the place of those that it won
    ranked: list[str] = field(default_factory=list)  # the placements that the ranker won
    examples: dict[RankingTask, list[Examples]] = field(default_factory=dict)  # the latest first
    learned: dict[RankingTask, State] = field(default_factory=dict)
    lifts: dict[str, float] = field(default_factory=dict)  # of the ranker over the best single model
    notes: list[str] = field(default_factory=list)

    def feature_store(self, fits: Fits) -> FeatureStore | None:
        """Fit the rankers' features, if any placement has a ranker."""
        return self.config.feature_store(fits) if self.ranked else None

    def models(self, fits: Fits, store: FeatureStore | None) -> dict[str, Model]:
        """Fit every placement's model on `fits.data`."""
        models: dict[str, Model] = {}
        for kind, spec in self.singles.items():
            if store is not None and kind in self.ranked:
                models[kind] = self.ranker_over(kind, store, fits.data)
            else:
                models[kind] = fits(spec)
        return _with_cold_start(models, fits.data)

    def ranker_over(self, kind: str, store: FeatureStore, data: Dataset) -> Ranker:
        """Return the placement's ranker as last trained, reading features that were fitted on `data`."""
        task = self.config.task_of(kind)
        learned = self.learned[task]
        if (signed_in := task._replace(signed_in=True)) in self.learned:
            learned = with_signed_in(learned, self.learned[signed_in])
        return self._ranker(kind).over(learned, store, data)

    def replace_model(self, kind: str, spec: ModelSpec) -> None:
        """Give a placement this single model, whatever it had."""
        self.singles[kind] = spec
        self.ranked = [each for each in self.ranked if each != kind]
        self.drop_unused_examples()

    def drop_unused_examples(self) -> None:
        needed = {self.config.task_of(kind).kind for kind in self.ranked}
        self.examples = {task: windows for task, windows in self.examples.items() if task.kind in needed}

    def add_examples(self, split: Split, store: FeatureStore | None) -> None:
        """Keep a window's examples for the final fit, once it has served as a test."""
        if store is None:
            return
        for task, earlier in self.examples.items():
            if examples := self.config.examples(store, split, task):
                earlier.insert(0, examples)

    def train_rankers(self, effort: float) -> None:
        """Train a scorer for each task on its examples so far, side by side and the largest first."""
        tasks = sorted(
            self.examples,
            key=lambda task: -sum(len(each.gains) * len(each.features) for each in self.examples[task]),
        )
        if tasks:
            progress.report(f"Training the ranker for {', '.join(map(str, tasks))}")
        states = compute.run(
            lambda task: self._ranker(task.kind).learn(self.examples[task], 1, effort), tasks
        )
        self.learned = dict(zip(tasks, states, strict=True))

    def _ranker(self, kind: str) -> Ranker:
        has_trees = self.config.splitter.method in ("last", "visits") and not POLICIES[kind].is_about_products
        trees = _TREES if has_trees else 0
        return Ranker(kind=kind, objective=self.settings.objective, trees=trees, seed=self.settings.seed)


def select_models(
    config: TrainingConfig, past: Dataset, settings: TrainSettings, open_kinds: Collection[str]
) -> Selection:
    """Choose the models of `open_kinds` on the last window of `past`, having fitted them on what came before."""
    selection = Selection(config, settings, default_models(config.data))
    kinds = [kind for kind in CHOSEN_BY_BACKTEST if kind in open_kinds]
    if not kinds:
        return selection
    split = next(config.splitter.windows(past, settings.seed + 2), None)
    backtest = split and backtest_on(split, config.data, settings, _ANSWERS_TO_CHOOSE)
    testable = [kind for kind in kinds if backtest and len(backtest.cases(kind)) >= FEWEST_CASES]
    if not backtest or not testable:
        if config.data.n_events:
            selection.notes.append(
                "There is too little history to choose models by backtest, so simple ones are used."
            )
        return selection
    suits_ranker = config.data.n_events >= _EVENTS_FOR_RANKER
    if suits_ranker or settings.budget:
        config = selection.config = replace(config, sources=tuned_sources(config, backtest, settings.budget))
    for kind in testable:
        progress.report(f"Comparing models for {kind}")
        tested_later = settings.backtest and kind in settings.placements
        selection.singles[kind] = best_single_model(kind, config, backtest, tested_later)
    if suits_ranker:
        _try_ranker(selection, backtest, testable)
    else:
        selection.notes.append(
            f"With under {_EVENTS_FOR_RANKER:,} events a learned ranker would fit noise, "
            "so each placement has the single model that did best."
        )
    return selection


def _try_ranker(selection: Selection, backtest: Backtest, kinds: list[str]) -> None:
    """Train rankers on the windows before the backtest, and keep each where it beats the single model."""
    config = selection.config
    # Without views, an alternative is defined by likeness, which a ranker would only learn back.
    kinds = [kind for kind in kinds if kind != "similar" or config.data.has_views]
    tasks = list(dict.fromkeys(task for kind in kinds for task in config.tasks_of(kind)))
    # Random windows are drawn again for the final fit, so a few examples do for now.
    found = config.gather(backtest.train, tasks, share=_TRIAL_EXAMPLES if config.splitter.is_random else 1)
    selection.examples = {task: each for task, each in found.items() if n_cases(each) >= FEWEST_RANKER_CASES}
    kinds = [kind for kind in kinds if config.task_of(kind) in selection.examples]
    if not kinds:
        selection.notes.append(
            "Too few shoppers come back for a learned ranker, so each placement has a single model."
        )
        return
    selection.train_rankers(_TRIAL_EFFORT)
    store = config.feature_store(backtest.fits)
    for kind in kinds:
        progress.report(f"Testing the ranker for {kind}")
        single = backtest.fits(selection.singles[kind])
        ranker_scores = backtest.score(kind, selection.ranker_over(kind, store, backtest.train))
        single_scores = backtest.score(kind, single)
        # The ranker reads the single models' scores, so where the two are level it is the better bet.
        if not ranker_scores.any() or leads(single_scores, ranker_scores):
            selection.notes.append(f"For {kind}, the ranker did not beat {single.name}, which is kept.")
            continue
        selection.ranked.append(kind)
        if single_scores.any():
            selection.lifts[kind] = lift(ranker_scores, single_scores).mean
        _try_signed_in(selection, backtest, kind, store)
    selection.drop_unused_examples()
    if config.splitter.is_random:
        # Windows of the whole history are as dense as what will be served, and these are not.
        selection.examples = {task: [] for task in selection.examples}
    else:
        selection.add_examples(backtest.split, store)


def _try_signed_in(selection: Selection, backtest: Backtest, kind: str, store: FeatureStore) -> None:
    """Keep the scorer that also reads the customer only if it beats the one that ignores them."""
    task = RankingTask(kind, signed_in=True)
    if task not in selection.learned or not (cases := backtest.cases(kind, signed_in=True)):
        return

    def score() -> float:
        return backtest.score(kind, selection.ranker_over(kind, store, backtest.train), cases).mean()

    with_person, learned = score(), selection.learned.pop(task)
    if with_person > score():
        selection.learned[task] = learned
    else:
        del selection.examples[task]


def _with_cold_start(models: dict[str, Model], data: Dataset) -> dict[str, Model]:
    """Single models learn nothing of who a customer is, so until a first purchase their group has a say."""
    if create("demographic").obstacle(data):
        return models
    kinds = [kind for kind in models if POLICIES[kind].predicts_next and not isinstance(models[kind], Ranker)]
    distinct = {models[kind] for kind in kinds}
    wrapped = {model: ColdStart(visit=model).around(model, data) for model in distinct}
    return models | {kind: wrapped[models[kind]] for kind in kinds}

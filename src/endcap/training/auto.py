"""The default: for each placement, the ranker if it beats the best single model on days that it has not seen."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace

from endcap import compute, progress
from endcap.data.dataset import Dataset
from endcap.metrics.intervals import lift
from endcap.models.base import Model, State
from endcap.models.fits import Fits
from endcap.models.hybrids import ColdStart
from endcap.models.registry import ModelSpec, create
from endcap.ranking.examples import Examples
from endcap.ranking.ranker import Ranker
from endcap.ranking.signals import Signals
from endcap.ranking.windows import Recipe
from endcap.training.settings import TrainSettings
from endcap.training.simple import FEWEST_CASES, best_single, plain_models
from endcap.training.trial import Trial
from endcap.training.tuning import tuned_sources

_EVENTS_FOR_RANKER = 20_000
_CASES_FOR_RANKER = 300
_CHOSEN = ("home", "discover", "cart", "similar", "buy_again")
_TAUGHT_AS = {"buy_again": "home"}


@dataclass
class Plan:
    """What to fit for each placement, on whatever span of the history."""

    recipe: Recipe
    how: TrainSettings
    singles: dict[str, ModelSpec]
    ranked: list[str] = field(default_factory=list)  # the placements that the ranker won
    examples: dict[str, list[Examples]] = field(default_factory=dict)  # the latest first
    learned: dict[str, State] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    lifts: dict[str, float] = field(default_factory=dict)  # of the ranker over the best single model

    def ranker(self, kind: str) -> Ranker:
        return Ranker(kind=kind, objective=self.how.objective, seed=self.how.seed)

    def signals(self, fits: Fits) -> Signals | None:
        return self.recipe.signals(fits) if self.ranked else None

    def models(self, fits: Fits, signals: Signals | None) -> dict[str, Model]:
        models = {kind: fits(spec) for kind, spec in self.singles.items() if kind not in self.ranked}
        for kind in self.ranked:
            assert signals is not None
            models[kind] = self.ranker(kind).over(
                self.learned[_TAUGHT_AS.get(kind, kind)], signals, fits.data
            )
        return {kind: models[kind] for kind in self.singles}

    def absorb(self, trial: Trial, signals: Signals | None) -> None:
        """Keep a window's examples for the final fit, once it has served as a test."""
        if signals is None or self.recipe.holdout.is_random:
            return
        for kind, earlier in self.examples.items():
            if examples := self.recipe.examples(signals, trial.split, kind):
                earlier.insert(0, examples)

    def learn(self, effort: float = 1.0) -> None:
        kinds = sorted(self.examples, key=lambda kind: -sum(len(each.gains) for each in self.examples[kind]))
        if kinds:
            progress.report(f"Training the ranker for {', '.join(kinds)}")
        events = int(effort * self.recipe.data.n_events)
        threads = max(1, compute.thread_count() // max(len(kinds), 1))
        states = compute.run(
            lambda kind: self.ranker(kind).learn(Examples.joined(self.examples[kind]), events, threads),
            kinds,
        )
        self.learned = dict(zip(kinds, states, strict=True))


def plan_for(recipe: Recipe, past: Dataset, how: TrainSettings, open_kinds: Collection[str]) -> Plan:
    """Choose on the last window of `past`, having learned only from what came before it."""
    plan = Plan(recipe, how, plain_models(recipe.data))
    kinds = [kind for kind in _CHOSEN if kind in open_kinds]
    if not kinds:
        return plan
    split = next(recipe.holdout.windows(past, how.seed + 2), None)
    trial = split and Trial(split, recipe, how.objective)
    if not trial or all(len(trial.cases(kind)) < FEWEST_CASES for kind in kinds):
        if recipe.data.n_events:
            plan.notes.append(
                "There is too little history to choose models by backtest, so simple ones are used."
            )
        return plan
    roomy = recipe.data.n_events >= _EVENTS_FOR_RANKER
    if roomy or how.budget:
        recipe = plan.recipe = replace(recipe, sources=tuned_sources(recipe, trial, how.budget))
    for kind in kinds:
        progress.report(f"Comparing models for {kind}")
        plan.singles[kind] = best_single(kind, recipe, trial)
    if roomy:
        _try_ranker(plan, trial, [kind for kind in kinds if len(trial.cases(kind)) >= FEWEST_CASES])
    else:
        plan.notes.append(
            f"With under {_EVENTS_FOR_RANKER:,} events a learned ranker would fit noise, "
            "so each placement has the single model that did best."
        )
    return plan


def _try_ranker(plan: Plan, trial: Trial, kinds: list[str]) -> None:
    recipe = plan.recipe
    # Without views, "instead" is defined by likeness, which a ranker would only learn back.
    kinds = [kind for kind in kinds if kind != "similar" or recipe.data.has_views]
    taught = list(dict.fromkeys(_TAUGHT_AS.get(kind, kind) for kind in kinds))
    found = recipe.gather(trial.split.train, taught, effort=0.3 if recipe.holdout.is_random else 1)
    plan.examples = {
        kind: parts
        for kind, parts in found.items()
        if sum(len(each.sizes) for each in parts) >= _CASES_FOR_RANKER
    }
    plan.ranked = [kind for kind in kinds if _TAUGHT_AS.get(kind, kind) in plan.examples]
    if not plan.ranked:
        plan.notes.append(
            "Too few shoppers come back for a learned ranker, so each placement has a single model."
        )
        return
    plan.learn(effort=0.4)
    signals = recipe.signals(trial.fits)
    for kind in list(plan.ranked):
        progress.report(f"Testing the ranker for {kind}")
        ranker = plan.ranker(kind).over(plan.learned[_TAUGHT_AS.get(kind, kind)], signals, trial.split.train)
        ours, single = trial.marks(kind, ranker), trial.marks(kind, trial.fits(plan.singles[kind]))
        if ours.mean() <= single.mean():
            plan.ranked.remove(kind)
            plan.notes.append(
                f"For {kind}, the ranker did not beat {create(plan.singles[kind]).name}, which is kept."
            )
        elif single.any():
            plan.lifts[kind] = lift(ours, single).mean
    needed = {_TAUGHT_AS.get(kind, kind) for kind in plan.ranked}
    plan.examples = {kind: parts for kind, parts in plan.examples.items() if kind in needed}
    plan.absorb(trial, signals)


def welcoming(models: dict[str, Model], data: Dataset) -> dict[str, Model]:
    """Single models learn nothing of who a customer is, so until a first purchase their group has a say."""
    if create("demographic").obstacle(data):
        return models
    kinds = [kind for kind in ("home", "discover") if kind in models and not isinstance(models[kind], Ranker)]
    plain = {id(models[kind]): models[kind] for kind in kinds}
    wrapped = {key: ColdStart(visit=model).around(model, data) for key, model in plain.items()}
    return models | {kind: wrapped[id(models[kind])] for kind in kinds}

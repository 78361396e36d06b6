"""From a dataset to an engine."""

from dataclasses import replace
from typing import Any

from endcap import compute, progress
from endcap.compute.precompile import compiling_on_all_cores
from endcap.data.dataset import Dataset
from endcap.data.placements import PLACEMENTS
from endcap.engine.engine import Engine
from endcap.engine.modes import with_stored_lists
from endcap.engine.settings import EngineSettings
from endcap.errors import ConfigError
from endcap.models.approximate import check_installed
from endcap.models.base import Model
from endcap.models.fits import Fits
from endcap.models.popularity import Popular
from endcap.models.registry import ModelSpec, create, spec_of
from endcap.ranking.objectives import item_values
from endcap.ranking.ranker import Ranker
from endcap.ranking.signals import Signals
from endcap.ranking.windows import Recipe
from endcap.training.auto import Plan, plan_for, welcoming
from endcap.training.scorecard import scorecard
from endcap.training.searching import add_indexes
from endcap.training.settings import TrainSettings
from endcap.training.simple import phase_of
from endcap.training.sizing import check_memory, sample_of
from endcap.training.trial import Trial

_NAMED_MODEL_SERVES = ("home", "discover", "cart", "similar")


def train(
    data: Dataset, model: ModelSpec = "auto", *, settings: EngineSettings | None = None, **options: Any
) -> Engine:
    """Choose, backtest and fit a model for every placement. `options` are the fields of `TrainSettings`.

    A named model serves home, discover, cart and similar; a placement's own `model` setting outranks it.
    """
    if not isinstance(data, Dataset):
        raise ConfigError(
            f"train takes a Dataset, not a {type(data).__name__}. Make one with endcap.read(...)."
        )
    how, settings = TrainSettings.parse(options, "train"), settings or EngineSettings()
    item_values(data, how.objective)  # refuses an objective that the data cannot measure
    named = _named_models(data, model, settings, how)
    if how.approximate:
        check_installed()
    check_memory(data, sum(own.depth for own in settings.placements.values() if own.mode != "live"))
    with compute.limit_threads(how.threads), compiling_on_all_cores(model == "auto"):
        sample = sample_of(data, how.seed)  # only the final fit of a large shop reads everything
        recipe = replace(Recipe.fitting(sample, how.seed), any_interest=how.objective == "engagement")
        test = next(recipe.holdout.windows(sample, how.seed), None) if how.backtest else None
        if test is not None and any(create(spec).obstacle(test.train) for spec in named.values()):
            test = None
        left_to_us = {
            name: settings.kind_of(name) for name, own in settings.placements.items() if own.model == "auto"
        }
        open_kinds = {kind for kind in how.placements if kind not in named and model == "auto"} | set(
            left_to_us.values()
        )
        plan = plan_for(recipe, test.train if test else sample, how, open_kinds)
        plan.singles = {
            kind: spec for kind, spec in plan.singles.items() if kind not in named or kind in open_kinds
        }

        def fitted(fits: Fits, signals: Signals | None) -> dict[str, Model]:
            chosen = welcoming(plan.models(fits, signals), fits.data)
            own = {name: chosen[kind] for name, kind in left_to_us.items()}
            models = chosen | {name: fits(spec) for name, spec in named.items() if name not in own} | own
            return {name: models[name] for name in (*PLACEMENTS, *models)}

        rows = []
        if test is not None:
            trial = Trial(test, plan.recipe, how.objective)
            signals = plan.signals(trial.fits)
            rows = scorecard(trial, fitted(trial.fits, signals), how.placements)
            plan.absorb(trial, signals)
            del trial, signals, test
        if plan.ranked and recipe.holdout.is_random:
            # Windows of the whole history are as dense as what the ranker will serve, and a backtest's are not.
            plan.examples = plan.recipe.gather(sample, list(plan.examples))
        plan.learn()
        plan.examples.clear()  # the final fit of a large shop needs the room
        progress.report("Refitting on the whole history")
        fits = Fits(data)
        models = fitted(fits, plan.signals(fits))
        summary = _summary(plan, model, models, rows)
        if sample is not data:
            summary["notes"].append(
                f"Models were chosen and backtested on a sample of people with {sample.n_events:,} events, "
                "and then fitted on all of them."
            )
        summary["search"] = add_indexes(models.values(), data, how.approximate)
        return with_stored_lists(Engine(data, models, Popular().fit(data), settings, summary))


def _named_models(
    data: Dataset, model: ModelSpec, settings: EngineSettings, how: TrainSettings
) -> dict[str, ModelSpec]:
    """What the user chose, by placement. One that cannot serve the data says so before any work starts."""
    named: dict[str, ModelSpec] = {} if model == "auto" else dict.fromkeys(_NAMED_MODEL_SERVES, model)
    named |= {name: own.model for name, own in settings.placements.items() if own.model not in (None, "auto")}
    for placement, spec in named.items():
        unfitted = create(spec)
        unfitted.check(data)
        if isinstance(unfitted, Ranker):
            named[placement] = unfitted.unfitted(kind=settings.kind_of(placement), objective=how.objective)
        elif "seed" in unfitted.Config.model_fields and how.seed and "seed" not in spec_of(unfitted):
            named[placement] = unfitted.unfitted(seed=how.seed)
    return named


def _summary(
    plan: Plan, model: ModelSpec, models: dict[str, Model], rows: list[dict[str, Any]]
) -> dict[str, Any]:
    phase, about_phase = phase_of(plan.recipe.data)
    notes = [about_phase] if about_phase else list(plan.notes)
    if plan.how.objective not in ("purchases", "engagement") and not plan.ranked:
        notes.append(
            f"Only the ranker orders by {plan.how.objective}; here the objective just chose among models."
        )
    asked = plan.how.model_dump(
        mode="json", exclude_unset=True, exclude={"threads", "backtest", "placements"}
    )
    return {
        "phase": phase,
        "held_out": plan.recipe.holdout.describe(),
        "backtest": rows,
        "notes": notes,
        "ranker": {
            kind: {
                "lift": plan.lifts.get(kind),
                "recall": each.source_recall(),
                "dropped": each.dropped_sources(),
            }
            for kind, each in models.items()
            if isinstance(each, Ranker) and kind != "buy_again"
        },
        "asked": {"model": model if isinstance(model, str) else spec_of(create(model)), "train": asked},
    }

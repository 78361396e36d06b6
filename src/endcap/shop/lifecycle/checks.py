"""Reasons not to let a new model take over from the one that is serving."""

from dataclasses import replace

from endcap import progress
from endcap.arrays import Array
from endcap.data.cases import Cases
from endcap.data.dataset import Dataset
from endcap.engine.engine import Engine
from endcap.errors import ModelError
from endcap.metrics.intervals import clustered, estimate
from endcap.models.base import Model
from endcap.models.fits import Fits
from endcap.models.registry import spec_of
from endcap.ranking.objectives import item_values
from endcap.ranking.ranker import Ranker
from endcap.ranking.windows import Recipe
from endcap.shop.settings import AUTO, RetrainSettings
from endcap.training.backtest import engine_of, ndcg_of

_COMPARED = ("home", "discover", "cart", "similar")
_MOST_CASES = 3000


def broken_data(new: Dataset, serving: Dataset, limits: RetrainSettings) -> list[str]:
    counts = {
        "events": (new.n_events, serving.n_events, limits.min_events_share),
        "products on sale": (int(new.offered.sum()), int(serving.offered.sum()), limits.min_available_share),
    }
    return [
        f"The data has {now:,} {what}, where the serving model had {before:,}."
        for what, (now, before, share) in counts.items()
        if now < before * share
    ]


def worse_lists(new: Engine, serving: Engine, limits: RetrainSettings, objective: str) -> list[str]:
    """Both are refitted on the new data up to one cut, and marked on the same cases after it."""
    recipe = replace(Recipe.fitting(new.data), any_interest=objective == "engagement")
    if (split := next(recipe.holdout.windows(new.data), None)) is None:
        return []
    ours = Fits(split.train)
    theirs = ours if (past := _weighed_as(split.train, serving.data)) is split.train else Fits(past)
    values, reasons = item_values(new.data, objective), []

    def marks(kind: str, model: Model, fits: Fits, cases: Cases) -> Array:
        data, asked = fits.data, cases.queries
        asked = replace(asked, history=data.weigh(asked.history), half_life_days=data.half_life_days)
        engine = engine_of(data, kind, _refitted(model, fits))
        return ndcg_of(engine, kind, replace(cases, queries=asked), values=values)

    for kind in _COMPARED:
        after, before = new.models.get(kind), serving.models.get(kind)
        if after is None or before is None:
            continue
        if theirs is ours and _nothing_to_compare(kind, new, serving):
            continue
        if len(cases := recipe.cases(split, kind, _MOST_CASES)) < 2:
            continue
        progress.report(f"Comparing the new model with the serving one, for {kind}")
        try:
            old, now = marks(kind, before, theirs, cases), marks(kind, after, ours, cases)
        except ModelError:  # the data has changed its shape, and the two have no common ground
            continue
        gap = estimate(clustered(now - old, cases.queries.users))
        if gap.high < 0 and now.mean() < old.mean() * (1 - limits.tolerance):
            reasons.append(
                f"For {kind}, the new model scores {now.mean():.3f} and the serving settings {old.mean():.3f} "
                f"(NDCG@10 on {recipe.holdout.describe()}, {len(cases):,} cases): worse beyond chance."
            )
    return reasons


def _nothing_to_compare(kind: str, new: Engine, serving: Engine) -> bool:
    """The settings are the same, or `auto` has itself just chosen for or against a ranker.

    A ranker's trees have seen the days after the cut, so `auto`'s test, on days that they had not, is the better one.
    """
    pair = new.models[kind], serving.models[kind]
    own = new.settings.placements.get(kind)
    automatic = new.summary["asked"]["model"] == AUTO and (own is None or own.model in (None, AUTO))
    return spec_of(pair[0]) == spec_of(pair[1]) or (
        automatic and any(isinstance(each, Ranker) for each in pair)
    )


def _weighed_as(past: Dataset, serving: Dataset) -> Dataset:
    """Event weights and their decay are among the settings on trial."""
    ours, theirs = past.settings, serving.settings
    same = (ours.weights, ours.half_life_days) == (theirs.weights, theirs.half_life_days)
    if same or ours.kind_codes() != theirs.kind_codes():
        return past
    past = replace(past, settings=theirs)
    return replace(past, histories=past.weigh(past.histories))


def _refitted(model: Model, fits: Fits) -> Model:
    """`Model.refitted`, but the rankers of all placements share one fit of their signals."""
    if isinstance(model, Ranker):
        return model.unfitted().over(model.state, fits(model.parts["signals"]), fits.data)
    return fits(model)

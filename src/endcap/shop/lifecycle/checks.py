"""Reasons not to let a new model take over from the one that is serving."""

from dataclasses import replace

from endcap import progress
from endcap.data.cases import Cases
from endcap.data.dataset import Dataset
from endcap.data.splits import Split, Splitter
from endcap.engine.engine import Engine
from endcap.errors import ModelError
from endcap.metrics.intervals import clustered, estimate
from endcap.models.registry import spec_of
from endcap.ranking.ranker import Ranker
from endcap.shop.lifecycle.fitting import TrainingInputs
from endcap.shop.settings import AUTO, RetrainSettings
from endcap.training.backtest import Backtest

_COMPARED = ("home", "discover", "cart", "similar")
_MOST_CASES = 3000


def broken_data(inputs: TrainingInputs, serving: Engine) -> list[str]:
    """Say where the data has shrunk. It is meant to, if an import that the serving model learned has gone."""
    new, limits, learned = inputs.data, inputs.settings.retrain, serving.manifest
    if not set(learned.imports) <= set(inputs.history.import_ids):
        return []
    counts = {
        "events": (new.n_events, learned.events or serving.data.n_events, limits.min_events_share),
        "products on sale": (
            int(new.offered.sum()),
            int(serving.data.offered.sum()),
            limits.min_available_share,
        ),
    }
    return [
        f"The data has {now:,} {what}, where the serving model had {before:,}."
        for what, (now, before, share) in counts.items()
        if now < before * share
    ]


def worse_lists(new: Engine, serving: Engine, limits: RetrainSettings, objective: str) -> list[str]:
    """Refit both on the new data up to one cut, score them on the same cases, and say where the new one loses."""
    splitter = Splitter.suited_to(new.data)
    split = splitter.split(new.data)
    ours = theirs = Backtest(new.data, split, objective=objective, max_cases=_MOST_CASES)
    if (past := _weighed_as(split.train, serving.data)) is not split.train:
        theirs = Backtest(new.data, Split(past, split.test), objective=objective)
    reasons = []
    for kind in _COMPARED:
        after, before = new.models.get(kind), serving.models.get(kind)
        if after is None or before is None:
            continue
        if theirs is ours and _nothing_to_compare(kind, new, serving):
            continue
        if len(cases := ours.cases(kind)) < 2:
            continue
        progress.report(f"Comparing the new model with the serving one, for {kind}")
        try:
            old = theirs.score(kind, theirs.refitted(before), _reweighed(cases, past))
            now = ours.score(kind, ours.refitted(after))
        except ModelError:  # the data has changed its shape, and the two have no common ground
            continue
        gap = estimate(clustered(now - old, cases.people))
        if gap.high < 0 and now.mean() < old.mean() * (1 - limits.tolerance):
            reasons.append(
                f"For {kind}, the new model scores {now.mean():.3f} and the serving settings {old.mean():.3f} "
                f"(NDCG@10 on {splitter.describe()}, {len(cases):,} cases): worse beyond chance."
            )
    return reasons


def _nothing_to_compare(kind: str, new: Engine, serving: Engine) -> bool:
    """The settings are the same, or `auto` has itself just chosen for or against a ranker.

    A ranker's trees have seen the days after the cut, so `auto`'s test, on days that they had not, is the better one.
    """
    pair = new.models[kind], serving.models[kind]
    own = new.settings.placements.get(kind)
    automatic = new.manifest.is_automatic and (own is None or own.model in (None, AUTO))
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


def _reweighed(cases: Cases, past: Dataset) -> Cases:
    history = past.weigh(cases.queries.history)
    return replace(cases, queries=replace(cases.queries, history=history, half_life_days=past.half_life_days))

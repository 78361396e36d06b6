"""Models side by side on events that they have not seen."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Annotated, Any

import numpy as np
from pydantic import AfterValidator, Field, NonNegativeInt, PositiveInt

from endcap import compute, progress
from endcap.data.dataset import Dataset
from endcap.data.placements import POLICIES
from endcap.data.splits import Split, Splitter, k_fold
from endcap.engine.requests import MAX_N
from endcap.engine.settings import EngineSettings
from endcap.errors import ConfigError, DataError, ModelError
from endcap.evaluation.comparison import compare, summary_length
from endcap.evaluation.contenders import line_up, usual_models
from endcap.evaluation.fairness.audit import PERSONAL_KINDS, Auditor, AuditSettings
from endcap.evaluation.fold import Fold
from endcap.evaluation.results import Evaluation
from endcap.models.base import Model
from endcap.models.registry import ModelSpec
from endcap.options import Options
from endcap.training.backtest import Backtest

_AUDITED = 5000  # customers, at most


_Value = Annotated[
    Any, AfterValidator(lambda value: value.item() if isinstance(value, np.generic) else value)
]


class _Settings(Options):
    k: Annotated[list[Annotated[int, Field(ge=1, le=MAX_N)]], Field(min_length=1)]
    folds: Annotated[int, Field(ge=2, le=100)] | None
    sweep: dict[str, Annotated[list[_Value], Field(min_length=1)]]
    max_cases: PositiveInt | None
    seed: NonNegativeInt
    threads: PositiveInt | None


def evaluate(
    data: Dataset,
    models: ModelSpec | Iterable[ModelSpec] | None = None,
    *,
    placement: str = "home",
    k: int | Iterable[int] = (5, 10, 20),
    split: str | Split | None = None,
    folds: int | None = None,
    settings: Mapping[str, Any] | None = None,
    sweep: Mapping[str, Iterable[Any]] | None = None,
    engine_settings: EngineSettings | None = None,
    by: str | Sequence[str] = (),
    max_cases: int | None = 10_000,
    seed: int = 0,
    threads: int | None = None,
) -> Evaluation:
    """Hide some events, fit each model on the rest, and score its lists against the whole catalogue.

    Args:
        models: Names, `Model`s or tables of settings; "auto" is what `train` chooses. By default, a set that
            suits the data.
        k: The lengths of list to score.
        split: "time", "last", "last-order", "share", "visits" or "new-items", with an amount if wanted
            ("time:28"), or a `Split`. By default, the one that `train` uses for this data.
        folds: Cross-validate, in place of `split`.
        settings: Given to every model that has them; "als.factors" names one model's.
        sweep: Such settings and the values to try, as in {"weight": [0, 0.5, 1]}. Several make a grid.
        engine_settings: A shop's rules and placements, which then shape every model's lists.
        by: The attributes of customers to audit the best model by; by default, those that are not protected.
        max_cases: Of each split, drawn at random; None for all.
    """
    if not isinstance(data, Dataset):
        raise DataError(
            f"evaluate takes a Dataset, not a {type(data).__name__}. Make one with `endcap.read`."
        )
    given = {"k": [k] if isinstance(k, Integral) else k, "folds": folds, "sweep": sweep or {}}
    options = _Settings.parse(given | {"max_cases": max_cases, "seed": seed, "threads": threads}, "evaluate")
    kind = (engine_settings or EngineSettings()).kind_of(placement)
    if scored_by := POLICIES[kind].scored_by:
        raise ConfigError(f"{placement!r} has no model of its own to test. Evaluate {scored_by!r}.")
    if not data.n_events:
        raise DataError("There are no events to test on. Give an export of orders, visits or ratings.")
    specs = [models] if isinstance(models, str | Model | Mapping | type) else list(models or ())
    usual = usual_models(data, kind, folds=bool(folds))
    if isinstance(split, str) and split.startswith("new-items"):
        usual.append("random")  # bestsellers know nothing of new products, so chance is the yardstick
    contenders = line_up(specs or usual, settings or {}, options.sweep)
    cuts = sorted(set(options.k))
    auditor = None
    if kind in PERSONAL_KINDS:
        sample = min(options.max_cases or data.n_people, _AUDITED)
        auditor = Auditor(
            data, by, AuditSettings(k=summary_length(cuts), max_customers=sample, seed=options.seed)
        )
    elif by:
        raise ConfigError(
            f"Lists for {placement!r} are not made for one customer, so there is no audit by {by}."
        )
    with compute.limit_threads(options.threads):
        parts, hidden = _splits(data, split, options)
        skipped = {
            name: why
            for name, each in contenders.items()
            for part in parts
            if (why := each.obstacle(part.train))
        }
        if specs and skipped:
            name, why = next(iter(skipped.items()))
            raise ModelError(f"The model {name!r} cannot be used here: {why}")
        contenders = {name: each for name, each in contenders.items() if name not in skipped}
        progress.report("Preparing the cases")
        backtests = [Backtest(data, part, max_cases=options.max_cases, seed=options.seed) for part in parts]
        tests = [Fold(each, placement, engine_settings, cuts, options.seed) for each in backtests]
        found = compare(data, tests, contenders, auditor, hidden)
    return replace(found, skipped=skipped, sweep=", ".join(options.sweep) or None)


def _splits(data: Dataset, split: str | Split | None, options: _Settings) -> tuple[list[Split], str]:
    """The splits, and what they hide, in words."""
    if options.folds:
        if split is not None:
            raise ConfigError("Folds are a split of their own. Give either a split or folds.")
        return k_fold(data, options.folds, options.seed), f"each of {options.folds} random folds in turn"
    if split is not None and not isinstance(split, str):
        own = Split(*split)
        return [own], f"{own.test.n_events:,} events of your choice"
    splitter = Splitter.suited_to(data) if split is None else Splitter.parse(split)
    return [splitter.split(data, options.seed)], splitter.describe()

"""Models side by side on events that they have not seen."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import AfterValidator, Field, NonNegativeInt, PositiveInt

from endcap import compute, progress
from endcap.data import splits
from endcap.data.dataset import Dataset
from endcap.data.holdout import Holdout, default_split
from endcap.data.splits import Split
from endcap.engine.requests import MAX_N
from endcap.engine.settings import EngineSettings
from endcap.errors import ConfigError, DataError, ModelError, did_you_mean
from endcap.evaluation.comparison import compare, summary_length
from endcap.evaluation.contenders import line_up, usual_models
from endcap.evaluation.fairness.audit import PERSONAL_KINDS, Auditor, AuditSettings
from endcap.evaluation.fold import Fold
from endcap.evaluation.results import Evaluation
from endcap.models.base import Model
from endcap.models.registry import ModelSpec
from endcap.options import Options
from endcap.training.replay import ShopRules

_AUDITED = 5000


class _Way(NamedTuple):
    make: Callable[[Dataset, Any, int], Split]
    amount: float  # where none is given; an int where only whole numbers make sense
    hidden: Callable[[Any], str]


def _last(count: float, noun: str) -> str:
    return f"last {noun}" if count == 1 else f"last {count:g} {noun}s"


_SPLITS = {
    "time": _Way(lambda data, days, _: splits.by_time(data, days), 14.0, lambda n: f"the {_last(n, 'day')}"),
    "last": _Way(
        lambda data, n, _: splits.last_of_each(data, n), 1, lambda n: f"each customer's {_last(n, 'product')}"
    ),
    "last-order": _Way(
        lambda data, n, _: splits.last_of_each(data, n, whole_orders=True),
        1,
        lambda n: f"each customer's {_last(n, 'order')}",
    ),
    "share": _Way(splits.share_of_each, 0.2, "{:.0%} of each customer's products, drawn at random".format),
    "new-items": _Way(
        splits.hide_items, 0.1, "every event of {:.0%} of the products, drawn at random".format
    ),
}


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

    models: names, `Model`s or tables of settings; "auto" is what `train` chooses. By default, a set that
        suits the data.
    split: "time", "last", "last-order", "share" or "new-items", with an amount if wanted ("time:28"), or a
        `Split`. By default, the one that suits the data.
    folds: cross-validate, in place of `split`.
    settings: given to every model that has them; "als.factors" names one model's.
    sweep: such settings and the values to try, as in {"weight": [0, 0.5, 1]}. Several make a grid.
    engine_settings: a shop's rules and placements, which then shape every model's lists.
    by: the attributes of customers to audit the best model by; by default, those that are not protected.
    max_cases: of each split, drawn at random; None for all.
    """
    if not isinstance(data, Dataset):
        raise DataError(
            f"evaluate takes a Dataset, not a {type(data).__name__}. Make one with `endcap.read`."
        )
    given = {"k": [k] if isinstance(k, Integral) else k, "folds": folds, "sweep": sweep or {}}
    how = _Settings.parse(given | {"max_cases": max_cases, "seed": seed, "threads": threads}, "evaluate")
    kind = (engine_settings or EngineSettings()).kind_of(placement)
    if not data.n_events:
        raise DataError("There are no events to test on. Give an export of orders, visits or ratings.")
    specs = [models] if isinstance(models, str | Model | Mapping | type) else list(models or ())
    usual = usual_models(data, kind, folds=bool(folds))
    if isinstance(split, str) and split.startswith("new-items"):
        usual.append("random")  # bestsellers know nothing of new products, so chance is the yardstick
    contenders = line_up(specs or usual, settings or {}, how.sweep)
    cuts = sorted(set(how.k))
    auditor = None
    if kind in PERSONAL_KINDS:
        sample = min(how.max_cases or data.n_people, _AUDITED)
        auditor = Auditor(
            data, by, AuditSettings(k=summary_length(cuts), max_customers=sample, seed=how.seed)
        )
    elif by:
        raise ConfigError(
            f"Lists for {placement!r} are not made for one customer, so there is no audit by {by}."
        )
    rules = ShopRules(engine_settings, data.catalogue) if engine_settings else None
    with compute.limit_threads(how.threads):
        parts, hidden = _splits(data, split, how)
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
        tests = [Fold(part, placement, rules, cuts, how.max_cases, how.seed) for part in parts]
        found = compare(data, tests, contenders, auditor, hidden)
    return replace(found, skipped=skipped, sweep=", ".join(how.sweep) or None)


def _splits(data: Dataset, split: str | Split | None, how: _Settings) -> tuple[list[Split], str]:
    """The splits, and what they hide, in words."""
    if how.folds:
        if split is not None:
            raise ConfigError("Folds are a split of their own. Give either a split or folds.")
        return splits.k_fold(data, how.folds, how.seed), f"each of {how.folds} random folds in turn"
    if split is None:
        return [default_split(data, how.seed)], Holdout.fitting(data).describe()
    if not isinstance(split, str):
        return [Split(*split)], f"{split[1].n_events:,} events of your choice"
    name, _, text = split.partition(":")
    if name not in _SPLITS:
        hint = did_you_mean(name, _SPLITS) or f" The splits are: {', '.join(_SPLITS)}."
        raise ConfigError(f"There is no split {name!r}.{hint}")
    way = _SPLITS[name]
    try:
        amount = type(way.amount)(text or way.amount)
    except ValueError:
        raise ConfigError(f"The split {split!r} needs a number like that in {name}:{way.amount:g}.") from None
    return [way.make(data, amount, how.seed)], way.hidden(amount)

"""Which models an evaluation compares, under which names and settings."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from itertools import product
from math import prod
from typing import Any

from endcap.data.dataset import Dataset
from endcap.data.placements import POLICIES
from endcap.errors import ConfigError
from endcap.evaluation.results import BASELINE, Swept
from endcap.models.base import Model
from endcap.models.registry import ModelSpec, create, model_class
from endcap.options import Options
from endcap.store.settings_file import apply_changes, with_nulls
from endcap.training.backtest import Backtest
from endcap.training.replay import models_behind
from endcap.training.settings import TrainSettings
from endcap.training.train import AUTO, train

_USUAL = {
    "home": ("buy-again", "item-knn", "als", "content"),
    "discover": ("item-knn", "ease", "als", "content"),
    "buy_again": ("buy-again",),
    "cart": ("cooccurrence", "item2vec", "als", "content"),
    "similar": ("similar", "item-knn", "item2vec", "content"),
    "together": ("together", "cooccurrence"),
    "trending": ("trending",),
    "search": ("search",),
}
_FOR_RATINGS = ("baseline", "svd", "svdpp", "nmf", "bayesian-mf", "item-knn", "user-knn", "als")
_FEWEST_REPEATS = 0.02  # of purchases; with fewer, buy-again has nothing to offer
_MOST_STEPS = 10_000


@dataclass(frozen=True)
class Contender:
    """A model of the registry, or `auto`, whose settings are those of `train`."""

    name: str
    settings: dict[str, Any]
    swept: Swept | None = None

    @staticmethod
    def of(spec: ModelSpec) -> "Contender":
        if spec == AUTO:
            return Contender(AUTO, {})
        if isinstance(spec, Mapping) and spec.get("name") == AUTO:
            return Contender(AUTO, {}).changed(_without_name(spec))
        model = create(spec)
        return Contender(model.name, model.config.model_dump(exclude_unset=True))

    @property
    def about(self) -> str:
        if self.name == AUTO:
            return "What endcap chooses by itself for this shop."
        return model_class(self.name).summary()

    @property
    def spec(self) -> str | dict[str, Any]:
        return {"name": self.name, **self.settings} if self.settings else self.name

    @property
    def _options(self) -> type[Options]:
        return TrainSettings if self.name == AUTO else model_class(self.name).Config

    def has(self, setting: str) -> bool:
        return setting.partition(".")[0] in self._options.model_fields

    def changed(self, settings: Mapping[str, Any]) -> "Contender":
        """Checked at once, so that a mistake does not wait for the other models' fits."""
        values = deepcopy(self.settings)
        for key, value in settings.items():
            group, dot, _ = key.partition(".")
            if dot and self.name != AUTO and self.has(key):
                values[group] = self.model().config.model_dump()[group]
            apply_changes(values, {tuple(key.split(".")): value})
        changed = replace(self, settings=with_nulls(values, self._options))
        if self.name == AUTO:
            TrainSettings.parse(changed.settings, "the model 'auto'")
        else:
            changed.model()
        return changed

    def model(self) -> Model:
        return model_class(self.name)(**self.settings)

    def obstacle(self, data: Dataset) -> str | None:
        return None if self.name == AUTO else self.model().obstacle(data)

    def fit(self, backtest: Backtest, kind: str) -> dict[str, Model]:
        """Fit the models behind one kind of list on the backtest's past."""
        if self.name != AUTO:
            return {kind: self.model().fit(backtest.train)}
        options: dict[str, Any] = self.settings | {"backtest": False, "placements": models_behind(kind)}
        return train(backtest.train, **options).models


def usual_models(data: Dataset, placement: str, *, folds: bool) -> list[str]:
    """Bestsellers, one model of each family that suits the placement, and what `train` would choose."""
    rated = data.has_ratings and POLICIES[placement].predicts_next
    names = [BASELINE, *(_FOR_RATINGS if rated else _USUAL[placement])]
    if placement == "home" and data.repeat_rate < _FEWEST_REPEATS:
        names = [name for name in names if name != "buy-again"]
    return names if folds else [*names, AUTO]


def line_up(
    specs: Iterable[ModelSpec], settings: Mapping[str, Any], sweep: Mapping[str, Sequence[Any]]
) -> dict[str, Contender]:
    """By name; by name and settings where that is not enough. A setting goes to every model that has it."""
    entrants = [Contender.of(spec) for spec in specs]
    for key, value in settings.items():
        setting, takers = _takers(entrants, key)
        entrants = [each.changed({setting: value}) if each in takers else each for each in entrants]
    entrants = [each for at, each in enumerate(entrants) if each not in entrants[:at]]
    uses = Counter(each.name for each in entrants)
    named = {
        _label(each.name, each.settings) if uses[each.name] > 1 or each.name == BASELINE else each.name: each
        for each in entrants
    }
    if prod(map(len, sweep.values())) > _MOST_STEPS:
        raise ConfigError(f"A sweep fits every combination of its values, and takes {_MOST_STEPS:,} at most.")
    axes = {key: _takers(entrants, key) for key in sweep}
    for name, each in list(named.items()):
        if own := {key: setting for key, (setting, takers) in axes.items() if each in takers}:
            del named[name]
            for values in product(*(sweep[key] for key in own)):
                step = dict(zip(own.values(), values, strict=True))
                swept = Swept(name, dict(zip(own, values, strict=True)))
                named[_label(name, step)] = replace(each.changed(step), swept=swept)
    return named


def _takers(entrants: list[Contender], key: str) -> tuple[str, list[Contender]]:
    """The setting, and the models that it is for: `factors` for all that have it, `als.factors` for one."""
    name, dot, setting = key.partition(".")
    if dot and (takers := [each for each in entrants if each.name == name]):
        return setting, takers
    if takers := [each for each in entrants if each.has(key)]:
        return key, takers
    if len(entrants) == 1:
        return key, entrants  # its own message lists its settings
    names = ", ".join(dict.fromkeys(each.name for each in entrants))
    raise ConfigError(
        f"None of the models ({names}) has a setting {key!r}. `endcap models` lists their settings."
    )


def _label(name: str, settings: Mapping[str, Any]) -> str:
    return f"{name}[{', '.join(f'{key}={value}' for key, value in settings.items())}]" if settings else name


def _without_name(spec: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in spec.items() if key != "name"}

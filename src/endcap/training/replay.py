"""A trained engine, taken back to before its last days, so that they can test it."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple, TypeVar, cast

from endcap import progress
from endcap.data.attributes import Catalogue
from endcap.data.cases import Cases, cases
from endcap.data.holdout import Holdout, default_split
from endcap.data.splits import Split
from endcap.engine.engine import Engine
from endcap.engine.settings import EngineSettings
from endcap.models.base import Model

_CASES = 2000
AnyModel = TypeVar("AnyModel", bound=Model)


class ShopRules(NamedTuple):
    """A shop's rules and placements, with today's catalogue: a backtest's own has no stock for them to read."""

    settings: EngineSettings
    catalogue: Catalogue

    def over(self, past: Engine) -> Engine:
        return Engine(replace(past.data, catalogue=self.catalogue), past.models, past.fallback, self.settings)


class Replay:
    """Fits each model once, when it is first needed. Keep one for as long as its engine, to ask again quickly."""

    def __init__(self, engine: Engine, max_cases: int = _CASES) -> None:
        self.present = engine
        self._max_cases = max_cases
        self._fitted: dict[int, Model] = {}  # by identity, since placements may share a model
        self._engines: dict[str, Engine] = {}
        self._cases: dict[str, Cases] = {}

    def __repr__(self) -> str:
        return f"Replay({self.present!r})"

    @cached_property
    def split(self) -> Split:
        progress.report("Preparing the backtest")
        return default_split(self.present.data)

    @cached_property
    def hidden(self) -> str:
        return Holdout.fitting(self.present.data).describe()

    def cases(self, placement: str) -> Cases:
        kind = self.present.settings.kind_of(placement)
        if kind not in self._cases:
            self._cases[kind] = cases(self.split, kind, limit=self._max_cases)
        return self._cases[kind]

    def engine(self, placement: str) -> Engine:
        """Models refitted on the past (a ranker keeps its trees), under today's rules."""
        if placement not in self._engines:
            self._engines[placement] = self._taken_back(placement)
        return self._engines[placement]

    def _taken_back(self, placement: str) -> Engine:
        present = self.present
        kind = present.settings.kind_of(placement)
        needed = {placement, kind, *(["home"] if kind == "search" else [])}
        models = {name: self._refitted(model) for name, model in present.models.items() if name in needed}
        past = Engine(self.split.train, models, self._refitted(present.fallback))
        return ShopRules(present.settings, present.data.catalogue).over(past)

    def _refitted(self, model: AnyModel) -> AnyModel:
        if id(model) not in self._fitted:
            self._fitted[id(model)] = model.refitted(self.split.train)
        return cast("AnyModel", self._fitted[id(model)])

"""One hidden window, on which models are fitted and marked."""

from functools import cached_property

from endcap.arrays import Array
from endcap.data.cases import Cases
from endcap.data.splits import Split
from endcap.engine.engine import Engine
from endcap.engine.settings import EngineSettings
from endcap.models.base import Model
from endcap.models.fits import Fits
from endcap.models.popularity import Popular
from endcap.ranking.objectives import item_values
from endcap.ranking.windows import Recipe
from endcap.training.backtest import ndcg_of

_MOST_CASES = 5000


class Trial:
    STAYS_HOME = ("fits", "_recipe")  # a cluster's workers mark only cases that are already drawn

    def __init__(
        self, split: Split, recipe: Recipe, objective: str, settings: EngineSettings | None = None
    ) -> None:
        self.split, self.fits = split, Fits(split.train)
        self._recipe, self._settings = recipe, settings
        self._values = item_values(recipe.data, objective)
        self._cases: dict[str, Cases] = {}

    def cases(self, kind: str) -> Cases:
        if kind not in self._cases:
            self._cases[kind] = self._recipe.cases(self.split, kind, _MOST_CASES)
        return self._cases[kind]

    @cached_property
    def _fallback(self) -> Popular:
        return Popular().fit(self.split.train)

    def engine(self, models: dict[str, Model]) -> Engine:
        return Engine(self.split.train, models, self._fallback, self._settings)

    def marks(self, kind: str, model: Model) -> Array:
        """NDCG@10 of each case, weighted by the objective, for a model fitted on this window's past."""
        return ndcg_of(self.engine({kind: model}), kind, self.cases(kind), values=self._values)

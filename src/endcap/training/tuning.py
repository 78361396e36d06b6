"""Decay, damping and regularisation of the leading sources, searched by Optuna on a hidden window."""

import time
from collections.abc import Iterator
from math import inf
from typing import Any

from endcap import compute, progress
from endcap.arrays import Array
from endcap.data.dataset import Dataset
from endcap.metrics.intervals import difference
from endcap.models.registry import create
from endcap.ranking.sources import Specs
from endcap.ranking.windows import Recipe
from endcap.training.trial import Trial

_FEWEST_TRIALS, _MOST_TRIALS = 4, 200
_FEWEST_CASES = 200

# Ranges of days are for a fortnight's horizon; a range from above zero is searched on a log scale.
_SPACES: dict[str, dict[str, tuple[float, float]]] = {
    "forecast": {"recent_days": (3, 45), "regularization": (0.3, 20), "popularity_damping": (0, 0.5)},
    "cooccurrence": {"half_life_days": (20, 400), "popularity_damping": (0, 0.7), "size_damping": (0, 1.2)},
    "transitions": {"distance_decay": (0.3, 0.9), "popularity_damping": (0, 0.5)},
    "graph-filter": {"popularity": (0, 0.7)},
}
_TUNED = {
    "days": {"forecast": "discover", "orders": "cart"},
    "share": {"graph": "discover"},
    "last": {"next steps": "discover"},
    "visits": {"next steps": "discover"},
}


def _seconds_a_trial(data: Dataset) -> float:
    """An estimate from the data's size, not the clock, so that a seed fixes the result on any machine."""
    return 0.2 + data.n_events * 6e-7


def default_budget(data: Dataset) -> float:
    return min(max(data.n_events / 50_000, 4), 120)


def tuned_sources(recipe: Recipe, trial: Trial, budget: float | None) -> Specs:
    """A setting moves only on evidence. A `budget` that the user gave is also held to by the clock."""
    targets = {
        name: kind
        for name, kind in _TUNED[recipe.holdout.method].items()
        if len(trial.cases(kind)) >= _FEWEST_CASES
    }
    seconds = default_budget(recipe.data) if budget is None else budget
    trials = min(int(seconds / _seconds_a_trial(recipe.data) / max(len(targets), 1)), _MOST_TRIALS)
    if trials < _FEWEST_TRIALS:
        return dict(recipe.sources)
    deadline = inf if budget is None else time.monotonic() + budget
    searches = {name: _Search(name, kind, recipe, trial) for name, kind in targets.items()}
    for number, (search, asked, marks) in enumerate(_tried(list(searches.values()), trial, trials), 1):
        search.tell(asked, marks)
        progress.report(f"Tuning, trial {number} of {trials * len(searches)}")
        if time.monotonic() > deadline:
            break
    return dict(recipe.sources) | {name: search.best for name, search in searches.items()}


class _Search:
    """For the best settings of one source."""

    def __init__(self, name: str, kind: str, recipe: Recipe, trial: Trial) -> None:
        import optuna

        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self.kind, self._usual = kind, recipe.sources[name]
        self._space: dict[str, Any] = {}
        for setting, (low, high) in _SPACES[self._usual["name"]].items():
            scale = recipe.holdout.pace if setting.endswith("_days") else 1
            if recipe.holdout.method == "days" or not setting.endswith("_days"):
                self._space[setting] = optuna.distributions.FloatDistribution(
                    low * scale, high * scale, log=low > 0
                )
        sampler = optuna.samplers.TPESampler(seed=recipe.seed, n_startup_trials=_FEWEST_TRIALS)
        self._study = optuna.create_study(direction="maximize", sampler=sampler)
        self._usual_marks = trial.marks(kind, trial.fits(self._usual))
        self.best, self._to_beat = self._usual, self._usual_marks.mean()

    def ask(self) -> Any:
        return self._study.ask(self._space)

    def spec_of(self, asked: Any) -> dict[str, Any]:
        return self._usual | {setting: float(f"{value:.3g}") for setting, value in asked.params.items()}

    def tell(self, asked: Any, marks: Array) -> None:
        self._study.tell(asked, marks.mean())
        gain = difference(marks, self._usual_marks)
        if marks.mean() > self._to_beat and gain.mean > (gain.high - gain.low) / 4:  # one standard error
            self.best, self._to_beat = self.spec_of(asked), marks.mean()


def _tried(searches: list[_Search], trial: Trial, trials: int) -> Iterator[tuple[_Search, Any, Array]]:
    """A search's first trials are random, so they can run at once; each later one needs all before it."""
    for count in (_FEWEST_TRIALS, *[1] * (trials - _FEWEST_TRIALS)):
        batch = [(search, search.ask()) for _ in range(count) for search in searches]
        blocks = [(search.kind, search.spec_of(asked)) for search, asked in batch]
        for (search, asked), marks in zip(
            batch, compute.spread(_trial_marks, blocks, compute.keep(trial)), strict=True
        ):
            yield search, asked, marks


def _trial_marks(kind: str, spec: dict[str, Any], trial: Trial) -> Array:
    with progress.listening(None):
        return trial.marks(kind, create(spec).fit(trial.split.train))

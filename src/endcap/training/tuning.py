"""Decay, damping and regularisation of the leading sources, searched by Optuna on a hidden window."""

import time
from collections.abc import Iterator
from math import inf
from typing import TYPE_CHECKING, Any

from endcap import compute, progress
from endcap.arrays import Array
from endcap.data.dataset import Dataset
from endcap.metrics.intervals import leads
from endcap.models.registry import create
from endcap.ranking.defaults import Specs
from endcap.ranking.windows import TrainingConfig
from endcap.training.backtest import Backtest

if TYPE_CHECKING:
    import optuna

_FEWEST_TRIALS, _USUAL_TRIALS, _MOST_TRIALS = 4, 12, 200  # of each source
_FEWEST_CASES = 200
_SECONDS_A_TRIAL, _SECONDS_AN_EVENT = 0.2, 6e-7  # a trial's cost, as measured on two cores
_EVENTS_A_SECOND = 50_000  # of the default budget
_LEAST_SECONDS, _MOST_SECONDS = 4, 120

# Ranges of days are for a fortnight's horizon; a range from above zero is searched on a log scale.
_SPACES: dict[str, dict[str, tuple[float, float]]] = {
    "forecast": {"recent_days": (3, 45), "regularization": (0.3, 20), "popularity_damping": (0, 0.5)},
    "cooccurrence": {"half_life_days": (20, 400), "popularity_damping": (0, 0.7), "size_damping": (0, 1.2)},
    "transitions": {"distance_decay": (0.3, 0.9), "popularity_damping": (0, 0.5)},
    "graph-filter": {"popularity": (0, 0.7)},
}
# By the method of the split: the sources that are tuned, and the placement that each is scored on.
_TUNED = {
    "days": {},
    "share": {"graph": "discover"},
    "last": {"next steps": "discover"},
    "visits": {"next steps": "discover"},
}


# On real shops, what these gained on one window they lost on the next, so they are tuned only on request.
_TUNED_WITH_BUDGET = {"days": {"forecast": "discover", "orders": "cart"}}


def _seconds_a_trial(data: Dataset) -> float:
    """An estimate from the data's size, not the clock, so that a seed fixes the result on any machine."""
    return _SECONDS_A_TRIAL + data.n_events * _SECONDS_AN_EVENT


def default_budget(data: Dataset) -> float:
    """Return the seconds that tuning gets where the user gives none."""
    return min(max(data.n_events / _EVENTS_A_SECOND, _LEAST_SECONDS), _MOST_SECONDS)


def tuned_sources(config: TrainingConfig, backtest: Backtest, budget: float | None) -> Specs:
    """Return the sources with tuned settings. A setting moves only on evidence.

    A `budget` that the user gave is also held to by the clock.
    """
    method = config.splitter.method
    wanted = _TUNED[method] if budget is None else _TUNED_WITH_BUDGET.get(method, {}) | _TUNED[method]
    targets = {name: kind for name, kind in wanted.items() if len(backtest.cases(kind)) >= _FEWEST_CASES}
    seconds = default_budget(config.data) if budget is None else budget
    affordable = int(seconds / _seconds_a_trial(config.data) / max(len(targets), 1))
    trials = min(affordable, _USUAL_TRIALS if budget is None else _MOST_TRIALS)
    if not targets or trials < _FEWEST_TRIALS:
        return dict(config.sources)
    deadline = inf if budget is None else time.monotonic() + budget
    searches = {name: _Search(name, kind, config, backtest) for name, kind in targets.items()}
    for number, (search, asked, scores) in enumerate(_tried(list(searches.values()), backtest, trials), 1):
        search.tell(asked, scores)
        progress.report(f"Tuning, trial {number} of {trials * len(searches)}")
        if time.monotonic() > deadline:
            break
    return dict(config.sources) | {name: search.best for name, search in searches.items()}


class _Search:
    """The search for the best settings of one source."""

    def __init__(self, name: str, kind: str, config: TrainingConfig, backtest: Backtest) -> None:
        import optuna

        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self.kind, self._usual = kind, config.sources[name]
        self._space: dict[str, optuna.distributions.BaseDistribution] = {}
        for setting, (low, high) in _SPACES[self._usual["name"]].items():
            scale = config.splitter.pace if setting.endswith("_days") else 1
            if config.splitter.method == "days" or not setting.endswith("_days"):
                self._space[setting] = optuna.distributions.FloatDistribution(
                    low * scale, high * scale, log=low > 0
                )
        sampler = optuna.samplers.TPESampler(seed=config.seed, n_startup_trials=_FEWEST_TRIALS)
        self._study = optuna.create_study(direction="maximize", sampler=sampler)
        self._usual_scores = backtest.score(kind, backtest.fits(self._usual))
        self.best, self._to_beat = self._usual, self._usual_scores.mean()

    def ask(self) -> "optuna.Trial":
        return self._study.ask(self._space)

    def spec_of(self, asked: "optuna.Trial") -> dict[str, Any]:
        return self._usual | {setting: float(f"{value:.3g}") for setting, value in asked.params.items()}

    def tell(self, asked: "optuna.Trial", scores: Array) -> None:
        self._study.tell(asked, scores.mean())
        if scores.mean() > self._to_beat and leads(scores, self._usual_scores):
            self.best, self._to_beat = self.spec_of(asked), scores.mean()


def _tried(
    searches: list[_Search], backtest: Backtest, trials: int
) -> Iterator[tuple[_Search, "optuna.Trial", Array]]:
    """A search's first trials are random, so they can run at once; each later one needs all before it."""
    kept = compute.keep(backtest)
    for count in (_FEWEST_TRIALS, *[1] * (trials - _FEWEST_TRIALS)):
        batch = [(search, search.ask()) for _ in range(count) for search in searches]
        blocks = [(search.kind, search.spec_of(asked)) for search, asked in batch]
        for (search, asked), scores in zip(batch, compute.spread(_trial_scores, blocks, kept), strict=True):
            yield search, asked, scores


def _trial_scores(kind: str, spec: dict[str, Any], backtest: Backtest) -> Array:
    with progress.listening(None):
        return backtest.score(kind, create(spec).fit(backtest.train))

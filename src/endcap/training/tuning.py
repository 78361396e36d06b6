"""Decay, damping and regularisation of the leading sources, searched by Optuna on a hidden window."""

import time
from typing import Any

from endcap import progress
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
    sources = dict(recipe.sources)
    for name, kind in targets.items() if trials >= _FEWEST_TRIALS else ():
        deadline = None if budget is None else time.monotonic() + budget / len(targets)
        sources[name] = _search(name, recipe, trial, kind, trials, deadline)
    return sources


def _search(
    name: str, recipe: Recipe, trial: Trial, kind: str, trials: int, deadline: float | None
) -> dict[str, Any]:
    import optuna

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    usual, dated = recipe.sources[name], recipe.holdout.method == "days"
    space = {}
    for setting, (low, high) in _SPACES[usual["name"]].items():
        scale = recipe.holdout.pace if setting.endswith("_days") else 1
        if dated or not setting.endswith("_days"):
            space[setting] = optuna.distributions.FloatDistribution(low * scale, high * scale, log=low > 0)
    study = optuna.create_study(
        direction="maximize", sampler=optuna.samplers.TPESampler(seed=recipe.seed, n_startup_trials=4)
    )
    best, to_beat = usual, trial.marks(kind, trial.fits(usual))
    usual_marks = to_beat
    for number in range(trials):
        if deadline is not None and time.monotonic() > deadline:
            break
        progress.report(f"Tuning {name}, trial {number + 1} of {trials}")
        asked = study.ask(space)
        spec = usual | {setting: float(f"{value:.3g}") for setting, value in asked.params.items()}
        with progress.listening(None):
            marks = trial.marks(kind, create(spec).fit(trial.split.train))
        study.tell(asked, marks.mean())
        gain = difference(marks, usual_marks)
        if marks.mean() > to_beat.mean() and gain.mean > (gain.high - gain.low) / 4:  # one standard error
            best, to_beat = spec, marks
    return best

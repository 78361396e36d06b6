"""What a policy would have earned on traffic that another policy served."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from endcap.arrays import Array
from endcap.errors import DataError
from endcap.experiments.errors import TooEarlyError
from endcap.experiments.stats.contrasts import finite
from endcap.metrics.intervals import clustered, estimate

_FOLDS = 5
_THIN = 100  # effective rows
_FEW_REWARDS = 10


def estimate_policy(
    rewards: ArrayLike,
    propensities: ArrayLike,
    target: ArrayLike,
    *,
    predicted: ArrayLike | None = None,
    predicted_target: ArrayLike | None = None,
    people: ArrayLike | None = None,
) -> dict[str, Any]:
    """The mean reward of a row under the new policy, by three estimators, each with a 95% interval.

    `propensities` and `target` are the chances that the logging policy and the new one take each row's action.
    The doubly robust estimate uses a model of the reward: `predicted` for the logged action, and
    `predicted_target` averaged over the new policy's actions (see `action_means`); the default is the mean reward.
    `people` number the rows' shoppers, whose rows are then not taken as independent.
    """
    reward, logged, wanted = _columns(rewards=rewards, propensities=propensities, target=target)
    if not ((logged > 0) & (logged <= 1 + 1e-9) & (wanted >= 0) & (wanted <= 1 + 1e-9)).all():
        raise DataError("A propensity must be above 0 and at most 1, and a target from 0 to 1.")
    if not reward.any():
        raise TooEarlyError(
            "There are no rewards in the log, so there is nothing to estimate. Wait for some."
        )
    weights = wanted / logged
    if not weights.any():
        raise TooEarlyError("The new policy takes none of the logged actions, so the log says nothing of it.")
    if (predicted is None) != (predicted_target is None):
        raise DataError("Give both `predicted` and `predicted_target`, or neither.")
    guess = guess_target = np.full(len(reward), reward.mean())
    if predicted is not None:
        _, guess, guess_target = _columns(
            rewards=reward, predicted=predicted, predicted_target=predicted_target
        )
    groups = None if people is None else np.unique(np.asarray(people), return_inverse=True)[1]

    def interval(per_row: Array) -> dict[str, float | None]:
        return dict(
            zip(("value", "low", "high"), map(finite, estimate(clustered(per_row, groups))), strict=True)
        )

    normalised = weights @ reward / weights.sum()
    effective = float(weights.sum() ** 2 / (weights @ weights))
    return {
        "rows": len(reward),
        "logged": interval(reward),
        "ips": interval(weights * reward),
        "snips": interval(normalised + weights * (reward - normalised) / weights.mean()),
        "dr": interval(guess_target + weights * (reward - guess)),
        "effective_sample_size": effective,
        "largest_weight": float(weights.max()),
        "mean_weight": float(weights.mean()),
        "notes": _doubts(weights, reward, effective),
    }


def action_means(actions: ArrayLike, rewards: ArrayLike, policy: ArrayLike) -> tuple[Array, Array]:
    """`predicted` and `predicted_target` from each action's mean reward, never fitted on the row it predicts.

    `policy` has the new policy's chance of each action: one row for all, or one for each row of the log.
    """
    action, reward, chances = (
        np.asarray(actions),
        np.asarray(rewards, np.float64),
        np.asarray(policy, np.float64),
    )
    width, fold = chances.shape[-1], np.arange(len(action)) % _FOLDS
    shown, earned = (
        np.bincount(fold * width + action, values, _FOLDS * width).reshape(_FOLDS, width)
        for values in (None, reward)
    )
    shown, earned = shown.sum(axis=0) - shown, earned.sum(axis=0) - earned
    usual = earned.sum(axis=1, keepdims=True) / np.maximum(shown.sum(axis=1, keepdims=True), 1)
    prior = len(reward) / (np.count_nonzero(reward) or 1)  # as many rows as bring one reward
    means = (earned + prior * usual) / (shown + prior)
    expected = chances @ means.T
    return means[fold, action], expected[fold] if chances.ndim == 1 else expected[np.arange(len(fold)), fold]


def _columns(**named: Any) -> list[Array]:
    columns = [np.asarray(values, np.float64) for values in named.values()]
    if not columns[0].size:
        raise TooEarlyError("There is no data: the log has no rows with a propensity yet.")
    for name, values in zip(named, columns, strict=True):
        if values.shape != (columns[0].size,) or not np.isfinite(values).all():
            raise DataError(f"`{name}` must have one finite number for each row of the log.")
    return columns


def _doubts(weights: Array, reward: Array, effective: float) -> list[str]:
    notes = []
    earning = np.abs(weights * reward)
    if effective < _THIN or earning.sum() ** 2 <= _FEW_REWARDS * (earning @ earning):
        notes.append("A few rows carry the estimate, so the intervals may be too narrow. Log more traffic.")
    if estimate(weights).high < 0.9:
        notes.append(
            f"The log covers about {weights.mean():.0%} of what the new policy would do. "
            "It takes actions that were never tried, and no estimate can speak for those."
        )
    return notes

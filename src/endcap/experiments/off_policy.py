"""What another way of choosing would have earned on a bandit's logged traffic."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
import orjson
from pydantic import Field, NonNegativeFloat

from endcap.errors import ConfigError, did_you_mean
from endcap.experiments.bandit_counts import BanditCounts
from endcap.experiments.errors import TooEarlyError
from endcap.experiments.plans import Experiment
from endcap.experiments.stats.off_policy import action_means, estimate_policy
from endcap.options import Options

if TYPE_CHECKING:
    from endcap.store.store import Store

Choice = str | dict[str, NonNegativeFloat]  # a variant or a product, or shares of several


class PolicyCase(Options):
    context: dict[str, str]
    use: Choice


class TargetPolicy(Options):
    """The first case that fits a visit's context decides, or else `use`; with none, every arm takes turns."""

    use: Choice | None = None
    when: Annotated[tuple[PolicyCase, ...], Field(max_length=100)] = ()

    def chances(self, context: Mapping[str, str], arms: list[str]) -> list[float]:
        fitting = (
            case.use
            for case in self.when
            if all(context.get(name) == value.strip().lower() for name, value in case.context.items())
        )
        use = next(fitting, self.use)
        shares = dict.fromkeys(arms, 1.0) if use is None else {use: 1.0} if isinstance(use, str) else use
        if unknown := shares.keys() - set(arms):
            raise ConfigError(
                f"The bandit has never tried {min(unknown)!r}.{did_you_mean(min(unknown), arms)}"
            )
        if not (total := sum(shares.values())):
            raise ConfigError("A policy's shares cannot all be 0. Give one above it.")
        return [shares.get(arm, 0) / total for arm in arms]


def estimate(
    store: "Store", experiment: Experiment, placements: list[str], policy: TargetPolicy
) -> dict[str, Any]:
    plan = experiment.plan
    if plan.kind not in ("bandit", "exploration"):
        raise ConfigError(
            f"Only a bandit logs propensities, and {experiment.name!r} is none. Read its results."
        )
    known = {*plan.context, "shopper"} if plan.kind == "bandit" else set()
    if unread := {name for case in policy.when for name in case.context} - known:
        raise ConfigError(
            f"The bandit did not log {min(unread)!r}. It logged: {', '.join(sorted(known)) or 'no context'}."
        )
    pulls = (tallies := BanditCounts(experiment, placements)).follow(store)
    if pulls.is_empty():
        raise TooEarlyError(
            f"{experiment.name!r} has served nothing yet, so there is nothing to estimate from."
        )
    arms, contexts = (pulls[name].unique().sort() for name in ("arm", "context"))
    action, context = (
        each.search_sorted(pulls[each.name]).to_numpy().astype(np.intp) for each in (arms, contexts)
    )
    chances = np.array([policy.chances(orjson.loads(each), arms.to_list()) for each in contexts])
    rewards = pulls["reward"].to_numpy().astype(np.float64)
    predicted, expected = np.empty((2, len(rewards)))
    order = np.argsort(context, kind="stable")
    for at, rows in enumerate(np.split(order, np.bincount(context).cumsum()[:-1])):
        predicted[rows], expected[rows] = action_means(action[rows], rewards[rows], chances[at])
    found = estimate_policy(
        rewards,
        pulls["propensity"].to_numpy(),
        chances[context, action],
        predicted=predicted,
        predicted_target=expected,
        people=pulls["person"].to_numpy(),
    )
    return {"experiment": experiment.name, "metric": plan.metric, "simulated": tallies.simulated, **found}

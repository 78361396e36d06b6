"""Off-policy estimates beside the obp package, on ZOZO's Open Bandit Dataset.

Each campaign was served by a random policy and by Thompson sampling. Each policy's click rate is estimated from
the other's log. Install the peer with `pip install --no-deps obp==0.4.1`: its pins are years old.
"""

import sys
from importlib.util import find_spec
from unittest.mock import MagicMock

import numpy as np
import polars as pl
from harness import parser, timed
from rich import box
from rich.console import Console
from rich.table import Table

from endcap.experiments.stats.off_policy import action_means, estimate_policy

POSITIONS = 3


def peers():
    if find_spec("torch") is None:
        # obp loads torch for its own policies. The estimators used here are plain numpy, and need neither.
        sys.modules.update({"torch": MagicMock(Tensor=type("Tensor", (), {})), "obp.policy": MagicMock()})
    from obp import ope

    return {
        "ips": ope.InverseProbabilityWeighting(),
        "snips": ope.SelfNormalizedInverseProbabilityWeighting(),
        "dr": ope.DoublyRobust(),
    }


def policy_of(log, n_actions):
    """(actions, positions). Thompson sampling's is how often it showed each action there."""
    if log["policy"][0] == "random":
        return np.full((n_actions, POSITIONS), 1 / n_actions)
    shown = np.zeros((n_actions, POSITIONS))
    np.add.at(shown, (log["action"].to_numpy(), log["position"].to_numpy() - 1), 1)
    return shown / shown.sum(axis=0)


def compare(log, other, estimators):
    n_actions = max(log["action"].max(), other["action"].max()) + 1
    policy = policy_of(other, n_actions)
    action, reward, propensity = (log[name].to_numpy() for name in ("action", "click", "propensity_score"))
    position = log["position"].to_numpy() - 1
    predicted, predicted_target = action_means(action, reward, policy.T[position])
    seconds, ours = timed(
        lambda: estimate_policy(
            reward,
            propensity,
            policy[action, position],
            predicted=predicted,
            predicted_target=predicted_target,
        ),
        repeats=3,
    )
    # obp wants the same reward model as a full table of rows, actions and positions.
    model = np.stack([action_means(action, reward, one)[1] for one in np.eye(n_actions)], axis=1)
    given = {
        "reward": reward,
        "action": action,
        "position": position,
        "pscore": propensity,
        "action_dist": np.tile(policy, (len(log), 1, 1)),
        "estimated_rewards_by_reg_model": np.repeat(model[:, :, None], POSITIONS, axis=2),
    }
    their_seconds, intervals = timed(
        lambda: {
            name: list(peer.estimate_interval(**given, n_bootstrap_samples=1000, random_state=0).values())[1:]
            for name, peer in estimators.items()
        }
    )
    for name, peer in estimators.items():
        found, theirs = ours[name], peer.estimate_policy_value(**given)
        yield (
            f"{log['campaign'][0]}: {other['policy'][0]} from {log['policy'][0]}",
            name,
            f"{found['value']:.3%}",
            f"{abs(found['value'] - theirs):.0e}",
            f"{found['low']:.2%} to {found['high']:.2%}",
            "{:.2%} to {:.2%}".format(*intervals[name]),
            f"{other['click'].mean():.2%}",
            f"{ours['effective_sample_size']:,.0f}",
            f"{seconds * 1000:.1f} / {their_seconds * 1000:.0f}",
        )


def main():
    path = parser(__doc__).parse_args().data / "obd" / "events.parquet"
    if not path.exists() or find_spec("obp") is None:
        sys.exit(f"This needs {path} (name its folder with --data) and the obp package.")
    estimators = peers()
    logs = pl.read_parquet(path).partition_by("campaign", "policy", as_dict=True)
    headers = (
        "Click rate of",
        "Estimator",
        "Ours",
        "Gap to obp",
        "Our interval",
        "obp's bootstrap",
        "Observed",
    )
    table = Table(*headers, "Effective rows", "ms for all three (ours / obp)", box=box.MARKDOWN)
    for (campaign, policy), log in sorted(logs.items()):
        for row in compare(log, logs[campaign, "bts" if policy == "random" else "random"], estimators):
            table.add_row(*row)
    Console(width=200).print(table)


if __name__ == "__main__":
    main()

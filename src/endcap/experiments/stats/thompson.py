"""Thompson sampling, over new items and over a placement's strategies.

A bandit is a snapshot of counts that add up, so its whole state is the log, and replicas that have read the same
log agree. The chance that each arm is the best is worked out once a snapshot. A request draws from those
chances, which is Thompson sampling at the cost of one random number, with an exact propensity to log.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from random import Random
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from endcap.arrays import Array, Mask
from endcap.errors import ConfigError, DataError
from endcap.options import Options

_DRAWS = 512
_MOST_SAMPLES = 250_000
_MOST_FEATURES = 64
_MOST_CONTEXTS = 4096


class ExploreSettings(Options):
    share: float = Field(default=0.1, ge=0, le=0.5, description="Of a list's slots, on average.")
    retire_after: int = Field(default=100, ge=1, description="Impressions that every item is allowed.")
    retire_below: float = Field(
        default=0.002,
        ge=0,
        lt=0.5,
        description="The chance of beating the leader under which an item retires.",
    )


class ExploredSlot(NamedTuple):
    position: int  # from 0
    arm: int
    propensity: float  # of this arm, given that the position explores and given the list's earlier picks


class Tally(NamedTuple):
    context: Mapping[str, str]
    strategy: str
    shown: float
    rewarded: float  # lists that led to a click, or whatever the shop rewards; at most `shown`


def _chance_of_best(samples: Array) -> Array:
    return np.bincount(samples.argmax(axis=1), minlength=samples.shape[1]) / len(samples)


class ItemBandit:
    """Which new or little-seen items fill a list's exploration slots. An arm is an index into the counts."""

    def __init__(self, shown: ArrayLike, clicked: ArrayLike, settings: ExploreSettings | None = None) -> None:
        from scipy.special import betaincc

        self.settings = settings = settings or ExploreSettings()
        views, clicks = np.asarray(shown, np.float64), np.asarray(clicked, np.float64)
        if (
            views.shape != clicks.shape
            or not (np.isfinite(views + clicks) & (views >= 0) & (clicks >= 0)).all()
        ):
            raise DataError("Give one count of impressions and one of clicks for each item, none negative.")
        clicks = np.minimum(clicks, views)
        # The prior is worth one click at the rate of all the items: a flat one would waste
        # a hundred impressions an item on learning that clicks are rare.
        usual = (clicks.sum() + 1) / (views.sum() + 2)
        wins, losses = clicks + 1, views - clicks + max(1 / usual - 1, 1)
        self.rates: Array = wins / (wins + losses)
        leader = self.rates[views >= settings.retire_after].max(initial=0)
        hopeless = betaincc(wins, losses, leader) < settings.retire_below
        self.retired: Mask = hopeless & (views >= settings.retire_after)
        self.weights: Array = np.zeros(len(views))
        if len(running := np.flatnonzero(~self.retired)):
            draws = min(_DRAWS, max(_MOST_SAMPLES // len(running), 16))
            random = np.random.default_rng([int(views.sum()), int(clicks.sum())])
            samples = random.beta(wins[running], losses[running], (draws, len(running)))
            # The sliver orders the rest, for a list whose rules shut out every likely winner.
            sliver = samples.max(axis=0) ** 2
            chances = _chance_of_best(samples) + sliver / sliver.sum() / _DRAWS
            self.weights[running] = chances / chances.sum()

    def draw(self, n_slots: int, allowed: Mask | None, rng: Random) -> list[ExploredSlot]:
        """The slots of one list that explore, top first. The first slot of a longer list never does."""
        count = int(self.settings.share * n_slots + rng.random())
        if not count or not len(self.weights):
            return []
        weights = self.weights.copy() if allowed is None else self.weights * allowed
        picks = []
        for position in sorted(rng.sample(range(n_slots > 1, n_slots), count)):
            edges = weights.cumsum()
            if not edges[-1]:
                break
            arm = int(edges.searchsorted((1 - rng.random()) * edges[-1]))
            picks.append(ExploredSlot(position, arm, float(weights[arm] / edges[-1])))
            weights[arm] = 0
        return picks


class StrategyBandit:
    """Which strategy serves a visit. Each has a Bayesian linear model of its reward in the context's values.

    `floor` of the traffic is spread evenly, so that a loser can come back and off-policy estimates stay possible.
    """

    def __init__(self, strategies: Sequence[str], tallies: Iterable[Tally] = (), floor: float = 0.05) -> None:
        if not strategies or len(set(strategies)) < len(strategies):
            raise ConfigError("A bandit needs at least one strategy, each under a name of its own.")
        self.strategies, self._floor = list(strategies), floor
        rows = [tally for tally in tallies if tally.strategy in strategies and tally.shown > 0]
        seen: Counter[tuple[str, str]] = Counter()
        for tally in rows:
            seen.update(dict.fromkeys(tally.context.items(), round(tally.shown)))
        commonest = sorted(seen, key=lambda pair: (-seen[pair], pair))[:_MOST_FEATURES]
        self._features = {pair: column for column, pair in enumerate(commonest, 1)}
        design = np.zeros((len(rows), len(commonest) + 1))
        for row, tally in enumerate(rows):
            design[row, self._columns(tally.context)] = 1
        shown = np.array([tally.shown for tally in rows], np.float64)
        rewarded = np.clip([tally.rewarded for tally in rows], 0, shown)
        arm = np.array([self.strategies.index(tally.strategy) for tally in rows])
        usual = (rewarded.sum() + 1) / (shown.sum() + 2)
        random = np.random.default_rng([int(shown.sum()), int(rewarded.sum())])
        posteriors = [
            _posterior(design[arm == at], shown[arm == at], rewarded[arm == at], usual, random)
            for at in range(len(strategies))
        ]
        self._samples = np.stack(posteriors, axis=-1)  # feature, draw, strategy
        self._chances: dict[tuple[int, ...], list[float]] = {}

    def _columns(self, context: Mapping[str, str]) -> list[int]:
        return [0, *(self._features[pair] for pair in context.items() if pair in self._features)]

    def chances(self, context: Mapping[str, str]) -> list[float]:
        columns = tuple(self._columns(context))
        if (chances := self._chances.get(columns)) is None:
            best = _chance_of_best(self._samples[list(columns)].sum(axis=0))
            chances = ((1 - self._floor) * best + self._floor / len(best)).tolist()
            if len(self._chances) < _MOST_CONTEXTS:
                self._chances[columns] = chances
        return list(chances)

    def choose(self, context: Mapping[str, str], rng: Random) -> tuple[str, float]:
        """A strategy, and the chance that it had."""
        chances = self.chances(context)
        chosen = rng.choices(range(len(chances)), chances)[0]
        return self.strategies[chosen], chances[chosen]


def _posterior(
    design: Array, shown: Array, rewarded: Array, usual: float, random: np.random.Generator
) -> Array:
    """Draws of one strategy's coefficients, as departures from the usual reward."""
    prior = np.full(design.shape[1], (usual / 2) ** -2)
    prior[0] = usual**-2
    noise = usual * (1 - usual)
    covariance = np.linalg.inv(np.diag(prior) + design.T * shown @ design / noise)
    mean = covariance @ design.T @ (rewarded - usual * shown) / noise
    return mean[:, None] + np.linalg.cholesky(covariance) @ random.standard_normal((len(mean), _DRAWS))

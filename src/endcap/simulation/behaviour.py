"""What a simulated shopper does with a list. Everything works on many lists at once."""

from math import exp
from typing import Annotated
from zlib import crc32

import numpy as np
from pydantic import Field

from endcap.arrays import Array, Mask
from endcap.options import Options
from endcap.simulation.synthetic import SyntheticShop

_KEENEST = 0.45  # the chance of a click on a perfect product that is seen
_HALF_KEEN = 12.0  # the taste that gets half of that
_FITTING = 5.0  # how much more a product appeals beside one that it goes with
_CARTS = (0.1, 0.3)  # of clicks, on the dullest and on the most appealing
_SHOP_WINDOW = 24  # products that a shopper weighs up when finding one alone

Lift = Annotated[float, Field(ge=-1, le=1)]


class SimulationSettings(Options):
    visits_a_day: int = Field(default=250, ge=1, le=1_000_000)
    visitors: int = Field(
        default=2000, ge=0, le=10_000_000, description="Anonymous visitors, besides the customers."
    )
    n: int = Field(default=8, ge=1, le=100, description="Products in a list.")
    position_bias: float = Field(
        default=0.8, ge=0, le=5, description="Rank r is seen 1 / r^this of the time."
    )
    lift: dict[str, Lift] = Field(default_factory=dict, description="By variant: a lasting lift in carts.")
    novelty: dict[str, Lift] = Field(default_factory=dict, description="By variant: a lift that fades.")
    novelty_days: float = Field(default=3, gt=0, description="In which novelty falls to 37%.")
    seed: int = Field(default=0, ge=0)

    def boost(self, variant: str, days_exposed: float) -> float:
        """What multiplies the chance of a cart, for the rest of a visit that has met this variant."""
        fresh = self.novelty.get(variant, 0) * exp(-days_exposed / self.novelty_days)
        return max(1 + self.lift.get(variant, 0) + fresh, 0)


class Behaviour:
    def __init__(self, truth: SyntheticShop, position_bias: float, rng: np.random.Generator) -> None:
        self._truth, self._position_bias, self._rng = truth, position_bias, rng
        self._known = frozenset(truth.items["item_id"])
        self._on_sale = truth.items.filter(truth.items["stock"] > 0)["item_id"].to_numpy()

    def appeal(self, people: Array, lists: Array, beside: Array | None = None) -> Array:
        """From 0 to 1, for each slot. `lists` has a row of ids for each of `people`, padded with ""."""
        known = np.array([item in self._known for item in lists.flat], np.bool_).reshape(lists.shape)
        stand_ins = np.where(known, lists, self._on_sale[0])
        taste = self._truth.taste(people.tolist(), stand_ins.tolist()).astype(np.float64)
        taste[~known] = [_taste_for_new(item) for item in lists[~known]]
        for row, item in enumerate(() if beside is None else beside):
            if item in self._known:
                taste[row, self._truth.goes_with(item, stand_ins[row].tolist()) & known[row]] *= _FITTING
        return taste / (taste + _HALF_KEEN)

    def clicks(self, appeal: Array) -> Mask:
        seen = np.arange(1, appeal.shape[-1] + 1) ** -self._position_bias
        return self._rng.random(appeal.shape) < _KEENEST * appeal * seen

    def carts(self, appeal: Array, clicked: Mask, boost: Array | float = 1.0) -> Mask:
        chance = _CARTS[0] + (_CARTS[1] - _CARTS[0]) * appeal
        return clicked & (self._rng.random(appeal.shape) < chance * boost)

    def own_finds(self, people: Array) -> Array:
        """A product that each comes upon with no help from a list."""
        window = self._rng.choice(self._on_sale, (len(people), _SHOP_WINDOW))
        pull = self._truth.taste(people.tolist(), window.tolist()) / self._rng.exponential(size=window.shape)
        return window[np.arange(len(people)), pull.argmax(axis=1)]


def _taste_for_new(item: str) -> float:
    """A product that was added to the shop appeals to everyone alike, by the luck of its id."""
    return 0.25 * 64 ** (crc32(item.encode()) / 2**32) if item else 0.0

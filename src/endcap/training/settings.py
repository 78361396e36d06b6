"""What a shop may set about training."""

from typing import Literal

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveInt

from endcap.options import Options

Objective = Literal["purchases", "revenue", "margin", "engagement", "discovery"]


class TrainSettings(Options):
    objective: Objective = "purchases"
    budget: NonNegativeFloat | None = None  # seconds for tuning; by default it follows the data's size
    seed: NonNegativeInt = 0
    threads: PositiveInt | None = None
    backtest: bool = True  # false skips the figures that `train` prints, and the time that they take

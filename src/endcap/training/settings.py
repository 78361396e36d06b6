"""What a shop may set about training."""

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveInt

from endcap.data.placements import TRAINED_PLACEMENTS, TrainedKind
from endcap.options import Options
from endcap.ranking.objectives import Objective
from endcap.ranking.ranker import OwnFeatures, OwnSources


class TrainSettings(Options):
    objective: Objective = "purchases"
    budget: NonNegativeFloat | None = None  # seconds for tuning; by default it follows the data's size
    seed: NonNegativeInt = 0
    sources: OwnSources = ()  # models that the ranker retrieves from, beside the built-in ones
    features: OwnFeatures = ()  # feature blocks that it reads, beside the built-in ones
    threads: PositiveInt | None = None
    approximate: bool | None = None  # search of factor models; by default, where a large shop gains by it
    backtest: bool = True  # false skips the figures that `train` prints, and the time that they take
    placements: tuple[TrainedKind, ...] = TRAINED_PLACEMENTS  # the others get a plain model, untested

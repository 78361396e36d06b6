"""What a shop may set about retraining, and about what is kept."""

from typing import Annotated

from pydantic import Field, NonNegativeFloat

from endcap.options import Options

Share = Annotated[float, Field(ge=0, le=1)]


class RetrainSettings(Options):
    min_events_share: Share = 0.5  # of the serving model's events; with fewer, a new one is held back
    min_available_share: Share = 0.5  # likewise, of its products on sale
    tolerance: Share = 0.05  # how much worse a backtest may be, even beyond chance
    keep_models: Annotated[int, Field(ge=2, le=100)] = 3
    keep_log_days: NonNegativeFloat = 90.0

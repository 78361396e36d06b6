"""What a test measures, and how sure its verdict must be."""

from math import inf, log, log1p, sqrt
from statistics import NormalDist

from pydantic import Field

from endcap.experiments.reporting.labels import MONEY
from endcap.options import Options

FEWEST_PEOPLE = 30  # in a variant; below this, a mean is not near enough to normal


class Metric(Options):
    """The mean of `column` over people, or its sum over the sum of `per`."""

    name: str
    column: str
    per: str | None = None
    once: bool = Field(default=False, description="A person counts as 1 if the column is above zero.")
    higher_is_better: bool = True
    label: str = ""

    @property
    def words(self) -> str:
        return self.label or self.name.replace("_", " ")

    @property
    def form(self) -> str:
        """The format specification of its values."""
        if self.once or self.name.endswith("_rate"):
            return ".1%"
        return MONEY if self.column == "revenue" else ".2f"


class AnalysisSettings(Options):
    control: str = "control"
    confidence: float = Field(default=0.95, ge=0.5, lt=1)
    fixed_horizon: bool = Field(default=False, description="Narrower, but valid for one planned look only.")
    typical_lift: float = Field(
        default=0.2, gt=0, le=10, description="The size of lift to which always-valid intervals are tuned."
    )

    def margin(self, relative_variance: float, comparisons: int = 1) -> float:
        """How many standard errors an interval reaches to each side of a lift that has this variance.

        Always valid: the lifts that a normal-mixture sequential probability ratio test has not rejected.
        """
        alpha = (1 - self.confidence) / comparisons
        if self.fixed_horizon:
            return NormalDist().inv_cdf(1 - alpha / 2)
        if not 0 < relative_variance < inf:
            return inf
        evidence = self.typical_lift**2 / relative_variance
        return sqrt((1 + 1 / evidence) * (log1p(evidence) - 2 * log(alpha)))

    @property
    def method(self) -> str:
        return "fixed-horizon" if self.fixed_horizon else "always-valid"


DEFAULTS = AnalysisSettings()

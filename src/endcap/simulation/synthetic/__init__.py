"""Made-up data with a known truth, for the demo, tests and benchmarks."""

from endcap.simulation.synthetic.ratings import synthetic_ratings
from endcap.simulation.synthetic.shop import SyntheticShop

__all__ = ["SyntheticShop", "synthetic_ratings"]

"""Made-up data with a known truth, for the demo, tests and benchmarks."""

from endcap.data.synthetic.ratings import synthetic_ratings
from endcap.data.synthetic.shop import SyntheticShop

__all__ = ["SyntheticShop", "synthetic_ratings"]

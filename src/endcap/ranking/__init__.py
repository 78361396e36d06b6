"""The two-stage ranker. In reading order:

components   what a candidate source and a feature block are
sources      the built-in sources; `features/` has the built-in blocks
profiles     a history, as those read it
store        the feature store: every component, fitted on one span of history
ranker       retrieves, scores and explains
windows      training examples from rolling windows; `forest` and `network` learn from them
"""

from endcap.ranking.components import FeatureBlock
from endcap.ranking.ranker import Ranker

__all__ = ["FeatureBlock", "Ranker"]

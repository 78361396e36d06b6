"""The names and places of the ranker's features. A name reads "family: detail"."""

import numpy as np

from endcap.models.base import State
from endcap.ranking.context import FACETS
from endcap.ranking.item_stats import COMPARED

# In the order that `kernels.habits` and `kernels.affinity` write them.
_ROW = ("recent events", "events", "orders and steps", "order size", "days away", "last action", "repeats")
_OWN = (
    *("times", "lasting", "last few orders", "last month", "last week", "days since", "steps since"),
    *("days since first", "share of orders", "purchases", "quantity", "last action", "last gap"),
    *("repurchase cycle", "due", "share of recent orders"),
)
_GROUP = ("lasting", "recent", "days since", "product's share", "expected", "lift")
_EXPOSURE = tuple(
    f"{span} {name}" for span in ("lasting", "recent") for name in ("chances", "lift", "outlook")
)
_WEIGHTINGS = ("lasting", "recent", "last", "closest")
VECTOR_FEATURES = ("lasting", "recent", "lasting cosine", "recent cosine")

_PLAIN_WORDS = {
    "own history": "their own past with the product",
    "customer": "how they shop",
    "against the crowd": "their buying against everyone's",
    "orders": "bought together",
    "recent orders": "bought together lately",
    "order patterns": "fit with the order as a whole",
    "next steps": "chosen next",
    "earlier steps": "chosen just before",
    "two hops": "chosen two steps on",
    "forecast": "what similar customers choose",
    "content": "similar products",
}


def family_of(feature: str) -> str:
    """What a feature is about, in a shop owner's words."""
    family = feature.partition(":")[0]
    return (
        _PLAIN_WORDS.get(family, family)
        .replace("affinity to", "taste for")
        .replace("word of title", "word of a title")
    )


class Layout:
    """`starts` has the first column of each block, `ranked` the columns that also get a rank."""

    def __init__(self, state: State) -> None:
        tables, vectors = state["table_names"].tolist(), state["vector_names"].tolist()
        has_text = "terms_offsets" in state
        usual = [f"{name}: {how}" for name in COMPARED for how in ("their usual", "against their usual")]
        blocks = {
            "items": [*state["stat_names"].tolist(), *usual],
            "own": [*(f"customer: {name}" for name in _ROW), *(f"own history: {name}" for name in _OWN)],
            "exposure": [f"against the crowd: {name}" for name in _EXPOSURE if "period_shares" in state],
            "tables": [f"{table}: {name}" for table in tables for name in _WEIGHTINGS],
            "vectors": [f"{source}: {name}" for source in vectors for name in VECTOR_FEATURES],
            "groups": [
                f"affinity to {group}: {name}" for group in state["group_names"].tolist() for name in _GROUP
            ],
            "terms": [f"affinity to text: {name}" for name in _WEIGHTINGS[:3] if has_text],
            "kinds": [f"kinds bought together: {name}" for name in _WEIGHTINGS if "kinds_offsets" in state],
            "context": [f"context: {facet}" for facet in FACETS],
            "demographics": ["demographics"],
        }
        self.names: list[str] = []
        self.starts = {}
        for block, names in blocks.items():
            self.starts[block] = len(self.names)
            self.names += names
        ranked = [
            f"{source}: lasting" for source in (*tables, *vectors, "own history") if source != "content"
        ]
        ranked += [f"{source}: recent" for source in tables if source.endswith("steps")]
        ranked += ["affinity to text: lasting"] * has_text
        self.ranked = np.array([self.names.index(name) for name in ranked], np.int32)
        self.starts["standings"] = len(self.names)
        self.names += [f"{name}, {how}" for name in ranked for how in ("rank", "share of best")]

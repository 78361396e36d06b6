"""The cheap models that propose candidates, chosen to fit what the data has, and how many each may propose."""

from typing import Any

import numpy as np

from endcap.arrays import Indices
from endcap.data.dataset import Dataset
from endcap.data.splits import Splitter

Specs = dict[str, dict[str, Any]]

_LARGE_CATALOGUE = 100_000  # beyond it, shorter lists and vectors keep a model small and a request quick


def default_sources(data: Dataset, splitter: Splitter) -> Specs:
    large, pace = data.n_items >= _LARGE_CATALOGUE, splitter.pace
    factors = max(8, min(48 if large else 128, data.n_items // 8))

    def table(name: str, **options: float) -> dict[str, Any]:
        return {"name": name, "neighbors": 40 if large else 100, **options}

    def forecast(**options: Any) -> dict[str, Any]:
        return {"name": "forecast", "factors": factors, **options}

    if splitter.method == "days":
        return {
            "orders": table("cooccurrence", half_life_days=120 * pace),
            "recent orders": table(
                "cooccurrence", half_life_days=20 * pace, popularity_damping=0.1, size_damping=1
            ),
            "next steps": table("transitions", half_life_days=90 * pace),
            "forecast": forecast(
                factors=factors * 2 // 3, recent_days=10 * pace, regularization=4, popularity_damping=0.1
            ),
            "order patterns": forecast(
                by="order",
                recent_days=45 * pace,
                regularization=0.5,
                popularity_damping=0.5,
                length_damping=1,
            ),
        }
    broad = forecast(factors=2 * factors, popularity_damping=0.5, passes=1)
    wide = {} if large else {"neighbors": 200}
    if splitter.method == "share":
        return {
            "graph": table("graph-filter", factors=0, neighbors=100 if large else 400),
            "regression": table("ease", max_exact=0, **wide),
            "walks": table("rp3beta"),
            "forecast": broad
            | {"factors": 3 * factors, "passes": 3, "length_damping": 1, "regularization": 0.3},
        }
    return {
        "next steps": table("transitions", backward=0, distance_decay=0.5, popularity_damping=0),
        "earlier steps": table("transitions", forward=0, backward=1, distance_decay=0.6),
        "two hops": table("transitions", hops=2, popularity_damping=0.3, **wide),
        "graph": table("graph-filter", factors=0, **wide),
        "orders": table("cooccurrence"),
        "forecast": broad,
    }


def default_quotas(sources: list[str], kind: str, method: str) -> Indices:
    """Sources overlap, so these give 100 to 200 candidates."""
    named = {
        "own": 70 if kind == "home" else 0,
        "factors": 60,
        "popular": 30,
        "trending": 5,
        "new": 5,
        "content": 10,
    }
    if kind == "similar":
        named |= {"factors": 20, "popular": 0, "trending": 0, "content": 30}
    if method != "days":
        named |= {"factors": 30, "popular": 10, "content": 25}
    if method == "share":
        named["graph"] = 130
    per_table = 25 if kind in ("home", "discover") and method == "days" else 45
    return np.array([named.get(source, per_table) for source in sources], np.int32)

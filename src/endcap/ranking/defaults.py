"""The cheap models that retrieve candidates, chosen to fit what the data has, and how many each may retrieve."""

from typing import Any

from endcap.data.dataset import Dataset
from endcap.data.placements import POLICIES, Excludes, Seeds
from endcap.data.splits import Splitter
from endcap.ranking.sources import Neighbours, Vectors
from endcap.ranking.store import OF_VISIT, FeatureStore
from endcap.ranking.tasks import RankingTask

Spec = dict[str, Any]  # a model's name and settings
Specs = dict[str, Spec]

_PER_TABLE_FOR_VISIT, _PERSONAL_VECTORS = 10, 30
_MOST_PASSES, _SEQUENCE_EVENTS = 4, 2_000_000  # over all passes; a larger log goes without that model
_LARGE_CATALOGUE = 100_000  # beyond it, shorter lists and vectors keep a model small and a request quick


def default_sources(data: Dataset, splitter: Splitter) -> Specs:
    """The neighbour and factor models for this kind of data, by label. The first factor model is about people."""
    large, pace = data.n_items >= _LARGE_CATALOGUE, splitter.pace
    factors = max(8, min(48 if large else 128, data.n_items // 8))

    def table(name: str, **options: float) -> Spec:
        return {"name": name, "neighbors": 40 if large else 100, **options}

    def forecast(**options: Any) -> Spec:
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
    passes = min(_MOST_PASSES, _SEQUENCE_EVENTS // max(data.n_events, 1))
    sequence = {"name": "sequence", "factors": factors, "iterations": passes, "new_items": "off"}
    return {
        **({"sequence": sequence} if passes else {}),
        "next steps": table("transitions", backward=0, distance_decay=0.5, popularity_damping=0),
        "earlier steps": table("transitions", forward=0, backward=1, distance_decay=0.6),
        "two hops": table("transitions", hops=2, popularity_damping=0.3, **wide),
        "graph": table("graph-filter", factors=0, **wide),
        "orders": table("cooccurrence"),
        "forecast": broad,
    }


def default_quotas(store: FeatureStore, task: RankingTask, reads_visit: bool) -> dict[str, int]:
    """How many candidates each source retrieves for a kind of list. Sources overlap, so these give 100 to 200."""
    quotas = _quotas(store, task.kind)
    if not reads_visit:
        return quotas
    from_seeds = [
        label for label, source in store.sources.items() if isinstance(source, Neighbours | Vectors)
    ]
    if not task.signed_in:
        tables = [label for label in from_seeds if isinstance(store.sources[label], Neighbours)]
        return quotas | {OF_VISIT + label: _PER_TABLE_FOR_VISIT for label in tables}
    personal = {label: quota for label, quota in _quotas(store, "home").items() if label not in from_seeds}
    personal |= {
        label: _PERSONAL_VECTORS
        for label in from_seeds
        if isinstance(store.sources[label], Vectors) and label not in quotas
    }
    return (
        personal
        | {"popular": 10}
        | {OF_VISIT + label: (quotas[label] + 1) // 2 for label in from_seeds if label in quotas}
    )


def _quotas(store: FeatureStore, kind: str) -> dict[str, int]:
    policy, method = POLICIES[kind], store.config.method
    from_history = policy.seeds is Seeds.HISTORY
    quotas = dict.fromkeys(store.sources, 25 if from_history and method == "days" else 45)
    quotas |= {"own": 0, "popular": 30, "trending": 5, "new": 5, "content": 10}
    by_vectors = 60
    if from_history and policy.excludes is not Excludes.KNOWN:
        quotas["own"] = 70
    elif from_history:  # what is new to a person is found mostly by their vector
        by_vectors = 120
    if policy.seeds is Seeds.ITEM:
        quotas, by_vectors = quotas | {"popular": 0, "trending": 0, "content": 30}, 20
    if method != "days":
        quotas, by_vectors = quotas | {"popular": 10, "content": 25}, 30
    if method == "share":
        quotas["graph"] = 130
    if vectors := [label for label, source in store.sources.items() if isinstance(source, Vectors)]:
        quotas |= dict.fromkeys(vectors, 0) | {vectors[0] if from_history else vectors[-1]: by_vectors}
    return {label: quotas[label] for label in store.sources if quotas[label]}

"""Opens the rankers that endcap 0.1 and 0.2 saved. Their features keep their names, so their lists are the same."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from pydantic import Field

from endcap.data.dataset import Dataset
from endcap.data.placements import POLICIES
from endcap.data.ragged import Ragged
from endcap.models.base import Model, State
from endcap.models.table import matrix_in, state_of
from endcap.ranking.components import BuiltInComponent, Component
from endcap.ranking.features.context import Context, Demographics
from endcap.ranking.features.groups import GroupAffinity, KindsTogether
from endcap.ranking.features.history import Customer, Exposure, OwnHistory
from endcap.ranking.features.items import COMPARED, AgainstUsual, ItemStatistics
from endcap.ranking.sources import (
    CONTENT_ENCODER,
    Bestsellers,
    Neighbours,
    NewItems,
    OwnItems,
    SimilarContent,
    TrendingItems,
    Vectors,
    content_spec,
)
from endcap.ranking.store import FeatureStore


class Format1Store(Component, name="signals"):
    """All the components' arrays in one model. Restoring it gives a `FeatureStore`."""

    class Config(Model.Config):
        sources: dict[str, dict[str, Any]] = Field({})
        method: str = "days"
        pace: float = 1.0

    def restore(self, state: State, parts: Mapping[str, Model], data: Dataset) -> FeatureStore:  # type: ignore[override]
        clock = {"method": self.config.method, "pace": self.config.pace}
        components: dict[str, Model] = {}

        def add(name: str, kind: type[BuiltInComponent], arrays: State, **config: object) -> None:
            inner = {"model": parts["demographic"]} if kind is Demographics and "demographic" in parts else {}
            components[name] = kind(**clock, **config).restore(arrays, inner, data)

        add("own", OwnItems, {})
        for at, label in enumerate(state["table_names"].tolist()):
            table = state_of(matrix_in(state).between(at * data.n_items, (at + 1) * data.n_items))
            if label == "content":
                table |= {name: state[name] for name in CONTENT_ENCODER}
                table |= state_of(matrix_in(state, "terms"), "terms")
                add(label, SimilarContent, table, label=label, model=content_spec(data))
            else:
                add(label, Neighbours, table, label=label, model=self.config.sources[label])
        pool = Vectors.pool_for(state["outputs_0"].shape[1])
        for at, label in enumerate(state["vector_names"].tolist()):
            factors = {"history_factors": state[f"inputs_{at}"], "item_factors": state[f"outputs_{at}"]}
            model = self.config.sources[label]
            add(label, Vectors, factors | {"pool": state["pool"]}, label=label, model=model, pool=pool)
        lists = Ragged(state["fixed_offsets"], state["fixed_items"])
        add("trending", TrendingItems, {"items": lists[0]})
        add("new", NewItems, {"items": lists[1]})
        add("popular", Bestsellers, {"items": lists[2]})

        columns = dict(zip(state["stat_names"].tolist(), state["stats"].T, strict=True))
        add("items", ItemStatistics, {"names": state["stat_names"], "statistics": state["stats"]})
        compared = np.column_stack([columns[name] for name in COMPARED])
        add("against their usual", AgainstUsual, {"statistics": compared})
        add("customer", Customer, {})
        add("own history", OwnHistory, {"cycles": columns["repurchase cycle"].copy()})
        add("context", Context, {"values": state["context_names"], "lifts": state["context_lifts"]})
        add("demographics", Demographics, {})
        if "period_shares" in state and self.config.method == "days":
            periods = {"period_ends": state["period_edges"], "shares": state["period_shares"]}
            present = columns["popularity: in small orders, 5 days"].copy()
            add("against the crowd", Exposure, periods | {"present": present})
        groupings = state["group_names"].tolist()
        for label, groups, shares in zip(groupings, state["groups"], state["group_shares"], strict=True):
            arrays = {
                "groups": groups,
                "share_of_group": shares[:, 0].copy(),
                "groups_share": shares[:, 1].copy(),
            }
            add(f"affinity to {label}", GroupAffinity, arrays, label=label)
        if groupings:
            kinds = {"kinds": state["groups"][0]} | state_of(matrix_in(state, "kinds"))
            add("kinds bought together", KindsTogether, kinds, label=groupings[0])
        own = {"sales": parts["popular"].state["scores"], "whys": state["whys"]}
        return FeatureStore(sources=self.config.sources, **clock).restore(own, components, data)


def with_source_labels(learned: State, store: FeatureStore, kind: str) -> State:
    """A ranker's quotas were by position, with one place for whichever vectors suited its kind of list."""
    vectors = [label for label, source in store.sources.items() if isinstance(source, Vectors)]
    used = vectors[-1] if POLICIES[kind].is_about_products else vectors[0]
    labels = [label for label in store.sources if label == used or label not in vectors]
    return learned | {"sources": np.array(labels, np.str_)}

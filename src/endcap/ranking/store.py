"""The feature store: every candidate source and feature block of a ranker, fitted on one span of history.

The same code fits it on the events before a training window and on all events for serving, so a feature can
neither see its own window nor differ between training and a request.
"""

from collections.abc import Collection, Mapping
from itertools import product
from typing import Any, NamedTuple, Self

import numpy as np
from pydantic import Field, PositiveFloat

from endcap.arrays import Floats, Indices
from endcap.data.change import DataChange
from endcap.data.dataset import Dataset
from endcap.data.queries import Eligible
from endcap.errors import ConfigError, ModelError
from endcap.kernels.ranker.affinity import RANK_FEATURES, rank_features
from endcap.kernels.ranker.candidates import Candidates, union
from endcap.models.base import Model, State, Why
from endcap.models.factors import FactorModel
from endcap.models.fits import updated
from endcap.models.registry import create, spec_of
from endcap.models.sequence import NextItem
from endcap.ranking.components import (
    BuiltInComponent,
    CandidateSource,
    Component,
    FeatureBlock,
    Reads,
    SharedFits,
    bestsellers_spec,
)
from endcap.ranking.features.context import Context, Demographics
from endcap.ranking.features.groups import GroupAffinity, KindsTogether, groupings
from endcap.ranking.features.history import Customer, Exposure, Loyalty, OwnHistory, OwnOrders, Repurchase
from endcap.ranking.features.items import AgainstUsual, ItemStatistics
from endcap.ranking.profiles import scratch
from endcap.ranking.sources import (
    Bestsellers,
    ModelSource,
    Neighbours,
    NewItems,
    OwnItems,
    SimilarContent,
    TrendingItems,
    Vectors,
    content_spec,
    filter_of,
    is_new,
)
from endcap.ranking.tasks import QueryParts

OF_VISIT = "visit's "  # before the name of a source or feature that starts from the visit alone
ALWAYS_READ = 0  # in place of the number of a block that a ranker may not drop

_FEWEST_CANDIDATES = 100  # bestsellers make up the number
_MOST_SOURCES = 24  # each, and some again for the visit, has one of the 31 bits of `Candidates.sources`
_CALLED_TRENDING = 20


class FeatureStore(Component, name="feature-store"):
    """Its `parts` are the components, by label. All of a shop's rankers share one."""

    class Config(Model.Config):
        sources: dict[str, dict[str, Any]] = Field({})  # built-in neighbour and factor models, by label
        own_sources: tuple[dict[str, Any], ...] = ()  # the user's models
        own_features: tuple[dict[str, Any], ...] = ()  # the user's feature blocks
        method: str = "days"
        pace: PositiveFloat = 1.0

    counts_in_sums = True

    def fit_with(self, fits: SharedFits) -> Self:
        """`fit`, with models that others may have fitted already."""
        return self._fit_components(self._components(fits.data, fits.catalogue.data), fits)

    def _fit(self, data: Dataset) -> State:
        return self.fit_with(SharedFits.of(data)).state

    def refitted(self, data: Dataset) -> Self:
        return self.unfitted()._fit_components(self._unfitted_parts(), SharedFits.of(data))

    def updated(self, change: DataChange) -> Self:
        """Models that know a short way are updated; what is counted is counted again."""
        fits = SharedFits.of(change.data)
        for part in self.parts.values():
            model = part.inner_model(change) if isinstance(part, BuiltInComponent) else part
            if model is not None:
                fits.history.keep(updated(model, change))
        parts = {
            label: part.updated_with(fits, change)
            if isinstance(part, BuiltInComponent)
            else updated(part, change)
            for label, part in self.parts.items()
        }
        return self.unfitted()._of_parts(parts, fits)

    def _unfitted_parts(self) -> dict[str, Model]:
        """A later fit has the same components as this one, since rankers have learned their features."""
        return {label: part.unfitted() for label, part in self.parts.items()}

    def _components(self, data: Dataset, described: Dataset) -> dict[str, Model]:
        """What suits the data, unfitted and by label. `described` has the catalogue to read."""
        config = self.config
        clock = {"method": config.method, "pace": config.pace}
        components: dict[str, Model] = {"own": OwnItems(**clock)}
        vectors = {}
        for label, spec in config.sources.items():
            model = create(spec)
            if isinstance(model, NextItem):  # it weighs a history in its own way
                components[label] = ModelSource(label=label, model=spec, **clock)
            elif isinstance(model, FactorModel):
                vectors[label] = spec
            else:
                components[label] = Neighbours(label=label, model=spec, **clock)
        if create(content := content_spec(described)).obstacle(described) is None:
            components["content"] = SimilarContent(label="content", model=content, **clock)
        for label, spec in vectors.items():
            pool = Vectors.pool_for(create(next(iter(vectors.values()))).config.factors)
            components[label] = Vectors(label=label, model=spec, pool=pool, **clock)
        components |= {
            "trending": TrendingItems(**clock),
            "new": NewItems(**clock),
            "popular": Bestsellers(**clock),
            "items": ItemStatistics(**clock),
            "against their usual": AgainstUsual(**clock),
            "customer": Customer(**clock),
            "own history": OwnHistory(**clock),
            "context": Context(**clock),
            "demographics": Demographics(**clock),
        }
        if data.has_time and config.method == "days":
            components["against the crowd"] = Exposure(**clock)
            components["rhythm"] = Repurchase(**clock)
        components["own orders"] = OwnOrders(**clock)
        if labels := list(groupings(described)):
            components |= {f"affinity to {label}": GroupAffinity(label=label, **clock) for label in labels}
            components["kinds bought together"] = KindsTogether(label=labels[0], **clock)
            components["loyalty"] = Loyalty(**clock)
        own = [
            ModelSource(label=f"{spec['name']} source", model=spec, **clock) for spec in config.own_sources
        ]
        for label, component in (
            *((source.config.label, source) for source in own),
            *((f"{spec['name']} block", create(spec)) for spec in config.own_features),
        ):
            if label in components:
                raise ConfigError(
                    f"The ranker was given the {label} twice. Give each a class and a name of its own."
                )
            components[label] = component
        return components

    def _fit_components(self, components: Mapping[str, Model], fits: SharedFits) -> Self:
        parts = {
            label: part.fit_with(fits) if isinstance(part, BuiltInComponent) else fits.history(spec_of(part))
            for label, part in components.items()
        }
        return self._of_parts(parts, fits)

    def _of_parts(self, parts: Mapping[str, Model], fits: SharedFits) -> Self:
        bestsellers = fits.history(bestsellers_spec(self.config.pace)).state
        whys = np.where(bestsellers["popular"], Why.POPULAR, Why.CATALOGUE).astype(np.uint8)
        whys[is_new(fits.data, self.config.pace)] = Why.NEW
        whys[parts["trending"].state["items"][:_CALLED_TRENDING]] = Why.TRENDING
        return self.restore({"sales": bestsellers["scores"], "whys": whys}, parts, fits.data)

    def _prepare(self, data: Dataset) -> None:
        parts = self.parts.items()
        self.blocks = [part for _, part in parts if isinstance(part, FeatureBlock)]
        self.sources = {label: part for label, part in parts if isinstance(part, CandidateSource)}
        if len(self.sources) > _MOST_SOURCES:
            raise ConfigError(f"A ranker takes at most {_MOST_SOURCES} sources, its own included.")
        names = [name for block in self.blocks for name in block.names]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise ConfigError(f"Two of the ranker's features are named {repeated[0]!r}. Rename one.")


class Retriever:
    """Takes a quota of candidates from each of a store's sources, which `labels` lists."""

    def __init__(self, store: FeatureStore, quotas: Mapping[str, int]) -> None:
        self.labels = [label for label, quota in quotas.items() if quota and label != "popular"]
        self.labels.append("popular")  # `union` credits the last source with what tops a row up
        self._quotas = [
            (store.sources[label.removeprefix(OF_VISIT)], quotas[label], label.startswith(OF_VISIT))
            for label in self.labels
            if quotas.get(label)
        ]
        self._ends = np.cumsum([0, *(quotas.get(label, 0) for label in self.labels)], dtype=np.int64)
        self._bestsellers, self._n_items = store.sources["popular"].state["items"], store.n_items

    def __call__(self, queries: QueryParts, eligible: Eligible) -> Candidates:
        lists = [
            source.candidates(queries.part(of_visit), quota, eligible)
            for source, quota, of_visit in self._quotas
        ]
        retrieved, slots = np.concatenate(lists, axis=1), scratch(self._n_items).slots
        return union(retrieved, self._ends, self._bestsellers, _FEWEST_CANDIDATES, filter_of(eligible), slots)


class _Placed(NamedTuple):
    block: FeatureBlock
    of_visit: bool
    columns: slice
    is_built_in: bool


def feature_names(
    store: FeatureStore, *, visit: bool = False, signed_in: bool = False, cart_alone: bool = False
) -> list[str]:
    """Every feature of a store that a task can use."""
    is_given = {Reads.PERSON: not cart_alone, Reads.PERSON_AND_CART: signed_in}
    names = []
    for block in store.blocks:
        own = [*block.names, *(each for name in block.ranked for each in _rank_names(name))]
        if is_given.get(block.reads, True):
            names += own
        if visit and block.reads is Reads.SEEDS:
            names += [OF_VISIT + name for name in own]
    return names


class FeatureComputer:
    """Computes the blocks of a store that hold any `wanted` feature.

    `names` lists all that it gives, and `blocks` has beside each a number for its block, or `ALWAYS_READ`.
    """

    def __init__(self, store: FeatureStore, wanted: Collection[str]) -> None:
        wanted = set(wanted)
        self.names: list[str] = []
        self._placed: list[_Placed] = []
        ranked: list[str] = []
        block_of: dict[str, int] = {}
        for prefix, block in product(("", OF_VISIT), store.blocks):
            names = [prefix + name for name in block.names]
            own_ranked = [prefix + name for name in block.ranked if wanted & set(_rank_names(prefix + name))]
            if own_ranked or wanted & set(names):
                columns = slice(len(self.names), len(self.names) + len(names))
                self._placed.append(
                    _Placed(block, bool(prefix), columns, isinstance(block, BuiltInComponent))
                )
                self.names += names
                is_optional = isinstance(block, BuiltInComponent) and block.is_optional and not prefix
                block_of |= dict.fromkeys(names, len(self._placed) if is_optional else ALWAYS_READ)
                ranked += own_ranked
        self._ranked = np.array([self.names.index(name) for name in ranked], np.int32)
        of_visit = [each.columns for each in self._placed if each.of_visit]  # they come last
        self._visit_columns = slice(of_visit[0].start, len(self.names)) if of_visit else None
        self._rank_columns = slice(len(self.names), None)
        self.blocks = [block_of[name] for name in self.names]
        self.blocks += [block_of[name] for name in ranked for _ in RANK_FEATURES]
        self.names += [each for name in ranked for each in _rank_names(name)]

    def __call__(self, queries: QueryParts, candidates: Indices, retrieved: Indices) -> Floats:
        """Return (features, rows, candidates). Ranks are among the `retrieved`, which the candidates start with.

        The visit's features are 0 for a row that has none, so most returning customers are spared them.
        """
        values = np.zeros((len(self.names), *candidates.shape), np.float32)
        main, visit = queries.main, queries.part(of_visit=True)
        has_visit = len(visit.history.items) > 0
        for block, of_visit, columns, is_built_in in self._placed:
            if of_visit and not has_visit:
                break
            block.compute(visit if of_visit else main, candidates, values[columns])
            if not is_built_in:
                _check_finite(block, values[columns], candidates)
        if has_visit and len(candidates) > 1 and self._visit_columns:
            values[self._visit_columns, visit.history.lengths == 0] = 0
        rank_features(values, self._ranked, retrieved, values[self._rank_columns])
        return values


def _rank_names(name: str) -> list[str]:
    return [f"{name}, {how}" for how in RANK_FEATURES]


def _check_finite(block: FeatureBlock, values: Floats, candidates: Indices) -> None:
    values[:, candidates < 0] = 0
    if not np.isfinite(values).all():
        name = block.names[int(np.isfinite(values).all(axis=(1, 2)).argmin())]
        raise ModelError(
            f"`compute` of {block.name!r} gave NaN or infinity for the feature {name!r}. Give 0 for what is unknown."
        )

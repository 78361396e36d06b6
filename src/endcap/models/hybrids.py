"""Models made of other models: weighted, switching, cascade, cold-start, augmented and meta-level."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Annotated, Any, Self

import numpy as np
import polars as pl
from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    ValidationInfo,
    field_validator,
    model_validator,
)

from endcap.arrays import Floats, Indices, Mask
from endcap.data.change import DataChange
from endcap.data.dataset import Dataset
from endcap.data.events import CLICK, PURCHASE, RATING
from endcap.data.histories import Histories
from endcap.data.queries import CURRENT_BASKET, Eligible, Queries, TopK
from endcap.data.ragged import Ragged, Weighted
from endcap.kernels.rows import look_up
from endcap.models.base import Evidence, Model, State, Why, best_of, distinct
from endcap.models.content import Content, tastes
from endcap.models.factors import FactorIndex, damped, unit, weighted_sums
from endcap.models.fits import Fits, updated
from endcap.models.linear_algebra import truncated_svd
from endcap.models.registry import create, spec_of
from endcap.models.sparse import row_sums
from endcap.models.table import strongest, table_scores, table_top

_REFERENCE = 50  # a part's scores are measured against its own list of this length
_FOOT = 0.1  # where the last of that list lands; lower scores fade toward 0, which is no opinion
_TIE_BREAK = 1e-4  # the share of a cascade's first model
_ITEMS_PER_PERSON = 100  # that one neighbour suggests
_ENOUGH_EVENTS = 20  # a longer history makes no better neighbour


def _as_table(spec: object) -> dict[str, Any]:
    if not isinstance(spec, str | dict | Model | type):
        raise ValueError('Give a model\'s name, or a table such as {name = "als", factors = 64}')
    return spec_of(create(spec))


Part = Annotated[dict[str, Any], BeforeValidator(_as_table)]


class Hybrid(Model):
    """A model made of the others that `_specs` names."""

    exhaustive = False
    _fitted: Callable[[Mapping[str, Any]], Model] | None = None  # during `fit_sharing`

    class Config(Model.Config):
        @field_validator("*", mode="before")
        @classmethod
        def _over_default_part(cls, given: Any, about: ValidationInfo) -> Any:
            """A table with no name, as from `--set second.factors=32`, adjusts the default part."""
            default = cls.model_fields[str(about.field_name)].default
            nameless = isinstance(given, dict) and isinstance(default, dict) and "name" not in given
            return default | given if nameless else given

    @abstractmethod
    def _specs(self) -> dict[str, dict[str, Any]]:
        """Each part's settings, by its role."""

    def obstacle(self, data: Dataset) -> str | None:
        for spec in self._specs().values():
            if obstacle := create(spec).obstacle(data):
                return f"for its part {spec['name']!r}, {obstacle}"
        return None

    def fit_sharing(self, data: Dataset, fitted: Callable[[Mapping[str, Any]], Model]) -> Self:
        self._fitted = fitted
        try:
            return self.fit(data)
        finally:
            self._fitted = None

    def _fit(self, data: Dataset) -> State:
        fitted = self._fitted or Fits(data)
        self.parts = {role: fitted(spec) for role, spec in self._specs().items()}
        return {}


class Blend(Hybrid):
    """Adds its parts' scores in the proportions of `_shares`, once they are on one scale.

    For each person, a part's best new product scores 1 and its fiftieth 0.1. The scale depends on neither the
    filter nor the other candidates, so a product scores the same however it is asked for.
    """

    counts_in_sums = True

    @abstractmethod
    def _shares(self, queries: Queries) -> Floats:
        """(rows, parts), in the order of `_specs`."""

    def updated(self, change: DataChange) -> Self:
        parts = {role: updated(part, change) for role, part in self.parts.items()}
        return self.unfitted().restore({}, parts, change.data)

    def _prepare(self, data: Dataset) -> None:
        self._offered = data.offered
        self._ordered = [self.parts.get(role) for role in self._specs()]

    def _active_parts(self, queries: Queries) -> list[tuple[Model, Floats]]:
        """The parts that have a share in any row, each with its (rows, 1) shares."""
        shares = self._shares(queries).T[:, :, None]
        return [
            (part, share) for part, share in zip(self._ordered, shares, strict=True) if part and share.any()
        ]

    def _scale(self, part: Model, queries: Queries) -> tuple[Floats, Floats]:
        """(rows, 1): the part's best score, and how far below it the reference list ends."""
        key = self, part  # one request asks for a list and then for its reasons
        if key not in queries.memo:
            top = part.retrieve(queries, _REFERENCE, Eligible(self._offered, queries.history)).scores
            listed = top > -np.inf
            top = np.where(listed, top, np.float32(0))
            best, last = top[:, :1], top.min(axis=1, keepdims=True)
            spread = np.where(best > last, best - last, np.maximum(np.abs(best), 1e-9) + (best == 0))
            queries.memo[key] = best, spread
        return queries.memo[key]

    def _terms(self, queries: Queries, candidates: Indices) -> list[tuple[Model, Floats]]:
        """What each part adds to each score."""
        terms = []
        for part, share in self._active_parts(queries):
            best, spread = self._scale(part, queries)
            height = (1 - _FOOT) * (1 + (part.score(queries, candidates) - best) / spread)
            terms.append((part, share * (height.clip(0) + _FOOT / (1 - height.clip(None, 0) / _FOOT))))
        return terms

    def score(self, queries: Queries, candidates: Indices) -> Floats:
        total = np.zeros(candidates.shape, np.float32)
        for _, term in self._terms(queries, candidates):
            total += term
        total[total == 0] = -np.inf
        return total

    def _candidates(self, queries: Queries, k: int, eligible: Eligible) -> Indices:
        lists = [
            np.where(share > 0, part.retrieve(queries, max(k, _REFERENCE), eligible).items, np.int32(-1))
            for part, share in self._active_parts(queries)
        ]
        return distinct(np.full((len(queries), 1), -1, np.int32), *lists)

    def _retrieve(self, queries: Queries, k: int, eligible: Eligible) -> TopK:
        candidates = self._candidates(queries, k, eligible)
        return best_of(candidates, self.score(queries, candidates), k, eligible)

    def explain(self, queries: Queries, candidates: Indices) -> Evidence:
        """The reason of the part that added most."""
        evidence = Evidence.of(Why.CATALOGUE, candidates)
        terms = self._terms(queries, candidates)
        most = np.max([term for _, term in terms], axis=0, initial=0)
        for part, term in reversed(terms):
            if (led := (term == most) & (term > 0)).any():
                evidence = either(led, part.explain(queries, candidates), evidence)
        return evidence


def either(marked: Mask, chosen: Evidence, otherwise: Evidence) -> Evidence:
    return Evidence(
        np.where(marked, chosen.why, otherwise.why), np.where(marked, chosen.sources, otherwise.sources)
    )


def pair_of(first: Floats) -> Floats:
    """Shares of two parts, given the first's in each row."""
    return np.array([first, 1 - first], np.float32).T


class WeightedHybrid(Blend, name="weighted"):
    """A weighted sum of several models' normalised scores: 0.6 collaborative and 0.4 content by default."""

    class Config(Blend.Config):
        models: tuple[Part, ...] = Field(
            ({"name": "item-knn"}, {"name": "content"}), min_length=2, max_length=8
        )
        weight: Annotated[float, Field(ge=0, le=1)] = 0.6  # of the first model; the others share the rest
        weights: tuple[NonNegativeFloat, ...] | None = None  # or one for each model

        @model_validator(mode="after")
        def _one_weight_each(self) -> Self:
            if self.weights is None:
                return self
            if "weight" in self.model_fields_set:
                raise ValueError("Set either weight or weights, not both")
            if len(self.weights) != len(self.models) or not any(self.weights):
                raise ValueError(f"Give {len(self.models)} weights, one for each model and not all 0")
            return self

    def _specs(self) -> dict[str, dict[str, Any]]:
        return {str(at): spec for at, spec in enumerate(self.config.models)}

    def _shares(self, queries: Queries) -> Floats:
        first, others = self.config.weight, len(self.config.models) - 1
        weights = self.config.weights or (first, *[(1 - first) / others] * others)
        return np.full((len(queries), len(weights)), np.divide(weights, sum(weights)), np.float32)


class Switching(Blend, name="switching"):
    """One model for short histories and another from 5 events on, by a switch or a gradual dimmer."""

    class Config(Blend.Config):
        short: Part = Field({"name": "content"})
        long: Part = Field({"name": "item-knn"})
        events: PositiveInt = 5
        gradual: bool = False  # the two are then level at `events`, and `long` is alone from twice that

    def _specs(self) -> dict[str, dict[str, Any]]:
        return {"long": self.config.long, "short": self.config.short}

    def _shares(self, queries: Queries) -> Floats:
        history = queries.history
        progress = np.bincount(history.rows, history.weights > 0, len(queries)) / self.config.events
        share = np.minimum(progress / 2, 1) if self.config.gradual else progress >= 1
        return pair_of(share.astype(np.float32))


class Cascade(Blend, name="cascade"):
    """One model retrieves candidates and another orders them; the first settles what the second leaves level."""

    class Config(Blend.Config):
        first: Part = Field({"name": "item-knn"})
        second: Part = Field({"name": "content"})
        candidates: Annotated[int, Field(ge=1, le=10_000)] = 30  # or as many as are asked for, if more

    def _specs(self) -> dict[str, dict[str, Any]]:
        return {"first": self.config.first, "second": self.config.second}

    def _shares(self, queries: Queries) -> Floats:
        return pair_of(np.full(len(queries), _TIE_BREAK, np.float32))

    def _candidates(self, queries: Queries, k: int, eligible: Eligible) -> Indices:
        return self.parts["first"].retrieve(queries, max(k, self.config.candidates), eligible).items


class ColdStart(Blend, name="cold-start"):
    """Until a first purchase, 70% what this visit suggests and 30% what people of the same group buy.

    From then on, and in a shop that knows no attributes of its customers, the visit's model answers alone.
    """

    class Config(Blend.Config):
        visit: Part = Field({"name": "item-knn"})
        demographic: Part = Field({"name": "demographic"})
        weight: Annotated[float, Field(ge=0, le=1)] = 0.7  # of the visit

    def _specs(self) -> dict[str, dict[str, Any]]:
        return {"visit": self.config.visit, "demographic": self.config.demographic}

    def obstacle(self, data: Dataset) -> str | None:
        return create(self.config.visit).obstacle(data)

    def _fit(self, data: Dataset) -> State:
        return self.around(create(self.config.visit).fit(data), data).state

    def around(self, visit: Model, data: Dataset) -> Self:
        """`fit`, with a model of the visit that is already fitted."""
        parts = {"visit": visit}
        if not (demographic := create(self.config.demographic)).obstacle(data):
            parts["demographic"] = demographic.fit(data)
        return self.restore({}, parts, data)

    def _shares(self, queries: Queries) -> Floats:
        return pair_of(np.full(len(queries), self.config.weight, np.float32))

    def _alone(self, queries: Queries) -> Mask:
        """(rows, 1): where the visit's model answers by itself, which spares most requests the blending."""
        history = queries.history
        committed = (history.kinds == PURCHASE) | (history.kinds == RATING)
        untold = [
            not (told or context) for told, context in zip(queries.attributes, queries.contexts, strict=True)
        ]
        alone = (np.bincount(history.rows, committed, len(queries)) > 0) | (
            (queries.users < 0) & np.array(untold, np.bool_)
        )
        return (alone | ("demographic" not in self.parts))[:, None]

    def score(self, queries: Queries, candidates: Indices) -> Floats:
        alone, own = self._alone(queries), self.parts["visit"].score(queries, candidates)
        return own if alone.all() else np.where(alone, own, super().score(queries, candidates))

    def _retrieve(self, queries: Queries, k: int, eligible: Eligible) -> TopK:
        top = self.parts["visit"].retrieve(queries, k, eligible)
        if len(rows := np.flatnonzero(~self._alone(queries)).astype(np.int32)):
            top.items[rows], top.scores[rows] = super()._retrieve(queries.take(rows), k, eligible.take(rows))
        return top

    def explain(self, queries: Queries, candidates: Indices) -> Evidence:
        alone, own = self._alone(queries), self.parts["visit"].explain(queries, candidates)
        return own if alone.all() else either(alone, own, super().explain(queries, candidates))


class Augmented(Hybrid, name="augmented"):
    """One model's best guesses join each history as weak events, and a second model learns from the result.

    With the defaults, collaborative filtering reaches products that nobody has bought yet.
    """

    class Config(Hybrid.Config):
        first: Part = Field({"name": "content"})
        second: Part = Field({"name": "als"})
        guesses: Annotated[int, Field(ge=1, le=100)] = 5
        strength: PositiveFloat = 0.1  # of a guess, beside the person's average item

    def _specs(self) -> dict[str, dict[str, Any]]:
        return {"first": self.config.first, "second": self.config.second}

    def _fit(self, data: Dataset) -> State:
        self.parts = {"first": create(self.config.first).fit(data)}
        self._prepare(data)
        guessed = self._guesses(data.queries_for(np.arange(data.n_people, dtype=np.int32)))
        guessed = replace(guessed, baskets=guessed.rows + data.histories.baskets.max(initial=-1) + 1)
        histories = data.histories.followed_by(guessed)
        unpriced = np.full(len(histories.items), np.nan, np.float32)
        richer = replace(data, histories=histories, paid=unpriced, contexts=pl.DataFrame(), tables=None)
        second = create(self.config.second).fit(richer)
        # A loaded model sees the real data, and this one must answer as it would.
        self.parts["second"] = second.restore(second.state, second.parts, data)
        return {}

    def _prepare(self, data: Dataset) -> None:
        self._offered = data.offered

    def _guesses(self, queries: Queries) -> Histories:
        top = self.parts["first"].retrieve(
            queries, self.config.guesses, Eligible(self._offered, queries.history)
        )
        interests = queries.interests()
        usual = row_sums(interests) / np.maximum(interests.lengths, 1).astype(np.float32)
        rows = top.rows()
        count = len(rows.items)
        return Histories(
            rows.offsets,
            rows.items,
            times=np.full(count, queries.now),
            kinds=np.full(count, CLICK, np.uint8),
            values=np.full(count, np.nan, np.float32),
            baskets=np.full(count, CURRENT_BASKET, np.int32),
            weights=usual[rows.rows] * self.config.strength,
        )

    def _richer(self, queries: Queries) -> Queries:
        return replace(queries, history=queries.history.followed_by(self._guesses(queries)))

    def score(self, queries: Queries, candidates: Indices) -> Floats:
        return self.parts["second"].score(self._richer(queries), candidates)

    def _retrieve(self, queries: Queries, k: int, eligible: Eligible) -> TopK:
        return self.parts["second"].retrieve(self._richer(queries), k, eligible)

    def explain(self, queries: Queries, candidates: Indices) -> Evidence:
        """A guess is never named: the item of the real history that led to it is."""
        evidence = self.parts["second"].explain(self._richer(queries), candidates)
        history = queries.history
        real = look_up(history.offsets, history.items, history.weights, evidence.sources, -1.0) >= 0
        guessed = (evidence.sources >= 0) & ~real
        if not guessed.any():
            return evidence
        origins = self.parts["first"].explain(queries, np.where(guessed, evidence.sources, -1)).sources
        return either(guessed, Evidence.naming(origins, Why.ALSO_LIKED), evidence)


class MetaLevel(Hybrid, name="meta-level"):
    """What people with a like content profile chose, even if they share no product with this person."""

    exhaustive = True

    class Config(Hybrid.Config):
        content: Part = Field({"name": "content"})
        factors: Annotated[int, Field(ge=1, le=512)] = 64  # the length of a profile
        neighbors: Annotated[int, Field(ge=1, le=1000)] = 50
        max_people: PositiveInt = 5_000  # who may be neighbours: those with most events, then the latest

        @field_validator("content")
        @classmethod
        def _has_profiles(cls, spec: dict[str, Any]) -> dict[str, Any]:
            if spec["name"] != "content":
                raise ValueError("Profiles come from the model 'content'; give a table of its settings")
            return spec

    def _specs(self) -> dict[str, dict[str, Any]]:
        return {"content": self.config.content}

    def _fit(self, data: Dataset) -> State:
        from scipy import sparse

        super()._fit(data)
        content = self.parts["content"]
        assert isinstance(content, Content)
        products = content.products
        features = sparse.hstack([products.terms.to_scipy(content.n_terms), products.vectors], format="csr")
        # Profiles should be sharpest among the products that people choose.
        buyers = np.bincount(data.interests().items, minlength=data.n_items)
        emphasised = sparse.diags_array(np.sqrt(buyers + 1, dtype=np.float32)) @ features
        _, axes = truncated_svd(
            Weighted.from_scipy(emphasised), features.shape[1], self.config.factors, iterations=3, seed=0
        )
        return {"item_profiles": np.ascontiguousarray(features @ axes, np.float32)}

    def _prepare(self, data: Dataset) -> None:
        # People are read from the data and not kept in the state, so one who is erased there is gone here.
        self._settings, histories = data.settings, data.histories
        active = np.flatnonzero(histories.lengths)
        latest = histories.times[histories.offsets[active + 1] - 1]
        ranked = active[np.lexsort((-latest, -np.minimum(histories.lengths[active], _ENOUGH_EVENTS)))]
        people = ranked[: self.config.max_people].astype(np.int32)
        self._places = np.full(data.n_people + 1, -1, np.int32)  # the last answers for a cold user, -1
        self._places[people] = np.arange(len(people))
        queries = data.queries_for(people)
        self._index = FactorIndex(self._profiles(queries))
        self._choices = damped(strongest(queries.interests(), _ITEMS_PER_PERSON), _ITEMS_PER_PERSON // 2)
        self._everyone = np.ones(len(people), np.bool_)

    def _profiles(self, queries: Queries) -> Floats:
        return unit(weighted_sums(tastes(queries, self._settings), self.state["item_profiles"]))

    def _neighbours(self, queries: Queries) -> Weighted:
        own = self._places[queries.users]
        others = Eligible(self._everyone, Ragged(np.arange(len(own) + 1), own).where(own >= 0))
        near = self._index.best(self._profiles(queries), self.config.neighbors, others).rows()
        return near.where(near.weights > 1e-4)

    def score(self, queries: Queries, candidates: Indices) -> Floats:
        return table_scores(self._neighbours(queries), self._choices, candidates).total

    def _retrieve(self, queries: Queries, k: int, eligible: Eligible) -> TopK:
        return table_top(self._neighbours(queries), self._choices, k, eligible)

    def explain(self, queries: Queries, candidates: Indices) -> Evidence:
        return Evidence.of(Why.PEOPLE_LIKE_YOU, candidates)

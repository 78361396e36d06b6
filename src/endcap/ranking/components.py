"""The parts that a ranker is made of: candidate sources, which retrieve, and feature blocks, which describe.

A component is a `Model`, so it has a name, settings and a `state` of named arrays, and is saved like any other.
"""

from abc import abstractmethod
from dataclasses import dataclass
from enum import Enum, auto
from typing import ClassVar, Self

import numpy as np
from pydantic import PositiveFloat

from endcap.arrays import Floats, Indices
from endcap.data.change import DataChange
from endcap.data.dataset import Dataset
from endcap.data.partitions import mapped_if_large
from endcap.data.queries import Eligible, Queries
from endcap.models.base import Model, State
from endcap.models.fits import Fits
from endcap.ranking.profiles import Profiler

_SALES_HALF_LIFE_DAYS = 15


class Reads(Enum):
    """What a feature block needs of a query."""

    QUERY = auto()
    SEEDS = auto()  # any products to start from, so it is computed again for the visit alone
    PERSON = auto()  # their past, of which a cart alone says nothing
    PERSON_AND_CART = auto()


class Component(Model):
    """A part of a feature store. It has no scores of its own."""

    listed = False

    def _fit(self, data: Dataset) -> State:
        return {}

    def score(self, queries: Queries, candidates: Indices) -> Floats:
        return np.full(candidates.shape, -np.inf, np.float32)


class FeatureBlock(Component):
    """Some of a ranker's features. Subclass it with `name=`, list their `names`, and write `compute`.

    Write `_fit` too if it learns from the data. It is fitted on the events before each training window, and on
    all of them for serving, so a feature can neither see its own window nor differ between the two.
    """

    names: tuple[str, ...]
    ranked: tuple[str, ...] = ()  # those of `names` that the ranker also sees as a rank among the candidates
    reads: ClassVar[Reads] = Reads.QUERY

    @abstractmethod
    def compute(self, queries: Queries, candidates: Indices, out: Floats) -> None:
        """Write a finite number for each feature, query and candidate.

        Args:
            queries: The requests, one a row.
            candidates: (rows, candidates) product indices. What is written for the padding, -1, is ignored.
            out: (features, rows, candidates), in the order of `names`, and zero to begin with.
        """


class CandidateSource(Component):
    """Retrieves products for the ranker to score. `sources.ModelSource` makes one of any model."""

    @abstractmethod
    def candidates(self, queries: Queries, k: int, eligible: Eligible) -> Indices:
        """Return (rows, k): each query's best eligible products, best first, padded with -1."""


@dataclass(frozen=True)
class SharedFits:
    """The models that a store's components share, each fitted once."""

    history: Fits  # on the store's own span of history
    catalogue: Fits  # for models that read only the catalogue, and so serve every window

    @staticmethod
    def of(data: Dataset) -> "SharedFits":
        fits = Fits(data)
        return SharedFits(fits, fits)

    @property
    def data(self) -> Dataset:
        return self.history.data


class BuiltInComponent(Component):
    """One of endcap's own, which shares fitted models and each query's profile with the others."""

    class Config(Model.Config):
        label: str = ""  # where a store has several of a class, this tells them and their features apart
        method: str = "days"  # how the data is split, which says whether it has dates or an order
        pace: PositiveFloat = 1.0  # scales every span of days, for a log too short to hold them

    counts_in_sums = True
    is_optional: ClassVar[bool] = False  # slow to compute, so a ranker drops it where it adds little

    def fit_with(self, fits: SharedFits) -> Self:
        """`fit`, with models that others may have fitted already."""
        return self.restore(mapped_if_large(self._learn(fits), fits.data), self.parts, fits.data)

    def _fit(self, data: Dataset) -> State:
        return self._learn(SharedFits.of(data))

    def _learn(self, fits: SharedFits) -> State:
        return {}

    def updated_with(self, fits: SharedFits, change: DataChange) -> Self:
        """`updated`, where `fits` has every `inner_model` updated already."""
        return self.unfitted().fit_with(fits)

    def inner_model(self, change: DataChange) -> Model | None:
        """The model that `state` came from, as fitted on `change.before`, if updating it is quicker than a fit."""
        return None

    def _prepare(self, data: Dataset) -> None:
        self.profile = Profiler(data, self.config.method, self.config.pace)


def bestsellers_spec(pace: float) -> dict[str, object]:
    """The model whose scores are the ranker's measure of sales."""
    return {"name": "popular", "half_life_days": _SALES_HALF_LIFE_DAYS * pace}

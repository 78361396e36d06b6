"""The contract that every model meets."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from enum import IntEnum
from inspect import Parameter, Signature
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from endcap import compute, progress
from endcap.arrays import Array, Codes, Floats, Indices, Offsets
from endcap.data.change import DataChange, rows_from
from endcap.data.dataset import Dataset
from endcap.data.partitions import anonymous, is_partitioned, mapped_if_large
from endcap.data.queries import Eligible, Queries, TopK
from endcap.display import Table, as_html
from endcap.errors import ConfigError, ModelError
from endcap.kernels.rows import best_in_rows
from endcap.models.custom import checked_scorer, checked_state
from endcap.options import Options

State = dict[str, Array]
MODELS: dict[str, type["Model"]] = {}

_SCORES_PER_BLOCK = 2**21
_ITEMS_TRIED = 20  # of a history, by the default `explain`


class Why(IntEnum):
    """What a score rests on. The first three name an item of the query as their source."""

    TOGETHER = 0  # the source and this item share orders
    ALSO_LIKED = 1  # people who chose the source chose this
    RESEMBLES = 2  # this item's text or attributes are like the source's
    AGAIN = 3  # the person chose this item before
    POPULAR = 4
    POPULAR_IN_CATEGORY = 5
    TRENDING = 6
    TOP_RATED = 7
    PEOPLE_LIKE_YOU = 8  # people with similar histories
    SAME_GROUP = 9  # people who share an attribute
    MATCHES = 10  # the search query
    NEW = 11
    CATALOGUE = 12  # no evidence: it is simply on sale


class Evidence(NamedTuple):
    """(rows, candidates)."""

    why: Codes
    sources: Indices  # the query's item that added most to the score, or -1

    @staticmethod
    def of(why: Why, candidates: Indices, sources: Indices | None = None) -> "Evidence":
        """One kind of evidence for every candidate."""
        if sources is None:
            sources = np.full(candidates.shape, -1, np.int32)
        return Evidence(np.full(candidates.shape, why.value, np.uint8), sources)

    @staticmethod
    def naming(sources: Indices, why: Why, otherwise: Why = Why.CATALOGUE) -> "Evidence":
        """`why` where a candidate has a source."""
        return Evidence(np.where(sources >= 0, np.uint8(why.value), np.uint8(otherwise.value)), sources)


class _SettingsAsSignature:
    """So that `help(ALS)` and a notebook's completion show the settings, and not `**options`."""

    def __get__(self, _: object, model: type["Model"]) -> Signature:
        fields = model.Config.model_fields.items()
        return Signature(
            [Parameter(name, Parameter.KEYWORD_ONLY, default=each.default) for name, each in fields]
        )


class Model(ABC):
    """Subclass with `name=` to join the registry, and write `_fit` and `score`.

    All that a fit learns goes in `state`, and the models that it is made of in `parts`; those two and
    `config` are what is saved. Answering only reads them, and may happen on several threads at once.
    """

    class Config(Options):
        pass

    name: ClassVar[str]
    personal: ClassVar[tuple[str, ...]] = ()  # arrays of `state` about single people
    exhaustive: ClassVar[bool] = True  # `retrieve` finds the best of all items, not of candidates
    listed: ClassVar[bool] = True  # false for one that only serves as a part of others
    counts_in_sums: ClassVar[bool] = False  # its fit reads events only through `summed`, or through its parts
    # Its fit builds matrices of all the events, reads no person's id, and has no parts. So a cluster's workers,
    # which map a large history, run it and hand back only its state.
    fits_on_workers: ClassVar[bool] = False
    reads_person: bool = False  # it tells a cart's or a page's products from the history, and uses both
    follows_visit: bool = False  # it has learned how this visit's views bear on the next choice
    config: Any
    __signature__ = _SettingsAsSignature()

    def __init_subclass__(cls, *, name: str | None = None) -> None:
        super().__init_subclass__()
        if not issubclass(cls.Config, Options):
            raise ConfigError(f"Declare the settings of {cls.__name__} as `class Config(Model.Config)`.")
        if "score" in vars(cls) and not cls.__module__.startswith("endcap."):
            cls.score = checked_scorer(cls.score)  # type: ignore[method-assign, assignment]
        if name is None:
            return
        holder = MODELS.get(name, cls)
        # A notebook cell that is run again defines the same class anew.
        if (holder.__module__, holder.__qualname__) != (cls.__module__, cls.__qualname__):
            raise ConfigError(
                f"The model name {name!r} already belongs to {holder.__name__}. Give {cls.__name__} another."
            )
        cls.name = name
        MODELS[name] = cls

    def __init__(self, **options: Any) -> None:
        if "name" not in vars(kind := type(self)):  # it would be evaluated and loaded as its parent
            raise ConfigError(
                f"{kind.__name__} needs a name of its own: "
                f'`class {kind.__name__}({kind.__bases__[0].__name__}, name="{kind.__name__.lower()}")`.'
            )
        self.config = self.Config.parse(options, f"the model {self.name!r}")
        self.state: State = {}
        self.parts: dict[str, Model] = {}
        self.n_items = 0

    def __repr__(self) -> str:
        changed = self.config.model_dump(exclude_defaults=True)
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in changed.items())})"

    def _repr_html_(self) -> str:
        settings = [(name, repr(value)) for name, value in self.config.model_dump().items()]
        learned = [(name, str(array.shape), str(array.dtype)) for name, array in self.state.items()]
        learned += [(role, repr(part), "model") for role, part in self.parts.items()]
        return as_html(
            [
                f"{self!r}, {f'fitted on {self.n_items:,} products' if self.n_items else 'not fitted'}",
                self.summary(),
                Table(None, ("Setting", "Value"), settings),
                Table(None, ("Learned", "Shape", "Type"), learned),
            ]
        )

    @classmethod
    def summary(cls) -> str:
        """The first paragraph of its own docstring."""
        return " ".join((cls.__doc__ or "").split("\n\n")[0].split())

    def unfitted(self, **changes: Any) -> Self:
        """A new model with the same settings, but for `changes`."""
        return type(self)(**self.config.model_dump(exclude_unset=True) | changes)

    def refitted(self, data: Dataset) -> Self:
        """A copy fitted on other events of the same shop. A model may keep what is slow to learn and to age."""
        return self.unfitted().fit(data)

    def updated(self, change: DataChange) -> Self:
        """A copy that also knows `change.data`, having been fitted on `change.before`.

        Override it where that can be had for less than a fit. What is counted by `summed` need not be.
        """
        return self.refitted(change.data)

    @property
    def is_incremental(self) -> bool:
        """Whether `updated` needs no history but `change.data.increment`, and so costs only what is new."""
        return self.counts_in_sums and all(part.is_incremental for part in self.parts.values())

    def obstacle(self, data: Dataset) -> str | None:
        """Why this model cannot serve the data, and which one can; None if it can."""
        return None

    def check(self, data: Dataset) -> None:
        """Raise `ModelError` if this model cannot serve the data."""
        if obstacle := self.obstacle(data):
            raise ModelError(f"The model {self.name!r} cannot be used here: {obstacle}")

    def fit(self, data: Dataset) -> Self:
        """Learn from `data`, and return this model."""
        self.check(data)
        progress.report(f"Fitting {self.name}")
        state = mapped_if_large(checked_state(self.name, self._fit_anywhere(data)), data)
        return self.restore(state, self.parts, data)

    def _fit_anywhere(self, data: Dataset) -> State:
        is_ours = type(self).__module__.startswith("endcap.")  # workers may lack a subclass's code
        if self.fits_on_workers and is_ours and is_partitioned(data) and compute.worker_count():
            return self._fit_on_workers(anonymous(data))
        return self._fit(data)

    def _fit_on_workers(self, data: Dataset) -> State:
        (state,) = compute.spread(self.unfitted()._fit, [(data,)])
        return state

    def fit_sharing(self, data: Dataset, fitted: Callable[[Mapping[str, Any]], "Model"]) -> Self:
        """`fit`, given a cache of models fitted on the same data. One that is made of others takes them from it."""
        return self.fit(data)

    def restore(self, state: State, parts: Mapping[str, "Model"], data: Dataset) -> Self:
        """Take up a fit, new or saved. `data` is what it was fitted on."""
        self.state, self.parts, self.n_items = state, dict(parts), data.n_items
        self._prepare(data)
        return self

    @abstractmethod
    def _fit(self, data: Dataset) -> State:
        """Learn from the data. A composed model also fills `self.parts`."""

    def _prepare(self, data: Dataset) -> None:  # noqa: B027
        """Set up cheap views of `state`, after a fit or a load."""

    @abstractmethod
    def score(self, queries: Queries, candidates: Indices) -> Floats:
        """Score (rows, candidates). -inf means no opinion, and goes to the padding -1; NaN is a bug."""

    def retrieve(self, queries: Queries, k: int, eligible: Eligible | None = None) -> TopK:
        """The best k eligible items of each row, among those it has an opinion on."""
        if eligible is None:
            eligible = Eligible.anything(len(queries), self.n_items)
        return self._retrieve(queries, k, eligible)

    def _retrieve(self, queries: Queries, k: int, eligible: Eligible) -> TopK:
        """Scores every allowed item. Override where the model knows a shorter way."""
        allowed = np.flatnonzero(eligible.allowed).astype(np.int32)

        def block(rows: tuple[int, int]) -> TopK:
            candidates = np.tile(allowed, (rows[1] - rows[0], 1))
            return best_of(
                candidates, self.score(queries.between(*rows), candidates), k, eligible.between(*rows)
            )

        size = max(1, _SCORES_PER_BLOCK // max(len(allowed), 1))
        return stacked(compute.run(block, compute.even_blocks(len(queries), size)), k)

    def explain(self, queries: Queries, candidates: Indices) -> Evidence:
        """What each score rests on. By default, the item of the history whose removal costs it most."""
        sources = np.full(candidates.shape, -1, np.int32)
        scores = self.score(queries, candidates)
        interests = queries.interests()
        for row in range(len(queries)):
            recent = interests[row][-_ITEMS_TRIED:]
            if len(recent):
                without = queries.take(np.full(len(recent), row, np.int32)).without(recent)
                left = self.score(without, np.tile(candidates[row], (len(recent), 1)))
                sources[row] = np.where(left.min(axis=0) < scores[row], recent[left.argmin(axis=0)], -1)
        return Evidence.naming(sources, Why.ALSO_LIKED)

    def for_people(self, state: State, origins: Indices, named: int) -> State:
        """Return the `personal` arrays of `state` with a row for each of `origins`: that earlier row, or blank for -1.

        This is how erasure reaches a model, and how one reads a history that has grown since it was fitted.
        The first `named` rows are customers and visitors, and the rest are guests.
        """
        return {name: rows_from(state[name], origins, 0) for name in self.personal}


def best_of(candidates: Indices, scores: Floats, k: int, eligible: Eligible) -> TopK:
    """The best k eligible of (rows, candidates) that are already scored."""
    offsets = np.arange(len(candidates) + 1, dtype=np.int64) * candidates.shape[1]
    return best_entries(offsets, candidates.ravel(), scores.ravel(), k, eligible)


def best_entries(offsets: Offsets, items: Indices, scores: Floats, k: int, eligible: Eligible) -> TopK:
    """The best k eligible of ragged rows that are already scored."""
    barred = eligible.excluded
    return TopK(*best_in_rows(offsets, items, scores, k, eligible.allowed, barred.offsets, barred.items))


def distinct(*lists: Indices) -> Indices:
    """Each row's candidates from all the lists, with -1 for a repeat."""
    items = np.sort(np.concatenate(lists, axis=1), axis=1)
    items[:, 1:][items[:, 1:] == items[:, :-1]] = -1
    return items


def stacked(blocks: list[TopK], k: int) -> TopK:
    """The rows of each block in turn."""
    if len(blocks) == 1:
        return blocks[0]
    empty = TopK(np.empty((0, k), np.int32), np.empty((0, k), np.float32))
    return TopK(*map(np.concatenate, zip(empty, *blocks, strict=True)))

"""Everything that the ranker reads, learned from one span of history.

The same code fits it on the events before a training window and on all events for serving, so a feature can
neither see its own window nor differ between training and a request.
"""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import polars as pl
from pydantic import Field, PositiveFloat

from endcap import progress
from endcap.arrays import Array, Floats, Indices
from endcap.data.change import Change
from endcap.data.dataset import Dataset
from endcap.data.events import DAY
from endcap.data.ids import IdMap
from endcap.data.queries import Queries
from endcap.data.ragged import Ragged, Weighted
from endcap.errors import ConfigError
from endcap.models.base import Model, State, Why
from endcap.models.content import Content
from endcap.models.cooccurrence import Cooccurrence
from endcap.models.demographic import Demographic
from endcap.models.factors import FactorModel
from endcap.models.fits import Fits, updated
from endcap.models.low_rank import Forecast
from endcap.models.popularity import Popular, Trending
from endcap.models.registry import create
from endcap.models.table import RowModel, TableModel, matrix_in, state_of, strongest
from endcap.ranking.context import context_lifts
from endcap.ranking.features import FeatureMaker
from endcap.ranking.groups import groupings
from endcap.ranking.item_stats import item_stats, period_shares

_POOL_NUMBERS = 200_000  # of the best sellers' vectors, which every request scans
_TERMS_PER_ITEM = 24
_NEW_DAYS = 30
_ENCODER = ("fields", "vocabulary", "idf")  # with these, an update can describe a new product


def describe(data: Dataset) -> State:
    """The signals that rest on the catalogue alone. Prices move, so they stay out, and windows may share this."""
    progress.report("Describing the products")
    content = _content(data)
    return _groups(data) | ({} if content.obstacle(data) else _likeness(content.fit(data)))


def _groups(data: Dataset) -> State:
    groups = groupings(data.catalogue)
    return {
        "group_names": np.array(list(groups), np.str_),
        "groups": np.array(list(groups.values()), np.int32).reshape(len(groups), data.n_items),
    }


def _content(data: Dataset) -> Content:
    return Content(weights={"price": 0} if "price" in data.catalogue else {}, neighbors=30)


def _likeness(content: Content) -> State:
    terms = strongest(content.products.terms, _TERMS_PER_ITEM)
    encoder = {name: content.state[name] for name in _ENCODER}
    return encoder | state_of(terms, "terms") | state_of(content.table, "alike")


class Signals(Model, name="signals"):
    """The tables, vectors and statistics behind a ranker. Alone, it scores as `popular` does."""

    listed = False

    class Config(Model.Config):
        sources: dict[str, dict[str, Any]] = Field({})
        method: str = "days"  # of the splitter
        pace: PositiveFloat = 1.0  # scales every span of days, for a log too short to hold them

    def fit_with(self, fits: Fits, described: State) -> Self:
        """`fit`, given what `describe` says of the same catalogue."""
        return self.restore(self._learn(fits, described), self.parts, fits.data)

    def _fit(self, data: Dataset) -> State:
        return self._learn(Fits(data), describe(data))

    def updated(self, change: Change) -> Self:
        """Each source is taken back out of `state` and updated; what is counted is counted again."""
        state, before, fits = self.state, change.before, Fits(change.data)
        tables, vectors = state["table_names"].tolist(), state["vector_names"].tolist()

        def table(name: str) -> State:
            start = tables.index(name) * before.n_items
            return state_of(matrix_in(state).between(start, start + before.n_items))

        for name, spec in self.config.sources.items():
            if isinstance(source := create(spec), RowModel):
                source.state = table(name)
            elif isinstance(source, Forecast):
                source.state = {"history_factors": state[f"inputs_{vectors.index(name)}"]}
            else:
                continue
            fits.keep(updated(source, change))
        described = {
            "group_names": state["group_names"],
            "groups": change.carried(state["groups"].T).T.copy(),
        }
        if change.rewritten.any():
            described = _groups(change.data)
        if "content" in tables:
            known = {name: state[name] for name in _ENCODER} | state_of(matrix_in(state, "terms"), "terms")
            known |= table("content") | {"vectors": np.empty((before.n_items, 0), np.float32)}
            described |= _likeness(_content(before).restore(known, {}, before).updated(change))
        return self._again(fits, described)

    def refitted(self, data: Dataset) -> Self:
        return self._again(Fits(data), describe(data))

    def _again(self, fits: Fits, described: State) -> Self:
        """With the same statistics as now, since a ranker has learned their places."""
        return self.unfitted().fit_with(fits, described | {"stat_names": self.state["stat_names"]})

    def _learn(self, fits: Fits, described: State) -> State:
        data, pace = fits.data, self.config.pace
        popular = Popular(half_life_days=15 * pace).fit(data)
        progress.report("Counting sales")
        stats = item_stats(data, pace)
        state = {name: array for name, array in described.items() if not name.startswith("alike_")}
        state |= self._sources(fits, described, popular.order[data.offered[popular.order]])
        names = state.setdefault("stat_names", np.array(list(stats), np.str_))
        state["stats"] = np.column_stack([stats.pop(name) for name in names.tolist()])
        state |= _fixed_lists(data, popular, pace) | _group_signals(
            data, state["groups"], popular.state["scores"]
        )
        progress.report("Counting sales")
        state |= context_lifts(data) | (period_shares(data, pace) if data.has_time else {})
        self.parts = {"popular": popular}
        if (demographic := Demographic()).obstacle(data) is None:
            self.parts["demographic"] = demographic.fit(data)
        return state

    def _sources(self, fits: Fits, described: State, bestsellers: Indices) -> State:
        tables: dict[str, tuple[Weighted, Why]] = {}
        vectors: dict[str, State] = {}
        for name, spec in self.config.sources.items():
            model = fits(spec)
            if isinstance(model, FactorModel):
                vectors[name] = model.state
            elif isinstance(model, TableModel) and isinstance(model.table, Weighted):
                tables[name] = _best_first(model.table), model.why
            else:
                raise ConfigError(f"The ranker's source {name!r} must keep lists of neighbours, or vectors.")
        if not vectors or not tables:
            raise ConfigError(
                "The ranker's sources must include one with vectors, such as forecast, and one with neighbours."
            )
        if "alike_offsets" in described:
            tables["content"] = matrix_in(described, "alike"), Why.RESEMBLES
        state = state_of(Weighted.stacked([table for table, _ in tables.values()])) | {
            "table_names": np.array(list(tables), np.str_),
            "table_whys": np.array([why for _, why in tables.values()], np.uint8),
            "vector_names": np.array(list(vectors), np.str_),
        }
        for at, learned in enumerate(vectors.values()):
            state[f"inputs_{at}"], state[f"outputs_{at}"] = (
                learned.get("history_factors", learned["item_factors"]),
                learned["item_factors"],
            )
        return state | {"pool": bestsellers[: _POOL_NUMBERS // state["outputs_0"].shape[1]]}

    def _prepare(self, data: Dataset) -> None:
        config = self.config
        self.features = FeatureMaker(
            self.state, self.parts.get("demographic"), data, config.pace, config.method
        )

    def score(self, queries: Queries, candidates: Indices) -> Floats:
        return self.parts["popular"].score(queries, candidates)


def _best_first(table: Weighted) -> Weighted:
    rows = table.rows
    if ((np.diff(table.weights) <= 0) | (np.diff(rows) > 0)).all():
        return table
    return table.pick(table.offsets, np.argsort(4.0 * rows - table.weights / np.abs(table.weights).max()))


def _fixed_lists(data: Dataset, popular: Popular, pace: float) -> State:
    """The trending, new and popular products, and for each product which of those it may truly be called."""
    trending = Trending(days=7 * pace).fit(data).order[:200]
    age = np.full(data.n_items, np.inf)
    if data.has_time and "created_at" in data.catalogue:
        age = (data.end - data.catalogue.column("created_at").dt.epoch("s").to_numpy()) / DAY
    newest = popular.order[age[popular.order] <= _NEW_DAYS * pace]
    lists = Ragged.of([each.tolist() for each in (trending, newest[:200], popular.order)])
    whys = np.where(popular.state["popular"], Why.POPULAR, Why.CATALOGUE).astype(np.uint8)
    whys[newest], whys[trending[:20]] = Why.NEW, Why.TRENDING
    return {"fixed_offsets": lists.offsets, "fixed_items": lists.items, "whys": whys}


def _group_signals(data: Dataset, groups: Indices, sales: Floats) -> State:
    def shares(codes: Indices) -> Array:
        """Each item's share of its group's sales, and the group's share of the shop's."""
        totals = np.bincount(codes + 1, sales)[codes + 1]
        return np.column_stack([sales / (totals + 0.5), totals / (sales.sum() + 1e-9)])

    state = {
        "group_shares": np.array([shares(codes) for codes in groups], np.float32).reshape(*groups.shape, 2)
    }
    if not len(groups):
        return state
    kinds = groups[0]
    of_events, events = kinds[data.histories.items], data.histories
    by_kind = replace(
        data,
        items=IdMap(pl.int_range(int(kinds.max()) + 1, eager=True)),
        histories=replace(events, items=of_events.clip(0), weights=events.weights * (of_events >= 0)),
    )
    together = Cooccurrence(popularity_damping=0.9, neighbors=200, size_damping=1.0).fit(by_kind)
    return state | state_of(matrix_in(together.state), "kinds")

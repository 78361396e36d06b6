"""Features of where a request comes from: its device, region and time, and the groups of its person."""

from collections.abc import Mapping
from typing import Self

import numpy as np
import polars as pl

from endcap.arrays import Array, Codes, Floats, Indices
from endcap.data.change import DataChange
from endcap.data.dataset import Dataset
from endcap.data.events import DAY
from endcap.data.numbering import evaluate
from endcap.data.queries import Queries
from endcap.data.tables import CONTEXT_COLUMNS
from endcap.models.base import State
from endcap.models.demographic import Demographic
from endcap.models.fits import updated
from endcap.ranking.components import BuiltInComponent, FeatureBlock, SharedFits

_CLOCK_VALUES = {"hour": 6, "weekday": 7}
FACETS = (*CONTEXT_COLUMNS, *_CLOCK_VALUES)
_MOST_VALUES = 16  # of a device or a region
_PRIOR_EVENTS = 10
_FIRST_WEEKDAY = 3  # 1970 began on a Thursday


def _by_clock(times: Array) -> dict[str, Array]:
    """Each time's four-hour part of the day, and its weekday."""
    periods = times // int(DAY / 6)
    return {"hour": periods % 6, "weekday": (periods // 6 + _FIRST_WEEKDAY) % 7}


def _coded(values: pl.Series) -> tuple[list[str], Codes]:
    """The commonest values, in lower case, and each event's place among them. Any other comes last."""
    counts = values.to_frame("value").lazy().drop_nulls().group_by("value").len("count").collect()
    counts = counts.with_columns(label=pl.col("value").cast(pl.String).str.to_lowercase())
    common = counts.group_by("label").agg(pl.col("count").sum()).sort("count", "label", descending=True)
    labels = common["label"][:_MOST_VALUES].to_list()
    places = counts["label"].replace_strict(
        labels, range(len(labels)), default=len(labels), return_dtype=pl.UInt8
    )
    place = pl.col("value").replace_strict(
        counts["value"], places, default=len(labels), return_dtype=pl.UInt8
    )
    return labels, evaluate(values.to_frame("value"), place)


def _lifts(data: Dataset) -> State:
    """A row of lifts for each "facet=value", after a neutral row 0."""
    names, lifts = [""], [np.ones((1, data.n_items), np.float32)]
    if not data.has_views:  # only a visit can teach the ranker what its context is worth
        return {"values": np.array(names), "lifts": lifts[0]}
    coded = {each.name: _coded(each) for each in data.contexts}
    labels = {facet: own for facet, (own, _) in coded.items()}
    if data.has_time:
        labels |= {facet: list(map(str, range(count))) for facet, count in _CLOCK_VALUES.items()}
    counts = {facet: np.zeros((len(own) + 1, data.n_items), np.float32) for facet, own in labels.items()}
    for events, span in data.histories.blocks():
        places = {facet: codes[span] for facet, (_, codes) in coded.items()} | _by_clock(
            events.times.astype(np.int64)
        )
        liked = (events.weights > 0).astype(np.float32)
        for facet, table in counts.items():
            np.add.at(table.ravel(), places[facet] * np.int64(data.n_items) + events.items, liked)
    for facet, table in counts.items():
        sizes = table.sum(axis=1, keepdims=True)
        expected = table.sum(axis=0) * (sizes[:-1] / max(float(sizes.sum()), 1))
        names += [f"{facet}={label}" for label in labels[facet]]
        lifts.append((table[:-1] + _PRIOR_EVENTS) / (expected + _PRIOR_EVENTS))
    return {"values": np.array(names, np.str_), "lifts": np.concatenate(lifts)}


class Context(BuiltInComponent, FeatureBlock, name="context-features"):
    """How much more the candidate sells on the request's device, in its region, at its hour and on its weekday."""

    names = tuple(f"context: {facet}" for facet in FACETS)

    def _learn(self, fits: SharedFits) -> State:
        return _lifts(fits.data)

    def updated_with(self, fits: SharedFits, change: DataChange) -> Self:
        """Lifts change slowly, so an increment only gives new products a neutral one."""
        if change.data.increment is None:
            return super().updated_with(fits, change)
        lifts = self.state["lifts"]
        if added := change.data.n_items - self.n_items:
            lifts = np.pad(lifts, ((0, 0), (0, added)), constant_values=1)
        return self.unfitted().restore(self.state | {"lifts": lifts}, {}, change.data)

    def _prepare(self, data: Dataset) -> None:
        super()._prepare(data)
        self._rows = {value: row for row, value in enumerate(self.state["values"].tolist())}

    def _rows_for(self, context: Mapping[str, object]) -> list[int]:
        if isinstance(time := context.get("time"), int | float) and np.isfinite(time):
            clock = _by_clock(np.array(time, np.float64))
            context = {name: int(value) for name, value in clock.items()} | dict(context)
        return [self._rows.get(f"{facet}={context.get(facet)}".lower(), 0) for facet in FACETS]

    def compute(self, queries: Queries, candidates: Indices, out: Floats) -> None:
        if not any(queries.contexts):
            out[:] = 1
            return
        rows = np.array([self._rows_for(context or {}) for context in queries.contexts])
        out[:] = self.state["lifts"][rows.T[:, :, None], candidates]


class Demographics(BuiltInComponent, FeatureBlock, name="demographic-features"):
    """How much the person's age group, region and other groups choose the candidate; 0 where none is known."""

    names = ("demographics",)

    def _learn(self, fits: SharedFits) -> State:
        if Demographic().obstacle(fits.data) is None:
            self.parts = {"model": fits.history(Demographic())}
        return {}

    def updated_with(self, fits: SharedFits, change: DataChange) -> Self:
        if change.data.increment is None:
            return super().updated_with(fits, change)
        parts = {role: updated(model, change) for role, model in self.parts.items()}
        return self.unfitted().restore({}, parts, change.data)

    def compute(self, queries: Queries, candidates: Indices, out: Floats) -> None:
        if self.parts:
            np.maximum(self.parts["model"].score(queries, candidates), 0, out=out[0])

"""How much more each product sells on a device, in a region, at an hour or on a weekday."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from endcap.arrays import Array, Floats, Indices
from endcap.data.dataset import Dataset
from endcap.data.events import DAY
from endcap.data.queries import Queries
from endcap.data.tables import CONTEXT_COLUMNS
from endcap.models.base import State

FACETS = (*CONTEXT_COLUMNS, "hour", "weekday")
_MOST_VALUES = 16  # of a device or a region
_PRIOR_EVENTS = 10


def _by_clock(times: Any) -> dict[str, Any]:
    return {"hour": times % DAY // (DAY / 6), "weekday": (times // DAY + 3) % 7}


def _lowered(values: pl.Series) -> pl.Series:
    """As labels, since text for every event would take 16 times the room."""
    distinct = values.unique().drop_nulls()
    lower = distinct.cast(pl.String).str.to_lowercase()
    return values.replace_strict(distinct, lower, default=None, return_dtype=pl.Enum(lower.unique().sort()))


def context_lifts(data: Dataset) -> State:
    """A row of lifts for each "facet=value", after a neutral row 0."""
    events = data.histories
    if not data.has_views:  # only a visit can teach the ranker what its context is worth
        return {"context_names": np.array([""]), "context_lifts": np.ones((1, data.n_items), np.float32)}
    facets = {name: _lowered(data.contexts[name]) for name in data.contexts.columns}
    if data.has_time:
        facets |= {
            name: pl.Series(values.astype(np.int8)) for name, values in _by_clock(events.times).items()
        }
    liked = events.weights > 0
    sales = np.bincount(events.items, liked, data.n_items)
    names, lifts = [""], [np.ones(data.n_items)]
    for facet, values in facets.items():
        common = values.drop_nulls().alias("value").value_counts().sort("count", "value", descending=True)
        for value in common["value"][:_MOST_VALUES]:
            within = (values == value).fill_null(False).to_numpy() & liked
            expected = sales * (np.count_nonzero(within) / max(sales.sum(), 1))
            observed = np.bincount(events.items[within], minlength=data.n_items)
            names.append(f"{facet}={value}")
            lifts.append((observed + _PRIOR_EVENTS) / (expected + _PRIOR_EVENTS))
    return {"context_names": np.array(names, np.str_), "context_lifts": np.array(lifts, np.float32)}


class ContextLifts:
    def __init__(self, state: State) -> None:
        self._rows = {name: row for row, name in enumerate(state["context_names"].tolist())}
        self._lifts = state["context_lifts"]

    def _rows_for(self, context: Mapping[str, Any]) -> list[int]:
        if isinstance(time := context.get("time"), int | float) and np.isfinite(time):
            context = {name: int(value) for name, value in _by_clock(time).items()} | dict(context)
        return [self._rows.get(f"{facet}={context.get(facet)}".lower(), 0) for facet in FACETS]

    def __call__(self, queries: Queries, candidates: Indices) -> Floats | float:
        """(rows, facets, candidates)."""
        if not any(queries.contexts):
            return 1.0
        rows: Array = np.array([self._rows_for(context or {}) for context in queries.contexts])
        return self._lifts[rows[:, :, None], candidates[:, None, :]]

"""From queries to a shortlist, and from a shortlist to features: one implementation for training and serving."""

import threading
from math import log
from typing import NamedTuple

import numpy as np

from endcap.arrays import Floats, Indices, Offsets, Times
from endcap.data.dataset import Dataset
from endcap.data.events import DAY
from endcap.data.histories import Histories, decay_rate
from endcap.data.queries import Eligible, Queries
from endcap.kernels.ranker import affinity, habits
from endcap.kernels.ranker.exposure import exposure_features
from endcap.kernels.ranker.leads import fading, lead_vectors, leads
from endcap.kernels.ranker.shortlist import nominate, strongest_leads
from endcap.models.base import Model, State
from endcap.models.cooccurrence import StepCounter
from endcap.models.table import matrix_in
from endcap.ranking.context import ContextLifts
from endcap.ranking.item_stats import COMPARED
from endcap.ranking.layout import VECTOR_FEATURES, Layout

_LONGEST_HISTORY = 3000
_MOST_LEADS, _LEADS_FOR_KINDS = 60, 12
_SHORTEST_LIST = 100

Rows = tuple[Offsets, Indices, Floats]


class Digest(NamedTuple):
    """What the kernels need of a batch of histories."""

    events: Histories
    history: tuple[Offsets, Indices, Floats, Times, Times, Floats]
    own: Rows  # every distinct item
    leads: Rows  # the weightiest of them
    vectors: list[Floats]


class Shortlist(NamedTuple):
    """(rows, places)."""

    items: Indices
    named_by: Indices  # a bit for each source
    ranks: Indices  # the best rank that a source gave it


def _fading_rates(method: str, pace: float) -> Times:
    """Per second and per step, for: lasting taste, the last few steps, and two spans between."""
    if method == "days":
        day = decay_rate(pace)
        return np.array([(day / 150, 0), (0, -log(0.7)), (day / 35, 0), (day / 8, 0)])
    if method == "share":
        return np.zeros((4, 2))
    return np.array([(0, -log(kept)) for kept in (0.92, 0.6, 0.8, 0.3)])


class FeatureMaker:
    def __init__(
        self, state: State, demographics: Model | None, data: Dataset, pace: float, method: str
    ) -> None:
        self._state, self._demographics = state, demographics
        self._steps, self._rates = StepCounter(data), _fading_rates(method, pace)
        self._dated = method == "days"
        self._scratch = threading.local()
        self._identity = np.arange(data.n_items, dtype=np.int32)
        self.tables = matrix_in(state).arrays
        self._terms = matrix_in(state, "terms").arrays if "terms_offsets" in state else None
        self._kinds = matrix_in(state, "kinds").arrays if "kinds_offsets" in state else None
        self._fixed = state["fixed_offsets"], state["fixed_items"]
        self._vectors = [
            (state[f"inputs_{at}"], state[f"outputs_{at}"]) for at in range(len(state["vector_names"]))
        ]
        self._pools = [(state["pool"], outputs[state["pool"]]) for _, outputs in self._vectors]
        self._cycles = state["stats"][:, state["stat_names"].tolist().index("repurchase cycle")].copy()
        self._context = ContextLifts(state)
        self.layout = Layout(state)
        self._exposure = None
        if "period_shares" in state:
            column = self.layout.names.index
            present = state["stats"][:, column("popularity: in small orders, 5 days")].copy()
            taken = np.array([column("own history: lasting"), column("own history: last month")], np.int32)
            self._exposure = state["period_edges"], state["period_shares"], present, taken
        self.sources = ["own", *state["table_names"].tolist(), "factors", "trending", "new", "popular"]

    def buffers(self) -> tuple[Indices, Floats, Floats]:
        """Kernels leave these zero, so each thread makes its own once."""
        if not hasattr(self._scratch, "buffers"):
            count = len(self._identity)
            terms = int(self._terms[1].max(initial=0)) + 1 if self._terms else 1
            profile = np.zeros((terms, 4), np.float32)
            self._scratch.buffers = np.zeros(count + 1, np.int32), np.zeros(count, np.float32), profile
        return self._scratch.buffers

    def digest(self, queries: Queries) -> Digest:
        if self in queries.memo:
            return queries.memo[self]
        events = queries.history
        if len(events.items) > _LONGEST_HISTORY and events.lengths.max() > _LONGEST_HISTORY:
            events = events.where(
                events.offsets[1:][events.rows] - np.arange(len(events.items)) <= _LONGEST_HISTORY
            )
        steps = self._steps(events)
        left = fading(events.times, steps, queries.now, self._rates)
        own = leads(events.offsets, events.items, events.weights, steps, left, self.buffers()[0])
        times = events.times if self._dated else queries.now - steps * DAY  # with no dates, a step is a day
        history = events.offsets, events.items, events.weights, times, steps, left
        vectors = [lead_vectors(*own, inputs) for inputs, _ in self._vectors]
        digest = queries.memo[self] = Digest(
            events, history, own, strongest_leads(*own, _MOST_LEADS), vectors
        )
        return digest

    def shortlist(self, queries: Queries, kind: str, quotas: Indices, eligible: Eligible) -> Shortlist:
        """`quotas` runs over `sources`. The first vector source speaks for a person, the last for a product."""
        digest, (slots, sums, _) = self.digest(queries), self.buffers()
        pool = -1 if kind in ("cart", "similar") else 0
        sources = digest.own, digest.leads, self.tables, digest.vectors[pool], self._pools[pool], self._fixed
        barred = eligible.excluded.offsets, eligible.excluded.items
        return Shortlist(*nominate(*sources, quotas, _SHORTEST_LIST, eligible.allowed, barred, slots, sums))

    def features(self, queries: Queries, candidates: Indices, shortlist: Indices) -> Floats:
        """(rows, features, candidates). Ranks are against the shortlist, which the candidates start with."""
        state, at, now = self._state, self.layout.starts, queries.now
        events, history, own, leads, vectors = self.digest(queries)
        slots, _, profile = self.buffers()
        out = np.zeros((len(candidates), len(self.layout.names), candidates.shape[1]), np.float32)
        into = candidates, slots, out
        affinity.item_features(leads, state["stats"], len(COMPARED), candidates, out, at["items"])
        habits.own_features(history, events.kinds, events.values, now, self._cycles, *into, at["own"])
        if self._exposure and self._dated:
            exposure_features(history, *self._exposure, candidates, out, at["exposure"])
        affinity.table_features(leads, self.tables, self._identity, len(self._identity), *into, at["tables"])
        for source, (_, outputs) in enumerate(self._vectors):
            column = at["vectors"] + source * len(VECTOR_FEATURES)
            affinity.vector_features(vectors[source], outputs, candidates, out, column)
        habits.group_features(history, now, state["groups"], state["group_shares"], *into, at["groups"])
        if self._terms:
            affinity.term_features(own, self._terms, candidates, profile, out, at["terms"])
        if self._kinds:
            few, kinds = strongest_leads(*leads, _LEADS_FOR_KINDS), state["groups"][0]
            affinity.table_features(few, self._kinds, kinds, len(self._kinds[0]) - 1, *into, at["kinds"])
        out[:, at["context"] : at["demographics"]] = self._context(queries, candidates)
        if self._demographics:
            np.maximum(self._demographics.score(queries, candidates), 0, out=out[:, at["demographics"]])
        affinity.standings(self.layout.ranked, shortlist, out, at["standings"])
        return out

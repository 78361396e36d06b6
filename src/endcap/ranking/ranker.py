"""The two-stage model: cheap sources retrieve candidates, and a learned network scores them."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise
from math import fsum
from typing import Annotated, Literal, NamedTuple, Self

import numpy as np
from pydantic import AfterValidator, Field, NonNegativeInt

from endcap import compute
from endcap.arrays import Floats, Indices
from endcap.data.change import DataChange
from endcap.data.dataset import Dataset
from endcap.data.events import PURCHASE, RATING
from endcap.data.placements import POLICIES, Excludes
from endcap.data.queries import Eligible, Queries, TopK
from endcap.data.ragged import Ragged
from endcap.errors import ModelError
from endcap.kernels.ranker.scoring import softmax_shares
from endcap.kernels.rows import look_up
from endcap.models.base import Evidence, Model, State, Why, best_of, stacked
from endcap.models.fits import Fits, updated
from endcap.models.hybrids import Part
from endcap.models.registry import create
from endcap.ranking.components import Component, FeatureBlock
from endcap.ranking.defaults import Spec, default_quotas
from endcap.ranking.examples import FEWEST_RANKER_CASES, VISITS_TO_LEARN, Examples, n_cases
from endcap.ranking.format_1 import with_source_labels
from endcap.ranking.importances import family_of
from endcap.ranking.objectives import Objective, item_values, obscurity, sales_factors
from endcap.ranking.reasons import Explainer
from endcap.ranking.scorer import Scorer, learn
from endcap.ranking.store import FeatureStore
from endcap.ranking.tasks import QueryParts, RankingTask, parts_of
from endcap.ranking.windows import TrainingConfig

_ROWS_PER_BLOCK = 16  # their features stay in cache
_ROWS_TO_EXPLAIN = 256
_FEWEST_EVENTS = 2000
_UNPROVEN = np.float32(1e-6)  # a cold user is shown what sells before what the ranker only expects to
_PROVEN_QUANTILE = 0.75  # of sales
_MOSTLY_REPEATS = 0.5  # of the hits
_SIGNED_IN = "signed_in_"
_PURCHASES, _DEMOGRAPHICS = "own history: purchases", "demographics"


def _is_source(spec: Spec) -> Spec:
    if isinstance(create(spec), Component):
        raise ValueError("A source is a model with scores of its own. Give a FeatureBlock under `features`")
    return spec


def _is_block(spec: Spec) -> Spec:
    if not isinstance(create(spec), FeatureBlock):
        raise ValueError(
            "A feature is a subclass of endcap.ranking.FeatureBlock. Give a model under `sources`"
        )
    return spec


OwnSources = tuple[Annotated[Part, AfterValidator(_is_source)], ...]
OwnFeatures = tuple[Annotated[Part, AfterValidator(_is_block)], ...]


def with_signed_in(learned: State, signed_in: State) -> State:
    """The arrays of a ranker that has a second scorer, for requests that name a customer."""
    return learned | {_SIGNED_IN + name: array for name, array in signed_in.items()}


class Ranker(Model, name="ranker"):
    """Candidates from several sources, ordered by a small network trained on rolling windows.

    A score is the product's share of the chances among the candidates. `auto` trains one for each placement.
    """

    exhaustive = False
    counts_in_sums = True

    class Config(Model.Config):
        kind: Literal["home", "discover", "buy_again", "cart", "similar"] = "home"
        objective: Objective = "purchases"
        trees: NonNegativeInt = 0  # of LightGBM, whose score is averaged with the network's
        visit_weight: Annotated[float, Field(ge=0, le=1)] = 0.7  # until a customer's first purchase
        popularity_damping: Annotated[float, Field(ge=0, le=1)] | None = None  # if not set, the placement's
        sources: OwnSources = ()  # models that retrieve beside the built-in ones; their scores are features
        features: OwnFeatures = ()  # feature blocks beside the built-in ones
        seed: NonNegativeInt = 0

    def obstacle(self, data: Dataset) -> str | None:
        if data.n_events < _FEWEST_EVENTS:
            return f"it takes at least {_FEWEST_EVENTS:,} events to learn from. Use 'auto' or 'item-knn'."
        for spec in (*self.config.sources, *self.config.features):
            if obstacle := create(spec).obstacle(data):
                return f"for its part {spec['name']!r}, {obstacle}"
        return None

    def _fit(self, data: Dataset) -> State:
        config = TrainingConfig.suited_to(data, self.config.seed)
        task = config.task_of(self.config.kind)
        config = replace(config, own_sources=self.config.sources, own_features=self.config.features)
        found = config.gather(data, config.tasks_of(self.config.kind))
        if not found[task]:
            raise ModelError(
                f"The history holds no examples of {task.kind!r} lists for a ranker. Use 'auto'."
            )
        self.parts = {"store": config.feature_store(Fits(data))}
        learned = self.learn(found.pop(task), compute.thread_count(), config.effort)
        for windows in found.values():
            if n_cases(windows) >= FEWEST_RANKER_CASES:
                learned = with_signed_in(learned, self.learn(windows, compute.thread_count(), config.effort))
        return learned

    def learn(self, windows: list[Examples], threads: int, effort: float = 1) -> State:
        """Train a scorer on the examples of some windows, and return its arrays, for `over`."""
        examples, config = Examples.joined(windows), self.config
        # Where most choices are repeats, the person's own past says most of what the slow blocks could.
        # `discover` gains more by spending their time on further candidates.
        is_repeating = examples.share_found_by("own") > _MOSTLY_REPEATS and config.kind != "cart"
        lean = is_repeating or config.kind == "discover"
        return learn(
            examples, trees=config.trees, seed=config.seed, threads=threads, effort=effort, lean=lean
        )

    def over(self, learned: State, store: Model, data: Dataset) -> Self:
        """Rank with what was `learned`, reading a feature store that was fitted on `data`."""
        return self.restore(learned, {"store": store}, data)

    def restore(self, state: State, parts: Mapping[str, Model], data: Dataset) -> Self:
        if isinstance(store := parts.get("signals"), FeatureStore):
            state, parts = with_source_labels(state, store, self.config.kind), {"store": store}
        return super().restore(state, parts, data)

    def refitted(self, data: Dataset) -> Self:
        return self.unfitted().over(self.state, self.store.refitted(data), data)

    def updated(self, change: DataChange) -> Self:
        return self.unfitted().over(self.state, updated(self.store, change), change.data)

    def _prepare(self, data: Dataset) -> None:
        store = self.parts["store"]
        assert isinstance(store, FeatureStore)
        self.store, self._data = store, data
        self._policy, self._task = POLICIES[self.config.kind], RankingTask.of(self.config.kind)
        self._leans_on_groups = bool(store.parts["demographics"].parts) and self._policy.predicts_next
        also_needs = [_PURCHASES] * self._policy.only_bought + [_DEMOGRAPHICS] * self._leans_on_groups
        self._scorer, self._explain = Scorer(self.state, store, also_needs), Explainer(store)
        signed_in = {
            name.removeprefix(_SIGNED_IN): array
            for name, array in self.state.items()
            if name.startswith(_SIGNED_IN)
        }
        self._signed_in = Scorer(signed_in, store) if signed_in else None
        self.reads_person = self._signed_in is not None
        self.follows_visit = self._scorer.reads_visit and int(self.state["visits"][0]) >= VISITS_TO_LEARN
        sales, damping = store.state["sales"], self.config.popularity_damping
        if damping is None:  # without dates there are no recent sales to go by
            damping = self._policy.popularity_damping * (store.config.method == "days")
        self._bonus = np.log(item_values(data, self.config.objective))
        if damping:
            self._bonus += np.float32(damping) * obscurity(sales)
        self._proven = (sales > 0) & (sales >= np.quantile(sales, _PROVEN_QUANTILE))
        self._by_sales = np.where(store.state["whys"] == Why.NEW, np.float32(1), sales_factors(sales))
        self._everything = np.ones(data.n_items, np.bool_)

    def _routes(self, queries: Queries) -> list["_Route"]:
        """Which scorer answers each row. The work is kept, since reasons follow a list."""
        if self not in queries.memo:
            if self._signed_in is None:
                parts = parts_of(queries, self._task, self._data, self._scorer.reads_visit)
                queries.memo[self] = [_Route(slice(None), self._scorer, parts)]
            else:
                queries.memo[self] = self._routes_by_person(queries, self._signed_in)
        routes: list[_Route] = queries.memo[self]
        return routes

    def _routes_by_person(self, queries: Queries, signed_in: Scorer) -> list["_Route"]:
        parts = parts_of(queries, self._task._replace(signed_in=True), self._data, reads_visit=True)
        person, seeds = parts.main, parts.part(of_visit=True)
        known = (person.history.lengths > 0) & (seeds.history.lengths > 0)
        if known.all():
            return [_Route(slice(None), signed_in, parts)]
        if not known.any():
            return [_Route(slice(None), self._scorer, QueryParts(seeds))]
        with_person, without = (np.flatnonzero(rows).astype(np.int32) for rows in (known, ~known))
        return [
            _Route(with_person, signed_in, QueryParts(person.take(with_person), seeds.take(with_person))),
            _Route(without, self._scorer, QueryParts(seeds.take(without))),
        ]

    def _shares(self, route: "_Route", candidates: Indices, retrieved: Indices) -> Floats:
        """Score `candidates`, which start with the `retrieved`."""
        queries, columns = route.queries.main, route.scorer.columns
        logits, values = route.scorer(route.queries, candidates, retrieved)
        scores = softmax_shares(logits, self._bonus, candidates, retrieved.shape[1])
        offsets = queries.history.offsets.tolist()
        if len(set(offsets)) < len(offsets):  # some row has no history
            scores[(queries.history.lengths == 0)[:, None] & ~self._proven[candidates]] *= _UNPROVEN
        if self._policy.only_bought:
            scores[values[columns[_PURCHASES]] == 0] = -np.inf
        elif self._leans_on_groups:
            self._lean_on_groups(queries, scores, values[columns[_DEMOGRAPHICS]], retrieved.shape[1])
        return scores

    def _lean_on_groups(self, queries: Queries, scores: Floats, liked: Floats, n_retrieved: int) -> None:
        """Someone who has told us who they are, but bought nothing, is also shown what their groups buy."""
        kinds, spans = queries.history.kinds.tobytes(), pairwise(queries.history.offsets.tolist())
        for row, (start, stop) in enumerate(spans):
            if PURCHASE in kinds[start:stop] or RATING in kinds[start:stop]:
                continue
            is_known = 0 <= queries.users[row] < len(self._data.users) or queries.attributes[row]
            if is_known and (total := fsum(liked[row, :n_retrieved])):
                weight = self.config.visit_weight
                scores[row] += (1 - weight) / weight * liked[row] / total
                scores[row] *= weight

    def _retrieve(self, queries: Queries, k: int, eligible: Eligible) -> TopK:
        if len(queries) > _ROWS_PER_BLOCK:
            blocks = compute.run(
                lambda rows: self._retrieve(queries.between(*rows), k, eligible.between(*rows)),
                compute.even_blocks(len(queries), _ROWS_PER_BLOCK),
            )
            return stacked(blocks, k)
        if len(routes := self._routes(queries)) == 1:
            return self._best(routes[0], k, eligible)
        top = TopK(np.empty((len(queries), k), np.int32), np.empty((len(queries), k), np.float32))
        for route in routes:
            assert not isinstance(route.rows, slice)
            top.items[route.rows], top.scores[route.rows] = self._best(route, k, eligible.take(route.rows))
        return top

    def _best(self, route: "_Route", k: int, eligible: Eligible) -> TopK:
        retrieved = route.scorer.retrieve(route.queries, eligible).items
        return best_of(retrieved, self._shares(route, retrieved, retrieved), k, eligible)

    def score(self, queries: Queries, candidates: Indices) -> Floats:
        if len(queries) > _ROWS_PER_BLOCK:
            blocks = compute.run(
                lambda rows: self.score(queries.between(*rows), candidates[slice(*rows)]),
                compute.even_blocks(len(queries), _ROWS_PER_BLOCK),
            )
            return np.concatenate(blocks)
        scores = np.empty(candidates.shape, np.float32)
        for route in self._routes(queries):
            history = route.queries.main.history
            excluded = history if self._policy.excludes is Excludes.KNOWN else Ragged.empty(len(history))
            retrieved = route.scorer.retrieve(route.queries, Eligible(self._everything, excluded)).items
            both = np.concatenate([retrieved, candidates[route.rows]], axis=1)
            shares = self._shares(route, both, retrieved)[:, retrieved.shape[1] :]
            if self._policy.predicts_next:
                shares *= self._doubts(candidates[route.rows], retrieved, history)
            scores[route.rows] = shares
        return scores

    def _doubts(self, candidates: Indices, retrieved: Indices, history: Ragged) -> Floats:
        """Return a factor up to 1 for each score, which is lower for a slow seller that nothing ties to the person.

        The only slow sellers in training were retrieved for some reason, so the network overrates the others.
        """
        rows = Ragged(np.arange(len(retrieved) + 1) * retrieved.shape[1], retrieved.ravel())
        tied = history.plain().followed_by(rows.where(rows.items >= 0))
        is_tied = look_up(tied.offsets, tied.items, np.ones(len(tied.items), np.float32), candidates, 0.0)
        return np.maximum(is_tied, self._by_sales[candidates])

    def explain(self, queries: Queries, candidates: Indices) -> Evidence:
        """The person's own past with the product; else the product of theirs that gives it the most support."""
        if len(queries) > _ROWS_TO_EXPLAIN:
            blocks = compute.run(
                lambda rows: self.explain(queries.between(*rows), candidates[slice(*rows)]),
                compute.even_blocks(len(queries), _ROWS_TO_EXPLAIN),
            )
            return Evidence(*map(np.concatenate, zip(*blocks, strict=True)))
        if len(routes := self._routes(queries)) == 1:
            return self._explain(routes[0].queries, np.ascontiguousarray(candidates))
        evidence = Evidence.of(Why.CATALOGUE, candidates)
        for route in routes:
            own = np.ascontiguousarray(candidates[route.rows])
            evidence.why[route.rows], evidence.sources[route.rows] = self._explain(route.queries, own)
        return evidence

    def feature_importances(self, *, signed_in: bool = False) -> dict[str, float]:
        """Each feature's share of the spread of scores among a request's candidates, the largest first.

        Args:
            signed_in: For a cart or product page that also names a customer, where that has a scorer of its own.
        """
        return (self._signed_in if signed_in and self._signed_in else self._scorer).importances()

    def importances(self) -> dict[str, float]:
        """`feature_importances`, added up by family and in a shop owner's words."""
        totals: dict[str, float] = defaultdict(float)
        for name, share in self.feature_importances().items():
            totals[family_of(name)] += share
        return dict(sorted(totals.items(), key=lambda pair: -pair[1]))

    def source_recall(self) -> dict[str, float]:
        """The share of later choices that each source retrieved, in the training windows."""
        return self._scorer.recall()

    def dropped_sources(self) -> list[str]:
        """Those that found next to nothing that the others missed, and so retrieve no more."""
        tried = default_quotas(self.store, self._task, self._scorer.reads_visit)
        return [label for label, quota in self._scorer.quotas.items() if label in tried and not quota]


class _Route(NamedTuple):
    """Some rows of a batch, as their scorer reads them."""

    rows: Indices | slice
    scorer: Scorer
    queries: QueryParts

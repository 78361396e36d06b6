"""The two-stage model: cheap sources retrieve candidates, and learned trees and a network score them."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace
from math import fsum
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import AfterValidator, Field, NonNegativeInt, PositiveInt

from endcap import compute
from endcap.arrays import Floats, Indices
from endcap.data.change import Change
from endcap.data.dataset import Dataset
from endcap.data.events import PURCHASE, RATING
from endcap.data.placements import POLICIES, Excludes
from endcap.data.queries import Eligible, Queries, TopK
from endcap.data.ragged import Ragged
from endcap.errors import ModelError
from endcap.kernels.ranker.scoring import softmax_shares
from endcap.models.base import Evidence, Model, State, best_of, stacked
from endcap.models.fits import Fits, updated
from endcap.models.hybrids import Part
from endcap.models.registry import create
from endcap.ranking.components import Component, FeatureBlock
from endcap.ranking.defaults import Spec, default_quotas
from endcap.ranking.examples import Examples
from endcap.ranking.forest import Forest, train_forest
from endcap.ranking.format_1 import with_source_labels
from endcap.ranking.importances import family_of
from endcap.ranking.network import Network, train_network
from endcap.ranking.objectives import Objective, item_values
from endcap.ranking.reasons import Explainer
from endcap.ranking.store import FeatureComputer, FeatureStore, Retriever
from endcap.ranking.windows import TrainingConfig

_ROWS_PER_BLOCK = 16  # their features stay in cache
_ROWS_TO_EXPLAIN = 256
_FEWEST_EVENTS = 2000
_UNPROVEN = np.float32(1e-6)  # a cold user is shown what sells before what the ranker only expects to
_PROVEN_QUANTILE = 0.75  # of sales
_USELESS = 0.002  # a source is dropped if it alone found less than this share of the hits
_ALWAYS_KEPT = (
    "popular",
    "new",
    "content",
)  # cold users, cold items and narrow filters rest on these sources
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


def trained_as(kind: str) -> str:
    """The kind of list whose examples train this kind's ranker."""
    return "home" if POLICIES[kind].only_bought else kind


class Ranker(Model, name="ranker"):
    """Candidates from several sources, ordered by LightGBM trees and a small network trained on rolling windows.

    A score is the product's share of the chances among the candidates. `auto` trains one for each placement.
    """

    exhaustive = False

    class Config(Model.Config):
        kind: Literal["home", "discover", "buy_again", "cart", "similar"] = "home"
        objective: Objective = "purchases"
        trees: PositiveInt = 120
        visit_weight: Annotated[float, Field(ge=0, le=1)] = 0.7  # until a customer's first purchase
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
        kind, config = trained_as(self.config.kind), TrainingConfig.suited_to(data, self.config.seed)
        config = replace(config, own_sources=self.config.sources, own_features=self.config.features)
        found = config.gather(data, [kind])[kind]
        if not found:
            raise ModelError(f"The history holds no examples of {kind!r} lists for a ranker. Use 'auto'.")
        self.parts = {"store": config.feature_store(Fits(data))}
        return self.learn(Examples.joined(found), data.n_events, compute.thread_count())

    def learn(self, examples: Examples, events: int, threads: int) -> State:
        """Train the trees and the network, for `over`. The work follows the shop's number of `events`."""
        config, sources = self.config, list(examples.quotas)
        rows = int(np.clip(events // 3, 15_000, 500_000))

        def trees() -> tuple[Forest, Floats]:
            # Half the threads: OpenMP crawls when it has to share a core, and the network runs beside it.
            return train_forest(
                examples.at_most(rows, config.seed), config.trees, config.seed, max(1, threads // 2)
            )

        def net() -> Network:
            with compute.limit_threads(1):  # it takes a fifth of the trees' time a row, so it sees more rows
                return train_network(examples.at_most(5 * rows, config.seed), config.seed)

        learners: list[Callable[[], Any]] = [trees, net]
        (forest, gains), network = compute.run(lambda learner: learner(), learners)
        bits = 1 << np.arange(len(sources))
        found, alone = (examples.found_by[:, None] & bits) > 0, examples.found_by[:, None] == bits
        quotas = np.array(list(examples.quotas.values()), np.int32)
        quotas[~np.isin(sources, _ALWAYS_KEPT) & (alone.mean(axis=0) < _USELESS)] = 0
        state = {f"forest_{name}": array for name, array in forest._asdict().items()}
        state |= {f"network_{name}": array for name, array in network._asdict().items()}
        return state | {
            "names": np.array(examples.features, np.str_),
            "gains": gains,
            "sources": np.array(sources, np.str_),
            "quotas": quotas,
            "recall": found.sum(axis=0) / examples.wanted,
        }

    def over(self, learned: State, store: Model, data: Dataset) -> Self:
        """Rank with what was `learned`, reading a feature store that was fitted on `data`."""
        return self.restore(learned, {"store": store}, data)

    def restore(self, state: State, parts: Mapping[str, Model], data: Dataset) -> Self:
        if isinstance(store := parts.get("signals"), FeatureStore):
            state, parts = with_source_labels(state, store, self.config.kind), {"store": store}
        return super().restore(state, parts, data)

    def refitted(self, data: Dataset) -> Self:
        return self.unfitted().over(self.state, self.store.refitted(data), data)

    def updated(self, change: Change) -> Self:
        return self.unfitted().over(self.state, updated(self.store, change), change.data)

    def _prepare(self, data: Dataset) -> None:
        store = self.parts["store"]
        assert isinstance(store, FeatureStore)
        self.store, self._policy = store, POLICIES[self.config.kind]
        self._quotas = dict(zip(self.state["sources"].tolist(), self.state["quotas"].tolist(), strict=True))
        self._candidates, self._explain = Retriever(store, self._quotas), Explainer(store)
        self._prepare_scorers()
        self._bonus = np.log(item_values(data, self.config.objective))
        sales = store.state["sales"]
        self._proven = (sales > 0) & (sales >= np.quantile(sales, _PROVEN_QUANTILE))
        self._customers = len(data.users)
        self._everything = np.ones(data.n_items, np.bool_)

    def _prepare_scorers(self) -> None:
        """Features are found by name, and blocks that neither the trees nor the network read are not computed."""
        forest = Forest(*(self.state[f"forest_{name}"] for name in Forest._fields))
        network = Network(*(self.state[f"network_{name}"] for name in Network._fields))
        names = self.state["names"].tolist()
        needed = {names[at] for at in (*forest.used, *network.columns)}
        self._leans_on_groups = bool(self.store.parts["demographics"].parts) and not self._policy.only_bought
        if self._leans_on_groups:
            needed.add(_DEMOGRAPHICS)
        if self._policy.only_bought:
            needed.add(_PURCHASES)
        self._features = FeatureComputer(self.store, needed)
        self._columns = {name: column for column, name in enumerate(self._features.names)}
        if missing := sorted(needed - self._columns.keys()):
            raise ModelError(
                f"The ranker was trained on the feature {missing[0]!r}, which this data does not give. Train it again."
            )
        moved = np.array([self._columns.get(name, 0) for name in names], np.int32)
        self._forest, self._network = forest.reading(moved), network.reading(moved)

    def _shares(self, queries: Queries, candidates: Indices, retrieved: Indices) -> Floats:
        """Score `candidates`, which start with the `retrieved`."""
        values = self._features(queries, candidates, retrieved)
        forest, network = self._forest(values), self._network(values)
        scores = softmax_shares(forest, network, self._bonus, candidates, retrieved.shape[1])
        if not (events := queries.history.lengths).all():
            scores[(events == 0)[:, None] & ~self._proven[candidates]] *= _UNPROVEN
        if self._policy.only_bought:
            scores[values[self._columns[_PURCHASES]] == 0] = -np.inf
        elif self._leans_on_groups:
            self._lean_on_groups(queries, scores, values[self._columns[_DEMOGRAPHICS]], retrieved.shape[1])
        return scores

    def _lean_on_groups(self, queries: Queries, scores: Floats, liked: Floats, n_retrieved: int) -> None:
        """Someone who has told us who they are, but bought nothing, is also shown what their groups buy."""
        history, weight = queries.history, self.config.visit_weight
        for row, user in enumerate(queries.users.tolist()):
            if not (0 <= user < self._customers or queries.attributes[row]):
                continue
            kinds = history.kinds[history.offsets[row] : history.offsets[row + 1]].tobytes()
            if PURCHASE not in kinds and RATING not in kinds and (total := fsum(liked[row, :n_retrieved])):
                scores[row] += (1 - weight) / weight * liked[row] / total
                scores[row] *= weight

    def _retrieve(self, queries: Queries, k: int, eligible: Eligible) -> TopK:
        def block(rows: tuple[int, int]) -> TopK:
            asked, open_to = queries.between(*rows), eligible.between(*rows) if len(queries) > 1 else eligible
            retrieved = self._candidates(asked, open_to).items
            return best_of(retrieved, self._shares(asked, retrieved, retrieved), k, open_to)

        return stacked(compute.run(block, compute.even_blocks(len(queries), _ROWS_PER_BLOCK)), k)

    def score(self, queries: Queries, candidates: Indices) -> Floats:
        def block(rows: tuple[int, int]) -> Floats:
            asked = queries.between(*rows)
            excluded = asked.history if self._policy.excludes is Excludes.KNOWN else Ragged.empty(len(asked))
            retrieved = self._candidates(asked, Eligible(self._everything, excluded)).items
            both = np.concatenate([retrieved, candidates[slice(*rows)]], axis=1)
            return self._shares(asked, both, retrieved)[:, retrieved.shape[1] :]

        blocks = compute.run(block, compute.even_blocks(len(queries), _ROWS_PER_BLOCK))
        return np.concatenate([np.empty((0, candidates.shape[1]), np.float32), *blocks])

    def explain(self, queries: Queries, candidates: Indices) -> Evidence:
        """The person's own past with the product; else the product of theirs that gives it the most support."""
        candidates = np.ascontiguousarray(candidates)
        if len(queries) <= _ROWS_TO_EXPLAIN:
            return self._explain(queries, candidates)
        blocks = compute.run(
            lambda rows: self._explain(queries.between(*rows), candidates[slice(*rows)]),
            compute.even_blocks(len(queries), _ROWS_TO_EXPLAIN),
        )
        return Evidence(*map(np.concatenate, zip(*blocks, strict=True)))

    def feature_importances(self) -> dict[str, float]:
        """Each feature's share of the trees' total gain, the largest first. Those never split on are left out."""
        names, gains = self.state["names"].tolist(), self.state["gains"]
        return {names[at]: float(gains[at] / gains.sum()) for at in np.argsort(-gains) if gains[at]}

    def importances(self) -> dict[str, float]:
        """`feature_importances`, added up by family and in a shop owner's words."""
        totals: dict[str, float] = defaultdict(float)
        for name, share in self.feature_importances().items():
            totals[family_of(name)] += share
        return dict(totals)

    def source_recall(self) -> dict[str, float]:
        """The share of later choices that each source retrieved, in the training windows."""
        recalls = zip(self._quotas, self.state["recall"].tolist(), strict=True)
        return {label: recall for label, recall in recalls if recall}

    def dropped_sources(self) -> list[str]:
        """Those that found next to nothing that the others missed, and so retrieve no more."""
        tried = default_quotas(self.store, trained_as(self.config.kind))
        return [label for label, quota in self._quotas.items() if label in tried and not quota]

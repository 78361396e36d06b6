"""The one function that serves: enrich -> assign -> retrieve -> rank -> rules -> reasons.

Every list, page, batch, explanation and HTTP answer comes from `serve`. `Shop.serve` adds the last stage, the log.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any, Generic, TypeVar

from endcap import compute
from endcap.engine.answers import answers_of
from endcap.engine.indexing import length_of, market_of
from endcap.engine.pipeline import Pipeline
from endcap.engine.placements import Pipelines
from endcap.engine.requests import Recommendations, Request
from endcap.engine.settings import EngineSettings
from endcap.merchandising.controls import unknown_attributes
from endcap.models.base import Model

Result = TypeVar("Result")

_REQUESTS_PER_BLOCK = 256
_STALE = "The store cannot be reached, so this list may not reflect the latest events and stock."


class Purpose(Enum):
    """Why lists are made, which decides what experiments and an outage do to them."""

    SHOPPER = auto()  # experiments apply, and a store that is down leaves things as they were
    EXPLANATION = auto()  # the same, but nothing is drawn at random
    BATCH = auto()  # no experiment applies, and a store that is down is an error, lest an opt-out be missed
    MAILING = auto()  # the same, but A/B tests apply

    @property
    def is_strict(self) -> bool:
        """Whether a store that is down is an error."""
        return self in (Purpose.BATCH, Purpose.MAILING)


@dataclass(slots=True, eq=False)
class Assignment:
    """An enriched request, the pipeline that answers it, and its part in any experiment."""

    request: Request
    pipeline: Pipeline
    experiment: str | None = None
    variant: str | None = None
    membership: str | None = None  # to be stored, so that the shopper keeps the variant
    context: Mapping[str, str] | None = None  # what a bandit knew of the visit
    propensity: float | None = None  # the chance that it had of choosing the variant
    teams: Mapping[str, str] | None = None  # by item id: the ranker that drafted it
    chances: Mapping[str, float] | None = None  # by item id: its chance of being explored


@dataclass(slots=True, eq=False)
class Served(Generic[Result]):
    assignment: Assignment
    result: Result


class LiveState:
    """What has happened since the models were trained. This base class is an engine with no folder."""

    def __init__(self, pipelines: Pipelines) -> None:
        self.pipelines = pipelines

    @property
    def database_url(self) -> str | None:
        """The database of the folder that it follows, if one was named."""
        return None

    @property
    def is_stale(self) -> bool:
        """Whether the store could not be reached."""
        return False

    def current(self, strict: bool = False) -> Pipelines:
        """Catch up with the store, and return the pipelines under today's catalogue and settings."""
        return self.pipelines

    def enrich(self, requests: Sequence[Request], strict: bool = False) -> Sequence[Request]:
        """Return the requests with each shopper's events and controls. The given ones are not changed."""
        return requests

    def assign(self, request: Request, purpose: Purpose) -> Assignment | None:
        """Return the request's part in an experiment, if it has one."""
        return None

    def with_trends(self, model: Model) -> Model:
        """Return the model, or a copy of it that also counts live events."""
        return model

    def under(self, settings: EngineSettings) -> "LiveState":
        """Return the same state under other settings."""
        return _OwnSettings(self, self.pipelines.settings, settings)


class _OwnSettings(LiveState):
    """A copy's state: the shop's own, under settings that differ. It takes no part in experiments."""

    def __init__(self, shop: LiveState, copied_from: EngineSettings, own: EngineSettings) -> None:
        super().__init__(shop.pipelines.under(own))
        self._shop, self._copied_from, self._own = shop, copied_from, own
        self._followed = copied_from

    def __reduce__(self) -> tuple[Any, ...]:
        return _OwnSettings, (self._shop, self._copied_from, self._own)

    @property
    def is_stale(self) -> bool:
        return self._shop.is_stale

    def current(self, strict: bool = False) -> Pipelines:
        shops = self._shop.current(strict)
        if shops.settings is not self._followed:
            self.pipelines = shops.under(self._own.rebased(self._copied_from, shops.settings))
            self._followed = shops.settings
        return self.pipelines

    def enrich(self, requests: Sequence[Request], strict: bool = False) -> Sequence[Request]:
        return self._shop.enrich(requests, strict)

    def with_trends(self, model: Model) -> Model:
        return self._shop.with_trends(model)

    def under(self, settings: EngineSettings) -> LiveState:
        return _OwnSettings(self._shop, self._followed, settings)


def serve(
    live: LiveState,
    requests: Sequence[Request],
    render: Callable[[Pipeline, Sequence[Request]], list[Result]],
    purpose: Purpose = Purpose.SHOPPER,
    pipelines: Pipelines | None = None,
) -> list[Served[Result]]:
    """Serve requests, in their order. Those that are alike share one pass through their pipeline.

    Args:
        render: Runs a pipeline for alike requests, and makes of each list what the caller wants.
        pipelines: What `live.current()` has just returned, to save asking the store again.
    """
    strict = purpose.is_strict
    pipelines = pipelines or live.current(strict)
    assignments = [
        live.assign(request, purpose) or Assignment(request, pipelines[request.chosen_placement])
        for request in enriched(live, pipelines, requests, strict)
    ]

    def run(pipeline: Pipeline, alike: Sequence[Request]) -> list[Result]:
        with pipeline.shelf.in_market(market_of(pipeline.shelf, alike[0])):
            return render(pipeline, alike)

    if len(assignments) == 1:
        (only,) = assignments
        return [Served(only, run(_with_trends(live, only.pipeline), [only.request])[0])]
    groups: dict[tuple[Pipeline, int, str | None], list[int]] = defaultdict(list)
    for at, assignment in enumerate(assignments):
        pipeline, request = assignment.pipeline, assignment.request
        groups[pipeline, length_of(pipeline.policy, request), market_of(pipeline.shelf, request)].append(at)
    blocks = [
        (_with_trends(live, pipeline), places[start:stop])
        for (pipeline, _, _), places in groups.items()
        for start, stop in compute.even_blocks(len(places), _REQUESTS_PER_BLOCK)
    ]
    # A few requests of several kinds are done before threads would have started.
    each_of = compute.run if len(assignments) > _REQUESTS_PER_BLOCK else map
    done = each_of(lambda block: run(block[0], [assignments[at].request for at in block[1]]), blocks)
    results: dict[int, Result] = {}
    for (_, places), rendered in zip(blocks, done, strict=True):
        results.update(zip(places, rendered, strict=True))
    return [Served(assignment, results[at]) for at, assignment in enumerate(assignments)]


def enriched(
    live: LiveState, pipelines: Pipelines, requests: Sequence[Request], strict: bool = False
) -> Sequence[Request]:
    """The first stage. What a browser says of a customer does not override what the shop knows."""
    own = [
        replace(each, attributes=unknown_attributes(each, pipelines.shelf.data))
        if each.attributes and not each.trusted and each.who is None
        else each
        for each in requests
    ]
    return live.enrich(own, strict)


def serve_answers(
    live: LiveState,
    requests: Sequence[Request],
    purpose: Purpose = Purpose.SHOPPER,
    pipelines: Pipelines | None = None,
) -> list[Served[Recommendations]]:
    """`serve`, rendered as lists with titles, reasons and notes."""
    served = serve(live, requests, answers_of, purpose, pipelines)
    for each in served:
        each.result.experiment, each.result.variant = each.assignment.experiment, each.assignment.variant
        if live.is_stale:
            each.result.notes += (_STALE,)
    return served


def _with_trends(live: LiveState, pipeline: Pipeline) -> Pipeline:
    model = live.with_trends(pipeline.model)
    return pipeline if model is pipeline.model else replace(pipeline, model=model)

"""Fitted models, the data that they know, and the calls that ask them for lists."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from endcap import compute
from endcap.arrays import Floats, Indices
from endcap.data.dataset import Dataset
from endcap.data.placements import barred_items
from endcap.data.queries import Eligible, Event, Queries, Visit
from endcap.data.ragged import Ragged
from endcap.engine.cursors import cursor_after, shown_before
from endcap.engine.pipeline import Lists, Pipeline
from endcap.engine.ratings import predicted_rating
from endcap.engine.requests import Recommendation, Recommendations, Request
from endcap.engine.settings import EngineSettings
from endcap.errors import ConfigError
from endcap.merchandising.reasons import reasons
from endcap.models.base import Model
from endcap.models.fixed_order import FixedOrder

if TYPE_CHECKING:
    from endcap.models.onboarding import Onboarding

Answer = TypeVar("Answer")
Id = str | int
_REQUESTS_PER_BLOCK = 256


def _id_list(ids: Id | Iterable[Id] | None) -> list[str]:
    if ids is None:
        return []
    return [str(ids)] if isinstance(ids, str) or not isinstance(ids, Iterable) else list(map(str, ids))


class Engine:
    """`models` has a model for each placement; one with none is answered by `fallback`, or not at all."""

    def __init__(
        self,
        data: Dataset,
        models: Mapping[str, Model],
        fallback: FixedOrder,
        settings: EngineSettings | None = None,
        summary: Mapping[str, Any] | None = None,
    ) -> None:
        self.data = data
        self.models = dict(models)
        self.fallback = fallback
        self.settings = settings or EngineSettings()
        self.summary = dict(summary or {})
        self._pipelines: dict[str, Pipeline] = {}

    def __repr__(self) -> str:
        chosen = ", ".join(f"{placement}={model.name}" for placement, model in self.models.items())
        return f"Engine({self.data!r}; {chosen})"

    def recommend(
        self,
        user: Id | None = None,
        *,
        visitor: str | None = None,
        item: Id | None = None,
        cart: Id | Iterable[Id] | None = None,
        viewed: Id | Iterable[Id] | None = None,
        query: str | None = None,
        placement: str | None = None,
        n: int = 10,
        exclude: Id | Iterable[Id] | None = None,
        filter: str | None = None,
        attributes: Mapping[str, Any] | None = None,
        context: Mapping[str, Any] | None = None,
        events: Sequence[Event] = (),
        cursor: str | None = None,
    ) -> Recommendations:
        """One list. With no placement named, a query means search, a cart cart, an item similar, else home."""
        request = Request(
            user=user,
            visitor=visitor,
            item=None if item is None else str(item),
            cart=_id_list(cart),
            viewed=_id_list(viewed),
            text=query,
            placement=placement,
            n=n,
            exclude=_id_list(exclude) + shown_before(cursor),
            events=events,
            filter=filter,
            attributes=attributes,
            context=context,
        )
        answer = self.answer([request])[0]
        if len(answer) == n:
            answer.next_cursor = cursor_after(shown_before(cursor) + answer.item_ids)
        return answer

    def predict(self, user: Id | None, item: Id, *, events: Sequence[Event] = ()) -> float:
        """The rating that a customer would give. A stranger or an unknown product gets the usual one."""
        return predicted_rating(self.data, self.models.values(), Visit(user, events=events), item)

    @cached_property
    def onboarding(self) -> "Onboarding":
        """Choices to offer a newcomer, and their answers as `events` for `recommend`."""
        from endcap.models.onboarding import Onboarding

        return Onboarding(self.data)

    def answer(self, requests: Sequence[Request]) -> list[Recommendations]:
        """A list with titles and reasons for each request."""
        return self._in_blocks(requests, self._answer_block)

    def lists(self, requests: Sequence[Request]) -> list[tuple[Indices, Floats]]:
        """The same lists as `answer`, as bare indices into `data.items` with their scores."""

        def block(placement: str, alike: Sequence[Request]) -> list[tuple[Indices, Floats]]:
            lists = self._lists(placement, alike)
            counts = (lists.items >= 0).sum(axis=1).tolist()
            return [(lists.items[row, :count], lists.scores[row, :count]) for row, count in enumerate(counts)]

        return self._in_blocks(requests, block)

    def rank(self, placement: str, queries: Queries, n: int, excluded: Ragged | None = None) -> Lists:
        """Lists for queries that already hold indices, as a backtest's do."""
        pipeline = self.pipeline(placement)
        barred = barred_items(pipeline.kind, queries, self.data)
        eligible = Eligible(self.data.offered, barred if excluded is None else barred.followed_by(excluded))
        return pipeline.lists(queries, n, eligible)

    def save(self, folder: str | PathLike[str]) -> None:
        """Write a shop folder, or add a version to one."""
        from endcap.engine.storage import save

        save(self, folder)

    def pipeline(self, placement: str) -> Pipeline:
        if placement not in self._pipelines:
            kind = self.settings.kind_of(placement)
            model = self.models.get(placement) or self.models.get(kind)
            if model is None and kind in ("buy_again", "search"):
                raise ConfigError(f"This engine has no model for {kind!r}. Train one with `endcap.train`.")
            taste = self.models.get("home") if kind == "search" else None
            self._pipelines[placement] = Pipeline(
                kind, self.data, model or self.fallback, self.fallback, taste
            )
        return self._pipelines[placement]

    def _in_blocks(
        self, requests: Sequence[Request], work: Callable[[str, Sequence[Request]], list[Answer]]
    ) -> list[Answer]:
        if len(requests) == 1:
            return work(requests[0].chosen_placement, requests)
        groups = defaultdict(list)
        for at, request in enumerate(requests):
            groups[request.chosen_placement, request.n, request.filter].append(at)
        blocks = [
            (key[0], places[start:stop])
            for key, places in groups.items()
            for start, stop in compute.even_blocks(len(places), _REQUESTS_PER_BLOCK)
        ]
        done = compute.run(lambda block: work(block[0], [requests[at] for at in block[1]]), blocks)
        answers: dict[int, Answer] = {}
        for (_, places), results in zip(blocks, done, strict=True):
            answers.update(zip(places, results, strict=True))
        return [answers[at] for at in range(len(requests))]

    def _lists(self, placement: str, requests: Sequence[Request]) -> Lists:
        kind = self.pipeline(placement).kind
        queries = self.data.queries([_as_visit(request, kind) for request in requests])
        excluded = Ragged.of([self.data.items.known(request.exclude) for request in requests])
        return self.rank(placement, queries, requests[0].n, excluded)

    def _answer_block(self, placement: str, requests: Sequence[Request]) -> list[Recommendations]:
        pipeline, lists = self.pipeline(placement), self._lists(placement, requests)
        said = reasons(self.data, lists.asked, lists.items, pipeline.evidence(lists))
        ids, titles = self.data.items.names, self.data.catalogue.titles
        unknown = np.diff(lists.asked.history.offsets) == 0
        answers = []
        for row, request in enumerate(requests):
            stranger = bool(unknown[row]) and pipeline.kind in _NOTHING_KNOWN
            slots = zip(
                lists.items[row].tolist(),
                lists.scores[row].tolist(),
                said[row],
                lists.filled[row].tolist(),
                strict=False,
            )
            items = [
                Recommendation(ids[item], titles[item], score, reason, fallback=filled or stranger)
                for item, score, reason, filled in slots
            ]
            notes = [_NOTHING_KNOWN[pipeline.kind]] if stranger else []
            if len(items) < request.n:
                notes.append(f"Only {len(items)} of the {request.n} products asked for are eligible.")
            fallback = stranger or (bool(items) and items[0].fallback)
            answers.append(Recommendations(placement, items, fallback, tuple(notes)))
        return answers


_NOTHING_KNOWN = {
    "home": "Nothing is known of this shopper yet, so this is a fallback list.",
    "discover": "Nothing is known of this shopper yet, so this is a fallback list.",
    "similar": "The product is not in the catalogue, so this is a fallback list.",
    "cart": "The cart holds no known product, so this is a fallback list.",
}


def _as_visit(request: Request, kind: str) -> Request:
    """Put the product asked about where this kind of placement looks for it."""
    if kind == "similar":
        return replace(request, viewed=request.viewed[-1:] if request.item is None else [request.item])
    if request.item is None:
        return request
    if kind == "cart":
        return replace(request, cart=[*request.cart, request.item])
    return replace(request, viewed=[*request.viewed, request.item])

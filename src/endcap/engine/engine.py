"""Fitted models, the data that they know, and the calls that ask them for lists."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, partial
from os import PathLike
from typing import TYPE_CHECKING, Any, TypeVar

from endcap import compute
from endcap.arrays import Floats, Indices, Mask
from endcap.catalogue.shelf import Shelf
from endcap.data.dataset import Dataset
from endcap.data.placements import POLICIES
from endcap.data.queries import Event, Queries, Visit
from endcap.data.ragged import Ragged
from endcap.display import Block, as_html
from endcap.engine.answers import answers_of, reasons_of
from endcap.engine.explanations import Explanation, explanation
from endcap.engine.indexing import lists_of
from endcap.engine.new_products import introduce
from endcap.engine.pages import check_filters, page
from endcap.engine.pipeline import Pipeline, RankedLists
from endcap.engine.ratings import predicted_ratings
from endcap.engine.requests import Id, Recommendations, Request
from endcap.engine.settings import EngineSettings
from endcap.engine.summary import summary_blocks
from endcap.errors import ConfigError
from endcap.merchandising.bound_rules import BoundRule, check_against_catalogue
from endcap.merchandising.conditions.parsing import parse
from endcap.merchandising.merchandiser import Merchandiser
from endcap.merchandising.reasons import Reason
from endcap.merchandising.rules import Rule
from endcap.models.base import Model
from endcap.models.fixed_order import FixedOrder
from endcap.models.stored import Stored

if TYPE_CHECKING:
    from endcap.engine.onboarding import RuledOnboarding

Answer = TypeVar("Answer")
_REQUESTS_PER_BLOCK = 256


class Engine:
    """`models` has a model for each placement; one with none is answered by `fallback`, or not at all."""

    def __init__(
        self,
        data: Dataset,
        models: Mapping[str, Model],
        fallback: FixedOrder,
        settings: EngineSettings | None = None,
        summary: Mapping[str, Any] | None = None,
        shelf: Shelf | None = None,
    ) -> None:
        self.data = data
        self.models = dict(models)
        self.fallback = fallback
        self.settings = settings or EngineSettings()
        self.summary = dict(summary or {})
        self.shelf = Shelf(data) if shelf is None else shelf
        self._rules = [BoundRule(rule, self.shelf) for rule in self.settings.rules]
        check_filters(self.settings, self.shelf)
        self._pipelines: dict[str, Pipeline] = {}

    def __repr__(self) -> str:
        chosen = ", ".join(f"{placement}={model.name}" for placement, model in self.models.items())
        return f"Engine({self.data!r}; {chosen})"

    def _repr_html_(self) -> str:
        return as_html([repr(self.data), *self.blocks()])

    def blocks(self) -> list[Block]:
        """Every placement's model, with its figures where it was tested."""
        return summary_blocks(self.summary, self.models)

    def __reduce__(self) -> tuple[Any, ...]:
        return Engine, (self.data, self.models, self.fallback, self.settings, self.summary, self.shelf)

    def recommend(
        self,
        user: Id | None = None,
        *,
        item: Id | None = None,
        cart: Id | Iterable[Id] | None = None,
        viewed: Id | Iterable[Id] | None = None,
        query: str | None = None,
        placement: str | None = None,
        n: int = 10,
        exclude: Id | Iterable[Id] | None = None,
        filter: str | None = None,
        cursor: str | None = None,
        **more: Any,
    ) -> Recommendations:
        """One list. With no placement named, a query means search, a cart cart, an item similar, else home.

        `more` has the other fields of `Request`: visitor, events, attributes, context, dismissed_brands,
        dismissed_categories, opted_out, trusted, now and explore.
        """
        request = Request.of(
            user,
            item=item,
            cart=cart,
            viewed=viewed,
            query=query,
            placement=placement,
            n=n,
            exclude=exclude,
            filter=filter,
            cursor=cursor,
            **more,
        )
        with self.shelf.steady:
            return answers_of(self.pipeline(request.chosen_placement), [request], self.settings.reasons)[0]

    def page(self, user: Id | None = None, *, name: str = "home", **asked: Any) -> list[Recommendations]:
        """Several rows, each with a `title`, and no product twice. Takes what `recommend` takes."""
        return page(self, name, Request.of(user, **asked))

    def explain(self, product: Id, user: Id | None = None, **asked: Any) -> Explanation:
        """Why a product is, or is not, in the list that `recommend(user, **asked)` gives."""
        return explanation(self, product, Request.of(user, **asked))

    def predict(self, user: Any, item: Any, *, events: Sequence[Event] = ()) -> Any:
        """The rating that a customer would give. A stranger or an unknown product gets the usual one.

        Given columns of ids, an array with a rating for each pair.
        """
        return predicted_ratings(self.data, self.models.values(), user, item, partial(Visit, events=events))

    @cached_property
    def onboarding(self) -> "RuledOnboarding":
        """Choices to offer a newcomer, and their answers as `events` for `recommend`."""
        from endcap.engine.onboarding import RuledOnboarding

        return RuledOnboarding(self.pipeline("home").rules)

    def answer(self, requests: Sequence[Request]) -> list[Recommendations]:
        """A list with titles and reasons for each request."""
        return self._in_blocks(
            requests, lambda pipeline, alike: answers_of(pipeline, alike, self.settings.reasons)
        )

    def lists(self, requests: Sequence[Request]) -> list[tuple[Indices, Floats]]:
        """The same lists as `answer`, as bare indices into `shelf.ids` with their scores."""

        def block(pipeline: Pipeline, alike: Sequence[Request]) -> list[tuple[Indices, Floats]]:
            lists = lists_of(pipeline, alike)
            counts = (lists.items >= 0).sum(axis=1).tolist()
            return [(lists.items[row, :count], lists.scores[row, :count]) for row, count in enumerate(counts)]

        return self._in_blocks(requests, block)

    def rank(
        self,
        placement: str,
        queries: Queries,
        n: int,
        excluded: Ragged | None = None,
        *,
        allowed: Mask | None = None,
        now: float | None = None,
    ) -> RankedLists:
        """Lists for queries that already hold indices, as a backtest's do. `allowed` replaces what is on sale."""
        with self.shelf.steady:
            return self.pipeline(placement).lists(queries, n, excluded, on_sale=allowed, now=now)

    def reasons(self, lists: RankedLists) -> list[list[Reason]]:
        """A reason for each slot of what `rank` gave."""
        explained = reasons_of(
            self.pipeline(lists.placement), lists, self.settings.reasons, lists.asked.contexts
        )
        return [said for said, _ in explained]

    def with_settings(self, settings: EngineSettings | None = None, **sections: Any) -> "Engine":
        """A copy that shares the models and the shelf. Each of `sections` replaces that section whole.

        New rules are checked against the catalogue first; on an error, this engine is as it was.
        """
        settings = settings or self.settings
        if sections:
            kept = {name: getattr(settings, name) for name in settings.model_fields_set}
            settings = type(settings).parse(kept | sections)
        copy = Engine(self.data, self.models, self.fallback, settings, self.summary, self.shelf)
        changed = [rule for rule in settings.rules if rule not in self.settings.rules]
        check_against_catalogue(copy._rules, changed, self.shelf)
        return copy

    def with_rules(self, rules: Iterable[Rule | Mapping[str, Any]]) -> "Engine":
        """`with_settings`, with these rules in place of all the present ones."""
        return self.with_settings(
            rules=tuple(rule if isinstance(rule, Rule) else Rule.parse(rule) for rule in rules)
        )

    def doubts(self) -> list[str]:
        """A sentence for each enabled rule that names an unknown product, or acts on none."""
        with self.shelf.steady:
            return [doubt for bound in self._rules if bound.rule.enabled and (doubt := bound.doubt())]

    def update_items(
        self, changes: Mapping[str, Mapping[str, Any]], aliases: Mapping[str, str] | None = None
    ) -> None:
        """`shelf.update`, after which a new product is recommended and found through its content. Nothing is stored."""
        self.shelf.update(changes, aliases)
        introduce(self.shelf, self.models.values(), changes)

    def warm_filters(self) -> None:
        """Load the parser and the usual columns now, so that no shopper's first filter waits for them."""
        parse("price > 0")
        self.shelf.warm()

    def save(self, folder: str | PathLike[str]) -> None:
        """Write a shop folder, or add a version to one."""
        from endcap.engine.model_format import save

        save(self, folder)

    def pipeline(self, placement: str) -> Pipeline:
        if placement not in self._pipelines:
            settings, kind = self.settings, self.settings.kind_of(placement)
            model = self.models.get(settings.model_key(placement))
            model = model or self.models.get(placement) or self.models.get(kind)
            if model is None and not POLICIES[kind].pads:
                raise ConfigError(f"This engine has no model for {kind!r}. Train one with `endcap.train`.")
            in_force = [
                bound
                for bound in self._rules
                if bound.rule.enabled and {placement, kind} & set(bound.rule.placements or [kind])
            ]
            ranking = settings.merchandising
            if isinstance(
                model, Stored
            ):  # short of its depth, so that a few sold-out products call for no filling
                ranking = ranking.model_copy(
                    update={"shortlist": min(ranking.shortlist, model.config.depth * 4 // 5)}
                )
            how = settings.diversity_of(placement), settings.sensitive, ranking
            rules = Merchandiser(kind, self.shelf, in_force, self.fallback.order, *how)
            taste = self.models.get("home") if kind == "search" else None
            self._pipelines[placement] = Pipeline(
                placement, kind, model or self.fallback, self.fallback, rules, taste
            )
        return self._pipelines[placement]

    def _in_blocks(
        self, requests: Sequence[Request], work: Callable[[Pipeline, Sequence[Request]], list[Answer]]
    ) -> list[Answer]:
        def steadily(pipeline: Pipeline, alike: Sequence[Request]) -> list[Answer]:
            with self.shelf.steady:
                return work(pipeline, alike)

        if len(requests) == 1:
            return steadily(self.pipeline(requests[0].chosen_placement), requests)
        groups = defaultdict(list)
        for at, request in enumerate(requests):
            groups[request.chosen_placement, request.n].append(at)
        blocks = [
            (self.pipeline(placement), places[start:stop])
            for (placement, _), places in groups.items()
            for start, stop in compute.even_blocks(len(places), _REQUESTS_PER_BLOCK)
        ]
        done = compute.run(lambda block: steadily(block[0], [requests[at] for at in block[1]]), blocks)
        answers: dict[int, Answer] = {}
        for (_, places), results in zip(blocks, done, strict=True):
            answers.update(zip(places, results, strict=True))
        return [answers[at] for at in range(len(requests))]

"""Fitted models, joined to a shop's catalogue, settings and live state."""

from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any

from endcap.arrays import Floats, Indices, Mask
from endcap.data.dataset import Dataset
from endcap.data.placements import Exclusion
from endcap.data.queries import Queries
from endcap.data.ragged import Ragged
from endcap.display import Block, as_html
from endcap.engine.answers import indices_of, reasons_of
from endcap.engine.manifest import Manifest
from endcap.engine.new_products import introduce
from endcap.engine.pipeline import Pipeline, QueryBatch, RankedLists
from endcap.engine.placements import Pipelines
from endcap.engine.recommender import Recommender
from endcap.engine.requests import Recommendations, Request
from endcap.engine.serving import LiveState, Purpose, serve, serve_answers
from endcap.engine.settings import EngineSettings
from endcap.engine.summary import summary_blocks
from endcap.merchandising.conditions.parsing import parse
from endcap.merchandising.reasons import Reason
from endcap.merchandising.rules import Rule
from endcap.merchandising.shelf import Shelf
from endcap.models.base import Model
from endcap.models.fixed_order import FixedOrder

if TYPE_CHECKING:
    from endcap.engine.onboarding import EligibleOnboarding


class Engine(Recommender):
    """Trained models in memory, one for each placement. It has the methods of `Recommender`.

    `endcap.train` and `endcap.load` return one. An engine from a shop folder, and every copy of it, follows the
    folder's events, controls, stock and rules. Its models stay the same.
    """

    def __init__(
        self,
        data: Dataset,
        models: Mapping[str, Model],
        fallback: FixedOrder,
        settings: EngineSettings | None = None,
        manifest: Manifest | None = None,
        shelf: Shelf | None = None,
    ) -> None:
        shelf = Shelf(data) if shelf is None else shelf
        self._live = LiveState(Pipelines(shelf, models, fallback, settings or EngineSettings()))
        self.manifest = manifest or Manifest()

    def following(self, live: LiveState) -> "Engine":
        """Return a copy that serves from another state of the same models."""
        engine = object.__new__(Engine)
        vars(engine).update(vars(self), _live=live)
        return engine

    def __repr__(self) -> str:
        chosen = ", ".join(f"{placement}={model.name}" for placement, model in self.models.items())
        return f"Engine({self.data!r}; {chosen})"

    def _repr_html_(self) -> str:
        return as_html([repr(self.data), *self.blocks()])

    @property
    def live(self) -> LiveState:
        return self._live

    @property
    def data(self) -> Dataset:
        """What the models were trained on."""
        return self._live.pipelines.shelf.data

    @property
    def models(self) -> dict[str, Model]:
        """The fitted model of each placement."""
        return self._live.pipelines.models

    @property
    def fallback(self) -> FixedOrder:
        return self._live.pipelines.fallback

    @property
    def shelf(self) -> Shelf:
        """The products as they are now."""
        return self._live.pipelines.shelf

    @property
    def settings(self) -> EngineSettings:
        """The placements, rules and other settings that are in force."""
        return self._live.current().settings

    @property
    def onboarding(self) -> "EligibleOnboarding":
        """Choices to offer a cold user, and their answers as `events` for `recommend`."""
        from endcap.engine.onboarding import EligibleOnboarding

        return EligibleOnboarding(self._live)

    @property
    def summary(self) -> dict[str, Any]:
        """How the engine was trained, as plain data. Its "backtest" has the figures that `train` prints."""
        return self.manifest.to_dict()

    def blocks(self, *, verbose: bool = False) -> list[Block]:
        """Describe every placement's model, with its figures where it was tested."""
        return summary_blocks(self.manifest, self.models, verbose=verbose)

    def answer(self, requests: Sequence[Request]) -> list[Recommendations]:
        """Return a list for each request, as a batch: outside any experiment, and never from stale state."""
        return [served.result for served in serve_answers(self._live, requests, Purpose.BATCH)]

    def lists(self, requests: Sequence[Request]) -> list[tuple[Indices, Floats]]:
        """Return the same lists as `answer`, as bare indices into `shelf.ids` with their scores."""
        return [served.result for served in serve(self._live, requests, indices_of, Purpose.BATCH)]

    def pipeline(self, placement: str) -> Pipeline:
        """Return a placement's model and rules."""
        return self._live.current()[placement]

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
        """Run a pipeline for a backtest's queries, which hold indices. `allowed` replaces what is on sale."""
        batch = QueryBatch(queries, excluded=() if excluded is None else [(Exclusion.REQUESTED, excluded)])
        pipeline = self.pipeline(placement)
        with pipeline.shelf.steady:
            return pipeline.run(batch, n, on_sale=allowed, now=now)

    def reasons(self, lists: RankedLists) -> list[list[Reason]]:
        """Return a reason for each slot of what `rank` gave."""
        return [row.reasons for row in reasons_of(self.pipeline(lists.placement), lists)]

    def with_settings(self, settings: EngineSettings | None = None, **sections: object) -> "Engine":
        """Return a copy under other settings, which shares the models, the catalogue and the live state.

        Args:
            settings: Replaces all of them.
            sections: Each replaces that section of endcap.toml whole, as in `diversity={"dial": 0.5}`.

        New rules are checked against the catalogue first, and a model that is not trained is refused.
        """
        before = self.settings
        settings = settings or before
        if sections:
            kept = {name: getattr(settings, name) for name in settings.model_fields_set}
            settings = type(settings).parse(kept | sections)
        live = self._live.under(settings)
        live.pipelines.check_changes(before)
        live.pipelines.check_new_models(before)
        return self.following(live)

    def with_rules(self, rules: Iterable[Rule | Mapping[str, Any]]) -> "Engine":
        """Return a copy with these rules in place of all the present ones. Those stored later apply too."""
        parsed = tuple(rule if isinstance(rule, Rule) else Rule.parse(rule) for rule in rules)
        return self.with_settings(rules=parsed)

    def doubts(self) -> list[str]:
        """Return a sentence for each enabled rule that names an unknown product, or acts on none.

        Each placement whose model has yet to be trained gets one too.
        """
        pipelines = self._live.current()
        with pipelines.shelf.steady:
            doubts = [doubt for bound in pipelines.rules if bound.rule.enabled and (doubt := bound.doubt())]
        untrained = filter(None, map(pipelines.untrained_model, pipelines.settings.placements))
        return doubts + [f"{problem} Run `endcap retrain`." for problem in untrained]

    def update_items(self, changes: Mapping[str, Mapping[str, object]]) -> None:
        """Change products in memory, as `shelf.update` does, and recommend new ones through their content."""
        with self.shelf.changing:
            before = self.shelf.catalogue
            self.shelf.update(changes)
            introduce(self.shelf, self.models.values(), before)

    def warm_filters(self) -> None:
        """Load the parser and the usual columns now, so that no shopper's first filter waits for them."""
        parse("price > 0")
        self.shelf.warm()

    def save(self, folder: str | PathLike[str]) -> None:
        """Write a shop folder, or add a version to one."""
        from endcap.engine.saving import save

        save(self, folder)

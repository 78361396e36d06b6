"""One product's way through the stages of one request, read from the pipeline's trace."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from math import exp
from typing import Any, Literal

import numpy as np

from endcap.arrays import Indices
from endcap.catalogue.offers import Availability
from endcap.data.events import DISMISS
from endcap.data.placements import Exclusion
from endcap.display import Block, Displayed, Table
from endcap.engine.answers import HELD_OUT, answers_of
from endcap.engine.pipeline import Pipeline, Trace
from endcap.engine.requests import Id, Recommendations, Request
from endcap.errors import ConfigError, did_you_mean
from endcap.kernels.arranging import BOOST, DIVERSITY, RANKED
from endcap.merchandising.merchandiser import Gate

Outcome = Literal["passed", "stopped", "raised", "lowered", "placed"]

# By stage: what to say of a product that passes, and of one that is stopped.
_GATES = {
    "block": ("The rule {name!r} does not block it.", "The rule {name!r} blocks it."),
    "filter": ("It meets the rule {name!r}.", "It does not meet the rule {name!r}."),
    "request_filter": ("It meets the filter {name}.", "It does not meet the filter {name}."),
    "request_items": ("It is among the request's items.", "It is not among the request's items."),
    "group_by": ("It has a {name}.", "It has no {name} to be grouped by."),
    "dismissed": ("Its {name} was not dismissed.", "The shopper dismissed its {name}."),
    "sensitive": (
        "It is in no sensitive topic that is closed to this shopper.",
        "It is sensitive ({topics}), and the shopper has not chosen such goods.",
    ),
    "hold_out": (HELD_OUT, HELD_OUT),
}
_EXCLUSIONS = {
    Exclusion.DISMISSED: "The shopper dismissed {}.",
    Exclusion.EARLIER_PAGE: "An earlier page showed {}.",
    Exclusion.REQUESTED: "The request excludes {}.",
    Exclusion.CART: "The cart holds {}.",
    Exclusion.SEED: "The list is about {}.",
    Exclusion.REFUSED: "The shopper returned {} or rated it low.",
    Exclusion.KNOWN: "The shopper already knows {}, and this placement shows only what is new to them.",
    Exclusion.OWNED: "The shopper already has {}, and this shop's customers rarely buy the same thing twice.",
}


@dataclass(frozen=True)
class Step:
    """What one stage did with the product."""

    stage: str
    outcome: Outcome
    text: str
    rule: str | None = None
    score: float | None = None
    rank: int | None = None


@dataclass(frozen=True, repr=False)
class Explanation(Displayed):
    """Why a product is, or is not, in a list."""

    item_id: str
    title: str
    placement: str
    position: int | None  # None if it was not shown
    verdict: str
    steps: list[Step]

    def to_dict(self) -> dict[str, Any]:
        """Return it as the body of `POST /v1/explain`."""
        return {**asdict(self), "shown": self.position is not None}

    def blocks(self) -> list[Block]:
        rows = [
            (step.stage, step.outcome, None if step.score is None else f"{step.score:.4g}", step.text)
            for step in self.steps
        ]
        title = f"{self.item_id} {self.title}, in {self.placement}"
        return [Table(title, ("Stage", "Outcome", "Score", "Why"), rows), self.verdict]


def explanations_of(product: Id, pipeline: Pipeline, requests: Sequence[Request]) -> list[Explanation]:
    """Run a pipeline for each request with a trace, and read one product's part of it."""
    shelf = pipeline.shelf
    if not all(request.trusted for request in requests):
        raise ConfigError("An explanation names rules and private attributes, so it needs the secret key.")
    if (item := shelf.find(product)) < 0:
        hint = did_you_mean(str(product), shelf.ids) or " Give its id as the catalogue spells it."
        raise ConfigError(f"There is no product {str(product)!r}.{hint}")
    explanations = []
    for request in requests:
        trace = Trace()
        (answer,) = answers_of(pipeline, [request], trace)
        explanations.append(_TraceReader(pipeline, trace, answer, item).explanation())
    return explanations


class _TraceReader:
    def __init__(self, pipeline: Pipeline, trace: Trace, answer: Recommendations, item: int) -> None:
        self._pipeline, self._shelf, self._trace = pipeline, pipeline.shelf, trace
        self._answer, self._item = answer, item
        self._listed = self._shelf.known(answer.item_ids)
        self._slot = self._listed.index(item) if item in self._listed else None
        self._plan = trace.lists.plans[0]

    def explanation(self) -> Explanation:
        steps = [self._availability(), *map(self._gate, self._trace.gates), *self._exclusion()]
        if not _stops(steps):
            ranking = self._ranking()
            steps += [
                ranking,
                *self._visit(ranking),
                *self._size(),
                *self._boosts(),
                *self._own_slot(),
                *self._lost_slots(),
                *self._moves(),
            ]
            if self._slot is None and not _stops(steps):
                steps.append(Step("list", "stopped", self._outranked(ranking, steps)))
        if self._slot is None:
            position, verdict = None, f"Not shown. {_stops(steps)[0].text}"
        else:
            position, shown = self._slot + 1, self._answer[self._slot]
            verdict = f"Shown at position {position}: {shown.reason.text}."
            steps.append(Step("list", "placed", verdict, score=shown.score, rank=position))
        name, title = self._shelf.ids[self._item], self._shelf.titles[self._item]
        return Explanation(name, title, self._pipeline.placement, position, verdict, steps)

    def _availability(self) -> Step:
        if self._pipeline.rules.on_sale[self._item]:
            return Step("availability", "passed", "It is available.")
        state = self._shelf.assortment.availability(self._item)
        text = "The shop hides it from search." if state == Availability.ON_SALE else state.sentence
        return Step("availability", "stopped", text)

    def _gate(self, gate: Gate) -> Step:
        passed, stopped = _GATES[gate.stage]
        topics = ", ".join(self._pipeline.rules.products.sensitive.topics_of(self._item)).replace("_", " ")
        rule = gate.name if gate.stage in ("block", "filter") else None
        if gate.passing[self._item]:
            return Step(gate.stage, "passed", passed.format(name=gate.name), rule)
        return Step(gate.stage, "stopped", stopped.format(name=gate.name, topics=topics), rule)

    def _exclusion(self) -> Iterator[Step]:
        """Yield the first cause for which the history or the request left it out."""
        successors, batch = self._shelf.assortment.successors, self._trace.lists.batch
        found = list(self._trace.exclusions)

        def holds_it(items: Indices) -> bool:
            return self._item in (items if successors is None else successors[items])

        if batch.earlier is not None:
            found.append((Exclusion.EARLIER_PAGE, batch.earlier.items))
        if found := [(cause, items) for cause, items in found if holds_it(items)]:
            cause, items = min(found, key=lambda pair: list(_EXCLUSIONS).index(pair[0]))
            history = batch.queries.history
            if holds_it(dismissed := history.items[history.kinds == DISMISS]):
                cause, items = Exclusion.DISMISSED, dismissed
            which = "it" if self._item in items else "a variant of it"
            yield Step("history", "stopped", _EXCLUSIONS[cause].format(which))

    def _ranking(self) -> Step:
        pipeline, ranking, name = self._pipeline, self._trace.ranking, self._pipeline.model.name
        ranked = ranking.items[0] >= 0
        if len(found := np.flatnonzero(ranking.items[0] == self._item)):
            column = int(found[0])
            rank = int(np.count_nonzero(ranked[: column + 1]))
            if ranking.filled[0, column]:
                text = (
                    f"The model {name!r} has no opinion of it; filled up with bestsellers, it ranks {rank}."
                )
                return Step("fallback", "passed", text, rank=rank)
            text = f"The model {name!r} ranks it {rank} among the products that may be shown."
            return Step("model", "passed", text, score=float(ranking.scores[0, column]), rank=rank)
        score = pipeline.score_of(self._trace.lists, self._item)
        if score is None and pipeline.policy.no_score_note:
            return Step("shortlist", "lowered", pipeline.policy.no_score_note)
        text = f"It is not among the {np.count_nonzero(ranked)} best of the model {name!r}."
        return Step("shortlist", "lowered", text, score=score)

    def _visit(self, ranking: Step) -> Iterator[Step]:
        steered = self._trace.lists.steered(0)
        if interest := steered.get(self._item):
            what = "a search" if interest.seed < 0 else self._shelf.ids[interest.seed]
            yield Step("visit", "raised", f"It owes that rank to {what}, in this visit.")
        elif ranking.rank and (ahead := len(steered.keys() & set(self._listed[: self._slot]))):
            yield Step("visit", "lowered", f"This visit put {_products(ahead)} ahead of it.")

    def _size(self) -> Iterator[Step]:
        sizes = (
            self._pipeline.sizes_of(self._trace.lists, 0, [self._item])
            if self._pipeline.policy.follows_sizes
            else None
        )
        if sizes and sizes.sold_out([self._item])[0]:
            yield Step(
                "size", "lowered", "It is sold out in the shopper's size, so it follows those that are not."
            )

    def _boosts(self) -> Iterator[Step]:
        for boost in self._plan.boosts:
            if lift := boost.lift_of(self._item):
                text = f"The rule {boost.name!r} multiplies its relevance by {exp(lift):.3g}."
                yield Step("boost", "raised" if lift > 0 else "lowered", text, boost.name)

    def _own_slot(self) -> Iterator[Step]:
        if self._slot is None:
            return
        shown = self._answer[self._slot]
        if shown.placed_by not in ("model", "fallback"):
            rule, words = _in_words(shown.placed_by)
            yield Step("slot", "placed", f"It fills a slot of {words}.", rule)
        elif "diversity" in shown.moved_by:
            yield Step("diversity", "raised", "It passed a product that is like those above it.")

    def _lost_slots(self) -> Iterator[Step]:
        """Yield each pin, collection or sponsored slot that names the product and does not hold it."""
        placed_by = None if self._slot is None else self._answer[self._slot].placed_by
        offsets = self._trace.lists.batch.offsets
        offset = offsets[0] if offsets else 0
        for bound, values in self._trace.slot_rules:
            positions = bound.rule.fixed_positions
            if not positions or not bound.mask(values)[self._item] or placed_by == f"rule:{bound.name}":
                continue
            slots = [at - offset - 1 for at in positions if 0 < at - offset <= len(self._answer)]
            if not slots:
                fate = "which this list does not reach"
            elif (holder := self._answer[slots[0]]).placed_by == f"rule:{bound.name}":
                fate = f"and gave that to {holder.item_id}, which it puts first"
            elif holder.placed_by.startswith("rule:"):
                fate = f"but {_in_words(holder.placed_by)[1]} comes first, and gave that to {holder.item_id}"
            else:
                fate = "but a cap, or the limit on sponsored slots, kept it out"
            position = offset + slots[0] + 1 if slots else positions[0]
            text = f"The rule {bound.name!r} would put it at position {position}, {fate}."
            yield Step("slot", "stopped" if self._slot is None else "lowered", text, bound.name)

    def _moves(self) -> Iterator[Step]:
        """Yield what moved each lower-ranked product past it."""
        moves, plan, item = self._trace.moves, self._plan, self._item
        passed: dict[tuple[int, str | None], int] = {}  # counts, by cause and rule
        for other, cause in moves.passed_by(item):
            if cause == RANKED or other not in self._listed[: self._slot]:
                continue
            if cause == BOOST:
                rules = [each.name for each in plan.boosts if each.lift_of(other) > each.lift_of(item)]
            else:
                rules = [plan.cause(cause) or ""]
            for rule in rules:
                passed[cause, rule] = passed.get((cause, rule), 0) + 1
        for (cause, name), count in passed.items():
            yield self._move(cause, name or "", _products(count))

    def _move(self, cause: int, name: str, products: str) -> Step:
        if cause == BOOST:
            return Step("boost", "lowered", f"The rule {name!r} moved {products} past it.", name)
        if cause == DIVERSITY:
            text = f"It is like products placed before it, so diversity moved {products} past it."
            return Step("diversity", "lowered", text)
        if cause >= len(self._plan.claims):
            cap = self._plan.caps[cause - len(self._plan.claims)]
            whose = "diversity" if cap.name is None else f"the rule {cap.name!r}"
            text = f"The list already holds the {cap.most} like it that {whose} allows."
            return Step("cap", "lowered", text, cap.name)
        rule, words = _in_words(name)
        return Step("slot", "lowered", f"{words[0].upper()}{words[1:]} put {products} ahead of it.", rule)

    def _outranked(self, ranking: Step, steps: list[Step]) -> str:
        if ranking.rank is None:
            return ranking.text
        against = [step.text for step in steps if step.outcome == "lowered"]
        return " ".join([ranking.text, f"The list holds {len(self._answer)}.", *against])


def _products(count: int) -> str:
    return "1 product" if count == 1 else f"{count} products"


def _stops(steps: list[Step]) -> list[Step]:
    return [step for step in steps if step.outcome == "stopped"]


def _in_words(cause: str) -> tuple[str | None, str]:
    """Return the name of the rule behind a `placed_by`, if it is one, and a phrase for it."""
    if cause.startswith("rule:"):
        rule = cause.removeprefix("rule:")
        return rule, f"the rule {rule!r}"
    return None, cause.replace("_", " ")

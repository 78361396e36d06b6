"""One product's way through the stages of one request: why it was shown, or why not."""

from dataclasses import asdict, dataclass
from math import exp
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from endcap.catalogue.variants import Variants
from endcap.data.availability import Status
from endcap.data.events import DISMISS
from endcap.data.placements import POLICIES
from endcap.data.queries import Eligible
from endcap.display import Block, Displayed, Table
from endcap.engine.cursors import shown_before
from endcap.engine.indexing import Indexed, indexed
from endcap.engine.pipeline import Pipeline
from endcap.engine.requests import Recommendations, Request
from endcap.errors import ConfigError, did_you_mean
from endcap.merchandising.merchandiser import Restrictions
from endcap.merchandising.reranking.diversity import CLOSING, OPENING, traits_of
from endcap.merchandising.reranking.layouts import SlotPlan

if TYPE_CHECKING:
    from endcap.engine.engine import Engine

Outcome = Literal["passed", "stopped", "raised", "lowered", "placed"]

_OFF_SALE = {
    Status.RETIRED: "It has stopped selling, and nothing is known of its stock. `data.keep_items` keeps it.",
    Status.NOT_A_PRODUCT: "It was taken for postage or a fee. `data.keep_items` keeps it.",
    Status.UNLISTED: "It is in the orders, but not in the catalogue.",
}


@dataclass(frozen=True)
class Step:
    stage: str
    outcome: Outcome
    text: str
    rule: str | None = None
    score: float | None = None
    rank: int | None = None


@dataclass(frozen=True, repr=False)
class Explanation(Displayed):
    item_id: str
    title: str
    placement: str
    position: int | None  # None if it was not shown
    verdict: str
    steps: list[Step]

    def to_dict(self) -> dict[str, Any]:
        return {**asdict(self), "shown": self.position is not None}

    def blocks(self) -> list[Block]:
        rows = [
            (step.stage, step.outcome, None if step.score is None else f"{step.score:.4g}", step.text)
            for step in self.steps
        ]
        title = f"{self.item_id} {self.title}, in {self.placement}"
        return [Table(title, ("Stage", "Outcome", "Score", "Why"), rows), self.verdict]


def explanation(engine: "Engine", product: object, request: Request) -> Explanation:
    if not request.trusted:
        raise ConfigError("An explanation names rules and private attributes, so it needs the secret key.")
    shelf, pipeline = engine.shelf, engine.pipeline(request.chosen_placement)
    if (item := shelf.find(product)) < 0:
        hint = did_you_mean(str(product), shelf.ids) or " Give its id as the catalogue spells it."
        raise ConfigError(f"There is no product {str(product)!r}.{hint}")
    answer, asked = engine.answer([request])[0], indexed(shelf, pipeline.kind, [request])
    situation = pipeline.rules.situations(asked.queries, [request], asked.shown, None)[0]
    steps = _eligibility(pipeline, item, request, asked, situation.limits)
    if not (stops := [step for step in steps if step.outcome == "stopped"]):
        eligible = Eligible(
            pipeline.rules.allowed(situation.limits), pipeline.excluded(asked.queries, asked.excluded)
        )
        steps.append(_ranking(pipeline, item, asked, eligible, request.n))
        steps += _ordering(pipeline, item, pipeline.rules.layout(situation, request.n), answer)
        stops = [step for step in steps if step.outcome == "stopped"]
    position = None
    if shelf.ids[item] in answer.item_ids:
        position = answer.item_ids.index(shelf.ids[item]) + 1
        slot = answer[position - 1]
        verdict = f"Shown at position {position}: {slot.reason.text}."
        steps.append(Step("list", "placed", verdict, score=slot.score, rank=position))
    else:
        if not stops:
            stops = [Step("list", "stopped", _outranked(steps, answer))]
            steps += stops
        verdict = f"Not shown. {stops[0].text}"
    return Explanation(shelf.ids[item], shelf.titles[item], pipeline.placement, position, verdict, steps)


def _eligibility(
    pipeline: Pipeline, item: int, request: Request, asked: Indexed, limits: Restrictions
) -> list[Step]:
    rules, shelf = pipeline.rules, pipeline.rules.shelf
    if shelf.offered[item]:
        steps = [Step("availability", "passed", "It is available.")]
    else:
        status = shelf.data.status[item] if item < shelf.data.n_items else Status.UNAVAILABLE
        steps = [Step("availability", "stopped", _OFF_SALE.get(status, "It is sold out or hidden."))]
    for stage, name, passing in rules.gates(limits):
        topics = ", ".join(rules.products.sensitive.topics_of(item)).replace("_", " ")
        passed, stopped = {
            "block": (f"The rule {name!r} does not block it.", f"The rule {name!r} blocks it."),
            "filter": (f"It meets the rule {name!r}.", f"It does not meet the rule {name!r}."),
            "request_filter": (f"It meets the filter {name}.", f"It does not meet the filter {name}."),
            "dismissed": (f"Its {name} was not dismissed.", f"The shopper dismissed its {name}."),
            "sensitive": (
                "It is in no sensitive topic that is closed to this shopper.",
                f"It is sensitive ({topics}), and the shopper has not chosen such goods.",
            ),
        }[stage]
        rule = name if stage in ("block", "filter") else None
        steps.append(
            Step(stage, "passed", passed, rule) if passing[item] else Step(stage, "stopped", stopped, rule)
        )
    if problem := _barred(pipeline, item, request, asked):
        steps.append(Step("history", "stopped", problem))
    return steps


def _barred(pipeline: Pipeline, item: int, request: Request, asked: Indexed) -> str | None:
    shelf, queries = pipeline.rules.shelf, asked.queries
    groups, history = Variants.on(shelf).groups, shelf.data.queries([request]).history
    earlier = shelf.known(shown_before(request.cursor))
    if item not in pipeline.excluded(queries, asked.excluded).items and groups[item] not in groups[earlier]:
        return None
    for items, text in (
        (history.items[history.kinds == DISMISS], "The shopper dismissed {}."),
        (earlier, "An earlier page showed {}."),
        (shelf.known(request.exclude), "The request excludes {}."),
        (queries.cart.items, "The cart holds {}."),
        (queries.viewed.items if pipeline.kind == "similar" else [], "The list is about {}."),
        (history.refused.items, "The shopper returned {} or rated it low."),
    ):
        if groups[item] in groups[items]:
            return text.format("it" if item in items else "a variant of it")
    if pipeline.kind == "discover":
        return "The shopper already knows it, and this placement shows only what is new to them."
    return "The shopper already has it, and this shop's customers rarely buy the same thing twice."


def _ranking(pipeline: Pipeline, item: int, asked: Indexed, eligible: Eligible, n: int) -> Step:
    queries, model = pipeline.focus(asked.queries), pipeline.model
    shortlist = pipeline.shortlist(
        queries, n + 1 + (len(asked.seen.items) if asked.seen else 0), eligible, asked.leads
    )
    if len(found := np.flatnonzero(shortlist.items[0] == item)):
        rank, score = int(found[0]) + 1, float(shortlist.scores[0, found[0]])
        if shortlist.filled[0, found[0]]:
            text = (
                f"The model {model.name!r} has no opinion of it; filled up with bestsellers, it ranks {rank}."
            )
            return Step("fallback", "passed", text, rank=rank)
        text = f"The model {model.name!r} ranks it {rank} among the products that may be shown."
        return Step("model", "passed", text, score=score, rank=rank)
    known = item < pipeline.rules.shelf.data.n_items
    score = float(model.score(queries, np.array([[item if known else -1]], np.int32))[0, 0])
    text = f"It is not among the {np.count_nonzero(shortlist.items >= 0)} best of the model {model.name!r}."
    if not np.isfinite(score) and not POLICIES[pipeline.kind].pads:
        text = (
            "It does not match the query." if pipeline.kind == "search" else "The shopper has not bought it."
        )
    return Step("shortlist", "lowered", text, score=score if np.isfinite(score) else None)


def _ordering(pipeline: Pipeline, item: int, layout: SlotPlan, answer: Recommendations) -> list[Step]:
    shelf, steps = pipeline.rules.shelf, []
    for boost in layout.boosts:
        if degree := float(boost.degree[item]):
            factor = exp(degree * boost.log_strength)
            text = f"The rule {boost.name!r} multiplies its relevance by {factor:.3g}."
            steps.append(Step("boost", "raised" if factor > 1 else "lowered", text, boost.name))
    above = shelf.known(answer.item_ids)
    if shown := item in above:
        slot, above = answer[above.index(item)], above[: above.index(item)]
        if slot.placed_by not in ("model", "fallback"):
            rule = slot.placed_by.removeprefix("rule:") if slot.placed_by.startswith("rule:") else None
            whose = f"the rule {rule!r}" if rule else slot.placed_by.replace("_", " ")
            return [*steps, Step("slot", "placed", f"It fills a slot of {whose}.", rule)]
        if "diversity" in slot.moved_by:
            steps.append(Step("diversity", "raised", "It passed a product that is like those above it."))
    groups, traits = Variants.on(shelf).groups, shelf.described(traits_of)[:, [OPENING, CLOSING]]
    if twins := [other for other in above if groups[other] == groups[item]]:
        steps.append(Step("variants", "stopped", f"The list holds its variant {shelf.ids[twins[0]]}."))
    for cap, (most, _) in zip(layout.caps, layout.limits, strict=True):
        if (
            not shown
            and cap.buckets[item] >= 0
            and np.count_nonzero(cap.buckets[above] == cap.buckets[item]) >= most
        ):
            text = f"The list already holds the {most} like it that the rule {cap.name!r} allows."
            steps.append(Step("cap", "lowered", text, cap.name))
    alike = np.count_nonzero(((traits[above] == traits[item]) & (traits[item] >= 0)).any(axis=1))
    if alike and pipeline.rules.diversity.dial:
        steps.append(Step("diversity", "lowered", f"It is of the same kind as {alike} placed before it."))
    return steps


def _outranked(steps: list[Step], answer: Recommendations) -> str:
    ranking = next(step for step in steps if step.stage in ("model", "fallback", "shortlist"))
    if ranking.rank is None:
        return ranking.text
    against = [step.text for step in steps if step.outcome == "lowered"]
    if ranking.rank <= len(answer) and not against:
        against = ["Rules moved other products past it."]
    return " ".join([ranking.text, f"The list holds {len(answer)}.", *against])

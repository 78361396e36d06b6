"""The assign stage of serving, and the record that is logged of a served list."""

from dataclasses import replace
from random import Random
from time import time
from typing import cast

import orjson

from endcap.engine.indexing import market_of
from endcap.engine.requests import NOBODY, Recommendation, Recommendations, Request
from endcap.engine.serving import Assignment, Served
from endcap.experiments.assignment import Membership, first_membership, membership_value
from endcap.experiments.bandit_counts import EXPLORATION
from endcap.experiments.bandits import TEAM, Bandits
from endcap.experiments.interleaving import InterleavedModel
from endcap.experiments.running import RunningExperiment, RunningExperiments
from endcap.models.base import Model
from endcap.store.records import RULES_APART, ServedList

_UNRULED = ("model", "fallback")
_LONGEST_VALUE = 40  # characters of a bandit's context
_random = Random()


def assign(experiments: RunningExperiments, bandits: Bandits, request: Request) -> Assignment | None:
    """Return an enriched request's part in the running experiments, or None if it has none."""
    placement, assignment = request.chosen_placement, None
    if request.opted_out:
        return None
    if running := experiments.comparing.get(placement):
        if running.kind == "ab":
            assignment = lasting_variant(experiments, request)
        elif _takes_part(running, request):
            is_interleaved = running.kind == "interleaving"
            assignment = (
                _interleaved(running, request) if is_interleaved else _drawn(running, bandits, request)
            )
    exploring = experiments.exploring.get(placement)
    if not exploring or request.explore or request.cursor or (assignment and assignment.request.held_out):
        return assignment
    assignment = assignment or Assignment(request, experiments.engine.pipeline(placement))
    picks = bandits.picks(exploring, placement, request.n, _random)
    assignment.request = request.copy()
    # One product a slot, and not a queue of them: if the rules let it in, its propensity is exact.
    assignment.request.explore = {position: (item,) for position, item, _ in picks}
    assignment.chances = {item: chance for _, item, chance in picks}
    return assignment


def lasting_variant(experiments: RunningExperiments, request: Request) -> Assignment | None:
    """Return the shopper's variant of the placement's A/B test, which stays theirs once they have met it."""
    running, unit = experiments.comparing.get(request.chosen_placement), _unit(request)
    if running is None or running.kind != "ab" or unit is None:
        return None
    user, visitor, met = request.who or NOBODY
    membership, copies = first_membership(met, running.key, user is not None)
    if membership is None:
        if (at := running.bucketer.variant(unit, running.traffic)) < 0:
            return None
        membership = membership_value(running.key, _moment(request), running.variants[at])
    variant = membership.rpartition("|")[2]
    # Its people leave the test. Moving them to another variant would bring what it did to them along.
    if variant in running.experiment.withdrawn:
        return None
    assignment = _in_variant(running, variant, request)
    if copies < (user is not None) + (visitor is not None):
        assignment.membership = membership
    return assignment


def membership_of(assignment: Assignment) -> Membership | None:
    """Return the shopper's variant, if it has yet to be stored."""
    if assignment.membership is None:
        return None
    who = assignment.request.who or NOBODY
    return Membership(who.user, who.visitor, _moment(assignment.request), assignment.membership)


def log_record(served: Served[Recommendations], recommendation_id: str, version: str) -> ServedList:
    """Return what the log keeps of a list."""
    assignment, answer = served.assignment, served.result
    request, teams, chances = assignment.request, assignment.teams, assignment.chances
    items, placed_by = answer.item_ids, [each.placed_by for each in answer.items]
    propensities = None
    if chances:
        slots = zip(items, placed_by, strict=True)
        propensities = [chances.get(item) if by == EXPLORATION else None for item, by in slots]
    if teams:
        slots = zip(items, placed_by, strict=True)
        placed_by = [teams.get(item, by) if by == "model" else by for item, by in slots]
    rules = [
        _rules_behind(each) if each.moved_by or each.placed_by not in _UNRULED else ""
        for each in answer.items
    ]
    who = request.who or NOBODY
    return ServedList(
        recommendation_id=recommendation_id,
        time=_moment(request),
        user_id=who.user,
        visitor_id=who.visitor,
        placement=answer.placement,
        model=version,
        fallback=answer.fallback,
        items=items,
        placed_by=placed_by,
        experiment=assignment.experiment,
        variant=assignment.variant,
        strategy="off" if request.held_out else assignment.pipeline.model.name,
        propensities=propensities,
        rules=rules if any(rules) else None,
        context=orjson.dumps(assignment.context).decode() if assignment.context else None,
        propensity=assignment.propensity,
        simulated=_is_simulated(request),
    )


def _in_variant(running: RunningExperiment, variant: str, request: Request) -> Assignment:
    if variant in running.off:
        request = request.copy()
        request.held_out = True
    pipeline = running.engines[variant].pipeline(request.chosen_placement)
    return Assignment(request, pipeline, running.name, variant)


def _drawn(running: RunningExperiment, bandits: Bandits, request: Request) -> Assignment | None:
    """Let a bandit choose the variant."""
    given, who = request.context or {}, request.who or NOBODY
    context = {
        name: str(given[name]).strip().lower().encode(errors="replace").decode()[:_LONGEST_VALUE]
        for name in running.experiment.plan.context
        if given.get(name) is not None
    }
    context["shopper"] = "customer" if who.user else "browsing" if request.events or request.viewed else "new"
    variant, propensity = bandits.strategy(running, context, _random)
    if variant is None:
        return None
    assignment = _in_variant(running, variant, request)
    assignment.context, assignment.propensity = context, propensity
    return assignment


def _interleaved(running: RunningExperiment, request: Request) -> Assignment:
    pipeline = running.drafted[request.chosen_placement]
    shelf = pipeline.shelf
    # The same on a reload, and tossed anew once the person has done something.
    seed = f"{running.key}{_unit(request)}|{request.item}|{request.text}|{len(request.events)}"
    with shelf.in_market(market_of(shelf, request)):
        draft = InterleavedModel(running.engines.values(), request, seed)
        teams = {
            shelf.ids[item]: TEAM + running.variants[team] for item, team in draft.teams.items() if team >= 0
        }
    return Assignment(request, replace(pipeline, model=cast(Model, draft)), running.name, teams=teams)


def _unit(request: Request) -> str | None:
    """The browser before the customer, so that signing in changes nothing even before the first list is stored."""
    who = request.who or NOBODY
    return who.visitor or who.user


def _takes_part(running: RunningExperiment, request: Request) -> bool:
    if (unit := _unit(request)) is None:
        return running.kind == "bandit" and _random.random() < running.traffic
    return running.traffic == 1 or running.bucketer.variant(unit, running.traffic) >= 0


def _is_simulated(request: Request) -> bool:
    return request.trusted and (request.context or {}).get("simulated") is True


def _moment(request: Request) -> float:
    """Return the time of a request. Only a simulated one may lie in the past."""
    given = (request.context or {}).get("time") if _is_simulated(request) else None
    return min(given, time()) if isinstance(given, int | float) and given > 0 else time()


def _rules_behind(item: Recommendation) -> str:
    moved = [name for name in item.moved_by if name.startswith("rule:")]
    names = moved if item.placed_by in _UNRULED else [item.placed_by, *moved]
    return RULES_APART.join([name.removeprefix("rule:") for name in dict.fromkeys(names)])

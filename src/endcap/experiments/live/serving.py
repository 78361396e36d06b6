"""One request's way through the experiments, and what is logged of it."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from random import Random
from time import time
from typing import Any

import orjson

from endcap.engine.answers import answers_of
from endcap.engine.engine import Engine
from endcap.engine.pipeline import Pipeline
from endcap.engine.requests import Recommendation, Recommendations, Request
from endcap.experiments.live.bandit_counts import EXPLORATION
from endcap.experiments.live.bandits import TEAM, Bandits
from endcap.experiments.live.interleaving import Draft
from endcap.experiments.live.memberships import Membership, first_of, value_of
from endcap.experiments.live.running import Running, RunningExperiments
from endcap.people.shoppers import Who
from endcap.store.records import RULES_APART, ServedList

_HELD_OUT = "This shopper is shown no recommendations here, as part of an experiment."
_UNRULED = ("model", "fallback")
_LONGEST_VALUE = 40
_random = Random()


@dataclass(slots=True, eq=False)
class Served:
    answer: Recommendations
    strategy: str
    experiment: str | None = None
    variant: str | None = None
    context: Mapping[str, str] | None = None
    propensity: float | None = None
    teams: Mapping[str, str] | None = None  # by product, like the next
    chances: Mapping[str, float] | None = None


class Serving:
    """Stands in for the engine while one shopper's list, or page of them, is made."""

    def __init__(
        self, trials: RunningExperiments, bandits: Bandits, version: str, who: Who, request: Request
    ) -> None:
        self._trials, self._bandits, self._version = trials, bandits, version
        self._who, self._request = who, request
        self._joined: dict[str, str] = {}
        self.served: list[Served] = []
        context, self.time = request.context or {}, time()
        self.simulated = request.trusted and context.get("simulated") is True
        if self.simulated and isinstance(moment := context.get("time"), int | float) and moment > 0:
            self.time = min(moment, self.time)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._trials.engine, name)

    def answer(self, requests: Sequence[Request]) -> list[Recommendations]:
        (request,) = requests
        self.served.append(served := self._serve(request))
        return [served.answer]

    def engine_for(self, placement: str) -> Engine:
        """That of the shopper's variant, where they have one that lasts."""
        running = self._trials.comparing.get(placement)
        if running and running.kind == "ab" and (variant := self._variant(running)):
            return running.engines[variant]
        return self._trials.engine

    def memberships(self) -> list[Membership]:
        return [Membership(*self._who[:2], self.time, value) for value in self._joined.values()]

    def logged(self, served: Served, name: str) -> ServedList:
        answer, teams, chances = served.answer, served.teams, served.chances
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
        return ServedList(
            name,
            self.time,
            self._who.user,
            self._who.visitor,
            answer.placement,
            self._version,
            answer.fallback,
            items,
            placed_by,
            served.experiment,
            served.variant,
            served.strategy,
            propensities,
            rules if any(rules) else None,
            orjson.dumps(served.context).decode() if served.context else None,
            served.propensity,
            self.simulated,
        )

    def _serve(self, request: Request) -> Served:
        placement, engine = request.chosen_placement, self._trials.engine
        running = None if request.opted_out else self._trials.comparing.get(placement)
        if running is None:
            return self._from(engine, request)
        context = propensity = None
        if running.kind == "ab":
            variant = self._variant(running)
        elif not self._takes_part(running):
            variant = None
        elif running.kind == "interleaving":
            return self._interleaved(running, request)
        else:
            context = self._context(running)
            variant, propensity = self._bandits.strategy(running, context, _random)
        if variant is None:
            return self._from(engine, request)
        if variant in running.off:
            served = Served(
                Recommendations(placement, [], notes=(_HELD_OUT,), trusted=request.trusted), "off"
            )
        else:
            served = self._from(running.engines[variant], request)
        served.experiment, served.variant = running.name, variant
        served.context, served.propensity = context, propensity
        return served

    def _from(self, engine: Engine, request: Request) -> Served:
        with engine.shelf.steady:
            return self._through(engine.pipeline(request.chosen_placement), request)

    def _through(self, pipeline: Pipeline, request: Request) -> Served:
        running, chances = self._trials.exploring.get(pipeline.placement), None
        if running and not (request.opted_out or request.explore or request.cursor):
            picks = self._bandits.picks(running, pipeline.placement, request.n, _random)
            # One product a slot, and not a queue of them: if the rules let it in, its propensity is exact.
            request = copy(request)
            request.explore = {position: (item,) for position, item, _ in picks}
            chances = {item: chance for _, item, chance in picks}
        answer = answers_of(pipeline, (request,), self._trials.engine.settings.reasons)[0]
        return Served(answer, pipeline.model.name, chances=chances)

    def _interleaved(self, running: Running, request: Request) -> Served:
        shelf = self._trials.engine.shelf
        # The same on a reload, and tossed anew once the person has done something.
        seed = f"{running.key}{self._unit}|{request.item}|{request.text}|{len(request.events)}"
        with shelf.steady:
            draft: Any = Draft(running.engines.values(), request, seed)
            served = self._through(replace(running.drafted[request.chosen_placement], model=draft), request)
        served.experiment = running.name
        served.teams = {
            shelf.ids[item]: TEAM + running.variants[team] for item, team in draft.teams.items() if team >= 0
        }
        return served

    @property
    def _unit(self) -> str | None:
        """The browser before the customer, so that signing in changes nothing even before the first list is stored."""
        return self._who.visitor or self._who.user

    def _takes_part(self, running: Running) -> bool:
        if self._unit is None:
            return running.kind == "bandit" and _random.random() < running.traffic
        return running.traffic == 1 or running.split.variant(self._unit, running.traffic) >= 0

    def _variant(self, running: Running) -> str | None:
        user, visitor, facts = self._who
        if (unit := visitor or user) is None:
            return None
        value, copies = first_of(facts, running.key, user is not None)
        if value is None:
            if (at := running.split.variant(unit, running.traffic)) < 0:
                return None
            value = value_of(running.key, self.time, running.variants[at])
        if copies < (user is not None) + (visitor is not None):
            self._joined[running.name] = value
        return value.rpartition("|")[2]

    def _context(self, running: Running) -> dict[str, str]:
        given = self._request.context or {}
        context = {
            name: str(given[name]).strip().lower().encode(errors="replace").decode()[:_LONGEST_VALUE]
            for name in running.experiment.plan.context
            if given.get(name) is not None
        }
        is_known = self._request.events or self._request.viewed
        return context | {"shopper": "customer" if self._who.user else "browsing" if is_known else "new"}


def _rules_behind(item: Recommendation) -> str:
    moved = [name for name in item.moved_by if name.startswith("rule:")]
    names = moved if item.placed_by in _UNRULED else [item.placed_by, *moved]
    return RULES_APART.join([name.removeprefix("rule:") for name in dict.fromkeys(names)])

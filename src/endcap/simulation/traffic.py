"""Days of visits: the home page, perhaps a product page, perhaps the cart, an order, and now and then a return."""

from collections import Counter
from dataclasses import dataclass, field
from math import ceil
from time import time
from typing import Any

import numpy as np

from endcap import progress
from endcap.data.events import DAY
from endcap.errors import ConfigError, DataError
from endcap.service.limits import MAX_BATCH
from endcap.shop.shop import Shop
from endcap.simulation.behaviour import Behaviour, SimulationSettings
from endcap.simulation.clients import Body, InProcess, OverHttp
from endcap.simulation.synthetic import SyntheticShop
from endcap.simulation.synthetic.vocabulary import DEVICES

_FINDS_ALONE, _CARTS_ALONE = 0.4, 0.15  # of visits; of those finds
_CHECKS_OUT, _RETURNED = 0.55, 0.05
_PAGE_SECONDS = 30
_VISIT_SECONDS = 8 * _PAGE_SECONDS
_ROUND = 200  # visits that go through the shop together
_MOST_DAYS = 366


@dataclass(slots=True)
class _Visit:
    person: int
    who: dict[str, str]
    clock: float
    boost: float = 1.0
    viewed: str | None = None
    cart: list[str] = field(default_factory=list)


class Simulation:
    """One crowd, which comes back in every `run`. Each request and event is labelled as simulated.

    `truth` is the synthetic shop on which the target was trained. A visitor has one of its customers' tastes.
    """

    def __init__(self, target: Shop | OverHttp, truth: SyntheticShop | None = None, **settings: Any) -> None:
        self.settings = SimulationSettings.parse(settings, "the simulation")
        truth = truth or SyntheticShop()
        titles = dict(truth.items.select("item_id", "title").iter_rows())
        if isinstance(target, Shop):
            _check_synthetic([each.to_dict() for each in target.recommend(n=20)], titles)
        else:
            _check_synthetic(target.recommend({"n": 20, "context": {"simulated": True}})["items"], titles)
        self._front = InProcess(target) if isinstance(target, Shop) else target
        self._rng = rng = np.random.default_rng(self.settings.seed)
        self._behaviour = Behaviour(truth, self.settings.position_bias, rng)
        self._prices = dict(truth.items.select("item_id", "price").iter_rows())
        customers = truth.users["user_id"].to_numpy()
        self._n_customers = len(customers)
        self._tastes = np.concatenate((customers, rng.choice(customers, self.settings.visitors)))
        activity = rng.lognormal(0, 1, len(self._tastes))
        self._activity = activity / activity.sum()
        self._devices = rng.integers(len(DEVICES), size=len(self._tastes))
        self._first_exposed: dict[tuple[int, str], float] = {}
        self._pending: list[Body] = []
        self._counts: Counter[str] = Counter()

    def run(self, days: float = 14, until: float | None = None) -> dict[str, Any]:
        """The `days` that end at `until` (by default, now), as fast as the shop answers. Returns what was done."""
        until = time() if until is None else until
        if not 0.01 <= days <= _MOST_DAYS or not days * DAY < until <= time():
            raise ConfigError(f"Simulate from 0.01 to {_MOST_DAYS} days, which end no later than now.")
        self._counts, since = Counter(), until - days * DAY
        count = ceil(days * self.settings.visits_a_day)
        starts = np.sort(self._rng.uniform(since, until - _VISIT_SECONDS, count))
        for moments in np.array_split(starts, min(count, max(ceil(days), ceil(count / _ROUND)))):
            progress.report(f"Simulating day {int((moments[0] - since) / DAY) + 1} of {ceil(days)}")
            people = self._rng.choice(len(self._tastes), len(moments), p=self._activity)
            self._round(
                [
                    _Visit(at, self._who(at), start)
                    for at, start in zip(people.tolist(), moments.tolist(), strict=True)
                ]
            )
        self._send(until)
        self._front.settle()
        done = {name: self._counts[name] for name in ("lists", "click", "view", "cart", "purchase", "return")}
        return {
            "simulated": True,
            "since": since,
            "until": until,
            "visits": count,
            "lists": done.pop("lists"),
            "events": done,
        }

    def _who(self, person: int) -> dict[str, str]:
        if person < self._n_customers:
            return {"user_id": self._tastes[person]}
        return {"visitor_id": f"simulated-{self.settings.seed}-{person:06}"}

    def _round(self, visits: list[_Visit]) -> None:
        self._show(visits, "home")
        self._browse([visit for visit in visits if self._rng.random() < _FINDS_ALONE])
        self._show([visit for visit in visits if visit.viewed], "similar")
        self._show([visit for visit in visits if visit.cart], "cart")
        for visit in visits:
            if visit.cart and self._rng.random() < _CHECKS_OUT:
                self._order(visit)
        self._send(max(visit.clock for visit in visits))
        self._front.settle()

    def _show(self, visits: list[_Visit], placement: str) -> None:
        if not visits:
            return
        self._send(max(visit.clock for visit in visits))
        answers = [self._front.recommend(self._request(visit, placement)) for visit in visits]
        self._counts["lists"] += len(visits)
        lists = np.full((len(visits), self.settings.n), "", object)
        for row, answer in zip(lists, answers, strict=True):
            row[: len(answer["items"])] = [item["item_id"] for item in answer["items"]]
        beside = np.array([visit.cart[-1] for visit in visits]) if placement == "cart" else None
        appeal = self._behaviour.appeal(self._tastes[[visit.person for visit in visits]], lists, beside)
        for visit, answer in zip(visits, answers, strict=True):
            self._expose(visit, answer.get("variant", ""))
        clicked = self._behaviour.clicks(appeal)
        carted = self._behaviour.carts(appeal, clicked, np.array([[visit.boost] for visit in visits]))
        for row, slot in zip(*np.nonzero(clicked), strict=True):
            source = {"recommendation_id": answers[row]["recommendation_id"]}
            self._look(visits[row], "click", lists[row, slot], carted[row, slot], source)

    def _request(self, visit: _Visit, placement: str) -> Body:
        visit.clock += _PAGE_SECONDS / 2
        context = {"simulated": True, "time": visit.clock, "device": DEVICES[self._devices[visit.person]]}
        about: dict[str, Body] = {
            "home": {},
            "similar": {"item_id": visit.viewed},
            "cart": {"cart": visit.cart},
        }
        return {
            "placement": placement,
            "n": self.settings.n,
            "context": context,
            **visit.who,
            **about[placement],
        }

    def _expose(self, visit: _Visit, variant: str) -> None:
        visit.clock += _PAGE_SECONDS
        if variant in self.settings.lift or variant in self.settings.novelty:
            first = self._first_exposed.setdefault((visit.person, variant), visit.clock)
            visit.boost = self.settings.boost(variant, max(visit.clock - first, 0) / DAY)

    def _browse(self, visits: list[_Visit]) -> None:
        found = self._behaviour.own_finds(self._tastes[[visit.person for visit in visits]]) if visits else ()
        for visit, item in zip(visits, found, strict=True):
            visit.clock += _PAGE_SECONDS
            self._look(visit, "view", item, self._rng.random() < _CARTS_ALONE * visit.boost, {})

    def _look(self, visit: _Visit, kind: str, item: str, carted: bool, source: Body) -> None:
        visit.viewed = item
        self._note(visit, kind, item, 0, source)
        if carted and item not in visit.cart:
            visit.cart.append(item)
            self._note(visit, "cart", item, _PAGE_SECONDS / 3, source)

    def _order(self, visit: _Visit) -> None:
        order = f"simulated-{visit.person}-{visit.clock:.3f}"
        for item in visit.cart:
            line = {"order_id": order, "quantity": 1, "price": self._prices.get(item)}
            self._note(visit, "purchase", item, _PAGE_SECONDS, line)
            if self._rng.random() < _RETURNED:
                self._note(visit, "return", item, self._rng.uniform(2, 8) * DAY, line)

    def _note(self, visit: _Visit, kind: str, item: str, delay: float, more: Body) -> None:
        event = {"event": kind, "item_id": item, "timestamp": visit.clock + delay, "simulated": True}
        self._pending.append(event | visit.who | more)

    def _send(self, now: float) -> None:
        """A return waits until its day has come."""
        due: list[Body] = []
        waiting: list[Body] = []
        for event in self._pending:
            (waiting if event["event"] == "return" and event["timestamp"] > now else due).append(event)
        self._pending = waiting
        self._counts.update(event["event"] for event in due)
        for first in range(0, len(due), MAX_BATCH):
            if rejected := self._front.record(due[first : first + MAX_BATCH])["rejected"]:
                raise DataError(f"The shop refused a simulated event: {rejected[0]['error']}")


def simulate(
    target: Shop | OverHttp,
    truth: SyntheticShop | None = None,
    *,
    days: float = 14,
    until: float | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """One run of a new crowd. `settings` are the fields of `SimulationSettings`."""
    return Simulation(target, truth, **settings).run(days, until)


def _check_synthetic(items: list[Body], titles: dict[str, str]) -> None:
    """Made-up orders must never reach a real shop's history."""
    if 2 * sum(titles.get(item["item_id"]) == item["title"] for item in items) <= len(items):
        raise ConfigError(
            "This is not the synthetic shop, so its shoppers' tastes are unknown, and made-up orders would spoil "
            "its history. Make one with `endcap demo --no-serve --out DIR`, and simulate on DIR/shop."
        )

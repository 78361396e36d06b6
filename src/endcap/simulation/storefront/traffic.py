"""Simulated visits for the made-up shop: two weeks that fill the charts, and two more for any new experiment."""

import logging
from concurrent.futures import ThreadPoolExecutor
from threading import Event
from time import time
from typing import Any

from endcap.data.events import DAY
from endcap.errors import ConfigError
from endcap.experiments.plans import ALL, CONTROL
from endcap.service.logs import log
from endcap.shop.shop import Shop
from endcap.simulation import Simulation
from endcap.simulation.storefront import SIMULATED

DAYS, VISITS_A_DAY = 14, 300
EXPERIMENT = "More variety"

# Not on the home page, which is left free for a first experiment of one's own.
_PLAN = {"placements": ["similar"], "variants": {"Varied": {"diversity": {"dial": 0.6}}}, "metric": "click"}
_VISITED = {"home", "similar", "cart", ALL}
_RUSH = 3  # times the usual traffic, so that two weeks can decide a test
_NEW_VISITORS = 20_000


class Traffic:
    def __init__(self, shop: Shop) -> None:
        self._shop, self._stopping = shop, Event()
        self._worker = ThreadPoolExecutor(1, "endcap-simulation")
        self.planted: dict[str, float] = {}  # the lift in each experiment that has had its two weeks
        self.under_way: set[str] = set()

    def start(self) -> None:
        """No effect is planted: the experiment measures how the simulated shoppers take to the two lists."""
        (self._shop.folder.path / SIMULATED).touch()
        self._begin(EXPERIMENT, _PLAN, 0, visits_a_day=VISITS_A_DAY)

    def stop(self) -> None:
        self._stopping.set()
        self._worker.shutdown()

    def can_replay(self, experiment: dict[str, Any]) -> bool:
        is_visited = not _VISITED.isdisjoint(experiment["plan"]["placements"])
        return is_visited and experiment["state"] == "running" and experiment["name"] not in self.planted

    def replay(self, name: str, lift: float) -> None:
        """Start an experiment again two weeks ago, since no visit can be dated in the future."""
        experiments = self._shop.experiments
        if not self.can_replay(experiment := experiments.get(name)):
            raise ConfigError("This experiment is not running, or has had its two weeks. Start another.")
        experiments.stop(name)
        experiments.delete(name)
        crowd = {"visits_a_day": _RUSH * VISITS_A_DAY, "visitors": _NEW_VISITORS, "seed": len(self.planted)}
        self._begin(name, experiment["plan"], lift, **crowd)

    def _begin(self, name: str, plan: dict[str, Any], planted: float, **crowd: Any) -> None:
        start = time() - DAYS * DAY
        self._shop.experiments.create(name, plan, at=start)
        self.planted[name] = planted
        self.under_way.add(name)
        lifts = {variant: planted for variant in plan.get("variants", ()) if variant != CONTROL}
        self._worker.submit(self._run, name, start, crowd | {"lift": lifts})

    def _run(self, name: str, start: float, settings: dict[str, Any]) -> None:
        try:
            crowd = Simulation(self._shop, **settings)
            for day in range(1, DAYS + 1):
                if not self._stopping.is_set():
                    crowd.run(1, start + day * DAY)
        except Exception as error:
            log(logging.ERROR, "simulation failed", error, cause=str(error))
        finally:
            self.under_way.discard(name)

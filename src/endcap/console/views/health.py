"""What needs somebody's attention, and how quickly lists are answered."""

import time
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from prometheus_client.parser import text_string_to_metric_families

from endcap.console.web import words
from endcap.console.web.remedies import for_owner
from endcap.console.web.templating import ago
from endcap.data.events import DAY
from endcap.platforms.sync.state import problems as sync_problems
from endcap.service.worker import Service
from endcap.shop.lifecycle import status
from endcap.shop.privacy import requests

_QUIET_SECONDS = DAY
_OLD_SECONDS = 7 * DAY
_HIGH_FALLBACK, _ENOUGH_LISTS = 0.5, 100
_LIST_ROUTES = ("/v1/recommend", "/v1/pages")
_USUAL = 0.95


class Concern(NamedTuple):
    tone: str
    what: str
    remedy: str
    page: str = ""  # where to fix it


def concerns(service: Service) -> Iterator[Concern]:
    shop, now = service.shop, time.time()
    health = shop.health()
    if health.store_error:
        remedy = "Lists are still served, but events and changes are refused until it is back."
        yield Concern("bad", "The database cannot be used", f"{remedy} The server's log says why.")
        return
    if health.model_error:
        yield Concern(
            "bad", "A newer model or newer settings cannot be loaded", for_owner(health.model_error), "models"
        )
    if (last := shop.store.last_received()) is None:
        remedy = "Add the snippet to your shop, so that lists follow what shoppers do and earnings can be measured."
        yield Concern("warn", "No events have arrived yet", remedy, "install")
    elif last < now - _QUIET_SECONDS:
        remedy = "Check that the snippet is still in your theme, and that its key has not been changed."
        yield Concern("warn", f"The last event arrived {ago(last)}", remedy, "install")
    if (training := status.read(shop.folder))["state"] in words.SETBACKS and not training.get("of_upload"):
        remedy = f"{for_owner(status.setback(training))} The earlier model still serves.".lstrip()
        yield Concern("warn", words.SETBACKS[training["state"]], remedy, "models")
    elif health.trained_at < now - _OLD_SECONDS:
        remedy = "Retrain it, so that it learns from the orders and products since then."
        yield Concern("warn", f"The model was trained {ago(health.trained_at)}", remedy, "models")
    for problem in sync_problems(shop.folder):
        yield Concern("warn", *problem, "connect")
    for request in requests.waiting(shop.store)[:1]:
        yield Concern("warn", "A request about a customer's data is waiting", request.describe(), "connect")
    for entry in shop.rules.list():
        if entry.problem:
            yield Concern("warn", f"The rule “{entry.name}” is not in force", entry.problem, "rules")


def concerns_in(figures: Mapping[str, Any]) -> Iterator[Concern]:
    """Of `Shop.metrics`."""
    listed = figures["recommendations"]
    if listed["lists"] >= _ENOUGH_LISTS and listed["fallback_share"] > _HIGH_FALLBACK:
        remedy = (
            "endcap knew nothing of the shopper or the product, and showed bestsellers. Check that requests "
            "carry a visitor or customer id, and that product ids are those of your export."
        )
        yield Concern("warn", f"{listed['fallback_share']:.0%} of lists are fallbacks", remedy, "install")
    if listed["lists"] >= _ENOUGH_LISTS and not listed["clicks"]:
        remedy = "Use the widget, or have your developer report each click with the id of its list."
        yield Concern("warn", "Lists are shown, but no clicks on them arrive", remedy, "install")


def usual_latency(service: Service) -> float | None:
    """The seconds within which 95% of lists were answered since the start, to the histogram's next bound."""
    within: Counter[float] = Counter()
    for family in text_string_to_metric_families(service.metrics.report({}).decode()):
        for name, labels, count, *_ in family.samples:
            if (
                name == "endcap_request_seconds_bucket"
                and labels["route"] in _LIST_ROUTES
                and labels["status"] == "200"
            ):
                within[float(labels["le"])] += int(count)
    total = max(within.values(), default=0)
    return min(bound for bound, count in within.items() if count >= _USUAL * total) if total else None

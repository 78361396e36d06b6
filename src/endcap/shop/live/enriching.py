"""The first stage of serving: a request gains what the shop knows of its shopper."""

from collections.abc import Mapping, Sequence

from endcap.data.dataset import Dataset
from endcap.data.queries import Event
from endcap.data.recent import as_request_events
from endcap.engine.requests import NOBODY, Request, Who
from endcap.merchandising.conditions.parsing import spelling
from endcap.people.attributes import attributes_in
from endcap.people.controls import Controls
from endcap.people.people import People, keys_of
from endcap.store.records import VARIANT


def enrich(people: People, data: Dataset, request: Request, strict: bool) -> Who:
    """Add the shopper's recent events, controls and attributes to a request, and return whom to log it under."""
    user, visitor = people.name(request.user), people.name(request.visitor)
    if user is None and visitor is None:
        return NOBODY
    names, row, recent, facts, is_erased = people.find(user, visitor, request.trusted, strict)
    if row >= 0:
        request.user = data.users[row] if len(names) > 1 else request.user
    elif data.person(request) >= 0:
        request.user = request.visitor = None
    events = as_request_events(recent) if recent else []
    variants = [fact for fact in facts if fact.kind == VARIANT]
    if len(facts) > len(variants):
        controls = Controls.of(facts)
        events[:0] = [Event(item, "dismiss", basket="dismissed") for item in controls.items]
        request.opted_out |= controls.opted_out
        request.dismissed_brands = _joined(request.dismissed_brands, controls.brands)
        request.dismissed_categories = _joined(request.dismissed_categories, controls.categories)
        if stored := attributes_in(facts):
            sent = dict(request.attributes or {})
            request.attributes = stored | sent if request.trusted else _browsers_own(sent, stored) | stored
    if events:
        request.events = [*events, *request.events]
    return NOBODY if is_erased or request.opted_out else Who(user, visitor, variants)


def keys_in(people: People, request: Request) -> list[str]:
    """Return where to start looking for a request's shopper in the store."""
    user = people.name(request.user)
    return keys_of(people.indexed_names(user) if user else [], people.name(request.visitor))


def _browsers_own(sent: dict[str, object], stored: Mapping[str, object]) -> dict[str, object]:
    """Drop what would override a stored attribute under another spelling of its name."""
    taken = set(map(spelling, stored))
    return {name: value for name, value in sent.items() if spelling(str(name)) not in taken}


def _joined(asked: Sequence[str], stored: list[str]) -> Sequence[str]:
    return [*([asked] if isinstance(asked, str) else asked or ()), *stored] if stored else asked

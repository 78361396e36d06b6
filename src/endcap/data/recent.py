"""A person's events since the index was written, as a request carries them."""

from collections.abc import Sequence
from time import time

from endcap.data.events import DAY
from endcap.data.queries import Event
from endcap.store.records import CANCEL, VOID, WEBHOOK, RecentEvent

_VISIT_SECONDS = 1800


def as_request_events(recent: Sequence[RecentEvent]) -> list[Event]:
    """Return them in the order in which they happened, with word of the orders that the index has out of date."""
    this_visit = time() - _VISIT_SECONDS
    events = []
    whole_orders = {}
    for each in recent:
        basket = each.order or (None if each.timestamp > this_visit else f"day {each.timestamp // DAY}")
        events.append(
            Event(
                each.item_id or "", each.event, each.timestamp, each.value, basket, each.query, each.variant
            )
        )
        if each.origin == WEBHOOK and each.event not in (CANCEL, VOID):
            whole_orders[each.order] = Event("", VOID, each.timestamp, basket=each.order)
    events += whole_orders.values()
    events.sort(key=lambda event: event.time or 0.0)
    return events

"""Which events are not stored because of whose they are: an erased person's past, an opted-out one's browsing."""

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from endcap.data.dataset import Dataset
from endcap.people.controls import TOO_MANY
from endcap.people.ledger import ORDER
from endcap.people.people import People, keys_of
from endcap.people.sources import is_browsing
from endcap.store.records import (
    ALIAS_OF,
    ALSO_CALLED,
    MOST_DISMISSALS,
    ORDER_KINDS,
    USER,
    NewEvent,
    person_key,
)

if TYPE_CHECKING:
    from endcap.store.store import Store

ERASED = "This person has been erased since the event or its order happened, so it was not stored."
OPTED_OUT = "This person has opted out, so their browsing is not kept."

Verdict = str | None  # why an event is refused; or None, for a control that is kept without its event


def withheld(people: People, store: "Store", data: Dataset, events: Sequence[NewEvent]) -> dict[int, Verdict]:
    """Return the events that are not to be stored, by their index. Call it inside the transaction that writes.

    What an opted-out person's event says of them is still noted: a dismissal, a sign-in or an address.
    """
    verdicts: dict[int, Verdict] = dict.fromkeys(_over_the_limit(store, events), TOO_MANY)
    if people.tombstones:
        verdicts |= {
            at: ERASED for at, each in enumerate(events) if _is_erased(people, store, data, each, events)
        }
    if people.has_opt_outs:
        browsing = {at: event for at, event in enumerate(events) if is_browsing(event) and at not in verdicts}
        if private := _of_the_opted_out(people, store, browsing):
            store.note([events[at] for at in private])
            verdicts |= {at: None if events[at].event == "dismiss" else OPTED_OUT for at in private}
    return verdicts


def _over_the_limit(store: "Store", events: Sequence[NewEvent]) -> list[int]:
    dismissals = {
        at: key
        for at, event in enumerate(events)
        if event.event == "dismiss"
        and not event.trusted
        and (key := person_key(event.user_id, event.visitor_id))
    }
    if not dismissals:
        return []
    held, over = Counter(store.facts.count_dismissals(set(dismissals.values()))), []
    for at, key in dismissals.items():
        held[key] += 1
        if held[key] > MOST_DISMISSALS:
            over.append(at)
    return over


def _is_erased(
    people: People, store: "Store", data: Dataset, event: NewEvent, batch: Sequence[NewEvent]
) -> bool:
    numbers = {number for number in (event.order_id, event.order_ref) if number}
    keys = keys_of(
        [name for name in (event.user_id, event.email) if name], None if event.user_id else event.visitor_id
    )
    if not keys:  # a till may use a number again, so only what names nobody goes by its order
        stones = [people.tombstones.get(people.ledger.digest(ORDER, number)) for number in numbers]
        return any(stone and (event.event != "purchase" or event.timestamp <= stone.time) for stone in stones)
    if not (tombstones := [stone for stone in map(people.tombstone, keys) if stone]):
        return False
    erased = max(tombstones)
    if event.timestamp <= erased.time:
        return True
    if event.event == "purchase" or event.event not in ORDER_KINDS:
        return False
    # A refund is dated today, however old its order. It is kept only if the order is of their new history.
    lines: list[Any] = [*batch, *store.tail.of_orders(numbers)]
    if any(
        line.event == "purchase"
        and line.timestamp > erased.time
        and numbers & {line.order_id, line.order_ref}
        for line in lines
    ):
        return False
    shopper = people.find(event.user_id, None if event.user_id else event.visitor_id)
    if numbers:
        return shopper.row < 0 or not data.buyers(sorted(numbers))
    bought = {each.item_id for each in shopper.events if each.event == "purchase"}
    indexed = data.histories[shopper.row] if shopper.row >= 0 else ()
    return event.item_id not in bought and data.items.find(event.item_id) not in indexed


def _of_the_opted_out(people: People, store: "Store", events: dict[int, NewEvent]) -> list[int]:
    users = {name for event in events.values() for name in (event.user_id, event.email) if name}
    facts = store.facts.of_each([USER + name for name in users], (ALIAS_OF, ALSO_CALLED))

    def has_opted_out(user: str) -> bool:
        # Few have, so their names are worked out exactly only if somebody who is linked to them has.
        linked = [*people.indexed_names(user), *(fact.value for fact in facts.get(USER + user, ()))]
        return any(people.is_opted_out(USER + name) for name in linked) and any(
            people.is_opted_out(USER + name) for name in people.names(user)
        )

    customers = set(filter(has_opted_out, users))
    visitors = {event.visitor_id for event in events.values() if event.visitor_id}
    visitors = {visitor for visitor in visitors if people.is_opted_out(keys_of([], visitor)[0])}
    return [
        at
        for at, event in events.items()
        if event.user_id in customers or event.email in customers or event.visitor_id in visitors
    ]

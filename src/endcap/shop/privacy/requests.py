"""What a platform has passed on about a customer's data, until the shop's owner has dealt with it.

A request is a fact about its customer, so that an erasure takes it too.
"""

from time import time
from typing import TYPE_CHECKING, NamedTuple

from endcap.store.records import REQUEST, USER, Fact

if TYPE_CHECKING:
    from endcap.store.store import Store

COPY, DELETED = "copy", "deleted"

_SENTENCES = {
    COPY: "has asked for a copy of their data",
    DELETED: "is gone from the store but has orders here, as after a merge of two customers, and has not been erased",
}


class DataRequest(NamedTuple):
    user_id: str
    kind: str
    received: float

    def describe(self) -> str:
        return f"Customer {self.user_id} {_SENTENCES[self.kind]}."


def add(store: "Store", user: str, kind: str) -> None:
    """A message that is sent again leaves the first one's time."""
    with store.transaction():
        if not any((each.user_id, each.kind) == (user, kind) for each in waiting(store)):
            store.facts.state([(USER + user, Fact(REQUEST, f"{kind} {time():.0f}"))])


def waiting(store: "Store") -> list[DataRequest]:
    """Oldest first."""
    found = []
    for fact in store.facts.of_kind(REQUEST):
        kind, received = fact.value.split()
        found.append(DataRequest(fact.person.removeprefix(USER), kind, float(received)))
    return sorted(found, key=lambda each: each.received)


def close(store: "Store", user: str) -> None:
    store.facts.delete([USER + user], [REQUEST])

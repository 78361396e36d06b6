"""The variant that a person first met, kept as a fact about them, so that it follows them and is erased with them."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from endcap.store.records import SIGNED_IN, USER, VARIANT, VISITOR, Fact, Standing

if TYPE_CHECKING:
    from endcap.shop.live.overlay import IsErased
    from endcap.store.store import Store

_HOLDS = int(Standing.HOLDS)


class Membership(NamedTuple):
    """One that is still to be stored."""

    user: str | None
    visitor: str | None
    time: float
    value: str


def opening(name: str, started: float) -> str:
    return f"{name}|{started:.3f}|"


def value_of(prefix: str, moment: float, variant: str) -> str:
    """Of two for one experiment, the earlier sorts first."""
    return f"{prefix}{moment:015.3f}|{variant}"


def first_of(facts: Sequence[Fact], prefix: str, is_customer: bool) -> tuple[str | None, int]:
    """The one that counts, and under how many of the person's ids it is stored."""
    found = [fact for fact in facts if fact.value.startswith(prefix)]
    if not found:
        return None, 0
    # What a browser has handed to somebody else does not overrule a customer's own.
    values = [fact.value for fact in found]
    first = min((is_customer and [fact.value for fact in found if fact.standing == _HOLDS]) or values)
    return first, values.count(first)


def write(store: "Store", memberships: Iterable[Membership], is_erased: "IsErased") -> None:
    stated = []
    for user, visitor, moment, value in memberships:
        if is_erased(user, visitor, moment):
            continue
        if user is None:  # they may have signed in before this could be written
            owners = [
                fact.value
                for fact in store.persons.trail(f"{VISITOR}{visitor}", 2**62).facts
                if fact.kind == SIGNED_IN
            ]
            user = owners[0] if len(owners) == 1 else None
        if user is not None:
            stated.append((USER + user, Fact(VARIANT, value)))
        if visitor is not None:
            stated.append(
                (VISITOR + visitor, Fact(VARIANT, value, Standing.HANDED_OVER if user else Standing.HOLDS))
            )
    store.persons.state(stated)

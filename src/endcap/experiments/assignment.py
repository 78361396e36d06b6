"""Who gets which variant.

A hash of the test and the person decides, the same in every process. The variant that they first met is then kept
as a fact about them, so that it follows them through a ramp and a sign-in, and is erased with them.
"""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from hashlib import blake2b
from itertools import accumulate
from math import isfinite
from struct import Struct
from typing import TYPE_CHECKING, NamedTuple

from endcap.errors import ConfigError
from endcap.store.records import SIGNED_IN, USER, VARIANT, VISITOR, Fact, Standing

if TYPE_CHECKING:
    from endcap.store.store import Store

_TWO_DRAWS = Struct("<II")
_RANGE = 2**32
_HOLDS = int(Standing.HOLDS)


def normalised(shares: Iterable[float]) -> list[float]:
    """Scale shares to sum to 1, so that 50, 50 and 0.5, 0.5 mean the same."""
    given = [float(share) for share in shares]
    if not all(isfinite(share) and share >= 0 for share in given) or not 0 < sum(given) < float("inf"):
        raise ConfigError(f"The shares {given} cannot split traffic. Give positive numbers, such as 50, 50.")
    return [share / sum(given) for share in given]


class Bucketer:
    """Hashes a person to a variant.

    One draw says whether a person is in the test and another picks the variant, so a ramp moves nobody.
    """

    def __init__(self, salt: str, shares: Sequence[float]) -> None:
        self._hash = blake2b(blake2b(salt.encode()).digest(), digest_size=_TWO_DRAWS.size)
        self._edges = [round(edge * _RANGE) for edge in accumulate(normalised(shares))][:-1]

    def variant(self, unit: str, traffic: float = 1.0) -> int:
        """The index of the person's share, or -1 if they are outside the `traffic` that the test takes."""
        salted = self._hash.copy()
        salted.update(unit.encode(errors="surrogatepass"))
        entry, arm = _TWO_DRAWS.unpack(salted.digest())
        return bisect_right(self._edges, arm) if entry < traffic * _RANGE else -1


class Membership(NamedTuple):
    """A person's variant, waiting to be stored."""

    user: str | None
    visitor: str | None
    time: float
    value: str


def experiment_key(name: str, started: float) -> str:
    """Return what salts an experiment's hash and starts its memberships. A name that is used again gets another."""
    return f"{name}|{started:.3f}|"


def membership_value(prefix: str, moment: float, variant: str) -> str:
    """Return a membership as it is stored. Of two for one experiment, the earlier sorts first."""
    return f"{prefix}{moment:015.3f}|{variant}"


def first_membership(facts: Sequence[Fact], prefix: str, is_customer: bool) -> tuple[str | None, int]:
    """Return the membership that counts, and under how many of the person's ids it is stored."""
    found = [fact for fact in facts if fact.value.startswith(prefix)]
    if not found:
        return None, 0
    # What a browser has handed to somebody else does not overrule a customer's own.
    values = [fact.value for fact in found]
    first = min((is_customer and [fact.value for fact in found if fact.standing == _HOLDS]) or values)
    return first, values.count(first)


def store_memberships(
    store: "Store",
    memberships: Iterable[Membership],
    is_erased: Callable[[str | None, str | None, float], bool],
) -> None:
    """Store each variant under every id of its person, unless they were erased after they met it."""
    stated = []
    for user, visitor, moment, value in memberships:
        if is_erased(user, visitor, moment):
            continue
        if user is None:  # they may have signed in before this could be written
            owners = [fact.value for fact in store.facts.of(f"{VISITOR}{visitor}") if fact.kind == SIGNED_IN]
            user = owners[0] if len(owners) == 1 else None
        if user is not None:
            stated.append((USER + user, Fact(VARIANT, value)))
        if visitor is not None:
            stated.append(
                (VISITOR + visitor, Fact(VARIANT, value, Standing.HANDED_OVER if user else Standing.HOLDS))
            )
    store.facts.state(stated)

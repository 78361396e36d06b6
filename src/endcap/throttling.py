"""How much each of many callers may do."""

from collections import OrderedDict
from ipaddress import IPv6Address, IPv6Network
from threading import Lock
from time import monotonic

_REMEMBERED_CALLERS = 50_000


class RateLimiter:
    """A token bucket for each caller. Those not heard from for longest are forgotten.

    Args:
        rate: The tokens that a caller earns each second.
        burst: The most tokens that a caller can hold.
    """

    def __init__(self, rate: float, burst: float) -> None:
        self._rate, self._burst = rate, burst
        self._full_at: OrderedDict[str, float] = OrderedDict()
        self._lock = Lock()

    def wait(self, caller: str, cost: float = 1) -> float:
        """Return the seconds until this caller can afford `cost`. 0 means now, and spends it."""
        with self._lock:
            now = monotonic()
            full_at = max(self._full_at.get(caller, now), now)
            if (early := full_at - now - (self._burst - cost) / self._rate) > 0:
                return early
            self._full_at[caller] = full_at + cost / self._rate
            self._full_at.move_to_end(caller)
            if len(self._full_at) > _REMEMBERED_CALLERS:
                self._full_at.popitem(last=False)
            return 0.0


def network_of(address: str) -> str:
    """Return an IPv4 address as it is, and an IPv6 address's /48, which one subscriber may hold whole."""
    if ":" not in address:
        return address
    try:
        parsed = IPv6Address(address)
    except ValueError:
        return address
    return str(parsed.ipv4_mapped or IPv6Network((parsed.packed, 48), strict=False))

"""How much one call, and one caller, may ask of the service."""

from collections import OrderedDict
from ipaddress import IPv6Address
from time import monotonic

MAX_BODY_BYTES = 4 * 2**20
MAX_PUBLIC_BODY_BYTES = 2**18
MAX_BATCH = 1000
MAX_PUBLIC_BATCH = 100
MAX_ID_LENGTH = 500
MAX_IDS = 5000

_REMEMBERED_CALLERS = 50_000


class RateLimiter:
    """A token bucket for each address. Those not heard from for longest are forgotten."""

    def __init__(self, rate: float, burst: int) -> None:
        self._gap, self._slack = 1 / rate, (burst - 1) / rate
        self._full_at: OrderedDict[str, float] = OrderedDict()

    def wait(self, address: str) -> float:
        """Return the seconds until this caller's next turn; 0 means now, and takes the turn."""
        caller, now = _network(address) if ":" in address else address, monotonic()
        full_at = max(self._full_at.get(caller, now), now)
        if (early := full_at - now - self._slack) > 0:
            return early
        self._full_at[caller] = full_at + self._gap
        self._full_at.move_to_end(caller)
        if len(self._full_at) > _REMEMBERED_CALLERS:
            self._full_at.popitem(last=False)
        return 0.0


def _network(address: str) -> str:
    """One IPv6 subscriber holds a whole /64."""
    try:
        parsed = IPv6Address(address)
    except ValueError:
        return address
    return str(parsed.ipv4_mapped or parsed.packed[:8].hex())

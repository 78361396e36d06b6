"""The keys of one shop in Redis: written under a version, switched at once, and withdrawn by person.

Keys are found by SCAN, since eviction could take an index of them and leave a person's lists behind.
"""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING, Any, NamedTuple

from endcap.data.identities import Names
from endcap.errors import ConfigError, EndcapError, StoreError
from endcap.store.folder import Folder

if TYPE_CHECKING:
    from redis import Redis

URL, PREFIX = "ENDCAP_REDIS_URL", "ENDCAP_REDIS_PREFIX"
MARKER = "published.json"  # in the shop folder: Redis holds lists, and these options made them
UNWITHDRAWN = "published.stale"  # beside it: Redis may hold the list of somebody who has opted out

_DRAFT_SECONDS = 86_400  # what a killed publisher left
_RETIRED_SECONDS = 600  # for readers that took the old version just before the switch
_TIMEOUT_SECONDS = 5.0
_HASTY_SECONDS = 0.3  # where a shopper or a webhook waits, and what fails is tried again
_PER_SCAN = 10_000
_NEVER_EXPIRES = -1  # as TTL reports it
_HASH_TAG = re.compile(r"[^{]*\{[^}]+\}")  # the first braces, with something between them


class RedisKey(NamedTuple):
    name: str
    version: str
    content: str  # lists, pools, vectors or meta


class Keyspace:
    def __init__(self, client: "Redis", prefix: str) -> None:
        self._client: Any = client  # its annotations cover the async client too, and fit neither
        self.prefix = prefix

    def write(self, version: str, name: str, blocks: Iterable[Mapping[str, bytes]]) -> int:
        """Fill a hash that no reader knows of yet. Returns the number of its fields."""
        key, count = f"{self.prefix}:{version}:{name}", 0
        for fields in blocks:
            self._client.pipeline().hset(key, mapping=fields).expire(key, _DRAFT_SECONDS).execute()
            count += len(fields)
        return count

    def switch(self, version: str, meta: Mapping[str, object]) -> None:
        """Make `version` the one that readers take, and let the one before it expire."""
        transaction = self._client.pipeline()
        for key in self._keys():
            if key.version == version:
                transaction.persist(key.name)
            elif self._client.ttl(key.name) == _NEVER_EXPIRES:
                transaction.expire(key.name, _RETIRED_SECONDS)
        transaction.delete(f"{self.prefix}:keys")  # an index that 0.2.0 kept
        transaction.set(f"{self.prefix}:{version}:meta", json.dumps(meta))
        transaction.set(f"{self.prefix}:current", version).execute()

    def withdraw(self, names: Names) -> int:
        """Delete these people's lists from every version: drafts and retired ones too."""
        fields = [*(f"user:{name}" for name in names.users), *(f"visitor:{name}" for name in names.visitors)]
        return sum(self._client.hdel(key, *fields) for key in self._list_keys()) if fields else 0

    def people(self) -> Names:
        """Return everybody who has a list in any version."""
        found: dict[str, set[str]] = {"user": set(), "visitor": set()}
        for key in self._list_keys():
            for field, _ in self._client.hscan_iter(key, count=_PER_SCAN):
                kind, _, name = field.decode().partition(":")
                if kind in found:
                    found[kind].add(name)
        return Names(frozenset(found["user"]), frozenset(found["visitor"]))

    def _keys(self) -> list[RedisKey]:
        pattern = re.sub(r"([*?\[\]\\])", r"\\\1", self.prefix) + ":v*"
        # Another shop's prefix may begin with this one's.
        own = re.compile(re.escape(self.prefix) + r":(v\d+-[0-9a-f]+):(lists|pools|vectors|meta)\b")
        names = {name.decode(errors="replace") for name in self._client.scan_iter(pattern, _PER_SCAN)}
        return [RedisKey(name, found[1], found[2]) for name in names if (found := own.match(name))]

    def _list_keys(self) -> list[str]:
        return [key.name for key in self._keys() if key.content in ("lists", "pools")]


@contextmanager
def connected(timeout: float = _TIMEOUT_SECONDS) -> Iterator[Keyspace]:
    """Connect to the shop's Redis, or to the one node of a cluster that holds the shop's keys."""
    if not (url := os.environ.get(URL)):
        raise ConfigError(f"{URL} is not set. Set it to the shop's Redis, as in redis://localhost:6379/0.")
    try:
        import redis
    except ImportError:
        raise ConfigError("Redis needs an extra: pip install 'endcap[redis]'.") from None
    prefix = os.environ.get(PREFIX) or "endcap"
    options: dict[str, Any] = {"socket_timeout": timeout, "socket_connect_timeout": timeout}
    try:
        client = redis.Redis.from_url(url, retry=None, **options)
    except ValueError as error:
        raise ConfigError(f"{URL} is not a Redis address: {error}") from None
    try:
        with ExitStack() as stack:
            if _is_cluster(stack.enter_context(client)):
                # A transaction may touch one slot, and keys with one hash tag share theirs.
                prefix = prefix if _HASH_TAG.match(prefix) else f"{{{prefix}}}"
                cluster = stack.enter_context(redis.RedisCluster.from_url(url, **options))
                client = cluster.get_redis_connection(cluster.get_node_from_key(prefix))
            yield Keyspace(client, prefix)
    except (redis.RedisError, redis.exceptions.RedisClusterException) as error:
        raise StoreError(
            f"Redis did not do as asked ({error}). Check it and {URL}, then try again."
        ) from None


def _is_cluster(client: Any) -> bool:
    from redis import ResponseError

    with suppress(ResponseError):  # an account may be denied INFO
        return bool(client.info("cluster").get("cluster_enabled"))
    return False


def options_of(folder: Folder) -> dict[str, Any] | None:
    """Return how the shop was last published, or None if it never was."""
    marker = folder.path / MARKER
    return json.loads(marker.read_bytes()) if marker.exists() else None


def withdraw(folder: Folder, names: Names) -> None:
    """Delete these people's lists, if the shop has published any. What fails is left to `finish_withdrawals`."""
    if options_of(folder) is not None:
        try:
            with connected(_HASTY_SECONDS) as redis:
                redis.withdraw(names)
        except EndcapError:
            withdraw_later(folder)


def withdraw_later(folder: Folder) -> None:
    """Leave word for `finish_withdrawals`, if the shop has published any lists."""
    if options_of(folder) is not None:
        with suppress(PermissionError):  # a replica may have the folder read-only
            (folder.path / UNWITHDRAWN).touch()

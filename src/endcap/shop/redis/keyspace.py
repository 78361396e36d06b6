"""The keys of one shop in Redis: written under a version, switched at once, and withdrawn by person."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from endcap.errors import ConfigError, EndcapError, StoreError
from endcap.people.person_rows import Names
from endcap.store.folder import Folder

URL, PREFIX = "ENDCAP_REDIS_URL", "ENDCAP_REDIS_PREFIX"
MARKER = "published.json"  # in the shop folder: Redis holds lists, and these options made them
UNWITHDRAWN = "published.stale"  # beside it: Redis may hold the list of somebody who has opted out

_DRAFT_SECONDS = 86_400  # what a killed publisher left
_RETIRED_SECONDS = 600  # for readers that took the old version just before the switch
_TIMEOUT_SECONDS = 5


class Published:
    def __init__(self, client: Any, prefix: str) -> None:
        self._client, self._prefix = client, prefix
        self._current, self._index = f"{prefix}:current", f"{prefix}:keys"

    def write(self, version: str, name: str, blocks: Iterable[Mapping[str, bytes]]) -> int:
        """Fill a hash that no reader knows of yet. Returns the number of its fields."""
        key, count = f"{self._prefix}:{version}:{name}", 0
        for fields in blocks:
            pipe = self._client.pipeline()
            pipe.sadd(self._index, key).hset(key, mapping=fields).expire(key, _DRAFT_SECONDS).execute()
            count += len(fields)
        return count

    def switch(self, version: str, meta: Mapping[str, Any]) -> None:
        meta_key, earlier = f"{self._prefix}:{version}:meta", self._client.get(self._current)
        pipe, new = self._client.pipeline(), self._keys(version)
        retired = self._keys(earlier.decode()) if earlier else []
        for key in self._keys():
            if key in new:
                pipe.persist(key)
            elif key in retired:
                pipe.expire(key, _RETIRED_SECONDS)
            elif not self._client.exists(key):
                pipe.srem(self._index, key)
        pipe.set(meta_key, json.dumps(meta)).sadd(self._index, meta_key).set(self._current, version).execute()

    def withdraw(self, names: Names, version: str | None = None) -> int:
        """Delete these people's lists from one version, or from all: drafts and retired ones too."""
        fields = [*(f"user:{name}" for name in names.users), *(f"visitor:{name}" for name in names.visitors)]
        return sum(self._client.hdel(key, *fields) for key in self._lists(version)) if fields else 0

    def people(self) -> Names:
        found: dict[str, set[str]] = {"user": set(), "visitor": set()}
        for key in self._lists(None):
            for field, _ in self._client.hscan_iter(key, count=2000):
                kind, _, name = field.decode().partition(":")
                found.get(kind, set()).add(name)
        return Names(frozenset(found["user"]), frozenset(found["visitor"]))

    def _keys(self, version: str | None = None) -> list[str]:
        keys = [key.decode() for key in self._client.smembers(self._index)]
        return [key for key in keys if version is None or key.startswith(f"{self._prefix}:{version}:")]

    def _lists(self, version: str | None) -> list[str]:
        kinds = {key: key.removeprefix(f"{self._prefix}:").split(":")[1] for key in self._keys(version)}
        return [key for key, kind in kinds.items() if kind in ("lists", "pools")]


@contextmanager
def connected() -> Iterator[Published]:
    if not (url := os.environ.get(URL)):
        raise ConfigError(f"{URL} is not set. Set it to the shop's Redis, as in redis://localhost:6379/0.")
    try:
        import redis
    except ImportError:
        raise ConfigError("Redis needs an extra: pip install 'endcap[redis]'.") from None
    try:
        client = redis.Redis.from_url(
            url, socket_timeout=_TIMEOUT_SECONDS, socket_connect_timeout=_TIMEOUT_SECONDS, retry=None
        )
    except ValueError as error:
        raise ConfigError(f"{URL} is not a Redis address: {error}") from None
    try:
        with client:
            client.ping()
            yield Published(client, os.environ.get(PREFIX) or "endcap")
    except redis.RedisError as error:
        raise StoreError(
            f"Redis did not do as asked ({error}). Check it and {URL}, then try again."
        ) from None


def options_of(folder: Folder) -> dict[str, Any] | None:
    """How the shop was last published; None if it never was."""
    marker = folder.path / MARKER
    return json.loads(marker.read_bytes()) if marker.exists() else None


def withdraw(folder: Folder, names: Names) -> None:
    """Delete these people's lists, if the shop has published any. What fails is left to `finish_withdrawals`."""
    if options_of(folder) is not None:
        try:
            with connected() as redis:
                redis.withdraw(names)
        except EndcapError:
            (folder.path / UNWITHDRAWN).touch()

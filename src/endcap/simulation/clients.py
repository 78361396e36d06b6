"""The two ways in: a `Shop` in this process, or the service."""

from http.client import HTTPConnection, HTTPException, HTTPSConnection
from typing import Any
from urllib.parse import urlsplit

import orjson

from endcap.errors import ConfigError, StoreError
from endcap.shop.shop import Shop

Body = dict[str, Any]

_ARGUMENTS = {"user_id": "user", "visitor_id": "visitor", "item_id": "item"}
_TIMEOUT = 60


class InProcess:
    """Starts the shop, since only then does it log its lists."""

    def __init__(self, shop: Shop) -> None:
        self._shop = shop
        shop.start()

    def recommend(self, body: Body) -> Body:
        return self._shop.respond(**{_ARGUMENTS.get(name, name): value for name, value in body.items()})

    def record(self, events: list[Body]) -> Body:
        return self._shop.record(events).to_dict()

    def settle(self) -> None:
        self._shop.flush()


class OverHttp:
    """A running service, called with its secret key."""

    def __init__(self, url: str, key: str) -> None:
        try:
            parts = urlsplit(url)
            connect = {"http": HTTPConnection, "https": HTTPSConnection}[parts.scheme]
            self._connection = connect(parts.netloc, timeout=_TIMEOUT)
        except (KeyError, ValueError, HTTPException):
            raise ConfigError(
                f"{url!r} is no address of a service. Give one as in http://127.0.0.1:8000."
            ) from None
        self._url, self._root = url, parts.path.rstrip("/")
        self._headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}

    def recommend(self, body: Body) -> Body:
        return self._post("/v1/recommend", body)

    def record(self, events: list[Body]) -> Body:
        return self._post("/v1/events", {"events": events})

    def settle(self) -> None:
        """The service writes its log by itself, and would close a connection that is left idle."""
        self._connection.close()

    def _post(self, path: str, body: Body) -> Body:
        try:
            self._connection.request("POST", self._root + path, orjson.dumps(body), self._headers)
            answer = self._connection.getresponse()
            text = answer.read()
            if answer.status == 200:
                return orjson.loads(text)
        except (OSError, HTTPException, orjson.JSONDecodeError) as error:
            raise StoreError(
                f"No endcap service answers at {self._url} ({error}). Start `endcap serve`."
            ) from None
        self._connection.close()
        raise ConfigError(
            f"{self._url} answered {path} with {answer.status}: {text[:300].decode(errors='replace')}"
        )

"""Calls to Shopify's GraphQL Admin API, within its limit on query cost."""

from collections.abc import Iterator, Mapping
from time import monotonic
from typing import Any

from endcap.errors import SyncError
from endcap.platforms.sync.http import Answer, StoreHttp, TransientError

API_VERSION = "2026-10"

Node = dict[str, Any]

_PATH = f"/admin/api/{API_VERSION}/graphql.json"
_RENEWAL_MARGIN = 300  # seconds before a token expires
_REFUSALS = {
    401: "It refuses the credentials. Check them, and that the app is still installed",
    402: "The store is frozen until its bill is paid",
    403: "It forbids the app to read the store",
    404: "There is no store at this address",
    423: "The store is locked",
}


class GraphQL:
    """Signs in with a lasting access token, or else gets one for a day with the app's client id and secret."""

    def __init__(self, http: StoreHttp, credentials: Mapping[str, str]) -> None:
        self.http, self._credentials = http, credentials
        self._token, self._is_renewable = credentials.get("token", ""), "token" not in credentials
        self._renew_at = 0.0
        self._costs: dict[str, float] = {}  # that each query last asked for
        self._available, self._restore_rate, self._counted_at = 0.0, 1.0, 0.0
        self.answering_version = API_VERSION  # another, once Shopify has retired this one

    def query(self, text: str, **variables: object) -> Node:
        return self.http.retried(lambda: self.attempt(text, variables))

    def nodes(self, text: str, *path: str, **variables: object) -> Iterator[Node]:
        """Page through the connection at `path`. The query takes `$after`, and selects `nodes` and `pageInfo`."""
        after = None
        while True:
            page = self.query(text, after=after, **variables)
            for name in path:
                if (page := page[name]) is None:  # deleted meanwhile
                    return
            yield from page["nodes"]
            if not page["pageInfo"]["hasNextPage"]:
                return
            after = page["pageInfo"]["endCursor"]

    def attempt(self, text: str, variables: Mapping[str, object]) -> Node:
        if wait := self._seconds_until_affordable(text):
            self.http.pause(wait)
        is_new_token = self._is_renewable and monotonic() >= self._renew_at
        if is_new_token:
            self._renew_token()
        headers = {"X-Shopify-Access-Token": self._token}
        answer = self.http.call("POST", _PATH, json={"query": text, "variables": variables}, headers=headers)
        if answer.status == 401 and self._is_renewable and not is_new_token:
            self._renew_at = 0.0
            raise TransientError("its token has expired", 0)
        self._refuse_unless_json(answer, _REFUSALS.get(answer.status))
        self.answering_version = answer.headers.get("X-Shopify-API-Version", API_VERSION)
        if cost := answer.body.get("extensions", {}).get("cost"):
            self._costs[text], bucket = cost["requestedQueryCost"], cost["throttleStatus"]
            self._available, self._restore_rate = bucket["currentlyAvailable"], bucket["restoreRate"]
            self._counted_at = monotonic()
        if errors := answer.body.get("errors"):
            codes = {each.get("extensions", {}).get("code") for each in errors}
            if "THROTTLED" in codes:
                raise TransientError("it limits how fast it is read", 0 if cost else None)
            if "INTERNAL_SERVER_ERROR" in codes:
                raise TransientError("it reports a fault of its own")
            raise SyncError(f"Shopify refuses a query: {self.http.quoted(errors[0]['message'])}.")
        return answer.body["data"]

    def _seconds_until_affordable(self, text: str) -> float:
        """A query runs only while the bucket holds all that it might cost."""
        lacking = self._costs.get(text, 0) - self._available
        return max(lacking / self._restore_rate - (monotonic() - self._counted_at), 0)

    def _renew_token(self) -> None:
        form = {name: self._credentials[name] for name in ("client_id", "client_secret")}
        answer = self.http.call(
            "POST", "/admin/oauth/access_token", data=form | {"grant_type": "client_credentials"}
        )
        refusal = (
            "It refuses the client ID and secret. Check them, and that the app is installed on this store"
        )
        self._refuse_unless_json(
            answer, refusal if answer.status in (400, 401) else _REFUSALS.get(answer.status)
        )
        self._token = answer.body["access_token"]
        self._renew_at = monotonic() + answer.body["expires_in"] - _RENEWAL_MARGIN
        self.http.secrets.append(self._token)

    def _refuse_unless_json(self, answer: Answer, refusal: str | None) -> None:
        if answer.status != 200:
            raise SyncError(f"{self.http.address} answers {answer.status}. {refusal or 'Check the address'}.")
        if not isinstance(answer.body, dict):
            raise TransientError("its answer is not JSON")


def number_of(node: Mapping[str, Any] | None) -> int | None:
    """Return the number in an object's global id, which is what webhooks and exports call it."""
    return int(node["id"].rpartition("/")[2]) if node else None

"""Calls to WooCommerce's REST API, and paging that misses nothing while the store changes."""

from collections.abc import Iterator, Mapping
from typing import Any

from endcap.errors import SyncError
from endcap.platforms.sync.api import Page, Place
from endcap.platforms.sync.http import Answer, StoreHttp, TransientError

PAGE_SIZE = 100  # the most that it allows

_PATH = "/wp-json/wc/v3/"
_MOST_STEPS_BACK = 200
_HINTS = {
    401: "Check the consumer key and secret, and the key's permissions. If they are right, the web server may be "
    "dropping the Authorization header.",
    403: "Check that the key's user may manage the shop, and that no firewall blocks /wp-json/.",
    404: "Check the address, that WooCommerce is active, and that permalinks are not set to Plain.",
}


class MissingError(SyncError):
    """The store has no such route, product or order."""


class RestClient:
    def __init__(self, http: StoreHttp, credentials: Mapping[str, str]) -> None:
        self._http, self._auth = http, (credentials["consumer_key"], credentials["consumer_secret"])

    def get(self, route: str, **parameters: Any) -> Answer:
        """Return one page of a collection."""

        def attempt() -> Answer:
            answer = self._call("GET", route, params=parameters)
            if not isinstance(answer.body, list):
                raise TransientError("its answer is not JSON, as when a plugin prints a warning")
            return answer

        return self._http.retried(attempt)

    def send(self, method: str, route: str, body: Mapping[str, Any]) -> None:
        """It is sent once, since a second try might make a second one."""
        self._http.retried(lambda: self._call(method, route, json=body), attempts=1)

    def every(self, route: str, **parameters: Any) -> list[dict[str, Any]]:
        return [each for page in self.pages(route, {}, **parameters) for each in page.records]

    def pages(self, route: str, place: Place, **parameters: Any) -> Iterator[Page]:
        """List a collection by rising id.

        It is paged by offset, so a deletion moves later records to pages that have been read. Each page therefore
        begins with a record of the one before, and where it does not, the offset steps back.
        """
        offset, last_id = place.get("offset", 0), place.get("last_id", 0)
        steps_back, earlier = 0, None
        while True:
            answer = self.get(
                route, orderby="id", order="asc", per_page=PAGE_SIZE, offset=offset, **parameters
            )
            ids, total = [each["id"] for each in answer.body], total_of(answer)
            is_stuck = earlier is not None and len(ids) == PAGE_SIZE and (ids, total) == earlier
            if (
                ids != sorted(ids)
                or is_stuck
                or steps_back > _MOST_STEPS_BACK
                or (total and not ids and not offset)
            ):
                raise SyncError(
                    f"{self._http.address} does not page its {route} properly. A cache or plugin may interfere."
                )
            earlier = ids, total
            if offset and (not ids or ids[0] > last_id):
                offset, steps_back = max(offset - PAGE_SIZE // 2, 0), steps_back + 1
                continue
            new = [each for each in answer.body if each["id"] > last_id]
            is_last = offset + len(ids) >= total
            if new:
                last_id, steps_back = ids[-1], 0
            elif not is_last:
                steps_back += 1
            offset += max(len(ids) - 1, 1)
            yield Page(new, {"offset": offset, "last_id": last_id})
            if is_last:
                return

    def _call(self, method: str, route: str, **request: Any) -> Answer:
        answer = self._http.call(method, _PATH + route, auth=self._auth, **request)
        if answer.status >= 400:
            said = (
                f": {self._http.quoted(answer.body.get('message'))}" if isinstance(answer.body, dict) else ""
            )
            message = f"{self._http.address} answers {answer.status}{said}. {_HINTS.get(answer.status, '')}"
            raise (MissingError if answer.status == 404 else SyncError)(message.strip())
        return answer


def total_of(answer: Answer) -> int:
    if not (total := answer.headers.get("X-WP-Total", "")).isdecimal():
        raise SyncError("The store's answers lack the header X-WP-Total. Check that no proxy removes it.")
    return int(total)

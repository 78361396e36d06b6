"""What every call passes through: one shape of error, a count and a log line."""

import logging
from collections.abc import Iterable
from time import perf_counter

from starlette.requests import ClientDisconnect
from starlette.routing import BaseRoute
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from endcap.service.access import METRICS_PATH, TRUSTED, BusyRoute
from endcap.service.errors import Refusal, refusal_for, response_for
from endcap.service.logs import log, logger
from endcap.service.metrics import Metrics

_API_PREFIXES = ("/v1/", METRICS_PATH)
_PRIVATE = [(b"cache-control", b"no-store"), (b"x-content-type-options", b"nosniff")]
_METHODS = frozenset(("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"))


class ReportingMiddleware:
    """Turns an exception into an error's answer, keeps the API's answers out of caches, and records the call."""

    def __init__(self, app: ASGIApp, metrics: Metrics, routes: Iterable[BaseRoute]) -> None:
        self._app, self._metrics = app, metrics
        # These need none of the layers below, which would cost a twentieth of a list.
        self._direct = {each.path: each for each in routes if isinstance(each, BusyRoute) and each.has_body}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        started_at, status = perf_counter(), 0

        async def send_noting_status(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                if scope["path"].startswith(_API_PREFIXES):
                    message["headers"] = [*message.get("headers", ()), *_PRIVATE]
            await send(message)

        try:
            if scope["method"] == "POST" and (route := self._direct.get(scope["path"])):
                scope["route"] = route
                await route.app(scope, receive, send_noting_status)
            else:
                await self._app(scope, receive, send_noting_status)
        except ClientDisconnect:
            return
        except Exception as error:
            if (refusal := refusal_for(error, for_browser=scope.get(TRUSTED) is False)) is None:
                log(logging.ERROR, "fault", error)
                refusal = Refusal(500, "endcap has failed. The server's log says where.")
            if status:  # the answer has begun
                raise
            await response_for(refusal)(scope, receive, send_noting_status)
        self._record(scope, status, perf_counter() - started_at)

    def _record(self, scope: Scope, status: int, seconds: float) -> None:
        """Count and log a call under its route's pattern, since its path may hold a customer's id."""
        route = scope.get("route")
        pattern = getattr(route, "path", "other")
        method = scope["method"] if scope["method"] in _METHODS else "other"
        self._metrics.answered(method, pattern, status, seconds)
        is_routine = status == 429 or (status < 400 and (method == "GET" or isinstance(route, BusyRoute)))
        level = logging.DEBUG if is_routine else logging.WARNING if status >= 500 else logging.INFO
        if logger.isEnabledFor(level):
            log(level, "request", method=method, route=pattern, status=status, ms=round(seconds * 1000, 2))

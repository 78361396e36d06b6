"""The routers that say which key a call needs, and what a route may ask about its caller."""

from collections.abc import Callable, Coroutine
from math import ceil
from typing import Annotated, Any, get_type_hints

import orjson
from fastapi import APIRouter, Depends, Request, Response, Security
from fastapi.routing import APIRoute
from fastapi.security import HTTPBearer
from starlette.types import Receive, Scope, Send

from endcap.people.people import is_guessable
from endcap.people.sources import Browser
from endcap.service.errors import Refusal, documented, json_response
from endcap.service.limits import MAX_BODY_BYTES, MAX_PUBLIC_BODY_BYTES
from endcap.service.worker import Service
from endcap.shop.shop import Shop
from endcap.throttling import network_of

Handler = Callable[[Request], Coroutine[Any, Any, Response]]

METRICS_PATH = "/metrics"
TRUSTED = "endcap.trusted"  # in the scope, once a key has been accepted: true for the secret one

# These describe the keys in the OpenAPI document. The route classes check them, before the body is read.
_SECRET = HTTPBearer(scheme_name="secret", description="For the shop's server alone.", auto_error=False)
_EITHER = HTTPBearer(scheme_name="either", description="The public key, or the secret one.", auto_error=False)
_REFUSALS = documented(401, 403, 413, 422, 429, 503)


def api_router(tag: str, prefix: str = "", **options: Any) -> APIRouter:
    """Return a router whose operations are named after their functions. `options` are `APIRouter`'s."""
    return APIRouter(
        prefix=prefix, tags=[tag], generate_unique_id_function=lambda route: route.name, **options
    )


def secret_router(tag: str, prefix: str = "/v1") -> APIRouter:
    """Return a router whose routes need the secret key."""
    return api_router(
        tag, prefix, dependencies=[Security(_SECRET)], responses=_REFUSALS, route_class=SecretRoute
    )


def public_router(tag: str, *, busy: bool = False) -> APIRouter:
    """Return a router for either key. Its routes take `Trusted`, and hold back what a browser may not know.

    Args:
        tag: The heading of its routes in the OpenAPI document.
        busy: Its routes are called for every page view, and keep to the terms of `BusyRoute`.
    """
    route_class = BusyRoute if busy else PublicRoute
    return api_router(
        tag, "/v1", dependencies=[Security(_EITHER)], responses=_REFUSALS, route_class=route_class
    )


class PublicRoute(APIRoute):
    """Needs one of the two keys, and a body within that key's limit."""

    needs_secret = False

    def get_route_handler(self) -> Handler:
        handler = super().get_route_handler()

        async def keyed(request: Request) -> Response:
            return await handler(_JsonRequest(request, await self.admit(request)))

        return keyed

    async def admit(self, request: Request) -> bytes:
        """Check the caller's key and rate, and only then read the body."""
        service: Service = request.app.state.service
        trusted = request.scope[TRUSTED] = _has_secret_key(request, service)
        if trusted:
            if request.headers.get("origin") in service.settings.cors_origins:
                raise Refusal(
                    403,
                    "This is the secret key, and a web page has shown it to its visitors. Replace it with "
                    "`endcap keys rotate DIR secret`, and give the page the public key.",
                )
            return await read_body(request, MAX_BODY_BYTES)
        if wait := service.public_calls.wait(network_of(address_of(request))):
            rate = service.settings.public_rate
            message = f"The public key may make {rate:g} calls a second from one address. Slow down."
            raise Refusal(429, message, {"Retry-After": str(ceil(wait))})
        if self.needs_secret:
            raise Refusal(
                403,
                "This call needs the secret key. The public key only asks for lists, and sends events and controls.",
            )
        return await read_body(request, MAX_PUBLIC_BODY_BYTES)


class SecretRoute(PublicRoute):
    """Needs the secret key."""

    needs_secret = True


class BusyRoute(PublicRoute):
    """Skips FastAPI's dependency solver and its check of the response, which would cost a tenth of a list.

    An endpoint with a `body` is a coroutine that returns plain data. Beside the body, it may take only
    `service`, `trusted` and `browser`.
    """

    def __init__(self, path: str, endpoint: Callable[..., Any], **options: Any) -> None:
        super().__init__(path, endpoint, **options)
        parameters = get_type_hints(endpoint)
        self.has_body = "body" in parameters
        if self.has_body:
            self._model, self._takes_browser = parameters["body"], "browser" in parameters
            self.app = self._answer

    async def _answer(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        body = self._model.model_validate_json(await self.admit(request) or b"{}")
        arguments = {"service": request.app.state.service, "trusted": scope[TRUSTED]}
        if self._takes_browser:
            arguments["browser"] = await _browser(request)
        await json_response(await self.endpoint(body, **arguments))(scope, receive, send)


class _JsonRequest(Request):
    """A body is JSON whatever its header says, as `curl -d` sends it, and strictly so: NaN is refused."""

    def __init__(self, request: Request, content: bytes) -> None:
        headers = [(b"content-type", b"application/json"), *request.scope["headers"]]
        super().__init__({**request.scope, "headers": headers}, request.receive)
        self._content = content

    async def body(self) -> bytes:
        return self._content

    async def json(self) -> Any:
        try:
            return orjson.loads(self._content)
        except orjson.JSONDecodeError as error:
            raise Refusal(422, f"body: Invalid JSON: {error}.") from None


async def read_body(request: Request, limit: int) -> bytes:
    """Read up to `limit` bytes. Starlette's own limit would answer in plain text, and not as our errors do."""
    content = bytearray()
    async for chunk in request.stream():
        content += chunk
        if len(content) > limit:
            raise Refusal(413, f"A body may hold at most {limit:,} bytes. Send it in parts.")
    return bytes(content)


def address_of(request: Request) -> str:
    """Return the caller's address, or the one that a trusted proxy has forwarded."""
    return client[0] if (client := request.scope.get("client")) else ""


def _has_secret_key(request: Request, service: Service) -> bool:
    """Return True for the secret key and False for the public one. Refuse anything else."""
    scheme, _, key = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        offered = key.encode("latin-1").strip()  # the header's own bytes
        if service.keys.matches("public", offered):
            return False
        if service.keys.matches("secret", offered):
            return True
        message = "This is neither the public nor the secret key. `endcap keys show DIR` prints them."
    else:
        message = "Send a key as `Authorization: Bearer KEY`. `endcap keys show DIR` prints this shop's."
    raise Refusal(401, message, {"WWW-Authenticate": "Bearer"})


# All are coroutines, or FastAPI would run each on a thread.
async def _service(request: Request) -> Service:
    return request.app.state.service


async def _shop(request: Request) -> Shop:
    return request.app.state.service.shop


async def _trusted(request: Request) -> bool:
    return request.scope[TRUSTED]


async def _browser(request: Request) -> Browser:
    return Browser(address_of(request), request.headers.get("user-agent", ""))


TheService = Annotated[Service, Depends(_service)]
TheShop = Annotated[Shop, Depends(_shop)]
Trusted = Annotated[bool, Depends(_trusted)]
TheBrowser = Annotated[Browser, Depends(_browser)]


def check_customer(service: Service, user_id: str | None, token: str | None) -> None:
    """Refuse a browser that names a customer without the shop's signature."""
    if user_id is not None and not (token and service.keys.is_signed(user_id, token)):
        raise Refusal(
            403,
            "With the public key, a `user_id` needs the `user_token` that the shop's server signed for it, "
            "and which has not expired. It is EXPIRES.SIGNATURE, in seconds, made with the signing key; "
            "compare yours with `endcap keys sign DIR USER_ID`.",
        )


def browsers_visitor(user_id: str | None, visitor_id: str | None) -> str | None:
    """Drop a guessable visitor id beside a customer's, who would otherwise be given somebody else's visit."""
    return None if user_id is not None and is_guessable(visitor_id) else visitor_id

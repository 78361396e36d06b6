"""What a route asks about its caller, and the routers that say which key a call needs."""

from typing import Annotated

from fastapi import APIRouter, Depends, Request, Security
from fastapi.security import HTTPBearer

from endcap.people.shoppers import is_guessable
from endcap.service.errors import Refusal, documented
from endcap.service.worker import Service
from endcap.shop.shop import Shop

METRICS_PATH = "/metrics"
KEYED_PREFIXES = ("/v1/", METRICS_PATH)
WEBHOOK_PREFIX = "/v1/webhooks/"
TRUSTED = "endcap.trusted"  # in the scope, once the gateway has seen a key: true for the secret one

_SECRET = HTTPBearer(scheme_name="secret", description="For the shop's server alone.", auto_error=False)
_EITHER = HTTPBearer(scheme_name="either", description="The public key, or the secret one.", auto_error=False)


# All are coroutines, or FastAPI would run each on a thread.
async def _service(request: Request) -> Service:
    return request.app.state.service


async def _shop(request: Request) -> Shop:
    return request.app.state.service.shop


async def _trusted(request: Request) -> bool:
    return request.scope[TRUSTED]


async def _needs_secret(request: Request) -> None:
    if not request.scope.get(TRUSTED):
        raise Refusal(
            403, "This call needs the secret key. The public key only asks for lists and sends events."
        )


TheService = Annotated[Service, Depends(_service)]
TheShop = Annotated[Shop, Depends(_shop)]
Trusted = Annotated[bool, Depends(_trusted)]


def secret_router(tag: str, prefix: str = "/v1") -> APIRouter:
    needs = [Security(_SECRET), Depends(_needs_secret)]
    responses = documented(401, 403, 413, 422, 429, 503)
    return APIRouter(prefix=prefix, tags=[tag], dependencies=needs, responses=responses)


def public_router(tag: str) -> APIRouter:
    """Its routes must take `Trusted`, and hold back from a browser what it may not know."""
    responses = documented(401, 403, 413, 422, 429, 503)
    return APIRouter(prefix="/v1", tags=[tag], dependencies=[Security(_EITHER)], responses=responses)


def check_customer(service: Service, user_id: str | None, token: str | None) -> None:
    """A browser names a customer only with the shop's signature."""
    if user_id is not None and not (token and service.keys.is_signed(user_id, token)):
        raise Refusal(
            403,
            "With the public key, a `user_id` needs the `user_token` that the shop's server signed for it, "
            "and which has not expired. It is EXPIRES.SIGNATURE, in seconds, made with the signing key; "
            "compare yours with `endcap keys sign DIR USER_ID`.",
        )


def browsers_visitor(user_id: str | None, visitor_id: str | None) -> str | None:
    """A customer who could name a guessable visitor would be given that stranger's visit."""
    return None if user_id is not None and is_guessable(visitor_id) else visitor_id

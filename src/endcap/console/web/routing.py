"""What every console request passes through: sign-in, CSRF, a size limit, headers, and errors as pages."""

import logging
from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.routing import APIRoute
from starlette.requests import ClientDisconnect

from endcap.console.web.calls import Call, address
from endcap.console.web.remedies import for_owner
from endcap.console.web.sessions import ROOT, SIGN_IN, same
from endcap.errors import EndcapError
from endcap.service.errors import Refusal, refusal_for
from endcap.service.logs import log

UPLOAD = f"{ROOT}/start/upload"
MAX_UPLOAD_BYTES = 2 * 2**30

Handler = Callable[[Request], Coroutine[Any, Any, Response]]

_MAX_FORM_BYTES = 2**20
_MAX_FIELDS = 10_100  # a rule may list 10,000 products
_NEED_NO_MODEL = (f"{ROOT}/start", f"{ROOT}/connect", f"{ROOT}/sign-")
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' https:; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def page_router(page: str = "") -> APIRouter:
    return APIRouter(prefix=address(page), route_class=_Gated, include_in_schema=False)


class _Gated(APIRoute):
    def get_route_handler(self) -> Handler:
        handler = super().get_route_handler()

        async def gated(request: Request) -> Response:
            request.state.call = call = Call(request)
            try:
                response = await _admit(call) or await handler(request)
            except ClientDisconnect:
                raise
            except Exception as error:
                response = _apology(call, error)
            finally:
                await request.close()
            response.headers.update(_HEADERS)
            return response

        return gated


async def _admit(call: Call) -> Response | None:
    """Where to go instead, if anywhere. A body is read only once its sender is known."""
    request, path = call.request, call.request.scope["path"]
    if call.session is None and path != SIGN_IN:
        is_page = request.method == "GET" and not call.is_partial
        onward = f"{path}?{request.url.query}".rstrip("?") if is_page else call.referring_page
        return call.go(address("sign-in", next=onward != ROOT and onward))
    if request.method == "POST":
        await _read_form(call)
    if not call.service.is_ready and not path.startswith(_NEED_NO_MODEL):
        return call.go(address("start"))
    return None


async def _read_form(call: Call) -> None:
    request, path = call.request, call.request.scope["path"]
    if request.headers.get("sec-fetch-site", "same-origin") != "same-origin":
        raise Refusal(403, "This form was sent from another site, so nothing was changed.")
    limit = MAX_UPLOAD_BYTES if path == UPLOAD else _MAX_FORM_BYTES
    length = request.headers.get("content-length", "")
    if not length.isdecimal() or int(length) > limit or "transfer-encoding" in request.headers:
        raise Refusal(413, f"This form may hold at most {limit // 2**20:,} MB, and must state its length.")
    call.fields = await request.form(max_files=50, max_fields=_MAX_FIELDS)
    token = request.headers.get("x-csrf-token") or call.text("csrf")
    if call.session and path != SIGN_IN and not same(token, call.session.csrf):
        raise Refusal(403, "This page is from an earlier sign-in, so nothing was changed. Reload it.")


def _apology(call: Call, error: Exception) -> Response:
    if (refusal := refusal_for(error)) is None:
        log(logging.ERROR, "fault", error)
        refusal = Refusal(500, "endcap has failed. The server's log says where.")
    status, text = refusal.status_code, for_owner(error) if isinstance(error, EndcapError) else refusal.detail
    if call.is_partial:
        response = call.render("parts/notice.html", status, notice={"text": text, "failed": True})
        response.headers.update({"HX-Retarget": "#notices", "HX-Reswap": "innerHTML"})
        return response
    if call.request.method == "POST" and status in (404, 409, 422):
        return call.back(text, failed=True)
    return call.render("error.html", status, message=text, status=status)

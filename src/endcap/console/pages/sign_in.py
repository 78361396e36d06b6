"""Signing in with the secret key, and out again."""

from math import ceil
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from fastapi import Response

from endcap.console.web.calls import TheCall
from endcap.console.web.routing import page_router
from endcap.console.web.sessions import ROOT, SESSION, SIGN_IN, Session, admits, is_ticket
from endcap.service.access import address_of
from endcap.throttling import network_of

router = page_router()


@router.get("/sign-in")
def form(call: TheCall) -> Response:
    return call.render("sign_in.html", problem=None)


@router.post("/sign-in")
async def sign_in(call: TheCall) -> Response:
    request = call.request
    if wait := request.app.state.sign_ins.wait(network_of(address_of(request))):
        return call.render(
            "sign_in.html", 429, problem=f"Too many tries. Wait {ceil(wait)} s, and try again."
        )
    if not admits(call.service.keys, key := call.text("key")):
        problem = "That is not this shop's secret key."
        if call.service.keys.matches("public", key.encode(errors="replace")):
            problem = "That is the public key. The console needs the secret one."
        elif is_ticket(call.service.keys, key):
            if call.session:
                return call.go(ROOT)
            problem = "That link has been used, or is over an hour old. Sign in with the secret key."
        return call.render("sign_in.html", 401, problem=problem)
    onward = call.text("next")
    response = call.go(onward if onward.startswith(f"{ROOT}/") else ROOT)
    SESSION.write(request, response, tuple(Session.new(call.text("name")[:60], _zone(call.text("zone")))))
    return response


@router.post("/sign-out")
def sign_out(call: TheCall) -> Response:
    response = call.go(SIGN_IN)
    SESSION.clear(call.request, response)
    return response


def _zone(name: str) -> str:
    try:
        return ZoneInfo(name).key
    except (ZoneInfoNotFoundError, ValueError, OSError):
        return "UTC"

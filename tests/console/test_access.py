import re
import shutil
import time

import pytest
from fastapi.testclient import TestClient

from endcap.console.app import _PAGES, make_served_app
from endcap.console.web import sessions

ROUTES = [(method, route.path) for page in _PAGES for route in page.router.routes for method in route.methods]
GUARDED = [(method, path) for method, path in ROUTES if path != sessions.SIGN_IN]
BLOCK = {"name": "no tea", "action": "block", "where": "kind = 'tea'", "enabled": "on"}


@pytest.fixture(scope="module")
def served(plain_shop, tmp_path_factory):
    app = make_served_app(shutil.copytree(plain_shop, tmp_path_factory.mktemp("access") / "shop"))
    with TestClient(app):
        yield app


@pytest.fixture
def http(served):
    return TestClient(served, follow_redirects=False)


@pytest.fixture
def service(served):
    return served.state.service


def sign_in(http, **fields):
    return http.post(sessions.SIGN_IN, data={"key": http.app.state.service.keys.current("secret"), **fields})


def token(http):
    return re.search(r'name="csrf" value="([^"]+)"', http.get("/console/rules").text)[1]


@pytest.mark.slow
def test_every_route_needs_a_sign_in(http, service):
    assert len(GUARDED) > 30
    for method, path in GUARDED:
        answer = http.request(
            method, path, headers={"Authorization": f"Bearer {service.keys.current('public')}"}
        )
        assert answer.headers["location"].startswith(sessions.SIGN_IN), path
        assert "default-src 'none'; script-src 'self';" in answer.headers["content-security-policy"]


def test_every_post_needs_this_sessions_token_and_origin(http, service):
    sign_in(http)
    earlier = token(http)
    sign_in(http)
    for path in [path for method, path in GUARDED if method == "POST"]:
        assert http.post(path, data=BLOCK).status_code == 403, path
        assert http.post(path, data=BLOCK | {"csrf": earlier}).status_code == 403, path
    fields = BLOCK | {"csrf": token(http)}
    assert (
        http.post("/console/rules/edit", data=fields, headers={"Sec-Fetch-Site": "same-site"}).status_code
        == 403
    )
    assert not service.shop.rules.list()
    assert http.post("/console/rules/edit", data=fields).status_code == 303
    assert [each.name for each in service.shop.rules.list()] == ["no tea"]


def test_the_cookie_is_closed_to_scripts_and_does_not_hold_the_key(http, served, service):
    cookie = sign_in(http).headers["set-cookie"]
    assert "HttpOnly" in cookie and "SameSite=lax" in cookie and "Path=/console" in cookie
    assert service.keys.current("secret") not in cookie
    over_tls = TestClient(served, base_url="https://testserver", follow_redirects=False)
    assert "Secure" in sign_in(over_tls).headers["set-cookie"]
    assert http.get("/v1/rules").status_code == 401


@pytest.mark.parametrize("name", ["public", "signing"])
def test_only_the_secret_key_signs_in(http, service, name):
    answer = sign_in(http, key=service.keys.current(name))
    assert answer.status_code == 401 and not http.cookies


@pytest.mark.parametrize("ending", ["rotation", "expiry", "alteration", "sign-out"])
def test_a_session_ends(http, service, monkeypatch, ending):
    sign_in(http)
    assert http.get("/console/rules").status_code == 200
    if ending == "rotation":
        service.keys.rotate("secret")
    elif ending == "expiry":
        sealed = http.cookies["endcap_session"]
        monkeypatch.setattr(time, "time", lambda now=time.time: now() + sessions.SESSION_SECONDS + 1)
        http.headers["Cookie"] = f"endcap_session={sealed}"
    elif ending == "alteration":
        http.headers["Cookie"] = f"endcap_session=A{http.cookies['endcap_session'][1:]}"
    else:
        copied = http.cookies["endcap_session"]
        http.post("/console/sign-out", data={"csrf": token(http)})
        http.headers["Cookie"] = f"endcap_session={copied}"
    assert http.get("/console/rules").status_code == 303


def test_a_one_time_link_signs_in_once(served, service):
    first, second = (TestClient(served, follow_redirects=False) for _ in range(2))
    ticket = sessions.ticket_path(service.keys, once=True).partition("#")[2]

    assert [sign_in(http, key=ticket).status_code for http in (first, first, second)] == [303, 303, 401]
    assert first.get("/console/rules").status_code == 200
    assert "has been used" in sign_in(second, key=ticket).text


def test_a_session_is_no_ticket(http):
    sign_in(http)
    assert sign_in(http, key=http.cookies["endcap_session"]).status_code == 401


def test_signing_in_leads_only_into_the_console(http):
    for onward in ("//shop.example/", "https://shop.example/console/", "/docs"):
        assert sign_in(http, next=onward, zone="../nowhere").headers["location"] == "/console"
    assert sign_in(http, next="/console/rules").headers["location"] == "/console/rules"


def test_guessing_is_slowed(served):
    http = TestClient(served, client=("127.0.0.2", 1))
    assert [sign_in(http, key="guess").status_code for _ in range(60)][-3:].count(429) >= 2


def test_a_huge_form_is_refused(http):
    sign_in(http)
    assert (
        http.post("/console/rules/edit", data={"csrf": token(http), "where": "x" * 2**21}).status_code == 413
    )


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("nothing", 404),
        ("rules/edit?name=nothing", 404),
        ("experiments/view?name=nothing", 404),
        ("preview?placement=nothing", 422),
        ("preview/why?product=nothing", 422),
        ("preview?user=%00nobody&item=nothing&cart=nothing&placement=cart", 200),
        ("figures?days=-1", 200),
        ("models?version=nothing", 200),
    ],
)
def test_a_wrong_address_gets_a_page(http, path, status):
    sign_in(http)
    answer = http.get(f"/console/{path}")
    assert (answer.status_code, answer.headers["content-type"]) == (status, "text/html; charset=utf-8")

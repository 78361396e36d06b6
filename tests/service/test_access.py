import hashlib
import hmac
import logging
import re
import stat
import time

import pytest

from endcap import throttling
from endcap.cli import main
from endcap.errors import ConfigError
from endcap.service import limits
from endcap.service.keys import Keys
from endcap.service.logs import JsonLines
from endcap.service.settings import ServiceSettings
from endcap.store.folder import Folder

OPEN = {"GET /healthz", "GET /readyz"}
PUBLIC = {
    "POST /v1/recommend",
    "POST /v1/pages",
    "GET /v1/items/{item_id}/similar",
    "POST /v1/products",
    "POST /v1/events",
    "POST /v1/controls",
    "GET /v1/onboarding",
    "POST /v1/onboarding",
}


@pytest.mark.slow
def test_every_call_is_closed_unless_it_is_meant_to_be_open(api):
    paths = api.http.get("/openapi.json").json()["paths"]
    keyless, public = set(), set()
    for path, method in [(each, name.upper()) for each in paths for name in paths[each]]:
        filled = re.sub(r"\{\w+\}", "x", path)
        if api.http.request(method, filled).status_code != 401:
            keyless.add(f"{method} {path}")
        if api.call(method, filled, public=True).status_code not in (401, 403):
            public.add(f"{method} {path}")

    assert keyless == OPEN
    assert public == OPEN | PUBLIC


@pytest.mark.parametrize(
    "header", ["Bearer", "Bearer wrong", "Basic {secret}", "Bearer {signing}", "Bearer sésame"]
)
def test_a_wrong_key_is_refused(api, header):
    header = header.format(secret=api.key("secret"), signing=api.key("signing")).encode()

    assert api.http.post("/v1/recommend", headers={"Authorization": header}).status_code == 401


def test_a_browser_names_a_customer_only_with_their_token(api):
    def signed(expires):
        message = f"{expires}.C0010".encode()
        return f"{expires}.{hmac.new(api.key('signing').encode(), message, hashlib.sha256).hexdigest()}"

    now = int(time.time())
    for token in (api.token("C0010"), signed(now + 60)):
        assert api.ids(public=True, user_id="C0010", user_token=token) == api.ids(user_id="C0010")
    for token in (None, "", "x", "².x", api.token("C0011"), signed(now - 1), f"9{signed(now - 1)}"):
        for path in ("/v1/recommend", "/v1/pages", "/v1/onboarding"):
            assert (
                api.call("POST", path, {"user_id": "C0010", "user_token": token}, public=True).status_code
                == 403
            )


def test_a_browser_sends_only_browsing_and_only_for_itself(api, visitor):
    view = {"item_id": api.ids()[0], "event": "view", "visitor_id": visitor}
    allowed = [view, view | {"user_id": "C0012"}]
    refused = [
        *(view | {"event": kind} for kind in ("purchase", "return", "rating", "cancel", None)),
        view | {"user_id": "C0013"},
    ]

    receipt = api.send(*allowed, *refused, public=True, user_token=api.token("C0012"))

    assert [each["index"] for each in receipt["rejected"]] == list(
        range(len(allowed), len(allowed + refused))
    )


def test_a_browser_cannot_take_an_orders_event_id(api, visitor):
    event = {"event_id": "order-77", "item_id": api.ids()[0]}
    view = event | {"event": "view", "visitor_id": visitor}

    assert [api.send(view, public=True)["duplicates"] for _ in range(2)] == [0, 1]
    assert api.send(event | {"user_id": "C0014"})["accepted"] == 1


def test_a_guessed_id_reads_nobodys_history(api, engine):
    guest, product = engine.data.visitors[0], api.ids(n=50)[-1]
    address = "a.guessable.guest@mail.example"
    api.send(*({"visitor_id": name, "item_id": product, "event": "purchase"} for name in ("17", address)))
    stranger = api.list(public=True)["items"]

    for guessed in (guest, "17", address):
        assert api.list(visitor_id=guessed)["items"] != api.list()["items"]
    for guessed in (guest, guest.ljust(20), "17", "17.0".ljust(20), "C0001", address):
        assert api.list(public=True, visitor_id=guessed)["items"] == stranger
        assert api.ids(public=True, visitor_id=guessed, placement="buy_again") == []


def test_a_customer_cannot_claim_a_guessed_visitor(api):
    viewed, other = api.ids(n=60)[-2:]
    api.send({"visitor_id": "18", "item_id": viewed, "event": "view"})
    me = {"user_id": "nosy", "visitor_id": "18".ljust(20)}

    api.send(me | {"item_id": other, "event": "view"}, public=True, user_token=api.token("nosy"))

    assert viewed in api.ids(public=True, **me, user_token=api.token("nosy"), placement="discover", n=200)


def test_a_browser_learns_nothing_of_the_customer_who_signed_out(api, visitor):
    api.send({"visitor_id": visitor, "user_id": "C0015", "item_id": api.ids()[0], "event": "purchase"})

    assert api.ids(user_id="C0015", placement="buy_again")
    assert api.ids(public=True, visitor_id=visitor, placement="buy_again") == []
    assert (
        "you bought" not in api.call("POST", "/v1/pages", {"visitor_id": visitor}, public=True).text.lower()
    )


@pytest.mark.parametrize(
    "condition", ["cost > 1", "margin > 0.2", "stock < 5", "price > anchor.cost", "user.orders > 1"]
)
def test_a_browser_cannot_filter_on_what_is_private(api, condition):
    assert api.call("POST", "/v1/recommend", {"filter": condition}).is_success
    for path in ("/v1/recommend", "/v1/pages"):
        assert api.call("POST", path, {"filter": condition}, public=True).status_code == 422
    assert (
        api.call("GET", "/v1/items/x/similar", params={"filter": condition}, public=True).status_code == 422
    )


@pytest.mark.parametrize("field", ["trusted", "attributes", "events", "now", "explore", "shop_filters"])
def test_a_browser_cannot_set_the_engines_own_fields(api, field):
    assert api.call("POST", "/v1/recommend", {field: True}, public=True).status_code == 422


@pytest.mark.slow
def test_a_browser_cannot_read_an_unpublished_products_title(folder, in_process, visitor):
    with in_process(folder) as api:
        hidden = api.ids()[0]
        api.ok("PATCH", "/v1/items", {"items": [{"item_id": hidden, "title": "Embargoed"}]})
        api.send({"visitor_id": visitor, "item_id": hidden, "event": "view"}, public=True)
        calls = [("recommend", {"item_id": hidden}), ("recommend", {"cart": [hidden]})]
        calls += [(path, {"visitor_id": visitor}) for path in ("recommend", "pages")]

        for path, body in calls:
            assert "Embargoed" in api.call("POST", f"/v1/{path}", body, public=True).text

        api.ok("PATCH", "/v1/items", {"items": [{"item_id": hidden, "available": False}]})

        for path, body in calls:
            assert "Embargoed" not in api.call("POST", f"/v1/{path}", body).text
            assert "Embargoed" not in api.call("POST", f"/v1/{path}", body, public=True).text


def test_a_browser_cannot_probe_a_hidden_product(folder, in_process, visitor):
    with in_process(folder) as api:
        hidden, sold_out, known = api.ids()[:3]
        like = {"title": api.list(n=50)["items"][-1]["title"], "available": False, "price": 9999}
        changes = [{"item_id": hidden, "available": False, "stock": 5}, {"item_id": sold_out, "stock": 0}]
        api.ok("PATCH", "/v1/items", {"items": [*changes, {"item_id": "draft", **like}]})
        api.send({"visitor_id": visitor, "item_id": "draft", "event": "view"}, public=True)

        for item, is_public in ((known, True), (sold_out, True), (hidden, False), ("draft", False)):
            for asked in ({"item_id": item}, {"cart": [item]}, {"viewed": [item]}):
                assert bool(api.ids(True, **asked, filter="anchor.price > 0")) == is_public, asked
        assert api.ids(item_id=hidden, filter="anchor.price > 0")
        assert api.ids(item_id="draft") != api.ids(item_id="nothing")
        assert api.ids(True, item_id="draft") == api.ids(True, item_id="nothing")
        assert api.ids(visitor_id=visitor) != api.ids()
        assert api.ids(True, visitor_id=visitor) == api.ids(True)


def test_a_browser_sees_neither_rules_nor_scores(api):
    api.ok("PUT", "/v1/rules/fat-margins", {"action": "boost", "by": "margin"})
    try:
        assert "fat-margins" in str(api.list())
        assert [item["score"] for item in api.list(public=True, n=3)["items"]] == [1, 1 / 2, 1 / 3]
        for path in ("/v1/recommend", "/v1/pages"):
            assert "margin" not in api.call("POST", path, {}, public=True).text
        assert "cost" not in api.call("POST", "/v1/recommend", {"filter": "cos > 1"}, public=True).text
    finally:
        api.ok("DELETE", "/v1/rules/fat-margins")


@pytest.mark.parametrize(
    ("path", "body", "public", "status", "word"),
    [
        ("recommend", '{"n": 0}', False, 422, "n: "),
        ("recommend", '{"n": NaN}', False, 422, "n: "),
        ("recommend", '{"n": 1001}', False, 422, "1000"),
        ("recommend", '{"n": 201}', True, 422, "200"),
        ("recommend", '{"user": "C0001"}', False, 422, "user: "),
        ("recommend", '{"user_id": "a\\u0000"}', False, 422, "user_id: "),
        ("recommend", '{"placement": "hom"}', False, 422, "Did you mean 'home'"),
        ("recommend", "{", False, 422, "JSON"),
        ("rules", '{"name": NaN}', False, 422, "JSON"),
        ("rules", '{"name": "\\ud800"}', False, 422, "JSON"),
        ("rules", "[]", False, 422, "object"),
        ("events", f'{{"events": {[1] * 1001}}}', False, 422, "1000"),
        ("events", f'{{"events": {[1] * 101}}}', True, 422, "100"),
        ("events", " " * (limits.MAX_BODY_BYTES + 1), False, 413, "at most"),
        ("recommend", " " * (limits.MAX_PUBLIC_BODY_BYTES + 1), True, 413, "at most"),
        ("webhooks/shopify", " " * (limits.MAX_BODY_BYTES + 1), False, 413, "at most"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_bad_request_is_explained(api, path, body, public, status, word):
    for content in (body, iter([body.encode()])):  # with a length, and in chunks
        answer = api.call("POST", f"/v1/{path}", content=content, public=public)

        assert answer.status_code == status
        assert word in answer.json()["error"]["message"]


def test_the_public_key_has_a_rate_and_the_secret_one_none(folder, in_process):
    with in_process(folder, public_rate=0.1, public_burst=3) as api:
        answers = [api.call("POST", "/v1/recommend", public=True) for _ in range(4)]

        assert [answer.status_code for answer in answers] == [200, 200, 200, 429]
        assert 1 <= int(answers[-1].headers["Retry-After"]) <= 10
        assert api.ids()


def test_each_address_has_its_own_turns_which_come_back(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr(throttling, "monotonic", lambda: clock[0])
    limiter = throttling.RateLimiter(rate=2, burst=1)

    assert [
        limiter.wait(throttling.network_of(each)) for each in ("192.0.2.1", "192.0.2.1", "192.0.2.2")
    ] == [0, 0.5, 0]
    assert [
        limiter.wait(throttling.network_of(each)) for each in ("2001:db8::1", "2001:db8::2", "2001:db8:1::1")
    ] == [0, 0.5, 0]
    clock[0] = 0.5
    assert limiter.wait("192.0.2.1") == 0


def test_only_listed_sites_may_call_from_a_browser(api, tmp_path, in_process):
    def allowed(api, origin):
        asking = {
            "Access-Control-Request-Method": "POST",
            "Access-Control-Request-Headers": "authorization,content-type",
        }
        preflight = api.http.options("/v1/recommend", headers={"Origin": origin, **asking})
        answer = api.call("POST", "/v1/recommend", public=True, headers={"Origin": origin})
        return [each.headers.get("Access-Control-Allow-Origin") for each in (preflight, answer)]

    with in_process(tmp_path, cors_origins="https://Shop.example/, http://localhost:3000") as listed:
        assert allowed(listed, "https://shop.example") == ["https://shop.example"] * 2
        assert allowed(listed, "https://shop.example.other.example") == [None, None]
    assert allowed(api, "https://shop.example") == [None, None]


def test_the_secret_key_does_not_work_from_the_shops_pages(folder, in_process):
    with in_process(folder, cors_origins="https://shop.example") as api:
        answer = api.call("POST", "/v1/recommend", headers={"Origin": "https://shop.example"})
        assert answer.status_code == 403 and "keys rotate" in answer.text
        assert api.call("POST", "/v1/recommend").status_code == 200


@pytest.mark.parametrize(
    ("name", "value"), [("CORS_ORIGINS", "*"), ("RETRAIN_AT", "25:00"), ("PUBLIC_RATE", "0")]
)
def test_a_wrong_setting_names_its_variable(monkeypatch, name, value):
    monkeypatch.setenv(f"ENDCAP_{name}", value)

    with pytest.raises(ConfigError, match=f"ENDCAP_{name}"):
        ServiceSettings.from_environment()


@pytest.mark.slow
def test_a_running_service_follows_a_rotation(tmp_path, in_process, eventually, capsys):
    def rotated(*flags):
        with pytest.raises(SystemExit, match="0"):
            main(["keys", "rotate", str(tmp_path), "secret", *flags])
        return capsys.readouterr().out.strip()

    with in_process(tmp_path) as api:

        def works(key):
            return api.http.get("/metrics", headers={"Authorization": f"Bearer {key}"}).is_success

        first, second = api.key("secret"), rotated("--grace=1")
        eventually(lambda: works(second))
        assert works(first)
        assert {stat.S_IMODE(path.stat().st_mode) for path in (tmp_path / "keys").iterdir()} == {0o600}

        third = rotated()
        eventually(lambda: works(third))
        assert not works(first) and not works(second)


def test_an_old_key_ends_with_its_grace(tmp_path):
    keys = Keys(Folder(tmp_path))
    token = keys.sign("ada")

    keys.rotate("signing", grace_seconds=1e-6)

    assert not keys.is_signed("ada", token)


def test_keys_from_the_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("ENDCAP_SECRET_KEY", "new")
    monkeypatch.setenv("ENDCAP_OLD_SECRET_KEY", "old")
    keys = Keys(Folder(tmp_path))

    assert [keys.matches("secret", key) for key in (b"new", b"old", b"")] == [True, True, False]
    with pytest.raises(ConfigError, match="ENDCAP_SECRET_KEY"):
        keys.rotate("secret")
    monkeypatch.setenv("ENDCAP_PUBLIC_KEY", "new")
    with pytest.raises(ConfigError, match="every browser"):
        Keys(Folder(tmp_path))


def test_neither_logs_nor_metrics_name_anyone(api, caplog, monkeypatch):
    def fail(requests):
        raise KeyError(requests[0].user)

    with caplog.at_level(logging.DEBUG, "endcap"):
        api.ok("GET", "/v1/users/ada@mail.example/controls")
        api.call("GET", "/v1/ada@mail.example")
        monkeypatch.setattr(api.http.app.state.service.shop, "serve", fail)
        answer = api.call("POST", "/v1/recommend", {"user_id": "ada@mail.example"})
    logged = "\n".join(
        JsonLines().format(record) for record in caplog.records if record.name.startswith("endcap")
    )

    assert (answer.status_code, answer.json()["error"]["code"]) == (500, "internal")
    assert "/users/{user_id" in logged and '"error":"KeyError"' in logged
    assert "ada@" not in logged + answer.text + api.call("GET", "/metrics").text

import asyncio
import re
import weakref

import pytest

from endcap import Shop
from endcap.engine.requests import Request
from endcap.errors import ConfigError
from endcap.shop import offload

pytestmark = pytest.mark.slow


def test_a_list_is_the_librarys(api, engine):
    body = api.list(user_id="C0001", n=5)

    assert [item["item_id"] for item in body["items"]] == engine.recommend("C0001", n=5).item_ids
    assert body["recommendation_id"] != api.list(user_id="C0001", n=5)["recommendation_id"]
    assert not set(api.ids(user_id="C0001", n=5, cursor=body["next_cursor"])) & set(
        api.ids(user_id="C0001", n=5)
    )


def test_a_purchase_leaves_discover_at_once_and_is_counted_once(api):
    first = api.ids(user_id="C0002", placement="discover")[0]
    bought = {"event_id": "order-1", "user_id": "C0002", "item_id": first, "event": "purchase"}

    receipt = api.send(bought, {"event": "view"}, 7)

    assert (receipt["accepted"], [each["index"] for each in receipt["rejected"]]) == (1, [1, 2])
    assert first not in api.ids(user_id="C0002", placement="discover")
    assert api.send(bought) == {"accepted": 0, "duplicates": 1, "rejected": []}


def test_requests_that_arrive_together_get_what_each_would_alone(api, engine, monkeypatch):
    service, sizes = api.http.app.state.service, []
    users = engine.data.users.names[:20]
    asked = [{"user": user, "trusted": at % 2 == 0} for at, user in enumerate(users)]
    asked[3] |= {"filter": "price < 10"}
    asked[5] |= {"n": 3, "placement": "discover"}
    asked[18] |= {"filter": "prize < 10"}
    serve = service.shop.serve
    monkeypatch.setattr(service.shop, "serve", lambda batch: sizes.append(len(batch)) or serve(batch))

    async def together():
        calls = [service.lists.respond(service.shop, Request.of(**each)) for each in asked]
        return await asyncio.gather(*calls, return_exceptions=True)

    answers = asyncio.run(together())

    assert sizes == [16, 4, 1, 1, 1, 1]  # those beside a faulty one are asked again
    assert isinstance(answers.pop(18), ConfigError) and asked.pop(18)
    answers = [answer.to_dict() for answer in answers]
    assert len({answer["recommendation_id"] for answer in answers}) == 19
    for each, answer in zip(asked, answers, strict=True):
        alone = service.shop.respond(**each)["items"]
        assert answer["items"] == [item | {"score": pytest.approx(item["score"], rel=1e-4)} for item in alone]


@pytest.mark.parametrize("fault", [{"context": "mobile"}, {"placement": ["home"]}])
def test_a_request_that_fails_before_the_pipeline_fails_alone(api, fault):
    shop = api.http.app.state.service.shop
    requests = [Request("C0001"), Request("C0002", **fault), Request("C0003")]

    async def together():
        lists = api.http.app.state.service.lists
        return await asyncio.gather(*(lists.respond(shop, each) for each in requests), return_exceptions=True)

    first, faulty, last = asyncio.run(together())

    assert isinstance(faulty, Exception)
    for user, answer in (("C0001", first), ("C0003", last)):
        assert answer.item_ids == shop.recommend(user).item_ids


def test_a_number_is_the_same_id_as_its_text(api):
    first = api.ids(user_id=4242, placement="discover")[0]
    api.send({"user_id": 4242, "item_id": first})

    assert first not in api.ids(user_id="4242", placement="discover")


def test_a_blank_id_is_nobody(api):
    assert api.ids(public=True, user_id="", user_token="", visitor_id=" ") == api.ids()


def test_stock_and_new_products_hold_from_the_next_request(folder, in_process):
    with in_process(folder) as api:
        best = api.ids()[0]
        changes = [{"item_id": best, "stock": 0}, {"item_id": "NEW/1", "title": "Teapot", "price": 123456}]

        assert api.ok("PATCH", "/v1/items", {"items": changes}) == {"updated": 2}
        assert best not in api.ids(n=1000)
        assert api.ids(filter="price > 100000") == ["NEW/1"]
        assert (
            api.call("PATCH", "/v1/items", {"items": [{"item_id": best, "price": "dear"}]}).status_code == 422
        )


def test_a_page_has_titled_rows_and_no_product_twice(api):
    rows = api.ok("POST", "/v1/pages", {"user_id": "C0003", "n": 4})["rows"]
    shown = [item["item_id"] for row in rows for item in row["items"]]

    assert len(rows) > 2
    assert all(row["title"] and row["recommendation_id"] for row in rows)
    assert len(shown) == len(set(shown))


def test_similar_items_by_path(api):
    product = api.ids()[0]
    body = api.ok("GET", f"/v1/items/{product}/similar?n=4")

    assert [item["item_id"] for item in body["items"]] == api.ids(item_id=product, n=4)


def test_a_rule_is_saved_explained_deleted_and_brought_back(api):
    best, path = api.ids()[0], "/v1/rules/sale 50%2F50"
    rule = {"action": "block", "items": [best]}

    saved = api.ok("PUT", f"{path}?author=ada", rule)
    assert best not in api.ids()
    assert saved == api.ok("GET", path)
    assert saved in api.ok("GET", "/v1/rules")["items"]
    assert "sale 50/50" in api.ok("POST", "/v1/explain", {"item_id": best})["verdict"]
    assert api.call("POST", "/v1/rules", {"name": "sale 50/50", **rule}).status_code == 409
    assert api.call("PUT", f"{path}?version={saved['version'] + 1}", rule).status_code == 409

    api.ok("DELETE", path)
    assert best in api.ids()
    assert api.call("GET", path).status_code == 404
    api.ok("POST", f"{path}/undo")
    assert best not in api.ids()
    assert "ada" in [version["author"] for version in api.ok("GET", f"{path}/history")["items"]]
    api.ok("DELETE", path)


def test_a_wrong_rule_is_refused_with_its_cause(api):
    answer = api.call("POST", "/v1/rules", {"name": "dear", "action": "block", "where": "prize > 9"})

    assert answer.status_code == 422
    assert "Did you mean 'price'" in answer.json()["error"]["message"]


def test_a_preview_measures_a_rule_and_saves_nothing(folder, in_process):
    with in_process(folder) as api:
        asked = {"rule": {"action": "block", "items": api.ids()}, "placements": ["home"]}

        preview = api.ok("POST", "/v1/rules/preview", asked)

        assert preview["effects"][0]["touched"] > 0
        assert api.ok("POST", "/v1/rules/preview", asked) == preview
        assert api.ok("GET", "/v1/rules") == {"items": []}


def test_a_shop_defines_a_placement(api):
    api.ok("PUT", "/v1/placements/footer", {"kind": "trending"})

    assert api.ids(placement="footer") == api.ids(placement="trending")
    api.ok("DELETE", "/v1/placements/footer")
    assert api.call("POST", "/v1/recommend", {"placement": "footer"}).status_code == 422


def test_a_customer_dismisses_restores_and_opts_out(api):
    path, before = "/v1/users/C0004/controls", api.ids(user_id="C0004")

    assert api.ok("PATCH", path, {"dismiss": {"items": before[:1]}})["items"] == before[:1]
    assert before[0] not in api.ids(user_id="C0004")
    api.ok("PATCH", path, {"restore": {"items": before[:1]}, "opted_out": True})
    assert api.ok("GET", path) == {"opted_out": True, "items": [], "brands": [], "categories": []}
    assert api.ids(user_id="C0004") == api.ids() != before


def test_onboarding_steers_a_newcomers_list(api, visitor):
    offer = api.ok("GET", "/v1/onboarding?n=4", public=True)
    picks = {"items": [offer["items"][3]["item_id"]], "categories": offer["categories"][3:]}

    receipt = api.ok("POST", "/v1/onboarding", {"visitor_id": visitor, **picks}, public=True)

    assert receipt["accepted"] > 1 and not receipt["rejected"]
    assert "you picked" in str(api.list(public=True, visitor_id=visitor))


def test_ratings_are_predicted_where_the_model_can(api, tmp_path, in_process):
    lines = [
        f"u{user},i{item},{5 if item % 2 else 1}"
        for user in range(20)
        for item in range(6)
        if (user + item) % 5
    ]
    (tmp_path / "ratings.csv").write_text("\n".join(["user_id,item_id,rating", *lines]))
    Shop.train(tmp_path / "shop", tmp_path / "ratings.csv", model="baseline").close()
    asked = {"user_id": "u0", "item_ids": ["i0", "i5"]}

    with in_process(tmp_path / "shop") as rated:
        low, high = (item["rating"] for item in rated.ok("POST", "/v1/ratings", asked)["items"])

    assert low < 3 < high
    assert "no ratings" in api.call("POST", "/v1/ratings", asked).json()["error"]["message"]


@pytest.mark.parametrize("large_from", [0, offload.LARGE_SHOP_EVENTS])
def test_a_person_is_exported_and_then_erased(folder, in_process, eventually, monkeypatch, large_from):
    monkeypatch.setattr(offload, "LARGE_SHOP_EVENTS", large_from)
    with in_process(folder) as api:
        in_memory = weakref.ref(api.http.app.state.service.shop.engine.data)
        api.send({"user_id": "C0005", "event": "search", "query": "walnut spoon"})
        assert not api.list(user_id="C0005")["fallback"]
        assert "walnut spoon" in str(api.ok("GET", "/v1/users/C0005/export"))

        api.ok("DELETE", "/v1/users/C0005?wait=true")

        assert api.list(user_id="C0005")["fallback"]
        assert "walnut spoon" not in api.call("GET", "/v1/users/C0005/export").text
        eventually(lambda: in_memory() is None, seconds=20)


def test_an_empty_folder_is_served_once_it_has_a_model(tmp_path, in_process, engine, eventually):
    with in_process(tmp_path) as api:
        assert [api.http.get(path).status_code for path in ("/healthz", "/readyz", "/docs")] == [
            200,
            503,
            200,
        ]
        assert api.call("POST", "/v1/recommend").json()["error"]["code"] == "unavailable"
        assert "endcap_ready 0" in api.call("GET", "/metrics").text

        engine.save(tmp_path)

        eventually(lambda: api.http.get("/readyz").is_success)
        assert api.ids() == engine.recommend().item_ids


def test_metrics_count_lists_events_and_ages(api, visitor):
    def measured():
        lines = [
            line.rsplit(" ", 1) for line in api.call("GET", "/metrics").text.splitlines() if line[0] != "#"
        ]
        return {name: float(value) for name, value in lines}

    before = measured()
    api.list(user_id="nobody")
    api.send(
        {
            "visitor_id": visitor,
            "event": "view",
            "item_id": api.ids(user_id="C0001")[0],
            "timestamp": "2020-01-01T00:00:00Z",
        }
    )
    after = measured()

    def rise(name):
        return after[name] - before.get(name, 0)

    assert rise('endcap_lists_total{fallback="true",placement="home"}') == 1
    assert rise('endcap_request_seconds_count{method="POST",route="/v1/recommend",status="200"}') == 2
    assert rise('endcap_events_total{outcome="accepted"}') == 1
    assert rise("endcap_event_lag_seconds_sum") > 86_400
    assert after["endcap_model_age_seconds"] > 0


def test_the_manual_needs_nothing_from_outside(api):
    page = api.http.get("/docs").text
    needed = re.findall(r"""(?:src=|href=|url: )["']([^"']+)""", page)

    assert "//" not in "".join(needed)
    assert len(needed) >= 3 and all(api.http.get(path).is_success for path in needed)


@pytest.mark.parametrize(
    ("method", "path", "status"), [("GET", "/nothing", 404), ("GET", "/v1/recommend", 405)]
)
def test_the_frameworks_own_errors_have_our_shape(api, method, path, status):
    answer = api.call(method, path)

    assert answer.status_code == status
    assert set(answer.json()["error"]) == {"code", "message"}


def test_a_bare_event_is_told_how_to_be_sent(api):
    refusal = api.call("POST", "/v1/events", {"event": "view", "user_id": "C0001", "item_id": "P001"})

    assert '{"events": [...]}' in refusal.json()["error"]["message"]


@pytest.mark.parametrize(
    ("name", "hint"), [("user_id", "Did you mean 'user'"), ("k", "It takes user, .* n,")]
)
def test_an_unknown_option_is_answered_with_the_known_ones(name, hint):
    with pytest.raises(ConfigError, match=hint):
        Request.of(**{name: 3})

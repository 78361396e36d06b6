"""Listings, fields and groups over HTTP, with either key, and from the command line."""

import json
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest

from endcap.engine.requests import MAX_PUBLIC_N


def test_a_listing_has_its_total_facets_and_dropped(api):
    everything = api.ids(placement="rank", user_id="C0001")
    asked = {"items": [*everything[::-1], "nothing"], "facets": ["category"], "fields": ["price", "currency"]}
    secret, public = api.list(user_id="C0001", **asked), api.list(public=True, **asked)
    assert [item["item_id"] for item in secret["items"]] == everything
    assert secret["total"] == public["total"] == sum(public["facets"]["category"].values()) == len(everything)
    assert secret["dropped"] == [{"item_id": "nothing", "reason": "unknown"}]
    assert public["dropped"] == [{"item_id": "nothing", "reason": "unavailable"}]
    assert public["items"][0]["price"] > 0 and "currency" in public["items"][0]


def test_a_browser_is_refused_private_columns_and_long_pages(api):
    for body in ({"fields": ["cost"]}, {"group_by": "cost"}, {"placement": "rank", "n": MAX_PUBLIC_N + 1}):
        assert api.call("POST", "/v1/recommend", body, public=True).status_code == 422
        assert api.list(**body)["items"]


def test_a_browser_may_opt_out_for_one_request(api):
    viewed = {"viewed": ["P0003", "P0053"], "opted_out": True}
    assert api.ids(public=True, **viewed) == api.ids(public=True)


def test_a_product_page_comes_with_its_fields(api):
    body = {"name": "product", "item_id": "P0003", "fields": ["price"], "viewed": ["P0001"]}
    rows = api.ok("POST", "/v1/pages", body, public=True)["rows"]
    assert "similar" in [row["placement"] for row in rows]
    assert all(item["price"] > 0 for row in rows for item in row["items"])


def test_the_command_line_gives_the_same(api, cli):
    flags = "--user=C0001 --items=P0001 --items=P0002 --items=nothing --facet=brand --field=price".split()  # noqa: SIM905
    printed = json.loads(cli("recommend", api.folder, *flags, "--json").out)
    served = api.list(
        user_id="C0001", items=["P0001", "P0002", "nothing"], facets=["brand"], fields=["price"]
    )
    assert printed | {"recommendation_id": ""} == served | {"recommendation_id": ""}
    shown = cli("recommend", api.folder, *flags)
    assert "2 of 2" in shown.out and "price" in shown.out and "Left out nothing: unknown." in shown.err
    by_context = cli("recommend", api.folder, "--filter=price < context.most", "--context=most=5", "--json")
    assert [item["item_id"] for item in json.loads(by_context.out)["items"]] == api.ids(filter="price < 5")


@pytest.mark.parametrize(
    ("path", "body", "is_remote"),
    [("recommend", {"placement": "rank"}, False), ("recommend", {}, True), ("pages", {}, True)],
)
def test_a_listing_or_a_slow_database_holds_up_no_other_call(api, monkeypatch, path, body, is_remote):
    overlay, has_begun, may_end = api.http.app.state.service.shop.live, Event(), Event()
    enrich = overlay.enrich

    def slowly(*arguments):
        has_begun.set()
        assert may_end.wait(60)
        return enrich(*arguments)

    monkeypatch.setattr(overlay, "enrich", slowly)
    monkeypatch.setattr(overlay.link, "is_remote", is_remote)
    with ThreadPoolExecutor(1) as pool:
        slow = pool.submit(api.ok, "POST", f"/v1/{path}", body)
        assert has_begun.wait(60)
        api.ok("GET", "/healthz")
        assert not slow.done()
        may_end.set()
        assert slow.result()

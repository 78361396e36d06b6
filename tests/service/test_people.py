"""Controls, attributes and erasure over HTTP, and what a flood of the public key can do."""

import pytest

from endcap import Shop

pytestmark = pytest.mark.slow

NOTHING = {"opted_out": False, "dismissed": {"items": [], "brands": [], "categories": []}}


def controls(api, **body):
    return api.ok("POST", "/v1/controls", body, public=True)


def test_a_browser_reads_and_changes_its_own_controls(api, visitor):
    first = api.ids(True, visitor_id=visitor)[0]
    assert controls(api, visitor_id=visitor) == NOTHING

    assert controls(api, visitor_id=visitor, dismiss={"items": [first]})["dismissed"]["items"] == [first]
    assert first not in api.ids(True, visitor_id=visitor)
    assert controls(api, visitor_id=visitor, opted_out=True)["opted_out"]
    assert controls(api, visitor_id=visitor, opted_out=False, restore={"items": [first]}) == NOTHING


def test_a_visitor_id_neither_reveals_nor_reverses_a_customers_controls(api, visitor):
    item = api.ids()[0]
    signed = {"user_id": "careful", "user_token": api.token("careful"), "visitor_id": visitor}
    api.send({"event": "view", "item_id": item, "user_id": "careful", "visitor_id": visitor})
    hers = controls(api, **signed, opted_out=True, dismiss={"items": [item]})

    assert controls(api, visitor_id=visitor) == NOTHING
    controls(api, visitor_id=visitor, opted_out=False, restore={"items": [item]})
    assert controls(api, **signed) == hers != NOTHING


@pytest.mark.parametrize(
    ("body", "status"), [({"user_id": "C0001"}, 403), ({"visitor_id": "17"}, 422), ({}, 422)]
)
def test_controls_need_proof_of_whose_they_are(api, body, status):
    assert api.call("POST", "/v1/controls", body | {"opted_out": True}, public=True).status_code == status


def test_one_address_may_change_only_so_many_controls(folder, in_process, visitor):
    with in_process(folder) as api:
        controls(api, visitor_id=visitor, dismiss={"items": list(map(str, range(200)))})
        refused = api.call(
            "POST", "/v1/controls", {"visitor_id": visitor, "dismiss": {"items": ["x"]}}, public=True
        )

        assert refused.status_code == 429 and int(refused.headers["Retry-After"]) > 0
        assert controls(api, visitor_id=visitor, opted_out=True)["opted_out"]


def test_a_customers_attributes_are_stored(api):
    path = "/v1/users/shop/77"
    api.ok("PATCH", path, {"attributes": {"loyalty_tier": "gold", "visits": 3}})

    stored = api.ok("PATCH", path, {"attributes": {"member": True}})["attributes"]
    assert stored == {"loyalty_tier": "gold", "visits": 3, "member": True}
    assert api.call("PATCH", path, {"attributes": {"a b": 1}}).status_code == 422
    assert api.ok("PATCH", f"{path}/controls", {})["opted_out"] is False


def test_an_erasure_is_acknowledged_at_once_and_finished_in_the_background(folder, in_process, eventually):
    with in_process(folder) as api:
        with api.http.app.state.service.folder.locked():  # as a backup holds it
            assert api.ok("DELETE", "/v1/users/C0005") == {"finished": False}
            assert api.list(user_id="C0005")["fallback"]
            assert api.ok("GET", "/v1/erasures")["pending"]
        eventually(lambda: not api.ok("GET", "/v1/erasures")["pending"])

        assert not api.ok("GET", "/v1/users/C0005/export")["imported"]["events"]
        assert api.ok("DELETE", "/v1/users/C0006?wait=true")["imported_events"]


def test_a_flood_from_one_source_moves_nothing_and_a_surge_from_many_trends(folder, serve, eventually):
    def views(visitors, *items):
        return [
            {"event": "view", "item_id": item, "visitor_id": f"{n:016}"} for n in visitors for item in items
        ]

    with serve(folder) as api:
        rigged, rising = api.ids(n=200)[-2:]
        anchor = api.ids()[0]
        asked = [{"placement": "trending"}, {}, {"item_id": anchor}, {"cart": [anchor]}]
        for start in range(0, 10_000, 100):
            assert api.send(*views(range(start, start + 100), rigged), public=True)["accepted"] == 100
        for n in range(40):  # as a proxy on loopback would pass them on
            headers = {"X-Forwarded-For": f"198.51.100.{n}"}
            api.ok("POST", "/v1/events", {"events": views([10**6 + n], rising)}, public=True, headers=headers)

        eventually(lambda: api.ids(placement="trending")[0] == rising)
        assert all(rigged not in api.ids(**each) for each in asked)
        with Shop.train(folder) as later:
            eventually(lambda: api.ok("GET", "/readyz")["model_version"] == later.version)
        assert all(rigged not in api.ids(**each) for each in asked)
        assert api.ids(placement="trending")[0] == rising

        report = api.ok("GET", "/v1/sources")
        assert report["warnings"] and report["sources"][0]["visitors"] == 10_000
        dropping = {"sources": [report["sources"][0]["source"]]}
        assert api.ok("POST", "/v1/sources/drop", dropping) == {"dropped": 10_000}

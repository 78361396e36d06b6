"""Curated pairs, and a placement's model, from Python, the command line and HTTP."""

import pytest

from endcap import Shop
from endcap.errors import EndcapError


def pairs(*related, placement="together"):
    return [{"item_id": "P0003", "related_id": name, "placement": placement} for name in related]


@pytest.fixture
def others(api):
    """Three products on sale that neither list of P0003 holds."""
    shown = {item for name in ("together", "similar") for item in api.ids(item_id="P0003", placement=name)}
    yield [item for item in api.ids(n=50) if item not in {*shown, "P0003"}][:3]
    api.ok("PUT", "/v1/pairs", {"pairs": []})


@pytest.mark.parametrize("placement", ["together", "similar"])
def test_pairs_lead_their_list_and_obey_the_rules(api, others, placement):
    asked = {"item_id": "P0003", "placement": placement}
    usual, table = api.ids(**asked), pairs(*others, placement=placement)
    assert api.ok("PUT", "/v1/pairs", {"pairs": table}) == {"count": 3}
    assert api.ok("GET", "/v1/pairs") == {"pairs": table}
    assert api.ids(public=True, **asked) == [*others, *usual][:10]
    first = api.list(**asked)["items"][0]
    assert (first["placed_by"], first["reason"]["text"], first["fallback"]) == (
        "curated",
        "Picked by the shop",
        False,
    )
    assert api.ids(**asked, exclude=others[:1])[:2] == others[1:]
    page = api.list(**asked, n=2)
    assert api.ids(**asked, n=2, cursor=page["next_cursor"])[0] == others[2]
    api.ok("POST", "/v1/pairs/undo")
    assert api.ids(**asked) == usual
    assert api.call("GET", "/v1/pairs", public=True).status_code in (401, 403)


def test_a_file_is_uploaded_whole_or_not_at_all(api, cli, others, tmp_path):
    file = tmp_path / "pairs.csv"
    file.write_text(f"Item ID;Related ID\r\nP0003;{others[1]}\r\nP0003;{others[0]}\r\n", "utf-8-sig")
    assert cli("pairs", "upload", api.folder, file).out.strip() == "Curated pairs in force: 2."
    file.write_text("item_id,related_id\nP0003,P0001\nP0003,nothing\n")
    refused = cli("pairs", "upload", api.folder, file)
    assert refused.code == 2 and "'nothing'" in refused.err
    assert api.ids(item_id="P0003", placement="together")[:2] == [others[1], others[0]]
    assert others[0] in cli("pairs", "list", api.folder).out


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ([{"item_id": "P0003", "other": "P0001"}], "no column 'related_id'"),
        (pairs("P0001", None), "Row 2"),
        (pairs("P0001", placement="similiar"), "Did you mean 'similar'"),
        (pairs("P0003"), "paired with itself"),
        (pairs(*range(101)), "may have 100 pairs"),
    ],
)
def test_a_faulty_table_is_refused_with_its_cause(api, table, message):
    with Shop(api.folder) as shop, pytest.raises(EndcapError, match=message):
        shop.pairs.replace(table)


def test_a_model_that_is_not_trained_is_refused(api):
    refused = api.call("PUT", "/v1/placements/footer", {"kind": "home", "model": "bpr"})
    assert refused.status_code == 422 and "'bpr' has not been trained for 'footer'" in refused.text
    assert api.call("GET", "/v1/placements/footer").status_code == 404
    api.ok("PUT", "/v1/placements/footer", {"kind": "trending", "model": "trending"})
    api.ok("DELETE", "/v1/placements/footer")

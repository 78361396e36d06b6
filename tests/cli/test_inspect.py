import json

import pytest

ORDERS = """\
Invoice,Customer,SKU,Description,Qty,Date
1,17850.0,t1,Tea,2,2024-03-01 10:00
1,17850.0,P,Postage,1,2024-03-01 10:00
2,,gone,[bold]Old mug,1,2024-03-02 11:00
3,17850,t1,Tea,-1,2024-03-03 12:00
"""
PRODUCTS = "id,parent,title,stock\nt1,T,Tea,0\nt2,T,Tea,5\npot,,Pot,0\n"


@pytest.fixture
def files(tmp_path):
    (tmp_path / "orders.csv").write_text(ORDERS)
    (tmp_path / "products.csv").write_text(PRODUCTS)
    return tmp_path / "orders.csv", tmp_path / "products.csv"


def test_events_as_json(cli, files):
    facts = json.loads(cli("inspect", files[0], "--items", files[1], "--json").out)
    assert (facts["kind"], facts["events"]) == ("events", {"purchase": 2, "return": 1})
    assert (facts["users"], facts["items"], facts["item_ids"]) == (1, 2, ["T", "gone"])
    assert (facts["first"], facts["last"]) == ("2024-03-01T10:00:00Z", "2024-03-03T12:00:00Z")
    assert facts["catalogue"]["missing_item_ids"] == ["gone"]
    assert facts["set_aside"] == {"not a product": 1}
    assert facts["profile"]["guests"] == 1


def test_a_catalogue_alone(cli, files):
    facts = json.loads(cli("inspect", files[1], "--json").out)
    assert [facts[key] for key in ("kind", "items", "variants", "available")] == ["items", 2, 3, 1]


def test_the_report_shows_what_was_understood_and_set_aside(cli, files):
    out = cli("inspect", files[0], "--items", files[1]).out
    for phrase in (
        "item_id = SKU",
        "Postage [P]",
        "[bold]Old mug [gone]",
        "missing from the catalogue",
        "Sparsity",
    ):
        assert phrase in out
    assert "Postage [P]" not in cli("inspect", files[0], "--set", "keep_items=P").out


def test_a_mistake_exits_2(cli, files):
    run = cli("inspect", files[0], "--column", "user_id=Buyer")
    assert (run.code, run.out) == (2, "")
    assert "no column 'Buyer'" in run.err

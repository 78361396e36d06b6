"""Faults 1 to 9: what a list holds."""

from io import StringIO

import polars as pl
import pytest

import endcap

pytestmark = pytest.mark.slow

THREE_BUYERS = "user_id,item_id\nu1,A\nu1,B\nu2,A\nu2,B\nu2,C\nu3,D\n"
WAYS_TO_WRITE = ["python", "http"]


def test_01_what_a_customer_has_does_not_come_back(trained):
    ways = trained(THREE_BUYERS)
    assert ways.ids(user="u1", placement="discover", n=4) == ["C", "D"]
    assert ways.ids(user="u1", n=4) == ["C", "D"]  # nobody buys twice here
    assert ways.ids(cart=["A", "B"], n=4) == ["C", "D"]
    assert ways.ids(item="A", exclude=["B"], n=4) == ["C", "D"]


def test_01_what_is_left_out_is_in_no_list(ways, every_list, data):
    had = {data.items[item] for item in data.histories[data.users.find("C0001")]}
    assert not had & set(ways.ids(user="C0001", placement="discover", n=1000))
    for asked in every_list:
        leader = ways.shop.recommend(**asked).item_ids[0]
        assert leader not in ways.ids(**asked, exclude=[leader], n=1000), asked


@pytest.mark.parametrize(("way", "change"), [("python", {"stock": 0}), ("http", {"available": False})])
def test_02_an_unavailable_product_is_in_no_list(ways, every_list, way, change):
    leaders = {ways.shop.recommend(**asked).item_ids[0] for asked in every_list}
    changes = [{"item_id": item, **change} for item in leaders]
    if way == "python":
        ways.shop.update_items(changes)
    else:
        ways.http.patch("/v1/items", json={"items": changes}).raise_for_status()
    for asked in every_list:
        assert not leaders & set(ways.ids(**asked, n=1000)), asked
    assert not leaders & {item for row in ways.shop.page("C0001") for item in row.item_ids}


@pytest.mark.parametrize("state", ["sold out", "draft", "hidden"])
def test_02_a_later_product_list_takes_a_bestseller_away(trained, opened, cli, tmp_path, state):
    products = "item_id,title,status\nA,Tea A,{}\nB,Tea B,active\nC,Tea C,active\nD,Tea D,active\n"
    ways = trained(THREE_BUYERS + "u4,A\n", products.format("active"))
    assert ways.ids()[0] == "A"
    (tmp_path / "later.csv").write_text(products.format(state))
    assert cli("train", "--items", tmp_path / "later.csv", "--out", ways.folder)[0] == 0
    ways = opened(ways.folder)
    for asked in ({}, {"user": "u3"}, {"item": "B"}, {"query": "tea"}):
        assert "A" not in (found := ways.ids(**asked)) and found, asked


def test_03_a_list_is_as_long_as_it_can_be_and_never_padded(trained):
    others = "BCDEFGHIJKL"
    ways = trained(
        "user_id,item_id\nu1,A\n" + "".join(f"v{n // 2},{item}\n" for n, item in enumerate(others))
    )
    trending = {"placement": "trending", "exclude": ["A"]}
    for asked in (
        {"user": "u1"},
        {"user": "u1", "placement": "discover"},
        {"item": "A"},
        {"cart": ["A"]},
        trending,
    ):
        assert len(set(ways.ids(**asked, n=10)) & set(others)) == 10, asked
        assert sorted(ways.ids(**asked, n=50)) == list(others), asked


def test_03_04_a_long_list_holds_every_product_once(ways, every_list, data):
    for asked in every_list:
        found = ways.ids(**asked, n=1000)
        assert len(found) == len(set(found)), asked
        assert data.offered[data.items.encode(found)].all(), asked
        if "query" not in asked and asked.get("placement") != "buy_again":
            assert len(ways.shop.recommend(**asked, n=100)) == 100, asked
    rows = [item for row in ways.shop.page("C0001") for item in row.item_ids]
    assert len(rows) == len(set(rows))


def test_04_a_bestselling_neighbour_with_two_variants_appears_once(trained):
    orders = "order_id,item_id\n" + "".join(f"{n},A\n{n},B{n % 2}\n" for n in range(6))
    orders += "".join(f"{n},B0\n{n},{item}\n" for n, item in enumerate("CDEF", 6))
    products = "item_id,group_id,title\nB0,B,Tea B\nB1,B,Tea B\n" + "".join(
        f"{i},{i},Tea {i}\n" for i in "ACDEF"
    )
    ways = trained(orders, products)
    for asked in (
        {"cart": ["A"]},
        {"item": "A"},
        {},
        {"placement": "trending", "n": 6},
        {"query": "tea", "n": 6},
    ):
        assert [item[0] for item in ways.ids(**{"n": 5} | asked)].count("B") == 1, asked


def test_05_people_get_lists_of_their_own(trained, tea_and_tools):
    ways = trained(tea_and_tools)
    for user, has, third in (("u0", ["A", "B"], "C"), ("u10", ["D", "E"], "F")):
        for asked in ({"user": user}, {"user": user, "placement": "discover"}, {"cart": has}):
            assert ways.ids(**asked)[0] == third, asked
        assert ways.ids(viewed=has, placement="discover")[0] == third
        assert set(ways.ids(item=third)[:2]) == set(has)


@pytest.mark.parametrize(
    "model",
    "als bpr cooccurrence ease forecast graph-filter item-knn item2vec logistic-mf rp3beta transitions "  # noqa: SIM905
    "truncated-svd user-knn".split(),
)
def test_05_so_they_do_from_every_collaborative_model(model, tea_and_tools):
    engine = endcap.train(endcap.read(pl.read_csv(StringIO(tea_and_tools))), model, backtest=False)
    assert [engine.recommend(user, placement="discover").item_ids[0] for user in ("u0", "u10")] == ["C", "F"]


def test_06_a_number_and_its_text_are_one_id_and_007_is_not_7(trained):
    ways = trained("user_id,item_id\n42,007\n1,007\n1,A\n2,7\n2,B\n3,7\n3,B\n")
    answers = [ways.ask(user=user, placement="discover") for user in (42, "42", 42.0)]

    assert answers[0] == answers[1] == answers[2]
    assert answers[0].item_ids[0] == "A" and not answers[0].fallback
    assert "7" in answers[0].item_ids and "007" not in answers[0].item_ids
    assert [ways.ids(item=item)[0] for item in ("007", "7", 7)] == ["A", "B", "B"]
    assert [ways.ids(cart=[item])[0] for item in ("007", "7", 7)] == ["A", "B", "B"]


def test_07_a_stranger_gets_popular_products_marked_as_a_fallback(ways, data):
    popular = ways.shop.engine.fallback.order[: data.n_items // 2]
    nobody = {"user": "nobody"}
    for asked in (nobody, nobody | {"placement": "discover"}, {"item": "nothing"}, {"cart": ["nothing"]}):
        answer = ways.ask(**asked)
        found = data.items.encode(answer.item_ids)
        assert answer.fallback and len(answer) == 10, asked
        assert data.offered[found].all(), asked
        assert set(found) <= set(popular), asked
    assert ways.ids(**nobody, placement="buy_again") == []
    assert ways.ids(**nobody, query="tea") == ways.ids(query="tea")


@pytest.mark.parametrize("way", WAYS_TO_WRITE)
def test_08_a_list_follows_feedback_at_once(ways, every_list, way):
    def record(event, item):
        events = [{"user_id": "C0001", "item_id": item, "event": event}]
        if way == "python":
            assert ways.shop.record(events).accepted == 1
        else:
            assert ways.http.post("/v1/events", json={"events": events}).json()["accepted"] == 1

    first = ways.ids(user="C0001", placement="discover")[0]
    record("purchase", first)
    assert first not in ways.ids(user="C0001", placement="discover", n=1000)
    assert first in ways.ids(user="C0001", placement="buy_again", n=1000)
    for asked in every_list:
        asked = asked | {"user": "C0001"}
        record("dismiss", first := ways.shop.recommend(**asked).item_ids[0])
        is_listed = first in ways.shop.recommend(**asked, n=1000).item_ids
        assert is_listed == ("query" in asked), asked  # a dismissal hides no search result


@pytest.mark.parametrize("way", ["cli", "http"])
def test_09_a_deleted_customer_leaves_no_trace_and_no_link(trained, opened, cli, tea_and_tools, way):
    name = "grace-hopper"
    ways = trained(tea_and_tools + f"{name},X\n{name},Y\nv,X\nv,A\nw,Y\nw,D\n")
    ways.shop.record([{"user_id": name, "item_id": "Y", "event": "view"}])

    def linked(ways):
        lists = [ways.ask(cart=["X"]), ways.ask(item="X"), ways.ask(user="v", placement="discover")]
        return any(each.item_id == "Y" and each.reason.item_id == "X" for found in lists for each in found)

    assert linked(ways)
    if way == "cli":
        assert cli("erase", ways.folder, "--user", name)[0] == 0
    else:
        ways.http.delete(f"/v1/users/{name}").raise_for_status()
    ways.shop.close()
    assert opened(ways.folder).ask(user=name).fallback
    assert cli("train", "--out", ways.folder)[0] == 0

    ways = opened(ways.folder)
    assert ways.ask(user=name).to_dict() == ways.ask(user="nobody").to_dict()
    assert not linked(ways)
    for path in filter(lambda path: path.is_file(), ways.folder.rglob("*")):
        content = pl.read_parquet(path).rows() if path.suffix == ".parquet" else path.read_bytes()
        assert name not in str(content), path

"""What browsers may store, and how far it counts. The addresses are from the ranges kept for documentation."""

import json
import shutil

import pytest

from endcap import Shop
from endcap.engine.requests import Request
from endcap.errors import ConfigError
from endcap.people.sources import CROWD, LOW_DISK, ONE_SOURCE, Browser
from endcap.store.records import MOST_DISMISSALS

ONE = Browser("203.0.113.9")
GOOGLEBOT = Browser("192.0.2.1", "Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)")


def visitor(n):
    return f"visitor-{n:010}"


def send(shop, browser, items, visitors, kind="view"):
    events = [{"event": kind, "item_id": item, "visitor_id": visitor(n)} for n in visitors for item in items]
    return shop.record(events, trusted=False, browser=browser)


def surge(shop, items, sources=range(30)):
    for n in sources:
        send(shop, Browser(f"198.51.100.{n}"), items, [10**6 + n])


def everybodys(shop):
    asked = [{"placement": "trending"}, {}, {"item": "tea1"}, {"cart": ["tea1"]}]
    return [shop.recommend(**each).item_ids for each in asked]


@pytest.mark.parametrize("visitors", [CROWD, 500])
def test_one_source_puts_nothing_first_before_or_after_a_training(shop, folder, visitors):
    before = everybodys(shop)
    assert send(shop, ONE, ["tea1", "saw7"], range(visitors), "cart").accepted == 2 * visitors

    assert everybodys(shop) == before
    with Shop.train(folder) as later:
        assert later.engine.data.n_events - shop.engine.data.n_events == (2 if visitors == CROWD else 0)
        assert all("saw7" not in top[:3] for top in everybodys(later))


def test_a_source_that_turns_out_to_be_a_crowd_loses_the_vote_that_it_had(shop, trending):
    surge(shop, ["mug1"])
    surge(shop, ["saw7"], range(2))
    send(shop, ONE, ["saw7"], range(CROWD))
    assert "saw7" in trending()
    send(shop, ONE, ["saw7"], [CROWD])
    assert "saw7" not in trending()


def test_many_sources_make_a_trend_without_any_order(shop, folder, trending):
    shop.update_items([{"item_id": "new", "title": "New tea"}])
    surge(shop, ["new"])

    assert trending()[0] == "new"
    with Shop.train(folder) as later:
        assert trending(later)[0] == "new"


def test_one_subscribers_ipv6_addresses_are_one_source(shop, trending):
    for n in range(30):
        send(shop, Browser(f"2001:db8:0:{n:x}::1"), ["saw7"], [n])
    assert "saw7" not in trending()


def test_browsing_that_counts_for_nobody_else_still_steers_the_visitors_own_lists(shop, folder):
    send(shop, ONE, ["saw1"], range(100))
    send(shop, Browser("192.0.2.7"), ["saw1"], [200])
    send(shop, Browser("192.0.2.7"), ["saw1", "mug1"], [201])  # the second of a household
    with Shop.train(folder) as later:
        for each in (shop, later):
            assert each.recommend(visitor=visitor(50), placement="discover")[0].item_id.startswith("saw")
            assert "saw1" not in each.recommend(visitor=visitor(201), placement="discover", n=50).item_ids


def test_no_address_is_kept(shop, folder):
    send(shop, ONE, ["saw1"], [1])
    Shop.train(folder).close()

    assert len(shop.store.events()["source"][0]) == 6
    assert not [file for file in folder.rglob("*") if file.is_file() and b"203.0.113" in file.read_bytes()]


def test_traffic_from_one_source_is_warned_of(shop):
    surge(shop, ["saw1"])
    assert not shop.health().warnings
    send(shop, ONE, ["saw1"], range(400))

    assert shop.health().warnings == shop.sources.report()["warnings"] == [ONE_SOURCE]


def test_a_crawler_stores_nothing(shop):
    assert "crawler" in send(shop, GOOGLEBOT, ["saw1"], [1]).rejected[0][1]
    relayed = {"event": "view", "item_id": "saw1", "visitor_id": "1", "user_agent": GOOGLEBOT.user_agent}
    assert shop.record([relayed, relayed | {"user_agent": "Mozilla/5.0 Firefox/130"}]).accepted == 1
    assert not shop.browser_limits.may_log(GOOGLEBOT, 10)


def test_what_one_source_or_visitor_stores_is_bounded(folder):
    with (folder / "endcap.toml").open("a") as file:
        file.write("\n[browsers]\nmegabytes_a_day = 0.6\n")  # of which 100,000 bytes at once
    with Shop(folder) as shop:
        padded = [{"event": "search", "query": "x" * 1000, "visitor_id": visitor(n)} for n in range(1000)]
        assert 100 < shop.record(padded, trusted=False, browser=ONE).accepted < 200
        assert shop.store.events()["query"].str.len_chars().max() == 200
        assert 50 < send(shop, Browser("192.0.2.7"), ["saw1"] * 1000, [-1]).accepted < 100
        assert shop.record(padded).accepted == 1000

        shop.start()
        shop.serve([Request(trusted=False, browser=ONE) for _ in range(300)])
        shop.flush()
        assert 100 < shop.store.served().height < 200


def test_a_browsers_dismissals_are_bounded(shop):
    made_up = [f"none{n}" for n in range(MOST_DISMISSALS + 100)]
    assert send(shop, ONE, made_up, [1], "dismiss").accepted == MOST_DISMISSALS
    with pytest.raises(ConfigError, match="Restore some"):
        shop.set_controls(visitor=visitor(1), dismiss={"brands": ["one more"]}, trusted=False)

    send(shop, ONE, [f"other{n}" for n in range(100)], [2], "dismiss")
    sign_ins = [
        {"event": "view", "item_id": "tea1", "user_id": "ada", "visitor_id": visitor(n)} for n in (1, 2)
    ]
    shop.record(sign_ins, trusted=False, signed={"ada"})
    assert len(shop.controls("ada").items) == MOST_DISMISSALS


def test_orders_keep_room_when_the_disk_is_nearly_full(shop, monkeypatch):
    disk = shutil.disk_usage(shop.folder.path)._replace(total=10**10, free=10**8)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: disk)
    receipt = shop.record(
        [{"event": kind, "item_id": "tea1", "user_id": "ada"} for kind in ("view", "purchase")]
    )

    assert (receipt.accepted, receipt.rejected) == (1, [(0, LOW_DISK)])
    assert shop.health().warnings == [LOW_DISK] and not shop.browser_limits.may_log(ONE, 10)


@pytest.mark.parametrize("is_sealed", [False, True])
def test_an_operator_sees_a_burst_and_drops_it(shop, folder, trending, cli, is_sealed):
    surge(shop, ["saw7", "mug7"])
    send(shop, ONE, ["saw7"], range(50))
    shop.record([{"event": "view", "item_id": "saw7", "user_id": "ada"}])
    if is_sealed:
        shop.store.seal()
    assert "saw7" in trending()

    report = json.loads(cli("sources", "list", folder, "--json").out)
    busiest = report["sources"][0]
    assert (busiest["visitors"], busiest["top_item"], busiest["is_crowd"]) == (50, "saw7", True)
    assert (report["products"][0]["item_id"], report["products"][0]["sources"]) == ("saw7", 31)
    assert busiest["source"] in cli("sources", "list", folder).out
    assert "Dropped 50 " in cli("sources", "drop", folder, "--source", busiest["source"]).out
    assert "Dropped 30 " in cli("sources", "drop", folder, "--item", "saw7").out

    assert "saw7" not in trending() and "mug7" in trending()
    assert shop.store.events().filter(item_id="saw7")["user_id"].to_list() == ["ada"]
    with pytest.raises(ConfigError, match="Name a source"):
        shop.sources.drop()

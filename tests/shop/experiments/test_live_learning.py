"""Interleaving and the two bandits, on simulated shoppers whose tastes the test knows."""

from collections import Counter
from random import Random

import pytest

from endcap.errors import ConfigError
from endcap.experiments import serving
from endcap.people.sources import Browser
from endcap.shop.privacy import erasure
from endcap.shop.shop import Shop

pytestmark = pytest.mark.slow

NEW = {"kind": "exploration", "where": "item_id IN ('tea7', 'tea8', 'tea9', 'saw9')", "share": 0.25}
ONLY = {
    name: {"rules": [{"name": "only", "action": "filter", "where": f"category = '{name}'"}]}
    for name in ("tea", "saw")
}


@pytest.fixture(autouse=True)
def _seeded(monkeypatch):
    monkeypatch.setattr(serving, "_random", Random(0))


def browse(shop, visits, chance, asking=lambda n: {}, rounds=1):
    """`chance(item, asked)` is that of a click. Returns the last round's requests and answers."""
    random = Random(1)
    for turn in range(rounds):
        clicks, seen = [], []
        for n in range(visits):
            visitor, asked = f"v{turn}-{n}", asking(n)
            seen.append((asked, body := shop.respond(visitor=visitor, n=4, **asked)))
            named = {"event": "click", "visitor_id": visitor, "recommendation_id": body["recommendation_id"]}
            clicks += [
                named | {"item_id": each["item_id"]}
                for each in body["items"]
                if random.random() < chance(each, asked)
            ]
        shop.record(clicks)
        shop.flush()
    return seen


def explored(seen):
    return Counter(
        each["item_id"] for _, body in seen for each in body["items"] if each["placed_by"] == "exploration"
    )


def test_interleaving_finds_the_better_ranker_within_the_rules(shop):
    shop.rules.save("first", {"action": "pin", "items": ["tea9"]})
    shop.rules.save("never", {"action": "block", "items": ["saw2"]})
    shop.experiments.create("t", {"kind": "interleaving", "variants": {"b": {"model": "random"}}})
    likes = {f"saw{n}" for n in range(7)}
    seen = browse(shop, 400, lambda item, _: 0.5 * (item["item_id"] in likes), lambda _: {"viewed": ["saw1"]})
    lists = [[each["item_id"] for each in body["items"]] for _, body in seen]
    assert all(each[0] == "tea9" and "saw2" not in each and len(set(each)) == 4 for each in lists)
    teams = Counter(shop.store.served()["placed_by"].explode())
    assert teams["team:b"] == pytest.approx(teams["team:control"], rel=0.15)
    result = shop.experiments.results("t")
    assert (result["verdict"], result["analysis"]["winner"]) == ("worse", "control")
    assert shop.recommend(visitor="x").item_ids == shop.recommend(visitor="x").item_ids


def test_exploration_learns_retires_obeys_and_survives_a_restart(shop, folder):
    shop.rules.save("never", {"action": "block", "items": ["saw9"]})
    shop.experiments.create("new", NEW)
    assert set(explored(browse(shop, 450, lambda item, _: 0.4 * (item["item_id"] == "tea8")))) == {
        "tea7",
        "tea8",
        "tea9",
    }
    arms = {arm["name"]: arm for arm in shop.experiments.results("new")["arms"]}
    assert {name: arm["retired"] for name, arm in arms.items()} == {"tea7": True, "tea8": False, "tea9": True}
    assert sum(arm["shown"] for arm in arms.values()) == 450
    assert shop.store.served()["propensities"].explode().drop_nulls().mean() == pytest.approx(1 / 3, abs=0.02)
    estimate = shop.experiments.estimate("new", "tea8")
    assert all(estimate[name]["low"] < 0.4 < estimate[name]["high"] for name in ("ips", "snips", "dr"))
    with Shop(folder) as restarted:
        restarted.start()
        assert explored(browse(restarted, 20, lambda *_: 0)) == {"tea8": 20}
        assert not explored(browse(restarted, 20, lambda *_: 0, lambda _: {"filter": "category = 'saw'"}))
        assert not explored(browse(restarted, 20, lambda *_: 0, lambda _: {"opted_out": True}))


def test_a_product_added_today_is_explored(shop):
    shop.experiments.create("new", {"kind": "exploration", "share": 0.25})
    shop.update_items([{"item_id": "lamp", "title": "Oak lamp"}])
    shop.flush()
    assert "lamp" in explored(browse(shop, 200, lambda *_: 0))


def test_the_contextual_bandit_learns_each_devices_strategy(shop, folder):
    shop.experiments.create("t", {"kind": "bandit", "variants": ONLY})
    best = {"mobile": "tea", "desktop": "saw"}

    def chance(item, asked):
        return 0.15 if item["item_id"].startswith(best[asked["context"]["device"]]) else 0.02

    def asking(n):
        return {"context": {"device": list(best)[n % 2]}}

    browse(shop, 300, chance, asking, rounds=2)
    with Shop(folder) as restarted:
        restarted.start()
        seen = browse(restarted, 100, chance, asking)
    assert sum(body["variant"] == best[asked["context"]["device"]] for asked, body in seen) > 88
    policy = {"use": "saw", "when": [{"context": {"device": "Mobile"}, "use": "tea"}]}
    right, even = (shop.experiments.estimate("t", each)["dr"] for each in (policy, None))
    assert even["high"] < right["low"] < 1 - 0.85**4 < right["high"]
    with pytest.raises(ConfigError, match="never tried 'mug'"):
        shop.experiments.estimate("t", "mug")


def test_a_bandit_counts_one_click_a_day_on_a_product_from_each_source(shop):
    shop.experiments.create("t", {"kind": "bandit", "variants": ONLY})
    for n in range(12):
        named = {
            "visitor_id": f"v{n}",
            "recommendation_id": shop.respond(visitor=f"v{n}")["recommendation_id"],
        }
        click = {"event": "click", "item_id": "tea1", **named}
        shop.record([click], trusted=False, browser=Browser(f"192.0.2.{n % 2}"))
        if n % 5 == 1:
            shop.flush()

    (tallies,) = shop.live.bandits._tallies.values()
    assert tallies.counts.select("shown", "rewarded").sum().row(0) == (12, 2)


def test_a_bandit_counts_a_late_click_once_and_forgets_the_erased_and_opted_out(shop, folder, send):
    shop.experiments.create("t", {"kind": "bandit", "variants": ONLY})

    def counted():
        shop.flush()
        (tallies,) = shop.live.bandits._tallies.values()
        return tallies.counts.select("shown", "rewarded").sum().row(0)

    bodies = {user: shop.respond(user) for user in ("ann", "bob", "cat")}
    assert counted() == (3, 0)
    for _ in range(2):
        for user, body in bodies.items():
            send(
                "click",
                body["items"][0]["item_id"],
                user_id=user,
                recommendation_id=body["recommendation_id"],
            )
        assert counted() == (3, 3)
    erasure.erase(folder, "ann")
    assert counted() == (2, 2)
    shop.set_controls("bob", opted_out=True)
    assert counted() == (1, 1)

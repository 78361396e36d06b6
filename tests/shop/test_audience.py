"""Customers ranked for a product."""

import shutil
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from fastapi.testclient import TestClient

from endcap import Shop
from endcap.errors import ConfigError, NotFoundError
from endcap.ranking.audience import AudienceRanker
from endcap.service.app import create_app
from endcap.shop.privacy import erasure
from endcap.shop.updating import update

AISLES = {"tea": "Loose leaf tea", "saw": "Steel hand saw", "pen": "Blue ink pen"}
ADDRESS = "Ada@example.com"


@pytest.fixture(scope="module")
def _trained(tmp_path_factory):
    """Three aisles of 12 products. Each of 150 customers buys 2 to 6 in their own, and ten also buy wine."""
    random, start = np.random.default_rng(0), datetime(2024, 1, 1, tzinfo=UTC)
    orders = [
        (f"{aisle}-{n}", f"{aisle}{item}", start + timedelta(int(random.integers(200))))
        for aisle in AISLES
        for n in range(50)
        for item in random.choice(12, 2 + n % 5, replace=False)
    ]
    orders += [(f"pen-{n}", "red", start + timedelta(190)) for n in range(10)]
    orders += [(ADDRESS, "tea1", start + timedelta(199))]
    items = [(f"{aisle}{n}", f"{title} {n}", aisle) for aisle, title in AISLES.items() for n in range(12)]
    items += [("red", "Red wine", "wine"), ("white", "White wine", "wine")]
    users = [(f"{aisle}-{n}", "trade" if n % 2 else "retail") for aisle in AISLES for n in range(50)]
    folder = tmp_path_factory.mktemp("audience") / "shop"
    Shop.train(
        folder,
        pl.DataFrame(orders, ["user_id", "item_id", "timestamp"], orient="row"),
        pl.DataFrame(items, ["item_id", "title", "category"], orient="row").with_columns(price=10.0),
        pl.DataFrame(users, ["user_id", "segment"], orient="row"),
        model="popular",
        settings={"train.backtest": False},
    ).close()
    return folder


@pytest.fixture
def shop(_trained, tmp_path):
    with Shop(shutil.copytree(_trained, tmp_path / "shop")) as opened:
        yield opened


def listed(shop, items, n=1000, **options):
    return shop.audience(items, n, **options)["user_id"].to_list()


def aisles(users):
    return {user.partition("-")[0] for user in users}


@pytest.mark.slow
def test_those_who_buy_its_like_come_first_on_scores_that_compare(shop):
    found = shop.audience("saw3", 1000, include_buyers=True)
    assert found.columns == ["user_id", "rank", "score", "reason"]
    assert found["rank"].to_list() == list(range(1, 152)) and found["score"].is_sorted(descending=True)
    assert found["score"].mean() == pytest.approx(1, abs=1e-3) and found["score"].n_unique() > 100
    best = shop.audience("saw3", 15)
    assert aisles(best["user_id"]) == {"saw"}
    assert best["reason"].str.starts_with("Because you bought Steel hand saw").all()
    assert aisles(listed(shop, ["saw3", "pen3"], 30)) == {"saw", "pen"}


def test_buyers_are_left_out_unless_asked_for(shop):
    bought = shop.engine.data.to_polars().filter(item_id="saw3")["user_id"]
    newest = listed(shop, "saw3")[0]
    shop.record([{"event": "purchase", "user_id": newest, "item_id": "saw3"}])
    assert set(listed(shop, "saw3", include_buyers=True)) - set(listed(shop, "saw3")) == {*bought, newest}


def test_a_product_added_since_training_and_a_customer_who_came_since(shop):
    shop.update_items(
        [{"item_id": "new", "title": "Steel hand saw, folding", "category": "saw", "price": 10}]
    )
    assert aisles(listed(shop, "new", 20)) == {"saw"}
    events = [("wishlist", "newcomer"), ("purchase", "saw-4"), ("dismiss", "saw-9")]
    shop.record([{"event": kind, "user_id": user, "item_id": "new"} for kind, user in events])
    reasons = dict(shop.audience("new").select("user_id", "reason").rows())
    assert reasons["newcomer"] == "You saved this" and not {"saw-4", "saw-9"} & reasons.keys()


def test_opt_outs_dismissals_and_erasure_hold_at_once(shop):
    before = listed(shop, "saw3", 15)
    shop.set_controls(before[0], opted_out=True)
    shop.set_controls(before[1], dismiss={"items": ["saw3"]})
    shop.set_controls(before[2], dismiss={"categories": ["saw"]})
    erasure.erase(shop.folder.path, before[3])
    after = listed(shop, ["saw3"], include_buyers=True)
    assert len(after) == 151 - 4 and not set(before[:4]) & set(after)
    assert before[1] not in listed(shop, ["saw3", "tea1"], include_buyers=True)


def test_a_sensitive_product_goes_only_to_those_who_chose_its_topic_and_is_never_named(shop):
    shop.record([{"event": "view", "user_id": "tea-0", "item_id": "red"}])
    shop.record([{"event": "purchase", "user_id": "tea-1", "item_id": "red"}])
    found = shop.audience("white")
    assert set(found["user_id"]) == {"tea-1", *(f"pen-{n}" for n in range(10))}
    for each in (found, shop.audience("pen3")):
        assert not each["reason"].str.contains("wine").any()


def test_rules_are_obeyed(shop):
    shop.rules.save(
        "retail only", {"action": "block", "items": ["saw3"], "audience": "user.segment = 'trade'"}
    )
    assert {int(user[4:]) % 2 for user in listed(shop, "saw3") if "-" in user} == {0}
    shop.rules.save("recalled", {"action": "block", "items": ["saw4"], "placements": ["home"]})
    with pytest.raises(ConfigError, match="'recalled' keeps saw4 out"):
        shop.audience("saw4")
    assert listed(shop, "saw4", placement="discover")


def test_a_mailing_list_narrows_it_and_gets_its_addresses_back(shop, cli, tmp_path):
    (tmp_path / "list.csv").write_text(f"Name,User ID\nA,{ADDRESS}\nB,pen-0\nC,nobody\nD,pen-0\n")
    out = tmp_path / "out.csv"
    run = cli("audience", shop.folder.path, "--item", "tea3", "--among", tmp_path / "list.csv", "--out", out)
    assert "1 of the 4 listed customers have no history" in run.err
    assert sorted(pl.read_csv(out)["user_id"]) == [ADDRESS, "pen-0"]
    assert ADDRESS not in listed(shop, "tea3")


def test_over_http_it_needs_the_secret_key(shop, monkeypatch):
    for name in ("SECRET", "PUBLIC"):
        monkeypatch.delenv(f"ENDCAP_{name}_KEY", raising=False)
    http = TestClient(create_app(shop))

    def ask(key, **body):
        return http.post(
            "/v1/audience", json=body, headers={"Authorization": f"Bearer {shop.folder.key(key)}"}
        )

    assert [each["user_id"] for each in ask("secret", items=["saw3"], n=5).json()["users"]] == listed(
        shop, "saw3", 5
    )
    assert ask("public", items=["saw3"]).status_code in (401, 403)
    assert ask("secret", items=["saw"]).status_code == 404
    assert ask("secret", items=["saw3"], n=10_001).status_code == 422


@pytest.mark.parametrize(
    ("items", "options", "message"),
    [
        ("sav3", {}, "Did you mean 'saw3'"),
        ([], {}, "1 to 100 products"),
        (["saw3"] * 101, {}, "1 to 100 products"),
        ("saw3", {"n": 0}, "whole number"),
        ("saw3", {"placement": "search"}, "personal list"),
    ],
)
def test_a_mistake_is_named(shop, items, options, message):
    with pytest.raises((ConfigError, NotFoundError), match=message):
        shop.audience(items, **options)


def test_what_was_learned_holds_through_an_update_but_not_an_erasure(shop, monkeypatch):
    before, fits, fit = listed(shop, "tea3", 20), [], AudienceRanker.__init__
    monkeypatch.setattr(AudienceRanker, "__init__", lambda self, data: fits.append(fit(self, data)))
    shop.update_items([{"item_id": "oolong", "title": "Loose leaf tea 12", "category": "tea", "price": 10}])
    shop.record([{"event": "purchase", "user_id": "tea-1", "item_id": "oolong", "order_id": "1"}])
    assert update(shop.folder.path).products == 1 and shop.refresh()
    assert len(set(listed(shop, "tea3", 20)) & set(before)) >= 18
    assert aisles(listed(shop, "oolong", 20)) == {"tea"} and not fits
    erasure.erase(shop.folder.path, "tea-1")
    shop.refresh()
    assert aisles(listed(shop, "oolong", 20)) == {"tea"} and len(fits) == 1

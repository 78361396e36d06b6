"""Batches that are sent to customers."""

import shutil
from datetime import UTC, datetime, timedelta
from time import time

import polars as pl
import pytest

from endcap import Shop
from endcap.errors import ConfigError, DataError
from endcap.shop import batch
from endcap.shop.lifecycle.tidying import tidy_after_training
from endcap.shop.privacy import erasure
from endcap.shop.settings import RetrainSettings

NOW = datetime.now(UTC)
CUSTOMERS = [f"c{n}" for n in range(60)]


@pytest.fixture(scope="module")
def _trained(tmp_path_factory):
    """Everybody buys coffee every 20 days and soap every 50. Customer n last bought coffee n % 20 days ago."""
    orders = [
        (f"c{n}", item, NOW - timedelta(days=since + gap * cycle, hours=12))
        for n in range(60)
        for item, gap, since in (("coffee", 20, n % 20), ("soap", 50, 10))
        for cycle in range(5)
    ]
    names = ["coffee", "soap", "mug", "towel"]
    folder = tmp_path_factory.mktemp("mailings") / "shop"
    Shop.train(
        folder,
        pl.DataFrame(orders, ["user_id", "item_id", "timestamp"], orient="row"),
        pl.DataFrame({"item_id": names, "title": [name.title() for name in names], "price": 10.0}),
        pl.DataFrame({"user_id": CUSTOMERS, "tier": ["gold", "plain"] * 30}),
        model="popular",
        settings={"train.backtest": False},
    ).close()
    return folder


@pytest.fixture
def shop(_trained, tmp_path):
    with Shop(shutil.copytree(_trained, tmp_path / "shop")) as opened:
        yield opened


def test_a_mailing_is_the_plain_batch_with_reasons_and_is_logged(shop):
    plain = shop.batch(n=3)
    assert shop.store.served().is_empty()
    mailed = shop.batch(n=3, mailing="spring")
    assert mailed.select(plain.columns).equals(plain)
    assert mailed.columns[5:] == ["reason", "fallback", "due_at", "recommendation_id"]
    own = mailed.filter(user_id="c1")
    assert own["reason"].to_list() == [item.reason.text for item in shop.recommend("c1", n=3)]
    logged = shop.store.served().filter(user_id="c1").select("recommendation_id", "items", "mailing")
    assert logged.rows() == [(own["recommendation_id"][0], own["item_id"].to_list(), "spring")]
    assert mailed["recommendation_id"].n_unique() == shop.store.served().height == 60


def test_clicks_and_orders_are_credited_to_it_and_a_recipient_is_no_visitor(shop):
    first = shop.batch(n=2, mailing="spring").row(0, named=True)
    about = {"item_id": first["item_id"], "visitor_id": "browser"}
    shop.record([about | {"event": "click", "recommendation_id": first["recommendation_id"]}])
    shop.record([about | {"event": "purchase", "user_id": first["user_id"], "order_id": "o1", "quantity": 3}])
    report = shop.metrics()
    (row,) = report["by_mailing"]
    assert (row["name"], row["lists"], row["clicks"], row["attributed_revenue"]) == ("spring", 60, 1, 30)
    assert (report["shop"]["visitors"], report["shop"]["conversion_rate"]) == (1, 1)
    assert [each["name"] for each in report["by_placement"]] == ["mailings"]


def test_a_hold_out_is_not_mailed_stays_the_same_and_is_counted(shop):
    shop.experiments.create("worth", {"variants": {"none": {"off": True}}, "metric": "revenue"})
    sent = [set(shop.batch(mailing="weekly", wide=wide)["user_id"]) for wide in (False, True)]
    assert sent[0] == sent[1] == {user for user in CUSTOMERS if shop.recommend(user)}
    counts = dict(shop.experiments.people("worth")["variant"].value_counts().rows())
    assert counts == {"control": len(sent[0]), "none": 60 - len(sent[0])} and 10 < counts["none"] < 50
    assert shop.batch()["user_id"].n_unique() == 60


def test_a_reminder_has_only_what_falls_due_in_its_days(shop):
    due = {
        user: [
            item.item_id
            for item in shop.recommend(user, placement="buy_again")
            if NOW < item.due_at < NOW + timedelta(7)
        ]
        for user in CUSTOMERS
    }
    reminded = shop.batch(mailing="refill", due_within=7, n=1)
    assert reminded.select("user_id", "item_id").rows() == [(user, *own) for user, own in due.items() if own]
    assert set(reminded["item_id"]) == {"coffee"} and 15 <= reminded.height <= 27
    assert shop.store.served().height == reminded.height
    shop.record([{"event": "purchase", "user_id": reminded["user_id"][0], "item_id": "coffee"}])
    assert shop.batch(mailing="refill", due_within=7)["user_id"].equals(reminded["user_id"][1:])


def test_what_was_mailed_is_remembered_until_it_expires_or_is_erased(shop):
    shop.set_controls("c2", opted_out=True)
    people = pl.DataFrame({"user_id": ["c0", "c1", "c2", "Ada@example.com"]})
    lists = shop.batch(people, mailing="spring", n=1)
    assert lists["fallback"].to_list() == [False, False, True, True]
    shop.store.seal()
    mailed = shop.store.last_mailed(["c0", "c1", "c2", "c3"])
    sent = lists.select("user_id", "item_id").rows()[:2]
    assert mailed == {user: {item: pytest.approx(time(), abs=600)} for user, item in sent}
    assert not shop.store.served()["user_id"].str.contains("(?i)ada@").any()
    erasure.erase(shop.folder.path, "c0")
    assert list(shop.store.last_mailed(["c0", "c1"])) == ["c1"]
    tidy_after_training(shop.folder, shop.store, RetrainSettings(keep_log_days=0))
    assert not shop.store.last_mailed(["c1"])


def test_a_mailing_that_fails_halfway_logs_nothing(shop, tmp_path, monkeypatch):
    monkeypatch.setattr(batch, "_SLOTS_PER_BLOCK", 1)
    requests = pl.DataFrame({"user_id": CUSTOMERS * 5, "context": ["{}"] * 299 + ["french"]})
    with pytest.raises(DataError, match=r"context\.language"):
        shop.write_batch(tmp_path / "out.csv", requests, mailing="spring")
    assert shop.store.served().is_empty() and not (tmp_path / "out.csv").exists()


def test_kept_columns_and_context_from_the_command_line(shop, cli, tmp_path):
    rule = {"action": "block", "items": ["coffee"], "audience": "context.diet = 'decaf'"}
    shop.rules.save("decaf", rule)
    lines = ["User ID;First name;Code;context.diet", "c0;=Ada;007;", "c1;Zoë;08;any"]
    (tmp_path / "in.csv").write_text("\n".join(lines), encoding="utf-8")
    flags = (
        "--mailing",
        "spring",
        "--keep",
        "first_name",
        "--keep",
        "Code",
        "--context",
        "diet=decaf",
        "--wide",
    )
    run = cli(
        "batch", shop.folder.path, "--requests", tmp_path / "in.csv", "--out", tmp_path / "out.csv", *flags
    )
    assert run.code == 0 and "Logged as the mailing 'spring'" in run.err
    written = pl.read_csv(tmp_path / "out.csv", infer_schema=False)
    assert written.select("First name", "Code").rows() == [("'=Ada", "007"), ("Zoë", "08")]
    assert ["coffee" in row for row in written.rows()] == [False, True]
    assert {"recommendation_id", "fallback", "reason_1", "due_at_1", "title_1"} <= set(written.columns)
    assert "spring" in cli("metrics", shop.folder.path, "--by", "mailing").out


def test_with_no_requests_the_customer_list_gives_the_kept_columns(shop):
    assert dict(shop.batch(n=1, keep="tier").select("user_id", "tier").rows())["c2"] == "gold"
    assert shop.batch(n=1, keep="title", placement="similar").select("request_id", "title").row(0) == (
        "coffee",
        "Coffee",
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"keep": ["nmae", "rank"]}, "Did you mean 'name'"),
        ({"keep": ["name"]}, "'rank'.*--keep"),
        ({"keep": ["name", "rank"]}, "'rank' of their own"),
        ({"due_within": 7}, "--mailing"),
        ({"mailing": "m", "due_within": 0}, "above 0"),
        ({"mailing": "m", "due_within": 7, "placement": "home"}, "Only buy_again"),
        ({"mailing": ""}, "name of a mailing"),
    ],
)
def test_a_mistake_is_named(shop, options, message):
    with pytest.raises((ConfigError, DataError), match=message):
        shop.batch(pl.DataFrame({"user_id": ["c0"], "name": ["Ada"], "rank": [1]}), **options)

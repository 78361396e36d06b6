"""A/B tests in a live shop."""

import json
from collections import Counter
from time import time

import pytest

from endcap.errors import ConfigError, ConflictError, ModelError, NotFoundError
from endcap.shop import updating
from endcap.shop.lifecycle import retraining, versions
from endcap.shop.lifecycle.rollback import rollback
from endcap.shop.lifecycle.tidying import tidy_after_training
from endcap.shop.privacy import erasure
from endcap.shop.shop import Shop
from endcap.store.records import VARIANT

pytestmark = pytest.mark.slow

DAY = 86_400
PIN = {"name": "first", "action": "pin", "items": ["saw9"]}
PINNED = {"variants": {"b": {"rules": [PIN]}}}


def variant(shop, user=None, visitor=None, **asked):
    return shop.respond(user, visitor=visitor, **asked).get("variant")


def someone_in(shop, name, **asked):
    """A visitor who would get this variant, and has not been served."""
    seen = (f"{name}{n}" for n in range(99))
    with Shop(shop.folder.path) as unstarted:
        return next(visitor for visitor in seen if variant(unstarted, visitor=visitor, **asked) == name)


def test_every_replica_gives_a_person_the_same_variant(folder, database_url):
    with Shop(folder, database_url) as shop, Shop(folder, database_url) as replica:
        shop.start()
        shop.experiments.create("t", PINNED | {"split": {"control": 3, "b": 1}})
        bodies = [shop.respond(visitor=f"v{n}") for n in range(200)]
        assert 30 < Counter(body["variant"] for body in bodies)["b"] < 70
        assert all((body["items"][0]["item_id"] == "saw9") == (body["variant"] == "b") for body in bodies)
        assert [variant(replica, visitor=f"v{n}") for n in range(200)] == [body["variant"] for body in bodies]
        assert "variant" not in shop.respond(visitor="v1", trusted=False)
        assert variant(shop) is variant(shop, visitor="v1", placement="discover") is None
        shop.flush()
        assert shop.experiments.people("t").height == 200
        shop.experiments.stop("t")
        assert variant(replica, visitor="v1") is None and not shop.store.facts.of_kind(VARIANT)


@pytest.mark.parametrize("stored_first", [True, False])
@pytest.mark.parametrize("first, second", [("b", "control"), ("control", "b")])
def test_the_first_exposure_follows_a_visitor_who_signs_in(shop, send, first, second, stored_first):
    shop.experiments.create("t", PINNED, at=time() - 9)
    phone, laptop = someone_in(shop, first), someone_in(shop, second)
    assert variant(shop, visitor=phone, context={"simulated": True, "time": time() - 5}) == first
    assert variant(shop, visitor=laptop) == second
    if stored_first:
        shop.flush()
    for browser in (laptop, phone):
        send("view", "tea1", user_id="ann", visitor_id=browser)
    shop.flush()
    assert variant(shop, "ann") == variant(shop, "ann", laptop) == variant(shop, "ann", "tablet") == first
    shop.flush()
    assert variant(shop, visitor=laptop) == variant(shop, visitor="tablet") == first
    shop.flush()
    assert shop.experiments.people("t")["variant"].to_list() == [first]


def test_a_ramp_moves_nobody_and_its_stages_stay_apart(shop):
    shop.experiments.create("t", PINNED | {"split": {"control": 9, "b": 1}, "traffic": 0.5})
    before = {n: variant(shop, visitor=f"v{n}") for n in range(300)}
    shop.flush()
    shop.experiments.ramp("t", {"control": 1, "b": 9}, 1)
    after = {n: variant(shop, visitor=f"v{n}") for n in range(300)}
    assert all(after[n] == (before[n] or after[n]) is not None for n in before)
    shop.flush()
    counts = Counter(shop.experiments.people("t").select("stage", "variant").iter_rows())
    assert counts[0, "control"] > 3 * counts[0, "b"] and counts[1, "b"] > 3 * counts[1, "control"]
    assert counts[0, "control"] + counts[0, "b"] == sum(map(bool, before.values()))


def test_a_person_counts_from_their_first_list_and_brings_only_a_past_that_was_known(shop, send):
    start = time() - 3 * DAY
    shop.experiments.create("t", PINNED, at=start)
    send("cart", "tea1", user_id="tea-buyer0", timestamp=start - 50)
    send("purchase", "tea1", user_id="tea-buyer0", timestamp=start + 50)  # before her first list
    shop.respond(
        "tea-buyer0", context={"simulated": True, "time": start + DAY + 0.5}
    )  # not on the edge of a day, which rounding decides
    send("purchase", "tea2", user_id="tea-buyer0", order_id="o", quantity=3, timestamp=start + 2 * DAY)
    send("return", "tea2", order_id="o")
    shop.respond(visitor="v", context={"simulated": True, "time": start + DAY + 1})
    send("purchase", "tea2", user_id="tea-buyer1", visitor_id="v", timestamp=start + 2 * DAY)
    shop.flush()
    columns = "first_day", "before_carts", "before_revenue", "orders", "revenue", "returned"
    assert shop.experiments.people("t").select(columns).rows() == [(1, 1, 30, 1, 30, 1), (1, 0, 0, 1, 10, 0)]


def test_a_hold_out_gives_a_verdict_incremental_revenue_and_a_sample_size(shop):
    start, events = time() - 10 * DAY, []
    shop.experiments.create("t", {"placements": ["all"], "variants": {"none": {"off": True}}}, at=start)
    assert shop.experiments.results("t")["verdict"] is None
    for n in range(1000):
        at = start + n * DAY / 100
        rows = shop.respond_page(visitor=f"v{n}", context={"simulated": True, "time": at}, n=2)["rows"]
        if n % 10 < (5 if rows else 1):
            events.append({"item_id": "tea1", "visitor_id": f"v{n}", "timestamp": at + 1, "simulated": True})
    shop.flush()
    assert "no conversions" in (early := shop.experiments.results("t"))["sentence"] and not early["verdict"]
    shop.record(events)
    result = shop.experiments.results("t")
    json.dumps(result, allow_nan=False)
    assert (result["verdict"], result["analysis"]["people"]) == ("worse", 1000)
    assert result["simulated"] and result["sentence"].startswith("Simulated")
    (gain,) = shop.metrics()["incremental"]
    assert 0 < gain["low"] < 4 * result["analysis"]["variants"][0]["people"] < gain["high"]
    size = shop.experiments.size(lift=0.2)
    assert (size["baseline"], size["people_per_day"]) == pytest.approx((len(events) / 1000, 100), rel=0.01)
    assert size["days"] == pytest.approx(size["people"] / 100, abs=1)
    assert shop.experiments.size(metric="revenue", lift=0.2, traffic=0.5)["days"] > size["days"]
    with pytest.raises(ConfigError, match="take the list off"):
        shop.experiments.promote("t", "none")
    shop.experiments.stop("t")
    shop.folder.settings.write_text(shop.folder.settings.read_text() + "\n[retrain]\nkeep_log_days = 1\n")
    shop.refresh()
    tidy_after_training(shop.folder, shop.store, shop.settings.retrain)
    assert shop.experiments.results("t")["sentence"] == result["sentence"]


def test_opt_outs_and_erasure_hold(shop, folder):
    shop.experiments.create("t", PINNED)
    assert all(variant(shop, user) for user in ("tea-buyer0", "tea-buyer1", "tea-buyer2"))
    shop.flush()
    assert VARIANT in [each["kind"] for each in shop.store.subject(["tea-buyer1"], []).export()["controls"]]
    shop.set_controls("tea-buyer0", opted_out=True)
    erasure.erase(folder, "tea-buyer1")
    assert variant(shop, "tea-buyer0") is variant(shop, "tea-buyer1") is None
    shop.flush()
    assert shop.experiments.people("t").height == 1
    assert "u:tea-buyer1" not in [person for person, *_ in shop.store.facts.of_kind(VARIANT)]


def model_of(shop, name):
    return shop.running.comparing["home"].engines[name].pipeline("home").model


def test_a_short_test_is_planned_from_what_people_do_in_its_days(shop):
    start, events = time() - 10 * DAY, []
    for n in range(600):  # a fifth buy at once, and half within a week
        shop.respond(visitor=f"v{n}", context={"simulated": True, "time": start + n})
        if n % 10 < 5:
            later = 1000 if n % 10 < 2 else 6 * DAY + 1000
            events.append(
                {"item_id": "tea1", "visitor_id": f"v{n}", "timestamp": start + later, "simulated": True}
            )
    shop.flush()
    shop.record(events)
    quick, slow = (shop.experiments.size(lift=lift) for lift in (0.95, 0.4))
    assert (quick["days"], quick["baseline"]) == (1, pytest.approx(0.2))
    assert (slow["days"], slow["baseline"]) == (7, pytest.approx(0.5))


def test_a_variants_model_is_trained_kept_through_retraining_and_promoted(shop, folder):
    shop.experiments.create("t", {"variants": {"b": {"model": "popular"}, "c": {"weight": 0.9}}})
    assert (model_of(shop, "control").name, model_of(shop, "c").config.weight) == ("cooccurrence", 0.9)
    rollback(folder)
    shop.refresh()
    assert variant(shop, "ann") is None and "paused" in shop.experiments.get("t")["problem"]
    retraining.retrain(folder, force=True)
    updating.update(folder)
    shop.refresh()
    assert model_of(shop, "b").name == "popular" and shop.experiments.get("t")["problem"] is None
    visitor = someone_in(shop, "b")
    tried = shop.recommend(visitor=visitor, viewed=["saw1"]).item_ids
    assert shop.experiments.promote("t", "b")["state"] == "promoted"
    assert shop.recommend(viewed=["saw1"]).item_ids == tried
    retraining.retrain(folder, force=True)
    shop.refresh()
    assert shop.engine.models["home"].name == "popular" and not any(
        "trial" in key for key in shop.engine.models
    )


def test_promoting_rules_changes_only_the_experiments_placements(shop):
    shop.rules.save("no tea", {"action": "block", "where": "category = 'tea'"})
    shop.experiments.create("t", {"variants": {"b": {"rules": [PIN], "without_rules": ["no tea"]}}})
    assert shop.explain("tea1", visitor=someone_in(shop, "b")).verdict != shop.explain("tea1").verdict
    shop.experiments.promote("t", "b")
    home, other = (shop.recommend(placement=name, n=20).item_ids for name in ("home", "discover"))
    assert (home[0], len(home), len(other)) == ("saw9", 20, 10) and other[0] != "saw9"


def test_promoting_a_changed_rule_leaves_the_old_one_on_other_placements(shop):
    old = {"name": "no tea", "action": "block", "where": "category = 'tea'"}
    shop.rules.save("no tea", old)
    changed = {"rules": [old | {"where": "item_id = 'tea1'"}], "without_rules": ["no tea"]}
    shop.experiments.create("t", {"variants": {"b": changed}})
    shop.experiments.promote("t", "b")
    assert [len(shop.recommend(placement=name, n=20)) for name in ("home", "discover")] == [19, 10]


def test_a_refused_promotion_changes_nothing(shop):
    shop.folder.settings.write_text(shop.folder.settings.read_text() + "\n[placements.home]\ndepth = 20\n")
    shop.refresh()
    shop.experiments.create("t", {"variants": {"b": {"model": "popular"}}})
    version = shop.version
    with pytest.raises(ConflictError, match=r"endcap\.toml"):
        shop.experiments.promote("t", "b")
    shop.refresh()
    assert (shop.version, shop.experiments.get("t")["state"]) == (version, "running")


@pytest.mark.parametrize(
    "body, message",
    [
        ({}, "needs a variant"),
        ({"variants": {"control": {}}}, "needs a variant"),
        ({"variants": {"b": {"model": "alss"}}}, "Did you mean 'als'"),
        ({"variants": {"b": {"model": "svd"}}}, "rating"),
        ({"variants": {"b": {"model": "als", "weight": 0.5}}}, "weighted"),
        ({"variants": {"b": {"off": True, "model": "als"}}}, "no other setting"),
        ({"variants": {"b": {"without_rules": ["x"]}}}, "no rule 'x'"),
        ({"variants": {"b": {"rules": [{"name": "x", "action": "block", "where": "prize > 1"}]}}}, "price"),
        ({"variants": {"a|b": {}}}, "name of a variant"),
        (PINNED | {"metric": "convertion"}, "Did you mean 'conversion'"),
        (PINNED | {"guardrails": ["joy"]}, "no metric 'joy'"),
        (PINNED | {"placements": ["hom"]}, "Did you mean 'home'"),
        (PINNED | {"split": {"b": 1}}, "a share for each"),
        (PINNED | {"traffic": 50}, "traffic"),
        (PINNED | {"kind": "interleaving"}, "two models"),
        ({"kind": "exploration", "where": "prize > 1"}, "price"),
        ({"kind": "exploration", "traffic": 0.5}, "takes no 'traffic'"),
    ],
)
def test_a_wrong_plan_is_refused_and_not_saved(folder, body, message):
    with Shop(folder) as shop:
        with pytest.raises((ConfigError, ModelError), match=message):
            shop.experiments.create("t", body)
        assert shop.experiments.list() == []


def test_changes_out_of_turn_are_refused_and_a_name_can_be_used_again(shop):
    experiments = shop.experiments
    experiments.create("t", PINNED)
    variant(shop, "ann")
    for change in (
        lambda: experiments.create("t", PINNED | {"placements": "cart"}),
        lambda: experiments.create("other", PINNED | {"placements": "all"}),
        lambda: experiments.delete("t"),
    ):
        with pytest.raises(ConflictError):
            change()
    experiments.stop("t")
    with pytest.raises(ConflictError, match="stopped"):
        experiments.ramp("t", traffic=1)
    experiments.delete("t")
    with pytest.raises(NotFoundError):
        experiments.results("t")
    experiments.create("t", PINNED)
    assert experiments.people("t").is_empty()


def test_auto_can_challenge_a_named_model_and_stays_once_promoted(shop, folder):
    shop.experiments.create("t", {"variants": {"b": {"model": "auto"}}})
    chosen = model_of(shop, "b").name
    assert chosen != model_of(shop, "control").name
    shop.experiments.promote("t", "b")
    retraining.retrain(folder, force=True)
    shop.refresh()
    assert (shop.engine.models["home"].name, shop.engine.models["discover"].name) == (chosen, "cooccurrence")


def test_a_stopped_test_is_promoted_after_a_retraining(shop, folder):
    shop.experiments.create(
        "t", {"placements": ["home", "discover"], "variants": {"b": {"model": "popular"}}}
    )
    shop.experiments.stop("t")
    retraining.retrain(folder, force=True)
    entry = shop.experiments.promote("t", "b")
    assert (entry["state"], entry["not_serving"]) == ("promoted", None)
    assert [shop.engine.models[name].name for name in ("home", "discover")] == ["popular", "popular"]


def test_click_through_counts_only_the_tested_list(shop, send):
    shop.experiments.create("t", PINNED | {"metric": "click"})
    for visitor, placement in (("here", "home"), ("elsewhere", "discover")):
        lists = {name: shop.respond(visitor=visitor, placement=name) for name in ("home", "discover")}
        item, clicked = lists[placement]["items"][0]["item_id"], lists[placement]["recommendation_id"]
        send("click", item, visitor_id=visitor, recommendation_id=clicked)
        send("cart", item, visitor_id=visitor)
    shop.flush()
    assert shop.experiments.people("t").select("clicks", "carts").rows() == [(1, 1), (0, 1)]


@pytest.mark.parametrize("placement", ["home", "built on home"])
def test_a_promotion_may_not_change_another_tests_control(shop, placement):
    shop.placements.save("built on home", {"kind": "home"})
    shop.experiments.create("old", PINNED)
    shop.experiments.stop("old")
    shop.experiments.create("new", {"placements": placement, "variants": {"b": {"diversity": {"dial": 1}}}})
    with pytest.raises(ConflictError, match="'new' is under way"):
        shop.experiments.promote("old", "b")
    assert not shop.rules.list()
    shop.experiments.stop("new")
    assert shop.experiments.promote("old", "b")["state"] == "promoted"


@pytest.mark.parametrize(
    "body",
    [
        {"variants": {"b": {"model": "cooccurrence"}}},
        {"variants": {"b": {"model": "cooccurrence"}}, "kind": "interleaving"},
        {"variants": {"a": {"model": "als"}, "b": {"model": {"name": "als"}}}},
        {"variants": {"b": {"rules": [PIN | {"placements": ["cart"]}]}}},
        {"variants": {"b": {"rules": [PIN | {"ends": "2020-01-01"}]}}},
        {"variants": {"b": {"without_rules": ["dormant"]}}},
        {"variants": {"b": {"diversity": {}}}},
    ],
)
def test_sides_that_are_the_same_are_refused(folder, body):
    with Shop(folder) as shop:
        shop.rules.save("dormant", {"action": "block", "items": ["tea1"], "enabled": False})
        with pytest.raises(ConfigError, match="the same lists"):
            shop.experiments.create("t", body)
        assert shop.experiments.create("A-A", {"variants": {"b": {}}})["state"] == "running"


def test_withdrawing_a_variant_takes_its_people_out_and_moves_nobody_else(shop):
    shop.experiments.create("t", {"variants": {"bad": {"rules": [PIN]}, "c": {"diversity": {"dial": 1}}}})
    before = {f"v{n}": variant(shop, visitor=f"v{n}") for n in range(300)}
    shop.record([{"item_id": "tea1", "visitor_id": visitor} for visitor in list(before)[::2]])
    shop.flush()
    assert list(shop.experiments.withdraw("t", "bad")["withdrawn"]) == ["bad"]
    for visitor, name in before.items():
        body = shop.respond(visitor=visitor)
        assert body.get("variant") == (None if name == "bad" else name)
        assert body["items"][0]["item_id"] != "saw9"
    assert {variant(shop, visitor=f"new{n}") for n in range(40)} == {"control", "c", None}
    shop.flush()
    analysis = shop.experiments.results("t")["analysis"]
    assert [(each["name"], each["planned_share"]) for each in analysis["variants"]] == [
        ("control", 0.5),
        ("c", 0.5),
    ]
    assert analysis["sample_ratio"]["ok"]
    with pytest.raises(ConfigError, match="control cannot"):
        shop.experiments.withdraw("t", "control")
    assert shop.experiments.withdraw("t", "c")["state"] == "stopped"


def test_a_promotion_that_was_undone_says_so(shop, folder):
    shop.experiments.create("t", {"variants": {"b": {"model": "popular", "rules": [PIN]}}})
    assert shop.experiments.promote("t", "b")["not_serving"] is None
    assert shop.engine.manifest.promoted == {"home": "t"}
    assert "home" not in [row.placement for row in shop.engine.manifest.backtest]
    rollback(folder)
    shop.refresh()
    assert "next training brings it back" in shop.experiments.get("t")["not_serving"]
    retraining.retrain(folder, force=True)
    shop.refresh()
    assert shop.experiments.get("t")["not_serving"] is None and not shop.engine.manifest.promoted
    shop.rules.delete("first")
    assert "rules have been changed" in shop.experiments.get("t")["not_serving"]


def test_a_test_and_its_promotion_push_no_earlier_training_out(shop, folder):
    for _ in range(2):
        retraining.retrain(folder, force=True)
    trainings = {each["trained_at"] for each in versions.listing(folder)}
    shop.experiments.create("t", {"variants": {"b": {"model": "popular"}}})
    shop.experiments.promote("t", "b")
    kept = versions.listing(folder)
    assert len(trainings) == 3 and {each["trained_at"] for each in kept} == trainings
    assert [each["models"]["home"] for each in kept] == ["popular", *["cooccurrence"] * 3]

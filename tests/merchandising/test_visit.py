"""The visit steers personal lists, whatever the model."""

import time

import polars as pl
import pytest

import endcap
from endcap.data.queries import Event
from endcap.engine.settings import EngineSettings

KINDS = {"tea": 14, "mug": 14, "doormat": 8, "lantern": 8}
PATTERNS = "red blue green pink grey teal gold lime plum rose sage navy rust jade".split()  # noqa: SIM905
MATS = ["doormat0", "doormat1", "doormat2"]


def read(titled=True):
    """Regulars buy tea and mugs. Others buy doormats, or lanterns."""
    rows = []
    for person in range(60):
        kinds = [("tea", "mug"), ("tea", "mug"), ("doormat",), ("lantern",)][person % 4]
        for order in range(6 if len(kinds) > 1 else 1):
            items = [
                f"{kind}{(person // 4 + order + step) % KINDS[kind]}" for kind in kinds for step in range(4)
            ]
            rows += [(f"u{person}", f"{person}-{order}", item, f"2024-03-{order + 1:02}") for item in items]
    events = pl.DataFrame(rows, ["user_id", "order_id", "item_id", "timestamp"], orient="row")
    items = [
        (f"{kind}{at}", f"{PATTERNS[at]} {kind}") for kind, count in KINDS.items() for at in range(count)
    ]
    return endcap.read(
        events, items=pl.DataFrame(items, ["item_id", "title"], orient="row") if titled else None
    )


@pytest.fixture(scope="module")
def shop():
    return endcap.train(read(), "item-knn", backtest=False)


def count(answer, kind="doormat"):
    return sum(item.startswith(kind) and item not in MATS for item in answer.item_ids)


def ago(minutes, kind="view"):
    return [Event(item, kind, time.time() - 60 * minutes) for item in MATS]


@pytest.mark.parametrize("model", ["item-knn", "popular", "ease"])
@pytest.mark.parametrize("mode", ["live", "hybrid"])
def test_a_regular_who_views_a_kind_is_shown_more_of_it_beside_the_usual(model, mode):
    settings = EngineSettings.parse({"placements": {"home": {"mode": mode}}})
    engine = endcap.train(read(), model, settings=settings, backtest=False)
    usual, after = engine.recommend("u0"), engine.recommend("u0", viewed=MATS)
    assert count(usual) == 0 and count(after) >= 2
    assert len(set(usual.item_ids) & set(after.item_ids)) >= 3


def test_it_says_why(shop):
    answer = shop.recommend("u0", viewed=MATS)
    moved = [item for item in answer if "visit" in item.moved_by]
    assert {item.reason.text for item in moved} == {"Similar to green doormat"}
    steps = shop.explain(moved[0].item_id, "u0", viewed=MATS).steps
    assert "It owes that rank to doormat2, in this visit." in [step.text for step in steps]
    assert [item.score for item in answer] == sorted((item.score for item in answer), reverse=True)


def test_the_visit_fades_as_it_ages(shop):
    counts = [count(shop.recommend("u0", events=ago(minutes))) for minutes in (0, 30, 60, 180)]
    assert counts == sorted(counts, reverse=True) and counts[0] >= 4 > counts[1] > counts[-1] == 0


def test_a_cart_steers_too_and_a_purchase_ends_the_interest(shop):
    assert count(shop.recommend("u0", events=ago(1, "cart"))) >= 2
    bought = [*ago(1), Event("doormat2", "purchase", time.time(), basket="order")]
    assert not any("visit" in item.moved_by for item in shop.recommend("u0", events=bought))


def test_two_interests_share_the_list(shop):
    answer = shop.recommend("u0", viewed=["lantern0", "doormat0", "lantern1", "doormat1"], exclude=MATS)
    assert count(answer) >= 1 and sum(item[:-1] == "lantern" for item in answer.item_ids) >= 1


@pytest.mark.parametrize("user", ["u0", None])
def test_a_search_is_part_of_the_visit(shop, user):
    answer = shop.recommend(user, events=[Event("", "search", query="lanterns")])
    assert sum(item.reason.text == "Matches your search" for item in answer) >= 2
    assert count(answer, "lantern") >= 2 and not answer.fallback and not answer.notes


def test_the_visit_obeys_rules_and_opt_outs(shop):
    assert count(shop.recommend("u0", viewed=MATS, filter="title NOT LIKE '%mat%'")) == 0
    assert shop.recommend("u0", viewed=MATS, opted_out=True).item_ids == shop.recommend().item_ids


def test_with_no_titles_the_model_says_what_is_alike():
    engine = endcap.train(read(titled=False), "item-knn", backtest=False)
    assert count(engine.recommend("u0")) == 0 and count(engine.recommend("u0", viewed=MATS)) >= 2


def test_a_model_that_has_learned_the_visit_is_left_alone(shop, monkeypatch):
    monkeypatch.setattr(shop.models["home"], "follows_visit", True, raising=False)
    assert not any("visit" in item.moved_by for item in shop.recommend("u0", viewed=MATS))


def test_a_customers_own_tastes_order_what_goes_with_their_cart(shop):
    asked = {"cart": ["tea0"], "n": 3}
    lists = {tuple(shop.recommend(f"u{person}", **asked).item_ids) for person in range(0, 60, 4)}
    assert len(lists) > 1
    assert shop.recommend("u0", opted_out=True, **asked).item_ids == shop.recommend(**asked).item_ids


def test_a_newcomers_picks_steer_a_model_that_reads_only_purchases():
    engine = endcap.train(read(), "buy-again", backtest=False)
    answer = engine.recommend(events=[Event("doormat2", "pick")])
    assert count(answer) >= 2 and "Because you picked green doormat" in [item.reason.text for item in answer]

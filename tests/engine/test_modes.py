"""Precomputed and hybrid placements, beside the live one that they are made from."""

import numpy as np
import pytest

import endcap
from endcap.data.queries import Event
from endcap.engine.engine import Engine
from endcap.engine.modes import with_stored_lists
from endcap.engine.settings import EngineSettings
from endcap.errors import ConfigError

KINDS = ("home", "discover", "similar", "cart")
MODES = ("precomputed", "hybrid")
PLACEMENTS = {f"{kind}_{mode}": {"kind": kind, "mode": mode} for kind in KINDS for mode in MODES}
PLACEMENTS["due"] = {"kind": "buy_again", "mode": "precomputed"}
SETTINGS = {"placements": PLACEMENTS, "diversity": {"dial": 0, "price_spread": False}}


@pytest.fixture(scope="module")
def trained(data):
    settings = EngineSettings.parse(SETTINGS)
    return endcap.train(data, "item-knn", settings=settings, backtest=False)


@pytest.fixture
def engine(trained):
    return Engine(trained.data, trained.models, trained.fallback, trained.settings)


@pytest.fixture(scope="module")
def regulars(data):
    return [data.users[user] for user in np.argsort(-data.histories.lengths[: len(data.users)])[:20]]


def said(answer):
    return [(item.item_id, item.reason.text) for item in answer]


@pytest.mark.parametrize("kind", ["home", "discover", "buy_again"])
def test_a_precomputed_list_is_the_live_one_while_nothing_changes(engine, regulars, kind):
    stored = "due" if kind == "buy_again" else f"{kind}_precomputed"
    for user in regulars:
        assert said(engine.recommend(user, placement=stored)) == said(engine.recommend(user, placement=kind))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("kind", ["similar", "cart"])
def test_a_products_list_is_the_live_one(engine, kind, mode):
    for item in engine.fallback.order[:10]:
        live, stored = (
            engine.recommend(item=engine.data.items[item], placement=p) for p in (kind, f"{kind}_{mode}")
        )
        assert said(stored) == said(live)


def test_the_visit_steers_a_hybrid_and_not_a_precomputed_list(engine, regulars):
    user = regulars[0]
    usual = engine.recommend(user, placement="home", n=50).item_ids
    usual += [engine.data.items[item] for item in engine.data.histories[engine.data.users.find(user)]]
    viewed = next(name for item in engine.fallback.order if (name := engine.data.items[item]) not in usual)
    before, after = (
        {mode: engine.recommend(user, placement=f"home_{mode}", viewed=seen) for mode in MODES}
        for seen in ([], [viewed])
    )

    assert after["precomputed"].item_ids == before["precomputed"].item_ids
    assert after["hybrid"].item_ids != before["hybrid"].item_ids
    assert any(item.reason.item_id == viewed and "viewed" in item.reason.text for item in after["hybrid"])


def test_a_hybrid_is_topped_up_with_what_is_trending_now(engine, regulars):
    model = engine.models["home_hybrid:hybrid"]
    pooled = model.by_person[0][engine.data.users.find(regulars[0])]
    riser = next(
        item for item in engine.fallback.order[::-1] if engine.data.offered[item] and item not in pooled
    )
    engine.models["home_hybrid:hybrid"] = model.with_trending(np.int32([riser]))
    reasons = {
        item.item_id: item.reason.kind
        for item in engine.recommend(regulars[0], placement="home_hybrid", n=60)
    }

    assert reasons[engine.data.items[riser]] == "trending"


@pytest.mark.parametrize("mode", MODES)
def test_stored_lists_obey_what_changed_since(engine, regulars, mode):
    asked = {"user": regulars[0], "placement": f"discover_{mode}"}
    sold_out, blocked, dismissed, bought, *_ = engine.recommend(**asked).item_ids
    engine.shelf.update({sold_out: {"stock": 0}})
    ruled = engine.with_rules([{"name": "no", "action": "block", "items": [blocked]}])
    now = ruled.recommend(**asked, events=[Event(dismissed, "dismiss"), Event(bought, "purchase")]).item_ids

    assert len(set(now)) == 10
    assert not {sold_out, blocked, dismissed, bought} & set(now)
    stranger = engine.recommend("nobody", placement=asked["placement"])
    assert stranger.fallback
    assert engine.recommend(**asked, opted_out=True).item_ids == stranger.item_ids


@pytest.mark.parametrize("mode", MODES)
def test_a_list_runs_on_past_its_depth_without_repeats(engine, regulars, mode):
    items = engine.recommend(regulars[0], placement=f"home_{mode}", n=120).item_ids

    assert len(items) == len(set(items)) == 120


def test_a_pool_is_drawn_from_what_the_placements_rules_allow(trained, regulars):
    rule = {"name": "cheap", "action": "filter", "where": "price < 15", "placements": ["sale", "live_sale"]}
    placements = {"sale": {"kind": "home", "mode": "precomputed", "depth": 10}, "live_sale": {"kind": "home"}}
    engine = with_stored_lists(trained.with_settings(placements=placements, rules=[rule]))

    assert said(engine.recommend(regulars[0], placement="sale")) == said(
        engine.recommend(regulars[0], placement="live_sale")
    )


def test_lists_are_saved_and_a_mode_without_lists_is_served_live(engine, regulars, tmp_path):
    engine.save(tmp_path)
    loaded = endcap.load(tmp_path)
    asked = {"user": regulars[1], "viewed": engine.data.items[3]}

    for placement in ("home_precomputed", "home_hybrid"):
        assert said(loaded.recommend(placement=placement, **asked)) == said(
            engine.recommend(placement=placement, **asked)
        )
    changed = loaded.with_settings(placements={"home": {"mode": "precomputed"}})
    assert said(changed.recommend(**asked)) == said(engine.recommend(**asked))


@pytest.mark.parametrize(("placement", "mode"), [("search", "precomputed"), ("buy_again", "hybrid")])
def test_a_mode_that_cannot_work_is_refused(placement, mode):
    with pytest.raises(ConfigError, match=f"cannot be {mode}. Make it live"):
        EngineSettings.parse({"placements": {placement: {"mode": mode}}})

import json

import polars as pl
import pytest

import endcap
from endcap.data.placements import PLACEMENTS
from endcap.engine.settings import EngineSettings
from endcap.errors import ConfigError
from endcap.evaluation.preview import preview
from endcap.models import ItemKNN
from endcap.training.backtest import engine_of
from endcap.training.replay import Replay

DEAR = {"name": "dear", "action": "block", "where": "price > 10"}


@pytest.fixture(scope="module")
def replay(data):
    return Replay(engine_of(data, "home", ItemKNN().fit(data)))


def at_home(replay, rule):
    return preview(replay, rule, placements=["home"]).effects[0]


def test_both_sides_are_what_evaluate_measures(replay, data):
    change = at_home(replay, DEAR).changes["hit_rate"]
    for rules, expected in (([], change.before), ([DEAR], change.after)):
        found = endcap.evaluate(data, "item-knn", k=10, engine_settings=EngineSettings(rules=rules))
        assert found["item-knn"]["hit_rate@10"] == pytest.approx(expected)
    assert change.difference.mean == pytest.approx(change.after - change.before)


def test_a_block_takes_its_products_out_of_lists(replay, data):
    effect = at_home(replay, DEAR)
    assert 0 < effect.replaced < effect.touched
    assert effect.changes["coverage"].difference.mean < 0
    assert len(effect.losers) == 5
    for mover in effect.losers:
        assert mover.after == 0
        assert data.catalogue.numbers("price")[data.items.find(mover.item_id)] > 10


def test_a_rule_that_matches_nothing_changes_nothing(replay):
    effect = at_home(replay, DEAR | {"where": "price > 1000000"})
    assert (effect.touched, effect.gainers, effect.losers) == (0, [], [])
    assert {change.difference.mean for change in effect.changes.values()} == {0}


def test_burying_thin_margins_raises_the_margin_shown(replay):
    effect = at_home(replay, {"action": "bury", "where": "margin < 0.5"})
    assert effect.changes["margin_shown"].difference.low > 0


def test_money_on_a_shop_worked_on_paper():
    events = pl.DataFrame(
        {
            "user_id": list("uvwxy"),
            "item_id": list("AABAB"),
            "timestamp": ["2024-01-01"] * 3 + ["2024-03-01"] * 2,
        }
    )
    data = endcap.read(events, pl.DataFrame({"item_id": ["A", "B"], "price": [20, 5], "cost": [12, 4]}))
    found = preview(
        engine_of(data, "home", endcap.models.Popular().fit(data)), DEAR, placements=["home"], k=1
    )
    changes = found.effects[0].changes
    assert (changes["revenue"].before, changes["revenue"].after) == pytest.approx((20 / 2, 5 / 2))
    assert (changes["margin"].before, changes["margin"].after) == pytest.approx((8 / 2, 1 / 2))
    json.dumps(found.to_dict(), allow_nan=False)


def test_rules_may_read_todays_stock(replay):
    assert at_home(replay, {"action": "block", "where": "stock > 30"}).touched > 0


def test_a_rule_of_the_shop_is_tried_as_if_live(replay):
    dormant = DEAR | {"enabled": False, "starts": "2999-01-01T00:00:00Z"}
    engine = replay.present.with_rules([dormant])
    assert at_home(engine, "dear").touched == at_home(replay, DEAR).touched > 0
    assert not engine.settings.rules[0].enabled


def test_a_kept_replay_fits_once(replay, monkeypatch):
    at_home(replay, DEAR)
    monkeypatch.setattr(ItemKNN, "_fit", lambda *_: pytest.fail("fitted again"))
    assert at_home(replay, DEAR | {"where": "price > 20"}).touched > 0


@pytest.mark.parametrize(
    ("rule", "words"), [("sale", "no rule 'sale'"), (DEAR | {"where": "prise > 1"}, "price")]
)
def test_a_mistake_is_named(replay, rule, words):
    with pytest.raises(ConfigError, match=words):
        preview(replay, rule)


def test_every_placement_that_a_rule_acts_on_is_measured_or_named(replay):
    engine = replay.present.with_settings(placements={"letter": {"kind": "home"}})
    everywhere = preview(engine, DEAR)
    measured = [effect.placement for effect in everywhere.effects]
    assert sorted([*measured, *everywhere.unmeasured]) == sorted([*PLACEMENTS, "letter"])
    assert {"home", "discover", "trending", "letter"} <= set(measured)
    assert "search was not measured. It has no model." in everywhere.blocks()
    named = preview(engine, DEAR | {"placements": ["home"]})
    assert [effect.placement for effect in named.effects] == ["home", "letter"]


def test_a_condition_that_the_history_cannot_replay_is_named(replay):
    found = preview(replay, DEAR | {"audience": "context.campaign = 'spring'"}, placements=["home"])
    assert found.effects[0].touched == 0 and "context.campaign" in found.notes[0]

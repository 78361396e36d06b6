import json

import pytest

from endcap.cli.app import main
from endcap.data.placements import PLACEMENTS
from endcap.data.queries import Event
from endcap.errors import ConfigError


@pytest.fixture(scope="module")
def shop(ordered):
    at = range(200)
    return ordered(
        stock=[int(i != 1) for i in at],
        brand=[{7: "x", 8: "y", 9: "y"}.get(i) for i in at],
        category=["Cigars" if i == 3 else None for i in at],
        group_id=["g" if i in (0, 4) else None for i in at],
    ).with_rules(
        [
            {"name": "recall", "action": "block", "items": "2"},
            {"name": "old", "action": "bury", "items": "5"},
            {"name": "one each", "action": "cap", "by": "brand", "max": 1},
            {"name": "hero", "action": "pin", "items": "150", "position": 2},
        ]
    )


@pytest.mark.parametrize(
    ("item", "verdict"),
    [
        (0, "Shown at position 1"),
        (1, "sold out"),
        (2, "'recall' blocks it"),
        (3, "sensitive (tobacco)"),
        (4, "Shown at position 1"),
        (5, "'old' multiplies its relevance by 0.1"),
        (6, "dismissed it"),
        (7, "dismissed its brand"),
        (9, "'one each' allows"),
        (10, "does not meet the filter"),
        (11, "The request excludes it"),
        (60, "ranks it 53"),
        (150, "Shown at position 2: Picked by the shop"),
        (199, "not among the 100 best"),
    ],
)
def test_why_a_product_is_or_is_not_shown(shop, item, verdict):
    asked = {
        "events": [Event("6", "dismiss")],
        "dismissed_brands": ["x"],
        "filter": "item_id <> '10'",
        "exclude": 11,
    }
    assert verdict in shop.explain(item, n=5, **asked).verdict


@pytest.mark.parametrize("placement", PLACEMENTS)
def test_an_explanation_agrees_with_the_list(plain, placement):
    asked = {"user": "C0002", "placement": placement, "item": "P0003", "query": "mug"}
    shown = plain.recommend(**asked).item_ids
    for item in [*shown, *plain.data.items.names[:30]]:
        traced = plain.explain(item, **asked)
        assert traced.position == (shown.index(item) + 1 if item in shown else None)
        assert any(step.outcome == "stopped" for step in traced.steps) == (item not in shown)
        json.dumps(traced.to_dict(), allow_nan=False)


def test_an_unknown_product_or_a_browser_is_refused(shop):
    with pytest.raises(ConfigError, match="no product"):
        shop.explain("nothing")
    with pytest.raises(ConfigError, match="secret key"):
        shop.explain("0", trusted=False)


@pytest.mark.slow
def test_the_command(plain, tmp_path, capsys):
    item = plain.recommend("C0001")[0].item_id
    plain.save(tmp_path)

    def run(*more):
        with pytest.raises(SystemExit) as ended:
            main(["explain", str(tmp_path), "--user", "C0001", "--item", item, *more])
        return ended.value.code, "".join(capsys.readouterr())

    assert '"position": 1' in run("--json")[1]
    with (tmp_path / "endcap.toml").open("a") as file:
        file.write(
            f'\n[[rules]]\nname = "recall"\naction = "block"\nitems = ["{item}"]\nstarts = 2020-01-01\n'
        )
    code, text = run()
    assert code == 0 and "Not shown. The rule 'recall' blocks it." in text
    with (tmp_path / "endcap.toml").open("a") as file:
        file.write('where = "prise > 1"\n')
    code, text = run()
    assert code == 2 and "Did you mean 'price'" in text


def test_a_product_that_a_boost_pushed_out_is_told_of_the_rule(ordered):
    engine = ordered(title=[f"Blue glazed mug {at}" for at in range(20)], settings={"diversity": {}})
    engine = engine.with_rules([{"name": "push", "action": "boost", "items": ["8", "9"], "strength": 10}])
    assert engine.explain("2", n=3).verdict.endswith("The rule 'push' moved 2 products past it.")


def test_a_pin_that_lost_its_slot_is_told_who_took_it(ordered):
    pins = [
        {"name": name, "action": "pin", "where": f"item_id = '{item}'", "position": 2}
        for name, item in (("first", 150), ("second", 160))
    ]
    engine = ordered(200).with_rules(pins)
    assert engine.explain("160").verdict == (
        "Not shown. The rule 'second' would put it at position 2, "
        "but the rule 'first' comes first, and gave that to 150."
    )
    assert "position 2, which this list does not reach" in engine.explain("150", n=1).verdict


def test_no_rule_is_blamed_where_none_is_in_force(ordered):
    engine = ordered(price=[1] * 6 + [5] * 6 + [9] * 6, settings={"diversity": {"dial": 0}})
    engine = engine.with_settings(diversity={"dial": 0, "price_spread": True})
    engine.shelf.update({str(at): {"price": 0.5} for at in range(6)})
    assert engine.explain("4", n=5).verdict.endswith("Price spread put 1 product ahead of it.")

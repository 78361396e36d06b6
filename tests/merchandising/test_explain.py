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
        (4, "its variant 0"),
        (5, "'old' multiplies its relevance by 0.1"),
        (6, "dismissed it"),
        (7, "dismissed its brand"),
        (9, "'one each' allows"),
        (10, "does not meet the filter"),
        (11, "The request excludes it"),
        (60, "ranks it 54"),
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

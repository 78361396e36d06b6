import polars as pl
import pytest

import endcap
from endcap.cli import main
from endcap.shop.lifecycle import versions
from endcap.shop.lifecycle.rollback import rollback
from endcap.shop.privacy.erasure import erase
from endcap.shop.updating import update

pytestmark = pytest.mark.slow


def orders(*rows):
    lines = [
        (user, f"{user}-{day}", item, f"2025-03-{day:02}")
        for user, day, items in rows
        for item in items.split()
    ]
    return pl.DataFrame(lines, ["user_id", "order_id", "item_id", "timestamp"], orient="row")


def ids(answer):
    return [each.item_id for each in answer]


@pytest.fixture
def folder(tmp_path):
    history = orders(*[(f"u{at}", 1 + at, "tea mug" if at % 2 else "saw nails") for at in range(12)])
    endcap.Shop.train(tmp_path / "shop", history, model="cooccurrence").close()
    return tmp_path / "shop"


def test_the_command_folds_in_an_export_once_and_can_be_rolled_back(folder, tmp_path, capsys):
    orders(*[(f"n{at}", 14, "saw goggles") for at in range(10)]).write_csv(export := tmp_path / "new.csv")
    with pytest.raises(SystemExit) as stop:
        main(["update", str(folder), str(export)])
    assert stop.value.code == 0
    assert "+20 events, +10 customers, +1 products" in capsys.readouterr().out
    assert update(folder, export)[1:4] == (0, 0, 0)
    with endcap.Shop(folder) as shop:
        assert ids(shop.recommend(cart=["saw"], n=1)) == ["goggles"]
        assert ids(shop.recommend("n0", placement="discover", n=1)) == ["nails"]
    first = versions.listing(folder)[-1]
    assert {each["trained_at"] for each in versions.listing(folder)} == {first["trained_at"]}
    rollback(folder, first["version"])
    with endcap.Shop(folder) as shop:
        assert ids(shop.recommend(cart=["saw"], n=1)) == ["nails"]


def test_live_events_are_learned_and_not_counted_twice(folder):
    events = [
        {"user_id": f"n{at}", "order_id": f"o{at}", "item_id": item, "event": "purchase"}
        for at in range(30)
        for item in ("tea", "nails")
    ]
    with endcap.Shop(folder) as shop:
        assert shop.record(events).accepted == 60
        assert update(folder)[1:4] == (60, 30, 0)
        assert update(folder)[1:4] == (0, 0, 0)
        shop.refresh()
        assert ids(shop.recommend(cart=["tea"], n=1)) == ["nails"]
        assert shop.engine.summary["updates"] == 2


def test_an_export_that_withdraws_the_range_changes_nothing(folder):
    before = versions.listing(folder)
    sold_out = pl.DataFrame(
        {"item_id": ["tea", "mug", "saw", "nails"], "title": list("ABCD"), "stock": [0] * 4}
    )
    with pytest.raises(endcap.ConfigError, match="products on sale"):
        update(folder, items=sold_out)
    assert versions.listing(folder) == before


def test_there_must_be_a_model(tmp_path):
    with pytest.raises(endcap.EndcapError, match="train"):
        update(tmp_path / "nothing")


@pytest.mark.parametrize(
    "model", ["cooccurrence", "item2vec", {"name": "weighted", "models": ["als", "item-knn"]}]
)
@pytest.mark.parametrize("leaves", ["erased", "opted out"])
def test_an_update_forgets_somebody_as_a_retrain_would(tmp_path, model, leaves):
    others = [(f"u{at}", 1 + at, "tea mug" if at % 2 else "saw nails") for at in range(12)]
    endcap.Shop.train(
        folder := tmp_path / "shop", orders(("only", 3, "tea saw"), *others), model=model
    ).close()

    def scores():
        with endcap.Shop(folder) as shop:
            return {each.item_id: each.score for each in shop.recommend(cart=["tea"])}

    before = scores()
    if leaves == "erased":
        erase(folder, "only")
    else:
        with endcap.Shop(folder) as shop:
            shop.set_controls("only", opted_out=True)
    update(folder)
    after = scores()
    endcap.Shop.train(folder).close()
    assert after == scores() != before

"""A shop folder written by a released version opens, whole, in every later one.

Never rewrite these folders. When the format changes, add the new version's beside them.
Each archive has the folder and the lists that its own version gave. 0.2.0 (commit 12e0594) also has
`facts.json`: who and what its live events, product changes and controls were about.
"""

import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

import endcap

RELEASED = Path(__file__).parent / "released"


def unpacked(version, into):
    shutil.unpack_archive(RELEASED / f"{version}.zip", into)
    return into


@pytest.fixture
def first_folder(tmp_path):
    return unpacked("0.1.0", tmp_path)


def test_the_first_version_gives_the_lists_that_it_gave(first_folder):
    """They rest on the models, the live events, a stock change, a stored rule and a hashed address."""
    with endcap.Shop(first_folder / "shop") as shop:
        for asked, listed in json.loads((first_folder / "lists.json").read_text()):
            if "query" in asked:  # search is fitted again on opening, and orders its matches anew
                assert set(listed) <= set(shop.recommend(**asked | {"n": 100}).item_ids)
            else:
                assert shop.recommend(**asked).item_ids == listed
        assert [rule.name for rule in shop.rules.list()] == ["nothing dear"]


@pytest.mark.slow
def test_the_first_versions_history_trains_again(first_folder):
    before = endcap.load(first_folder / "shop").data
    after = endcap.Shop.train(first_folder / "shop", model="popular").engine.data
    assert after.n_events == before.n_events + 1  # the live purchase
    assert after.users.find("ada@mail.example") >= 0


@pytest.fixture(scope="module", params=["as opened", "retrained"])
def shop(request, tmp_path_factory):
    folder = unpacked("0.2.0", tmp_path_factory.mktemp("released")) / "shop"
    if request.param == "retrained":
        endcap.Shop.train(folder, model="item-knn").close()
    with endcap.Shop(folder) as opened:
        yield opened


@pytest.fixture(scope="module")
def facts(tmp_path_factory):
    folder = unpacked("0.2.0", tmp_path_factory.mktemp("facts"))
    return SimpleNamespace(**json.loads((folder / "facts.json").read_text()))


def test_the_second_version_gives_the_lists_and_reasons_that_it_gave(tmp_path, facts):
    same = []
    with endcap.Shop(unpacked("0.2.0", tmp_path) / "shop") as shop:
        for recorded in json.loads((tmp_path / "lists.json").read_text()):
            # Search orders its matches anew, and it is what finds the neighbours of an added product here.
            if "query" in recorded["asked"] or recorded["asked"].get("item") == facts.added:
                assert set(recorded["items"]) <= set(
                    shop.recommend(**recorded["asked"] | {"n": 100}).item_ids
                )
                continue
            answer = shop.recommend(**recorded["asked"])
            # The visit and product types now move a few products.
            reasons = dict(zip(recorded["items"], recorded["reasons"], strict=True))
            kept = [item for item in answer if item.item_id in reasons]
            assert len(answer) == len(reasons) and len(kept) >= 0.7 * len(reasons), recorded["asked"]
            # A pair with too few buyers is no longer "often chosen", but it still names its source.
            same += [
                reasons[each.item_id].removeprefix("Often chosen with ") in each.reason.text for each in kept
            ]
    # Reasons are now held to be true: a faint link, or a glance of months ago, gives way to another.
    assert sum(same) >= 0.8 * len(same), (sum(same), len(same))


def test_it_gains_the_placement_together(tmp_path):
    with endcap.Shop(unpacked("0.2.0", tmp_path) / "shop") as shop:
        bestsellers = shop.recommend(n=10).item_ids
        assert any(shop.recommend(item=item, placement="together").items for item in bestsellers)


@pytest.mark.slow
def test_its_product_changes_hold(shop, facts):
    repriced, price = facts.repriced
    assert facts.sold_out not in shop.recommend(n=500).item_ids
    assert shop.recommend(filter=f"price = {price}").item_ids == [repriced]
    assert facts.added in shop.recommend(query="smoked green tea").item_ids


def test_its_rules_hold_as_last_edited(shop, facts):
    assert {rule.name for rule in shop.rules.list()} == {"not this one", "cheap first"}
    assert [rule.where for rule in shop.engine.settings.rules if rule.where] == ["price < 10"]
    assert facts.blocked not in shop.recommend(n=500).item_ids


def test_its_experiment_goes_on_with_everyone_in_their_variant(shop, facts):
    variants = {user: shop.respond(user, placement="discover")["variant"] for user in facts.variants}
    assert variants == facts.variants
    assert len(shop.experiments.people("variety")) == len(facts.variants)


def test_its_live_orders_count_unless_cancelled(shop, facts):
    assert "P0032" not in shop.recommend("ada@mail.example", placement="discover", n=500).item_ids
    new_to_them = shop.recommend(facts.regular, placement="discover", n=500).item_ids
    assert "P0031" not in new_to_them
    assert "P0033" in new_to_them


def test_its_controls_hold(shop, facts):
    customer, dismissed = facts.dismissed
    assert dismissed not in shop.recommend(customer, n=500).item_ids
    assert shop.controls(facts.opted_out).opted_out
    assert shop.recommend(facts.opted_out).item_ids == shop.recommend().item_ids


def test_the_erased_customer_stays_erased(shop, facts):
    assert shop.recommend(facts.erased).item_ids == shop.recommend().item_ids
    assert shop.recommend(facts.erased, placement="buy_again").item_ids == []

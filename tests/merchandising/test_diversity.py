import polars as pl
import pytest

import endcap

COLOURS = ["red", "blue", "green", "pink", "grey", "teal", "gold", "lime", "plum", "rose", "sage", "navy"]
OTHERS = [
    f"{first} {second}"
    for first, second in zip(
        ["oak", "tin", "wool", "clay", "silk", "jute", "cork", "reed", "iron", "moss"],
        ["lamp", "jug", "rug", "pot", "fan", "mat", "peg", "urn", "key", "hat"],
        strict=True,
    )
]


def top(engine, user=None, **asked):
    return [int(item) for item in engine.recommend(user, **asked).item_ids]


def alike(engine, user=None, **asked):
    return sum(item < len(COLOURS) for item in top(engine, user, **asked))


@pytest.mark.parametrize("title", ["JUMBO BAG {}", "{} glazed mug", "Acme Yoghurt, {}", "Yoghurt"])
def test_by_default_one_kind_of_thing_does_not_fill_a_list(ordered, title):
    titles = [title.format(colour) for colour in COLOURS] + [f"Acme {name}" for name in OTHERS] + [None] * 80
    plain = ordered(title=titles, brand=["Acme"] * len(titles))
    varied = plain.with_settings(diversity={})
    assert alike(plain) == 10 and 3 <= alike(varied) <= 4
    assert top(varied)[:3] == [0, 1, 2]
    assert any("diversity" in item.moved_by for item in varied.recommend())
    assert alike(varied, item="30") == 10
    counts = [alike(plain.with_settings(diversity={"dial": dial})) for dial in (0, 0.05, 0.25, 0.7, 1)]
    assert counts == sorted(set(counts), reverse=True) and counts[-1] == 1


def test_someone_who_buys_several_of_a_kind_may_have_them(ordered):
    titles = ["Yoghurt"] * len(COLOURS) + OTHERS + [None] * 80
    engine = ordered(title=titles, bought={"ada": [0, 1, 2, 3, 4, 5]}, settings={"diversity": {}})
    assert alike(engine, "ada") == 6 > alike(engine)


@pytest.mark.parametrize("sign", [1, -1])
def test_nobody_is_shown_only_dear_or_only_cheap_things(ordered, sign):
    engine = ordered(price=[100.0 + sign * at for at in range(60)], settings={"diversity": {}})
    answer = engine.recommend()
    assert top(engine) == [*range(9), 20] and answer[9].placed_by == "price_spread"


def test_a_serendipity_slot_leaves_the_persons_categories(ordered):
    shop = ordered(category=["tea"] * 20 + ["mugs"] * 20 + ["seeds"] * 20, bought={"ada": [0, 25]})
    answer = shop.with_settings(diversity={"dial": 0, "serendipity": 1}).recommend("ada", n=4)
    assert answer.item_ids == ["0", "1", "2", "40"] and answer[3].placed_by == "serendipity"


def test_a_list_holds_one_variant_of_a_product_however_many_lead(ordered):
    engine = ordered(group_id=["shirt"] * 250 + ["sock", "sock", None, None])
    assert engine.recommend(n=5).item_ids == ["shirt", "sock", "252", "253"]
    assert engine.recommend(item="3").item_ids == ["sock", "252", "253"]


def test_a_placement_may_have_its_own_diversity(ordered):
    titles = ["Yoghurt"] * len(COLOURS) + OTHERS
    engine = ordered(
        title=titles, settings={"placements": {"mail": {"kind": "home", "diversity": {"dial": 1}}}}
    )
    assert (alike(engine), alike(engine, placement="mail")) == (10, 1)


def test_a_cart_holds_two_of_a_kind(ordered):
    titles = [f"{colour} milk" for colour in COLOURS] + OTHERS + [None] * 80
    engine = ordered(title=titles, settings={"diversity": {}})
    assert alike(engine, cart=["20"]) == 2 and not engine.recommend(cart=["20"]).notes
    assert "the 2 like it that diversity allows" in engine.explain("2", cart=["20"]).verdict
    assert alike(engine.with_settings(diversity={"max_per_type": None}), cart=["20"]) > 2


def test_that_cap_gives_way_in_a_shop_with_few_kinds(ordered):
    titles = [f"{colour} {kind}" for kind in ("milk", "bread") for colour in COLOURS]
    answer = ordered(title=titles, settings={"diversity": {}}).recommend(cart=["23"])
    assert [sum(kind in item.title for item in answer) for kind in ("milk", "bread")] == [5, 5]
    assert not answer.notes


def test_a_set_that_the_cart_has_begun_may_be_completed():
    titles = [f"{colour} tote" for colour in COLOURS] + OTHERS
    lines = [
        (f"order{order}", str(item))
        for order in range(40)
        for item in (*((order + step) % 6 for step in range(5)), 12 + order % 10)
    ]
    items = pl.DataFrame({"item_id": map(str, range(len(titles))), "title": titles})
    data = endcap.read(pl.DataFrame(lines, ["order_id", "item_id"], orient="row"), items=items)
    engine = endcap.train(data, "cooccurrence", backtest=False)
    assert alike(engine, cart=["0"]) >= 5 and alike(engine, cart=["12"]) == 2
    assert alike(engine.with_settings(diversity={"max_per_type": 2}), cart=["0"]) == 2

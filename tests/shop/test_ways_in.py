"""Every way to ask for a list, and every copy of an engine, obeys what the shop has stored."""

import copy
import json
import pickle
import shutil
from itertools import count

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import endcap
from endcap.engine.parts import with_parts
from endcap.engine.requests import Request

pytestmark = pytest.mark.slow

ITEMS = [f"{aisle}{n}" for aisle in ("tea", "mug") for n in range(6)]
CUSTOMER = "tea0-buyer"
CAP = {"name": "own", "action": "cap", "by": "category", "max": 50}
# Each makes a copy, and says whether it removes the rules that the shop has then.
COPIES = {
    "with no rules": (lambda engine: engine.with_rules([]), True),
    "with other rules": (lambda engine: engine.with_rules([CAP]), True),
    "with the same rules": (lambda engine: engine.with_rules(engine.settings.rules), False),
    "with other diversity": (lambda engine: engine.with_settings(diversity={"dial": 0.5}), False),
    "with the same settings": (lambda engine: engine.with_settings(engine.settings), False),
    "shallow": (copy.copy, False),
    "deep": (copy.deepcopy, False),
    "pickled": (lambda engine: pickle.loads(pickle.dumps(engine)), False),
}
SHAPES = [
    {"placement": "home"},
    {"placement": "discover"},
    {"placement": "buy_again"},
    {"placement": "trending"},
    {"placement": "similar", "item": "tea5"},
    {"placement": "cart", "cart": ["tea5"]},
    {"placement": "search", "query": "tea"},
]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    orders = [
        (f"{aisle}{n}-buyer", f"{aisle}{n}-{visit}", f"{aisle}{(n + step) % 6}", f"2024-0{visit}-{n + 1:02}")
        for aisle in ("tea", "mug")
        for n in range(12)
        for visit in (1, 2)
        for step in range(3)
    ]
    events = pl.DataFrame(orders, ["user_id", "order_id", "item_id", "timestamp"], orient="row")
    items = pl.DataFrame({"item_id": ITEMS}).with_columns(
        title=pl.col("item_id").str.head(3) + " " + pl.col("item_id"),
        category=pl.col("item_id").str.head(3),
        stock=5,
    )
    folder = tmp_path_factory.mktemp("ways") / "shop"
    endcap.Shop.train(folder, events, items, model="cooccurrence").close()
    return folder


def lists_of(recommender, user):
    """The ids of every list that an engine or a shop gives this person."""
    found = [recommender.recommend(user, n=20, **shape).item_ids for shape in SHAPES]
    found += [row.item_ids for row in recommender.page(user)]
    found.append([item for item in ITEMS if recommender.explain(item, user, n=20).position])
    requests = [Request.of(user, n=20, **shape) for shape in SHAPES]
    if isinstance(recommender, endcap.Shop):
        bodies = [recommender.respond(user, n=20), *recommender.respond_page(user)["rows"]]
        found += [[item["item_id"] for item in body["items"]] for body in bodies]
        found += [answer.item_ids for answer in recommender.serve(requests)]
        return [*found, recommender.batch(pl.DataFrame({"user_id": [user]}), n=20)["item_id"].to_list()]
    found += [answer.item_ids for answer in recommender.answer(requests)]
    found += [[recommender.shelf.ids[item] for item in items] for items, _ in recommender.lists(requests)]
    return [*found, recommender.onboarding.items(20)]


def test_every_way_in_and_every_copy_obeys_an_opt_out_the_stock_and_the_blocks(trained, tmp_path):
    examples = count()

    @settings(max_examples=12, deadline=None, derandomize=True)
    @given(st.permutations([*COPIES, "opt out", "sell out", "block", "block again"]), st.permutations(ITEMS))
    def check(steps, items):
        folder = shutil.copytree(trained, tmp_path / str(next(examples)))
        with endcap.Shop(folder) as shop, endcap.Shop(folder) as elsewhere:
            # Each engine, with the blocked products whose rule it has removed.
            engines = [(shop, set()), (shop.engine, set()), (endcap.load(folder), set())]
            choices, blocked = engines[-1][0].onboarding, set()
            assert lists_of(shop, CUSTOMER) != lists_of(shop, "nobody")
            for step, item in zip(steps, items, strict=True):
                if step == "opt out":
                    elsewhere.set_controls(CUSTOMER, opted_out=True)
                elif step == "sell out":
                    elsewhere.update_items([{"item_id": (sold_out := item), "stock": 0}])
                elif step.startswith("block"):
                    elsewhere.rules.save(step, {"action": "block", "items": [item]})
                    blocked.add(item)
                else:
                    make, removes = COPIES[step]
                    source, removed = engines[-1 - ITEMS.index(item) % 2]
                    engines.append((make(source), set(blocked) if removes else removed))
            for engine, removed in engines:
                lists = lists_of(engine, CUSTOMER)
                assert lists == lists_of(engine, "nobody")
                assert {item for each in lists for item in each} == set(ITEMS) - {sold_out} - (
                    blocked - removed
                )
            assert set(choices.items(20)).isdisjoint({sold_out, *blocked})

    check()


def test_a_copy_without_rules_keeps_an_opt_out(trained, tmp_path):
    with endcap.Shop(folder := shutil.copytree(trained, tmp_path / "shop")) as shop:
        shop.set_controls(CUSTOMER, opted_out=True)
    answer = endcap.load(folder).with_rules([]).recommend(CUSTOMER)
    assert answer.fallback and "bought" not in json.dumps(answer.to_dict())


def test_onboarding_that_was_read_obeys_a_later_block(trained, tmp_path):
    engine = endcap.load(folder := shutil.copytree(trained, tmp_path / "shop"))
    first = engine.onboarding.items(3)[0]
    with endcap.Shop(folder) as shop:
        shop.rules.save("recall", {"action": "block", "items": [first]})
    assert first not in engine.onboarding.items(12)


def test_serving_changes_no_fitted_model(trained, tmp_path):
    with endcap.Shop(shutil.copytree(trained, tmp_path / "shop")) as shop:
        shop.warm()
        models = list(with_parts(shop.engine.models.values()))
        before = [pickle.dumps(vars(model)) for model in models]
        shop.record([{"event": "view", "item_id": "mug4", "visitor_id": f"v{n}"} for n in range(20)])
        assert shop.recommend(placement="trending")[0].item_id == "mug4"
        lists_of(shop, CUSTOMER)
        assert [pickle.dumps(vars(model)) for model in models] == before

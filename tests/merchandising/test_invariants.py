"""Over random catalogues, rules and requests, nothing breaks a block, a filter, stock or a dismissal."""

from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from endcap.data.queries import Event
from endcap.engine.requests import Request
from endcap.errors import ConfigError

pytestmark = pytest.mark.slow

WHERE = {
    "price < 5": lambda product: product["price"] is not None and product["price"] < 5,
    "price >= 3": lambda product: product["price"] is not None and product["price"] >= 3,
    "brand = 'a'": lambda product: product["brand"] == "a",
    "brand <> 'b'": lambda product: product["brand"] not in ("b", None),
    "category IN ('x', 'y')": lambda product: product["category"] in ("x", "y"),
}
products = st.fixed_dictionaries(
    {
        "price": st.none() | st.integers(1, 9).map(float),
        "brand": st.sampled_from(["a", "b", "c", None]),
        "category": st.sampled_from(["x", "y", "z", None]),
        "title": st.sampled_from(["Jumbo bag red", "Jumbo bag blue", "Mug", None]),
        "stock": st.sampled_from([5, 5, 5, 0]),
    }
)
ids = st.lists(st.integers(0, 11).map(str), max_size=3, unique=True)
choices = st.fixed_dictionaries({"where": st.sampled_from(list(WHERE))}) | st.fixed_dictionaries(
    {"items": ids}
)
few = st.integers(1, 4)


def action(name, **fields):
    return st.fixed_dictionaries({"action": st.just(name), **fields})


actions = st.one_of(
    *map(action, ("block", "filter", "boost", "bury")),
    action("pin", position=few),
    action("collection", position=few, slots=few),
    action("sponsored", positions=st.lists(few, min_size=1)),
    action("cap", by=st.sampled_from(["brand", "price_tier", None]), max=few),
    action("quota", min=few),
    action("new", share=st.just(0.3)),
)
requests = st.fixed_dictionaries(
    {
        "placement": st.sampled_from(["home", "cart", "trending"]),
        "n": st.integers(1, 14),
        "filter": st.none() | st.sampled_from(list(WHERE)),
        "exclude": ids,
        "cart": ids,
        "events": ids.map(lambda names: [Event(name, "dismiss") for name in names]),
        "dismissed_brands": st.sampled_from([(), ("C",)]),
        "dismissed_categories": st.sampled_from([(), ("z",)]),
        "explore": st.dictionaries(few, ids, max_size=1),
        "opted_out": st.booleans(),
    }
)


def chosen(rule, name, product):
    return WHERE[rule["where"]](product) if "where" in rule else name in rule["items"]


@settings(max_examples=150)
@given(
    st.lists(products, min_size=12, max_size=45),
    st.lists(st.tuples(choices, actions), max_size=7),
    st.lists(requests, min_size=1, max_size=3),
    st.sampled_from([0, 0.2, 1]),
)
def test_precedence(ordered, catalogue, drawn, asked, dial):
    columns = {name: [product[name] for product in catalogue] for name in catalogue[0]}
    diversity = {"dial": dial, "serendipity": 1}
    engine = ordered(**columns, settings={"diversity": diversity, "merchandising": {"shortlist": 10}})
    rules = []
    for at, (choice, does) in enumerate(drawn):
        try:
            engine = engine.with_rules([*rules, rule := {"name": str(at), **choice, **does}])
            rules.append(rule)
        except ConfigError:
            continue
    catalogue = {str(at): product for at, product in enumerate(catalogue)}
    has_titles = 2 * sum(product["title"] is not None for product in catalogue.values()) > len(catalogue)
    for request, answer in zip(asked, engine.answer([Request(**each) for each in asked]), strict=True):
        barred = [*request["exclude"], *request["cart"], *(event.item for event in request["events"])]
        eligible = {
            name
            for name, product in catalogue.items()
            if product["stock"]
            and (product["title"] or not has_titles)
            and name not in barred
            and (not request["filter"] or WHERE[request["filter"]](product))
            and not (request["dismissed_brands"] and product["brand"] == "c")
            and not (request["dismissed_categories"] and product["category"] == "z")
            and not any(chosen(rule, name, product) for rule in rules if rule["action"] == "block")
            and all(chosen(rule, name, product) for rule in rules if rule["action"] == "filter")
        }
        n, shown = request["n"], answer.item_ids
        assert set(shown) <= eligible
        assert len(set(shown)) == len(shown) == min(n, len(eligible))
        assert (len(shown) < n) == any("eligible" in note and "Only" in note for note in answer.notes)
        assert sum(item.sponsored for item in answer) <= n / 4
        assert [item.score for item in answer] == sorted((item.score for item in answer), reverse=True)
        assert answer.item_ids == engine.recommend(**request).item_ids

        pinned = any(rule["action"] in ("pin", "collection") for rule in rules)
        if not pinned and not any("gave way" in note for note in answer.notes):
            for cap in (rule for rule in rules if rule["action"] == "cap" and rule["by"] != "price_tier"):
                counted = [catalogue[name] for name in shown if chosen(cap, name, catalogue[name])]
                counts = Counter(product["brand"] if cap["by"] else "all" for product in counted)
                assert all(count <= cap["max"] for bucket, count in counts.items() if bucket)

        while answer.next_cursor:
            answer = engine.recommend(**request, cursor=answer.next_cursor)
            shown += answer.item_ids
        assert set(shown) <= eligible
        assert sorted(shown) == sorted(eligible)

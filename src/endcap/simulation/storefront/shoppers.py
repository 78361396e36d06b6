"""Sample shoppers. They are made up, so that the storefront shows no real customer's history."""

from time import time
from typing import NamedTuple

from endcap.data.events import DAY
from endcap.engine.requests import Recommendation
from endcap.quoting import quoted
from endcap.shop.shop import Shop

_MOST_SHOPPERS, _ORDERS = 6, 6
_DAYS_APART = 35  # which also keeps their orders out of the console's last month


class Sample(NamedTuple):
    id: str
    taste: str
    bought: str


def make_samples(shop: Shop) -> list[Sample]:
    """One for each of the largest categories or, where there are none, for each of a few well-known products."""
    samples = []
    for number, (liking, products) in enumerate(_tastes(shop), 1):
        if not products:
            continue
        name = f"sample-shopper-{number}"
        orders = [
            {
                "event": "purchase",
                "event_id": f"{name}-{at}",
                "user_id": name,
                "item_id": product.item_id,
                "timestamp": time() - at * _DAYS_APART * DAY,
                "simulated": True,
            }
            for at, product in enumerate(products, 1)
        ]
        shop.record(orders)
        others = f" and {len(products) - 1} more" * (len(products) > 1)
        samples.append(Sample(name, f"someone who loves {liking}", products[0].title + others))
    return samples


def _tastes(shop: Shop) -> list[tuple[str, list[Recommendation]]]:
    choices, shelf = shop.engine.onboarding, shop.engine.shelf
    if categories := choices.categories(_MOST_SHOPPERS):
        return [
            (name, shop.recommend(filter=f"category = {quoted(name)}", n=_ORDERS).items)
            for name in categories
        ]
    return [
        (f"things like {shelf.titles[shelf.find(name)]}", shop.recommend(item=name, n=_ORDERS).items)
        for name in choices.items(_MOST_SHOPPERS)
    ]

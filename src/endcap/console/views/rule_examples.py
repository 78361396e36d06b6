"""What a draft rule matches, and a list that shows it at work. Nothing is saved."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from endcap.console.views.customers import regulars
from endcap.console.views.products import Product, bestsellers, product
from endcap.engine.requests import Recommendations
from endcap.merchandising.bound_rules import condition_on
from endcap.merchandising.rules import Rule
from endcap.merchandising.shelf import Shelf
from endcap.shop.shop import Shop

_LIST_LENGTH, _TRIES = 10, 12


class MatchingProducts(NamedTuple):
    products: int
    on_sale: int
    of: int
    samples: list[Product]


class Example(NamedTuple):
    placement: str
    about: str
    before: list[Product]
    after: list[Product]
    next: int  # where to look for another


def matches(shelf: Shelf, where: str, items: Sequence[str]) -> MatchingProducts | None:
    """None where the products depend on the request, as with `anchor.price`."""
    mask = np.full(len(shelf), not items)
    mask[shelf.known(items)] = True
    if where:
        condition = condition_on(shelf, where, shelf.names, ())
        if condition.given:
            return None
        mask &= condition.mask(shelf)
    return MatchingProducts(
        int(mask.sum()), int((mask & shelf.offered).sum()), len(mask), bestsellers(shelf, mask, 3)
    )


def example(shop: Shop, rule: Rule, start: int) -> Example | None:
    """The first of a few real shoppers' lists that the rule changes, or else the last of them."""
    engine = shop.engine
    others = [each for each in engine.settings.rules if each.name != rule.name]
    in_force = rule.model_copy(update={"enabled": True, "starts": None, "ends": None})
    without = engine if len(others) == len(engine.settings.rules) else engine.with_rules(others)
    engines, found = (without, engine.with_rules([*others, in_force])), None

    def products(answer: Recommendations) -> list[Product]:
        return [product(engine.shelf, name) for name in answer.item_ids]

    placement = (
        rule.placements[0] if rule.placements else "similar" if "anchor." in (rule.where or "") else "home"
    )
    for at, (about, asked) in enumerate(
        _situations(shop, engine.settings.kind_of(placement), start), start + 1
    ):
        request = shop.enriched(**asked, placement=placement, n=_LIST_LENGTH)
        before, after = (each.answer([request])[0] for each in engines)
        found = at, about, before, after
        if before.item_ids != after.item_ids:
            break
    return found and Example(placement, found[1], products(found[2]), products(found[3]), found[0])


def _situations(shop: Shop, kind: str, start: int) -> Iterator[tuple[str, dict[str, Any]]]:
    shelf = shop.engine.shelf
    if kind in ("similar", "together", "cart", "search"):
        for each in islice(bestsellers(shelf, shelf.offered, start % 100 + _TRIES)[::-1], _TRIES):
            word = (each.title.split() or [each.id])[-1]
            yield (
                (f"for “{word}”", {"query": word})
                if kind == "search"
                else (f"for {each.title}", {"item": each.id})
            )
    elif people := regulars(shop, start, _TRIES):
        yield from ((f"for {each.name}", {"user": each.id}) for each in people)
    else:
        yield "for a new visitor", {}

"""Which variant of each listed product is shown."""

from collections.abc import Callable

from endcap.catalogue.assortment import Offer
from endcap.engine.pipeline import Pipeline, RankedLists


def offers_of(pipeline: Pipeline, lists: RankedLists, row: int) -> list[Offer]:
    """Return each slot's product as the cheapest variant that meets the filters, in the person's size if any does."""
    assortment = pipeline.shelf.assortment
    items = [item for item in lists.items[row].tolist() if item >= 0]
    variants = assortment.variants
    masks = pipeline.rules.variant_tests(lists.contexts[row].restrictions) if variants else []
    sizes = pipeline.sizes_of(lists, row, items) if variants else None
    if not variants or not (masks or sizes):
        return [assortment.offer(item) for item in items]

    def tests(item: int) -> list[Callable[[int], bool]]:
        fits = (each.__contains__ for each in sizes.preferences(item)) if sizes else ()
        return [*(mask.item for mask in masks), *fits]

    return [assortment.offer(item, variants.choose(item, tests(item))) for item in items]

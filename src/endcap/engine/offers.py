"""Which variant of each listed product is shown."""

from endcap.catalogue.assortment import Offer
from endcap.engine.pipeline import Pipeline, RankedLists


def offers_of(pipeline: Pipeline, lists: RankedLists, row: int) -> list[Offer]:
    """Return each slot's product as the cheapest variant that meets the filters in force."""
    assortment = pipeline.shelf.assortment
    items = [item for item in lists.items[row].tolist() if item >= 0]
    variants = assortment.variants
    masks = pipeline.rules.variant_tests(lists.contexts[row].restrictions) if variants else []
    if not variants or not masks:
        return [assortment.offer(item) for item in items]
    return [assortment.offer(item, variants.choose(item, [mask.item for mask in masks])) for item in items]

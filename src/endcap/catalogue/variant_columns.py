"""An assortment's attributes by variant, for conditions and for choosing the variant to show."""

from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from endcap.arrays import Array, Indices, Mask
from endcap.catalogue import fields as f
from endcap.catalogue.attributes import FROM_THE_PRICE, OFFER_NUMBERS
from endcap.catalogue.cached_view import Made
from endcap.catalogue.columns import Column, spread
from endcap.kernels.variants import owners_of_marked

if TYPE_CHECKING:
    from endcap.catalogue.assortment import Assortment


class VariantColumns:
    """The same attributes with a row for each variant, which has its product's values where it has none."""

    def __init__(self, assortment: "Assortment") -> None:
        self._assortment = assortment
        names = {*assortment.records.variants.names, *OFFER_NUMBERS, *FROM_THE_PRICE}
        self.own_names = frozenset(filter(f.is_attribute, names)) - (
            FROM_THE_PRICE.keys() & assortment.records.products.names.keys()
        )

    def __bool__(self) -> bool:
        return True

    def __len__(self) -> int:
        return self._assortment.records.variants.size

    def __contains__(self, name: str) -> bool:
        return name in self._assortment

    def differ_in(self, names: Iterable[str]) -> bool:
        """Whether a product's variants may differ in any of these attributes."""
        return not self.own_names.isdisjoint(names)

    @property
    def n_products(self) -> int:
        return len(self._assortment)

    def owner_of(self, variant: int) -> int:
        return self._assortment.records.variants.at(f.OWNER, variant)

    def of_product(self, item: int) -> tuple[int, ...]:
        return self._assortment.records.index.variants_of(item)

    def named(self, item_id: str, variant_id: str | None = None) -> int:
        """The variant that an event is about, by either of its ids; or -1."""
        index, item = self._assortment.records.index, self._assortment.find(item_id)
        for name in (variant_id, item_id if index.product(item_id) < 0 else None):
            if (variant := index.variant(name)) >= 0 and self.owner_of(variant) == item:
                return variant
        return -1

    @cached_property
    def owners(self) -> Indices:
        return self._assortment.variant_owners()

    @property
    def eligible(self) -> Mask:
        return self._assortment.eligible_variants

    def column(self, name: str, only: Collection[int] | None = None) -> Column:
        """With `only`, just the variants of those products may be read from it."""
        products = self._assortment
        if name not in self.own_names:
            return self.cached(name, (name,), lambda: spread(products.column(name), self.owners))
        if name in OFFER_NUMBERS:
            return products.of_variants(name, only)
        if name in FROM_THE_PRICE and name not in products.stored:
            return self.cached(name, (name,), lambda: FROM_THE_PRICE[name](self))
        return products.attribute(name, by_variant=True, only=only)

    def numbers(self, name: str) -> Array:
        column = self.column(name) if name in self else None
        return column if isinstance(column, np.ndarray) else np.full(len(self), np.nan)

    def price_tier_edges(self) -> Array:
        return self._assortment.price_tier_edges()

    def cached(self, key: Hashable, reads: Collection[str], make: Callable[[], Made]) -> Made:
        return self._assortment.cached((key, "by variant"), reads, make)

    def products_with(self, marked: Mask) -> Mask:
        """The products of which any eligible variant is marked."""
        return owners_of_marked(marked, self.eligible, self.owners, self.n_products)

    def choose(self, item: int, tests: Sequence[Callable[[int], bool]]) -> int:
        """The cheapest eligible variant that passes the tests. One that no variant left passes is skipped."""
        eligible = self.eligible
        left = [variant for variant in self.of_product(item) if eligible[variant]]
        for passes in tests:
            left = [variant for variant in left if passes(variant)] or left
        if len(left) < 2:
            return left[0] if left else -1
        prices = self._assortment.of_variants(f.PRICE, (item,))
        return min(left, key=lambda variant: np.inf if np.isnan(prices[variant]) else prices[variant])

"""The catalogue as models read it: ids, a table of attributes, and what is offered."""

from collections.abc import Mapping
from functools import cached_property
from typing import Protocol, TypedDict

import polars as pl

from endcap.arrays import Codes
from endcap.catalogue import fields as f
from endcap.catalogue.attributes import stored_names
from endcap.catalogue.offers import Availability
from endcap.catalogue.snapshot import Catalogue
from endcap.data.attributes import ItemAttributes
from endcap.data.availability import statuses_of
from endcap.data.ids import IdMap

TRANSLATIONS = "translations"  # a column of each product's titles and categories in its other languages

_LEFT_OUT = (f.SALE_PRICE, f.SALE_STARTS, f.SALE_ENDS, f.CURRENCY)  # `price` is what a shopper pays now
_SAY_WHAT_IS_SOLD = (f.AVAILABLE, f.STATUS, f.IN_STOCK, f.DISCONTINUED)


class FindsProducts(Protocol):
    def find(self, name: object) -> int: ...


class ProductIds(IdMap):
    """The ids of a catalogue's first so many products, which finds them by any of their other ids too."""

    def __init__(self, catalogue: FindsProducts, ids: pl.Series) -> None:
        self.ids, self._catalogue = ids, catalogue

    def __reduce__(self) -> tuple[type[IdMap], tuple[pl.Series, Mapping[str, int]]]:
        """A cluster's workers need no catalogue."""
        return IdMap, (self.ids, self.aliases)

    @cached_property
    def _size(self) -> int:
        return len(self.ids)

    def find(self, name: object) -> int:
        item = self._catalogue.find(name)
        return item if item < self._size else -1

    @cached_property
    def aliases(self) -> Mapping[str, int]:  # type: ignore[override]
        if not isinstance(self._catalogue, Catalogue):
            return {}
        found, own = self._catalogue.records.all_ids(), set(self.names)
        return {name: item for name, item in found.items() if item < self._size and name not in own}


def aliases_by_product(ids: IdMap) -> pl.Series:
    """For each product, the list of its other ids."""
    pairs = pl.DataFrame(
        [list(ids.aliases), list(ids.aliases.values())], {"alias": pl.String, "item": pl.Int64}
    )
    items = pl.int_range(len(ids), eager=True).to_frame("item")
    return items.join(pairs.group_by("item").agg("alias"), on="item", how="left", maintain_order="left")[
        "alias"
    ]


class ProductParts(TypedDict):
    """The fields of a `Dataset` that are about its products."""

    items: IdMap
    catalogue: ItemAttributes
    status: Codes
    products: Catalogue


def product_parts(catalogue: Catalogue) -> ProductParts:
    """Return the catalogue's products as they are now, in the shop as a whole."""
    return ProductParts(
        items=ProductIds(catalogue, catalogue.ids),
        catalogue=ItemAttributes(item_frame(catalogue)),
        status=statuses_of(catalogue.at().availabilities),
        products=catalogue,
    )


def item_frame(catalogue: Catalogue) -> pl.DataFrame:
    """One row a product, with `item_id` and every attribute that has a value."""
    shop, records = catalogue.at(), catalogue.records
    vectors = [name for name, dtype in records.products.names.items() if not f.is_plain(dtype)]
    columns = [shop.series(name) for name in (*stored_names(records), *vectors) if name not in _LEFT_OUT]
    if any(
        name in table.names for name in _SAY_WHAT_IS_SOLD for table in (records.products, records.variants)
    ):
        columns.append(pl.Series("available", shop.availabilities <= Availability.STOPPED_SELLING))
    translated = [
        records.products.series(name, layer).alias(f"{name} {layer}")
        for name in ("title", "category")
        for layer in records.products.layers_of(name)
        if layer in records.facts.markets
    ]
    if translated and TRANSLATIONS not in shop:
        words = pl.concat_str(pl.all(), separator=" ", ignore_nulls=True).replace("", None)
        columns.append(pl.DataFrame(translated).select(words.alias(TRANSLATIONS)).to_series())
    return pl.DataFrame([each for each in columns if each.name == f.ITEM_ID or each.count()])

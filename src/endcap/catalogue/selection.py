"""Some products and their variants, read as one market sees them at one moment."""

from collections.abc import Sequence
from functools import cached_property
from itertools import chain

import numpy as np
import polars as pl

from endcap.arrays import Array, Indices, Mask
from endcap.catalogue import fields as f
from endcap.catalogue.records import CatalogueTables, FieldTable

BLANK: Array = np.array(np.nan)  # stands for a whole field that is absent, and broadcasts


class TableReader:
    """Reads some rows of a table. `layers` are a market's, the most specific first."""

    def __init__(self, table: FieldTable, rows: Indices | int, layers: tuple[str, ...]) -> None:
        self.table, self.rows, self.layers = table, rows, layers
        self.size = rows if isinstance(rows, int) else len(rows)

    def in_layer(self, name: str, layer: str, words: Sequence[str] = ()) -> Array:
        stored = self.table.get(name, layer)
        return BLANK if stored is None else stored.numbers(self.rows, words)

    def numbers(self, name: str, words: Sequence[str] = ()) -> Array:
        """The market's own value, else the one that holds everywhere."""
        found = BLANK
        if name in self.table.names:
            for layer in self.layers:
                found = otherwise(found, self.in_layer(name, layer, words))
        return found

    def is_anywhere(self, name: str, value: float | str, words: Sequence[str] = ()) -> Mask:
        """Whether the market's layer or the common one has this value: neither can lift the other's ban."""
        found = np.array(False)
        if name in self.table.names:
            for layer in self.layers:
                found = found | (
                    self.in_layer(name, layer, words) == (words.index(value) if words else value)
                )
        return found

    def is_filled(self, name: str) -> Mask:
        found = np.zeros(self.size, np.bool_)
        for layer in (*self.layers, *f.FALLBACKS):
            if stored := self.table.get(name, layer):
                found |= stored.is_filled(self.rows)
        return found

    def series(self, name: str, dtype: pl.DataType) -> pl.Series:
        stored = [each for layer in (*self.layers, *f.FALLBACKS) if (each := self.table.get(name, layer))]
        if not stored:
            return pl.Series(name, dtype=dtype).extend_constant(None, self.size)
        found = stored[0].series(self.rows)
        for each in stored[1:]:
            found = found.zip_with(found.is_not_null(), each.series(self.rows))
        return found.alias(name)


def otherwise(values: Array, fallback: Array) -> Array:
    """`values`, with `fallback` where they are blank."""
    if values is BLANK or fallback is BLANK:
        return fallback if values is BLANK else values
    return np.where(np.isnan(values), fallback, values)


class ProductRows:
    """All the products, or those of `chosen`. What is worked out for all is updated by working it out for a few."""

    def __init__(
        self, records: CatalogueTables, layers: tuple[str, ...], now: float, chosen: Indices | None = None
    ) -> None:
        self.records, self.layers, self.now, self.chosen = records, layers, now, chosen
        variant_rows: Indices | int = records.variants.size
        if chosen is not None:
            members = [records.index.variants_of(product) for product in chosen.tolist()]
            variant_rows = np.fromiter(chain.from_iterable(members), np.int32)
            vars(self)["owners"] = np.repeat(
                np.arange(len(chosen), dtype=np.int32), [len(each) for each in members]
            )
        self.products = TableReader(
            records.products, records.products.size if chosen is None else chosen, layers
        )
        self.variants = TableReader(records.variants, variant_rows, layers)

    @cached_property
    def owners(self) -> Indices:
        """Each variant's place among the selected products."""
        return self.records.variants.series(f.OWNER).to_numpy()

    @property
    def product_rows(self) -> Indices:
        return np.arange(self.products.size, dtype=np.int32) if self.chosen is None else self.chosen

    @property
    def variant_rows(self) -> Indices:
        rows = self.variants.rows
        return np.arange(rows, dtype=np.int32) if isinstance(rows, int) else rows

    def by_variant(self, by_product: Array) -> Array:
        return by_product[self.owners] if by_product.ndim else by_product

    def any_variant(self, marked: Mask) -> Mask:
        found = np.zeros(self.products.size, np.bool_)
        found[self.owners[np.broadcast_to(marked, self.variants.size)]] = True
        return found

    def first_variant(self, marked: Mask) -> Indices:
        """For each product, the place of its first marked variant, or -1."""
        places = np.flatnonzero(marked)[::-1]
        first = np.full(self.products.size, -1, np.int32)
        first[self.owners[places]] = places
        return first

    def attribute(self, name: str, *, by_variant: bool) -> pl.Series:
        """A variant without a value has its product's, and a product without one has its first variant's."""
        of_products, of_variants = self.records.products.names, self.records.variants.names
        dtype = of_products.get(name) or of_variants.get(name) or pl.String()
        shared = self.products.series(name, dtype)
        if by_variant:
            shared = shared.gather(self.owners)
        if name not in of_variants:
            return shared
        own = self.variants.series(name, dtype)
        if by_variant:
            return own.zip_with(own.is_not_null(), shared)
        first = pl.Series(self.first_variant(own.is_not_null().to_numpy())).replace(-1, None)
        return shared.zip_with(shared.is_not_null(), own.gather(first))

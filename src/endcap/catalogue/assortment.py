"""The catalogue as one market has it at one moment: all that a request reads."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from endcap.arrays import Array, Indices, Mask
from endcap.catalogue import attributes
from endcap.catalogue import fields as f
from endcap.catalogue.attributes import DERIVED, FROM_THE_PRICE, OFFER_NUMBERS
from endcap.catalogue.cache import Cache, Revision
from endcap.catalogue.cached_view import CachedView, PricePeriod
from endcap.catalogue.columns import (
    Categories,
    Column,
    Tags,
    Texts,
    categories_of,
    column_of,
    patched,
    with_rows,
)
from endcap.catalogue.offers import Availability, Offers, offers, total_stock
from endcap.catalogue.records import CatalogueTables, FieldTable
from endcap.catalogue.selection import ProductRows
from endcap.catalogue.storage import LayeredTexts
from endcap.catalogue.variant_columns import VariantColumns

Describer = Callable[[pl.DataFrame], Array]  # a row of the result depends on that row of the frame alone

_DESCRIBED_FROM = ("title", "category", "brand")
_MOST_READ_SINGLY = 1000  # products; for more, a whole column is quicker
_SELDOM_FILTERED = ("description", "url", "image_url", "group_id")


@dataclass(frozen=True, slots=True)
class Offer:
    """What a shopper is shown of a product: one variant, with the market's price and link."""

    variant: int  # its index
    variant_id: str | None
    price: float | None
    currency: str | None
    image_url: str | None
    url: str | None

    def to_dict(self) -> dict[str, str | float | None]:
        return {name: getattr(self, name) for name in ("variant_id", "price", "currency", "image_url", "url")}


class Assortment(CachedView):
    """Immutable. Arrays run over the products, are shared, and must not be written to."""

    def __init__(
        self,
        records: CatalogueTables,
        revision: Revision,
        layers: tuple[str, ...],
        period: PricePeriod,
        cache: Cache,
        common: "Assortment | None" = None,
    ) -> None:
        super().__init__(records, revision, layers, period, cache)
        self.market = layers[0] or None
        self._common = common
        self._shown: dict[int, Offer] = {}

    def __len__(self) -> int:
        return self.records.products.size

    def __contains__(self, name: str) -> bool:
        return name in self._readable

    @property
    def names(self) -> list[str]:
        """The attributes that a condition may read."""
        return list(self._readable)

    @cached_property
    def stored(self) -> dict[str, None]:
        return dict.fromkeys(attributes.stored_names(self.records))

    @cached_property
    def _readable(self) -> dict[str, None]:
        derived = [name for name, how in DERIVED.items() if all(each in self.stored for each in how.needs)]
        return dict.fromkeys([*self.stored, "available", *derived])

    # Ids.

    def find(self, name: object) -> int:
        """The product that has this id, alias, variant id or SKU; or -1."""
        return self.records.find_any(name)

    def known(self, names: Iterable[object]) -> list[int]:
        return [item for item in map(self.find, names) if item >= 0]

    def titled(self, title: str) -> int:
        """The one product that has this title, or whose variant an order line calls so; or -1."""
        return self.cached("by title", ("title", f.ORDER_NAME), self._by_title).get(title.lower(), -1)

    def _by_title(self) -> dict[str, int]:
        variants = self.records.variants
        of_variants = pl.DataFrame({"title": variants.series(f.ORDER_NAME), "item": variants.series(f.OWNER)})
        of_products = (
            self.series("title").to_frame().with_columns(item=pl.int_range(pl.len(), dtype=pl.Int32))
        )
        pairs = (
            pl.concat([of_products, of_variants])
            .drop_nulls()
            .with_columns(pl.col("title").str.to_lowercase())
        )
        return dict(pairs.unique().unique("title", keep="none").iter_rows())

    @cached_property
    def ids(self) -> LayeredTexts:
        """Each product's id in this market: that of its translation, if it has one."""
        return self._labels(f.LOCAL_ID, f.ITEM_ID)

    @cached_property
    def titles(self) -> LayeredTexts:
        """A product with no title goes by its id."""
        return self._labels("title", f.LOCAL_ID, f.ITEM_ID)

    def _labels(self, *names: str) -> LayeredTexts:
        table, layers = self.records.products, (*self.layers, *f.FALLBACKS)
        return LayeredTexts(
            [each for name in names for layer in layers if (each := table.get(name, layer))], len(self)
        )

    @cached_property
    def successors(self) -> Indices | None:
        """For each index, the product that it now belongs to. None if no product has been merged into another."""
        if (merged := self.records.products.get(f.MERGED_INTO)) is None:
            return None

        def make() -> Indices | None:
            into = merged.series(len(self)).fill_null(-1).to_numpy()
            return (
                np.where(into >= 0, into, np.arange(len(self), dtype=np.int32)) if (into >= 0).any() else None
            )

        return self.cached("successors", (f.MERGED_INTO,), make)

    # What is on sale.

    @cached_property
    def _offers(self) -> tuple[Offers, object]:
        """With a token that changes only when something goes on or off sale."""
        entry = self._cache.lasting.get(Offers)
        if entry is None or (changed := self._changed_since(entry)) is None:
            found = offers(self.selection()), object()
        elif not len(changed):
            found = entry.value
        else:
            selection = self.selection(changed)
            (old, token), new = entry.value, offers(selection)
            by_product = [
                with_rows(was, len(self), changed, now, 0)
                for was, now in zip(old[:-1], new[:-1], strict=True)
            ]
            eligible = with_rows(
                old.eligible, self.records.variants.size, selection.variant_rows, new.eligible, 0
            )
            after = Offers._make([*by_product, eligible])
            is_same = all(a is b for a, b in zip(old, after, strict=True) if a is not old.price)
            found = after, token if is_same else object()
        self._keep(Offers, found, ())
        return found

    @cached_property
    def offered(self) -> Mask:
        """The products that a list may show."""
        return self._offers[0].offered

    @cached_property
    def searchable(self) -> Mask:
        """The products that a search may find."""
        return self._offers[0].searchable

    @property
    def eligible_variants(self) -> Mask:
        """Those that a condition looks at: the variants on sale, or of a product with none, the nearest to it."""
        return self._offers[0].eligible

    @property
    def availabilities(self) -> Array:
        return self._offers[0].availability

    def availability(self, item: int) -> Availability:
        return Availability(self.availabilities[item])

    def may_be_a_draft(self, item: int) -> bool:
        """Not on sale, and no shopper had come across it by the time of training."""
        is_public = self.availabilities[item] <= Availability.SEARCH_ONLY.value
        return not is_public and not self.records.products.at(f.WAS_SEEN, item, f.FROM_ORDERS)

    @cached_property
    def on_show(self) -> Mask:
        """On sale, or bought until its stock ran out: either way, its page is public."""

        def was_bought() -> Mask:
            return self.records.products.series(f.WAS_BOUGHT, f.FROM_ORDERS).eq_missing(True).to_numpy()

        def make() -> Mask:
            states, bought = self.availabilities, self.cached(f.WAS_BOUGHT, (f.WAS_BOUGHT,), was_bought)
            return (states <= Availability.SEARCH_ONLY.value) | (
                bought & (states == Availability.SOLD_OUT.value)
            )

        return self.cached("on show", ("available", f.WAS_BOUGHT), make)

    @cached_property
    def has_offers(self) -> bool:
        """Whether there is more to say of a listed product than its id: the shop has variants, or this is a market."""
        return (
            self.market is not None
            or self.variants is not None
            or f.VARIANT_ID in self.records.variants.names
        )

    def offer(self, item: int, variant: int = -1) -> Offer:
        """The product as this variant; by default, as its cheapest one that is on sale."""
        usual = int(self._offers[0].variant[item])
        variant = usual if variant < 0 else variant
        if (shown := self._shown.get(variant)) is None:
            products, variants = self.records.products, self.records.variants
            price = (
                self._offers[0].price[item]
                if variant == usual
                else self.of_variants(f.PRICE, (item,))[variant]
            )
            links = (
                self._layered(variants, name, variant) or self._layered(products, name, item)
                for name in ("image_url", "url")
            )
            shown = self._shown[variant] = Offer(
                variant,
                variants.at(f.VARIANT_ID, variant) or variants.at(f.SKU, variant) if variant >= 0 else None,
                None if np.isnan(price) else float(price),
                self.currency_of(variant),
                *links,
            )
        return shown

    def currency_of(self, variant: int) -> str | None:
        """That of the market whose price it is."""
        table, markets = self.records.variants, self.records.facts.markets
        for layer in self.layers if variant >= 0 else ():
            if table.at(f.PRICE, variant, layer) is not None:
                return table.at(f.CURRENCY, variant, layer) or markets.get(layer)
        return table.at(f.CURRENCY, variant) if variant >= 0 else None

    # Attributes.

    def value(self, name: str, item: int, variant: int = -1) -> Any:
        """One attribute of one product, as the shop wrote it; with a `variant`, that one's own if it has one."""
        if variant >= 0 and name != f.STOCK:
            if name in OFFER_NUMBERS:
                return None if np.isnan(number := self.of_variants(name, (item,))[variant]) else float(number)
            if name == f.CURRENCY:
                return self.currency_of(variant)
            if (own := self._layered(self.records.variants, name, variant)) is not None:
                return own
        if name in OFFER_NUMBERS:
            return None if np.isnan(number := self.numbers(name)[item]) else float(number)
        if name == "available":
            return bool(self.offered[item])
        if name == f.CURRENCY:
            return self.offer(item).currency
        if name == f.ITEM_ID:
            return self.ids[item]
        found = self._layered(self.records.products, name, item)
        if found is None and name in self.records.variants.names:
            own = (
                self._layered(self.records.variants, name, each)
                for each in self.records.index.variants_of(item)
            )
            return next((each for each in own if each is not None), None)
        return found

    def _layered(self, table: FieldTable, name: str, row: int) -> Any:
        if name in table.names and row >= 0:
            for layer in (*self.layers, *f.FALLBACKS):
                if (found := table.at(name, row, layer)) is not None:
                    return found
        return None

    def series(self, name: str, items: Indices | None = None) -> pl.Series:
        """One attribute of every product, or of these, as the shop wrote it."""
        chosen = slice(None) if items is None else items
        if name in OFFER_NUMBERS:
            return pl.Series(name, self.numbers(name)[chosen], nan_to_null=True)
        if name == "available":
            return pl.Series(name, self.offered[chosen])
        if items is not None and len(items) > _MOST_READ_SINGLY:
            return self.series(name).gather(items)
        selection = self.selection(items)
        if name == f.ITEM_ID:
            local = selection.attribute(f.LOCAL_ID, by_variant=False)
            return local.fill_null(selection.attribute(name, by_variant=False)).alias(name)
        return selection.attribute(name, by_variant=False)

    def column(self, name: str) -> Column:
        """One attribute of every product, as conditions test it."""
        if name == f.PRICE:
            return self._offers[0].price
        if name == "available":
            return self.cached(name, (name,), lambda: self.offered.astype(np.float64))
        if name in DERIVED and name not in self.stored:
            return self._derived(name)
        if name == f.STOCK:
            return self._numbers_by_product(name, total_stock)
        if name in OFFER_NUMBERS:
            shown = self._offers[0].variant
            return self.cached(name, (name,), lambda: np.append(self.of_variants(name), np.nan)[shown])
        return self.attribute(name, by_variant=False)

    def _derived(self, name: str) -> Column:
        if name in FROM_THE_PRICE:
            return self.cached(name, (name,), lambda: FROM_THE_PRICE[name](self))
        if name == "group_id":
            return self.column(f.ITEM_ID)
        if name == "age_days":
            return self.cached(name, (name,), lambda: attributes.age_days(self.selection()))
        return self._numbers_by_product(name, lambda rows: attributes.stock_days(rows, total_stock(rows)))

    def _numbers_by_product(self, name: str, compute: Callable[[ProductRows], Array]) -> Array:
        def redo(old: Array, rows: ProductRows) -> Array:
            return with_rows(old, len(self), rows.product_rows, compute(rows), np.nan)

        return self._lasting(name, (name,), compute, redo)

    def of_variants(self, name: str, only: Collection[int] | None = None) -> Array:
        def compute(rows: ProductRows) -> Array:
            return np.ascontiguousarray(np.broadcast_to(OFFER_NUMBERS[name](rows), rows.variants.size))

        def redo(old: Array, rows: ProductRows) -> Array:
            return with_rows(old, self.records.variants.size, rows.variant_rows, compute(rows), np.nan)

        return self._lasting((name, "by variant"), (name,), compute, redo, only)

    def attribute(self, name: str, by_variant: bool, only: Collection[int] | None = None) -> Column:
        def values(rows: ProductRows) -> pl.Series:
            if name == "category":
                return attributes.category_lines(rows)
            return rows.attribute(name, by_variant=by_variant)

        def redo(old: Column, rows: ProductRows) -> Column:
            if by_variant:
                return patched(old, self.records.variants.size, rows.variant_rows, values(rows))
            return patched(old, len(self), rows.product_rows, values(rows))

        compile_column = categories_of if name == "category" else column_of
        return self._lasting(
            (name, by_variant), (name,), lambda rows: compile_column(values(rows)), redo, only
        )

    def numbers(self, name: str) -> Array:
        """float64; NaN where blank, and throughout a column that is absent or holds text."""
        column = self.column(name) if name in self else None
        return column if isinstance(column, np.ndarray) else np.full(len(self), np.nan)

    def texts(self, name: str) -> Texts:
        """Equal values have equal codes, whatever the column holds; of several, the first."""
        column = self.column(name)
        if isinstance(column, Categories):
            return self.cached((name, "main"), (name,), column.main)
        if isinstance(column, Texts):
            return column
        if isinstance(column, Tags):
            codes = np.full(len(self), -1, np.int32)
            codes[column.owners[::-1]] = column.texts.codes[::-1]
            return Texts(codes, column.texts.names)
        text = pl.Series(column, nan_to_null=True).cast(pl.String).str.strip_suffix(".0")
        return column_of(text)  # type: ignore[return-value]

    def price_tier_edges(self) -> Array:
        """The prices that part the range into thirds. They move only with an import or a training."""
        entry = self._cache.lasting.get("tier edges")
        if entry is None or entry.revision.epoch is not self._revision.epoch:
            prices = self._offers[0].price[self.offered]
            prices = prices[~np.isnan(prices)]
            edges = np.quantile(prices, [1 / 3, 2 / 3]) if len(prices) else np.array([0, np.inf])
            self._keep("tier edges", edges, ())
            return edges
        return entry.value

    def described(self, describe: Describer, names: Sequence[str] = _DESCRIBED_FROM, first: int = 0) -> Array:
        """What `describe` makes of these attributes, in the shop's own language, for the products from `first` on."""
        if self._common is not None:
            return self._common.described(describe, names, first)

        def of(rows: ProductRows) -> Array:
            return describe(pl.DataFrame([rows.attribute(name, by_variant=False) for name in names]))

        def compute(rows: ProductRows) -> Array:
            return of(self.selection(rows.product_rows[first:]) if first else rows)

        def redo(old: Array, rows: ProductRows) -> Array:
            if not len(changed := rows.product_rows[rows.product_rows >= first]):
                return old
            return with_rows(old, len(self) - first, changed - first, of(self.selection(changed)), 0)

        return self._lasting((describe, first), names, compute, redo)

    def warm(self) -> None:
        """Load the usual columns now, so that no shopper's request waits for them."""
        self.find("")
        for name in self.names:
            if name not in _SELDOM_FILTERED:
                (self.variants if self.variants and self.variants.differ_in([name]) else self).column(name)
        if len(self):
            self.titles[0], self.ids[0]

    @cached_property
    def variants(self) -> VariantColumns | None:
        """None where each product is its one variant."""
        if self.records.variants.size == len(self):
            is_plain = self.cached(
                "is plain", (), lambda: np.array_equal(self.variant_owners(), np.arange(len(self)))
            )
            if is_plain:
                return None
        return VariantColumns(self)

    def variant_owners(self) -> Indices:
        def redo(old: Indices, rows: ProductRows) -> Indices:
            return with_rows(
                old, self.records.variants.size, rows.variant_rows, rows.product_rows[rows.owners], 0
            )

        return self._lasting(f.OWNER, (), lambda rows: rows.owners.copy(), redo)

    def _sale_token(self, reads: Collection[str]) -> object:
        follows = "available" in reads or (self.variants is not None and self.variants.differ_in(reads))
        return self._offers[1] if follows else None

"""All that the catalogue stores: a table of products, a table of variants, and the index of their ids."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from endcap.arrays import Indices, Mask
from endcap.catalogue import fields as f
from endcap.catalogue.changes import Stamp
from endcap.catalogue.storage import Base, Field, Lookup
from endcap.ids import id_text

NONE = -1  # in a look-up: an id that was given up, or a SKU that several products share

FieldKey = tuple[str, str]  # a name and a layer


@dataclass(frozen=True, eq=False)
class FieldTable:
    size: int = 0
    fields: Mapping[FieldKey, Field] = field(default_factory=dict)

    def get(self, name: str, layer: str = f.EVERYWHERE) -> Field | None:
        """A field, unless it has nothing but blanks, which are kept only for their stamps."""
        found = self.fields.get((name, layer))
        return found if found is not None and found.has_values else None

    def layers_of(self, name: str) -> list[str]:
        if name not in self.names:
            return []
        return [layer for (field, layer), each in self.fields.items() if field == name and each.has_values]

    def at(self, name: str, row: int, layer: str = f.EVERYWHERE) -> f.Value:
        found = self.fields.get((name, layer))
        return None if found is None else found.at(row)

    def series(self, name: str, layer: str = f.EVERYWHERE) -> pl.Series:
        """A whole field, blank if there is none."""
        found = self.fields.get((name, layer)) or Field.blank(f.STANDARD_TYPES.get(name, pl.String()))
        return found.series(self.size).alias(name)

    def filled(self, name: str, layer: str = f.EVERYWHERE) -> Iterator[tuple[Any, int]]:
        """Each value of a field that is not blank, with its row. A list gives each of its entries."""
        if self.get(name, layer) is None:
            return iter(())
        pairs = self.series(name, layer).to_frame("value").with_row_index("row")
        if isinstance(pairs.schema["value"], pl.List):
            pairs = pairs.explode("value")
        pairs = pairs.drop_nulls()
        return zip(pairs["value"].to_list(), pairs["row"].to_list(), strict=True)

    @cached_property
    def names(self) -> dict[str, pl.DataType]:
        """The type of each field, in whichever layers it is."""
        return {name: each.dtype for (name, _), each in self.fields.items() if each.has_values}


@dataclass(frozen=True)
class CatalogueFacts:
    """What holds for the catalogue as a whole."""

    markets: Mapping[str, str | None] = field(default_factory=dict)  # with each one's currency, if known
    tracks_stock: bool = False  # a product list has said what is in stock, so what it lacks is not sold
    has_titles: bool = False  # most products have one
    data_end: float | None = None  # of the history, from which ages count back
    ages_known_after: float = 0.0  # a product that first sold earlier may be of any age
    moments: tuple[float, ...] = ()  # at which a sale starts or ends, or a product is published; in order


@dataclass(frozen=True)
class Chronology:
    """What it takes to put a new change in its place among the earlier ones."""

    latest: float = 0.0  # as-of time of any change
    has_imports: bool = False
    imports: Mapping[str, float] = field(default_factory=dict)  # the as-of time of each file, by its digest
    whole_range: Stamp | None = None  # of the newest list that was taken as the whole range
    unmatched: Mapping[str, Stamp] = field(default_factory=dict)  # deletions of ids that are not known yet


@dataclass(frozen=True, eq=False)
class IdIndex:
    """From ids to rows. It is not stored, since the tables hold all that it does."""

    products: Lookup[str, int]  # own ids, aliases, platforms' numbers and translations' ids
    variant_ids: Lookup[str, int]
    skus: Lookup[str, int]
    other_ids: Lookup[str, int]  # of products
    unused: Lookup[str, int]  # the rows of products that were merged or undone, should their ids come back
    members: Lookup[int, tuple[int, ...]]  # no entry where a product's one variant has its own index

    @staticmethod
    def of(products: FieldTable, variants: FieldTable) -> "IdIndex":
        merged = {row for _, row in products.filled(f.MERGED_INTO)}

        def named(*names: str) -> Lookup[str, int]:
            """Of two products with one id, that of the later field has it, and orders have the least say."""
            keys = [key for name in names for key in products.fields if key[0] == name]
            keys.sort(key=lambda key: key[1] != f.FROM_ORDERS)
            return Lookup(
                {name: row for key in keys for name, row in products.filled(*key) if row not in merged}
            )

        owners = variants.series(f.OWNER).to_numpy()
        is_gone = _is_gone(variants) | _is_gone(products)[owners]
        return IdIndex(
            products=named(f.ALIASES, f.NUMBER, f.LOCAL_ID, f.ITEM_ID),
            variant_ids=_variants_by(variants.series(f.VARIANT_ID), owners, is_gone),
            skus=_variants_by(variants.series(f.SKU), owners, is_gone),
            other_ids=named(f.OTHER_IDS),
            unused=Lookup({products.at(f.ITEM_ID, row): row for row in merged}),
            members=_members(owners, products.size),
        )

    def draft(self) -> "IdIndex":
        return IdIndex(**{name: each.draft() for name, each in vars(self).items()})

    def finished(self) -> "IdIndex":
        return IdIndex(**{name: each.finished() for name, each in vars(self).items()})

    def product(self, name: str | None) -> int:
        """The product that has this id itself, or -1."""
        return _row(self.products, name)

    def variant(self, name: str | None) -> int:
        """The variant that has this id or SKU, or -1."""
        return found if (found := _row(self.variant_ids, name)) >= 0 else _row(self.skus, name)

    def variants_of(self, product: int) -> tuple[int, ...]:
        found = self.members.get(product)
        return (product,) if found is None else found


def _is_gone(table: FieldTable) -> Mask:
    gone = ~table.series(f.LISTED) | (table.series(f.STATUS) == f.DELETED)
    return gone.fill_null(False).to_numpy()


def _variants_by(ids: pl.Series, owners: Indices, is_gone: Mask) -> Lookup[str, int]:
    """An id that several products use names none of them, unless all but one have dropped it."""
    rows = pl.DataFrame({"id": ids, "owner": owners, "is_gone": is_gone}).with_row_index("row").drop_nulls()
    shared = pl.col("id").is_duplicated()
    rivals = rows.filter(shared).filter(pl.col("is_gone") == pl.col("is_gone").min().over("id"))
    settled = rivals.group_by("id").agg(
        row=pl.when(pl.col("owner").n_unique() == 1).then(pl.col("row").min().cast(pl.Int64)).otherwise(NONE)
    )
    found = dict(zip(rows["id"].to_list(), rows["row"].to_list(), strict=True))
    found.update(settled.iter_rows())
    return Lookup(found)


def _members(owners: Indices, products: int) -> Lookup[int, tuple[int, ...]]:
    counts = np.bincount(owners, minlength=products)
    is_plain = np.zeros(products, np.bool_)
    is_plain[owners[owners == np.arange(len(owners))]] = True
    listed = np.flatnonzero(~is_plain | (counts != 1))
    order, ends = np.argsort(owners, kind="stable").tolist(), np.cumsum(counts)[listed]
    spans = zip(listed.tolist(), (ends - counts[listed]).tolist(), ends.tolist(), strict=True)
    return Lookup({product: tuple(order[start:end]) for product, start, end in spans})


def _row(lookup: Lookup[str, int], name: str | None) -> int:
    found = None if name is None else lookup.get(name)
    return NONE if found is None else found


@dataclass(frozen=True, eq=False)
class CatalogueTables:
    """Every product has at least one variant, which holds its price and stock."""

    products: FieldTable = field(default_factory=FieldTable)
    variants: FieldTable = field(default_factory=FieldTable)
    facts: CatalogueFacts = field(default_factory=CatalogueFacts)
    chronology: Chronology = field(default_factory=Chronology)

    def release(self) -> None:
        """Let go of the values that a snapshot's files have. Each field is read again when it is next needed."""
        for stored in (*self.products.fields.values(), *self.variants.fields.values()):
            stored.base.release()

    @cached_property
    def index(self) -> IdIndex:
        return IdIndex.of(self.products, self.variants)

    def __getstate__(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self)}

    def with_index(self, index: IdIndex) -> "CatalogueTables":
        vars(self)["index"] = index
        return self

    def find(self, name: str) -> int:
        """The product that has this id, or whose variant has it; or -1. A product's own id comes first."""
        index = self.index
        if (product := index.product(name)) >= 0:
            return product
        if (variant := index.variant(name)) >= 0:
            return self.variants.at(f.OWNER, variant)
        return _row(index.other_ids, name)

    def find_any(self, name: object) -> int:
        """As `find`, for an id as a caller gave it: a number, say, or None."""
        if name is None:
            return NONE
        found = self.find(name) if isinstance(name, str) else NONE
        return found if found >= 0 else self.find(id_text(name))

    def all_ids(self) -> dict[str, int]:
        """Every id that `find` knows, with its product."""
        index, owners = self.index, self.variants.series(f.OWNER).to_list()
        found = {name: row for name, row in index.other_ids.items() if row >= 0}
        for lookup in (index.skus, index.variant_ids):
            found |= {name: owners[row] for name, row in lookup.items() if row >= 0}
        return found | {name: row for name, row in index.products.items() if row >= 0}

    def reordered(self, order: Indices, ids: pl.Series) -> "CatalogueTables":
        """The products of `order`, which has them all. Where it has -1, an unused row under that place's id."""
        places = np.full(self.products.size + 1, NONE, np.int32)
        places[order[order >= 0]] = np.flatnonzero(order >= 0)
        products = {key: each.gathered(order) for key, each in self.products.fields.items()}
        before = FieldTable(len(order), products)
        is_new = pl.Series(order < 0)
        own_ids = ids.extend_constant(None, len(order) - len(ids)).zip_with(is_new, before.series(f.ITEM_ID))
        merged = before.series(f.MERGED_INTO)
        successors = pl.Series(places[merged.fill_null(NONE).to_numpy()]).set(
            merged.is_null() & ~is_new, None
        )
        owners = pl.Series(places[self.variants.series(f.OWNER).to_numpy()])
        products[f.ITEM_ID, f.EVERYWHERE] = Field(Base.of(own_ids, None))
        products[f.MERGED_INTO, f.EVERYWHERE] = Field(Base.of(successors, None))
        variants = {**self.variants.fields, (f.OWNER, f.EVERYWHERE): Field(Base.of(owners, None))}
        return replace(
            self, products=FieldTable(len(order), products), variants=FieldTable(self.variants.size, variants)
        )

"""Which product or variant a row of a change is about. Those that are new are added, and twins are merged."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from endcap.arrays import Indices
from endcap.catalogue import fields as f
from endcap.catalogue.changes import About, Change, ChangeRows, Origin, Stamp
from endcap.catalogue.records import NONE, CatalogueTables, FieldKey, FieldTable
from endcap.catalogue.storage import Field, Lookup

_MANY_ROWS = 1000  # from here, a whole column as a list is quicker to read than single values


class TableDraft:
    """A table while it is being changed."""

    def __init__(self, table: FieldTable) -> None:
        self.size, self.fields = table.size, dict(table.fields)
        self.changed: set[str] = set()  # the names of fields in which some value differs

    def get(self, name: str, layer: str = f.EVERYWHERE) -> Field | None:
        return self.fields.get((name, layer))

    def at(self, name: str, row: int, layer: str = f.EVERYWHERE) -> f.Value:
        found = self.fields.get((name, layer))
        return None if found is None else found.at(row)

    def put(
        self, key: FieldKey, rows: Indices, values: f.Values, stamp: Stamp | None, dtype: pl.DataType
    ) -> None:
        """Write values of the field's type, whatever their age."""
        if len(rows):
            self.fields[key], differs = (self.fields.get(key) or Field.blank(dtype)).written(
                rows, values, stamp
            )
            if differs:
                self.changed.add(key[0])

    def finished(self) -> FieldTable:
        return FieldTable(self.size, self.fields)


class IdColumn:
    """A field of ids, read and written a row at a time. What is written reaches the table at `flush`."""

    def __init__(self, table: TableDraft, name: str, is_bulk: bool) -> None:
        self._table, self._name = table, name
        self._field = table.get(name)
        self._listed = self._field.series(table.size).to_list() if self._field and is_bulk else None
        self._written: dict[int, f.Value] = {}

    def __getitem__(self, row: int) -> f.Value:
        if row in self._written:
            return self._written[row]
        if self._listed is not None:
            return self._listed[row] if row < len(self._listed) else None
        return self._field and self._field.at(row)

    def __setitem__(self, row: int, value: f.Value) -> None:
        self._written[row] = value

    def flush(self, stamp: Stamp | None) -> None:
        if self._written:
            rows, values = np.fromiter(self._written, np.int32), list(self._written.values())
            self._table.put((self._name, f.EVERYWHERE), rows, values, stamp, f.STANDARD_TYPES[self._name])


@dataclass
class MatchOutcome:
    """What matching one table of rows found, besides each row's own product or variant."""

    new_products: list[int] = field(default_factory=list)
    new_variants: list[int] = field(default_factory=list)
    absorbed: list[tuple[int, int]] = field(default_factory=list)  # a former product, and one of its variants
    twins: list[int] = field(
        default_factory=list
    )  # variants of a merged product, which its successor also has
    merged: list[int] = field(default_factory=list)


class EditedTables:
    """The catalogue's tables and index while a change is applied."""

    def __init__(self, records: CatalogueTables) -> None:
        self.products, self.variants = TableDraft(records.products), TableDraft(records.variants)
        self.index = records.index.draft()
        self.has_id_clashes = False  # which a fresh index may settle, once the change says what is gone
        self.has_new_types = False


class Matcher:
    """Matches the rows of one table. `finish` stores the ids that they brought."""

    def __init__(self, draft: EditedTables, rows: int, stamp: Stamp | None) -> None:
        self._draft, self._index, self._stamp = draft, draft.index, stamp
        self.found = MatchOutcome()
        self.is_live = stamp is not None and stamp.origin == Origin.LIVE
        self._columns: list[IdColumn] = []
        self._is_bulk = rows >= _MANY_ROWS
        products, variants = draft.products, draft.variants
        self.item_ids, self._numbers = self._column(products, f.ITEM_ID), self._column(products, f.NUMBER)
        self._aliases, self._other_ids = (
            self._column(products, f.ALIASES),
            self._column(products, f.OTHER_IDS),
        )
        self._merged_into, self.owners = (
            self._column(products, f.MERGED_INTO),
            self._column(variants, f.OWNER),
        )
        self.variant_ids, self._skus = self._column(variants, f.VARIANT_ID), self._column(variants, f.SKU)
        self._options = self._column(variants, f.OPTIONS)

    def _column(self, table: TableDraft, name: str) -> IdColumn:
        self._columns.append(IdColumn(table, name, self._is_bulk))
        return self._columns[-1]

    def finish(self) -> MatchOutcome:
        for column in self._columns:
            column.flush(self._stamp)
        return self.found

    def product(self, item_id: str, number: str | None = None, *, may_add: bool = True) -> int:
        """The product of this id, or of the platform's `number` for it, which outlasts an edited handle."""
        by_id = self._index.product(item_id)
        if number is None:
            return self.add_product(item_id) if by_id < 0 and may_add else by_id
        if (found := self._index.product(number)) < 0:
            ordered = self._index.other_ids.get(number)
            found = NONE if ordered is None or by_id >= 0 or self._numbers[ordered] else ordered
        if found < 0 <= by_id and self._is_anothers(by_id, number):
            self._give_up_id(by_id, item_id)
            by_id = NONE
        if found < 0:
            found = self.add_product(item_id) if by_id < 0 and may_add else by_id
        elif by_id < 0:
            self._rename(found, item_id)
        elif by_id != found and not self._numbers[by_id]:  # orders knew it by number, and a list by handle
            self.merge(found, by_id)
            found = by_id
        if found >= 0 and self._numbers[found] != number:
            self._numbers[found], self._index.products[number] = number, found
        return found

    def _is_anothers(self, product: int, number: str) -> bool:
        """A product that was deleted and made again under its handle is the same one."""
        is_deleted = self._draft.products.at(f.STATUS, product) == f.DELETED
        return self._numbers[product] not in (None, number) and not is_deleted

    def _give_up_id(self, product: int, item_id: str) -> None:
        aliases = [alias for alias in self._aliases[product] or () if alias != item_id]
        if self.item_ids[product] == item_id:
            self.item_ids[product] = aliases.pop() if aliases else self._numbers[product]
        self._aliases[product], self._index.products[item_id] = aliases, NONE

    def _rename(self, product: int, item_id: str) -> None:
        """A product keeps the id that lists and rules use. Only an import replaces one that came from orders."""
        is_import = self._stamp is not None and self._stamp.origin == Origin.IMPORT
        alias = item_id
        if is_import and self._draft.products.at(f.LISTED, product) is None:
            alias, self.item_ids[product] = self.item_ids[product], item_id
        self._aliases[product] = [*(self._aliases[product] or ()), alias]
        self._index.products[item_id] = product

    def add_other_id(self, product: int, name: str | None) -> None:
        if name and name not in (known := self._other_ids[product] or ()):
            self._other_ids[product], self._index.other_ids[name] = [*known, name], product

    def add_product(self, item_id: str) -> int:
        product = self._index.unused.get(item_id)
        if product is None or product < 0:
            product = self._draft.products.size
            self._draft.products.size += 1
            self.item_ids[product] = item_id
            members: tuple[int, ...] = ()
        else:
            self._merged_into[product], self._index.unused[item_id] = None, NONE
            members = self._index.variants_of(product)
        self._index.products[item_id] = product
        if not members:
            self._add_variant(product, ())
        self.found.new_products.append(product)
        return product

    def _add_variant(self, product: int, members: tuple[int, ...]) -> int:
        variant = self._draft.variants.size
        self._draft.variants.size += 1
        self.owners[variant] = product
        if members or variant != product or self._index.members.get(product) is not None:
            self._index.members[product] = (*members, variant)
        return variant

    def variant(
        self,
        product: int,
        variant_id: str | None,
        sku: str | None,
        options: str | None,
        taken: set[int],
        *,
        may_add: bool = True,
    ) -> int:
        """The product's variant that has these ids, other than those that earlier rows have `taken`."""
        members, found, best = self._index.variants_of(product), NONE, 0
        for variant in members:
            if variant not in taken and (fit := self._fit(variant, variant_id, sku, options)) > best:
                found, best = variant, fit
                if best >= _CERTAIN:
                    break
        if best == _UNNAMED and not may_add and (variant_id or sku or options):
            return NONE
        if found < 0 and not may_add:
            return NONE
        if best <= _UNNAMED:
            found = self._add_variant(product, members) if found < 0 else found
            self.found.new_variants.append(found)
        self._name_variant(product, found, variant_id, sku, options)
        return found

    def _fit(self, variant: int, variant_id: str | None, sku: str | None, options: str | None) -> int:
        """How surely a row is about this variant. A file may lack the ids of a message, and SKUs get edited."""
        known_id = self.variant_ids[variant]
        if variant_id and known_id:
            return _CERTAIN if variant_id == known_id else 0
        known_sku, known_options = self._skus[variant], self._options[variant]
        if not (known_id or known_sku or known_options):
            return _UNNAMED
        same_options = options is not None and options == known_options
        if same_options and sku == known_sku:
            return _CERTAIN
        if same_options:
            return _SAME_OPTIONS
        is_named = (sku is not None and sku in (known_sku, known_id)) or (
            known_sku and variant_id == known_sku
        )
        return _SAME_SKU if is_named else 0

    def _name_variant(
        self, product: int, variant: int, variant_id: str | None, sku: str | None, options: str | None
    ) -> None:
        if variant_id and self.variant_ids[variant] != variant_id:
            self.variant_ids[variant] = variant_id
            self._register(self._index.variant_ids, variant_id, variant)
        if sku and (replaced := self._skus[variant]) != sku:
            self._skus[variant] = sku
            self._register(self._index.skus, sku, variant)
            self.add_other_id(product, replaced)  # earlier orders have it
        if options and self._options[variant] != options:
            self._options[variant] = options

    def _register(self, lookup: Lookup[str, int], name: str, variant: int) -> None:
        holder = lookup.get(name)
        if holder is None or (holder >= 0 and self._is_gone(holder)):
            lookup[name] = variant
        elif holder < 0 or self.owners[holder] != self.owners[variant]:
            lookup[name], self._draft.has_id_clashes = NONE, True

    def _is_gone(self, variant: int) -> bool:
        rows = (self._draft.variants, variant), (self._draft.products, self.owners[variant])
        return any(
            table.at(f.LISTED, row) is False or table.at(f.STATUS, row) == f.DELETED for table, row in rows
        )

    def group(self, item_id: str, group_id: str) -> int:
        """The product that `item_id` is a variant of, from now on. Until now it may have been a product itself."""
        product, former = self._index.product(group_id), self._index.product(item_id)
        if product < 0 and (by_sku := self._index.other_ids.get(group_id)) is not None:
            product = by_sku
        if product < 0 <= former:  # the group takes over its row, and so what the models know of it
            self._as_variant(former, item_id)
            self.item_ids[former], self._index.products[group_id] = group_id, former
            return former
        product = self.add_product(group_id) if product < 0 else product
        self.absorb(item_id, product)
        if (variant := self._index.variant(item_id)) >= 0 and self.owners[variant] != product:
            self._move([variant], product)
        return product

    def absorb(self, item_id: str, product: int) -> None:
        """Make the product of this id, if there is one, a variant of `product`."""
        if (former := self._index.product(item_id)) >= 0 and former != product:
            self._as_variant(former, item_id)
            self._move(self._index.variants_of(former), product)
            self._retire(former, product)

    def _as_variant(self, former: int, item_id: str) -> None:
        members = self._index.variants_of(former)
        if len(members) == 1 and not self.variant_ids[members[0]]:
            self._name_variant(former, members[0], item_id, None, None)
        self.found.absorbed += [(former, variant) for variant in members]
        self._index.products[item_id] = NONE

    def merge(self, former: int, product: int) -> None:
        """Make two rows one product, where the variants of `former` are those that `product` has already."""
        named = [
            each for each in self._index.variants_of(former) if self.variant_ids[each] or self._skus[each]
        ]
        self._move(named, product)
        self.found.twins += named
        self._index.products[self.item_ids[former]] = product
        self._retire(former, product)

    def _move(self, variants: Iterable[int], product: int) -> None:
        for variant in variants:
            former, members = self.owners[variant], self._index.variants_of(product)
            self._index.members[former] = tuple(v for v in self._index.variants_of(former) if v != variant)
            self._index.members[product] = tuple(sorted((*members, variant)))
            self.owners[variant] = product
            self.found.merged.append(former)
            # A product's unnamed variant only stood in for the real ones.
            self.found.twins += [each for each in members if self._fit(each, None, None, None) == _UNNAMED]

    def _retire(self, former: int, product: int) -> None:
        self._merged_into[former], self._index.unused[self.item_ids[former]] = product, former
        self.found.merged.append(former)

    def follow_renames(self, change: Change) -> None:
        """Find the known product behind each unknown id: by its variants' ids, or by its title if it has none."""
        described = [rows for rows in change.rows if rows.about == About.PRODUCTS and "title" in rows.values]
        unknown: dict[str, str | None] = {}
        present = set()
        for rows in described:
            for item_id, number, title in zip(*map(rows.listed, (f.ITEM_ID, f.NUMBER, "title")), strict=True):
                if (product := max(self._index.product(item_id), self._index.product(number))) < 0:
                    unknown[item_id] = title
                present.add(product)
        if not unknown or not self._draft.products.size:
            return
        candidates = self._by_variants(change, unknown)
        by_title = self._without_skus(
            {title for name, title in unknown.items() if title and name not in candidates}
        )
        has_numbers = any(f.NUMBER in rows.values for rows in described)
        for item_id, title in unknown.items():
            product = candidates.get(item_id, by_title.get(title, NONE))
            if product >= 0 and product not in present and not (has_numbers and self._numbers[product]):
                self._rename(product, item_id)
                present.add(product)

    def _by_variants(self, change: Change, unknown: dict[str, str | None]) -> dict[str, int]:
        found: dict[str, int] = {}
        for rows in (rows for rows in change.rows if rows.about == About.VARIANTS):
            for item_id, *names in zip(*map(rows.listed, (f.ITEM_ID, f.VARIANT_ID, f.SKU)), strict=True):
                if item_id in unknown and (variant := max(map(self._index.variant, names))) >= 0:
                    owner = self.owners[variant]
                    found[item_id] = owner if found.get(item_id, owner) == owner else NONE
        return found

    def _without_skus(self, titles: set[str]) -> dict[str | None, int]:
        """The products that alone have one of these titles, and have no SKU to be known by."""
        if not titles or (known := self._draft.products.get("title")) is None:
            return {}
        rows = known.series(self._draft.products.size).to_frame("title").with_row_index("row")
        rows = rows.filter(pl.col("title").is_in(list(titles))).unique("title", keep="none")
        return {
            title: product
            for product, title in rows.iter_rows()
            if not any(self._skus[variant] for variant in self._index.variants_of(product))
            and self._merged_into[product] is None
        }


# How surely a row is about a variant.
_UNNAMED, _SAME_SKU, _SAME_OPTIONS, _CERTAIN = 1, 2, 3, 4


def identity_of(rows: ChangeRows) -> Iterable[tuple[str, str | None, str | None, str | None]]:
    """Each row's item id, variant id, SKU and options."""
    return zip(*map(rows.listed, (f.ITEM_ID, f.VARIANT_ID, f.SKU, f.OPTIONS)), strict=True)

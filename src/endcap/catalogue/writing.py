"""Writing one change's values: each in its type, and only over what is older."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np
import polars as pl

from endcap.arrays import Indices
from endcap.catalogue import fields as f
from endcap.catalogue.changes import ChangeRows, Conflict, Origin, Stamp, take
from endcap.catalogue.matching import EditedTables, TableDraft
from endcap.catalogue.storage import Field
from endcap.errors import DataError

MOST_ATTRIBUTES = 1000
_IDENTITY = f.IDENTITY | {f.FORMER_ID, "group_id"}  # the matcher stores these
_UNREPORTED = (f.SHARED_STOCK, f.VARIANTS_LISTED, f.NEEDS_PRICE, f.ORDER_NAME)


def indices(rows: Sequence[int]) -> Indices:
    return np.array(rows, np.int32)


class FieldWriter:
    """Writes under one stamp. Unless `strict`, values of the wrong type are skipped, as on replaying a log."""

    def __init__(self, draft: EditedTables, stamp: Stamp, strict: bool, conflicts: list[Conflict]) -> None:
        self._draft, self.stamp, self._strict, self._conflicts = draft, stamp, strict, conflicts

    def to_products(self, rows: ChangeRows, products: Indices) -> None:
        """An offer that is given for a product holds for each of its variants."""
        values = {name: each for name, each in rows.values.items() if name not in _IDENTITY}
        offer = {name: values.pop(name) for name in list(values) if name in f.OFFER_FIELDS}
        self._all(self._draft.products, values, products, rows)
        self._at_home(self._draft.products, values, products, rows)
        if offer:
            members = [self._draft.index.variants_of(product) for product in products.tolist()]
            counts = np.array([len(each) for each in members], np.int64)
            if (counts != 1).any():
                spread = np.repeat(np.arange(len(members)), counts)
                offer = {name: take(each, spread.tolist()) for name, each in offer.items()}
                if f.STOCK in offer and counts.max() > 1:
                    offer[f.SHARED_STOCK] = (counts > 1)[spread].tolist()
            self._offers(offer, np.fromiter(chain.from_iterable(members), np.int32), rows)

    def to_variants(self, rows: ChangeRows, variants: Indices) -> None:
        values = {name: each for name, each in rows.values.items() if name not in _IDENTITY}
        self._offers(values, variants, rows)

    def _offers(self, values: Mapping[str, f.Values], variants: Indices, rows: ChangeRows) -> None:
        table = self._draft.variants
        self._all(table, values, variants, rows)
        self._at_home(table, values, variants, rows)
        if f.STOCK in values and rows.market == f.EVERYWHERE:
            # With none left in all, none is left in any store.
            for (_, market), counts in [each for each in table.fields.items() if each[0][0] == f.STOCK]:
                if market != f.EVERYWHERE and counts.has_values:
                    totals = np.array(list(values[f.STOCK]), np.float64)
                    empty = variants[totals <= 0]
                    self.same(table, f.STOCK, empty[counts.numbers(empty) > 0], 0.0, market)

    def _at_home(
        self, table: TableDraft, values: Mapping[str, f.Values], targets: Indices, rows: ChangeRows
    ) -> None:
        """Copy what a market says of the products that are at home there. Its stock is added up instead."""
        if rows.market == f.EVERYWHERE or (homes := self._draft.products.get(f.HOME_MARKET)) is None:
            return
        products = (
            targets.tolist()
            if table is self._draft.products
            else [table.at(f.OWNER, v) for v in targets.tolist()]
        )
        places = [at for at, product in enumerate(products) if homes.at(product) == rows.market]
        left_out = {f.INCLUDED, f.LISTED, f.LOCAL_ID, *(f.STOCK_FIELDS if f.STOCK in values else ())}
        copied = {name: take(each, places) for name, each in values.items() if name not in left_out}
        self._all(table, copied, targets[places], replace(rows, market=f.AT_HOME))

    def _all(
        self, table: TableDraft, values: Mapping[str, f.Values], targets: Indices, rows: ChangeRows
    ) -> None:
        for name, given in values.items():
            chosen = targets
            if name in rows.optional and len(filled := _filled(given)) < len(targets):
                chosen, given = targets[filled], take(given, filled)
            self.write(table, name, chosen, given, f.EVERYWHERE if name == f.LISTED else rows.market)
            for outdated in f.OUTDATES.get(name, ()):
                if outdated not in values:
                    self.same(table, outdated, chosen, None, rows.market)

    def same(
        self, table: TableDraft, name: str, rows: Indices, value: f.Value, layer: str = f.EVERYWHERE
    ) -> None:
        """Write one value to several rows."""
        self.write(table, name, rows, [value] * len(rows), layer)

    def fill(
        self, table: TableDraft, name: str, rows: Indices, value: f.Value, layer: str = f.EVERYWHERE
    ) -> None:
        """Write one value to those of the rows that have never had any."""
        stored = table.get(name, layer)
        self.same(table, name, rows if stored is None else rows[stored.unwritten(rows)], value, layer)

    def write(
        self, table: TableDraft, name: str, rows: Indices, values: f.Values, layer: str = f.EVERYWHERE
    ) -> None:
        if not len(rows):
            return
        try:
            values, dtype = self._typed(name, values)
        except DataError:
            if self._strict:
                raise
            return
        if (stored := table.get(name, layer)) is not None:
            newer = stored.newer_than(rows, self.stamp.as_of)
            if self.stamp.origin == Origin.IMPORT and name not in _UNREPORTED and layer != f.AT_HOME:
                self._note_conflicts(table, stored, (name, layer), rows, values)
            if newer.any():
                rows, values = rows[~newer], take(values, np.flatnonzero(~newer).tolist())
        table.put((name, layer), rows, values, self.stamp, dtype)

    def _typed(self, name: str, values: f.Values) -> tuple[f.Values, pl.DataType]:
        """The values in the field's type. An import may change that type, and a fraction widens whole numbers."""
        known = f.STANDARD_TYPES.get(name) or self._stored_type(name)
        is_series = isinstance(values, pl.Series)
        if known is not None and (values.dtype == known if is_series else f.fits_as_it_is(values, known)):  # type: ignore[union-attr,arg-type]
            return values, known
        if known is None and len(self._attributes()) >= MOST_ATTRIBUTES and self.stamp.origin == Origin.LIVE:
            raise DataError(f"Products may have {MOST_ATTRIBUTES:,} attributes in all. Send fewer.")
        is_settled = known is not None and (name in f.STANDARD_TYPES or not self._is_blank(name))
        typed = f.as_attribute(
            name, values, known if is_settled and self.stamp.origin != Origin.IMPORT else None
        )
        if typed.dtype == pl.Null:
            typed = typed.cast(known or pl.String)
        if known is not None and typed.dtype != known:
            typed = typed.cast(self._retyped(name, known, typed.dtype) if is_settled else typed.dtype)
            self._retype(name, typed.dtype)
        return typed, typed.dtype

    def _layers(self, name: str) -> list[tuple[TableDraft, tuple[str, str]]]:
        tables = self._draft.products, self._draft.variants
        return [(table, key) for table in tables for key in table.fields if key[0] == name]

    def _stored_type(self, name: str) -> pl.DataType | None:
        return next((table.fields[key].dtype for table, key in self._layers(name)), None)

    def _is_blank(self, name: str) -> bool:
        return not any(table.fields[key].has_values for table, key in self._layers(name))

    def _attributes(self) -> set[str]:
        keys = chain(self._draft.products.fields, self._draft.variants.fields)
        return {name for name, _ in keys if f.is_attribute(name)}

    def _retyped(self, name: str, old: pl.DataType, new: pl.DataType) -> pl.DataType:
        """The newer type if the stored values suit it, or if no type suits both; else one that does."""
        if old.is_numeric() and new.is_numeric():
            return pl.Float64()
        if not f.is_plain(old) or not f.is_plain(new) or old.is_nested() or new.is_nested():
            return new
        stored = [table.fields[key].series(table.size) for table, key in self._layers(name)]
        try:
            suits = all(each.cast(new, strict=False).count() == each.count() for each in stored)
        except pl.exceptions.PolarsError:
            suits = False
        return new if suits else pl.String()

    def _retype(self, name: str, dtype: pl.DataType) -> None:
        for table, key in self._layers(name):
            if table.fields[key].dtype != dtype:
                table.fields[key] = table.fields[key].cast(dtype)
                table.changed.add(name)
                self._draft.has_new_types = True

    def _note_conflicts(
        self, table: TableDraft, stored: Field, key: tuple[str, str], rows: Indices, values: f.Values
    ) -> None:
        codes, stamps = stored.stamped(rows)
        is_live = np.array([each is not None and each.origin == Origin.LIVE for each in stamps])[codes]
        places = np.flatnonzero(is_live).tolist()
        news = take(values, places)
        for at, new in zip(places, news.to_list() if isinstance(news, pl.Series) else news, strict=True):
            row, stamp = int(rows[at]), stamps[codes[at]]
            if (
                (live := stored.at(row)) is None
                or live == new
                or (new is None and not f.is_attribute(key[0]))
            ):
                continue
            variant_id = None
            if table is self._draft.variants:
                product = table.at(f.OWNER, row)
                if len(self._draft.index.variants_of(product)) > 1:
                    variant_id = (
                        table.at(f.VARIANT_ID, row) or table.at(f.SKU, row) or table.at(f.OPTIONS, row)
                    )
                row = product
            stood = stamp is not None and stamp.as_of > self.stamp.as_of
            self._conflicts.append(
                Conflict(self._draft.products.at(f.ITEM_ID, row), variant_id, *key, live, stood)
            )


def _filled(values: f.Values) -> list[int]:
    if isinstance(values, pl.Series):
        return values.is_not_null().arg_true().to_list()
    return [at for at, value in enumerate(values) if value is not None]

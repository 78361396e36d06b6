"""Changes to products and their variants: checked, stored field by field, and put on the shelf."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from math import isfinite
from time import time
from typing import TYPE_CHECKING, Any

import orjson
import polars as pl

from endcap.data.tables import with_blanks
from endcap.data.variants import summed_up
from endcap.engine.engine import Engine
from endcap.engine.new_products import keep_new
from endcap.errors import DataError
from endcap.history.events import MAX_ID_LENGTH
from endcap.ids import id_text
from endcap.store.folder import Folder
from endcap.store.records import ItemChange

if TYPE_CHECKING:
    from endcap.store.store import Store

Fields = dict[str, ItemChange]
Values = dict[str, Any]

ANY_VARIANT = "any variant is available"  # a field that no attribute can be called
DECIDING = ("stock", ANY_VARIANT, "available")  # of those set together, the last one decides
_OFFER = {"price": pl.Float64, "stock": pl.Float64, "available": pl.Boolean}
_VARIANT_IDS = ("variant_id", "sku", "product_ref")
_VARIANT_TYPES = dict.fromkeys(("item_id", *_VARIANT_IDS), pl.String) | _OFFER
_MOST_ATTRIBUTES = 1000
_WORDS_FOR = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def grouped(changes: Iterable[ItemChange]) -> dict[str, dict[str, Fields]]:
    """By product, then by variant; the product's own are under the variant ""."""
    products: dict[str, dict[str, Fields]] = defaultdict(lambda: defaultdict(dict))
    for change in changes:
        products[change.item_id][change.variant][change.field] = change
    return products


def values_of(fields: Fields, listed: Mapping[str, Any]) -> Values:
    """The newest word on stock or availability decides, but stock never brings back what was hidden.

    `listed` has the `stock` and `available` of the catalogue that these fields change.
    """
    values = {name: change.value for name, change in fields.items() if name not in (ANY_VARIANT, "available")}
    if said := [name for name in DECIDING if name in fields and fields[name].value is not None]:
        newest = fields[max(reversed(said), key=lambda name: fields[name].position)]
        if "available" in fields:
            hidden = fields["available"].value is False
        else:
            stock = listed.get("stock")
            hidden = (
                newest.field == "stock" and listed.get("available") is False and (stock is None or stock > 0)
            )
        values["available"] = newest.value > 0 and not hidden
    return values


class LiveCatalogue:
    def __init__(self, engine: Engine, folder: Folder) -> None:
        self._engine, self._shelf, self._folder = engine, engine.shelf, folder
        self._variants_of: dict[str, tuple[str, str]] = {}  # the product and variant of each id in the store
        self._imported: tuple[str | None, pl.DataFrame] | None = None
        keep_new(engine.shelf, engine.models.values(), engine.manifest.unsold_arrivals)

    def apply(self, store: "Store", after: int) -> None:
        """Put on the shelf what changed after a position."""
        if not (news := store.item_changes(after)):
            return
        products = grouped(store.item_changes(items=list({each.item_id for each in news})) if after else news)
        changes: dict[str, Values] = {}
        aliases: dict[str, str] = {}
        for name, variants in products.items():
            fields = variants.pop("", {})
            news_of_it = {field for field, change in fields.items() if change.position > after}
            if news_of_it & {*DECIDING}:
                news_of_it.add("available")
            values = values_of(fields, self._listed(name) if "available" in news_of_it else {})
            changes[name] = {field: values[field] for field in news_of_it if field in values}
            for variant, own in variants.items():
                ids = {field: own[field].value for field in _VARIANT_IDS if field in own and own[field].value}
                aliases |= dict.fromkeys([variant, *ids.values()], name)
                ids.pop("product_ref", None)
                self._variants_of |= dict.fromkeys([variant, *ids.values()], (name, variant))
        try:
            self._engine.update_items(changes, aliases)
        except DataError:  # a newer catalogue has given some attribute another type
            self._engine.update_items({name: self._suitable(each) for name, each in changes.items()}, aliases)

    def save(self, store: "Store", items: Sequence[Mapping[str, Any]], as_of: float | None) -> None:
        """All or nothing. A value that was stored for a later time than `as_of` stays."""
        as_of = min(as_of or time(), time())
        given: dict[tuple[str, str], Values] = {}
        for at, item in enumerate(items):
            try:
                product, variant, values = self._understood(item)
            except DataError as error:
                raise DataError(f"Item {at + 1} of {len(items)}: {error} Nothing was changed.") from None
            own = {name: values.pop(name) for name in (*_VARIANT_IDS, *_OFFER) if variant and name in values}
            given.setdefault((product, ""), {"item_id": product}).update(values)
            if variant:
                given.setdefault((product, variant), {}).update(own)
        self._check(given)
        with store.transaction():
            products = list({product for product, _ in given})
            newer = {each.key for each in store.item_changes(items=products) if (each.time or 0) > as_of}
            changes = [
                ItemChange(product, field, value, variant, as_of)
                for (product, variant), values in given.items()
                for field, value in sold_out_not_hidden(values).items()
            ]
            changes = [each for each in changes if each.key not in newer]
            if varied := list({each.item_id for each in changes if each.variant}):
                store.change_items([each for each in changes if each.variant])
                totals = summed_up(
                    variants_with(self._imported_variants(), store.item_changes(items=varied), varied)
                )
                # What the same call says of the product itself comes later, and so stands.
                changes[:0] = [
                    ItemChange(
                        row["item_id"], ANY_VARIANT if field == "available" else field, row[field], "", as_of
                    )
                    for row in totals.to_dicts()
                    for field in _OFFER
                    if row[field] is not None or field == "stock"
                ]
            store.change_items([each for each in changes if not each.variant])

    def _understood(self, item: Any) -> tuple[str, str, Values]:
        """The product, the variant if it is about one, and the values to set."""
        if not isinstance(item, Mapping) or item.get("item_id") is None:
            raise DataError("It has no item_id. Give each item as an object with one.")
        values = {str(name): _plain(str(name), value) for name, value in item.items()}
        name = values.pop("item_id")
        if not name:
            raise DataError("Its item_id is blank. Give the product's id.")
        known = self._shelf.find(name)
        product = self._shelf.ids[known] if known >= 0 else name
        if values.get("variant_id") or (values.get("sku") and known >= 0):
            for column in ("variant_id", "sku"):
                if values.get(column) and (found := self._variant(values[column])) and found[0] == product:
                    return product, found[1], values
        if values.get("variant_id"):
            return product, values["variant_id"], values
        if product != name and (found := self._variant(name)):
            return product, found[1], values
        return product, "", {name: value for name, value in values.items() if name != "variant_id"}

    def _variant(self, name: str) -> tuple[str, str] | None:
        if name in self._variants_of:
            return self._variants_of[name]
        if self._shelf.find(name) < 0:
            return None
        rows = self._imported_variants().filter((pl.col("variant_id") == name) | (pl.col("sku") == name))
        return rows.select("item_id", pl.coalesce("variant_id", "sku")).row(0) if rows.height == 1 else None

    def _imported_variants(self) -> pl.DataFrame:
        from endcap.history.history import History

        version = self._folder.current().index
        if self._imported is None or self._imported[0] != version:
            found = History(self._folder).side_tables("items", "variants").variants
            self._imported = version, with_variant_columns(found)
        return self._imported[1]

    def _check(self, given: dict[tuple[str, str], Values]) -> None:
        columns: dict[str, list[Any]] = defaultdict(list)
        for (_, variant), values in given.items():
            for name in values.keys() - (_VARIANT_IDS if variant else ()):
                columns[name].append(values[name])
        if len(columns.keys() | self._shelf.names) > max(_MOST_ATTRIBUTES, len(self._shelf.names)):
            raise DataError(f"Products may have {_MOST_ATTRIBUTES:,} attributes in all. Send fewer.")
        for name, each in columns.items():
            self._shelf.typed(name, each)

    def _suitable(self, values: Values) -> Values:
        kept = {}
        for name, value in values.items():
            with suppress(DataError):
                self._shelf.typed(name, [value])
                kept[name] = value
        return kept

    def _listed(self, name: str) -> Values:
        item, columns = self._shelf.data.items.find(name), self._listed_columns
        return {} if item < 0 else {field: column[item] for field, column in columns.items()}

    @cached_property
    def _listed_columns(self) -> dict[str, pl.Series]:
        catalogue = self._shelf.data.catalogue
        return {name: catalogue.column(name) for name in ("stock", "available") if name in catalogue}


def _plain(name: str, value: Any) -> Any:
    """As JSON holds it, and spelt as the readers would spell it."""
    if not name.isidentifier() or len(name) > 100:
        raise DataError(
            f"{name[:100]!r} is no name for an attribute. Use letters, digits and _, as in pack_size."
        )
    if value is None:
        return None
    if name in ("item_id", "group_id", *_VARIANT_IDS):
        if not isinstance(value, str | int | float) or len(value := id_text(value)) > MAX_ID_LENGTH:
            raise DataError(f"{name} must be text of up to {MAX_ID_LENGTH} characters.")
    elif name == "tags" and isinstance(value, str):
        return [tag for tag in map(str.strip, _plain("title", value).split(",")) if tag]
    elif name == "available":
        if (value := _WORDS_FOR.get(str(value).strip().lower())) is None:
            raise DataError("available must be true or false.")
    elif name in ("price", "cost", "stock"):
        with suppress(TypeError, ValueError, OverflowError):
            if isfinite(number := float(value)) and (number >= 0 or name == "stock") and value is not True:
                return number
        raise DataError(f"{name} must be a number{'' if name == 'stock' else ', and not negative'}.")
    try:
        text = orjson.dumps(value, option=orjson.OPT_NAIVE_UTC | orjson.OPT_SERIALIZE_NUMPY)
    except TypeError:
        text = b"{"
    if text.startswith(b"{") or rb"\u0000" in text:
        raise DataError(
            f"{name} must be text with no NUL character, a number, true or false, a date, or a list."
        )
    return orjson.loads(text)


def sold_out_not_hidden(values: Values) -> Values:
    """Unavailable with no stock means sold out, as in a catalogue: new stock brings it back."""
    sold_out = values.get("available") is False and values.get("stock") is not None and values["stock"] <= 0
    return values | {"available": None} if sold_out else values


def with_variant_columns(variants: pl.DataFrame | None) -> pl.DataFrame:
    variants = pl.DataFrame(schema={"item_id": pl.String}) if variants is None else variants
    for name, kind in _VARIANT_TYPES.items():
        variants = with_blanks(variants, kind, name)
    return variants.cast(_VARIANT_TYPES)  # type: ignore[arg-type]


def variants_with(
    imported: pl.DataFrame | None, changes: list[ItemChange], products: list[str]
) -> pl.DataFrame:
    """The variants of these products, as they are after the changes."""
    imported = with_variant_columns(imported)
    rows = imported.filter(pl.col("item_id").is_in(products)).to_dicts()
    by_id = {(row["item_id"], row[name]): row for name in ("sku", "variant_id") for row in rows}
    for product, variants in grouped(each for each in changes if each.variant).items():
        for variant, fields in variants.items():
            sku = fields["sku"].value if "sku" in fields else None
            if (row := by_id.get((product, variant)) or (sku and by_id.get((product, sku)))) is None:
                rows.append(row := {"item_id": product, "variant_id": variant})
            row |= values_of(fields, row)
    return pl.DataFrame(rows, imported.schema)

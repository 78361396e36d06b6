"""A change to the catalogue. Imports, API calls, webhooks and syncs all become this one record."""

import hashlib
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from time import time
from typing import Any, NamedTuple

import orjson
import polars as pl

from endcap.catalogue.fields import EVERYWHERE, ITEM_ID, LISTED, OPTIONS, SKU, VARIANT_ID, Values


class Origin(StrEnum):
    IMPORT = "import"  # a product list
    LIVE = "live"  # an API call or a webhook
    ORDERS = "orders"  # what a training worked out from the history; only in stamps


class About(StrEnum):
    """What the `item_id` of each row names."""

    PRODUCTS = "products"  # a product. An offer given for it holds for all its variants
    VARIANTS = "variants"  # the product of the variant that the row's other ids name
    EITHER = "either"  # whatever has that id, as in a stock list; `group_id` makes it a variant


class Stamp(NamedTuple):
    """Where a stored value came from, and when it was true."""

    as_of: float
    source: str
    origin: Origin
    import_id: str | None = None


@dataclass(frozen=True, eq=False)
class ChangeRows:
    """Values of the same fields for several products or variants, in one market."""

    about: About
    values: Mapping[str, Values]  # by field, with `item_id`
    market: str = EVERYWHERE
    optional: frozenset[str] = frozenset()  # fields in which a blank says nothing; in others it blanks
    is_whole: bool = False  # these are all the variants of their products
    only_known: bool = False  # a row that names no known product is skipped

    def __len__(self) -> int:
        return len(self.values[ITEM_ID])

    def listed(self, name: str) -> list[Any]:
        """One field's values as a list, blank if the rows lack it."""
        values = self.values.get(name)
        if values is None:
            return [None] * len(self)
        return values.to_list() if isinstance(values, pl.Series) else list(values)

    def relisting(self) -> "ChangeRows":
        """The same rows, saying too that the products which they describe are in the range."""
        if self.about != About.PRODUCTS or self.only_known:
            return self
        listed = self.values.get(LISTED)
        flags = (
            listed.fill_null(True)
            if isinstance(listed, pl.Series)
            else pl.repeat(True, len(self), eager=True)
        )
        return replace(self, values={**self.values, LISTED: flags})

    def only(self, names: Iterable[str]) -> "ChangeRows":
        """The same rows, with their `item_id` and these fields."""
        wanted = {ITEM_ID, *names}
        return replace(self, values={name: each for name, each in self.values.items() if name in wanted})

    def taken(self, positions: Sequence[int]) -> "ChangeRows":
        """Some of the rows, in their order."""
        if len(positions) == len(self):
            return self
        return replace(self, values={name: take(each, positions) for name, each in self.values.items()})


def take(values: Values, positions: Sequence[int]) -> Values:
    if isinstance(values, pl.Series):
        return values.gather(pl.Series(positions, dtype=pl.Int64))
    return [values[at] for at in positions]


@dataclass(frozen=True, eq=False)
class Change:
    """News of some products. Of two values for one field, the one that was true later stays."""

    source: str  # for people: a file's name, "API" or "Shopify"
    origin: Origin
    rows: tuple[ChangeRows, ...] = ()
    deleted: tuple[str, ...] = ()  # ids of products or variants
    as_of: float | None = None  # when it was true. None is a direct change, which wins over all earlier ones
    received: float = field(default_factory=lambda: time())  # tests move the clock
    import_id: str | None = None
    digest: str | None = None  # of an imported file, so that a copy of it keeps its time
    is_redated: bool = False  # the user gave its time, so even a copy takes `as_of`
    may_be_whole_range: bool = False  # it has titles and stock, so what it leaves out may have been deleted
    follows_renames: bool = False  # an unknown id may be a known product's new one, as an edited handle is

    @property
    def describes_products(self) -> bool:
        return any(rows.about == About.PRODUCTS and not rows.only_known for rows in self.rows)

    def split_off(self, names: Collection[str]) -> tuple["Change", "Change"]:
        """Return the change without these fields, and one of them alone, to be applied after it."""
        rest = tuple(rows.only(rows.values.keys() - names) for rows in self.rows)
        own = tuple(
            replace(rows.only([*names, VARIANT_ID, SKU, OPTIONS]), is_whole=False, only_known=True)
            for rows in self.rows
            if not rows.values.keys().isdisjoint(names)
        )
        return replace(self, rows=rest), Change(self.source, self.origin, own, as_of=self.as_of)

    def content_digest(self) -> str:
        """The same for the same product list, however it was named, packed or encoded."""
        digest = hashlib.sha256()
        for rows in self.rows:
            digest.update(f"{rows.about} {rows.market}".encode())
            plain = {name: each for name, each in rows.values.items() if _has_text_form(each)}
            digest.update(pl.DataFrame(plain, strict=False).write_ndjson().encode())
        return digest.hexdigest()

    def to_dict(self, stored: Callable[[ChangeRows], Any]) -> dict[str, Any]:
        """As plain data, with what `stored` makes of each table's values."""
        tables = [
            vars(rows) | {"values": stored(rows), "optional": sorted(rows.optional)} for rows in self.rows
        ]
        return vars(self) | {"rows": tables}

    @staticmethod
    def from_dict(plain: Mapping[str, Any], read: Callable[[Any], Mapping[str, Values]]) -> "Change":
        tables = [
            each
            | {
                "about": About(each["about"]),
                "values": read(each["values"]),
                "optional": frozenset(each.get("optional", ())),
            }
            for each in plain["rows"]
        ]
        typed = {
            "origin": Origin(plain["origin"]),
            "rows": tuple(ChangeRows(**each) for each in tables),
            "deleted": tuple(plain.get("deleted", ())),
        }
        return Change(**{**plain, **typed})

    def to_json(self) -> str:
        plain = self.to_dict(lambda rows: {name: rows.listed(name) for name in rows.values})
        return orjson.dumps(plain, option=orjson.OPT_NAIVE_UTC).decode()

    @staticmethod
    def from_json(text: str) -> "Change":
        return Change.from_dict(orjson.loads(text), dict)


def _has_text_form(values: Values) -> bool:
    return not isinstance(values, pl.Series) or values.dtype not in (pl.Binary, pl.Object)


class Conflict(NamedTuple):
    """A live change on which an imported product list disagreed."""

    item_id: str
    variant_id: str | None
    field: str
    market: str
    live_value: Any
    stood: bool  # it was the newer; otherwise the list overrode it

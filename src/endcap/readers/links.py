"""What a table's name says that it lists, and which of its columns holds another table's key."""

import re
from functools import cached_property
from typing import NamedTuple

import polars as pl

from endcap.readers.containers.sheet import SAMPLED_ROWS
from endcap.readers.export import Export
from endcap.readers.headers.vocabulary import fold
from endcap.readers.headers.words import singular, words_of

_SALE = "order sale invoice transaction receipt basket ticket purchase"
# A noun, and groups of words: a name needs one word of each group. The first noun that fits stands.
_NOUNS = (
    ("refunds", "refund creditmemo"),
    ("returns", "return rma"),
    ("bookkeeping", "supplier supply procurement movement transfer shipment payment quote audit grid"),
    ("bookkeeping", "purchase", "order"),
    ("bookkeeping", "stock inventory price status", "transaction history log"),
    ("statuses", "status state"),
    ("lines", _SALE, "line item detail product position row"),
    ("lines", "line lineitem orderline orderitem orderdetail invoiceline"),
    ("reviews", "review rating"),
    ("orders", _SALE),
    ("wishlist", "wishlist favorite favourite"),
    ("cart", "cart"),
    ("view", "view pageview"),
    ("click", "click"),
    ("stock", "stock inventory"),
    ("categories", "category subcategory department genre productline"),
    ("brands", "brand manufacturer"),
    ("texts", "translation language description"),
    ("extras", "image photo media picture tag option attribute price link address"),
    ("variants", "variant variation sku"),
    ("products", "product item catalog catalogue listing"),
    ("customers", "customer user member buyer shopper"),
    ("sessions", "session visit"),
    ("staff", "employee staff store shop region territory shipper"),
)
_ID_WORDS = frozenset({"id", "key", "number", "code", "reference", "uuid", "fk", "pk", "entity"})
_OWN_IDS = ("order_id", "line_id", "session_id", "user_id", "item_id", "variant_id", "sku")
_CONVINCING_SHARE = 0.5


class Link(NamedTuple):
    column: int  # of the table that refers
    key: int  # of the table that is referred to
    share: float  # of the column's sampled values that are among the keys


class Relation:
    """A plain table among others."""

    def __init__(self, export: Export) -> None:
        self.export, self.sheet, self.name = export, export.sheet, export.name
        # A worksheet's or a database table's name stands in brackets. "orders with returns" lists orders.
        label = re.sub(r".* \((\D.*)\)$|.*[/\\]|(\.\w{2,7})+$", r"\1", self.name)
        label = re.split(r"(?i)[ _-](?:with|and|by|incl|including)[ _-]", label)[0]
        self.words = frozenset(singular(word) for word in words_of(label) if not word.isdigit())
        self.noun = export.format_noun or next(
            (noun for noun, *groups in _NOUNS if all(self.words & set(group.split()) for group in groups)), ""
        )
        self._keys: dict[int, pl.Series] = {}

    @property
    def events(self) -> dict[str, int]:
        return self.export.columns("events")

    @property
    def items(self) -> dict[str, int]:
        return self.export.columns("items")

    @cached_property
    def shape(self) -> tuple[tuple[str, ...], str]:
        """The same for the parts of one table, such as its months."""
        return tuple(map(fold, self.sheet.headers)), self.noun

    def topic(self, at: int) -> frozenset[str]:
        """What a header is the id of: {"order"} for "OrderID", and nothing for "id"."""
        return frozenset(map(singular, words_of(self.sheet.headers[at]) - _ID_WORDS))

    def is_unique(self, at: int) -> bool:
        values = self.sheet.sample(at).drop_nulls()
        return len(values) > 0 and values.is_unique().all()

    @cached_property
    def id_columns(self) -> list[int]:
        """Those whose header says that they hold ids, and the first."""
        known = {self.events.get(name) for name in _OWN_IDS} | {self.items.get(name) for name in _OWN_IDS}
        headers = enumerate(self.sheet.headers)
        return [
            at for at, header in headers if header and (not at or at in known or words_of(header) & _ID_WORDS)
        ]

    @property
    def own_key(self) -> int | None:
        """The column that numbers its own rows."""
        return next(
            (at for at in self.id_columns if self.topic(at) <= self.words and self.is_unique(at)), None
        )

    def share_of(self, values: pl.Series, key: int) -> float:
        """How many of some ids are in a column. All of it is read only if its first rows leave doubt."""
        wanted = values.drop_nulls().unique()
        share = int(wanted.is_in(self.sheet.sample(key).implode()).sum()) / max(len(wanted), 1)
        if share >= _CONVINCING_SHARE or self.sheet.first_rows.height < SAMPLED_ROWS:
            return share
        if key not in self._keys:
            self._keys[key] = self.export.parser("events").ids(self.sheet.load({"key": key}), "key")
        return self._keys[key].filter(self._keys[key].is_in(wanted.implode())).n_unique() / max(
            len(wanted), 1
        )


def find_link(child: Relation, parent: Relation, column: int | None = None, topic: str = "") -> Link | None:
    """The pair of columns by which `child` refers to `parent`, if their headers allow it and their values bear it out.

    `column` is the child's, if that is known. `topic` is what the parent is taken to list, whatever its name.
    """
    names = parent.words | ({topic} if topic else set())
    columns = range(len(child.sheet.headers)) if column is None else [column]
    pairs = [
        (at, key, closeness)
        for at in columns
        for key in parent.id_columns
        if (closeness := _closeness(child, at, parent, key, names))
    ]
    links = [
        (Link(at, key, parent.share_of(child.sheet.sample(at), key)), closeness)
        for at, key, closeness in pairs
    ]
    best = max(
        links, key=lambda each: (each[0].share >= _CONVINCING_SHARE, each[1], each[0].share), default=None
    )
    return best[0] if best and best[0].share else None


def _closeness(child: Relation, column: int, parent: Relation, key: int, names: frozenset[str]) -> int:
    """How surely two headers name one id: 3 if they are the same, 0 if they cannot."""
    ours, theirs = child.topic(column), parent.topic(key)
    if ours and words_of(child.sheet.headers[column]) == words_of(parent.sheet.headers[key]):
        return 3
    name = next((name for name in _OWN_IDS if child.events.get(name) == column), None)
    is_bare_id = not theirs and "id" in words_of(parent.sheet.headers[key])
    refers_by_name = (bool(ours) and ours <= names) or (name or "").removesuffix("_id") in names
    if (refers_by_name and is_bare_id) or (
        name and key in (parent.events.get(name), parent.items.get(name)) and theirs
    ):
        return 2
    return int(refers_by_name and (theirs <= ours or key == parent.events.get(name or "")))

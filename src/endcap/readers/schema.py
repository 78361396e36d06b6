"""Several tables as one shop: which are events, products and customers, and which only complete those.

Columns decide what a table is, its name settles what they leave open, and values confirm each join.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from endcap.data.tables import Subject
from endcap.readers import lookups
from endcap.readers.containers.database import DatabaseTable
from endcap.readers.export import Export
from endcap.readers.headers.matching import PRODUCT_IDS
from endcap.readers.joins import Join, no_join
from endcap.readers.links import Link, Relation, find_link
from endcap.readers.subjects.events import WHO_COLUMNS

_KINDS_BY_NAME = ("wishlist", "cart", "view", "click")
_OF_SALES = ("lines", "orders")
_MAY_LIST_PRODUCTS = ("products", "variants", "")
_LINKED_BY_VALUES = 0.8  # the share of ids that must match where no header vouches for a link


@dataclass
class TableRole:
    """How one table is to be read."""

    subject: Subject | None = None  # none if it is skipped, or joined to another
    joins: list[Join] = field(default_factory=list)
    event: str | None = None  # the kind of all its rows
    is_joined: bool = False


def assign_roles(exports: Sequence[Export], expected: Subject) -> dict[Export, TableRole]:
    """A role for each plain table of a source that was given as `expected`."""
    schema = _Schema([Relation(export) for export in exports])
    schema.find_events(read=expected == "events")
    schema.find_products()
    schema.find_customers()
    schema.join_events()
    return {table.export: role for table, role in schema.roles.items()}


class _Schema:
    def __init__(self, tables: list[Relation]) -> None:
        self.roles = {table: TableRole() for table in tables}
        self._events: list[Relation] = []
        self._returns: list[Relation] = []
        self._variants: dict[Relation, Link] = {}  # with their links to their products
        self._aside: set[Relation] = set()

    def _free(self, wanted: Callable[[Relation], object] = bool) -> list[Relation]:
        """The tables that nothing reads yet."""
        return [
            table
            for table, role in self.roles.items()
            if role.subject is None and table not in self._aside and wanted(table)
        ]

    def _join(self, table: Relation, join: Join | None, *others: Relation) -> None:
        if join is not None:
            self.roles[table].joins.append(join)
            for other in others:
                self.roles[other].is_joined = True

    def _parts_of(self, table: Relation) -> list[Relation]:
        return [each for each in self.roles if each.shape == table.shape]

    def find_events(self, read: bool) -> None:
        for table in self._free():
            self._name_columns_by_links(table)
        events = self._free(
            lambda table: table.export.likely_subject() == "events" and not _lists_products(table)
        )
        if lines := [table for table in events if table.noun == "lines"]:
            events = [table for table in events if not _heads(table, lines)]
        sales = [table for table in events if not _lists_returns(table) and table.noun in (*_OF_SALES, "")]
        if sales:
            self._returns = self._free(_lists_returns)
            self._aside = {
                *self._returns,
                *(table for table in events if _repeats_or_is_no_sale(table, sales)),
            }
            events = [table for table in events if table not in self._aside]
        if not read:
            self._aside.update(table for table in events if table.export.among_others)
            return
        self._events = events
        for table in events:
            self.roles[table].subject = "events"
            if table.noun in _KINDS_BY_NAME and "event" not in table.events and len(_one_of_each(events)) > 1:
                self.roles[table].event = table.noun

    def _name_columns_by_links(self, table: Relation) -> None:
        """A column of unknown header is the product, or the order, if it holds the key of a table of those."""
        names = set(table.events)
        has_who, has_product = names & set(WHO_COLUMNS), names & set(PRODUCT_IDS)
        is_lines = table.noun == "lines" or (
            table.noun in ("", "reviews") and names & {"quantity", "rating", "event"}
        )
        if not is_lines or bool(has_who) == bool(has_product):
            return
        if has_who:
            name, others = "item_id", self._free(_could_list_products)
        else:
            name, others = (
                "order_id",
                self._free(lambda other: _could_head_lines(other) and other.noun != "customers"),
            )
        links = [
            (other, link)
            for other in _one_of_each(others)
            if other is not table
            and (link := find_link(table, other))
            and link.share >= _LINKED_BY_VALUES
            and link.column not in table.events.values()
            and other.is_unique(link.key)
        ]
        links = [each for each in links if "price" in each[0].items] or links
        if len(links) == 1:
            other, link = links[0]
            table.export.settle("events", name, link.column)
            other.export.settle("items" if name == "item_id" else "events", name, link.key)
            other.noun = "products" if name == "item_id" else "orders"

    def find_products(self) -> None:
        for table in self._free(lambda table: table.noun == "products" and "title" not in table.items):
            self._find_titled_parent(table)
        lists = self._free(self._is_product_list)
        for table in self._free(lambda table: table.noun == "variants" or table in lists):
            self._find_as_variants(table, [each for each in lists if each.shape != table.shape])
        products = [table for table in lists if table not in self._variants]
        if any(table.noun == "products" for table in products):
            products = [table for table in products if table.noun or _has_product_key(table)]
        elif unnamed := [table for table in products if not _has_product_key(table)]:
            best = max(unnamed, key=lambda table: ("price" in table.items, self._ordered_share(table)))
            products = [table for table in products if table not in unnamed or table.shape == best.shape]
        for table in products:
            self.roles[table].subject = "items"
            self._use_ordered_key(table)
        for table in products:
            self._complete(table)
            for variants, link in self._variants.items():
                theirs = find_link(variants, table, link.column, "product")
                if theirs and not self.roles[variants].is_joined:
                    self._complete(variants)
                    self._join(
                        table, lookups.variants(variants, theirs, self.roles[variants].joins), variants
                    )
        # What is left, such as a list of stock or prices, updates the products.
        for table in self._free(lambda table: _updates_products(table, bool(products))):
            if not self.roles[table].is_joined:
                self.roles[table].subject = "items"

    def _is_product_list(self, table: Relation) -> bool:
        if _lists_products(table):
            return True
        if table.export.likely_subject() != "items" or not {"title", "description"} & set(table.items):
            return False
        if _has_product_key(table):
            return table.noun in _MAY_LIST_PRODUCTS or {"title", "price"} <= set(table.items)
        return table.noun == "" and (not self._events or self._ordered_share(table) >= _LINKED_BY_VALUES)

    def _ordered_share(self, table: Relation) -> float:
        """How many of the ordered products are among a table's ids."""
        key = next((table.items[name] for name in ("item_id", "sku") if name in table.items), None)
        ordered = [(each, _product_column(each)) for each in _one_of_each(self._events)]
        shares = (table.share_of(each.sheet.sample(at), key) for each, at in ordered if key is not None)
        return max(shares, default=0)

    def _use_ordered_key(self, table: Relation) -> None:
        """The products' id is the column that order lines refer to, if it is not one of their ids already."""
        for lines in _one_of_each(self._events):
            link = find_link(lines, table, _product_column(lines), "product")
            if link and link.key not in table.items.values() and table.is_unique(link.key):
                table.export.settle("items", "item_id", link.key)

    def _find_titled_parent(self, table: Relation) -> None:
        """What is ordered may be only a size of something that another table names."""
        for other in self._free(lambda other: other.noun in ("", "products") and "title" in other.items):
            link = find_link(table, other)
            if link and link.column != table.items.get("item_id") and link.key == other.own_key:
                other.export.settle("items", "item_id", link.key)
                if "item_id" in table.items:
                    table.export.settle("items", "variant_id", table.items["item_id"])
                other.noun, table.noun = "products", "variants"
                return

    def _find_as_variants(self, table: Relation, lists: list[Relation]) -> None:
        for parent in lists:
            link = find_link(table, parent, topic="product") if parent not in self._variants else None
            if not link or not parent.is_unique(link.key) or parent.noun == "variants":
                continue
            if link.key != parent.items.get("item_id", parent.items.get("sku")):
                continue
            own = table.items.get("variant_id", table.own_key)
            has_own_id = own not in (None, link.column) or table.items.get("sku", link.column) != link.column
            if table.noun == "variants" or (has_own_id and not table.is_unique(link.column)):
                table.export.settle("items", "item_id", link.column)
                if own is not None and own != link.column:
                    table.export.settle("items", "variant_id", own)
                self._variants[table] = link
                self._aside.add(table)
                return

    def _complete(self, table: Relation) -> None:
        """Join a table of products or variants to the names of its categories and brands, its stock and its texts."""
        labels = _one_of_each(self._free(lookups.has_labels), by_name=True)
        given: set[str] = set()
        for other in sorted(labels, key=lambda each: each.noun == ""):
            link = find_link(table, other)
            is_label = link and link.key == lookups.label_key(other) and link.share >= _LINKED_BY_VALUES
            if link and is_label and link.column not in _own_ids(table):
                join = lookups.labels(other, link, "items", labels, taken=given)
                given.update(join.columns)
                self._join(table, join, other)
        for other in _one_of_each(
            self._free(lambda each: not self.roles[each].is_joined or each.noun == "texts")
        ):
            link = find_link(other, table, topic="variant" if table in self._variants else "product")
            if link and link.key in _own_ids(table) and not self._is_about_variants(other, table):
                lacking = {"title", "description", "category", "stock", "price"} - set(table.items) - given
                details, more = lookups.details(self._parts_of(other), link, lacking, labels)
                given.update(details.columns if details else ())
                self._join(table, details, *self._parts_of(other), *more)

    def _is_about_variants(self, table: Relation, products: Relation) -> bool:
        return products not in self._variants and any(
            (link := find_link(table, variants, topic="variant")) and link.key in _own_ids(variants)
            for variants in self._variants
        )

    def find_customers(self) -> None:
        named = self._free(lambda table: table.noun == "customers" and table.export.columns("users"))
        likely = self._free(
            lambda table: table.noun in ("", "extras") and table.export.likely_subject() == "users"
        )
        for table in named or likely:
            if named or not self._heads_any(table):
                self.roles[table].subject = "users"

    def _heads_any(self, table: Relation) -> bool:
        return "timestamp" in table.events and any(self._link_to_head(lines, table) for lines in self._events)

    def join_events(self) -> None:
        heads = _one_of_each(
            self._free(lambda table: not self.roles[table].is_joined and _could_head_lines(table))
        )
        heads.sort(key=lambda table: (table.noun == "orders", "user_id" in table.events), reverse=True)
        for table in self._events:
            self._join_head(table, heads)
            self._join_labels_and_customers(table, self.roles[table].joins)
            self._join_variants(table)
        for table in self._returns:
            self._join_returns(table)
        if not self._events:  # reading the likeliest table says what it lacks
            unread = self._free(lambda table: table.noun in _OF_SALES or "order_id" in table.events)
            for table in sorted(unread, key=lambda table: table.noun != "lines")[:1]:
                self.roles[table].subject = "events"

    def _link_to_head(self, lines: Relation, head: Relation) -> Link | None:
        """To the table that has a row for each order, or for each visit."""
        for name in ("order_id", "session_id"):
            topic = name.removesuffix("_id")
            if name not in lines.events or (head.noun, topic) in (
                ("orders", "session"),
                ("sessions", "order"),
            ):
                continue
            for part in self._parts_of(head):
                link = find_link(lines, part, lines.events[name], topic)
                if link and (head.noun == "orders" or part.is_unique(link.key)):
                    return link
        return None

    def _join_head(self, lines: Relation, heads: list[Relation]) -> None:
        for head in heads:
            if link := self._link_to_head(lines, head):
                nested: list[Join] = []
                self._join_labels_and_customers(head, nested)
                parts = self._parts_of(head)
                self._join(lines, lookups.heads(parts, link, lines, nested), *parts)
                return
        orders = next((head for head in heads if head.noun == "orders"), None)
        is_bare = not {"user_id", "email", "timestamp"} & set(lines.events)
        if orders and is_bare and "order_id" in lines.events and lines.sheet.first_rows.height:
            column, key = lines.events["order_id"], orders.events.get("order_id", 0)
            header, ids = lines.sheet.headers[column], lines.sheet.sample(column)
            raise no_join(lines.name, header, ids, orders.name, orders.sheet.sample(key))

    def _join_labels_and_customers(self, table: Relation, joins: list[Join]) -> None:
        for other in self._free(lambda other: other.noun == "statuses" and lookups.has_labels(other)):
            link = find_link(table, other, topic="status")
            if link and link.key == lookups.label_key(other) and "status" in table.topic(link.column):
                joins.append(lookups.labels(other, link, "events", []))
                self.roles[other].is_joined = True
                break
        # Orders may name a customer by an id that the customer list ties to a more lasting one.
        for other, role in self.roles.items():
            person = other.export.columns("users").get("user_id") if role.subject == "users" else None
            if person is not None and "user_id" in table.events and "unique" in other.topic(person):
                link = find_link(table, other, table.events["user_id"])
                if link and link.key != person:
                    joins.append(lookups.column(other, link, "user_id", person))

    def _join_variants(self, lines: Relation) -> None:
        """Lines that name only a variant get its product, since the two may be numbered alike."""
        column = _product_column(lines)
        for variants, to_product in self._variants.items():
            link = find_link(lines, variants, column, "variant")
            if (
                link
                and link.key == variants.items.get("variant_id")
                and lines.topic(column) - {"product", "item"}
            ):
                lines.export.settle("events", "variant_id", column)
                self._join(lines, lookups.column(variants, link, "item_id", to_product.column), variants)
                return

    def _join_returns(self, returns: Relation) -> None:
        if self.roles[returns].is_joined:
            return
        parts = self._parts_of(returns)
        for lines in self._events:
            has_none = not any("returned_quantity" in join.columns for join in self.roles[lines].joins)
            if has_none and lines.noun in (*_OF_SALES, ""):
                self._join(lines, lookups.returns(parts, lines), *parts)
        if not self.roles[returns].is_joined and returns.export.likely_subject() == "events":
            self.roles[returns].subject, self.roles[returns].event = "events", "return"


def _one_of_each(tables: Iterable[Relation], by_name: bool = False) -> list[Relation]:
    """One part of each table. Small tables of labels look alike, and differ only `by_name`."""
    return list({(table.shape, table.words if by_name else None): table for table in tables}.values())


def _product_column(table: Relation) -> int:
    return next(
        table.events[name] for name in ("item_id", "variant_id", "sku", "title") if name in table.events
    )


def _own_ids(table: Relation) -> set[int]:
    """The columns that name its rows. A variant's product is not one."""
    names = ("variant_id", "sku") if "variant_id" in table.items else ("item_id", "sku")
    return {table.items[name] for name in names if name in table.items}


def _has_product_key(table: Relation) -> bool:
    """Whether a header says that it holds products' ids, as a bare "id" does not."""
    return bool(set(PRODUCT_IDS) & set(table.events)) or table.export.certain_subject == "items"


def _lists_products(table: Relation) -> bool:
    """By its name, and by a row for each id. It may well have a seller's id and a date."""
    key = table.items.get("item_id", table.items.get("sku"))
    if table.noun != "products" or key is None or {"order_id", "event", "session_id"} & set(table.events):
        return False
    return table.is_unique(key) or not set(WHO_COLUMNS) & set(table.events)


def _could_list_products(table: Relation) -> bool:
    has_people = set(WHO_COLUMNS) & set(table.events)
    return table.noun in _MAY_LIST_PRODUCTS and not has_people and bool({"title", "price"} & set(table.items))


def _updates_products(table: Relation, has_products: bool) -> bool:
    if table.export.likely_subject() != "items" or not _has_product_key(table):
        return False
    if not has_products:
        return table.noun not in ("bookkeeping", "reviews", "returns", "refunds")
    is_a_file = not isinstance(table.sheet, DatabaseTable)
    return (
        is_a_file
        and table.noun in (*_MAY_LIST_PRODUCTS, "stock", "extras")
        and bool({"stock", "price"} & set(table.items))
    )


def _could_head_lines(table: Relation) -> bool:
    """Whether it may have a row for each order or visit, with something that lines lack."""
    says_more = {"user_id", "email", "visitor_id", "timestamp", "status"} & set(table.events)
    return table.noun in ("orders", "sessions", "") and bool(says_more or table.noun == "orders")


def _heads(table: Relation, lines: list[Relation]) -> bool:
    """An orders table may name products too, as a summary, beside the table of its lines."""
    order = table.events.get("order_id")
    if table.noun != "orders" or order is None or "order_id" not in lines[0].events:
        return False
    return any(find_link(each, table, each.events.get("order_id"), "order") for each in lines)


def _lists_returns(table: Relation) -> bool:
    if "event" in table.events or "type" in table.events:
        return False
    if table.noun in ("returns", "refunds"):
        return True
    marks = {"returned", "refunded", "returned_quantity"} & set(table.events)
    return table.noun == "" and bool(marks) and not {"quantity", "price", "timestamp"} & set(table.events)


def _repeats_or_is_no_sale(table: Relation, sales: list[Relation]) -> bool:
    """Shipments and invoices repeat the orders. A database has other tables that merely name a product and a person."""
    if {"event", "rating"} & set(table.events) or table.noun in _KINDS_BY_NAME:
        return False
    if table in sales and "invoice" in table.words:
        return any("order" in other.words and "invoice" not in other.words for other in sales)
    if table in sales:
        is_named = any(other.noun for other in sales)
        return not table.noun and is_named and isinstance(table.sheet, DatabaseTable)
    return table.noun in ("bookkeeping", "reviews", "stock", "extras") or isinstance(
        table.sheet, DatabaseTable
    )

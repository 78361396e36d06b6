"""One sync: pull what has changed, and give it to the catalogue and the history.

A little goes in as webhooks do. A first pull, or a great deal, becomes an import. Either can be repeated without harm,
so the mark moves on only when all is stored.
"""

import hashlib
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from time import time

import orjson
import polars as pl

from endcap import progress
from endcap.catalogue.changes import Change, Origin
from endcap.data.dataset import Dataset
from endcap.data.events import DAY
from endcap.data.tables import Tables
from endcap.errors import DataError, SyncError
from endcap.history.history import History
from endcap.platforms.messages import Message, seconds_of
from endcap.platforms.sync import deletions, spool
from endcap.platforms.sync.api import Kind, StoreApi
from endcap.platforms.sync.spool import Pull, Spool, SpooledListing
from endcap.platforms.sync.state import Counts, SyncState, editing, last_webhook_at
from endcap.shop.lifecycle.importing import ImportRequest, train_into
from endcap.shop.lifecycle.retraining import republish
from endcap.shop.shop import Shop
from endcap.store.files import replace_text
from endcap.store.folder import Folder
from endcap.store.imports import without_hash_sign

OVERLAP_SECONDS = 300  # a change may show in a store's listings some time after it is dated
MOST_LIVE_ORDERS, MOST_LIVE_PRODUCTS = 1000, 5000
_PRODUCTS_A_CHANGE = 250
_WEBHOOK_DELAY = 300  # WooCommerce sends them from a queue
# How far back deleted orders are looked for, at each sync and once a day.
_RECENT_DAYS, _DAILY_DAYS = 2, 59


class Sync:
    """Adds what it changes to `counts`. Hold `syncing_alone`."""

    def __init__(
        self,
        folder: Folder,
        api: StoreApi,
        counts: Counts,
        *,
        full: bool = False,
        force: bool = False,
        on_read: Callable[[Dataset], None] | None = None,
    ) -> None:
        self._folder, self._api, self._force, self._on_read = folder, api, force, on_read
        self._before = before = SyncState.of(folder)
        self._digests_file = folder.sync / "products.json"
        self._digests: dict[str, str] = {}  # by number, of each product as it was last taken
        if before.pulled_to is not None and self._digests_file.exists():
            self._digests = orjson.loads(self._digests_file.read_bytes())
        may_read_more = api.readable_days is None and not before.has_all_orders
        self._is_full = full or may_read_more or before.pulled_to is None or not folder.is_trained
        # An import that was undone or replaced has taken its products along.
        self._is_stale = self._is_full or not set(before.imports) <= set(self._standing_imports())
        self._compares_all = self._is_stale or force or not 0 <= time() - before.compared_at < DAY
        self._unannounced_at = before.unannounced_at
        self._counts = counts

    def run(self) -> bool:
        """Return whether that brought the shop up to now. It has not if it finished an earlier pull."""
        api, is_new_shop = self._api, not self._folder.is_trained
        spooled = Spool(self._folder, self._wanted())
        spooled.fill("products", api.products)
        spooled.fill("orders", api.orders)
        pull = spooled.pull
        listed, changed = self._changed_products(spooled)
        is_full = pull.listings["orders"].since is None
        is_large = spooled.count("orders") > MOST_LIVE_ORDERS or len(changed) > MOST_LIVE_PRODUCTS
        if is_full or is_large:
            self._import(spooled, changed)
        else:
            with Shop(self._folder.path) as shop:
                self._take_products(shop, changed, pull.began_at)
                self._take_orders(shop, spooled)
        self._counts.products += len(changed)
        self._digests |= listed
        replace_text(self._digests_file, orjson.dumps(self._digests).decode())
        last_orders = [
            _digest(order)
            for order in spooled.records("orders")
            if self._modified_at(order) >= pull.store_time - OVERLAP_SECONDS - 1
        ]
        with editing(self._folder) as state:
            state.last_orders = last_orders
            state.pulled_to, state.imports = pull.store_time, self._standing_imports()
            state.unannounced_at = self._unannounced_at
            if is_full:
                state.has_all_orders = api.readable_days is None
        spool.discard(self._folder)
        has_listed_all = pull.listings["products"].since is None
        if not is_new_shop:
            with Shop(self._folder.path) as shop:
                self._drop_products(shop, listed if has_listed_all else None)
                self._drop_orders(shop, None if is_full else _DAILY_DAYS if has_listed_all else _RECENT_DAYS)
        if has_listed_all:
            with editing(self._folder) as state:
                state.compared_at = pull.began_at
        return not spooled.is_resumed

    def _wanted(self) -> Pull:
        since = None if self._is_full else (self._before.pulled_to or 0) - OVERLAP_SECONDS
        listings: dict[Kind, SpooledListing] = {
            "products": SpooledListing(since=None if self._compares_all else since),
            "orders": SpooledListing(since=since),
        }
        return Pull(began_at=time(), store_time=self._api.http.now(), listings=listings)

    def _standing_imports(self) -> list[str]:
        return [str(each.id) for each in self._folder.partitions.manifest().standing_imports()]

    def _changed_products(self, spooled: Spool) -> tuple[dict[str, str], list[Message]]:
        """Return the digest of each product that was listed, and those that are not as they were last taken."""
        listed, changed = {}, []
        for product in spooled.records("products"):
            listed[number := str(product["id"])] = _digest(product)
            if self._is_stale or self._digests.get(number) != listed[number]:
                changed.append(product)
        return listed, changed

    def _import(self, spooled: Spool, products: list[Message]) -> None:
        api, pull = self._api, spooled.pull
        progress.report("Reading what was pulled")
        with spooled.guarded():
            tables = api.read_orders(spooled.file("orders")) if spooled.count("orders") else Tables()
        if products:
            listing = api.read_products(products)
            # Later, the products that sync knows are asked for one by one before they are dropped.
            is_whole = self._before.pulled_to is None and not pull.listings["products"].skipped
            change = self._dated(listing, pull.began_at, may_be_whole_range=is_whole, is_redated=True)
            tables = replace(tables, products=(change,), readings=(*tables.readings, *listing.readings))
        elif tables.events.is_empty() and not self._folder.is_trained:
            spool.discard(self._folder)
            raise SyncError(
                f"{api.connection.name} has no products and no orders yet, so there is nothing to learn."
            )
        # Older than any edit that the pull may have missed, whichever clock is ahead.
        as_of = min(pull.began_at, pull.store_time) // 1 - 1
        request = ImportRequest(tables=tables, as_of=as_of, force=self._force)
        train_into(self._folder, request, on_read=self._on_read)
        self._counts.orders += spooled.count("orders")
        self._counts.import_id = History(self._folder).imports()[-1].id
        republish(self._folder)
        if len(self._standing_imports()) > 1 and not tables.events.is_empty():
            self._reopen(spooled, tables.events)

    def _reopen(self, spooled: Spool, lines: pl.DataFrame) -> None:
        """A cancellation holds against any import, so an order that stands again goes in as a webhook would."""
        with Shop(self._folder.path) as shop:
            numbers = lines.lazy().select(without_hash_sign(pl.col("order_id"))).unique()
            lost = set(numbers.join(shop.history.events(), on="order_id", how="anti").collect()["order_id"])
            for order in spooled.records("orders") if lost else ():
                if str(order.get("name") or order["id"]).removeprefix("#") in lost:
                    self._api.take_order(shop, order)

    def _dated(self, listing: Tables, as_of: float, **more: object) -> Change:
        return replace(listing.products[0], source=self._api.connection.label, as_of=as_of, **more)  # type: ignore[arg-type]

    def _take_products(self, shop: Shop, products: list[Message], as_of: float) -> None:
        for start in range(0, len(products), _PRODUCTS_A_CHANGE):
            progress.report(f"Storing products: {start:,} of {len(products):,}")
            listing = self._api.read_products(products[start : start + _PRODUCTS_A_CHANGE])
            shop.change_catalogue(self._dated(listing, as_of, origin=Origin.LIVE, may_be_whole_range=False))

    def _take_orders(self, shop: Shop, spooled: Spool) -> None:
        api, pull, before = self._api, spooled.pull, self._before
        expects_webhooks = before.webhooks_to or last_webhook_at(self._folder)
        taken = set(before.last_orders)
        for at, order in enumerate(spooled.records("orders")):
            if not at % 100:
                progress.report(f"Storing orders: {at:,} of {spooled.count('orders'):,}")
            if _digest(order) in taken:
                continue
            try:
                receipt = api.take_order(shop, order)
            except DataError as error:  # or one order would stop every later sync
                api.notes.append(f"Order {order['id']} was left out. {error}")
                continue
            if receipt.accepted:
                self._counts.orders += 1
                if expects_webhooks and (age := pull.store_time - self._modified_at(order)) > _WEBHOOK_DELAY:
                    self._unannounced_at = max(self._unannounced_at or 0, pull.began_at - age)

    def _modified_at(self, order: Message) -> float:
        return seconds_of(order[self._api.modified_field]) or 0

    def _drop_products(self, shop: Shop, listed: Mapping[str, str] | None) -> None:
        """`listed` is the whole range, if that was pulled."""
        api, began_at = self._api, time()
        known = self._digests.keys() | deletions.products_from_webhooks(shop, api.connection.label)
        if listed is None and api.product_count() >= len(known):
            return
        gone = deletions.deleted(api, "products", known - set(listed or ()))
        if gone and self._is_believable("products", gone, known):
            shop.change_catalogue(
                Change(api.connection.label, Origin.LIVE, deleted=tuple(gone), as_of=began_at)
            )
            kept = {number: self._digests[number] for number in self._digests.keys() - set(gone)}
            replace_text(self._digests_file, orjson.dumps(kept).decode())
            self._counts.deleted_products += len(gone)

    def _drop_orders(self, shop: Shop, days: int | None) -> None:
        api = self._api
        if api.readable_days:  # an older one would seem to be gone
            days = min(days or api.readable_days, api.readable_days - 1)
        known = deletions.orders_from_store(shop, api, days)
        gone = deletions.deleted(api, "orders", known)
        if days == _RECENT_DAYS and 2 * len(gone) > len(known):  # too few to judge by
            return self._drop_orders(shop, _DAILY_DAYS)
        if gone and self._is_believable("orders", gone, known):
            for number in gone:
                api.take_order_deletion(shop, number)
            self._counts.deleted_orders += len(gone)
        return None

    def _is_believable(self, kind: Kind, gone: Collection[str], known: Collection[str]) -> bool:
        if self._force or 2 * len(gone) <= len(known):
            return True
        self._api.is_doubted = True
        self._api.notes.append(
            f"The store no longer shows {len(gone):,} of {len(known):,} {kind}. That is more likely a fault, so they "
            "are kept. If they have been deleted, sync with --force."
        )
        return False


def _digest(record: Message) -> str:
    return hashlib.sha256(orjson.dumps(record)).hexdigest()[:16]

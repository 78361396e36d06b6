"""What browsers may store, and how far it counts toward what everybody sees.

The public key is in every page, so anybody can make up visitors. What is hard to make up is the network that
they call from. So that, as a short keyed hash, is an event's `source`, and each source counts for little.
"""

import shutil
from collections import Counter, OrderedDict
from collections.abc import Callable, Iterable
from math import inf
from threading import Lock
from time import monotonic, time
from typing import NamedTuple

import polars as pl
from pydantic import NonNegativeFloat, PositiveFloat

from endcap.data.crawlers import is_crawler
from endcap.data.events import DAY
from endcap.options import Options
from endcap.store.email_hashes import digest
from endcap.store.folder import Folder
from endcap.store.records import ORDER_KINDS, NewEvent
from endcap.throttling import RateLimiter, network_of

CROWD = 10  # a source with more shoppers than this in a day counts for nothing that day
MOST_REPEATS = 10  # of one shopper's one kind of event with one product
PRODUCTS_A_DAY = 100  # that count from one source

ONE_SOURCE = (
    "Nearly all recent visitors have come from one address, so their browsing counts for little and may be refused. "
    "Behind a proxy, have it send X-Forwarded-For, and name it in FORWARDED_ALLOW_IPS. Otherwise this is a flood: "
    "see `endcap sources list`."
)
LOW_DISK = "The disk is nearly full, so browsing is refused to keep room for orders. Free some space."
CRAWLER = "The user agent is a crawler's, so the event was not stored."
OVER_ALLOWANCE = "This address or visitor has sent as much as one may for now, so it was not stored."

# 24 bits: each value is shared by 256 IPv4 addresses, so not even the key's holder can read an address from one.
_SOURCE_DIGITS = 6
_MB = 10**6
_ROW_BYTES = 300  # of a stored event or list with its index entries, beside its text
_LISTED_BYTES = 30  # of each product in a logged list
_BURST_SECONDS = DAY / 6  # how much of a day's allowance may be used at once
_VISITORS_SHARE = 0.25  # of a source's allowance
_CONTROLS_A_DAY, _CONTROLS_AT_ONCE = 1000, 200
_MOST_QUERY_CHARACTERS, _MOST_LABEL_CHARACTERS = 200, 64
_MOST_QUANTITY, _MOST_DWELL_SECONDS = 100.0, 3600.0
_MOST_DISK_SHARE = 0.2  # kept free, on a disk too small for the setting
_DISK_CHECK_SECONDS = 1.0
_WATCHED_VISITORS, _ENOUGH_VISITORS, _NEARLY_ALL = 200, 30, 0.9
_ONCE_EVERY = "28d"  # so long until a source counts for the same product again; addresses change hands


class Browser(NamedTuple):
    """Where a call with the public key came from. Neither field is ever stored."""

    address: str = ""
    user_agent: str = ""


def is_browsing(event: NewEvent) -> bool:
    return event.event not in ORDER_KINDS and event.event != "rating"


class BrowserSettings(Options):
    megabytes_a_day: PositiveFloat = 24.0  # of events from one source, in each worker; and as much of lists
    keep_free_megabytes: NonNegativeFloat = 256.0  # of the shop folder's disk, for orders


class _Allowances:
    """Of bytes, for each source's events, each source's lists and each visitor's events."""

    def __init__(self, megabytes_a_day: float) -> None:
        self.megabytes_a_day, rate = megabytes_a_day, megabytes_a_day * _MB / DAY
        self.events, self.lists = (RateLimiter(rate, rate * _BURST_SECONDS) for _ in range(2))
        self.visitors = RateLimiter(rate * _VISITORS_SHARE, rate * _VISITORS_SHARE * _BURST_SECONDS)


class BrowserLimits:
    """One worker's allowances for each source and each visitor. `settings` gives those that hold now."""

    def __init__(self, folder: Folder, settings: Callable[[], BrowserSettings]) -> None:
        self._folder, self._settings = folder, settings
        self._spent = _Allowances(settings().megabytes_a_day)
        self._dismissals, self._choices = (
            RateLimiter(_CONTROLS_A_DAY / DAY, _CONTROLS_AT_ONCE) for _ in range(2)
        )
        self._latest_visitors: OrderedDict[str, str] = OrderedDict()  # each one's source
        self._watching = Lock()
        self._has_room, self._disk_checked_at = True, -inf

    @property
    def _allowances(self) -> _Allowances:
        if self._spent.megabytes_a_day != (wanted := self._settings().megabytes_a_day):
            self._spent = _Allowances(wanted)
        return self._spent

    def source_of(self, address: str) -> str:
        return digest(self._folder.hasher.key, "source", network_of(address))[:_SOURCE_DIGITS]

    def screen(self, events: dict[int, NewEvent], browser: Browser) -> list[tuple[int, str]]:
        """Give a browser's events their source and bounds, and remove those that may not be stored.

        Returns the index of each event that was removed, and why.
        """
        has_room, source, now, is_robot = self.has_room(), "", time(), is_crawler(browser.user_agent)
        refused = []
        for at, event in list(events.items()):
            if not has_room and is_browsing(event):
                refused.append((at, LOW_DISK))
            elif is_robot and not event.trusted:
                refused.append((at, CRAWLER))
            elif not event.trusted:
                source = source or self.source_of(browser.address)
                events[at] = event = _bounded(event, source, now)
                if not self._spend(event, source):
                    refused.append((at, OVER_ALLOWANCE))
        for at, _ in refused:
            del events[at]
        return refused

    def may_log(self, browser: Browser, products: int) -> bool:
        """Spend a list of so many products from this address's allowance, if it has enough left."""
        cost = _ROW_BYTES + products * _LISTED_BYTES
        if not self.has_room() or is_crawler(browser.user_agent):
            return False
        return not self._allowances.lists.wait(network_of(browser.address), cost)

    def controls_wait(self, browser: Browser, dismissals: int, is_choice: bool) -> float:
        """Return the seconds until this source may change so many dismissals, and opt in or out. 0 means now."""
        network = network_of(browser.address)
        costs = (self._dismissals, min(dismissals, _CONTROLS_AT_ONCE)), (self._choices, int(is_choice))
        return max(limiter.wait(network, cost) if cost else 0.0 for limiter, cost in costs)

    def has_room(self) -> bool:
        if monotonic() >= self._disk_checked_at + _DISK_CHECK_SECONDS:
            self._disk_checked_at = monotonic()
            try:
                disk = shutil.disk_usage(self._folder.path)
            except OSError:  # a shared volume that is away says nothing of the database
                return self._has_room
            self._has_room = disk.free >= min(
                self._settings().keep_free_megabytes * _MB, disk.total * _MOST_DISK_SHARE
            )
        return self._has_room

    def warnings(self) -> list[str]:
        with self._watching:
            visitors = Counter(self._latest_visitors.values())
        return [ONE_SOURCE] * is_one_source(visitors.values()) + [LOW_DISK] * (not self.has_room())

    def _spend(self, event: NewEvent, source: str) -> bool:
        shopper = event.visitor_id or event.user_id or ""
        with self._watching:
            self._latest_visitors[shopper] = source
            if len(self._latest_visitors) > _WATCHED_VISITORS:
                self._latest_visitors.popitem(last=False)
        cost = _ROW_BYTES + sum(
            len(value.encode(errors="replace")) for value in event if isinstance(value, str)
        )
        allowances = self._allowances
        return not (allowances.visitors.wait(shopper, cost) or allowances.events.wait(source, cost))


def _bounded(event: NewEvent, source: str, now: float) -> NewEvent:
    """Cut a browser's figures and text down to what a real visit has."""
    return event._replace(
        source=source,
        timestamp=max(event.timestamp, now - DAY),
        quantity=event.quantity and min(event.quantity, _MOST_QUANTITY),
        dwell=event.dwell and min(event.dwell, _MOST_DWELL_SECONDS),
        query=event.query and event.query[:_MOST_QUERY_CHARACTERS],
        device=event.device and event.device[:_MOST_LABEL_CHARACTERS],
        region=event.region and event.region[:_MOST_LABEL_CHARACTERS],
    )


def is_one_source(visitors_by_source: Iterable[int]) -> bool:
    """Whether nearly all of many visitors share one source, as they do behind a proxy that is not set up."""
    counts = list(visitors_by_source)
    return sum(counts) >= _ENOUGH_VISITORS and max(counts) >= _NEARLY_ALL * sum(counts)


def credible(events: pl.LazyFrame, imported: pl.LazyFrame) -> pl.LazyFrame:
    """Keep the live events that count toward what everybody sees.

    Trusted events all count. Of a browser's, only the latest few repeats do. Unless it is a customer's whom the
    shop's own records know, it must also come from a source that was no crowd that day, be among that day's first
    products from the source, and be by the first of the source's shoppers to meet the product.

    Args:
        events: In the order of their arrival, with the columns of the log and a `row` that tells them apart.
        imported: The events of the shop's exports.
    """
    records = [events.filter("trusted"), *([imported] if "user_id" in imported.collect_schema() else [])]
    customers = pl.concat(each.select(pl.col("user_id").cast(pl.String)) for each in records).unique()
    browsing = (
        events.filter(~pl.col("trusted"))
        .select(
            "row",
            "source",
            "user_id",
            "event",
            subject=pl.coalesce("item_id", "query"),
            shopper=pl.coalesce("user_id", "visitor_id"),
            day=pl.col("received").dt.date(),
            period=pl.col("received").dt.truncate(_ONCE_EVERY),
        )
        .filter(pl.int_range(pl.len()).reverse().over("shopper", "subject", "event") < MOST_REPEATS)
        .join(customers.with_columns(is_customer=True), on="user_id", how="left", maintain_order="left")
    )
    is_exempt = pl.col("source").is_null() | pl.col("is_customer").is_not_null()  # 0.2.0 kept no source
    bounded = (
        browsing.filter(~is_exempt)
        .filter(pl.col("shopper").n_unique().over("source", "day") <= CROWD)
        .with_columns(nth=pl.col("subject").is_first_distinct().cum_sum().over("source", "day"))
        .filter(pl.col("nth").min().over("source", "day", "subject") <= PRODUCTS_A_DAY)
        .filter(pl.col("shopper") == pl.col("shopper").first().over("source", "period", "subject"))
    )
    counted = pl.concat([browsing.filter(is_exempt).select("row"), bounded.select("row")])
    marked = events.join(counted.with_columns(counts=True), on="row", how="left", maintain_order="left")
    return marked.filter(pl.col("trusted") | pl.col("counts").is_not_null()).drop("counts")

"""Events on their way to the disk. Batches that arrive together share one commit, which is most of the cost."""

from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager
from threading import Lock
from time import time
from typing import TYPE_CHECKING, Any, Protocol

import polars as pl

from endcap.data.dataset import Dataset
from endcap.history.events import Receipt
from endcap.history.superseding import RECORD_COLUMNS, REPEATED, Aliases, superseded
from endcap.people.admission import withheld
from endcap.people.people import People
from endcap.store.records import CANCEL, ORDER_KINDS, VOID, WEBHOOK, NewEvent, OrderVersion

if TYPE_CHECKING:
    from endcap.store.store import Store

IsErased = Callable[[str | None, str | None, float], bool]  # of a customer or visitor, at a time
Outcomes = list[bool | str]  # for each event: it is new, it is a duplicate, or why it was refused

_WITHIN_THE_SECOND = 0.999
_FIRST_NEW_ROW = 2**62  # stored records go by their positions, which are lower


class Destination(Protocol):
    """Where events are written: a shop's store, and the history index that it serves from."""

    @property
    def data(self) -> Dataset: ...

    @property
    def people(self) -> People: ...

    def writing(self) -> AbstractContextManager[tuple["Store", IsErased]]: ...


class Recorder:
    def __init__(self) -> None:
        self._waiting: deque[tuple[list[NewEvent], Future[Outcomes]]] = deque()
        self._turn = Lock()

    def record(
        self,
        destination: Destination,
        sound: dict[int, NewEvent],
        rejected: list[tuple[int, str]],
        version: OrderVersion | None,
    ) -> Receipt:
        """Store what `EventChecker.checked` gave. With a `version`, the events are one whole order."""
        events, outcomes = list(sound.values()), []
        if version:
            outcomes = _write(destination, _as_version(events, version))[: len(events)]
        elif events:
            outcomes = self._group_commit(destination, events)
        rejected += [(at, why) for at, why in zip(sound, outcomes, strict=True) if isinstance(why, str)]
        return Receipt(outcomes.count(True), outcomes.count(False), sorted(rejected))

    def _group_commit(self, destination: Destination, events: list[NewEvent]) -> Outcomes:
        """Returns once they are durable. Whoever has the turn writes for all who are waiting."""
        mine: Future[Outcomes] = Future()
        self._waiting.append((events, mine))
        with self._turn:
            if not mine.done():
                taken = [self._waiting.popleft() for _ in range(len(self._waiting))]
                try:
                    outcomes = iter(_write(destination, [event for batch, _ in taken for event in batch]))
                except BaseException as error:
                    for _, result in taken:
                        result.set_exception(error)
                else:
                    for batch, result in taken:
                        result.set_result([next(outcomes) for _ in batch])
        return mine.result()


def _as_version(events: list[NewEvent], version: OrderVersion) -> list[NewEvent]:
    """Mark the lines as one version of their order. Returns are only added, as a refund may come on its own."""
    now = time()
    modified_at = now if version.modified_at is None else version.modified_at
    # A platform's times are to the second. Within that second, what arrives later is the newer.
    as_of = modified_at + min(max(now - modified_at, 0), _WITHIN_THE_SECOND - modified_at % 1)
    if not any(event.event in ("purchase", CANCEL) for event in events) and version.order_id:
        events = [*events, NewEvent(VOID, now, order_id=version.order_id.removeprefix("#"))]
    return [each if each.event == "return" else each._replace(origin=WEBHOOK, as_of=as_of) for each in events]


def _write(destination: Destination, events: list[NewEvent]) -> Outcomes:
    with destination.writing() as (store, _):
        orders = _Orders(store, destination.data, events)
        events = orders.with_buyers(events)
        verdicts = withheld(destination.people, store, destination.data, events)
        is_new = iter(orders.append([event for at, event in enumerate(events) if at not in verdicts]))
    return [(verdicts[at] or True) if at in verdicts else next(is_new) for at in range(len(events))]


class _Orders:
    """What the tail and the index hold of the orders that a batch names. It lives for one transaction."""

    def __init__(self, store: "Store", data: Dataset, events: Sequence[NewEvent]) -> None:
        self._store, self._data = store, data
        ordered = [event for event in events if event.event in ORDER_KINDS and _numbers(event)]
        numbers = {number for event in ordered for number in _numbers(event)}
        # Plain purchases of orders that nobody has had news of are the usual batch, and need no more than this.
        is_plain = all(event.event == "purchase" and event.origin is None for event in ordered)
        self._is_plain = is_plain and not (numbers and store.tail.has_news_of(numbers))
        # Rows of the tail, which have a `NewEvent`'s fields and their position.
        self._stored: Sequence[Any] = [] if self._is_plain else store.tail.of_orders(numbers)
        if others := {number for row in self._stored for number in _numbers(row)} - numbers:
            self._stored = store.tail.of_orders(numbers | others)

    def with_buyers(self, events: list[NewEvent]) -> list[NewEvent]:
        """A refund or a cancellation often names its order and nobody. It belongs to whoever placed the order."""
        if self._is_plain:
            return events
        lines: dict[str, NewEvent] = {}
        for line in (*self._stored, *events):
            if line.event == "purchase":
                lines.update(dict.fromkeys(_numbers(line), line))
        is_news = [event.event in ("return", CANCEL, VOID) for event in events]
        unknown = [
            number
            for event, wanted in zip(events, is_news, strict=True)
            if wanted and not (event.user_id or event.visitor_id)
            for number in _numbers(event)
            if number not in lines
        ]
        buyers = self._data.buyers(unknown)
        claimed = list(events)
        for at, event in enumerate(events):
            if not is_news[at]:
                continue
            user = visitor = None
            if line := next((lines[number] for number in _numbers(event) if number in lines), None):
                user, visitor = line.user_id, None if line.user_id else line.visitor_id
                event = event._replace(order_id=event.order_id or line.order_id)
            elif buyer := next((buyers[number] for number in _numbers(event) if number in buyers), None):
                user, visitor = buyer
            is_named = event.user_id or event.visitor_id
            claimed[at] = event if is_named else event._replace(user_id=user, visitor_id=visitor)
        return claimed

    def append(self, events: list[NewEvent]) -> list[bool]:
        """Store the events, and return whether each was new. The tail is left showing only what counts."""
        is_version = any(event.origin for event in events)
        if self._is_plain or not (self._stored or any(event.event == CANCEL for event in events)):
            # An edit comes from the back office, and says nothing of who is at the shopper's browser by now.
            numbers = [number for each in events for number in _numbers(each)] if is_version else []
            is_edit = bool(numbers and self._data.buyers(numbers))
            return [at is not None for at in self._store.append(events, signs_in=not is_edit)]
        stored_ids = {row.event_id for row in self._stored} - {None}
        numbered = dict(enumerate(events, _FIRST_NEW_ROW))
        new = {
            row: event for row, event in numbered.items() if event.origin or event.event_id not in stored_ids
        }
        found = superseded(self._records(new), Aliases())
        losers = set(found["row"])
        known = set(found.filter(how=REPEATED)["by"])
        wanted = {row: event for row, event in new.items() if not (event.origin and row in losers)}
        self._put_aside(losers, [event for event in wanted.values() if event.origin])
        is_edit = is_version and any(row.user_id for row in self._stored)
        positions = dict(
            zip(wanted, self._store.append(list(wanted.values()), signs_in=not is_edit), strict=True)
        )
        self._store.tail.retire([at for row, at in positions.items() if at is not None and row in losers])
        return [positions.get(row) is not None and not (is_version and row in known) for row in numbered]

    def _put_aside(self, losers: set[int], version: list[NewEvent]) -> None:
        """An older version goes. Lines stay beside their cancellation, since they say whose order it was."""
        resent = {event.event_id for event in version} - {None}
        has_lines = any(event.event != CANCEL for event in version)
        lost = [row for row in self._stored if row.position in losers]
        gone = {row.position for row in lost if row.event_id in resent or (has_lines and row.origin)}
        self._store.tail.delete(sorted(gone))
        self._store.tail.retire([row.position for row in lost if row.position not in gone])

    def _records(self, new: dict[int, NewEvent]) -> pl.DataFrame:
        now = time()
        rows = [row._asdict() | {"row": row.position, "arrived": row.received} for row in self._stored]
        rows += [
            event._asdict() | {"row": row, "arrived": now}
            for row, event in new.items()
            if event.event in ORDER_KINDS
        ]
        records = pl.DataFrame(rows, {**RECORD_COLUMNS, "timestamp": pl.Float64})
        moment = (pl.col("timestamp") * 1e6).round().cast(pl.Int64).cast(RECORD_COLUMNS["timestamp"])
        return records.with_columns(moment, pl.coalesce("as_of", "arrived"))


def _numbers(record: NewEvent) -> list[str]:
    """Return the ids by which a record names its order."""
    return [number for number in (record.order_id, record.order_ref) if number]

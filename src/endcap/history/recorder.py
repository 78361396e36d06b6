"""Events on their way to the disk. Batches that arrive together share one commit, which is most of the cost."""

from collections import deque
from collections.abc import Collection, Sequence
from concurrent.futures import Future
from threading import Lock
from typing import Any

from endcap.history.events import Receipt
from endcap.shop.live.overlay import Overlay
from endcap.store.records import NewEvent, OrderVersion

Outcomes = list[bool | None]  # for each event: it is new, it is a duplicate, or (None) its person is erased

_ERASED = "This person has been erased since the event happened, so it was not stored."


class Recorder:
    def __init__(self) -> None:
        self._waiting: deque[tuple[list[NewEvent], Future[Outcomes]]] = deque()
        self._turn = Lock()

    def record(
        self,
        overlay: Overlay,
        given: Sequence[Any],
        trusted: bool,
        signed: Collection[str],
        order: OrderVersion | None,
    ) -> Receipt:
        sound, rejected = overlay.checker.checked(given, trusted, signed)
        events, outcomes = list(sound.values()), []
        if order:
            outcomes = _write(overlay, events, order)
        elif events:
            outcomes = self._group_commit(overlay, events)
        rejected += [(at, _ERASED) for at, outcome in zip(sound, outcomes, strict=True) if outcome is None]
        return Receipt(outcomes.count(True), outcomes.count(False), sorted(rejected))

    def _group_commit(self, overlay: Overlay, events: list[NewEvent]) -> Outcomes:
        """Returns once they are durable. Whoever has the turn writes for all who are waiting."""
        mine: Future[Outcomes] = Future()
        self._waiting.append((events, mine))
        with self._turn:
            if not mine.done():
                taken = [self._waiting.popleft() for _ in range(len(self._waiting))]
                try:
                    outcomes = iter(_write(overlay, [event for batch, _ in taken for event in batch]))
                except BaseException as error:
                    for _, result in taken:
                        result.set_exception(error)
                else:
                    for batch, result in taken:
                        result.set_result([next(outcomes) for _ in batch])
        return mine.result()


def _write(overlay: Overlay, events: list[NewEvent], order: OrderVersion | None = None) -> Outcomes:
    with overlay.writing() as (store, is_erased):
        erased = [is_erased(event.user_id, event.visitor_id, event.timestamp) for event in events]
        kept = [event for event, gone in zip(events, erased, strict=True) if not gone]
        is_new = iter(store.replace_order(order, kept) if order else store.append(kept))
    return [None if gone else next(is_new) for gone in erased]

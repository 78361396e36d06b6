"""Lists that were served, waiting to be written off the request path."""

from collections import deque
from collections.abc import Iterable
from threading import Lock
from time import monotonic

from endcap.experiments.assignment import Membership, store_memberships
from endcap.shop.live.overlay import Overlay
from endcap.store.records import ServedList

_WAITING = 20_000  # while the store is down; beyond it, the oldest are dropped and counted
_PER_WRITE = 2000
# Requests wait for the interpreter while lists are written, so a busy shop writes few at a time.
_WORTH_A_WRITE = 50
_LONGEST_WAIT_SECONDS = 1.0


class ServedLog:
    def __init__(self) -> None:
        self._waiting: deque[ServedList] = deque(maxlen=_WAITING)
        self._unwritten: list[ServedList] = []
        self._joined: deque[Membership] = deque(maxlen=_WAITING)
        self._flushing = Lock()
        self._flushed_at = 0.0
        self.dropped = 0

    @property
    def is_due(self) -> bool:
        is_many = len(self._waiting) >= _WORTH_A_WRITE and not self._unwritten
        return is_many or monotonic() >= self._flushed_at + _LONGEST_WAIT_SECONDS

    def add(self, served: ServedList) -> None:
        self.dropped += len(self._waiting) == _WAITING
        self._waiting.append(served)

    def join(self, joined: Iterable[Membership]) -> None:
        self._joined.extend(joined)

    def flush(self, overlay: Overlay) -> None:
        """On an error, the lists wait for the next try."""
        with self._flushing:
            self._flushed_at = monotonic()
            self._write_lists(overlay)
            if self._joined:  # if these are lost, each person's next list states theirs again
                with overlay.writing() as (store, is_erased):
                    store_memberships(
                        store, [self._joined.popleft() for _ in range(len(self._joined))], is_erased
                    )

    def _write_lists(self, overlay: Overlay) -> None:
        if not (self._waiting or self._unwritten):
            return
        for _ in range(_WAITING // _PER_WRITE + 1):
            room = min(_PER_WRITE - len(self._unwritten), len(self._waiting))
            self._unwritten += [self._waiting.popleft() for _ in range(room)]
            with overlay.writing() as (store, is_erased):
                store.log_served(
                    [
                        each
                        for each in self._unwritten
                        if not is_erased(each.user_id, each.visitor_id, each.time)
                    ]
                )
            was_all, self._unwritten = len(self._unwritten) < _PER_WRITE, []
            if was_all:
                break

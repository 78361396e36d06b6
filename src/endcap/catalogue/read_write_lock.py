"""Keeps a change of the catalogue from landing in the middle of a request."""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import Condition, Lock


class Steady:
    """Any number of readers, with `with steady:`, or one change. A reader must not enter twice."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._turn = Condition(self._lock)
        self._readers = self._waiting = 0

    def __enter__(self) -> None:
        with self._lock:
            while self._waiting:
                self._turn.wait()
            self._readers += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._readers -= 1
            if self._waiting:
                self._turn.notify_all()

    @contextmanager
    def changing(self) -> Iterator[None]:
        with self._lock:
            self._waiting += 1
            try:
                self._turn.wait_for(lambda: not self._readers)
                yield
            finally:
                self._waiting -= 1
                self._turn.notify_all()

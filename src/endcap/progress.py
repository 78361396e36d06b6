"""Long work says what it is doing; the command line or the console decides how to show it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Listener = Callable[[str], None]

_listener: ContextVar[Listener | None] = ContextVar("progress", default=None)


def report(activity: str) -> None:
    """Name the step that starts now, such as "Fitting als"."""
    if listener := _listener.get():
        listener(activity)


@contextmanager
def listening(listener: Listener | None) -> Iterator[None]:
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)

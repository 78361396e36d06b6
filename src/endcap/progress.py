"""Long work says what it is doing; the command line or the console decides how to show it."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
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


def also_listening(listener: Listener) -> AbstractContextManager[None]:
    """`listening`, without silencing whoever listens already."""
    listeners = [each for each in (_listener.get(), listener) if each]

    def tell_all(activity: str) -> None:
        for each in listeners:
            each(activity)

    return listening(tell_all)

"""A cursor holds the ids already shown, so any worker can go on from it, even after a retraining."""

from base64 import urlsafe_b64decode, urlsafe_b64encode

import orjson

from endcap.errors import ConfigError

MAX_PAGED = 10_000
MAX_CURSOR_LENGTH = 500_000


def cursor_after(shown: list[str]) -> str | None:
    if len(shown) >= MAX_PAGED:
        return None
    cursor = urlsafe_b64encode(orjson.dumps(shown)).rstrip(b"=").decode()
    return cursor if len(cursor) <= MAX_CURSOR_LENGTH else None


def shown_before(cursor: str | None) -> list[str]:
    if not cursor:
        return []
    try:
        shown = orjson.loads(urlsafe_b64decode(cursor + "==")) if len(cursor) <= MAX_CURSOR_LENGTH else None
    except (ValueError, TypeError):
        shown = None
    if (
        not isinstance(shown, list)
        or len(shown) > MAX_PAGED
        or not all(isinstance(each, str) for each in shown)
    ):
        raise ConfigError("That is not a cursor. Pass a list's `next_cursor` as it came, or leave it out.")
    return shown

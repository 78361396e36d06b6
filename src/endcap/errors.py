"""Mistakes that a user can mend. Each message names the cause and the fix."""

from collections.abc import Iterable
from difflib import get_close_matches


class EndcapError(Exception):
    """The command line prints one of these and exits 2."""


class DataError(EndcapError, ValueError):
    """An input file or frame cannot be used as it is."""


class ConfigError(EndcapError, ValueError):
    """A setting, option or request is wrong."""


class NotFoundError(ConfigError):
    """What a request names does not exist."""


class ConflictError(ConfigError):
    """A change is refused because of what is already there."""


class StoreError(EndcapError):
    """The live store cannot be reached, or its disk is full. The same call may work later."""


class ClusterError(EndcapError):
    """A Dask cluster cannot be reached, or cannot finish the work. Nothing has been saved."""


class ModelError(EndcapError):
    """A model cannot be fitted to this data, or cannot be loaded."""


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence to append to a message, or nothing if no known name is close."""
    close = get_close_matches(name, list(known), n=1)
    return f" Did you mean {close[0]!r}?" if close else ""

"""Mistakes that a user can fix. Each message names the cause and the fix."""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from difflib import get_close_matches


@dataclass(frozen=True)
class Remedy:
    """A fix that takes an option. The command line, Python and the console each word it for their own user.

    Attributes:
        action: What to do, as the start of a sentence: "Name the right one".
        option: An argument of `endcap.read`, such as "columns", "date_order", "items" or "keep_items".
        values: What it may be given. One in capitals, such as "HEADER", stands for the user's own. A switch
            has none.
        key: The entry, for an option that is a mapping: "item_id" of "columns".
        more_keys: Further entries that need the same remedy.
        is_command: `action` is a whole sentence for someone at a terminal. `option`, if any, then names the
            step, for the console to say where it offers the same.
    """

    action: str
    option: str
    values: tuple[str, ...]
    key: str = ""
    more_keys: tuple[str, ...] = ()
    is_command: bool = False


def at_a_terminal(sentence: str, step: str = "") -> Remedy:
    return Remedy(sentence, step, (), is_command=True)


RETRAIN = at_a_terminal("Run `endcap retrain`.", "retrain")
IMPORT_AGAIN = at_a_terminal("Run `endcap train` on the full export with --replace.", "import_again")


class Detail(str):
    """A library's own words for a fault. They help a programmer, and mean nothing to a shop's owner."""


Wording = Callable[[Remedy], str]  # gives a whole sentence
PLACEHOLDERS = ("HEADER", "FILE", "NAME", "ZONE", "SQL", "ID", "N")


def in_python(remedy: Remedy) -> str:
    """Word a remedy as arguments of `endcap.read`."""
    if remedy.is_command:
        return remedy.action

    def argument(value: str) -> str:
        literal = value if value in PLACEHOLDERS or value.isdigit() else json.dumps(value, ensure_ascii=False)
        if remedy.key:
            literal = f"{{{json.dumps(remedy.key, ensure_ascii=False)}: {literal}}}"
        return f"{remedy.option}={literal}"

    return f"{remedy.action} with {' or '.join(map(argument, remedy.values)) or f'{remedy.option}=True'}."


class EndcapError(Exception):
    """The base of endcap's errors. The message gives the cause and the fix; a command prints it and exits 2."""

    @property
    def remedies(self) -> tuple[Remedy, ...]:
        return tuple(each for each in self.args if isinstance(each, Remedy))

    def worded(self, wording: Wording, *, details: bool = True) -> str:
        """The message, with its remedies in the terms of one kind of user."""
        parts = [
            wording(each)
            if isinstance(each, Remedy)
            else f"({each})"
            if isinstance(each, Detail)
            else str(each)
            for each in self.args
            if details or not isinstance(each, Detail)
        ]
        return " ".join(filter(None, parts))

    def __str__(self) -> str:
        return self.worded(in_python)


class Problem(str):
    """An error's message, kept as text, which another kind of user can still have in their own terms."""

    error: EndcapError

    @classmethod
    def of(cls, *parts: object) -> "Problem":
        problem = cls(error := EndcapError(*parts))
        problem.error = error
        return problem


class DataError(EndcapError, ValueError):
    """An input file or frame cannot be used as it is."""


class ConfigError(EndcapError, ValueError):
    """A setting, option or request is wrong."""


class NotFoundError(ConfigError):
    """What a request names does not exist."""


class ConflictError(ConfigError):
    """A change is refused because of what is already there."""


class HeldBackError(ConflictError):
    """An import or an update failed the checks on a new model, so the shop is as it was."""


class StoreError(EndcapError):
    """The live store cannot be reached, or its disk is full. The same call may work later."""


class SyncError(EndcapError):
    """Shopify or WooCommerce cannot be reached, or refuses. What has been pulled is kept for the next sync."""


class ClusterError(EndcapError):
    """A Dask cluster cannot be reached, or cannot finish the work. Nothing has been saved."""


class ModelError(EndcapError):
    """A model cannot be fitted to this data, or cannot be loaded."""


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence to append to a message, or nothing if no known name is close."""
    names = list(known)
    close = get_close_matches(name, names, n=1) or get_close_matches(name.lower(), names, n=1)
    return f" Did you mean {close[0]!r}?" if close else ""

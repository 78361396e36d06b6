"""Everybody's dismissals and opt-outs, as a worker holds them for when the store is down."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import cached_property

import orjson

from endcap.people.ledger import Ledger
from endcap.store.files import replace_text
from endcap.store.folder import Folder
from endcap.store.records import OPTED_OUT, Fact, StoredFact

SAVED_CONTROLS = "controls.json"  # in the shop folder, for a worker that starts while the store is down


class HeldControls:
    """They are filed under digests of people's keys, as erasures are, so the saved copy names nobody."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._facts: dict[str, tuple[Fact, ...]] | None = None  # until the store has been reached
        self._opted_out_keys: dict[str, str] = {}  # by digest
        self.opted_out: set[str] = set()  # people's keys
        self._is_saved = True

    def of(self, key: str) -> Sequence[Fact]:
        facts = self._saved if self._facts is None else self._facts
        return facts.get(self._digest(key), ()) if facts else ()

    def apply(self, erased: Collection[str], stated: Sequence[StoredFact], is_whole: bool) -> None:
        """Drop the `erased` digests, and then take the facts. With `is_whole`, those are all that there are."""
        facts = {} if is_whole or self._facts is None else self._facts
        opted_out = {} if is_whole else self._opted_out_keys
        has_changed = bool(stated)
        for digest in erased:
            has_changed |= facts.pop(digest, None) is not None
            opted_out.pop(digest, None)
        changes: dict[str, list[StoredFact]] = {}
        for fact in stated:
            changes.setdefault(fact.person, []).append(fact)
        for key, own in changes.items():
            digest = self._digest(key)
            standings = {(fact.kind, fact.value): fact.standing for fact in facts.get(digest, ())}
            standings |= {(fact.kind, fact.value): fact.standing for fact in own}
            facts[digest] = tuple(Fact(*what, standing) for what, standing in standings.items() if standing)
            if standings.get((OPTED_OUT, "")):
                opted_out[digest] = key
            else:
                opted_out.pop(digest, None)
        if is_whole or erased or any(fact.kind == OPTED_OUT for fact in stated):
            self._opted_out_keys, self.opted_out = opted_out, set(opted_out.values())
        self._facts = facts
        self._is_saved &= not has_changed

    def save(self) -> None:
        """Write them to the shop folder, if they have changed."""
        if self._facts is None or self._is_saved:
            return
        self._is_saved = True
        rows = {digest: list(map(tuple, own)) for digest, own in self._facts.copy().items() if own}
        with suppress(OSError):  # a replica may have the folder read-only
            replace_text(self._folder.path / SAVED_CONTROLS, orjson.dumps(rows).decode())

    @cached_property
    def _saved(self) -> dict[str, tuple[Fact, ...]]:
        with suppress(OSError, ValueError):
            rows = orjson.loads((self._folder.path / SAVED_CONTROLS).read_bytes())
            return {digest: tuple(map(Fact._make, own)) for digest, own in rows.items()}
        return {}

    def _digest(self, key: str) -> str:
        return Ledger(self._folder.hasher).digest_of(key)


def forget_saved(folder: Folder, erased: Collection[str]) -> None:
    """Take the `erased` digests out of the saved copy."""
    file = folder.path / SAVED_CONTROLS
    with suppress(FileNotFoundError):
        rows = orjson.loads(file.read_bytes())
        kept = {digest: own for digest, own in rows.items() if digest not in erased}
        if len(kept) < len(rows):
            replace_text(file, orjson.dumps(kept).decode())

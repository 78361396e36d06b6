"""Who has been erased and when, as keyed hashes: enough to recognise a name, and not to read one."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from time import time
from typing import Any

import polars as pl

from endcap.data.dataset import Dataset
from endcap.data.events import DAY
from endcap.data.tables import Tables, with_blanks
from endcap.people.person_rows import Names, linked, plain_text, their_rows
from endcap.store.email_hashes import AddressHasher, digest
from endcap.store.files import FORMAT_VERSION, read_versioned, replace_text, reporting_damage
from endcap.store.folder import Folder

ERASED = "erased.json"
USER, VISITOR = "user", "visitor"


@dataclass(frozen=True)
class Erasures:
    hasher: AddressHasher
    times: dict[str, float]  # by digest, in seconds since 1970
    pending: frozenset[str] = frozenset()  # digests that may still be in some file
    names: Names | None = None  # where all of them are at hand, nobody else's name has to be hashed

    @staticmethod
    def of(folder: Folder, file: Path | None = None) -> "Erasures":
        """The folder's list, or another `file` of the same shop."""
        file = file or folder.path / ERASED
        if not file.exists():
            return Erasures(folder.hasher, {})
        with reporting_damage(
            str(file), "Restore it from a backup: it keeps erased people from coming back."
        ):
            stored = read_versioned(file)
            return Erasures(folder.hasher_of(stored["key"]), stored["erased"], frozenset(stored["pending"]))

    def save(self, folder: Folder) -> None:
        """Hold `folder.locked()`."""
        stored = {"key": self.hasher.fingerprint, "erased": self.times, "pending": sorted(self.pending)}
        replace_text(folder.path / ERASED, json.dumps({"format_version": FORMAT_VERSION, **stored}))

    def __bool__(self) -> bool:
        return bool(self.times)

    def adding(self, names: Names, moment: float) -> "Erasures":
        digests = [self._digest(USER, name) for name in names.users]
        digests += [self._digest(VISITOR, name) for name in names.visitors]
        return self.joined(replace(self, times=dict.fromkeys(digests, moment)))

    def joined(self, other: "Erasures") -> "Erasures":
        """What only `other` has is pending."""
        new = other.since(self).times
        return replace(self, times=self.times | new, pending=self.pending | frozenset(new))

    def since(self, earlier: "Erasures | None") -> "Erasures":
        known = earlier.times if earlier else {}
        return replace(self, times={key: at for key, at in self.times.items() if at > known.get(key, 0)})

    def unfinished(self) -> "Erasures":
        return replace(self, times={key: self.times[key] for key in self.pending})

    def finished(self) -> "Erasures":
        return replace(self, times={key: at for key, at in self.times.items() if key not in self.pending})

    def dates(self, kind: str, names: Iterable[str | None]) -> dict[str, float]:
        """Those of the names that are erased, and when."""
        if not self.times:
            return {}
        if self.names is not None:
            names = (self.names.users if kind == USER else self.names.visitors).intersection(names)
        found = ((name, self.times.get(self._digest(kind, name))) for name in names if name is not None)
        return {name: moment for name, moment in found if moment}

    def among(self, users: Iterable[str | None], visitors: Iterable[str | None]) -> Names:
        return Names(frozenset(self.dates(USER, users)), frozenset(self.dates(VISITOR, visitors)))

    def in_data(self, data: Dataset) -> Names:
        return self.among([*data.users.names, *data.users.aliases], data.visitors.names) if self else Names()

    def in_tables(self, tables: Tables) -> Names:
        if not self:
            return Names()
        found = self.among(_distinct(tables, "user_id", "alias"), _distinct(tables, "visitor_id"))
        # What they did on a shared browser would otherwise pass to the customer who is left.
        return linked(tables, found, shared_browsers=True) if found else found

    def _digest(self, kind: str, name: str) -> str:
        return digest(self.hasher.key, kind, self.hasher.text(name))


def _distinct(tables: Tables, *columns: str) -> list[str]:
    frames = [
        frame
        for name in ("events", "users", "identities", "sign_ins")
        if (frame := getattr(tables, name)) is not None
    ]
    found = [
        each[name].unique().cast(pl.String) for each in frames for name in columns if name in each.columns
    ]
    return pl.concat(found).unique().to_list() if found else []


def without_erased(tables: Tables, erased: Erasures) -> Tables:
    """Without what erased people did until their erasure. One who shops again starts a new history."""
    if not (names := erased.in_tables(tables)):
        return tables
    rows = their_rows(tables, names)
    if "timestamp" in tables.events.columns:
        moments = erased.dates(USER, names.users), erased.dates(VISITOR, names.visitors)
        theirs = with_blanks(tables.events.filter(rows["events"]), pl.String, "user_id", "visitor_id")
        erased_at = pl.coalesce(
            *(
                pl.col(column).cast(pl.String).replace_strict(dates, default=None, return_dtype=pl.Float64)
                for column, dates in zip(("user_id", "visitor_id"), moments, strict=True)
                if dates
            ),
            max(moment for dates in moments for moment in dates.values()),
        )
        # An export's clock may be hours ahead; and a date that has not come yet was mistyped.
        later = (pl.col("timestamp").dt.epoch("us") / 1e6).is_between(erased_at + DAY, time(), closed="right")
        anew = theirs.select(later.fill_null(False)).to_series()
        rows["events"] = rows["events"].scatter(rows["events"].arg_true().filter(anew), False)
    kept: dict[str, Any] = {
        name: plain_text(getattr(tables, name).filter(~gone)) for name, gone in rows.items()
    }
    return replace(tables, **kept)

"""Who has been erased or has opted out, as keyed hashes: enough to recognise a name, and not to read one.

The ledger is a file of the shop folder. It is neither in a model nor in the database, so it outlives a rollback
and a restore, and holds while the database is down.
"""

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from time import time
from typing import Any

import orjson
import polars as pl

from endcap.data.dataset import Dataset
from endcap.data.events import DAY
from endcap.data.identities import Identities, Names, among
from endcap.data.tables import Tables, with_blanks
from endcap.errors import ModelError
from endcap.people.person_rows import ORDER_COLUMNS, plain_text, their_rows
from endcap.store import records
from endcap.store.email_hashes import AddressHasher, digest
from endcap.store.files import FORMAT_VERSION, read_versioned, replace_text, reporting_damage
from endcap.store.folder import Folder
from endcap.times import epoch_seconds

ERASED = "erased.json"
LABEL = "backup.json"  # in a backup, in place of current.json: it cannot be served until it is restored
PLACES = "backups.json"  # where the shop's backups were written
USER, VISITOR, ORDER = "user", "visitor", "order"  # what a digest is of

Choice = tuple[float, bool]  # when it was made, and whether it was to opt out


@dataclass(frozen=True)
class Ledger:
    hasher: AddressHasher
    erased: dict[str, float] = field(default_factory=dict)  # by digest, in seconds since 1970
    pending: frozenset[str] = frozenset()  # digests of erasures that may not have reached every file
    choices: dict[str, Choice] = field(default_factory=dict)  # by digest, the latest

    @staticmethod
    def of(folder: Folder, file: Path | None = None) -> "Ledger":
        """Read the folder's ledger, or another `file` of the same shop."""
        file = file or folder.path / ERASED
        if not file.exists():
            return Ledger(folder.hasher)
        with reporting_damage(
            str(file), "Restore it from a backup: it keeps erased people from coming back."
        ):
            stored = read_versioned(file)
            choices = {key: (moment, is_out) for key, (moment, is_out) in stored.get("opted_out", {}).items()}
            return Ledger(
                folder.hasher_of(stored["key"]), stored["erased"], frozenset(stored["pending"]), choices
            )

    @staticmethod
    def update(folder: Folder, edit: Callable[["Ledger"], "Ledger"]) -> "Ledger":
        """Edit the folder's ledger. It has a lock of its own, so that this never waits for a backup or a save."""
        from filelock import FileLock

        with FileLock(folder.path / ".erased.lock"):
            before = Ledger.of(folder)
            if (after := edit(before)) != before:
                stored = {
                    "format_version": FORMAT_VERSION,
                    "key": after.hasher.fingerprint,
                    "erased": after.erased,
                    "pending": sorted(after.pending),
                    "opted_out": after.choices,
                }
                replace_text(folder.path / ERASED, orjson.dumps(stored).decode())
        return after

    def add_to(self, folder: Folder) -> None:
        """Give the folder's ledger whatever it lacks of this one."""
        if (listed := Ledger.of(folder)).joined(
            self
        ) != listed:  # or a backup would gain a lock file for nothing
            Ledger.update(folder, lambda own: own.joined(self))

    def joined(self, other: "Ledger") -> "Ledger":
        """Return both as one. An erasure that only `other` has is pending."""
        new = other.since(self).erased
        later = {
            key: choice for key, choice in other.choices.items() if choice > self.choices.get(key, (0, False))
        }
        return Ledger(self.hasher, self.erased | new, self.pending | frozenset(new), self.choices | later)

    def erasing(self, names: Names, moment: float, orders: Iterable[str] = ()) -> "Ledger":
        digests = [*self.digests(names), *(self.digest(ORDER, order) for order in orders)]
        return self.joined(Ledger(self.hasher, dict.fromkeys(digests, moment)))

    def choosing(self, names: Names, opted_out: bool) -> "Ledger":
        """Record a choice as later than any before it, even if the clock has been put back."""
        digests = self.digests(names)
        moment = max([time(), *(self.choices[key][0] + 1e-3 for key in digests if key in self.choices)])
        return replace(self, choices=self.choices | dict.fromkeys(digests, (moment, opted_out)))

    def noting(self, opted_out: Names) -> "Ledger":
        """Add opt-outs that are known from the store alone. A choice that is listed stays as it is."""
        return replace(self, choices=dict.fromkeys(self.digests(opted_out), (time(), True)) | self.choices)

    def having_finished(self, done: "Ledger") -> "Ledger":
        """A name that has been erased again meanwhile stays pending."""
        pending = (key for key in self.pending if self.erased[key] > done.erased.get(key, 0))
        return replace(self, pending=frozenset(pending))

    def since(self, earlier: "Ledger | None") -> "Ledger":
        """Keep the erasures that `earlier` lacks."""
        known = earlier.erased if earlier is not None else {}
        return replace(self, erased={key: at for key, at in self.erased.items() if at > known.get(key, 0)})

    def unfinished(self) -> "Ledger":
        return replace(self, erased={key: self.erased[key] for key in self.pending})

    def finished(self) -> "Ledger":
        return replace(self, erased={key: at for key, at in self.erased.items() if key not in self.pending})

    def erased_at(self, kind: str, name: str | None) -> float:
        """Return when a name was erased, or 0."""
        return self.erased.get(self.digest(kind, name), 0.0) if name and self.erased else 0.0

    def opted_out(self, kind: str, name: str) -> bool | None:
        """Return the latest choice that was made under a name, if there is one."""
        choice = self.choices.get(self.digest(kind, name)) if self.choices else None
        return None if choice is None else choice[1]

    def choice_of(self, key: str) -> bool | None:
        """Return `opted_out` for a person's key."""
        choice = self.choices.get(self.digest_of(key)) if self.choices else None
        return None if choice is None else choice[1]

    def dates(self, kind: str, names: Iterable[str | None]) -> dict[str, float]:
        """Return those of the names that are erased, and when."""
        if not self.erased:
            return {}
        return {name: moment for name in names if name and (moment := self.erased_at(kind, name))}

    def erased_among(self, users: Iterable[str | None], visitors: Iterable[str | None]) -> Names:
        return Names(frozenset(self.dates(USER, users)), frozenset(self.dates(VISITOR, visitors)))

    def opted_out_among(self, users: Iterable[str | None], visitors: Iterable[str | None]) -> Names:
        if not any(is_out for _, is_out in self.choices.values()):
            return Names()
        return Names(
            frozenset(name for name in users if name and self.opted_out(USER, name)),
            frozenset(name for name in visitors if name and self.opted_out(VISITOR, name)),
        )

    def opted_out_in(self, data: Dataset) -> Names:
        if not self.choices:
            return Names()
        return self.opted_out_among(chain(data.users, data.users.aliases), data.visitors)

    def in_data(self, data: Dataset) -> Names:
        """Return the erased people whom a dataset names."""
        if not self.erased:
            return Names()
        return self.erased_among(chain(data.users, data.users.aliases), data.visitors)

    def in_tables(self, tables: Tables) -> Names:
        """Return the erased people whom the tables name, under all their names."""
        if not self.erased:
            return Names()
        found = self.erased_among(distinct(tables, "user_id", "alias"), distinct(tables, "visitor_id"))
        # What they did on a shared browser would otherwise pass to the customer who is left.
        return Identities.of(tables).all_names(found, shared_browsers=True) if found else found

    def digest(self, kind: str, name: str) -> str:
        return digest(self.hasher.key, kind, self.hasher.text(name))

    def digest_of(self, key: str) -> str:
        """Return the digest of a person's key."""
        kind = USER if key.startswith(records.USER) else VISITOR
        return digest(self.hasher.key, kind, key[len(records.USER) :])

    def digests(self, names: Names) -> list[str]:
        users = [self.digest(USER, name) for name in names.users]
        return users + [self.digest(VISITOR, name) for name in names.visitors]


class LedgerFile:
    """A folder's ledger, parsed again only when it has changed."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._read: tuple[tuple[int, ...] | None, Ledger] | None = None

    def read(self) -> Ledger:
        stamp = None
        with suppress(FileNotFoundError), (self._folder.path / ERASED).open("rb") as file:
            status = os.fstat(file.fileno())  # NFS answers a plain stat from its cache
            stamp = status.st_ino, status.st_mtime_ns, status.st_size
        if self._read is None or self._read[0] != stamp:
            self._read = stamp, Ledger.of(self._folder)
        return self._read[1]


def names_in(keys: Iterable[str]) -> Names:
    """Return people's keys as names."""
    users, visitors = records.by_kind(list(keys))
    return Names(frozenset(users), frozenset(visitors))


def remember_backup(folder: Folder, backup: Path) -> None:
    """Note where a backup lies, so that it is told of later erasures and opt-outs. Hold `folder.locked()`."""
    places = dict.fromkeys([*_backups_of(folder), backup.resolve()])
    replace_text(folder.path / PLACES, orjson.dumps([str(place) for place in places]).decode())
    tell_backups(folder)  # of those that came while it was being written


def tell_backups(folder: Folder) -> None:
    """One that has been moved, or is read-only, learns from the shop's own ledger when it is restored."""
    ledger = Ledger.of(folder)
    for backup in map(Folder, _backups_of(folder)):
        with suppress(OSError, ModelError):
            if (backup.path / LABEL).exists():
                backup.hasher_of(ledger.hasher.fingerprint)  # the place may hold another shop's by now
                ledger.add_to(backup)


def _backups_of(folder: Folder) -> list[Path]:
    file = folder.path / PLACES
    return [Path(place) for place in orjson.loads(file.read_bytes())] if file.exists() else []


def distinct(tables: Tables, *columns: str) -> list[str]:
    """Return the ids in these columns of any table that is about people."""
    frames = [tables.events, tables.users, tables.identities, tables.sign_ins]
    found = [
        frame[name].unique().cast(pl.String)
        for frame in frames
        for name in columns
        if frame is not None and name in frame.columns
    ]
    return pl.concat(found).drop_nulls().unique().to_list() if found else []


def without_erased(tables: Tables, ledger: Ledger) -> Tables:
    """Leave out what erased people did until their erasure. One who shops again starts a new history."""
    if not ledger.erased:
        return tables
    names, refunds = ledger.in_tables(tables), _unnamed_refunds(tables.events, ledger)
    if not names and not refunds.any():
        return tables
    rows = their_rows(tables, names)
    if names and "timestamp" in tables.events.columns:
        theirs = rows["events"].arg_true()
        rows["events"] = rows["events"].scatter(
            theirs.filter(_is_new(tables.events[theirs], names, ledger)), False
        )
    rows["events"] |= refunds
    kept: dict[str, Any] = {
        name: plain_text(getattr(tables, name).filter(~gone)) for name, gone in rows.items()
    }
    return replace(tables, **kept)


def _is_new(events: pl.DataFrame, names: Names, ledger: Ledger) -> pl.Series:
    """Return which of erased people's events belong to a new history."""
    dates = {"user_id": ledger.dates(USER, names.users), "visitor_id": ledger.dates(VISITOR, names.visitors)}
    erased_at = pl.coalesce(
        *(
            pl.col(column).cast(pl.String).replace_strict(moments, default=None, return_dtype=pl.Float64)
            for column, moments in dates.items()
            if moments
        ),
        max(moment for moments in dates.values() for moment in moments.values()),
    )
    # An export's clock may be hours ahead; and a date that has not come yet was mistyped.
    seconds = epoch_seconds(pl.col("timestamp"))
    is_later = seconds.is_between(erased_at + DAY, time(), closed="right").fill_null(False)
    events = with_blanks(events, pl.String, "user_id", "visitor_id", "event").with_columns(later=is_later)
    # A return is dated later than the purchase that it tells of.
    is_return = pl.col("event").cast(pl.String).eq_missing("return")
    bought_again = (pl.col("later") & ~is_return).any().over("user_id", "item_id")
    return events.select(pl.col("later") & (~is_return | bought_again)).to_series()


def _unnamed_refunds(events: pl.DataFrame, ledger: Ledger) -> pl.Series:
    """Return which events are returns that name an erased order and nobody."""
    events = with_blanks(events, pl.String, "user_id", "event", *ORDER_COLUMNS)
    is_refund = pl.col("event").cast(pl.String).eq_missing("return") & pl.col("user_id").is_null()
    refunds = events.lazy().filter(is_refund).select(ORDER_COLUMNS).collect()
    orders = frozenset(
        order for column in refunds for order in ledger.dates(ORDER, column.cast(pl.String).unique())
    )
    return events.select(
        is_refund & pl.any_horizontal(among(name, orders) for name in ORDER_COLUMNS)
    ).to_series()

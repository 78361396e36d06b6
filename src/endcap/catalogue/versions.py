"""A shop's catalogue on disk: a snapshot in the folder, and the live changes since then in the store's log.

Each version is a folder under `catalogue/`, with the product lists that were imported to make it. To undo an import,
the lists and the log are replayed without it from an earlier snapshot. One a week is kept, for a month and back to
the oldest import that can be undone.
"""

import json
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import nullcontext, suppress
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from time import time
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import polars as pl

from endcap.arrays import Array
from endcap.catalogue import fields as f
from endcap.catalogue.changes import Change, Conflict, Origin, Stamp
from endcap.catalogue.records import CatalogueFacts, CatalogueTables, Chronology, FieldTable
from endcap.catalogue.snapshot import Catalogue
from endcap.catalogue.storage import Base, Field
from endcap.errors import ModelError
from endcap.store.files import (
    FORMAT_VERSION,
    MANIFEST,
    Reader,
    Writer,
    discard,
    read_versioned,
    replace_text,
    reporting_damage,
)
from endcap.store.folder import START_AGAIN, Folder
from endcap.store.records import LogMark

if TYPE_CHECKING:
    from endcap.store.store import Store

FOLDER = "catalogue"
_SNAPSHOT = "snapshot"
_DAY = 86_400
_KEPT_SECONDS = 30 * _DAY
_SNAPSHOT_SECONDS = 7 * _DAY
_STAMP_SCHEMA = {"as_of": pl.Float64, "source": pl.String, "origin": pl.String, "import_id": pl.String}


class Version(NamedTuple):
    """What a version's manifest says."""

    name: str
    written_at: float
    log: LogMark | None  # how much of the log its snapshot holds
    undone: list[str]  # the imports that it leaves out
    imports: list[
        dict[str, Any]
    ]  # the changes that made it from the version before, and the live ones between
    earlier: list[str]  # the versions before it that are kept, oldest first
    restarts: list[str]  # those of them, or itself, whose snapshots are kept to replay from
    is_whole: bool  # `earlier` goes back to the shop's first version


def read_version(folder: Folder, name: str) -> Version:
    with reporting_damage(f"The catalogue in {folder.path / FOLDER / name}", START_AGAIN):
        manifest = read_versioned(folder.path / FOLDER / name / MANIFEST)
        stored = {field: manifest[field] for field in Version._fields[1:]}
        return Version(name, **stored)._replace(log=_mark(manifest["log"]))


def _mark(stored: list[Any] | None) -> LogMark | None:
    return LogMark(*stored) if stored else None


def read_catalogue(folder: Folder, name: str) -> tuple[Catalogue, LogMark | None]:
    """Return a version's snapshot, and how much of the log is in it."""
    root = folder.path / FOLDER / name / _SNAPSHOT
    with reporting_damage(f"The catalogue in {root.parent}", START_AGAIN):
        reader = Reader(root)
        return Catalogue(_read_records(reader)), _mark(reader.manifest["log"])


def live_changes(store: "Store | None", after: int, through: int | None = None) -> list[Change]:
    return [Change.from_json(body) for _, body in store.catalogue_log.after(after, through)] if store else []


class CatalogueDraft:
    """The folder's next catalogue. Nothing is stored until `write`."""

    def __init__(
        self,
        folder: Folder,
        store: "Store | None",
        name: str | None,
        undone: Collection[str] = (),
        oldest: Callable[[], list[Change]] = list,
        anew: bool = False,
    ) -> None:
        """Start from the version `name` and the live changes since, without the imports that are `undone`.

        `oldest` gives the product lists from before the first version, which only a folder of format 1 has.
        With `anew`, every earlier import is among the `undone`, and a snapshot is not read.
        """
        self._folder, self._store, self._oldest = folder, store, oldest
        self._before = None
        with (
            suppress(ModelError) if anew else nullcontext()
        ):  # starting again is how a damaged one is repaired
            self._before = read_version(folder, name) if name else None
        self._undone = sorted(undone)
        self._imports: list[Change] = []
        self._mark = LogMark(store.identity, store.head().changed) if store else None
        self._is_replayed = anew
        self.conflicts: list[Conflict] = []
        if anew:
            self.catalogue = self._anew()
            return
        self.catalogue, mark = read_catalogue(folder, name) if name else (self._first(), None)
        self.catalogue = self._caught_up(self.catalogue, mark, self._mark)
        self._mark = self._mark or mark
        if self._before and self._undone != self._before.undone:
            self._replay(self._before)

    def add(self, changes: Iterable[Change], import_id: str, as_of: float | None = None) -> None:
        """Apply an import's product lists, each as of its file's time unless `as_of` is given."""
        dated = {} if as_of is None else {"as_of": as_of, "is_redated": True}
        added = []
        for change in changes:
            is_file = change.origin == Origin.IMPORT and change.as_of is not None
            digest = change.content_digest() if is_file else None
            own = dated if change.origin == Origin.IMPORT else {}
            added.append(replace(change, import_id=import_id, received=time(), digest=digest, **own))  # type: ignore[arg-type]
        self.catalogue = self.catalogue.apply(added, conflicts=self.conflicts)
        self._imports += added

    def write(self, catalogue: Catalogue) -> str:
        """Store `catalogue`, which is this draft with what the orders imply, and return its name.

        Hold `folder.locked()`, and switch the folder to that name before letting go.
        """
        root, now, before = self._folder.path / FOLDER, time(), self._before
        name = f"v{max((int(path.name[1:]) for path in root.glob('v[0-9]*')), default=0) + 1:06}"
        snapshot = Writer(root / name / _SNAPSHOT)
        snapshot.finish({"log": self._mark, **_write_records(snapshot, catalogue.records)})
        earlier, restarts, is_whole = self._kept(now)
        if self._is_replayed or not restarts or self._written_at(restarts[-1]) <= now - _SNAPSHOT_SECONDS:
            restarts.append(name)
        files = Writer(root / name / "imports")
        imports = [_write_change(files, at, change) for at, change in enumerate(self._imports)]
        if imports:
            files.finish({})
        version = Version(
            name, now, self._mark, self._undone, imports, earlier, restarts, is_whole or not before
        )
        _write_manifest(root / name, version)
        return name

    def _anew(self) -> Catalogue:
        """The live changes alone. The log has lost those that its oldest kept snapshot holds."""
        catalogue, mark, before = Catalogue(), None, self._before
        if before and not before.is_whole:
            with suppress(ModelError):
                catalogue, mark = read_catalogue(self._folder, before.earlier[0])
                catalogue = _without_imports(catalogue, self._undone)
        return self._caught_up(catalogue, mark, self._mark)

    def _first(self) -> Catalogue:
        return Catalogue().apply(self._oldest(), strict=False)

    def _written_at(self, name: str) -> float:
        return read_version(self._folder, name).written_at

    def _kept(self, now: float) -> tuple[list[str], list[str], bool]:
        """The earlier versions and snapshots that an undo may still need."""
        if (before := self._before) is None:
            return [], [], True
        earlier, restarts = [*before.earlier, before.name], list(before.restarts)
        if self._is_replayed:  # the later snapshots hold what is now undone
            restarts = [] if before.is_whole else restarts[:1]
        imports = self._folder.partitions.manifest().imports
        since = min([now - _KEPT_SECONDS, *(each.imported_at for each in imports if each.can_undo)])
        if old := [name for name in restarts if self._written_at(name) < since]:
            return (
                [name for name in earlier if name >= old[-1]],
                [name for name in restarts if name >= old[-1]],
                False,
            )
        return earlier, restarts, before.is_whole

    def _caught_up(self, catalogue: Catalogue, since: LogMark | None, until: LogMark | None) -> Catalogue:
        if self._store is None:
            return catalogue
        after, through = self._store.position_of(since), self._store.position_of(until)
        return catalogue.apply(live_changes(self._store, after, through), strict=False)

    def _replay(self, before: Version) -> None:
        names = [*before.earlier, before.name]
        if before.is_whole:
            catalogue, mark = self._first(), None
        else:
            catalogue, mark = read_catalogue(self._folder, names.pop(0))
            catalogue = _without_imports(catalogue, self._undone)
        for version in (read_version(self._folder, name) for name in names):
            if standing := [each for each in version.imports if each["import_id"] not in self._undone]:
                catalogue, mark = self._caught_up(catalogue, mark, version.log), version.log
                catalogue = catalogue.apply(_imported(self._folder, version.name, standing), strict=False)
        records = self._caught_up(catalogue, mark, self._mark).records
        # A copy of an undone file is still no newer than that file was.
        times = {**self.catalogue.records.chronology.imports, **records.chronology.imports}
        self.catalogue = Catalogue(replace(records, chronology=replace(records.chronology, imports=times)))
        self._is_replayed = True


def _imported(folder: Folder, name: str, entries: list[dict[str, Any]]) -> list[Change]:
    root = folder.path / FOLDER / name
    with reporting_damage(f"The catalogue in {root}", START_AGAIN):
        reader = Reader(root / "imports")
        return [Change.from_dict(each, lambda file: reader.frame(file).to_dict()) for each in entries]


def kept_changes(folder: Folder, store: "Store | None", name: str | None) -> list[Change]:
    """Return the product lists and the live changes that the version `name` can still be replayed from."""
    lists = []
    if name is not None:
        newest = read_version(folder, name)
        for version in (*(read_version(folder, each) for each in newest.earlier), newest):
            if standing := [each for each in version.imports if each["import_id"] not in newest.undone]:
                lists += _imported(folder, version.name, standing)
    return lists + live_changes(store, 0)


def prune(folder: Folder, store: "Store | None" = None) -> None:
    """Remove what the version in use does not need, here and in the log. Hold `folder.locked()`."""
    root, name = folder.path / FOLDER, folder.current().catalogue if folder.is_trained else None
    if name is None:
        discard([root] if root.exists() else [])
        return
    version = read_version(folder, name)
    # A worker that has just read the pointer may still be loading the version before.
    readable = {name, *version.restarts, *version.earlier[-1:]}
    unused = [
        path if path.name not in (name, *version.earlier) else path / _SNAPSHOT
        for path in root.glob("v[0-9]*")
        if path.name not in readable
    ]
    discard([path for path in unused if path.exists()])
    if store is not None and not version.is_whole:
        store.catalogue_log.prune(store.position_of(read_version(folder, version.earlier[0]).log))


def _write_manifest(root: Path, version: Version) -> None:
    contents = {"format_version": FORMAT_VERSION, **version._asdict()}
    replace_text(root / MANIFEST, json.dumps(contents, indent=1))


def _without_imports(catalogue: Catalogue, undone: Collection[str]) -> Catalogue:
    """For an import older than every snapshot: what it said is forgotten, but what it overwrote is gone."""

    def cleaned(table: FieldTable) -> FieldTable:
        fields = dict(table.fields)
        for key, stored in table.fields.items():
            base = stored.folded(table.size)
            is_undone = np.array([each is not None and each.import_id in undone for each in base.stamps])
            if key[0] not in f.IDENTITY and len(rows := np.flatnonzero(is_undone[base.stamp_codes])):
                fields[key] = stored.written(rows.astype(np.int32), [None] * len(rows), None)[0]
        return FieldTable(table.size, fields)

    records = catalogue.records
    return Catalogue(replace(records, products=cleaned(records.products), variants=cleaned(records.variants)))


def _write_change(files: Writer, number: int, change: Change) -> dict[str, Any]:
    stems = (f"{number}-{at}" for at in range(len(change.rows)))
    return change.to_dict(
        lambda rows: files.frame(next(stems), pl.DataFrame(dict(rows.values), strict=False))
    )


def _write_records(files: Writer, records: CatalogueTables) -> dict[str, Any]:
    stamps: dict[Stamp | None, int] = {None: 0}
    tables = {}
    for name, table in (("products", records.products), ("variants", records.variants)):
        columns = []
        for at, stored in enumerate(table.fields.values()):
            base = stored.folded(table.size)
            codes = np.array([stamps.setdefault(each, len(stamps)) for each in base.stamps], np.int32)
            columns += [base.values.alias(f"value {at}"), pl.Series(f"stamp {at}", codes[base.stamp_codes])]
        file = files.frame(name, pl.DataFrame(columns)) if columns else None
        tables[name] = {"size": table.size, "fields": list(table.fields), "file": file}
    frame = pl.DataFrame(
        [(*each[:2], str(each.origin), each.import_id) for each in stamps if each],
        _STAMP_SCHEMA,
        orient="row",
    )
    return {
        "tables": tables,
        "stamps": files.frame("stamps", frame),
        "facts": asdict(records.facts),
        "chronology": vars(records.chronology),
    }


def _stamp(as_of: float, source: str, origin: str, import_id: str | None) -> Stamp:
    return Stamp(as_of, source, Origin(origin), import_id)


def _column(packed: Array, name: str) -> pl.Series:
    return pl.read_parquet(packed.tobytes(), columns=[name]).to_series().rechunk()


def _read_records(reader: Reader) -> CatalogueTables:
    manifest = reader.manifest
    stamps: Sequence[Stamp | None] = [
        None,
        *(_stamp(*row) for row in reader.frame(manifest["stamps"]).iter_rows()),
    ]

    def table(entry: dict[str, Any]) -> FieldTable:
        if not entry["file"]:
            return FieldTable(entry["size"])
        packed, fields = reader.packed(entry["file"]), {}
        frame = pl.read_parquet(packed.tobytes()).rechunk()
        for at, (name, layer) in enumerate(entry["fields"]):
            codes = frame[f"stamp {at}"].to_numpy()
            used = np.flatnonzero(np.bincount(codes, minlength=1))
            # Untouched zeros take no memory, and most fields were written all at once.
            own = (
                np.zeros(len(codes), np.int32)
                if len(used) < 2
                else np.searchsorted(used, codes).astype(np.int32)
            )
            column, own_stamps = f"value {at}", tuple(stamps[code] for code in used.tolist())
            fields[name, layer] = Field(
                Base(frame[column], own, own_stamps, partial(_column, packed, column))
            )
        return FieldTable(entry["size"], fields)

    facts, known = manifest["facts"], manifest["chronology"]
    return CatalogueTables(
        table(manifest["tables"]["products"]),
        table(manifest["tables"]["variants"]),
        CatalogueFacts(**facts | {"moments": tuple(facts["moments"])}),
        Chronology(
            latest=known["latest"],
            has_imports=known["has_imports"],
            imports=known["imports"],
            whole_range=known["whole_range"] and _stamp(*known["whole_range"]),
            unmatched={name: _stamp(*stamp) for name, stamp in known["unmatched"].items()},
        ),
    )

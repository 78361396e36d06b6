"""A shop folder of format 1 (endcap 0.1 and 0.2) becomes one of format 2, the first time that it is opened.

Its merged history becomes import 1. The serving model's copy of everybody's events becomes the history index,
and every model gives up its own. Each step can be repeated, and none deletes what a later try would need, so
a crash loses nothing. The SQL store has its own step, in migrations/.
"""

import json
from contextlib import suppress
from pathlib import Path

import polars as pl

from endcap import progress
from endcap.errors import ModelError
from endcap.store.files import (
    FORMAT_VERSION,
    MANIFEST,
    Reader,
    Writer,
    discard,
    files_among,
    read_versioned,
    remove_unlisted,
    replace_text,
    reporting_damage,
)
from endcap.store.fingerprints import person_fingerprints
from endcap.store.imports import event_records, void_records, write_import
from endcap.store.partitions import Partitions, RowCounts, StoredImport

_INDEX = "upgraded"
_PERSONAL_PARTS = ("users", "visitors", "histories", "paid", "contexts", "user_attributes")
_PARTS_OF_BOTH = ("items", "end", "has_time", "has_orders", "settings")


def upgrade_folder(shop: Path) -> None:
    """Upgrade the folder, unless another process just has. Hold `Folder.locked`."""
    pointer = read_versioned(shop / "current.json")
    if pointer["format_version"] == FORMAT_VERSION:
        return
    progress.report(f"Upgrading {shop} to format {FORMAT_VERSION}")
    history = shop / "history" / (pointer["history"] or "none")
    if history.exists():
        fix = f"Restore the shop from a backup, or delete {history} and run `endcap train` with --replace."
        with reporting_damage(f"The imported history in {history}", fix):
            _import_history(history, Partitions(shop / "history"))
    index, kept = shop / "history" / "index" / _INDEX, pointer.get("kept", [])
    # A damaged model stays as it is, and says so when it is loaded.
    with suppress(ModelError):
        if not (index / MANIFEST).exists():
            _write_index(shop / "models" / pointer["model"], index)
    for version in (*kept, pointer["model"]):
        with suppress(ModelError):
            _strip_model(shop / "models" / version, _INDEX if version == pointer["model"] else None)
    upgraded = {"format_version": FORMAT_VERSION, "model": pointer["model"], "index": _INDEX, "kept": kept}
    replace_text(shop / "current.json", json.dumps(upgraded))
    discard([history] if history.exists() else [])


def _import_history(source: Path, partitions: Partitions) -> None:
    reader = Reader(source)
    files = dict(reader.manifest["tables"])
    events = reader.scan(files.pop("events"))
    records = [event_records(events, 1)]
    if voided := files.pop("voided", None):
        # An order that was void for now has already lost its lines, and may have been paid since.
        records.append(void_records(reader.scan(voided).filter("final"), 1))
    written_at = (source / MANIFEST).stat().st_mtime
    with suppress(OSError, ValueError, LookupError):  # a copy or an erasure moves the file's time
        written_at = read_versioned(source.parents[1] / "models" / source.name / MANIFEST)["summary"][
            "trained_at"
        ]
    stored = StoredImport(
        id=1,
        imported_at=written_at,
        as_of=written_at,
        sources=["the exports that endcap 0.2 had merged"],
        counts=RowCounts(new=events.select(pl.len()).collect().item()),
        columns=reader.manifest["columns"],
        email_key=reader.manifest["email_key"],
    )
    with partitions.editing() as manifest:
        write_import(partitions, stored, records, {name: reader.frame(file) for name, file in files.items()})
        manifest.imports, manifest.settled_imports = [stored], [stored.id]


def _write_index(model: Path, index: Path) -> None:
    with reporting_damage(str(model), ""):
        manifest = read_versioned(model / MANIFEST)
        parts = {name: manifest["data"][name] for name in (*_PERSONAL_PARTS, *_PARTS_OF_BOTH)}
        writer = Writer(index)
        for name in files_among(parts, manifest["files"]):
            writer.copy(name, model / name, manifest["files"][name])
        writer.finish(
            {"data": parts, "log": manifest["summary"].get("log"), "email_key": manifest["email_key"]}
        )


def _strip_model(model: Path, index: str | None) -> None:
    with reporting_damage(str(model), ""):
        reader = Reader(model)
        manifest = reader.manifest
        if manifest["format_version"] == FORMAT_VERSION:
            remove_unlisted(model)
            return
        parts = manifest["data"]
        writer = Writer(model)
        offsets = reader.array(parts["histories"]["histories"]["offsets"])
        contexts = parts["contexts"]["frame"]
        fitted = {
            "index": index,
            "people": len(offsets) - 1,
            "contexts": reader.scan(contexts).collect_schema().names() if contexts else [],
        }
        if any(file.startswith("people/") for each in manifest["models"] for file in each["state"].values()):
            users, visitors = (reader.frame(parts[name]["ids"]).to_series() for name in ("users", "visitors"))
            fitted["fingerprints"] = writer.array("people/fingerprints", person_fingerprints(users, visitors))
        summary = {name: value for name, value in manifest["summary"].items() if name != "log"}
        changes = {
            "summary": summary | {"imports": [1], "events": int(offsets[-1])},
            "data": {name: part for name, part in parts.items() if name not in _PERSONAL_PARTS},
            "fitted": fitted,
        }
        writer.finish_revision(manifest | changes)

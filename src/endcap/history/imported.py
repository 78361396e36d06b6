"""A shop's imported history: every export that it was given, merged, with e-mail addresses hashed."""

from dataclasses import replace
from typing import Any

import polars as pl

from endcap.data.tables import Tables
from endcap.errors import ModelError
from endcap.store.email_hashes import AddressHasher, holds_hashes
from endcap.store.files import Reader, Writer, read_revised, reporting_damage
from endcap.store.folder import START_AGAIN, Folder

_ABOUT_PRODUCTS = ("items", "variants")


def _frames(tables: Tables) -> dict[str, pl.DataFrame]:
    return {name: frame for name in Tables.FRAMES if (frame := getattr(tables, name)) is not None}


def hashed(tables: Tables, hasher: AddressHasher) -> Tables:
    frames: dict[str, Any] = {
        name: hasher.frame(frame) for name, frame in _frames(tables).items() if name not in _ABOUT_PRODUCTS
    }
    return replace(tables, **frames)


def write_history(folder: Folder, version: str, tables: Tables, mapping: dict[str, str]) -> None:
    """`tables` are already hashed. `mapping` is how the exports' headers were understood."""
    writer = Writer(folder.histories / version, unchanged=_ABOUT_PRODUCTS)
    frames = _frames(tables)
    has_hashes = any(holds_hashes(column) for frame in frames.values() for column in frame)
    writer.finish(
        {
            "tables": {name: writer.frame(name, frame) for name, frame in frames.items()},
            "columns": mapping,
            "email_key": folder.hasher.fingerprint if has_hashes else None,
        }
    )


def read_history(folder: Folder, only: tuple[str, ...] = Tables.FRAMES) -> tuple[Tables, dict[str, str]]:
    """The tables, and the column mapping that was stored with them."""
    version = folder.current().history
    if version is None:
        raise ModelError(
            f"{folder.path} holds a model but not the export that it was fitted on, so there is nothing to add "
            "to. Run `endcap train` on the full export with --replace."
        )

    def read(reader: Reader) -> tuple[Tables, dict[str, str]]:
        if fingerprint := reader.manifest["email_key"]:
            folder.hasher_of(fingerprint)
        frames: dict[str, Any] = {
            name: reader.frame(file) for name, file in reader.manifest["tables"].items() if name in only
        }
        return Tables(**frames), reader.manifest["columns"]

    with reporting_damage(f"The imported history in {folder.histories / version}", START_AGAIN):
        return read_revised(folder.histories / version, read)

"""A folder of arrays and tables under a manifest, which knows whether they are as they were written."""

import json
import os
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import numpy as np
import polars as pl

from endcap.arrays import Array
from endcap.data.spilling import read_parquet
from endcap.errors import EndcapError, ModelError

FORMAT_VERSION = 1
MANIFEST = "manifest.json"

Read = TypeVar("Read")

_MAPPED_FROM_BYTES = 2**18  # a mapping holds a file descriptor, which a small array is not worth
_CHUNK_BYTES = 2**20


class Writer:
    """Where there is a manifest already, this writes its next revision, and keeps files under `unchanged`.

    No file is ever written over: a server may have it mapped, and a backup may be copying it.
    """

    def __init__(self, root: Path, unchanged: tuple[str, ...] = ()) -> None:
        self._root = root
        self._checksums: dict[str, int] = {}
        earlier = read_versioned(root / MANIFEST) if (root / MANIFEST).exists() else {}
        self._revision = earlier.get("revision", 0) + 1 if earlier else 0
        self._kept = {
            name: crc for name, crc in earlier.get("files", {}).items() if name.startswith(unchanged)
        }

    def _write(self, stem: str, suffix: str, write: Callable[[BinaryIO], object]) -> str:
        if (name := stem + suffix) in self._kept:
            self._checksums[name] = self._kept[name]
            return name
        name = f"{stem}.r{self._revision}{suffix}" if self._revision else name
        path = self._root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as file:
            write(file)
        sync(path)
        self._checksums[name] = _checksum(path)
        return name

    def array(self, name: str, array: Array) -> str:
        return self._write(name, ".npy", lambda file: np.save(file, array, allow_pickle=False))

    def frame(self, name: str, frame: pl.DataFrame) -> str:
        return self._write(name, ".parquet", frame.write_parquet)

    def finish(self, contents: dict[str, Any]) -> None:
        for folder in {(self._root / name).parent for name in self._checksums} | {self._root.parent}:
            sync(folder)
        manifest = {"format_version": FORMAT_VERSION, "revision": self._revision, **contents}
        replace_text(self._root / MANIFEST, json.dumps(manifest | {"files": self._checksums}, indent=1))
        remove_unlisted(self._root)


def remove_unlisted(root: Path) -> None:
    """Delete what an earlier revision, or one that was cut short, left beside the manifest's files."""
    listed = {root / name for name in (MANIFEST, *read_versioned(root / MANIFEST)["files"])}
    for path in [path for path in root.rglob("*") if path.is_file() and path not in listed]:
        path.unlink()
        sync(path.parent)


def read_revised(root: Path, read: Callable[["Reader"], Read]) -> Read:
    """`read`, again if an erasure replaces the files meanwhile."""
    while True:
        reader = Reader(root)
        try:
            return read(reader)
        except FileNotFoundError:
            if read_versioned(root / MANIFEST) == reader.manifest:
                raise


class Reader:
    def __init__(self, root: Path) -> None:
        self._root = root
        self.manifest = read_versioned(root / MANIFEST)
        self._arrays: dict[str, Array] = {}

    def _intact(self, name: str) -> Path:
        # Kernels do not check their indices, so a damaged array must never reach one.
        path = self._root / name
        if _checksum(path) != self.manifest["files"][name]:
            raise ValueError(f"{name} has changed since it was written")
        return path

    def array(self, name: str) -> Array:
        if name not in self._arrays:
            path = self._intact(name)
            # Copy-on-write and a plain ndarray: to numba, the same type as an array that was just fitted.
            mapped = path.stat().st_size >= _MAPPED_FROM_BYTES
            self._arrays[name] = np.load(path, "c" if mapped else None, allow_pickle=False).view(np.ndarray)
        return self._arrays[name]

    def frame(self, name: str) -> pl.DataFrame:
        return read_parquet(self._intact(name))

    def packed(self, name: str) -> bytes:
        """Read now, since an erasure may replace the file before anybody unpacks it."""
        return self._intact(name).read_bytes()


def read_versioned(path: Path) -> dict[str, Any]:
    contents = json.loads(path.read_bytes())
    if contents["format_version"] != FORMAT_VERSION:
        raise ModelError(
            f"{path} has format version {contents['format_version']}, and this endcap reads version "
            f"{FORMAT_VERSION}. Upgrade endcap, or train again into a new folder."
        )
    return contents


@contextmanager
def reporting_damage(subject: str, fix: str) -> Iterator[None]:
    """Whatever goes wrong with stored files becomes one message."""
    try:
        yield
    except (EndcapError, PermissionError):
        raise
    except (OSError, ValueError, LookupError, TypeError, AttributeError, pl.exceptions.PolarsError) as error:
        missing = isinstance(error, FileNotFoundError) and error.filename
        cause = f"{Path(missing).name} is missing" if missing else f"{type(error).__name__}: {error}"
        raise ModelError(f"{subject} is damaged ({cause}). {fix}") from error


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A path to write to, which takes the place of `path` by one rename if all goes well."""
    with tempfile.TemporaryDirectory(prefix=".endcap-", dir=path.parent) as drafts:
        draft = Path(drafts, path.name)
        yield draft
        sync(draft)
        draft.replace(path)
    sync(path.parent)


def replace_text(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")


def sync(path: Path) -> None:
    """Make a file, or a folder's list of names, survive a power cut."""
    if os.name == "posix":
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while chunk := file.read(_CHUNK_BYTES):
            checksum = zlib.crc32(chunk, checksum)
    return checksum

"""A folder of arrays and tables under a manifest, which knows whether they are as they were written."""

import json
import os
import shutil
import tempfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import numpy as np
import polars as pl

from endcap.arrays import Array
from endcap.errors import EndcapError, ModelError, Remedy, at_a_terminal

FORMAT_VERSION = 2
MANIFEST = "manifest.json"

Read = TypeVar("Read")

_MAPPED_FROM_BYTES = 2**18  # a mapping holds a file descriptor, which a small array is not worth
_CHUNK_BYTES = 2**20
# A server that swaps models every few minutes does not read the large files that they share again.
_REMEMBERED_FROM_BYTES, _MOST_REMEMBERED = 2**23, 4096
_checksums: dict[tuple[int, ...], int] = {}


class Writer:
    """Where there is a manifest already, this writes its next revision.

    No file is ever written over: a server may have it mapped, and a backup may be copying it.
    """

    def __init__(self, root: Path) -> None:
        self._root = root
        self._checksums: dict[str, int] = {}
        earlier = read_versioned(root / MANIFEST) if (root / MANIFEST).exists() else {}
        self._revision = earlier.get("revision", 0) + 1 if earlier else 0

    def _write(self, stem: str, suffix: str, write: Callable[[BinaryIO], object]) -> str:
        name = f"{stem}.r{self._revision}{suffix}" if self._revision else stem + suffix
        path = self._root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as file:
            write(file)
        sync(path)
        self._checksums[name] = checksum(path)
        return name

    def array(self, name: str, array: Array) -> str:
        """One that was mapped from this folder, one beside it or a draft shares that file where the disk allows."""
        source = _source_of(array)
        if source and self._root in source.parents:
            name = source.relative_to(self._root).as_posix()
            self._checksums[name] = array.base.checksum  # type: ignore[union-attr]
            return name
        if source and not self._revision and (array.base.is_draft or self._root.parent in source.parents):  # type: ignore[union-attr]
            path = self._root / f"{name}.npy"
            path.parent.mkdir(parents=True, exist_ok=True)
            with suppress(OSError):
                os.link(source, path)
                self._checksums[f"{name}.npy"] = array.base.checksum  # type: ignore[union-attr]
                return f"{name}.npy"
        return self._write(name, ".npy", lambda file: np.save(file, array, allow_pickle=False))

    def draft(self, pieces: Iterable[Array], shape: tuple[int, ...], dtype: np.dtype) -> Array:
        """Write an array a piece at a time, and return it mapped. `array` then takes it over without a copy."""

        def write(file: BinaryIO) -> None:
            header = {"descr": np.lib.format.dtype_to_descr(dtype), "fortran_order": False, "shape": shape}
            np.lib.format.write_array_header_1_0(file, header)
            for piece in pieces:
                file.write(np.ascontiguousarray(piece, dtype).data)

        name = self._write(str(len(self._checksums)), ".npy", write)
        return _mapped(self._root / name, self._checksums[name], is_draft=True)

    def frame(self, name: str, frame: pl.DataFrame) -> str:
        return self._write(name, ".parquet", frame.write_parquet)

    def copy(self, name: str, source: Path, crc: int) -> None:
        """Take over a file of another folder, with the checksum that it was written with."""
        path = self._root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, path)
        sync(path)
        self._checksums[name] = crc

    def finish_revision(self, manifest: dict[str, Any]) -> None:
        """`finish` with an edited copy of the earlier manifest. The files that it still names are kept."""
        contents = {
            name: value
            for name, value in manifest.items()
            if name not in ("format_version", "revision", "files")
        }
        self._checksums |= {
            name: manifest["files"][name] for name in files_among(contents, manifest["files"])
        }
        self.finish(contents)

    def finish(self, contents: dict[str, Any]) -> None:
        for folder in {(self._root / name).parent for name in self._checksums} | {self._root.parent}:
            sync(folder)
        manifest = {"format_version": FORMAT_VERSION, "revision": self._revision, **contents}
        replace_text(self._root / MANIFEST, json.dumps(manifest | {"files": self._checksums}, indent=1))
        remove_unlisted(self._root)


def _mapped(path: Path, crc: int, is_draft: bool = False) -> Array:
    """Copy-on-write and a plain ndarray: to numba, the same type as an array that was just fitted."""
    loaded = np.load(path, "c", allow_pickle=False)
    vars(loaded).update(path=path, stamp=_stamp_of(path), checksum=crc, is_draft=is_draft)
    return loaded.view(np.ndarray)


def _source_of(array: Array) -> Path | None:
    """Return the file that just this array was `_mapped` from, if it is still there."""
    mapped = array.base
    if not hasattr(mapped, "stamp") or array.__array_interface__ != mapped.__array_interface__:  # type: ignore[union-attr]
        return None
    with suppress(OSError):
        if _stamp_of(mapped.path) == mapped.stamp:  # type: ignore[union-attr]
            return mapped.path  # type: ignore[union-attr]
    return None


def _stamp_of(path: Path) -> tuple[int, ...]:
    """What changes if a file is replaced or written to, and not if it gains a name."""
    stat = path.stat()
    return stat.st_dev, stat.st_ino, stat.st_size, stat.st_mtime_ns


def files_among(contents: Any, files: dict[str, int]) -> set[str]:
    """Return the files that some part of a manifest names."""
    if isinstance(contents, dict | list):
        inner = contents.values() if isinstance(contents, dict) else contents
        return {name for each in inner for name in files_among(each, files)}
    return {contents} if contents in files else set()


def remove_unlisted(root: Path) -> bool:
    """Delete what an earlier revision, or one that was cut short, left beside the manifest's files."""
    listed = {root / name for name in (MANIFEST, *read_versioned(root / MANIFEST)["files"])}
    return discard([path for path in root.rglob("*") if path.is_file() and path not in listed])


def discard(paths: Iterable[Path]) -> bool:
    """Delete files or folders that nothing lists any more, and return whether all have gone.

    Windows refuses while a process has a file mapped. It is then left for the next call.
    """
    all_gone = True
    for path in paths:
        try:
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink(missing_ok=True)
            sync(path.parent)
        except PermissionError:
            all_gone = False
    return all_gone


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
        if checksum(path) != self.manifest["files"][name]:
            raise ValueError(f"{name} has changed since it was written")
        return path

    def array(self, name: str) -> Array:
        if name not in self._arrays:
            path = self._intact(name)
            if path.stat().st_size >= _MAPPED_FROM_BYTES:
                self._arrays[name] = _mapped(path, self.manifest["files"][name])
            else:
                self._arrays[name] = np.load(path, allow_pickle=False)
        return self._arrays[name]

    def frame(self, name: str) -> pl.DataFrame:
        return pl.read_parquet(self._intact(name).read_bytes())

    def scan(self, name: str) -> pl.LazyFrame:
        return pl.scan_parquet(self._intact(name), glob=False, hive_partitioning=False)

    def packed(self, name: str) -> Array:
        """Return a file's bytes. They are read or mapped now, since an erasure may replace it before they are used."""
        path = self._intact(name)
        if path.stat().st_size < _MAPPED_FROM_BYTES:
            return np.fromfile(path, np.uint8)
        return np.memmap(path, np.uint8, "c").view(np.ndarray)


def read_versioned(path: Path) -> dict[str, Any]:
    contents = json.loads(path.read_bytes())
    check_format(path, contents["format_version"])
    return contents


def check_format(path: Path, version: int) -> None:
    if version > FORMAT_VERSION:
        raise ModelError(
            f"{path} has format version {version}, and this endcap reads up to version {FORMAT_VERSION}. "
            "Upgrade endcap, or train again into a new folder."
        )


@contextmanager
def reporting_damage(subject: str, fix: str | Remedy) -> Iterator[None]:
    """Whatever goes wrong with stored files becomes one message."""
    try:
        yield
    except (EndcapError, PermissionError):
        raise
    except (OSError, ValueError, LookupError, TypeError, AttributeError, pl.exceptions.PolarsError) as error:
        missing = isinstance(error, FileNotFoundError) and error.filename
        cause = f"{Path(missing).name} is missing" if missing else f"{type(error).__name__}: {error}"
        remedy = fix if isinstance(fix, Remedy) else at_a_terminal(fix)
        raise ModelError(f"{subject} is damaged ({cause}).", remedy) from error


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


def replace_privately(path: Path, text: str) -> None:
    """`replace_text`, for a file that only its owner may read."""
    with replacing(path) as draft:
        draft.touch(0o600)
        draft.write_text(text, encoding="utf-8")


def copy_tree(source: Path, target: Path, leaving_out: Path | None = None) -> None:
    """Copy a file or a folder, if it exists, so that the copy survives a power cut."""
    if source.is_dir():
        target.mkdir(mode=source.stat().st_mode & 0o777, parents=True, exist_ok=True)
        for each in source.iterdir():
            if each != leaving_out and not each.name.startswith("."):
                copy_tree(each, target / each.name, leaving_out)
        sync(target)
    elif source.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(source, target)
        sync(target)


def sync(path: Path) -> None:
    """Make a file, or a folder's list of names, survive a power cut."""
    if os.name == "posix":
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def checksum(path: Path) -> int:
    stamp, crc = _stamp_of(path), 0
    if (known := _checksums.get(stamp)) is not None:
        return known
    with path.open("rb") as file:
        while chunk := file.read(_CHUNK_BYTES):
            crc = zlib.crc32(chunk, crc)
        if file.tell() >= _REMEMBERED_FROM_BYTES:
            if len(_checksums) >= _MOST_REMEMBERED:
                _checksums.clear()
            _checksums[stamp] = crc
    return crc

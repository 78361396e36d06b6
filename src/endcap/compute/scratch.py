"""Arrays in temporary files, whose pages the system may drop and a cluster's workers can map."""

import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import IO
from weakref import finalize

import numpy as np
from numpy.typing import DTypeLike

from endcap.arrays import Array
from endcap.errors import ConfigError, at_a_terminal

_ALIGNMENT = 64  # a cache line

_folder: ContextVar[Path | None] = ContextVar("scratch", default=None)


@contextmanager
def scratch_in(folder: Path) -> Iterator[None]:
    """Give the files names in this folder. Otherwise they have none, so even a killed process leaves nothing."""
    token = _folder.set(folder)
    try:
        yield
    finally:
        _folder.reset(token)


def scratch_array(length: int, dtype: DTypeLike) -> Array:
    """As `np.empty`. The file goes when the array does."""
    with _new_file() as file:
        if hasattr(os, "posix_fallocate"):  # on a full disk, a write to the mapping would kill the process
            os.posix_fallocate(file.fileno(), 0, length * np.dtype(dtype).itemsize)
        else:
            file.truncate(length * np.dtype(dtype).itemsize)
        return _mapped(file, dtype)


def scratch_columns(pieces: Iterable[Sequence[Array]]) -> list[Array]:
    """Concatenate the first arrays of all pieces, the second arrays, and so on. One piece is held at a time."""
    with ExitStack() as stack:
        columns: list[tuple[IO[bytes], np.dtype]] = []
        for piece in pieces:
            columns = columns or [(stack.enter_context(_new_file()), each.dtype) for each in piece]
            for (file, dtype), values in zip(columns, piece, strict=True):
                file.write(np.ascontiguousarray(values, dtype).data)
        return [_mapped(file, dtype) for file, dtype in columns]


def scratch_copies(arrays: Sequence[Array]) -> list[Array]:
    """Copy contiguous arrays to one file, since each mapping keeps a file open."""
    if not arrays:
        return []
    starts = []
    with _new_file() as file:
        for each in arrays:
            starts.append(file.seek(-file.tell() % _ALIGNMENT, os.SEEK_CUR))
            file.write(each.reshape(-1).view(np.uint8).data)
        whole = _mapped(file, np.uint8)
    return [
        whole[start : start + each.nbytes].view(each.dtype).reshape(each.shape)
        for start, each in zip(starts, arrays, strict=True)
    ]


def empty_like(array: Array, dtype: DTypeLike) -> Array:
    """Return an array as long as this one, in a temporary file if this one is in one."""
    file = mapping_of(array)
    is_scratch = file is not None and file.mode == "r+" and len(array) > 0
    return scratch_array(len(array), dtype) if is_scratch else np.empty(len(array), dtype)


def mapping_of(array: Array) -> np.memmap | None:
    """Return the mapped file of which an array is a view."""
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array if isinstance(array, np.memmap) else None


@contextmanager
def _new_file() -> Iterator[IO[bytes]]:
    folder = _folder.get()
    try:
        with (
            tempfile.NamedTemporaryFile(dir=folder, delete=False) if folder else tempfile.TemporaryFile()
        ) as file:
            yield file
    except OSError as error:
        raise ConfigError(
            f"An array too large for memory cannot be written under {folder or tempfile.gettempdir()} ({error}).",
            at_a_terminal("Set TMPDIR, or for a cluster --staging, to a folder on a disk with more room."),
        ) from None


def _mapped(file: IO[bytes], dtype: DTypeLike) -> Array:
    if not file.seek(0, os.SEEK_END):  # an empty file cannot be mapped
        return np.empty(0, dtype)
    mapped = np.memmap(file, dtype, "r+")
    if _folder.get():
        finalize(mapped, _remove, Path(file.name))
    return mapped.view(np.ndarray)


def _remove(path: Path) -> None:
    with suppress(OSError):  # it has gone with its folder, or will
        path.unlink()

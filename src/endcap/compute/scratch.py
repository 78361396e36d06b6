"""Arrays in temporary files, whose pages the system may drop and a cluster's workers can map."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from weakref import finalize

import numpy as np
from numpy.typing import DTypeLike

from endcap.arrays import Array
from endcap.errors import ConfigError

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
    folder = _folder.get()
    try:
        with (
            tempfile.NamedTemporaryFile(dir=folder, delete=False) if folder else tempfile.TemporaryFile()
        ) as file:
            if hasattr(
                os, "posix_fallocate"
            ):  # on a full disk, a write to the mapping would kill the process
                os.posix_fallocate(file.fileno(), 0, length * np.dtype(dtype).itemsize)
            mapped = np.memmap(file, dtype, "w+", shape=length)
    except OSError as error:
        raise ConfigError(
            f"An array too large for memory cannot be written under {folder or tempfile.gettempdir()} ({error}). "
            "Set TMPDIR, or for a cluster --staging, to a folder on a disk with more room."
        ) from None
    if folder:
        finalize(mapped, _remove, Path(file.name))
    return mapped.view(np.ndarray)


def _remove(path: Path) -> None:
    with suppress(OSError):  # it has gone with its folder, or will
        path.unlink()

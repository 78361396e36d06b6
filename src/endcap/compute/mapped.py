"""An array that is mapped from a file goes to a cluster as a path, and each worker maps it for itself."""

import io
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Any
from uuid import uuid4

import numpy as np

from endcap.arrays import Array
from endcap.compute.object_store import ObjectStore, is_object_url
from endcap.compute.scratch import mapping_of
from endcap.errors import ClusterError, ConfigError

_FEWEST_BYTES = 2**16  # less than this is quicker inside the task

_sending: ContextVar["SharedFiles | None"] = ContextVar("sending", default=None)


def by_path(state: dict[str, Any]) -> dict[str, Any]:
    """For `__getstate__`: on the way to a cluster, mapped arrays become paths. Nobody may have written to them."""
    if (files := _sending.get()) is None:
        return state
    return {name: files.reference(value) for name, value in state.items()}


class SharedFiles:
    """How one job's workers come by the caller's files.

    Args:
        workers_see: Whether every worker has this file. Of one that they lack, the contents are sent.
        staging: A folder that workers see, for the job's temporary arrays; or an s3:// address, to which all that
            they read is copied. Either is emptied by `close`.
    """

    def __init__(self, workers_see: Callable[[Path], bool], staging: str | None) -> None:
        self._workers_see, self._store = workers_see, ObjectStore()
        self._seen: dict[Path, bool] = {}
        self._staged: dict[tuple[Path, int, int], str] = {}
        self._bucket = None
        if staging and is_object_url(staging):
            self._bucket, staging = f"{staging.rstrip('/')}/endcap-{uuid4().hex}", None
            self._store.under(self._bucket)  # a wrong address fails before any work is done
        elif staging is not None and not Path(staging).is_dir():
            raise ConfigError(
                f"There is no folder {staging}. Stage in a shared folder, or in s3://BUCKET/FOLDER."
            )
        self._scratch = TemporaryDirectory(prefix="endcap-", dir=staging, ignore_cleanup_errors=True)
        self.scratch = Path(self._scratch.name).absolute()

    def close(self) -> None:
        self._scratch.cleanup()
        if self._bucket and self._staged:
            self._store.delete_under(self._bucket)

    @contextmanager
    def sending(self) -> Iterator[None]:
        token = _sending.set(self)
        try:
            yield
        finally:
            _sending.reset(token)

    def saved(self, chunks: Iterable[Any]) -> Any:
        """Write bytes to a file that lasts as long as the job, and return its `reference`."""
        path = self.scratch / uuid4().hex
        with path.open("wb") as file:
            file.writelines(chunks)
        return self.reference(np.memmap(path, np.uint8, "c").view(np.ndarray))

    def reference(self, value: Any) -> Any:
        """Return what stands for a mapped array in a pickle, and any other value as it is."""
        if not isinstance(value, np.ndarray) or (place := _place_of(value)) is None:
            return value
        path, offset = place
        if self._bucket:
            key = path, offset, value.nbytes
            if key not in self._staged:
                self._staged[key] = f"{self._bucket}/{len(self._staged)}"
                self._store.upload(self._staged[key], io.BufferedReader(_ArrayBytes(value)))
            return _Reference(self._staged[key], 0, value.dtype, value.shape)
        if path not in self._seen:
            self._seen[path] = self._workers_see(path)
        return _Reference(str(path), offset, value.dtype, value.shape) if self._seen[path] else value


def _place_of(array: Array) -> tuple[Path, int] | None:
    """Return the file that holds an array, and where in it the array starts."""
    if array.nbytes < _FEWEST_BYTES or not array.flags.c_contiguous:
        return None
    whole = mapping_of(array)
    if whole is None or not whole.filename or not Path(whole.filename).exists():
        return None
    if whole.mode == "r+":
        whole.flush()  # or another machine might not see what has been written
    return Path(whole.filename), whole.offset + array.ctypes.data - whole.ctypes.data


class _Reference:
    """Unpickles as the array."""

    def __init__(self, *arguments: Any) -> None:
        self._arguments = arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return _mapped, self._arguments


def _mapped(location: str, offset: int, dtype: np.dtype, shape: tuple[int, ...]) -> Array:
    """Runs on a worker. Copy-on-write and a plain ndarray, which is the type that kernels are compiled for."""
    if is_object_url(location):
        with TemporaryFile() as file:
            _store_for(location.rpartition("/")[0]).download(location, file)
            return np.memmap(file, dtype, "c", offset, shape).view(np.ndarray)
    try:
        return np.memmap(location, dtype, "c", offset, shape).view(np.ndarray)
    except FileNotFoundError:
        raise ClusterError(
            f"A worker has no file {location}. Either it joined without the shared folder, or a training or an "
            "erasure has replaced the file. Run this again."
        ) from None


@lru_cache(1)
def _store_for(_job: str) -> ObjectStore:
    """A client costs more to make than a small download. Each job gets a new one, with the current credentials."""
    return ObjectStore()


class _ArrayBytes(io.RawIOBase):
    """Reads an array's memory, where `BytesIO` would first copy all of it."""

    def __init__(self, array: Array) -> None:
        self._rest = array.reshape(-1).view(np.uint8).data

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        size = min(len(buffer), len(self._rest))
        buffer[:size], self._rest = self._rest[:size], self._rest[size:]
        return size

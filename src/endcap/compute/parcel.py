"""An object on its way to another node."""

import pickle
import threading
from collections.abc import Sequence
from functools import cached_property
from io import BytesIO
from typing import Any
from weakref import WeakKeyDictionary

import cloudpickle
import numpy as np

from endcap.arrays import Array

_CACHE_LINE = 64
_SMALL_BYTES = 2**16


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """A class may name attributes in `STAYS_HOME`, which workers get as None."""
        if left := getattr(type(value), "STAYS_HOME", None):
            return object.__new__, (type(value),), vars(value) | dict.fromkeys(left)
        if isinstance(value, threading.local | WeakKeyDictionary):  # scratch and caches start empty
            return type(value), ()
        return super().reducer_override(value)


class Parcel:
    """Pickled once, with large arrays beside the pickle and not copied into it; opened once on each node.

    Dask only moves it, so whatever goes wrong in opening it is the error of a task, which reaches the user.
    """

    def __init__(self, header: bytes, buffers: Sequence[Array]) -> None:
        self._header, self._buffers = header, buffers

    @staticmethod
    def of(value: object) -> "Parcel":
        buffers: list[Array] = []

        def stays_inside(buffer: pickle.PickleBuffer) -> bool:
            if buffer.raw().nbytes < _SMALL_BYTES:
                return True
            buffers.append(np.frombuffer(buffer.raw(), np.uint8))
            return False

        _Pickler(header := BytesIO(), 5, stays_inside).dump(value)
        return Parcel(header.getvalue(), buffers)

    @cached_property
    def content(self) -> Any:
        return pickle.loads(self._header, buffers=self._buffers)

    def __sizeof__(self) -> int:
        return len(self._header) + sum(buffer.nbytes for buffer in self._buffers)

    def __reduce__(self) -> tuple[Any, ...]:
        return _arrived, (np.frombuffer(self._header, np.uint8), *self._buffers)


def _arrived(header: Array, *buffers: Array) -> Parcel:
    return Parcel(header.tobytes(), [_aligned(buffer) for buffer in buffers])


def _aligned(received: Array) -> Array:
    """A message's bytes start anywhere; kernels want writable arrays that start on a cache line."""
    room = np.empty(len(received) + _CACHE_LINE, np.uint8)
    copy = room[-room.ctypes.data % _CACHE_LINE :][: len(received)]
    copy[:] = received
    return copy

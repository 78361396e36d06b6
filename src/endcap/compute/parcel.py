"""An object on its way to another node."""

import pickle
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from endcap.arrays import Array

_CACHE_LINE = 64
_SMALL_BYTES = 2**16


class Parcel:
    """Pickled once, with large arrays beside the pickle and not copied into it; opened once on each node.

    Dask only moves it, so whatever goes wrong in opening it is the error of a task, which reaches the user.
    """

    def __init__(self, header: bytes, buffers: Sequence[Any]) -> None:
        self._header, self._buffers = header, buffers

    @staticmethod
    def of(value: object) -> "Parcel":
        import cloudpickle

        buffers: list[memoryview] = []

        def stays_inside(buffer: pickle.PickleBuffer) -> bool:
            if buffer.raw().nbytes < _SMALL_BYTES:
                return True
            buffers.append(buffer.raw())
            return False

        return Parcel(cloudpickle.dumps(value, 5, stays_inside), buffers)

    @cached_property
    def content(self) -> Any:
        return pickle.loads(self._header, buffers=self._buffers)

    def __sizeof__(self) -> int:
        return len(self._header) + sum(buffer.nbytes for buffer in self._buffers)

    def __reduce__(self) -> tuple[Any, ...]:
        return _arrived, tuple(map(pickle.PickleBuffer, (self._header, *self._buffers)))


def _arrived(header: Any, *buffers: Any) -> Parcel:
    return Parcel(bytes(header), [_aligned(buffer) for buffer in buffers])


def _aligned(buffer: Any) -> Array:
    """A message's bytes start anywhere; kernels want writable arrays that start on a cache line."""
    received = np.frombuffer(buffer, np.uint8)
    room = np.empty(len(received) + _CACHE_LINE, np.uint8)
    copy = room[-room.ctypes.data % _CACHE_LINE :][: len(received)]
    copy[:] = received
    return copy

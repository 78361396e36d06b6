"""Tables that serving seldom reads stay compressed, since each worker would hold a copy of its own."""

from typing import Any

import numpy as np
import polars as pl

from endcap.arrays import Codes

Packed = Codes  # the bytes of a Parquet file, mapped if they are many


def unpacked(packed: Packed) -> pl.DataFrame:
    return pl.read_parquet(packed.tobytes())


def columns_of(table: pl.DataFrame | Packed) -> list[str]:
    """Return a table's column names, without unpacking it."""
    if isinstance(table, pl.DataFrame):
        return table.columns
    footer = int.from_bytes(table[-8:-4].tobytes(), "little") + 8  # its length and PAR1 end the file
    return list(pl.read_parquet_schema(b"PAR1" + table[-footer:].tobytes()))


class PackedFrame:
    """An attribute that is set to a frame or to its packed form, and always reads as a frame."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __set__(self, instance: object, value: pl.DataFrame | Packed) -> None:
        vars(instance)[self._name] = value

    def __get__(self, instance: object, owner: Any = None) -> pl.DataFrame:
        if instance is None:
            raise AttributeError(self._name)
        if isinstance(value := vars(instance)[self._name], np.ndarray):
            value = vars(instance)[self._name] = unpacked(value)
        return value

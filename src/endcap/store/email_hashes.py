"""E-mail addresses are stored only as keyed hashes. A request may still name one, in any letter case."""

import hmac
import re
from collections.abc import Mapping
from typing import Any

import polars as pl

HASH_PREFIX = "email:"
_ADDRESS = r"[\w.!#$%&'*+/=?^`{|}~-]{1,64}@(?:[\w-]+\.)+[^\W\d_][\w-]*"
_FIND_ADDRESS = re.compile(_ADDRESS)
_ABOUT_PRODUCTS = ("item_id", "variant_id", "sku", "title", "category", "brand")


class AddressHasher:
    """Hashing twice changes nothing, so old and new rows can be treated alike."""

    def __init__(self, key: bytes) -> None:
        self.key = key

    def _hash(self, address: str) -> str:
        return HASH_PREFIX + hmac.digest(self.key, address.lower().encode(), "sha256")[:16].hex()

    @property
    def fingerprint(self) -> str:
        """Tells two keys apart without revealing either."""
        return self._hash("")

    def text(self, text: str) -> str:
        return _FIND_ADDRESS.sub(lambda found: self._hash(found[0]), text) if "@" in text else text

    def plain(self, value: Any) -> Any:
        """JSON-like data, with the addresses in any of its text hashed."""
        if isinstance(value, Mapping):
            return {self.plain(key): self.plain(each) for key, each in value.items()}
        if isinstance(value, list | tuple):
            return [self.plain(each) for each in value]
        return self.text(value) if isinstance(value, str) else value

    def column(self, values: pl.Series) -> pl.Series:
        if isinstance(values.dtype, pl.Struct):
            fields = self.frame(values.struct.unnest()).to_struct(values.name)
            return pl.select(pl.when(values.is_not_null()).then(fields)).to_series()
        if isinstance(values.dtype, pl.List):
            return pl.Series(values.name, self.plain(values.to_list()), values.dtype)
        if values.dtype not in (pl.String, pl.Categorical, pl.Enum):
            return values
        distinct = values if values.dtype == pl.String else values.unique().cast(pl.String)
        found = distinct.filter(distinct.str.contains("@", literal=True)).unique()
        if found.is_empty():
            return values
        return values.cast(pl.String).replace(found, pl.Series([self.text(text) for text in found]))

    def frame(self, frame: pl.DataFrame) -> pl.DataFrame:
        """What names a product is kept, whatever it looks like, since the catalogue is joined on it."""
        return frame.with_columns(
            self.column(column) for column in frame if column.name not in _ABOUT_PRODUCTS
        )


def digest(key: bytes, kind: str, name: str) -> str:
    """How an erased name is kept: it can be recognised, and not read."""
    return hmac.digest(key, f"{kind}:{name}".encode(errors="replace"), "sha256")[:16].hex()


def holds_hashes(names: pl.Series) -> bool:
    return names.dtype == pl.String and names.str.starts_with(HASH_PREFIX).any()

"""A shop's table of curated pairs, which is replaced whole."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from os import PathLike
from typing import Any, get_args

import polars as pl

from endcap.errors import DataError, did_you_mean
from endcap.ids import id_text
from endcap.merchandising.conditions.parsing import spelling
from endcap.merchandising.pairs import MAX_PAIRS, CuratedPairs, Pair, PairKind
from endcap.shop.batch_requests import RequestTable, frame_of
from endcap.shop.live.overlay import Overlay
from endcap.shop.live.stored_settings import PAIRS, PAIRS_NAME, StoredSettings

_KINDS = get_args(PairKind)


class Pairs:
    """A shop's curated pairs, which lead the `together` and `similar` lists."""

    def __init__(self, current: Callable[[], Overlay]) -> None:
        self._current, self._stored = current, StoredSettings(PAIRS, current)

    def table(self) -> pl.DataFrame:
        """Return the pairs, with the columns item_id, related_id and placement."""
        rows = list(self._current().pipelines.settings.pairs.rows())
        return pl.DataFrame(rows, dict.fromkeys(Pair._fields, pl.String), orient="row")

    def replace(self, table: RequestTable | Iterable[Mapping[str, Any]], author: str | None = None) -> int:
        """Put these pairs in place of all the present ones, and return their number. On an error, nothing changes.

        Args:
            table: A file, a frame or dicts, with `item_id`, `related_id` and optionally `placement`, which is
                together (the default) or similar. A product's pairs are shown in the order of their rows.
        """
        if isinstance(table, str | PathLike) or hasattr(table, "columns"):
            frame = frame_of(table, Pair._fields, "pairs")
            table = frame.head(MAX_PAIRS + 1).iter_rows(named=True)
        pairs = CuratedPairs.of(_pairs_in(table))
        self._stored.save(PAIRS_NAME, pairs.model_dump(), author)
        return sum(1 for _ in pairs.rows())

    def undo(self, author: str | None = None) -> None:
        """Go back to the table before."""
        self._stored.undo(PAIRS_NAME, author)


def _pairs_in(rows: Iterable[Mapping[str, Any]]) -> Iterator[Pair]:
    for number, row in enumerate(rows, 1):
        if number > MAX_PAIRS:
            raise DataError(
                f"A shop may have {MAX_PAIRS:,} pairs, and this table has more. Keep the most important."
            )
        cells = {
            spelling(name): "" if cell is None or cell != cell else id_text(cell)
            for name, cell in row.items()
        }
        if missing := [name for name in Pair._fields[:2] if name not in cells]:
            raise DataError(
                f"The pairs have no column {missing[0]!r}, only {', '.join(cells)}. "
                "Name them item_id, related_id and, if you wish, placement."
            )
        item, related, kind = (
            cells["item_id"],
            cells["related_id"],
            cells.get("placement", "").lower() or "together",
        )
        if not item and not related:
            continue
        if not item or not related:
            raise DataError(f"Row {number:,} of the pairs has only one id. Give both, or remove the row.")
        if kind not in _KINDS:
            hint = did_you_mean(kind, _KINDS) or f" Write {' or '.join(_KINDS)}."
            raise DataError(f"Row {number:,} of the pairs has the placement {kind!r}.{hint}")
        yield Pair(item, related, kind)  # type: ignore[arg-type]

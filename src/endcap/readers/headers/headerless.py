"""The columns of a table of events that has no header, as far as their values settle them."""

import polars as pl

from endcap.readers.containers.sheet import Sheet
from endcap.readers.headers import contents
from endcap.readers.values.kinds import mostly_kinds

_BY_SHAPE = (
    ("timestamp", contents.DATE),
    ("timestamp", contents.EPOCH),
    ("time_of_day", contents.CLOCK),
    ("email", contents.EMAIL),
)
_MOSTLY = 0.9


def guess_columns(sheet: Sheet) -> dict[str, int]:
    """Positions by endcap's names. Two columns of bare ids could be either way round, so both are left."""
    left = [at for at in range(len(sheet.headers)) if sheet.sample(at).count()]
    found: dict[str, int] = {}

    def take(name: str, places: list[int]) -> None:
        if len(places) == 1 and name not in found:
            found[name] = places[0]
            left.remove(places[0])

    def share(at: int, pattern: str) -> float:
        return contents.share_matching(sheet.sample(at), pattern)

    for name, pattern in _BY_SHAPE:
        take(name, [at for at in left if share(at, pattern) > _MOSTLY])
    take("event", [at for at in left if mostly_kinds(sheet.sample(at))])
    if len(left) > 2 or "email" in found:
        take(
            "price", [at for at in left if share(at, contents.NUMBER) == 1 and share(at, r"[.,]\d\d$") > 0.5]
        )
    names = [at for at in left if share(at, r"\p{L}{3}") > _MOSTLY and share(at, r"^\S*\d\S*$") < 1 - _MOSTLY]
    if len(names) != 1 or len(left) > 2:
        return found
    take("item_id", names)
    found["title"] = found["item_id"]
    if left:
        times = sheet.sample(found["timestamp"]) if "timestamp" in found else None
        take("order_id" if _are_orders(sheet.sample(left[0]), times) else "user_id", left.copy())
    return found


def _are_orders(ids: pl.Series, times: pl.Series | None) -> bool:
    """An order's lines lie together, and share their date."""
    days = ids if times is None else times.str.head(len("2024-03-31"))
    return len(ids.rle()) == ids.n_unique() and contents.determines(ids, days)

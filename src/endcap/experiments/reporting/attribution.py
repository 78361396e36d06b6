"""Which list, if any, a click, a cart or a purchase is credited to. Each is credited at most once."""

from typing import Literal

import polars as pl

Attribution = Literal["click", "view"]
WINDOW_DAYS = 7.0  # by default, and in daily totals
CLICKS = ("click", "view")

_PAIR = pl.col("person").xor(pl.col("item").hash()).alias("pair")


def credited(
    actions: pl.DataFrame, lists: pl.DataFrame, window: float, how: Attribution = "click"
) -> pl.DataFrame:
    """The actions that follow from a list, within `window` seconds of it, with its row number as `list`.

    One that names a list counts if the list held its product. A cart or purchase that names none goes to the
    last list through which that person reached the product; by "view", failing that, to the last that showed it.
    """
    served = lists.select("id", served="time").with_row_index("list")
    actions = actions.filter(pl.col("event") != "return").with_row_index("action")
    in_time = pl.col("time") <= pl.col("served") + window
    direct = actions.drop_nulls("id").join(served, on="id").filter(in_time)
    direct = direct.filter(lists["items"].gather(direct["list"]).list.contains(direct["item"]))
    found, rest = [direct], actions.filter(pl.col("event").is_in(["cart", "purchase"]))
    for stage in ("click", "view")[: 1 + (how == "view")]:
        rest = rest.join(found[-1].select("action"), on="action", how="anti", maintain_order="left")
        touches = direct if stage == "click" else _showings(lists, rest)
        found.append(_after(rest, touches).filter(in_time))
    return pl.concat([each.select(*actions.columns, "list") for each in found]).drop("action")


def _showings(lists: pl.DataFrame, actions: pl.DataFrame) -> pl.DataFrame:
    """The slots that showed a person the product of one of their actions."""
    theirs = lists.lazy().select("person", "time", served="time", item="items").with_row_index("list")
    theirs = theirs.join(actions.lazy(), on="person", how="semi").explode("item")
    return theirs.with_columns(_PAIR).join(actions.lazy().select(_PAIR), on="pair", how="semi").collect()


def _after(actions: pl.DataFrame, touches: pl.DataFrame) -> pl.DataFrame:
    """Each action, which come in order of time, with its person's last touch of its product."""
    touches = touches.select(_PAIR, "time", "list", "served").sort("time")
    return actions.with_columns(_PAIR).join_asof(touches, on="time", by="pair", check_sortedness=False)

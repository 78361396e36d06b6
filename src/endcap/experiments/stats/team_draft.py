"""Team-draft interleaving: each person sees both rankers in one list, and so is their own control."""

from collections.abc import Hashable, Sequence
from hashlib import shake_128
from itertools import islice
from math import sqrt
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from endcap.errors import DataError
from endcap.experiments.errors import TooEarlyError
from endcap.experiments.settings import DEFAULTS, FEWEST_PEOPLE, AnalysisSettings

Item = TypeVar("Item", bound=Hashable)

NO_TEAM = -1


def team_draft(a: Sequence[Item], b: Sequence[Item], n: int, seed: str) -> tuple[list[Item], list[int]]:
    """Up to `n` items, and who picked each: 0 for `a`, 1 for `b`. The same seed gives the same list.

    In each round both name their best item that is not yet in the list, and a coin says whose goes first.
    Where both name the same item, or one has run out, a click says nothing, and the team is `NO_TEAM`.
    """
    coins = shake_128(seed.encode(errors="surrogatepass")).digest(min(n, len(a) + len(b)))
    teams: dict[Item, int] = {}
    unused = [(item for item in ranking if item not in teams) for ranking in (a, b)]
    for coin in coins:
        named = {item: team for team in (coin & 1, 1 - (coin & 1)) for item in islice(unused[team], 1)}
        teams |= named if len(named) == 2 else dict.fromkeys(named, NO_TEAM)
        if len(teams) >= n or not named:
            break
    return list(teams)[:n], list(teams.values())[:n]


def analyze_interleaving(
    credit_a: ArrayLike,
    credit_b: ArrayLike,
    names: tuple[str, str] = ("control", "challenger"),
    settings: AnalysisSettings = DEFAULTS,
) -> dict[str, Any]:
    """The verdict on the second ranker, from each person's clicks (or carts, or orders) on each team's items.

    `preference` is the second ranker's share of them; 0.5 is a tie. A person weighs as the square root of their
    clicks, so that one busy person cannot decide it.
    """
    a, b = np.asarray(credit_a, np.float64), np.asarray(credit_b, np.float64)
    if a.shape != b.shape or a.ndim != 1 or not (np.isfinite(a + b) & (a >= 0) & (b >= 0)).all():
        raise DataError("Give each ranker's credit as one number a person, none of them negative.")
    voted = a + b > 0
    if not voted.any():
        raise TooEarlyError("Nobody has chosen an item on which the two rankers differ yet.")
    weights = np.sqrt((a + b)[voted])
    leanings = (b - a)[voted] / weights / 2
    preference = 0.5 + float(leanings.sum() / weights.sum())
    variance = float(leanings @ leanings / weights.sum() ** 2)  # about a tie, which errs on the wide side
    low, high = 0.0, 1.0
    if len(weights) >= FEWEST_PEOPLE and variance:
        # A preference of 0.5 + x is a lift of about 4x on the items that differ.
        reach = settings.margin(16 * variance) * sqrt(variance)
        low, high = max(preference - reach, 0), min(preference + reach, 1)
    verdict = "better" if low > 0.5 else "worse" if high < 0.5 else "undecided"
    opening = (
        f"There is no clear difference between {names[1]} and {names[0]} yet"
        if verdict == "undecided"
        else f"{names[1]} is {verdict} than {names[0]}"
    )
    return {
        "verdict": verdict,
        "sentence": f"{opening}: where they differ, shoppers choose the items of {names[1]} "
        f"{preference:.1%} of the time (between {low:.1%} and {high:.1%}).",
        "winner": {"better": names[1], "worse": names[0]}.get(verdict),
        "method": settings.method,
        "confidence": settings.confidence,
        "people": len(a),
        "people_choosing": len(weights),
        "credit": dict(zip(names, (float(a.sum()), float(b.sum())), strict=True)),
        "preference": preference,
        "low": low,
        "high": high,
    }

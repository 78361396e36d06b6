"""Kinds of event, and how much interest each shows."""

from enum import IntEnum
from typing import Annotated

from pydantic import Field, NonNegativeFloat, PositiveFloat, field_validator

from endcap.ids import id_text
from endcap.options import Options

DAY = 86_400.0


class Kind(IntEnum):
    """Stored in model files: never renumber."""

    PURCHASE = 0
    CART = 1
    WISHLIST = 2
    CLICK = 3
    VIEW = 4
    RATING = 5
    RETURN = 6
    DISMISS = 7
    IMPRESSION = 8
    SEARCH = 9
    PICK = 10  # chosen at onboarding
    PICK_CATEGORY = 11  # the item only stands for its category
    CART_REMOVE = 12  # undoes a cart event, and leaves a history together with it


# Plain integers for array code: numpy is slow to compare with an enum.
(
    PURCHASE,
    CART,
    WISHLIST,
    CLICK,
    VIEW,
    RATING,
    RETURN,
    DISMISS,
    IMPRESSION,
    SEARCH,
    PICK,
    PICK_CATEGORY,
    CART_REMOVE,
) = map(int, Kind)

FIRST_CUSTOM_KIND = 16
DEFAULT_WEIGHTS = {
    "purchase": 5.0,
    "cart": 3.0,
    "wishlist": 2.0,
    "click": 1.0,
    "view": 0.5,
    "rating": 4.0,
    "pick": 3.0,
    "pick_category": 1.0,
}
_NEVER_INTEREST = ("return", "dismiss", "impression", "search", "cart_remove")


class DataSettings(Options):
    """How events become evidence."""

    weights: Annotated[dict[str, NonNegativeFloat], Field(max_length=200)] = DEFAULT_WEIGHTS
    half_life_days: PositiveFloat | None = 180.0
    window_days: PositiveFloat | None = None
    liked_rating: float | None = None  # 70% of the scale's top if not set: 3.5 of 5
    retire_after_days: NonNegativeFloat = 90.0  # 0 keeps every product that has stopped selling
    keep_items: tuple[str, ...] = ()  # never set aside, as a fee or as no longer sold

    @field_validator("weights")
    @classmethod
    def _over_defaults(cls, given: dict[str, float]) -> dict[str, float]:
        given = {name.strip().lower(): weight for name, weight in given.items()}
        if refused := [name for name in _NEVER_INTEREST if name in given]:
            raise ValueError(f"{refused[0]!r} is never a sign of interest, so it takes no weight")
        return DEFAULT_WEIGHTS | given

    @field_validator("keep_items", mode="before")
    @classmethod
    def _as_ids(cls, given: object) -> list[str]:
        ids = given if isinstance(given, list | tuple | set) else str(given).split(",")
        return [id_text(each) for each in ids]

    def kind_codes(self) -> dict[str, int]:
        """The code of every event name, the shop's own included."""
        own = sorted(set(self.weights) - set(DEFAULT_WEIGHTS))
        standard = {kind.name.lower(): int(kind) for kind in Kind}
        return standard | {name: FIRST_CUSTOM_KIND + at for at, name in enumerate(own)}

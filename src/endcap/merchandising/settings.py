"""The sections of endcap.toml that are about what a list may show, and how."""

from typing import Annotated

from pydantic import Field

from endcap.options import Options

Share = Annotated[float, Field(ge=0, le=1)]

PUBLIC = (
    *("item_id", "title", "description", "category", "brand", "tags", "price", "group_id", "created_at"),
    *("image_url", "url", "currency", "available", "price_tier", "discount", "age_days"),
)


class Diversity(Options):
    dial: Share = 0.25  # 0 is relevance alone
    price_spread: bool = True  # a list of five or more is not all expensive or all cheap
    serendipity: Annotated[int, Field(ge=0, le=20)] = 0  # slots for categories that are new to the person
    max_per_type: Annotated[int, Field(ge=1, le=1000)] | None = None  # if not set, the placement's own


NO_DIVERSITY = Diversity.model_construct(dial=0.0, price_spread=False, serendipity=0, max_per_type=None)


class Merchandising(Options):
    shortlist: Annotated[int, Field(ge=10, le=1000)] = 100  # how many of the model's best are re-ranked
    sponsored_share: Annotated[float, Field(ge=0, le=0.5)] = 0.25  # of the slots asked for, at most
    sizes: tuple[str, ...] | None = (
        None  # the variants' attributes that are sizes; by default, those named so
    )
    public: tuple[
        str, ...
    ] = ()  # attributes, beyond the standard ones, that a browser may read and filter on

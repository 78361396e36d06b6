"""What a shop may set about its lists. Each field is a section of endcap.toml."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from endcap.data.placements import PLACEMENTS, PlacementKind
from endcap.errors import ConfigError, did_you_mean
from endcap.merchandising.conditions.parsing import parse
from endcap.merchandising.reasons import ReasonSettings
from endcap.merchandising.rules import Rule, contradiction
from endcap.merchandising.sensitive import Sensitive
from endcap.merchandising.settings import NO_DIVERSITY, Diversity, Merchandising
from endcap.options import Options

_MEANT_TO_BE_ALIKE = ("similar", "search", "buy_again")
_MODES_OF: dict[str | None, tuple[str, ...]] = {"search": ("live",), "buy_again": ("live", "precomputed")}
_CART_DIAL = 0.18  # people fill a cart with several flavours or patterns of one thing


class PlacementSettings(Options):
    """One of the seven placements, or a shop's own that is built on one."""

    kind: PlacementKind | None = None  # what it is built on; one of the seven is its own
    model: str | dict[str, Any] | None = None  # trained for it, in place of the engine's choice
    diversity: Diversity | None = None  # in place of the shop's
    mode: Literal["live", "precomputed", "hybrid"] = "live"  # the others take effect at the next training
    depth: Annotated[int, Field(ge=10, le=1000)] = 50  # of each stored list or pool


class PageRow(Options):
    """One row of a page."""

    placement: str
    about: Literal["last_purchase", "last_view", "top_category"] | None = (
        None  # drawn from the person's history
    )
    title: str | None = None  # may hold {source} or {category}, as `about` gives them
    filter: str | None = None
    n: Annotated[int, Field(ge=1, le=100)] | None = None

    @model_validator(mode="after")
    def _parses(self) -> Self:
        if self.filter:
            parse(self.filter)
        return self


class EngineSettings(Options):
    placements: dict[str, PlacementSettings] = {}  # noqa: RUF012
    rules: tuple[Rule, ...] = ()
    diversity: Diversity = Diversity()
    merchandising: Merchandising = Merchandising()
    sensitive: Sensitive = Sensitive()
    reasons: ReasonSettings = ReasonSettings()
    pages: dict[str, Annotated[tuple[PageRow, ...], Field(max_length=20)]] = {}  # noqa: RUF012

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if problem := contradiction(self.rules):
            raise ValueError(problem)
        named = [(f"Rule {rule.name!r}", name) for rule in self.rules for name in rule.placements]
        named += [(f"The page {page!r}", row.placement) for page, rows in self.pages.items() for row in rows]
        for owner, placement in named:
            try:
                self.kind_of(placement)
            except ConfigError as error:
                raise ValueError(f"{owner}: {error}") from None
        for name, own in self.placements.items():
            kind = name if name in PLACEMENTS else own.kind
            if own.mode not in (modes := _MODES_OF.get(kind, (own.mode,))):
                raise ValueError(f"The placement {name!r} cannot be {own.mode}. Make it {' or '.join(modes)}")
        return self

    def kind_of(self, placement: str) -> str:
        if placement in PLACEMENTS:
            return placement
        if placement not in self.placements:
            known = [*PLACEMENTS, *self.placements]
            hint = did_you_mean(placement, known) or f" The placements are: {', '.join(known)}."
            raise ConfigError(f"There is no placement {placement!r}.{hint}")
        kind = self.placements[placement].kind
        if kind is None:
            raise ConfigError(f"The placement {placement!r} needs a `kind`: one of {', '.join(PLACEMENTS)}.")
        return kind

    def model_key(self, placement: str) -> str:
        """The name, among an engine's models, of the one that answers in the placement's mode."""
        own = self.placements.get(placement)
        return placement if own is None or own.mode == "live" else f"{placement}:{own.mode}"

    def diversity_of(self, placement: str) -> Diversity:
        kind = self.kind_of(placement)
        for name in (placement, kind):
            if name in self.placements and (own := self.placements[name].diversity):
                return own
        if kind == "cart":
            return self.diversity.model_copy(update={"dial": self.diversity.dial * _CART_DIAL})
        return NO_DIVERSITY if kind in _MEANT_TO_BE_ALIKE else self.diversity

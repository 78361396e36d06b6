"""What a shop may set about its lists. Each field is a section of endcap.toml."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from endcap.data.placements import PLACEMENTS, POLICIES, Mode, PlacementKind
from endcap.errors import ConfigError, did_you_mean
from endcap.merchandising.conditions.parsing import parse
from endcap.merchandising.pairs import CuratedPairs
from endcap.merchandising.reasons import ReasonSettings
from endcap.merchandising.rules import Rule, contradiction
from endcap.merchandising.sensitive import Sensitive
from endcap.merchandising.settings import NO_DIVERSITY, Diversity, Merchandising
from endcap.merchandising.synonyms import MOST_SYNONYMS, Synonym
from endcap.options import Options


class PlacementSettings(Options):
    """A built-in placement, or a shop's own that is built on one."""

    kind: PlacementKind | None = None  # what it is built on; a built-in one is its own
    model: str | dict[str, Any] | None = None  # trained for it, in place of the engine's choice
    diversity: Diversity | None = None  # in place of the shop's
    mode: Mode = "live"  # the others take effect at the next training
    depth: Annotated[int, Field(ge=10, le=1000)] = 50  # of each stored list or pool


class PageRow(Options):
    """One row of a page."""

    placement: str
    about: Literal["last_purchase", "last_view", "top_category"] | None = (
        None  # drawn from the person's history
    )
    title: str | None = None  # may hold {source} or {category}, as `about` gives them
    filter: str | None = None
    group_by: str | None = None
    n: Annotated[int, Field(ge=1, le=100)] | None = None

    @model_validator(mode="after")
    def _parses(self) -> Self:
        if self.filter:
            parse(self.filter)
        return self


class EngineSettings(Options):
    """The sections of endcap.toml that apply at once, with no training."""

    placements: dict[str, PlacementSettings] = {}  # noqa: RUF012
    rules: tuple[Rule, ...] = ()
    pairs: CuratedPairs = CuratedPairs()
    diversity: Diversity = Diversity()
    merchandising: Merchandising = Merchandising()
    sensitive: Sensitive = Sensitive()
    reasons: ReasonSettings = ReasonSettings()
    pages: dict[str, Annotated[tuple[PageRow, ...], Field(max_length=20)]] = {}  # noqa: RUF012
    synonyms: dict[str, Synonym] = {}  # noqa: RUF012

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if problem := contradiction(self.rules):
            raise ValueError(problem)
        if len(self.synonyms) > MOST_SYNONYMS:
            raise ValueError(f"A shop has {MOST_SYNONYMS:,} synonyms at most. Remove one first")
        named = [(f"Rule {rule.name!r}", name) for rule in self.rules for name in rule.placements]
        named += [(f"The page {page!r}", row.placement) for page, rows in self.pages.items() for row in rows]
        for owner, placement in named:
            try:
                self.kind_of(placement)
            except ConfigError as error:
                raise ValueError(f"{owner}: {error}") from None
        for name, own in self.placements.items():
            kind = own.kind or (name if name in PLACEMENTS else None)
            if kind and own.mode not in (modes := POLICIES[kind].modes):
                raise ValueError(f"The placement {name!r} cannot be {own.mode}. Make it {' or '.join(modes)}")
        return self

    def kind_of(self, placement: str) -> str:
        """Return the built-in placement that one is, or is built on."""
        own = self.placements.get(placement)
        # A shop that defined a placement before endcap had one of that name keeps its own.
        if placement in PLACEMENTS and not (own and own.kind):
            return placement
        if placement not in self.placements:
            known = [*PLACEMENTS, *self.placements]
            hint = did_you_mean(placement, known) or f" The placements are: {', '.join(known)}."
            raise ConfigError(f"There is no placement {placement!r}.{hint}")
        kind = self.placements[placement].kind
        if kind is None:
            raise ConfigError(f"The placement {placement!r} needs a `kind`: one of {', '.join(PLACEMENTS)}.")
        return kind

    def model_kind_of(self, placement: str) -> str:
        """Return the kind of list that a model for this placement is trained for."""
        kind = self.kind_of(placement)
        return POLICIES[kind].scored_by or kind

    def model_key(self, placement: str) -> str:
        """The name, among an engine's models, of the one that answers in the placement's mode."""
        own = self.placements.get(placement)
        return placement if own is None or own.mode == "live" else f"{placement}:{own.mode}"

    def diversity_of(self, placement: str) -> Diversity:
        """Return the placement's own diversity, or else its policy's share of the shop's."""
        kind = self.kind_of(placement)
        for name in (placement, kind):
            if name in self.placements and (own := self.placements[name].diversity):
                return own
        share = POLICIES[kind].diversity
        return (
            self.diversity.model_copy(update={"dial": self.diversity.dial * share}) if share else NO_DIVERSITY
        )

    def rebased(self, before: "EngineSettings", after: "EngineSettings") -> Self:
        """Apply the change from `before` to `after` to these settings, which began as a copy of `before`.

        A section that was replaced here stays. So does a rule that was added here, and one that was removed
        stays out; but a rule that is new in `after` joins the others.
        """
        untouched = [
            name for name in EngineSettings.model_fields if getattr(self, name) == getattr(before, name)
        ]
        sections = {
            name: getattr(after, name) for name in untouched if getattr(after, name) != getattr(self, name)
        }
        added = {rule.name: rule for rule in self.rules if rule not in before.rules}
        removed = [rule for rule in before.rules if rule not in self.rules]
        followed = [rule for rule in after.rules if rule not in removed and rule.name not in added]
        order = {rule.name: at for at, rule in enumerate(self.rules)}
        rules = sorted([*added.values(), *followed], key=lambda rule: order.get(rule.name, len(order)))
        return self.model_copy(update=sections | {"rules": tuple(rules)})

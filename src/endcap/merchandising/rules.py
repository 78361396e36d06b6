"""A merchandiser's rule as plain data, and the contradictions that need no catalogue to see."""

from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import UTC, date, datetime, time, timedelta
from itertools import combinations
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from endcap.ids import id_text
from endcap.merchandising.conditions.parsing import CART, CONTEXT, QUERY, USER, parse
from endcap.options import Options

MAX_RULES = 500
MAX_POSITION = 100

Action = Literal["block", "filter", "boost", "bury", "pin", "collection", "sponsored", "cap", "quota", "new"]
Position = Annotated[int, Field(ge=1, le=MAX_POSITION)]
SIGNALS = {"margin": "margin", "overstock": "stock_days", "promotion": "discount"}  # and what each reads

OWN_SETTINGS = {
    "block": set(),
    "filter": set(),
    "boost": {"by", "strength"},
    "bury": {"by", "strength"},
    "pin": {"position", "reason"},
    "collection": {"position", "slots", "reason"},
    "sponsored": {"positions"},
    "cap": {"by", "max", "strict"},
    "quota": {"min", "share"},
    "new": {"min", "share", "days"},
}
_MAY_CLASH = {
    "pin": {"pin"},
    "boost": {"bury"},
    "cap": {"quota"},
    "block": set(OWN_SETTINGS) - {"block", "bury", "cap"},
}


class Rule(Options):
    """`where` and `items` choose its products; given both, a product must meet both."""

    name: Annotated[str, Field(min_length=1, max_length=100)]
    action: Action
    where: str | None = None
    items: Annotated[tuple[str, ...], Field(max_length=10_000)] = ()
    placements: tuple[str, ...] = ()  # names or kinds; none means all
    audience: str | None = None  # a condition on user., cart., context. and query
    starts: datetime | None = None
    ends: datetime | None = None
    enabled: bool = True
    if_unknown: Literal["skip", "apply"] = "skip"  # when `where` needs a value that the request lacks

    by: str | None = None  # boost, bury: margin, overstock or promotion; cap: an attribute
    strength: Annotated[float, Field(gt=1, le=1000)] | None = None  # relevance is multiplied or divided by it
    position: Position = 1
    slots: Position | None = None
    positions: Annotated[tuple[Position, ...], Field(min_length=1)] = (3,)
    reason: Annotated[str, Field(max_length=200)] | None = None  # shown in place of "Picked by the shop"
    max: Annotated[int, Field(ge=1, le=1000)] | None = None
    strict: bool = False  # a cap that holds even if the list is then short
    min: Position | None = None
    share: Annotated[float, Field(gt=0, le=1)] | None = None
    days: Annotated[float, Field(gt=0)] = 30.0  # how long a product is new

    @model_validator(mode="before")
    @classmethod
    def _as_people_write_it(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        given = {
            key: value for key, value in given.items() if value not in (None, "", "none") or key == "name"
        }
        for key in ("items", "placements", "positions"):
            if isinstance(given.get(key), str | int):
                given[key] = [given[key]]
        if isinstance(given.get("items"), list | tuple):
            given["items"] = list(dict.fromkeys(map(id_text, given["items"])))
        ends = given.get("ends")
        if isinstance(ends, str) and len(ends) == len("2026-12-31") and ends[4] == "-":
            ends = date.fromisoformat(ends)
        if type(ends) is date and ends < date.max:  # a last day is included
            given["ends"] = datetime.combine(ends + timedelta(1), time())
        return given

    @field_validator("starts", "ends")
    @classmethod
    def _in_utc(cls, moment: datetime | None) -> datetime | None:
        return moment.replace(tzinfo=UTC) if moment and not moment.tzinfo else moment

    @model_validator(mode="after")
    def _makes_sense(self) -> Self:
        try:
            problem = self._problem()
        except ValueError as error:
            problem = str(error)
        if problem:
            raise ValueError(f"Rule {self.name!r}: {problem}")
        return self

    def acts_on(self, placement: str, kind: str) -> bool:
        """Whether it covers a placement, by its name or by the kind that it is built on."""
        return not self.placements or placement in self.placements or kind in self.placements

    def _problem(self) -> str | None:
        action, chosen = self.action, bool(self.where or self.items)
        of_others = {name for own in OWN_SETTINGS.values() for name in own} - OWN_SETTINGS[action]
        if strays := of_others.intersection(self.model_dump(exclude_defaults=True)):
            own = ", ".join(sorted(OWN_SETTINGS[action])) or "none"
            return f"`{min(strays)}` means nothing to {action}, whose own settings are: {own}."
        if not chosen and not self.by and action != "new":
            return "Choose its products with `where` or `items`" + (
                ", or give `by`." * ("by" in OWN_SETTINGS[action]) or "."
            )
        if action in ("boost", "bury") and self.by not in (None, *SIGNALS):
            return f"`by` is one of {', '.join(SIGNALS)}. For anything else, use `where`."
        if action == "cap" and self.max is None:
            return "A cap needs `max`."
        if action in ("quota", "new") and (self.min is None) == (self.share is None):
            return "Give either `min` or `share`."
        if action == "collection" and not (self.slots or self.items):
            return "A collection chosen by `where` needs `slots`."
        if self.starts and self.ends and self.ends <= self.starts:
            return "It ends before it starts."
        if self.where:
            parse(self.where)
        if self.audience:
            audience = parse(self.audience)
            for name, at in audience.positions.items():
                if name.scope not in (USER, CONTEXT, CART) and name != QUERY:
                    advice = f"write user.{name.attribute}, cart.{name.attribute}, context. or query"
                    audience.fail(f"An audience is about people: {advice}.", at)
        return None

    @property
    def reads_query(self) -> bool:
        """Whether it is about particular searches."""
        return any(QUERY in parse(text).positions for text in (self.where, self.audience) if text)

    @property
    def is_dated(self) -> bool:
        return bool(self.starts or self.ends)

    @property
    def fixed_positions(self) -> Sequence[int]:
        """The positions that it claims, from 1."""
        if self.action == "sponsored":
            return self.positions
        count = {"pin": 1, "collection": self.slots or len(self.items)}.get(self.action, 0)
        return range(self.position, min(self.position + count, MAX_POSITION + 1))

    def covers(self, other: "Rule") -> bool:
        """Whether it is in force wherever, whenever and for whomever `other` is."""
        return (
            self.enabled
            and (
                not self.placements
                or (bool(other.placements) and set(other.placements) <= set(self.placements))
            )
            and self.audience in (None, other.audience)
            and (not self.starts or bool(other.starts and self.starts <= other.starts))
            and (not self.ends or bool(other.ends and other.ends <= self.ends))
        )

    def meets(self, other: "Rule") -> bool:
        """Whether both are sure to act on some request. Different audiences may be different people."""
        starts = [rule.starts for rule in (self, other) if rule.starts]
        ends = [rule.ends for rule in (self, other) if rule.ends]
        return (
            not (self.placements and other.placements and set(self.placements).isdisjoint(other.placements))
            and self.audience == other.audience
            and not (starts and ends and min(ends) <= max(starts))
        )


def contradiction(rules: Sequence[Rule]) -> str | None:
    if len(rules) > MAX_RULES:
        return f"A shop may have {MAX_RULES} rules, not {len(rules)}. Join some with OR."
    if repeated := [name for name, count in Counter(rule.name for rule in rules).items() if count > 1]:
        return f"Two rules are named {repeated[0]!r}. Rename one."
    for first, second in combinations([rule for rule in rules if rule.enabled], 2):
        if clash := _clash(first, second) or _clash(second, first):
            return f"The rules {first.name!r} and {second.name!r} contradict each other: {clash}. Change one."
    return None


def _clash(one: Rule, other: Rule) -> str | None:
    if other.action not in _MAY_CLASH.get(one.action, ()):
        return None
    actions = one.action, other.action
    same_products = (one.where, set(one.items)) == (other.where, set(other.items))
    are_peers = (
        one.meets(other) and one.is_dated == other.is_dated
    )  # a dated pin takes over from a standing one
    if one.action == other.action == "pin" and are_peers and not (one.where or other.where):
        if one.position == other.position:
            return f"both pin position {one.position}"
        if same_products and len(one.items) == 1:
            return f"they pin {one.items[0]!r} to two positions"
    if actions == ("boost", "bury") and same_products and one.by == other.by and one.meets(other):
        return "one boosts what the other buries"
    if one.action == "block" and one.covers(other):
        listed = not one.where and other.items and set(other.items) <= set(one.items)
        if same_products or listed:
            return "one blocks all that the other would show"
    if actions == ("cap", "quota") and same_products and not one.by and one.meets(other):
        return "the quota is above the cap" if (other.min or 0) > (one.max or 0) else None
    return None

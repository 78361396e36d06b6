"""An experiment as a shop describes it, and as the store keeps it."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PositiveFloat, field_validator, model_validator

from endcap.data.placements import PLACEMENTS
from endcap.engine.settings import EngineSettings
from endcap.errors import ConfigError, did_you_mean
from endcap.experiments.settings import Metric
from endcap.merchandising.rules import Rule
from endcap.merchandising.settings import Diversity
from endcap.models.registry import create, spec_of
from endcap.options import Options

EXPERIMENT = "experiment"  # the kind of document
CONTROL, ALL, AUTO = "control", "all", "auto"
Spec = str | dict[str, Any]
Share = Annotated[float, Field(gt=0, le=1)]

METRICS = {
    metric.name: metric
    for metric in (
        Metric(name="conversion", column="orders", once=True, label="conversion"),
        Metric(name="add_to_cart", column="carts", once=True, label="add-to-cart rate"),
        Metric(name="click", column="clicks", once=True, label="click-through rate"),
        Metric(name="revenue", column="revenue", label="revenue per visitor"),
        Metric(name="orders", column="orders", label="orders per visitor"),
        Metric(name="order_value", column="revenue", per="orders", label="order value"),
        Metric(name="items_per_basket", column="units", per="orders", label="items per basket"),
        Metric(
            name="return_rate", column="returned", per="units", higher_is_better=False, label="return rate"
        ),
    )
}
# The events that a list or a slot earns credit for, where each has to earn its own.
REWARDS = {"click": ("click", "view"), "add_to_cart": ("cart",), "conversion": ("purchase",)}
_METRICS_OF = {
    "ab": tuple(METRICS),
    "interleaving": tuple(REWARDS),
    # A bandit learns from events that name their list, which a purchase seldom does.
    "bandit": ("click", "add_to_cart"),
    "exploration": ("click", "add_to_cart"),
}
_TAKES = {
    "ab": {"variants", "split", "traffic", "guardrails"},
    "interleaving": {"variants", "traffic"},
    "bandit": {"variants", "traffic", "context"},
    "exploration": {"share", "where", "little_seen"},
}
_NAME = re.compile(r"\w([\w .+-]{0,58}[\w.+-])?")


def checked_name(name: str, of: str) -> str:
    if not _NAME.fullmatch(name):
        raise ConfigError(
            f"The name of {of} is 1 to 60 letters, digits, spaces and _ . + -, which {name[:80]!r} is not."
        )
    return name


def metric_named(name: str, kind: str = "ab") -> Metric:
    if name not in (known := _METRICS_OF[kind]):
        hint = did_you_mean(name, known) or f" Choose among {', '.join(known)}."
        raise ConfigError(
            f"There is no metric {name!r}{'' if kind == 'ab' else f' for the kind {kind!r}'}.{hint}"
        )
    return METRICS[name]


class ExperimentVariant(Options):
    """What differs from the placement as it is. With nothing set, it is the placement as it is."""

    model: Spec | None = None
    weight: Annotated[float, Field(ge=0, le=1)] | None = None  # of a weighted hybrid's first model
    diversity: Diversity | None = None
    rules: Annotated[tuple[Rule, ...], Field(max_length=50)] = ()  # beside the shop's
    without_rules: tuple[str, ...] = ()
    off: bool = False  # no recommendations: a hold-out

    @field_validator("model")
    @classmethod
    def _in_one_form(cls, spec: Spec | None) -> Spec | None:
        if spec is None or spec in (AUTO, {"name": AUTO}):
            return spec and AUTO
        return spec_of(create(spec))

    @model_validator(mode="after")
    def _off_is_all(self) -> Self:
        if self.off and self.changes != {"off"}:
            raise ValueError("A variant that is off shows nothing, so it takes no other setting")
        return self

    @property
    def changes(self) -> set[str]:
        return {
            name
            for name, field in ExperimentVariant.model_fields.items()
            if getattr(self, name) != field.default
        }


class Plan(Options):
    """What an experiment compares, where, on whom and by which metric."""

    kind: Literal["ab", "interleaving", "bandit", "exploration"] = "ab"
    placements: Annotated[tuple[str, ...], Field(min_length=1, max_length=50)] = ("home",)
    variants: Annotated[dict[str, ExperimentVariant], Field(max_length=10)] = {}  # noqa: RUF012
    split: dict[str, PositiveFloat] = {}  # noqa: RUF012
    traffic: Share = 1.0  # of the people, who take part
    metric: str = "conversion"
    guardrails: tuple[str, ...] = ("return_rate",)
    context: Annotated[tuple[str, ...], Field(max_length=5)] = ("device",)  # the keys that a bandit reads
    share: Annotated[float, Field(gt=0, le=0.5)] = 0.1  # of the slots, for exploration
    where: str | None = None  # the products to explore; by default, the new and the little-seen
    little_seen: Annotated[int, Field(ge=0)] = 10  # fewer events than this at training

    @model_validator(mode="before")
    @classmethod
    def _with_what_goes_unsaid(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        given = {name: value for name, value in given.items() if value is not None}
        if isinstance(given.get("placements"), str):
            given["placements"] = [given["placements"]]
        if isinstance(variants := given.get("variants"), Mapping) and variants:
            is_pair = given.get("kind") in ("interleaving", "bandit") and len(variants) > 1
            if CONTROL in variants or not is_pair:
                given["variants"] = {CONTROL: {}, **variants}
        return given if given.get("kind", "ab") == "ab" else {"metric": "click", **given}

    @model_validator(mode="after")
    def _makes_sense(self) -> Self:
        kind, variants = self.kind, self.variants
        if foreign := self.model_fields_set - {"kind", "placements", "metric", *_TAKES[kind]}:
            raise ValueError(f"An experiment of the kind {kind!r} takes no {min(foreign)!r}")
        for name in variants:
            checked_name(name, "a variant")
        metric_named(self.metric, kind)
        for name in self.guardrails:
            metric_named(name)
        if kind != "exploration" and len(variants) < 2:
            raise ValueError(
                'An experiment needs a variant beside the control, such as {"b": {"model": "als"}}'
            )
        if kind == "interleaving" and (
            len(variants) > 2 or any(each.changes - {"model", "weight"} for each in variants.values())
        ):
            raise ValueError(
                "Interleaving compares two models in one list. Test anything else with the kind 'ab'"
            )
        if self.metric == "click" and any(each.off for each in variants.values()):
            raise ValueError("A variant that is off has nothing to click. Judge it by conversion or revenue")
        self.shares(self.split)
        return self

    def variant(self, name: str) -> ExperimentVariant:
        if name not in self.variants:
            listed = f" The variants are: {', '.join(self.variants) or 'none'}."
            raise ConfigError(f"There is no variant {name!r}.{did_you_mean(name, self.variants) or listed}")
        return self.variants[name]

    def shares(self, split: Mapping[str, float]) -> dict[str, float]:
        """Equal if none are given. They may be in any unit, such as 90 and 10."""
        if split and split.keys() != self.variants.keys():
            raise ConfigError(
                f"The split needs a share for each of {', '.join(self.variants)}, and for no other."
            )
        return {
            name: split[name] / sum(split.values()) if split else 1 / len(self.variants)
            for name in self.variants
        }

    def placements_in(self, settings: EngineSettings) -> list[str]:
        """Return its placements by name. "all" leaves out search, which answers a question and recommends nothing."""
        every = [name for name in (*PLACEMENTS, *settings.placements) if settings.kind_of(name) != "search"]
        return list(
            dict.fromkeys(each for name in self.placements for each in (every if name == ALL else [name]))
        )

    def to_dict(self) -> dict[str, Any]:
        body = self.model_dump(mode="json", include={"kind", "placements", "metric", *_TAKES[self.kind]})
        variants = {
            name: each.model_dump(mode="json", exclude_unset=True) for name, each in self.variants.items()
        }
        return body | ({"variants": variants} if variants else {})


class Stage(Options):
    """A step of a ramp."""

    at: Annotated[float, Field(gt=0, lt=1e11)]
    split: dict[str, PositiveFloat]
    traffic: Share


class Experiment(Options):
    """A plan, with how far it has come."""

    name: str
    plan: Plan
    state: Literal["waiting", "running", "stopped", "promoted"] = "waiting"
    stages: tuple[Stage, ...] = ()
    withdrawn: dict[str, float] = {}  # noqa: RUF012  # variants that nobody gets any more, and since when
    stopped: float | None = None
    winner: str | None = None
    problem: str | None = None  # why its models could not be trained
    final: dict[str, Any] | None = None  # its results when it stopped, which outlast the log

    @property
    def started(self) -> float:
        return self.stages[0].at

    @property
    def splits(self) -> list[dict[str, float]]:
        """Each stage's shares of the variants that are still compared."""
        return [
            {name: share for name, share in stage.split.items() if name not in self.withdrawn}
            for stage in self.stages
        ]

    @property
    def is_open(self) -> bool:
        return self.state in ("waiting", "running")

    def to_dict(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude={"plan"}) | {"plan": self.plan.to_dict()}

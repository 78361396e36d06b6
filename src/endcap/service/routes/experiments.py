"""Business metrics, and experiments on live traffic."""

from typing import Annotated, Any, Literal

from fastapi import Path, Query
from pydantic import BaseModel, Field, RootModel

from endcap.experiments.off_policy import TargetPolicy
from endcap.experiments.plans import Plan
from endcap.service.access import TheShop, secret_router
from endcap.service.errors import Refusal, documented
from endcap.service.routes.merchandising import Author
from endcap.service.schemas import AS_GIVEN, NO_NUL, Id, RequestBody

earnings, router = secret_router("Business metrics"), secret_router("Experiments")

Name = Annotated[str, Path(max_length=100, pattern=NO_NUL)]
Figures = dict[str, float | int | None]
_ONE, _FALLIBLE = "/experiments/{name}", documented(404, 409)
_AT = "Seconds since 1970, in the past, for a simulator's traffic."


class MetricsResponse(BaseModel):
    """A figure with nothing to divide by is null."""

    since: float
    until: float
    days: int
    window_days: float
    attribution: str
    traffic: str
    simulated: bool = Field(description="Some of the traffic came from the simulator.")
    simulated_share: float
    empty: bool
    notes: list[str]
    shop: Figures
    recommendations: Figures
    by_placement: list[dict[str, Any]]
    by_model: list[dict[str, Any]]
    by_version: list[dict[str, Any]]
    by_rule: list[dict[str, Any]]
    by_mailing: list[dict[str, Any]]
    by_day: list[dict[str, Any]]
    incremental: list[dict[str, Any]] = Field(description="From hold-out groups alone.")


class ExperimentFields(Plan):
    model_config = {"json_schema_extra": {"examples": [{"name": "als", "variants": {"b": {"model": "als"}}}]}}  # noqa: RUF012

    name: str
    at: float | None = Field(None, description=_AT)


class NewExperiment(RootModel[Any]):
    root: Annotated[ExperimentFields, *AS_GIVEN]


class PolicyBody(RootModel[Any]):
    root: Annotated[TargetPolicy, *AS_GIVEN]


class RampRequest(RequestBody):
    split: Annotated[dict[Id, float], Field(max_length=10)] | None = None
    traffic: float | None = None
    at: float | None = Field(None, description=_AT)


class PromotionRequest(RequestBody):
    variant: Id


class WithdrawalRequest(RequestBody):
    variant: Id


class ExperimentResponse(BaseModel):
    name: str
    kind: str
    state: str = Field(description="`waiting` while its models train; `running`, `stopped` or `promoted`.")
    problem: str | None = Field(description="Why it has not started, or is paused.")
    plan: dict[str, Any]
    stages: list[dict[str, Any]]
    started: float | None
    stopped: float | None
    withdrawn: dict[str, float] = Field(description="Variants that nobody gets any more, and since when.")
    winner: str | None
    not_serving: str | None = Field(description="Why shoppers no longer get the variant that was promoted.")
    version: int


class ExperimentsResponse(BaseModel):
    items: list[ExperimentResponse]


class ResultsResponse(ExperimentResponse):
    simulated: bool
    verdict: Literal["better", "worse", "undecided", "invalid"] | None
    sentence: str
    analysis: dict[str, Any] | None
    arms: list[dict[str, Any]] | None = Field(description="Of a bandit.")


class SampleSizeResponse(BaseModel):
    people: int
    per_variant: int
    days: int
    baseline: float
    people_per_day: float
    simulated: bool
    sentence: str


@earnings.get("/metrics", response_model=MetricsResponse)
def business_metrics(
    shop: TheShop,
    days: int = 30,
    until: Annotated[float | None, Query(description="Seconds since 1970; by default, now.")] = None,
    window_days: Annotated[float, Query(description="How long a list can earn credit.")] = 7.0,
    attribution: Literal["click", "view"] = "click",
    traffic: Literal["all", "real", "simulated"] = "all",
) -> Any:
    """What the shop sold, and how much followed a recommendation: by placement, model, rule and day."""
    return shop.metrics(days, until, window_days=window_days, attribution=attribution, traffic=traffic)


@router.get("/sample-size", response_model=SampleSizeResponse)
def sample_size(
    shop: TheShop,
    placement: Id = "home",
    metric: Id = "conversion",
    lift: float = 0.1,
    variants: int = 2,
    traffic: float = 1.0,
    power: float = 0.8,
) -> Any:
    """The people and days that an A/B test needs to find a relative `lift`, from the shop's own traffic."""
    return shop.experiments.size(placement, metric, lift, variants=variants, traffic=traffic, power=power)


@router.get("/experiments", response_model=ExperimentsResponse)
def list_experiments(shop: TheShop) -> Any:
    """In the order in which they were made."""
    return {"items": shop.experiments.list()}


@router.post("/experiments", status_code=201, response_model=ExperimentResponse, responses=documented(409))
def create_experiment(body: NewExperiment, shop: TheShop, author: Author = None) -> Any:
    """Start one. If a variant's model has yet to be trained, it is `waiting` until another process has done so."""
    plan: Any = body.root
    name, at = plan.pop("name", None), plan.pop("at", None)
    if not isinstance(name, str) or not isinstance(at, int | float | None):
        raise Refusal(422, "An experiment needs a `name`, as text; `at`, if given, is seconds since 1970.")
    return shop.experiments.create(name, plan, author, wait=False, at=at)


@router.get(_ONE, response_model=ExperimentResponse, responses=_FALLIBLE)
def get_experiment(name: Name, shop: TheShop) -> Any:
    """Its plan and its state."""
    return shop.experiments.get(name)


@router.delete(_ONE, status_code=204, responses=_FALLIBLE)
def delete_experiment(name: Name, shop: TheShop, author: Author = None) -> None:
    """Remove one that is not running."""
    shop.experiments.delete(name, author)


@router.get(f"{_ONE}/results", response_model=ResultsResponse, responses=_FALLIBLE)
def experiment_results(
    name: Name, shop: TheShop, metric: Id | None = None, fixed_horizon: bool = False
) -> Any:
    """The verdict so far. With too little data there is a sentence, and no verdict."""
    return shop.experiments.results(name, metric, fixed_horizon)


@router.post(f"{_ONE}/ramp", response_model=ExperimentResponse, responses=_FALLIBLE)
def ramp_experiment(name: Name, body: RampRequest, shop: TheShop, author: Author = None) -> Any:
    """Change the shares for people who join from now on. Everyone else keeps their variant."""
    return shop.experiments.ramp(name, body.split, body.traffic, author, body.at)


@router.post(f"{_ONE}/withdraw", response_model=ExperimentResponse, responses=_FALLIBLE)
def withdraw_variant(name: Name, body: WithdrawalRequest, shop: TheShop, author: Author = None) -> Any:
    """Take everybody out of one variant of an A/B test. If it is the last, the test stops."""
    return shop.experiments.withdraw(name, body.variant, author)


@router.post(f"{_ONE}/stop", response_model=ExperimentResponse, responses=_FALLIBLE)
def stop_experiment(name: Name, shop: TheShop, author: Author = None) -> Any:
    """Everybody gets the placement as it is again, and the results stay."""
    return shop.experiments.stop(name, author)


@router.post(f"{_ONE}/promote", response_model=ExperimentResponse, responses=_FALLIBLE)
def promote_variant(name: Name, body: PromotionRequest, shop: TheShop, author: Author = None) -> Any:
    """Stop it, and make a variant's settings the shop's own."""
    return shop.experiments.promote(name, body.variant, author)


@router.post(f"{_ONE}/estimate", responses=_FALLIBLE)
def estimate_policy(name: Name, body: PolicyBody, shop: TheShop) -> dict[str, Any]:
    """What another policy would have earned on a bandit's logged traffic: IPS, self-normalised and doubly robust."""
    policy: Any = body.root
    return shop.experiments.estimate(name, policy)

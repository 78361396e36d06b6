"""Rules and placements, which are listed, saved, deleted and undone alike."""

from typing import Annotated, Any

from fastapi import APIRouter, Path, Query, Response
from pydantic import BaseModel, Field, RootModel, StrictInt

from endcap.engine.settings import PlacementSettings
from endcap.errors import ConflictError
from endcap.merchandising.rules import Rule
from endcap.service.access import TheService, TheShop, secret_router
from endcap.service.errors import Refusal, documented, json_response
from endcap.service.schemas import AS_GIVEN, NO_NUL, Id, RequestBody

rules, placements = secret_router("Rules"), secret_router("Placements")

Name = Annotated[str, Path(min_length=1, max_length=100, pattern=NO_NUL)]
Author = Annotated[str | None, Query(max_length=100, pattern=NO_NUL, description="Kept in the history.")]
EarlierVersion = Annotated[int, Query(ge=1, lt=2**31, description="The version to bring back.")]
Version = Annotated[
    int | None, Query(ge=0, lt=2**31, description="Refuse with 409 unless it is still at this version.")
]


class RuleFields(Rule):
    """`where` and `items` choose its products. The name may be left to the path."""

    model_config = {"json_schema_extra": {"examples": [{"action": "block", "where": "price > 500"}]}}  # noqa: RUF012

    name: str = ""


class NewRule(RootModel[Any]):
    root: Annotated[Rule, *AS_GIVEN]


class RuleBody(RootModel[Any]):
    root: Annotated[RuleFields, *AS_GIVEN]


class PlacementBody(RootModel[Any]):
    root: Annotated[PlacementSettings, *AS_GIVEN]


class SettingResponse(BaseModel):
    name: str
    body: dict[str, Any]
    source: str = Field(description="`store`, or `file` for one in endcap.toml, which the API cannot change.")
    version: int | None
    problem: str | None = Field(description="Why it is not in force, if it no longer fits the catalogue.")


class SettingsResponse(BaseModel):
    items: list[SettingResponse]


class VersionsResponse(BaseModel):
    items: list[dict[str, Any]] = Field(description="Each version, with its author and time.")


class PreviewRequest(RequestBody):
    rule: Id | Annotated[RuleFields, *AS_GIVEN] = Field(
        description="A draft, or the name of one of the shop's."
    )
    placements: Annotated[list[Id], Field(max_length=20)] = Field(
        default=[], description="By default, where it applies."
    )
    n: Annotated[StrictInt, Field(ge=1, le=100)] = 10


class PreviewResponse(BaseModel):
    rule: str
    hidden: str = Field(description="The part of the history that was replayed.")
    k: int
    unmeasured: dict[str, str] = Field(description="By placement that could not be replayed, the reason.")
    effects: list[dict[str, Any]] = Field(
        description="By placement: lists touched, each measure, and the movers."
    )
    notes: list[str]


@rules.post("/rules/preview", response_model=PreviewResponse)
def preview_rule(body: PreviewRequest, service: TheService) -> Response:
    """Replay the backtest with and without a rule. Nothing is saved. The first call refits the models."""
    rule: Any = body.rule
    return json_response(service.previews.of(service.shop.engine, rule, body.placements, body.n).to_dict())


@rules.post("/rules", status_code=201, responses=documented(409))
def create_rule(body: NewRule, shop: TheShop, author: Author = None) -> SettingResponse:
    """Add a rule under a new name. It holds from the next request."""
    given: Any = body.root
    name = Rule.parse(given, "the rule").name
    if any(entry.name == name for entry in shop.rules.list()):
        raise ConflictError(f"There is already a rule {name!r}. Replace it with PUT, or choose another name.")
    return _entry(shop.rules.save(name, given, author=author))


def _entry(entry: Any) -> SettingResponse:
    return SettingResponse.model_validate(entry, from_attributes=True)


def add_setting_routes(router: APIRouter, noun: str, fields: Any) -> None:
    """Add the routes that list, save, delete and undo one kind of stored setting."""
    kind, one, fallible = f"{noun}s", f"/{noun}s/{{name:path}}", documented(404, 409)

    @router.get(f"/{kind}", name=f"list_{kind}")
    def list_all(shop: TheShop) -> SettingsResponse:
        """Those of endcap.toml, and those saved through the API."""
        return SettingsResponse(items=[_entry(each) for each in getattr(shop, kind).list()])

    @router.get(f"{one}/history", name=f"{noun}_history", response_model=VersionsResponse, responses=fallible)
    def history(name: Name, shop: TheShop) -> Response:
        """Every saved version, deletions included."""
        return json_response({"items": [each._asdict() for each in getattr(shop, kind).history(name)]})

    @router.post(f"{one}/undo", name=f"undo_{noun}", status_code=204, responses=fallible)
    def undo(name: Name, shop: TheShop, author: Author = None, version: Version = None) -> None:
        """Go back to the version before the last change."""
        getattr(shop, kind).undo(name, author=author, version=version)

    @router.post(f"{one}/restore", name=f"restore_{noun}", status_code=204, responses=fallible)
    def restore(
        name: Name, to: EarlierVersion, shop: TheShop, author: Author = None, version: Version = None
    ) -> None:
        """Save any version of its history again, as a new version."""
        getattr(shop, kind).restore(name, to, author=author, version=version)

    @router.get(one, name=f"get_{noun}", responses=fallible)
    def get(name: Name, shop: TheShop) -> SettingResponse:
        """One, by its name."""
        return _entry(getattr(shop, kind).get(name))

    @router.put(one, name=f"save_{noun}", responses=fallible)
    def save(
        name: Name, body: fields, shop: TheShop, author: Author = None, version: Version = None
    ) -> SettingResponse:
        """Add or replace it. It holds from the next request, on every worker."""
        given: Any = body.root
        if given.get("name", name) != name:
            raise Refusal(422, f"The body names another {noun} than the path does. Leave `name` out.")
        return _entry(getattr(shop, kind).save(name, given, author=author, version=version))

    @router.delete(one, name=f"delete_{noun}", status_code=204, responses=fallible)
    def delete(name: Name, shop: TheShop, author: Author = None, version: Version = None) -> None:
        """Remove it. Undo brings it back."""
        getattr(shop, kind).delete(name, author=author, version=version)


add_setting_routes(rules, "rule", RuleBody)
add_setting_routes(placements, "placement", PlacementBody)

"""One person's controls, export and erasure, and the token that lets their browser act for them."""

from concurrent.futures import wait as wait_for
from math import ceil
from typing import Annotated, Any

from fastapi import Path, Query, Response
from pydantic import BaseModel, Field, StrictBool, StrictFloat, StrictInt, StrictStr

from endcap.people.attributes import MOST_ATTRIBUTES
from endcap.people.ledger import Ledger
from endcap.people.people import is_guessable
from endcap.people.sources import LOW_DISK
from endcap.service.access import (
    TheBrowser,
    TheService,
    TheShop,
    Trusted,
    browsers_visitor,
    check_customer,
    public_router,
    secret_router,
)
from endcap.service.errors import Refusal, documented, json_response
from endcap.service.keys import TOKEN_SECONDS
from endcap.service.limits import MAX_BATCH, MAX_ID_LENGTH
from endcap.service.schemas import Id, Person, RequestBody, Token
from endcap.shop.offload import offloaded
from endcap.shop.privacy import erasure, personal_data

router, public = secret_router("People"), public_router("People")

Names = Annotated[list[Id], Field(max_length=MAX_BATCH)]
Attributes = dict[str, StrictBool | StrictInt | StrictFloat | StrictStr | None]
_ERASURE_WAIT_SECONDS = 0.4  # enough for a small shop, and the answer still comes within a second
_SOMETHING = r"^[^\x00]*[^\s\x00][^\x00]*$"


class Dismissals(RequestBody):
    items: Names = Field(default=[], description="Products' ids.")
    brands: Names = Field(default=[])
    categories: Names = Field(default=[])


class ControlsRequest(RequestBody):
    opted_out: bool | None = Field(
        default=None, description="True stops the use of their history, in lists and in training."
    )
    dismiss: Dismissals = Field(default=Dismissals(), description="Never to be shown to them.")
    restore: Dismissals = Field(default=Dismissals(), description="No longer dismissed.")


class ControlsResponse(BaseModel):
    opted_out: bool
    items: list[str]
    brands: list[str]
    categories: list[str]


class OwnControlsRequest(ControlsRequest):
    user_id: Person = None
    user_token: Token = None
    visitor_id: Person = Field(default=None, description="A browser's random id, of 16 characters or more.")


class Dismissed(BaseModel):
    items: list[str]
    brands: list[str]
    categories: list[str]


class OwnControlsResponse(BaseModel):
    opted_out: bool
    dismissed: Dismissed


class UserChange(RequestBody):
    attributes: Attributes = Field(
        max_length=MOST_ATTRIBUTES, description="Those that are not named stay as they are. Null blanks one."
    )


class UserAttributes(BaseModel):
    attributes: Attributes = Field(description="All that are stored, without the imported ones.")


class ErasuresResponse(BaseModel):
    pending: bool = Field(description="Whether files may still hold somebody who has been erased.")


class TokenRequest(RequestBody):
    user_id: Annotated[str, Field(max_length=MAX_ID_LENGTH, pattern=_SOMETHING)]
    seconds: Annotated[StrictInt, Field(ge=1, le=366 * 86_400)] = TOKEN_SECONDS


class TokenResponse(BaseModel):
    user_id: str
    user_token: str


@public.post("/controls")
def own_controls(
    body: OwnControlsRequest, service: TheService, trusted: Trusted, browser: TheBrowser
) -> OwnControlsResponse:
    """Let a shopper read or change their own controls. A visitor id alone never reaches a customer's."""
    shop, user, visitor = service.shop, body.user_id, body.visitor_id
    change = body.model_dump(include={"opted_out", "dismiss", "restore"})
    changes = sum(map(len, (*change["dismiss"].values(), *change["restore"].values())))
    is_choice = body.opted_out is not None
    if not trusted:
        check_customer(service, user, body.user_token)
        visitor = browsers_visitor(user, visitor)
        if visitor is not None and is_guessable(visitor):
            raise Refusal(422, "visitor_id: Anybody could guess this one. Use 16 random characters or more.")
        if any(change["dismiss"].values()) and not shop.browser_limits.has_room():
            raise Refusal(503, LOW_DISK)
        if wait := shop.browser_limits.controls_wait(browser, changes, is_choice):
            message = "This address has changed as many controls as one may for now."
            raise Refusal(429, message, {"Retry-After": str(ceil(wait))})
    controls = (
        shop.set_controls(user, visitor, **change, trusted=trusted)
        if changes or is_choice
        else shop.controls(user, visitor)
    )
    dismissed = Dismissed(items=controls.items, brands=controls.brands, categories=controls.categories)
    return OwnControlsResponse(opted_out=controls.opted_out, dismissed=dismissed)


@router.get("/erasures")
def erasures(shop: TheShop) -> ErasuresResponse:
    """Whether every erasure has been finished."""
    return ErasuresResponse(pending=bool(Ledger.of(shop.folder).pending))


@router.post("/tokens")
async def sign_user(body: TokenRequest, service: TheService) -> TokenResponse:
    """A `user_token` for a signed-in customer's browser. A server that has the signing key can make its own."""
    return TokenResponse(user_id=body.user_id, user_token=service.keys.sign(body.user_id, body.seconds))


def _add_routes(who: str) -> None:
    path, unknown = f"/{who}s/{{{who}_id:path}}", documented(404)
    person: Any = Annotated[str, Path(alias=f"{who}_id", max_length=MAX_ID_LENGTH, pattern=_SOMETHING)]

    @router.get(f"{path}/controls", name=f"get_{who}_controls", responses=unknown)
    def controls(name: person, shop: TheShop) -> ControlsResponse:
        """Whether they have opted out, and what they have dismissed."""
        return ControlsResponse(**shop.controls(**{who: name}).to_dict())

    @router.patch(f"{path}/controls", name=f"change_{who}_controls", responses=unknown)
    def change_controls(name: person, body: ControlsRequest, shop: TheShop) -> ControlsResponse:
        """It holds from the next request, and in batches too."""
        return ControlsResponse(**shop.set_controls(**{who: name}, **body.model_dump()).to_dict())

    @router.get(f"{path}/export", name=f"export_{who}", response_model=dict[str, Any], responses=unknown)
    def export(name: person, service: TheService, shop: TheShop) -> Response:
        """All that is held about them, imported or live."""
        wait_for([service.finish_erasures()])
        return json_response(offloaded(personal_data.export, shop, **{who: name}))

    @router.delete(path, name=f"erase_{who}", response_model=dict[str, Any], responses=unknown)
    def erase(
        name: person,
        service: TheService,
        wait: Annotated[bool, Query(description="Answer only once it is finished.")] = False,
    ) -> Response:
        """Erase them. It holds from the next request, and the files are rewritten in the background.

        Answers with `finished` and, if so, with counts.
        """
        erasure.begin_erasure(service.shop, **{who: name})
        finishing = service.finish_erasures()
        wait_for([finishing], None if wait else _ERASURE_WAIT_SECONDS)
        if wait or (finishing.done() and not finishing.exception()):
            return json_response({"finished": True, **(finishing.result() or {})})
        return json_response({"finished": False})


_add_routes("user")
_add_routes("visitor")


# After the others, since its path would match theirs.
@router.patch("/users/{user_id:path}", responses=documented(404))
def update_user(
    user_id: Annotated[str, Path(max_length=MAX_ID_LENGTH, pattern=_SOMETHING)],
    body: UserChange,
    shop: TheShop,
) -> UserAttributes:
    """Store attributes of a customer. Rules and lists read them from the next request."""
    return UserAttributes(attributes=shop.update_user(user_id, body.attributes))

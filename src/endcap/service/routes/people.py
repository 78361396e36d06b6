"""One person's controls, export and erasure, and the token that lets their browser act for them."""

from typing import Annotated, Any

from fastapi import Path, Response
from pydantic import BaseModel, Field, StrictInt

from endcap.service.access import TheService, TheShop, secret_router
from endcap.service.errors import documented, json_response
from endcap.service.keys import TOKEN_SECONDS
from endcap.service.limits import MAX_BATCH, MAX_ID_LENGTH
from endcap.service.schemas import Id, RequestBody
from endcap.shop.offload import offloaded
from endcap.shop.privacy import erasure, personal_data

router = secret_router("People")

Names = Annotated[list[Id], Field(max_length=MAX_BATCH)]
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


class TokenRequest(RequestBody):
    user_id: Annotated[str, Field(max_length=MAX_ID_LENGTH, pattern=_SOMETHING)]
    seconds: Annotated[StrictInt, Field(ge=1, le=366 * 86_400)] = TOKEN_SECONDS


class TokenResponse(BaseModel):
    user_id: str
    user_token: str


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
    def export(name: person, shop: TheShop) -> Response:
        """All that is held about them, imported or live."""
        return json_response(offloaded(personal_data.export, shop, **{who: name}))

    @router.delete(path, name=f"erase_{who}", response_model=dict[str, Any], responses=unknown)
    def erase(name: person, shop: TheShop) -> Response:
        """Remove them from the store, Redis, the imported history and every kept model. Answers with counts."""
        return json_response(offloaded(erasure.erase, shop, **{who: name}))


_add_routes("user")
_add_routes("visitor")

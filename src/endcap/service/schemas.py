"""What the bodies of several routes share."""

from typing import Annotated, Any

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    SkipValidation,
)

from endcap.service.limits import MAX_ID_LENGTH, MAX_IDS

NO_NUL = r"^[^\x00]*$"  # which PostgreSQL cannot hold

Id = Annotated[str, Field(max_length=MAX_ID_LENGTH, pattern=NO_NUL)]
Ids = Annotated[list[Id], Field(max_length=MAX_IDS)]
Text = Annotated[str, Field(max_length=5000, pattern=NO_NUL)]
# A template renders a signed-out shopper's id as nothing, and all such shoppers are not one person.
Person = Annotated[Id | None, BeforeValidator(lambda given: None if str(given).strip() == "" else given)]
Token = Annotated[
    Id | None, Field(description="The shop's signature of `user_id`, which the public key needs beside it.")
]


class RequestBody(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False)


def _an_object(given: Any) -> dict[str, Any]:
    if not isinstance(given, dict):
        raise ValueError("Input should be an object")
    return given


# Described by a model, and passed on as it came: the shop checks it, with messages of its own.
AS_GIVEN = SkipValidation(), BeforeValidator(_an_object)

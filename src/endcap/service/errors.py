"""The one shape of every error."""

import errno
from collections.abc import Mapping
from typing import Any

import orjson
from fastapi import Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field, ValidationError
from starlette.exceptions import HTTPException

from endcap.errors import ConflictError, EndcapError, NotFoundError, StoreError

_MEANINGS = {
    400: ("bad_request", "The request cannot be read."),
    401: ("unauthorized", "The key or signature is missing or wrong."),
    403: ("forbidden", "The public key may not do this."),
    404: ("not_found", "There is no such thing."),
    405: ("method_not_allowed", "The path takes another method."),
    409: ("conflict", "It cannot be done in the present state."),
    413: ("too_large", "The body is past its limit."),
    422: ("invalid", "A field is wrong; the message says which, and why."),
    429: ("rate_limited", "Too many calls from this address; see Retry-After."),
    500: ("internal", "A fault in endcap."),
    503: ("unavailable", "There is no model yet, or the store cannot be written; try again."),
}
_IDS = ("user_id", "visitor_id", "item_id")  # Python's arguments lack the suffix
_AGAIN_SOON = {"Retry-After": "5"}


class ErrorDetail(BaseModel):
    code: str = Field(description=f"One of: {', '.join(code for code, _ in _MEANINGS.values())}.")
    message: str = Field(description="The cause and the fix, in a sentence or two.")


class ErrorResponse(BaseModel):
    error: ErrorDetail


class Refusal(HTTPException):
    """Raise one from any route: `Refusal(404, "There is no rule 'x'.")`."""


def documented(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """Describe these errors for a route's `responses`."""
    return {status: {"model": ErrorResponse, "description": _MEANINGS[status][1]} for status in statuses}


def refusal_for(error: Exception, for_browser: bool = False) -> HTTPException | None:
    """Return the answer that an exception calls for, or None if it is a fault in endcap."""
    if isinstance(error, HTTPException):
        if error.status_code == 405:
            return Refusal(405, f"This path takes {(error.headers or {}).get('Allow')}.", error.headers)
        if error.detail == "Not Found":
            return Refusal(404, "There is no such path. /docs lists the calls.")
        return error
    if isinstance(error, ValidationError | RequestValidationError):
        first = error.errors()[0]
        where = first["loc"][1:] if isinstance(error, RequestValidationError) else first["loc"]
        problem = first["msg"].removeprefix("Value error, ").rstrip(".")
        if first["type"] == "missing" and tuple(where) == ("events",):
            problem = 'Send events in a list, also a single one: {"events": [...]}'
        if first["type"] == "extra_forbidden":
            meant = f"{where[-1]}_id"
            problem = "There is no such field. " + (f"Use {meant!r}" if meant in _IDS else "/docs lists them")
        return Refusal(422, f"{'.'.join(map(str, where))[:200] or 'body'}: {problem}.")
    if isinstance(error, StoreError):
        # Its own message names a path, or a database's host and user.
        message = "Nothing can be saved at the moment. Try again soon." if for_browser else str(error)
        return Refusal(503, message, _AGAIN_SOON)
    if isinstance(error, EndcapError):
        status = 404 if isinstance(error, NotFoundError) else 409 if isinstance(error, ConflictError) else 422
        return Refusal(status, str(error))
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return Refusal(503, "The server's disk is full. Free some space, and try again.", _AGAIN_SOON)
    return None


def not_ready() -> Refusal:
    return Refusal(503, "This shop has no model yet. Train one with `endcap train`.", _AGAIN_SOON)


def response_for(refusal: HTTPException) -> Response:
    code = _MEANINGS.get(refusal.status_code, _MEANINGS[400])[0]
    body = {"error": {"code": code, "message": refusal.detail}}
    return json_response(body, refusal.status_code, refusal.headers)


def json_response(content: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    """Encode plain data. NaN becomes null, where the standard encoder would fail."""
    return Response(
        orjson.dumps(content, option=orjson.OPT_SERIALIZE_NUMPY), status, headers, "application/json"
    )

"""The scripts that draw lists, and a shopper's controls, in a shop's own pages."""

from functools import cache
from pathlib import Path

from fastapi import APIRouter, Request, Response
from rjsmin import jsmin

_HEADERS = {"Cache-Control": "public, max-age=3600", "X-Content-Type-Options": "nosniff"}

router = APIRouter(include_in_schema=False)


@router.get("/widget.js")
@router.get("/widget-controls.js")
async def script(request: Request) -> Response:
    name = Path(request.scope["route"].path).name
    return Response(_minified(name), media_type="text/javascript", headers=_HEADERS)


@cache
def _minified(name: str) -> str:
    return jsmin(Path(__file__).with_name(name).read_text(encoding="utf-8"))

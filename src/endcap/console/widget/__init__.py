"""The script that draws lists in a shop's own pages."""

from pathlib import Path

from fastapi import APIRouter, Response
from fastapi.responses import FileResponse

SCRIPT = Path(__file__).with_name("widget.js")

router = APIRouter()


@router.get("/widget.js", include_in_schema=False)
async def script() -> Response:
    headers = {"Cache-Control": "public, max-age=3600", "X-Content-Type-Options": "nosniff"}
    return FileResponse(SCRIPT, media_type="text/javascript", headers=headers)

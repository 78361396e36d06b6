"""The HTTP API over one shop."""

from typing import Any

import orjson
from fastapi import FastAPI, Request, Response
from pydantic import ValidationError
from starlette.exceptions import HTTPException

from endcap.errors import EndcapError
from endcap.service.keys import Keys
from endcap.service.schemas import RecommendBody
from endcap.shop.shop import Shop

MAX_BODY_BYTES = 2**20


def create_app(shop: Shop) -> FastAPI:
    """Kernels are warmed first, so the service is ready from its first answer."""
    shop.warm()
    keys = Keys(shop.folder)
    app = FastAPI(title="endcap", openapi_url=None)

    @app.exception_handler(HTTPException)
    async def refuse(_: Request, error: HTTPException) -> Response:
        return _json({"error": {"message": error.detail}}, error.status_code, error.headers)

    @app.post("/v1/recommend")
    async def recommend(request: Request) -> Response:
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not keys.is_secret(token.strip()):
            message = "Send the shop's secret key as `Authorization: Bearer KEY`."
            raise HTTPException(401, message, {"WWW-Authenticate": "Bearer"})
        try:
            body = RecommendBody.model_validate_json(await _body(request) or b"{}")
            return _json(shop.respond(**body.asked()))
        except ValidationError as error:
            first = error.errors()[0]
            raise HTTPException(
                422, f"{'.'.join(map(str, first['loc'])) or 'body'}: {first['msg']}."
            ) from None
        except EndcapError as error:
            raise HTTPException(422, str(error)) from None

    @app.get("/healthz")
    async def healthz() -> Response:
        return _json({"status": "ok"})

    @app.get("/readyz")
    async def readyz() -> Response:
        return _json({"status": "ready", "model_version": shop.version})

    return app


async def _body(request: Request) -> bytes:
    body = b""
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_BODY_BYTES:
            raise HTTPException(413, f"A body may hold at most {MAX_BODY_BYTES:,} bytes.")
    return body


def _json(content: Any, status: int = 200, headers: Any = None) -> Response:
    return Response(orjson.dumps(content), status, headers, "application/json")

"""The server's own routes, its API key, and its errors in each API's form."""

import asyncio
import secrets
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Any

from fastapi import APIRouter, Depends, FastAPI, Request
from fastapi.responses import JSONResponse, PlainTextResponse, Response
from starlette.exceptions import HTTPException

from ..core.errors import InputError
from . import embeddings, ollama_api, openai_api
from .answers import caption_row
from .batching import Batcher
from .intake import Intake
from .origins import OriginGuard
from .switches import Switches

_router = APIRouter()


class _Query(Switches):
    details: bool = False
    keywords: int = 0


@_router.post("/caption")
async def caption(request: Request) -> Response:
    query = _Query.from_query(request)
    if request.headers.get("content-type", "").startswith("multipart/"):
        raise HTTPException(415, "Send the image's bytes as the whole body, as curl --data-binary @photo.jpg does.")
    async with request.app.state.intake.body(request) as image:
        row = await caption_row(request.app.state.batcher, image, query, query.keywords)
    plain = {key: row[key] for key in ("caption", "keywords", "text") if key in row}
    return JSONResponse(row if query.details else plain)


async def _greet() -> Response:
    return PlainTextResponse("hf-caption is running")


async def _health(request: Request) -> Response:
    return JSONResponse({"status": "ok", "requests": request.app.state.intake.requests})


async def _check_key(request: Request) -> None:
    key = request.app.state.api_key
    scheme, _, sent = request.headers.get("authorization", "").partition(" ")
    if key and not (scheme.lower() == "bearer" and secrets.compare_digest(sent.encode("latin-1"), key.encode())):
        raise HTTPException(401, "Send the API key as `Authorization: Bearer KEY`.", {"WWW-Authenticate": "Bearer"})


async def _refuse(request: Request, error: Exception) -> Response:
    status, message, headers = 400, str(error).replace(" given as bytes", ""), None
    if isinstance(error, HTTPException):
        status, message, headers = error.status_code, error.detail, error.headers
    body: Any = message
    if request.url.path.startswith("/v1/"):
        kind = "rate_limit_error" if status == 429 else "invalid_request_error"
        body = {"message": message, "type": kind, "param": None, "code": None}
    return JSONResponse({"error": body}, status, headers)


def make_app(
    batcher: Batcher, model_name: str, api_key: str | None, origins: Sequence[str] = (), any_host: bool = False
) -> FastAPI:
    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        worker = asyncio.create_task(batcher.work())
        yield
        worker.cancel()

    app = FastAPI(lifespan=lifespan, openapi_url=None)
    app.state.batcher, app.state.intake, app.state.api_key = batcher, Intake(), api_key
    app.state.model_name, app.state.identity, app.state.started = model_name, batcher.captioner.identity, time.time()
    app.add_middleware(OriginGuard, allowed=origins, any_host=any_host)
    app.add_api_route("/", _greet, methods=["GET", "HEAD"])
    app.add_api_route("/health", _health, methods=["GET", "HEAD"])
    for router in (_router, openai_api.router, embeddings.router, ollama_api.router):
        app.include_router(router, dependencies=[Depends(_check_key)])
    for kind in (HTTPException, InputError):
        app.add_exception_handler(kind, _refuse)
    return app

"""Ollama's routes to find and call a model. A stream, which is its default, sends the whole answer as one piece."""

import json
import time
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any, Literal

from fastapi import APIRouter, Request
from fastapi.responses import JSONResponse, Response
from pydantic import BaseModel

from .answers import answer
from .switches import Switches

_API_VERSION = "0.6.4"  # not ours: clients compare it with Ollama's releases, to know what they may ask
_DETAILS = {"family": "hf-caption", "families": ["hf-caption"]}
_CAPABILITIES = ["completion", "vision"]

router = APIRouter(prefix="/api")


class _Options(Switches):
    options: Switches | None = None
    format: dict[str, Any] | Literal["", "json"] | None = None
    stream: bool | None = None


class _Message(BaseModel):
    content: str | None = None
    images: list[str] | None = None


class _Generate(_Options, _Message):
    prompt: str | None = None


class _Chat(_Options):
    messages: list[_Message] | None = None


def _timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat().replace("+00:00", "Z")


@router.get("/version")
async def version() -> Response:
    return JSONResponse({"version": _API_VERSION})


@router.get("/tags")
@router.get("/ps")
async def models(request: Request) -> Response:
    """The one model is always loaded."""
    state = request.app.state
    name = f"{state.model_name}:latest"
    model = {"name": name, "model": name, "modified_at": _timestamp(state.started), "digest": state.identity}
    return JSONResponse({"models": [model | {"details": _DETAILS, "capabilities": _CAPABILITIES}]})


@router.post("/show")
async def show(request: Request) -> Response:
    model = {"modified_at": _timestamp(request.app.state.started), "model_info": {"general.architecture": "hf-caption"}}
    return JSONResponse(model | {"details": _DETAILS, "capabilities": _CAPABILITIES})


@router.post("/generate")
async def generate(request: Request) -> Response:
    async with request.app.state.intake.json(request, _Generate) as body:
        is_empty = not (body.images or body.prompt)
        return await _reply(request, body, None if is_empty else body.images or [], lambda text: {"response": text})


@router.post("/chat")
async def chat(request: Request) -> Response:
    async with request.app.state.intake.json(request, _Chat) as body:
        sent = [each.images for each in body.messages or () if each.images]
        images = sent[-1] if sent else [] if body.messages else None
        return await _reply(request, body, images, lambda text: {"message": {"role": "assistant", "content": text}})


async def _reply(
    request: Request, body: _Options, images: list[str] | None, wrap: Callable[[str], dict[str, Any]]
) -> Response:
    """`images` is None for an empty request, by which Ollama's clients have a model loaded."""
    state, start = request.app.state, time.perf_counter_ns()
    head = {"model": state.model_name, "created_at": _timestamp(time.time())}
    if images is None:
        return JSONResponse(head | wrap("") | {"done": True, "done_reason": "load"})
    schema = body.format if isinstance(body.format, dict) else {} if body.format else None
    text = await answer(request, images, schema, body.joined(body.options))
    end = {"done": True, "done_reason": "stop", "total_duration": time.perf_counter_ns() - start}
    end |= {"prompt_eval_count": 0, "eval_count": len(text.split())}
    if body.stream is False:
        return JSONResponse(head | wrap(text) | end)
    lines = [head | wrap(text) | {"done": False}, head | wrap("") | end]
    return Response("".join(json.dumps(line) + "\n" for line in lines), media_type="application/x-ndjson")

"""OpenAI's chat, responses and models routes. A stream sends the whole answer as one piece."""

import json
import time
import uuid
from collections.abc import Iterator
from typing import Any, Literal

from fastapi import APIRouter, Request
from fastapi.responses import JSONResponse, Response
from pydantic import BaseModel, Field

from .answers import answer

router = APIRouter(prefix="/v1")


class _ImageUrl(BaseModel):
    url: str


class _Part(BaseModel):
    image_url: _ImageUrl | str | None = None


class _Message(BaseModel):
    content: list[_Part] | str | None = None


class _Schema(BaseModel):
    rules: dict[str, Any] = Field({}, alias="schema")


class _Format(_Schema):
    """The chat route nests its schema one level deeper than the responses route."""

    type: Literal["text", "json_object", "json_schema"] = "text"
    json_schema: _Schema | None = None

    def wanted(self) -> dict[str, Any] | None:
        return None if self.type == "text" else (self.json_schema or self).rules


class _StreamOptions(BaseModel):
    include_usage: bool | None = None


class _Chat(BaseModel):
    messages: list[_Message]
    response_format: _Format | None = None
    stream: bool | None = None
    stream_options: _StreamOptions | None = None


class _Text(BaseModel):
    format: _Format | None = None


class _Responses(BaseModel):
    input: list[_Message] | str
    text: _Text | None = None
    stream: bool | None = None


def _latest_images(messages: list[_Message] | str) -> list[str]:
    for message in [] if isinstance(messages, str) else reversed(messages):
        parts = message.content if isinstance(message.content, list) else []
        if urls := [part.image_url for part in parts if part.image_url]:
            return [url if isinstance(url, str) else url.url for url in urls]
    return []


def _event_stream(events: list[str]) -> Response:
    return Response("".join(f"{event}\n\n" for event in events), media_type="text/event-stream")


@router.get("/models")
async def models(request: Request) -> Response:
    state = request.app.state
    model = {"id": state.model_name, "object": "model", "created": int(state.started), "owned_by": "hf-caption"}
    return JSONResponse({"object": "list", "data": [model]})


@router.post("/chat/completions")
async def chat(request: Request) -> Response:
    state = request.app.state
    async with state.intake.json(request, _Chat) as body:
        schema = body.response_format.wanted() if body.response_format else None
        text = await answer(state.batcher, _latest_images(body.messages), schema)
    head = {"id": f"chatcmpl-{uuid.uuid4().hex}", "created": int(time.time()), "model": state.model_name}
    message = {"role": "assistant", "content": text}
    words = len(text.split())
    usage = {"prompt_tokens": 0, "completion_tokens": words, "total_tokens": words}
    if not body.stream:
        choice = {"index": 0, "message": message, "finish_reason": "stop"}
        return JSONResponse(head | {"object": "chat.completion", "choices": [choice], "usage": usage})
    chunks: list[dict[str, Any]] = [
        {"choices": [{"index": 0, "delta": message, "finish_reason": None}]},
        {"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]},
    ]
    if body.stream_options and body.stream_options.include_usage:
        chunks.append({"choices": [], "usage": usage})
    head |= {"object": "chat.completion.chunk"}
    return _event_stream([*(f"data: {json.dumps(head | chunk)}" for chunk in chunks), "data: [DONE]"])


@router.post("/responses")
async def responses(request: Request) -> Response:
    state = request.app.state
    async with state.intake.json(request, _Responses) as body:
        schema = body.text.format.wanted() if body.text and body.text.format else None
        text = await answer(state.batcher, _latest_images(body.input), schema)
    response = _response(text, state.model_name)
    if not body.stream:
        return JSONResponse(response)
    events = []
    for number, (kind, fields) in enumerate(_response_events(response)):
        data = {"type": f"response.{kind}", "sequence_number": number} | fields
        events.append(f"event: response.{kind}\ndata: {json.dumps(data)}")
    return _event_stream(events)


def _response(text: str, model_name: str) -> dict[str, Any]:
    words = len(text.split())
    part = {"type": "output_text", "text": text, "annotations": []}
    message = {"id": f"msg_{uuid.uuid4().hex}", "type": "message", "role": "assistant", "status": "completed"}
    return {
        "id": f"resp_{uuid.uuid4().hex}",
        "object": "response",
        "created_at": int(time.time()),
        "model": model_name,
        "status": "completed",
        "output": [message | {"content": [part]}],
        "parallel_tool_calls": False,
        "tool_choice": "none",
        "tools": [],
        "usage": {
            "input_tokens": 0,
            "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
            "output_tokens": words,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": words,
        },
    }


def _response_events(response: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    (message,) = response["output"]
    (part,) = message["content"]
    begun: dict[str, Any] = response | {"status": "in_progress", "output": [], "usage": None}
    place = {"item_id": message["id"], "output_index": 0, "content_index": 0}
    yield "created", {"response": begun}
    yield "in_progress", {"response": begun}
    yield "output_item.added", {"output_index": 0, "item": message | {"status": "in_progress", "content": []}}
    yield "content_part.added", place | {"part": part | {"text": ""}}
    yield "output_text.delta", place | {"delta": part["text"], "logprobs": []}
    yield "output_text.done", place | {"text": part["text"], "logprobs": []}
    yield "content_part.done", place | {"part": part}
    yield "output_item.done", {"output_index": 0, "item": message}
    yield "completed", {"response": response}

"""OpenAI's chat, responses and models routes. A stream sends the whole answer as one piece."""

import json
import time
import uuid
from collections.abc import Iterator
from typing import Any, Literal

from fastapi import APIRouter, HTTPException, Request
from fastapi.responses import JSONResponse, Response
from pydantic import BaseModel, Field

from .answers import answer
from .switches import Switches

router = APIRouter(prefix="/v1")


class _ImageUrl(BaseModel):
    url: str


class Part(BaseModel):
    """A piece of a message."""

    text: str | None = None
    refusal: str | None = None
    image_url: _ImageUrl | str | None = None

    @property
    def is_attachment(self) -> bool:
        return bool(self.image_url) or (self.text is None and self.refusal is None)

    def image(self) -> str:
        if not self.image_url:
            raise HTTPException(400, "Send each image as an image_url in base64: the server has no file_id or file.")
        return self.image_url if isinstance(self.image_url, str) else self.image_url.url


class _Message(BaseModel):
    content: list[Part] | str | None = None


class _Schema(BaseModel):
    rules: dict[str, Any] = Field({}, alias="schema")


class _Format(_Schema):
    """The chat route nests its schema one level deeper than the responses route."""

    type: Literal["text", "json_object", "json_schema"] = "text"
    json_schema: _Schema | None = None

    def wanted(self) -> dict[str, Any] | None:
        return None if self.type == "text" else (self.json_schema or self).rules


class _Function(BaseModel):
    name: str = ""
    parameters: dict[str, Any] | None = None


class _Tool(_Function):
    """The chat route nests this one level deeper too."""

    function: _Function | None = None


class _Request(Switches):
    stream: bool | None = None
    tools: list[_Tool] | None = None
    tool_choice: _Tool | Literal["none", "auto", "required"] | None = None

    def forced_function(self) -> _Function | None:
        """The function that the answer must call. One that is only offered is never called."""
        if self.tool_choice in (None, "none", "auto"):
            return None
        functions = [tool.function or tool for tool in self.tools or ()]
        if isinstance(self.tool_choice, _Tool):
            functions = [
                each for each in functions if each.name == (self.tool_choice.function or self.tool_choice).name
            ]
        if len(functions) != 1 or not functions[0].name:
            raise HTTPException(
                400, "This model cannot choose a tool: name one of the tools' functions in tool_choice."
            )
        return functions[0]


class _StreamOptions(BaseModel):
    include_usage: bool | None = None


class _Chat(_Request):
    messages: list[_Message]
    response_format: _Format | None = None
    stream_options: _StreamOptions | None = None


class _Text(BaseModel):
    format: _Format | None = None


class _Responses(_Request):
    input: list[_Message] | str
    text: _Text | None = None


def _latest_images(messages: list[_Message] | str) -> list[str]:
    for message in [] if isinstance(messages, str) else reversed(messages):
        parts = message.content if isinstance(message.content, list) else []
        if attachments := [part for part in parts if part.is_attachment]:
            return [part.image() for part in attachments]
    return []


def _wanted_schema(function: _Function | None, form: _Format | None) -> dict[str, Any] | None:
    if function:
        return function.parameters or {}
    return form.wanted() if form else None


def _new_id(prefix: str) -> str:
    return f"{prefix}{uuid.uuid4().hex}"


def _event_stream(events: list[str]) -> Response:
    return Response("".join(f"{event}\n\n" for event in events), media_type="text/event-stream")


def _model(request: Request) -> dict[str, Any]:
    state = request.app.state
    return {"id": state.model_name, "object": "model", "created": int(state.started), "owned_by": "hf-caption"}


@router.get("/models")
async def models(request: Request) -> Response:
    return JSONResponse({"object": "list", "data": [_model(request)]})


@router.get("/models/{name:path}")
async def model(request: Request) -> Response:
    return JSONResponse(_model(request))


@router.post("/chat/completions")
async def chat(request: Request) -> Response:
    state = request.app.state
    async with state.intake.json(request, _Chat) as body:
        function = body.forced_function()
        schema = _wanted_schema(function, body.response_format)
        text = await answer(request, _latest_images(body.messages), schema, body)
    head = {"id": _new_id("chatcmpl-"), "created": int(time.time()), "model": state.model_name}
    message: dict[str, Any] = {"role": "assistant", "content": text}
    if function:
        call = {"id": _new_id("call_"), "type": "function", "function": {"name": function.name, "arguments": text}}
        message |= {"content": None, "tool_calls": [call | {"index": 0}]}
    reason = "tool_calls" if function else "stop"
    words = len(text.split())
    usage = {"prompt_tokens": 0, "completion_tokens": words, "total_tokens": words}
    if not body.stream:
        choice = {"index": 0, "message": message, "finish_reason": reason}
        return JSONResponse(head | {"object": "chat.completion", "choices": [choice], "usage": usage})
    chunks: list[dict[str, Any]] = [
        {"choices": [{"index": 0, "delta": message, "finish_reason": None}]},
        {"choices": [{"index": 0, "delta": {}, "finish_reason": reason}]},
    ]
    if body.stream_options and body.stream_options.include_usage:
        chunks.append({"choices": [], "usage": usage})
    head |= {"object": "chat.completion.chunk"}
    return _event_stream([*(f"data: {json.dumps(head | chunk)}" for chunk in chunks), "data: [DONE]"])


@router.post("/responses")
async def responses(request: Request) -> Response:
    state = request.app.state
    async with state.intake.json(request, _Responses) as body:
        function = body.forced_function()
        schema = _wanted_schema(function, body.text and body.text.format)
        text = await answer(request, _latest_images(body.input), schema, body)
    response = _response(_output(text, function), len(text.split()), state.model_name)
    if not body.stream:
        return JSONResponse(response)
    events = []
    for number, (kind, fields) in enumerate(_response_events(response)):
        data = {"type": f"response.{kind}", "sequence_number": number} | fields
        events.append(f"event: response.{kind}\ndata: {json.dumps(data)}")
    return _event_stream(events)


def _output(text: str, function: _Function | None) -> dict[str, Any]:
    if function:
        call = {"call_id": _new_id("call_"), "name": function.name, "arguments": text}
        return {"id": _new_id("fc_"), "type": "function_call", "status": "completed"} | call
    part = {"type": "output_text", "text": text, "annotations": []}
    return {"id": _new_id("msg_"), "type": "message", "role": "assistant", "status": "completed", "content": [part]}


def _response(output: dict[str, Any], words: int, model_name: str) -> dict[str, Any]:
    return {
        "id": _new_id("resp_"),
        "object": "response",
        "created_at": int(time.time()),
        "model": model_name,
        "status": "completed",
        "output": [output],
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
    (item,) = response["output"]
    begun: dict[str, Any] = response | {"status": "in_progress", "output": [], "usage": None}
    place = {"item_id": item["id"], "output_index": 0}
    yield "created", {"response": begun}
    yield "in_progress", {"response": begun}
    if item["type"] == "function_call":
        yield "output_item.added", {"output_index": 0, "item": item | {"status": "in_progress", "arguments": ""}}
        yield "function_call_arguments.delta", place | {"delta": item["arguments"]}
        yield "function_call_arguments.done", place | {"name": item["name"], "arguments": item["arguments"]}
    else:
        (part,) = item["content"]
        place["content_index"] = 0
        yield "output_item.added", {"output_index": 0, "item": item | {"status": "in_progress", "content": []}}
        yield "content_part.added", place | {"part": part | {"text": ""}}
        yield "output_text.delta", place | {"delta": part["text"], "logprobs": []}
        yield "output_text.done", place | {"text": part["text"], "logprobs": []}
        yield "content_part.done", place | {"part": part}
    yield "output_item.done", {"output_index": 0, "item": item}
    yield "completed", {"response": response}

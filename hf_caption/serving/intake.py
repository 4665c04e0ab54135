"""What the server takes in, and its limits. Images come as bytes alone: no URL or path in a request is opened."""

import asyncio
import base64
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TypeVar

from fastapi import HTTPException, Request
from pydantic import BaseModel, ValidationError
from starlette.requests import ClientDisconnect

from .switches import bad_request

MEGABYTE = 2**20
MAX_BODY_BYTES = 64 * MEGABYTE
MAX_HELD_BYTES = 256 * MEGABYTE
MAX_REQUESTS = 256
MAX_IMAGES = 16
MAX_JSON_VALUES = 200_000
UPLOAD_SECONDS = 60

Body = TypeVar("Body", bound=BaseModel)


class Intake:
    """Counts the requests in flight and their bytes, from the first byte read to the answer."""

    def __init__(self) -> None:
        self.requests = 0
        self.held_bytes = 0

    @asynccontextmanager
    async def body(self, request: Request) -> AsyncIterator[bytes]:
        _check_size(int(request.headers.get("content-length", 0)))
        if self.requests >= MAX_REQUESTS:
            raise _busy(f"{MAX_REQUESTS} requests")
        chunks, size = [], 0
        self.requests += 1
        try:
            try:
                async with asyncio.timeout(UPLOAD_SECONDS):
                    async for chunk in request.stream():
                        chunks.append(chunk)
                        size += len(chunk)
                        self.held_bytes += len(chunk)
                        _check_size(size)
                        if self.held_bytes > MAX_HELD_BYTES:
                            raise _busy(f"{MAX_HELD_BYTES // MEGABYTE} MB of requests")
            except (TimeoutError, ClientDisconnect):
                raise HTTPException(408, f"A request must arrive whole within {UPLOAD_SECONDS} seconds.") from None
            content = b"".join(chunks)
            chunks.clear()
            async with _until_it_leaves(request):
                yield content
        finally:
            self.requests -= 1
            self.held_bytes -= size

    @asynccontextmanager
    async def json(self, request: Request, form: type[Body]) -> AsyncIterator[Body]:
        """The body as JSON, whatever its content type says: Ollama's examples send none."""
        async with self.body(request) as content:
            if sum(map(content.count, (b",", b"[", b"{"))) > MAX_JSON_VALUES:
                raise HTTPException(413, f"A request may hold at most {MAX_JSON_VALUES:,} JSON values.")
            try:
                parsed = form.model_validate_json(content)
            except ValidationError as error:
                raise bad_request(error) from None
            yield parsed


@asynccontextmanager
async def _until_it_leaves(request: Request) -> AsyncIterator[None]:
    """Cancel the work on a request when its client hangs up."""

    async def watch() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass
        deadline.reschedule(0)

    watcher = asyncio.create_task(watch())
    try:
        async with asyncio.timeout(None) as deadline:
            yield
    except TimeoutError:
        raise HTTPException(408, "The client left before its answer.") from None
    finally:
        watcher.cancel()


def _check_size(size: int) -> None:
    if size > MAX_BODY_BYTES:
        raise HTTPException(413, f"A request may have at most {MAX_BODY_BYTES // MEGABYTE} MB: send a smaller image.")


def _busy(limit: str) -> HTTPException:
    return HTTPException(429, f"The server holds at most {limit} at a time: try again.", {"Retry-After": "1"})


def decode_images(texts: list[str]) -> list[bytes]:
    """Each text is base64, bare or as a `data:` URL."""
    if len(texts) > MAX_IMAGES:
        raise HTTPException(413, f"A message may hold at most {MAX_IMAGES} images.")
    images = []
    for text in texts:
        encoded = text.partition(",")[2] if text.startswith("data:") else text
        try:
            images.append(base64.b64decode(encoded.replace("\n", "").replace("\r", ""), validate=True))
        except ValueError:
            raise HTTPException(400, "Send each image's bytes in base64: the server opens no URL or path.") from None
    return images

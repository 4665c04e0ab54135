"""The page's files, its rows, its photos and the changes that it may make."""

import io
import json
import threading
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Annotated, Any

from fastapi import FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field

from ...core.errors import InputError
from ...core.pictures.images import ImageError, open_image
from ...inference.batching import Row
from ...inference.inputs.listing import is_url
from ...inference.inputs.shards import read_member
from ...library.corrections import Replacement, with_caption, without_keyword, without_phrase
from ...library.reviewing import ConflictError, Review
from ..origins import OriginGuard

MAX_CAPTION = 5_000  # characters
MAX_REQUEST_BYTES = 100_000

_PAGE = Path(__file__).parent / "page"
_FILES = {"": ("index.html", "text/html"), "page.js": ("page.js", "text/javascript")}
_FILES["page.css"] = ("page.css", "text/css")
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'; base-uri 'none'; form-action 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_DECODERS = threading.Semaphore(3)  # a large photo takes much memory

_Text = Annotated[str, Field(max_length=MAX_CAPTION)]


class _Change(BaseModel, extra="forbid"):
    """With nothing but its version, the caption is accepted."""

    version: str
    caption: _Text | None = None
    drop_phrase: int | None = None
    drop_keyword: _Text | None = None


class _Replace(BaseModel, extra="forbid"):
    old: _Text
    new: _Text


def _json(content: Any, status: int = 200) -> Response:
    """In ASCII, since a file's name may not be Unicode."""
    return Response(json.dumps(content), status, media_type="application/json")


def _thumbnail(name: str, size: int) -> bytes:
    with _DECODERS:
        image = open_image(read_member(name), for_size=size // 2)
        image.thumbnail((size, size))
    image.save(content := io.BytesIO(), "JPEG", quality=85)
    return content.getvalue()


def make_app(review: Review) -> FastAPI:
    app = FastAPI(openapi_url=None)

    @app.get("/rows")
    def rows(query: str = "", show: str = "all", after: str | None = None) -> Response:
        return _json(review.cards(query, show, after))

    @app.post("/rows/{key}")
    def change(key: str, change: _Change) -> Response:
        def correct(row: Row) -> Row:
            if change.drop_phrase is not None:
                return without_phrase(row, change.drop_phrase, review.file.record.settings())
            if change.drop_keyword is not None:
                return without_keyword(row, change.drop_keyword)
            if change.caption is not None:
                return with_caption(row, " ".join(change.caption.split()))
            return with_caption(row, row.get("caption") or "")

        return _json(review.change(key, change.version, correct))

    @app.post("/replace")
    def replace(words: _Replace) -> Response:
        return _json(review.change_all(Replacement(words.old, words.new)))

    @app.post("/undo/{token}")
    def undo(token: str) -> Response:
        return _json(review.undo(token))

    @app.get("/photos/{key}")
    def photo(key: str, size: Annotated[int, Query(ge=16, le=2048)] = 480) -> Response:
        name = review.image(key)
        if name is None or is_url(name):
            return _json({"error": "Only the output's photos on this machine are shown."}, 404)
        return Response(_thumbnail(name, size), media_type="image/jpeg")

    @app.get("/{name:path}")
    def page(name: str) -> Response:
        if name not in _FILES:
            return _json({"error": "There is no such page."}, 404)
        file, media_type = _FILES[name]
        return Response((_PAGE / file).read_bytes(), media_type=media_type)

    @app.middleware("http")
    async def guard(request: Request, answer: Callable[[Request], Awaitable[Response]]) -> Response:
        if "transfer-encoding" in request.headers or int(request.headers.get("content-length", 0)) > MAX_REQUEST_BYTES:
            return _json({"error": f"A request must state its length, of at most {MAX_REQUEST_BYTES:,} bytes."}, 413)
        response = await answer(request)
        response.headers.update(_HEADERS)
        return response

    app.add_middleware(OriginGuard)
    for kind in (InputError, OSError, RequestValidationError):
        app.add_exception_handler(kind, _refusal)
    return app


def _refusal(_: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        fault = error.errors()[0]
        return _json({"error": f"{fault['loc'][-1]}: {fault['msg']}."}, 400)
    if isinstance(error, ConflictError):
        return _json({"error": str(error), "cards": [error.card]}, 409)
    status = 404 if isinstance(error, ImageError) else 400 if isinstance(error, InputError) else 500
    return _json({"error": str(error)}, status)

"""OpenAI's embeddings route, for texts and images in one space."""

import base64
import re
from operator import methodcaller
from typing import Annotated, Any, Literal

import numpy as np
from fastapi import APIRouter, HTTPException, Request
from fastapi.responses import JSONResponse, Response
from pydantic import BaseModel, Field, field_validator

from .batching import Batcher
from .intake import decode_images
from .openai_api import Part
from .switches import check_query

MAX_INPUTS = 2048
MAX_TEXT_LENGTH = 50_000
_ENCODED_IMAGE = re.compile(r"data:[^,\s]*;base64,|/9j/|iVBORw0K|UklGR|R0lGOD")  # or a bare JPEG, PNG, WebP or GIF

router = APIRouter(prefix="/v1")


class _Embeddings(BaseModel, extra="forbid"):
    input: Annotated[list[Part], Field(min_length=1, max_length=MAX_INPUTS)]
    encoding_format: Literal["float", "base64"] | None = None
    dimensions: int | None = None
    model: str | None = None
    user: str | None = None

    @field_validator("input", mode="before")
    @classmethod
    def _as_parts(cls, given: Any) -> list[Any]:
        return [_as_part(each) for each in (given if isinstance(given, list) else [given])]


def _as_part(given: Any) -> Any:
    if isinstance(given, str):
        return {"image_url": given} if _ENCODED_IMAGE.match(given) else {"text": given}
    if isinstance(given, int | list):
        raise ValueError("Send texts, and not the tokens of another model")
    return given


@router.post("/embeddings")
async def embeddings(request: Request) -> Response:
    check_query(request)
    state = request.app.state
    async with state.intake.json(request, _Embeddings) as body:
        parts = body.input
        images = decode_images([part.image() for part in parts if part.is_attachment])
        texts = [part.text or "" for part in parts if not part.is_attachment]
        if not all(text.strip() and len(text) <= MAX_TEXT_LENGTH for text in texts):
            raise HTTPException(400, f"Each text must have from 1 to {MAX_TEXT_LENGTH:,} characters.")
        of_images = iter(await _vectors(state.batcher, "embed", images))
        of_texts = iter(await _vectors(state.batcher, "embed_text", texts))
    vectors = [next(of_images if part.is_attachment else of_texts) for part in parts]
    if body.dimensions not in (None, len(vectors[0])):
        raise HTTPException(400, f"This model's vectors have {len(vectors[0])} dimensions, and cannot be shortened.")
    data = [
        {"object": "embedding", "index": index, "embedding": _encode(vector, body.encoding_format)}
        for index, vector in enumerate(vectors)
    ]
    words = sum(len(text.split()) for text in texts)
    usage = {"prompt_tokens": words, "total_tokens": words}
    return JSONResponse({"object": "list", "data": data, "model": state.model_name, "usage": usage})


async def _vectors(batcher: Batcher, method: str, inputs: list[Any]) -> list[np.ndarray]:
    """A batch at a time, so that other callers get their turns."""
    vectors: list[np.ndarray] = []
    size = batcher.captioner.batch_size
    for start in range(0, len(inputs), size):
        vectors.extend(await batcher.use(methodcaller(method, inputs[start : start + size])))
    return vectors


def _encode(vector: np.ndarray, encoding: str | None) -> str | list[float]:
    return base64.b64encode(vector.astype("<f4").tobytes()).decode() if encoding == "base64" else vector.tolist()

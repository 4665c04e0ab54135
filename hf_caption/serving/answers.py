"""The text that stands for a chat model's answer: the caption, or JSON in the form that the caller asked for."""

import asyncio
import json
from typing import Any

from fastapi import HTTPException, Request

from ..inference.captioner import Row
from .batching import Batcher
from .intake import decode_images
from .schemas import asks_for_writing, fill_schema
from .switches import Switches

JSON_KEYWORDS = 5
NO_IMAGE = "The request holds no image. This server captions images, and does not chat."


async def caption_row(batcher: Batcher, image: bytes, switches: Switches, keywords: int = 0) -> Row:
    row = await batcher.caption(image, switches, keywords)
    if "error" in row:
        raise HTTPException(400, row["error"].replace(" given as bytes", ""))
    return row


async def answer(request: Request, encoded_images: list[str], schema: dict[str, Any] | None, body: Switches) -> str:
    """A caption a line. With a schema, JSON that fits it; an empty one asks for any object."""
    batcher, switches = request.app.state.batcher, Switches.from_query(request).joined(body)
    if not encoded_images:
        if schema is None:
            return NO_IMAGE  # and no error, since clients test their connection with a greeting
        raise HTTPException(400, NO_IMAGE)
    if schema and asks_for_writing(schema):
        switches.read_text = True
    keywords = JSON_KEYWORDS if schema is not None and batcher.has_keywords else 0
    jobs = [caption_row(batcher, image, switches, keywords) for image in decode_images(encoded_images)]
    rows = []
    for outcome in await asyncio.gather(*jobs, return_exceptions=True):  # all, so that none outlasts its request
        if isinstance(outcome, BaseException):
            raise outcome
        rows.append(outcome)
    facts = _facts(rows)
    return facts["caption"] if schema is None else json.dumps(fill_schema(schema, facts))


def _facts(rows: list[Row]) -> dict[str, Any]:
    """What is known of these images together."""
    facts: dict[str, Any] = {"caption": "\n".join(row["caption"] for row in rows)}
    if "keywords" in rows[0]:
        trust = {word: row.get("trust", row["confidence"]) for row in rows for word in row["keywords"]}
        facts["keywords"] = list(trust)
        facts["labels"] = [{"name": word, "confidence": value, "topicality": value} for word, value in trust.items()]
    if "text" in rows[0]:
        facts["text"] = "\n".join(row["text"] for row in rows if row["text"])
    return facts | rows[0] if len(rows) == 1 else facts

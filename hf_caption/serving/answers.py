"""The text that stands for a chat model's answer: the caption, or JSON in the form that the caller asked for."""

import asyncio
import json
from typing import Any

from fastapi import HTTPException

from ..inference.captioner import Row
from .batching import Batcher
from .intake import decode_images
from .schemas import fill_schema

JSON_KEYWORDS = 5


async def caption_row(batcher: Batcher, image: bytes, keywords: int = 0) -> Row:
    row = await batcher.caption(image, keywords)
    if "error" in row:
        raise HTTPException(400, row["error"].replace(" given as bytes", ""))
    return row


async def answer(batcher: Batcher, encoded_images: list[str], schema: dict[str, Any] | None) -> str:
    """A caption a line. With a schema, JSON that fits it; an empty one asks for any object."""
    keywords = JSON_KEYWORDS if schema is not None and batcher.has_keywords else 0
    jobs = [caption_row(batcher, image, keywords) for image in decode_images(encoded_images)]
    rows = []
    for outcome in await asyncio.gather(*jobs, return_exceptions=True):  # all, so that none outlasts its request
        if isinstance(outcome, BaseException):
            raise outcome
        rows.append(outcome)
    caption = "\n".join(row["caption"] for row in rows)
    if schema is None:
        return caption
    facts: dict[str, Any] = {"caption": caption}
    if keywords:
        trust = {word: row.get("trust", row["confidence"]) for row in rows for word in row["keywords"]}
        facts["keywords"] = list(trust)
        facts["labels"] = [{"name": word, "confidence": value, "topicality": value} for word, value in trust.items()]
    if len(rows) == 1:
        facts = facts | {key: value for key, value in rows[0].items() if key not in facts}
    return json.dumps(fill_schema(schema, facts))

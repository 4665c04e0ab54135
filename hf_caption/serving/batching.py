"""Images that wait while the model works go through it together."""

import asyncio
from typing import Any, NamedTuple

from PIL import Image

from ..inference.captioner import Captioner, Row
from ..inference.names import supports


class _Job(NamedTuple):
    image: bytes
    keywords: int
    row: asyncio.Future[Row]


class Batcher:
    """Nothing waits for a batch to fill, so a lone caller is answered at once."""

    def __init__(self, captioner: Captioner, generate_kwargs: dict[str, Any]) -> None:
        self.captioner, self.generate_kwargs = captioner, generate_kwargs
        self.has_keywords = supports(captioner, keywords=1)
        self._waiting: asyncio.Queue[_Job] = asyncio.Queue()
        captioner([Image.new("RGB", (8, 8))], **generate_kwargs)  # so that a mistake, or an export, comes at the start

    async def caption(self, image: bytes, keywords: int = 0) -> Row:
        """The image's row, with its details."""
        if keywords:
            await asyncio.to_thread(self.captioner.check, keywords=keywords)  # it may have to load PyTorch
        job = _Job(image, keywords, asyncio.get_running_loop().create_future())
        self._waiting.put_nowait(job)
        row = await job.row
        found = row.pop("keywords", [])  # as many as any job of its batch asked for
        return row | {"keywords": found[:keywords]} if keywords else row

    async def work(self) -> None:
        while True:
            jobs = [await self._waiting.get()]
            while len(jobs) < self.captioner.batch_size and not self._waiting.empty():
                jobs.append(self._waiting.get_nowait())
            await self._finish(jobs)

    async def _finish(self, jobs: list[_Job]) -> None:
        options: dict[str, Any] = self.generate_kwargs | {
            "details": True,
            "keywords": max(job.keywords for job in jobs),
        }
        try:
            rows = await asyncio.to_thread(self.captioner, [job.image for job in jobs], **options)
        except Exception as error:  # these callers get a 500, and the server goes on
            for job in jobs:
                if not job.row.done():
                    job.row.set_exception(error)
        else:
            for job, row in zip(jobs, rows, strict=True):
                if not job.row.done():
                    job.row.set_result(row)

"""Images that wait while the model works go through it together."""

import asyncio
import copy
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, TypeVar

from PIL import Image

from ..inference.captioner import Captioner, Row
from ..inference.names import supports
from .switches import Switches

Result = TypeVar("Result")


@dataclass(eq=False)
class _Job:
    image: bytes
    options: dict[str, Any]
    row: asyncio.Future[Row]


class Batcher:
    """Nothing waits for a batch to fill, so a lone caller is answered at once."""

    def __init__(self, captioner: Captioner, defaults: dict[str, Any]) -> None:
        self.captioner, self.defaults = captioner, defaults
        self.has_keywords = supports(captioner, keywords=1)
        self._waiting: list[_Job] = []
        self._has_work = asyncio.Event()
        self._thread = ThreadPoolExecutor(1)
        # A mistake or an export comes at the start. One image and a batch open the graphs in different ways.
        for count in {1, captioner.batch_size}:
            captioner([Image.linear_gradient("L")] * count, **Switches().over(defaults))

    async def caption(self, image: bytes, switches: Switches, keywords: int = 0) -> Row:
        """The image's row, with its details. If this is cancelled before its turn, the image is dropped."""
        options = switches.over(self.defaults) | {"details": True, "keywords": keywords}
        job = _Job(image, options, asyncio.get_running_loop().create_future())
        self._waiting.append(job)
        self._has_work.set()
        try:
            return await job.row
        finally:
            self._waiting.remove(job)

    async def use(self, task: Callable[[Captioner], Result]) -> Result:
        """Run a task in the model's one thread, after those that came before it."""
        return await asyncio.get_running_loop().run_in_executor(self._thread, self._use, task)

    def _use(self, task: Callable[[Captioner], Result]) -> Result:
        try:
            return task(self.captioner)
        except OSError:  # as when the cache was deleted. A copy loads the model anew
            self.captioner = copy.copy(self.captioner)
            return task(self.captioner)

    async def work(self) -> None:
        while await self._has_work.wait():
            self._has_work.clear()
            while jobs := [job for job in self._waiting if not job.row.done()]:
                alike = [job for job in jobs if job.options == jobs[0].options]
                await self._finish(alike[: self.captioner.batch_size])

    async def _finish(self, jobs: list[_Job]) -> None:
        try:
            rows = await self.use(lambda captioner: captioner([job.image for job in jobs], **jobs[0].options))
        except Exception as error:  # these callers get it, and the server goes on
            for job in jobs:
                if not job.row.done():
                    job.row.set_exception(error)
        else:
            for job, row in zip(jobs, rows, strict=True):
                if not job.row.done():
                    job.row.set_result(row)

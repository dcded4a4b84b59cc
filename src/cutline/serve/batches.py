"""Letting requests that arrive together share a batch."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

from cutline.inference.captioner import Caption, Captioner, Loaded, Task

QUIET = 0.01  # A batch that is not full starts once no photo has joined it for this many seconds.


class Batcher:
    """Runs the model on one thread, a batch at a time, for the photo that has waited longest and those like it."""

    def __init__(self, captioner: Captioner) -> None:
        self._captioner, self._thread, self._turn = captioner, ThreadPoolExecutor(1), asyncio.Lock()
        self._open: dict[Task, tuple[list[Loaded], asyncio.Task[list[Caption]]]] = {}

    async def caption(self, task: Task, photo: Loaded) -> Caption:
        if task not in self._open:
            batch: list[Loaded] = []
            self._open[task] = batch, asyncio.create_task(self._run(task, batch))
        batch, running = self._open[task]
        place = len(batch)
        batch.append(photo)
        if len(batch) == self._captioner.batch_size:
            del self._open[task]
        return (await asyncio.shield(running))[place]

    async def _run(self, task: Task, batch: list[Loaded]) -> list[Caption]:
        async with self._turn:
            seen = 0
            while seen < len(batch) < self._captioner.batch_size:
                seen = len(batch)
                await asyncio.sleep(QUIET)
            if len(batch) < self._captioner.batch_size:
                del self._open[task]
            return await asyncio.get_running_loop().run_in_executor(self._thread, self._captioner.run, task, batch)

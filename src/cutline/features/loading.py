"""Preparing batches ahead of the model, in worker processes."""

import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch.utils.data import DataLoader, Dataset

from cutline.errors import CutlineError
from cutline.kernels.machine import Machine
from cutline.kernels.shared_memory import sendable


class _Jobs[Job, Result](Dataset[Any]):
    def __init__(self, load: Callable[[Job], Result], jobs: Sequence[Job]) -> None:
        self.load, self.jobs = load, jobs

    def __len__(self) -> int:
        return len(self.jobs)

    def __getitem__(self, index: int) -> Result | CutlineError:
        try:
            return self.load(self.jobs[index])
        except CutlineError as error:
            return error  # Raised in a worker, it would come back with a traceback in its message.


def _unchanged[Result](item: Result) -> Result:
    return item


def prefetch[Job, Result](load: Callable[[Job], Result], jobs: Sequence[Job], machine: Machine) -> Iterator[Result]:
    """`load(job)` for each job, in order, in pinned memory where there is a GPU. `load` must be picklable."""
    workers = min(machine.workers, max(0, len(jobs) - 1))
    loader = DataLoader(
        _Jobs(load, jobs),
        batch_size=None,
        collate_fn=sendable if workers else _unchanged,
        num_workers=workers,
        # Under Python's default, each worker would import torch and be sent every caption, at every epoch.
        multiprocessing_context="fork" if workers and sys.platform == "linux" else None,
        pin_memory=machine.gpu,
        generator=torch.Generator(),  # Leaves the global generator alone.
    )
    for item in loader:
        if isinstance(item, CutlineError):
            raise item
        yield item

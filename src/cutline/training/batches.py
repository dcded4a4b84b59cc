"""Batches of photos, each with its captions. A batch depends only on the seed, the epoch and its number."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from cutline.features.loading import prefetch
from cutline.features.prepared import read_prepared
from cutline.features.store import FeatureStore
from cutline.kernels.machine import Machine
from cutline.models.packing import Packed, pack
from cutline.photos.augment import Augmentation, augmented_pixels
from cutline.photos.pixels import load_pixels
from cutline.text.tokenizer import Tokenizer


class Source(Protocol):
    def __call__(self, rows: np.ndarray, seed: tuple[int, ...]) -> np.ndarray:
        """What the model sees of these photos: their features or their pixels."""


class StoredFeatures:
    def __init__(self, store: FeatureStore, hashes: Sequence[str]) -> None:
        self.store, self.rows = store, store.rows_of(hashes)

    def __call__(self, rows: np.ndarray, seed: tuple[int, ...] = ()) -> np.ndarray:
        return self.store.read(self.rows[rows])


@dataclass(frozen=True)
class Pixels:
    paths: Sequence[str]
    size: int
    augmentation: Augmentation | None = None
    may_flip: Sequence[bool] = ()
    hashes: Sequence[str] = ()

    def __call__(self, rows: np.ndarray, seed: tuple[int, ...]) -> np.ndarray:
        return np.stack([self._one(row, seed) for row in rows])

    def _one(self, row: int, seed: tuple[int, ...]) -> np.ndarray:
        photo: Any = read_prepared(self.paths[row], self.hashes[row]) if self.hashes else self.paths[row]
        if self.augmentation is None:
            return load_pixels(photo, self.size)
        rng = np.random.default_rng([*seed, row, 1])
        return augmented_pixels(photo, self.size, self.augmentation, self.may_flip[row], rng)


@dataclass(frozen=True)
class Batch:
    """One process's micro-batch. The totals are those of the whole step, so that its parts add up to its mean."""

    rows: np.ndarray
    images: Tensor
    captions: Packed
    total_images: int
    total_captions: int
    total_tokens: int
    ends_step: bool
    filler: bool  # A process with no photo left in a step still takes part in it, with a weight of 0.

    def to(self, device: torch.device) -> "Batch":
        return replace(self, images=self.images.to(device, non_blocking=True), captions=self.captions.to(device))

    def pin_memory(self) -> "Batch":
        return replace(self, images=self.images.pin_memory(), captions=self.captions.pin_memory())


@dataclass(frozen=True)
class _Job:
    rows: np.ndarray
    step_rows: np.ndarray
    seed: tuple[int, ...]
    ends_step: bool
    filler: bool


class Examples:
    """The photos of one split, with their encoded captions."""

    def __init__(
        self, source: Source, captions: list[list[str]], tokenizer: Tokenizer, captions_per_photo: int | None = None
    ) -> None:
        self.source, self.specials, self.captions_per_photo = source, tokenizer.specials, captions_per_photo
        encoded = [tokenizer.encode(text) for group in captions for text in group]
        # Flat arrays, which worker processes share, where lists would be copied page by page.
        self._tokens = np.fromiter(chain.from_iterable(encoded), dtype=np.int32)
        self._token_starts = np.cumsum([0, *map(len, encoded)])
        self._caption_starts = np.cumsum([0, *map(len, captions)])

    def __len__(self) -> int:
        return len(self._caption_starts) - 1

    def shuffled(self, size: int, seed: int, epoch: int, machine: Machine, skip: int = 0) -> Iterator[Batch]:
        """This process's share of each training step of an epoch, after the first `skip` steps."""
        order, jobs = np.random.default_rng([seed, epoch]).permutation(len(self)), []
        for start in range(skip * size, len(order), size):
            step_rows = order[start : start + size]
            mine = step_rows[machine.rank :: machine.size]
            count = math.ceil(len(mine) / (machine.runtime.micro_batch or size))
            parts = np.array_split(mine, count) if count else [step_rows[:1]]
            jobs += [_Job(rows, step_rows, (seed, epoch), rows is parts[-1], not count) for rows in parts]
        return prefetch(self._load, jobs, machine)

    def in_order(self, size: int, machine: Machine) -> Iterator[Batch]:
        """This process's share of the photos."""
        parts = [np.arange(start, min(start + size, len(self))) for start in range(0, len(self), size)]
        jobs = [_Job(rows, rows, (), True, False) for rows in parts[machine.rank :: machine.size]]
        return prefetch(self._load, jobs, machine)

    def _chosen(self, row: int, seed: tuple[int, ...]) -> Sequence[int]:
        captions = range(self._caption_starts[row], self._caption_starts[row + 1])
        if self.captions_per_photo is None or len(captions) <= self.captions_per_photo:
            return captions
        return np.random.default_rng([*seed, row]).choice(captions, self.captions_per_photo, replace=False).tolist()

    def _load(self, job: _Job) -> Batch:
        starts = self._token_starts
        captions = {
            row: [self._tokens[starts[caption] : starts[caption + 1]] for caption in self._chosen(row, job.seed)]
            for row in job.step_rows
        }
        return Batch(
            rows=job.rows,
            images=torch.from_numpy(self.source(job.rows, job.seed)),
            captions=pack([captions[row] for row in job.rows], self.specials),
            total_images=len(captions),
            total_captions=sum(map(len, captions.values())),
            total_tokens=sum(len(caption) for group in captions.values() for caption in group),
            ends_step=job.ends_step,
            filler=job.filler,
        )

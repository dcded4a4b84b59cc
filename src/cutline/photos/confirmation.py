"""Deciding which images with similar thumbnails are duplicates, at a resolution that shows a digit on a page.

Images are visited from the largest to the smallest. Each joins the closest original that it matches, or becomes an
original. Matches do not chain, so neither a small copy nor a slowly changing scene can join two different images.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from functools import lru_cache
from itertools import batched, islice, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from cutline.photos.pixels import open_views, read_pixel_count

Size = tuple[int, int]
MAX_SIDE = 2048  # Larger images are reduced to this before they are compared.
TOLERANCE = 26  # In levels of 255: what compression and resampling can change in one pixel of the detailed view.
# The coarse views have less noise. Their tolerance is some levels plus a fraction of the image's contrast.
COARSE_LEVELS, COARSE_FRACTION = 4, 1 / 16
LUMA_SIDE, CHROMA_SIDE = 32, 8
MAX_MATCHES = 32  # An image that matches more originals is too small to choose between them.
WITNESS_COUNT, WITNESSES_PER_MISMATCH = 128, 16
UNBOUNDED = 2**14  # Beyond every feature, without overflowing int16 in a difference.
PREFETCH_COUNT, CACHE_SIZE = 16, 32


class Descriptor(NamedTuple):
    """The range of each feature over an image's views. Duplicates' ranges are at most `TOLERANCE` apart."""

    low: np.ndarray
    high: np.ndarray

    def measure_gaps(self, other: "Descriptor") -> np.ndarray:
        return np.maximum(self.low - other.high, other.low - self.high)


class WitnessTable:
    """For each original, features that have told it from other images. They reject most pairs at little cost."""

    def __init__(self) -> None:
        self.counts = np.zeros(0, np.int64)  # Of the witnesses that each original has been given.
        self.indices = np.zeros((WITNESS_COUNT, 0), np.int32)
        self.low = np.zeros((WITNESS_COUNT, 0), np.int16)
        self.high = np.zeros((WITNESS_COUNT, 0), np.int16)

    def filter_candidates(self, query: Descriptor, positions: np.ndarray) -> np.ndarray:
        """Those of the ascending `positions` whose originals no witness tells from `query`."""
        if (required := int(positions[-1]) + 1) > len(self.counts):
            padding = ((0, 0), (0, required))
            self.counts = np.pad(self.counts, padding[1])
            self.indices = np.pad(self.indices, padding)
            self.low = np.pad(self.low, padding, constant_values=-UNBOUNDED)
            self.high = np.pad(self.high, padding, constant_values=UNBOUNDED)
        for start, stop in pairwise((0, 2, 8, 32, WITNESS_COUNT)):
            passes = self.counts[positions] <= start
            if passes.all():
                break
            slots = np.s_[start:stop, positions[~passes]]
            indices = self.indices[slots]
            witnesses = Descriptor(self.low[slots], self.high[slots])
            gaps = witnesses.measure_gaps(Descriptor(query.low[indices], query.high[indices]))
            passes[~passes] = (gaps <= TOLERANCE).all(0)
            positions = positions[passes]
        return positions

    def compare_descriptors(self, position: int, original: Descriptor, query: Descriptor) -> bool:
        """Whether they match. If not, some of the differing features replace the original's oldest witnesses."""
        gaps = original.measure_gaps(query)
        if len(mismatches := np.flatnonzero(gaps > TOLERANCE)):
            rng = np.random.default_rng(position)
            indices = rng.choice(mismatches, min(len(mismatches), WITNESSES_PER_MISMATCH), replace=False)
            slots = (self.counts[position] + np.arange(len(indices))) % WITNESS_COUNT
            self.counts[position] += len(indices)
            self.indices[slots, position] = indices
            self.low[slots, position] = original.low[indices]
            self.high[slots, position] = original.high[indices]
        return not len(mismatches)


class OriginalIndex:
    """The different images that have been found in one cluster, by rounded size."""

    def __init__(self) -> None:
        self.originals: defaultdict[Size, list[tuple[Path, Descriptor]]] = defaultdict(list)
        self.coarse_tables: defaultdict[Size, WitnessTable] = defaultdict(WitnessTable)
        self.detail_tables: defaultdict[tuple[Size, Size], WitnessTable] = defaultdict(WitnessTable)
        self.load_detail = lru_cache(CACHE_SIZE)(_load_detail)

    def find_or_add(self, path: Path, views: Sequence[Image.Image]) -> Path:
        """The original of the image at `path`, which is `path` itself if none matches."""
        size, coarse = _round_size(views[0].size), _describe_coarsely(views)
        if matches := list(islice(self._find_matches(views, size, coarse), MAX_MATCHES)):
            return matches[0] if len(matches) == 1 else self._choose_closest(views, size, matches)
        self.originals[size].append((path, coarse))
        return path

    def _choose_closest(self, views: Sequence[Image.Image], size: Size, paths: Sequence[Path]) -> Path:
        """Ranking tolerates noise, so it uses the finer resolution. The fourth power stresses local differences."""
        resolution = _choose_resolution(size, size)
        query = _describe_detail(views, resolution)
        errors = [(self.load_detail(path, resolution).measure_gaps(query).clip(0) ** 4.0).sum() for path in paths]
        return paths[int(np.argmin(errors))]

    def _find_matches(self, views: Sequence[Image.Image], size: Size, coarse: Descriptor) -> Iterator[Path]:
        for original_size, originals in self.originals.items():
            coarse_table = self.coarse_tables[original_size]
            positions = coarse_table.filter_candidates(coarse, np.arange(len(originals)))
            if not len(positions):
                continue
            resolution = _choose_resolution(size, original_size)
            detail, detail_table = _describe_detail(views, resolution), self.detail_tables[original_size, resolution]
            for position in detail_table.filter_candidates(detail, positions).tolist():
                path, original_coarse = originals[position]
                if not coarse_table.compare_descriptors(position, original_coarse, coarse):
                    continue
                if detail_table.compare_descriptors(position, self.load_detail(path, resolution), detail):
                    yield path


def find_originals(clusters: Sequence[Sequence[Path]], pool: Executor) -> dict[Path, Path]:
    """Map each path to the largest image in its cluster that it duplicates, or to itself.

    Among images of one size, the earlier in its cluster is the original.
    """
    members = [(number, path) for number, cluster in enumerate(clusters) for path in cluster]
    pixel_counts = {path: read_pixel_count(path) for _, path in members}
    members.sort(key=lambda member: (member[0], -pixel_counts[member[1]]))
    originals = {}
    current_number, index = 0, OriginalIndex()
    for batch in batched(members, PREFETCH_COUNT):
        decoded = pool.map(_load_views, [path for _, path in batch])
        for (number, path), views in zip(batch, decoded, strict=True):
            if number != current_number:
                current_number, index = number, OriginalIndex()
            originals[path] = index.find_or_add(path, views)
    return originals


def _round_size(size: Size) -> Size:
    """Round to eighths of an octave, so that images of many sizes share few witness tables."""
    width, height = (round(2 ** (round(8 * math.log2(side)) / 8)) for side in size)
    return width, height


def _choose_resolution(first: Size, second: Size) -> Size:
    """Reducing by 2 suppresses compression noise, and by 4 also the differences between resampling filters."""
    factor = 2 if first == second else 4
    return max(1, min(first[0], second[0]) // factor), max(1, min(first[1], second[1]) // factor)


def _load_views(path: Path) -> list[Image.Image]:
    return [view.convert("YCbCr") for view in open_views(path, MAX_SIDE)]


def _load_detail(path: Path, resolution: Size) -> Descriptor:
    return _describe_detail(_load_views(path), resolution)


def _describe_detail(views: Sequence[Image.Image], resolution: Size) -> Descriptor:
    """Luma at `resolution`, and chroma, which compression blurs, at a third of it."""
    chroma_resolution = (math.ceil(resolution[0] / 3), math.ceil(resolution[1] / 3))
    channels = (("Y", resolution), ("Cb", chroma_resolution), ("Cr", chroma_resolution))
    features = np.hstack([_sample_channel(views, channel, size) for channel, size in channels], dtype=np.int16)
    return Descriptor(features.min(0), features.max(0))


def _describe_coarsely(views: Sequence[Image.Image]) -> Descriptor:
    """Each channel's mean and low-resolution pattern, scaled so that their tolerance is `TOLERANCE`."""
    parts = []
    for channel, side in (("Y", LUMA_SIDE), ("Cb", CHROMA_SIDE), ("Cr", CHROMA_SIDE)):
        values = _sample_channel(views, channel, (side, side)).astype(np.float32)
        means, ranges = values.mean(1, keepdims=True), np.ptp(values, 1, keepdims=True)
        parts += [means / COARSE_LEVELS, (values - means) / (COARSE_LEVELS + COARSE_FRACTION * ranges)]
    features = (TOLERANCE * np.hstack(parts)).round().astype(np.int16)
    return Descriptor(features.min(0), features.max(0))


def _sample_channel(views: Sequence[Image.Image], channel: str, size: Size) -> np.ndarray:
    """uint8 (views, pixels)."""
    planes = [view.getchannel(channel).resize(size, Image.Resampling.BILINEAR) for view in views]
    return np.stack([np.asarray(plane).ravel() for plane in planes])

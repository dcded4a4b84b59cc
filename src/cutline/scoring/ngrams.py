"""The n-grams of many captions at once, as arrays."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, count

import numpy as np

Tokens = Sequence[str]
ORDERS = 4
MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class Ngrams:
    """One item for each distinct n-gram of one order in each caption, sorted by n-gram and then by caption."""

    gram: np.ndarray  # A 64-bit hash.
    caption: np.ndarray
    count: np.ndarray


class NgramCounter:
    """Counts n-grams so that the same words give the same hash in every call."""

    def __init__(self) -> None:
        self._ids: dict[str, int] = defaultdict(count(1).__next__)

    def __call__(self, captions: Sequence[Tokens]) -> tuple[list[Ngrams], np.ndarray]:
        """The n-grams of each order, and each caption's length."""
        lengths = np.fromiter(map(len, captions), np.int64, len(captions))
        words = np.fromiter(map(self._ids.__getitem__, chain.from_iterable(captions)), np.uint64, lengths.sum())
        owner = np.repeat(np.arange(len(captions), dtype=np.int32), lengths)
        orders, hashes = [], np.zeros_like(words)
        for n in range(ORDERS):
            hashes = (hashes[: max(0, len(words) - n)] + words[n:]) * MULTIPLIER
            hashes ^= hashes >> np.uint64(29)
            whole = owner[: len(hashes)] == owner[n:]
            gram, caption = hashes[whole], owner[n:][whole]
            order = gram.argsort(kind="stable")
            gram, caption = gram[order], caption[order]
            first = np.flatnonzero(starts_of_runs(gram, caption))
            orders.append(Ngrams(gram[first], caption[first], np.diff(first, append=len(gram)).astype(np.int32)))
        return orders, lengths


def starts_of_runs(*columns: np.ndarray) -> np.ndarray:
    """Where any of these columns differs from the row before."""
    starts = np.ones(len(columns[0]), dtype=bool)
    starts[1:] = np.logical_or.reduce([column[1:] != column[:-1] for column in columns])
    return starts


def expand(starts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each index in each of these ranges: the number of its range, and the index."""
    sizes = stops - starts
    which = np.repeat(np.arange(len(sizes)), sizes)
    return which, np.arange(len(which)) + (stops - sizes.cumsum())[which]

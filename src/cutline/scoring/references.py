"""CIDEr-D (Vedantam et al., 2015) and BLEU (Papineni et al., 2002), against references that are prepared once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from cutline.scoring.ngrams import ORDERS, NgramCounter, Ngrams, Tokens, expand, starts_of_runs

SIGMA = 6  # Of CIDEr-D's length penalty, in words.


@dataclass(frozen=True)
class _Order:
    """The references' n-grams of one order."""

    grams: np.ndarray  # Sorted hashes, and then one that no caption has, so that every search lands somewhere.
    idf: np.ndarray  # Of each of `grams`.
    keys: np.ndarray  # Sorted: the index in `grams` * the number of references + the reference.
    counts: np.ndarray  # Of each of `keys`.
    norms: np.ndarray  # Of each reference's tf-idf vector.


class References:
    """The tokenized references of some photos. They also give CIDEr its document frequencies."""

    def __init__(self, references: Sequence[Sequence[Tokens]]) -> None:
        self._count = NgramCounter()
        self._starts = np.cumsum([0, *map(len, references)])
        orders, self._lengths = self._count([reference for group in references for reference in group])
        photo = np.repeat(np.arange(len(references), dtype=np.int32), np.diff(self._starts))
        self._unseen_idf = np.log(len(references))
        self._orders = [self._index(orders.pop(0), photo) for _ in range(ORDERS)]

    def _index(self, ngrams: Ngrams, photo: np.ndarray) -> _Order:
        new = starts_of_runs(ngrams.gram)
        gram = new.cumsum() - 1
        idf = self._unseen_idf - np.log(np.bincount(gram, starts_of_runs(gram, photo[ngrams.caption])))
        norms = np.sqrt(np.bincount(ngrams.caption, (ngrams.count * idf[gram]) ** 2, len(photo)))
        grams = np.append(ngrams.gram[new], np.uint64(2**64 - 1))
        return _Order(grams, np.append(idf, 0), gram * len(photo) + ngrams.caption, ngrams.count, norms)

    def _matches(self, orders: list[Ngrams], photos: np.ndarray) -> Iterator[tuple[np.ndarray, ...]]:
        """For each order: each n-gram's idf, and for each match the n-gram, its reference and its count there."""
        total = len(self._lengths)
        for ngrams, known in zip(orders, self._orders, strict=True):
            gram = known.grams.searchsorted(ngrams.gram)
            seen, photo = known.grams[gram] == ngrams.gram, photos[ngrams.caption]
            first = known.keys.searchsorted(gram * total + self._starts[photo])
            last = known.keys.searchsorted(gram * total + self._starts[photo + 1])
            item, entry = expand(first, np.where(seen, last, first))
            yield (
                np.where(seen, known.idf[gram], self._unseen_idf),
                item,
                known.keys[entry] % total,
                known.counts[entry],
            )

    def cider(self, captions: Sequence[Tokens], photos: np.ndarray | None = None) -> np.ndarray:
        """Each caption's CIDEr-D against its photo's references; by default there is one caption a photo."""
        photos = np.arange(len(captions)) if photos is None else photos
        orders, lengths = self._count(captions)
        scores = np.zeros(len(captions))
        matches = self._matches(orders, photos)
        for ngrams, known, (idf, item, reference, count) in zip(orders, self._orders, matches, strict=True):
            caption = ngrams.caption[item]
            norms = np.sqrt(np.bincount(ngrams.caption, (ngrams.count * idf) ** 2, len(captions)))
            overlap = np.minimum(ngrams.count[item], count) * count * idf[item] ** 2
            cosine = overlap / np.maximum(norms[caption] * known.norms[reference], 1e-300)
            penalty = np.exp(-((lengths[caption] - self._lengths[reference]) ** 2) / (2 * SIGMA**2))
            scores += np.bincount(caption, cosine * penalty, len(captions))
        return 10 * scores / ORDERS / (self._starts[photos + 1] - self._starts[photos])

    def bleu_statistics(self, captions: Sequence[Tokens], photos: np.ndarray | None = None) -> np.ndarray:
        """(captions, 10): matched n-grams of each order, all n-grams of each, length, nearest reference length."""
        photos = np.arange(len(captions)) if photos is None else photos
        orders, lengths = self._count(captions)
        matched = []
        for ngrams, (_, item, _, count) in zip(orders, self._matches(orders, photos), strict=True):
            most = np.zeros_like(ngrams.count)
            np.maximum.at(most, item, count)
            matched.append(np.bincount(ngrams.caption, np.minimum(ngrams.count, most), len(captions)))
        # Twice the distance, and one more for being longer: the shorter of two equally near references wins.
        caption, reference = expand(self._starts[photos], self._starts[photos + 1])
        excess = self._lengths[reference] - lengths[caption]
        rank = np.minimum.reduceat(2 * abs(excess) + (excess > 0), np.flatnonzero(starts_of_runs(caption)))
        nearest = lengths + np.where(rank % 2, rank // 2, -(rank // 2))
        return np.column_stack([*matched, *(np.maximum(0, lengths - n) for n in range(ORDERS)), lengths, nearest])


def bleu(totals: np.ndarray, order: int) -> np.ndarray:
    """BLEU from summed statistics (..., 10), smoothed as pycocoevalcap does."""
    tiny, small = 1e-15, 1e-9
    precision = ((totals[..., :order] + tiny) / (totals[..., ORDERS : ORDERS + order] + small)).prod(-1)
    ratio = (totals[..., -2] + tiny) / (totals[..., -1] + small)
    return precision ** (1 / order) * np.exp(np.minimum(0, 1 - 1 / ratio))


def sentence_bleu(statistics: np.ndarray) -> np.ndarray:
    """Each caption's own BLEU-4. Each order above 1 gets a free match (Lin and Och, 2004), or most would be 0."""
    free = [0, *[1] * (ORDERS - 1)]
    return bleu(statistics + np.array([*free, *free, 0, 0]), ORDERS)

"""Building a tokenizer from training captions, and opening a saved one."""

import math
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from cutline.errors import CutlineError
from cutline.files import read_json
from cutline.settings import Settings, Size
from cutline.text.pretrained import Pretrained
from cutline.text.subwords import Subwords
from cutline.text.tokenizer import Tokenizer
from cutline.text.treebank import tokenize
from cutline.text.words import SPECIALS, Words

KINDS: dict[str, type[Tokenizer]] = {kind.kind: kind for kind in (Words, Subwords, Pretrained)}
ROOM, FEWEST_TOKENS = 1.25, 32  # A new caption may be somewhat longer than the longest that was learnt.
MIN_DERIVED_WORDS, MAX_WORDS = 40, 1000


class VocabSettings(Settings):
    kind: Literal["auto", "words", "subwords"] = "words"
    min_count: Size
    coverage: Annotated[float, Field(ge=0, le=1)]
    max_words: Annotated[Size, Field(le=MAX_WORDS)] | None


def load_tokenizer(path: Path) -> Tokenizer:
    stored = read_json(path)
    try:
        stored.pop("statistics", None)
        return KINDS[stored.pop("kind", "words")](**stored)  # Format 1 names no kind.
    except (AttributeError, KeyError, TypeError):
        raise CutlineError(f"{path} is not a Cutline vocabulary.") from None


def build_tokenizer(
    captions: Sequence[str], settings: VocabSettings, start: Tokenizer | None = None, own_data: bool = False
) -> tuple[Tokenizer, dict[str, Any]]:
    """The tokenizer and its statistics. It is of the kind of `start`, whose tokens keep their ids."""
    counts: Counter[str] = Counter()
    lengths = []
    for caption in captions:
        counts.update(words := tokenize(caption))
        lengths.append(len(words))
    old = start.entries if isinstance(start, Words) else list(SPECIALS)
    known = set(old)
    for min_count in sorted({min(settings.min_count, count) for count in counts.values()} | {1}, reverse=True):
        new = sorted((w for w in counts if counts[w] >= min_count and w not in known), key=lambda w: (-counts[w], w))
        coverage = sum(counts[word] for word in (*old[len(SPECIALS) :], *new)) / max(1, counts.total())
        if coverage >= settings.coverage:
            break
    if len(old) + len(new) == len(SPECIALS):
        raise CutlineError("the training captions give no vocabulary. Check them, or lower vocab.min_count.")

    max_words = settings.max_words or derive_max_words(lengths)
    kind = start.kind if start else settings.kind
    if kind == "words" or (kind == "auto" and not own_data):
        tokenizer: Tokenizer = Words([*old, *new], max(max_words, start.max_tokens if start else 0))
        sizes = lengths
    else:
        tokenizer, coverage = _as_written(captions, min_count, start), 1.0
        sizes = [len(tokenizer.ids(caption)) for caption in captions]
        # Each caption's tokens, or as many as its first `max_words` take.
        needed = max(size * min(1, max_words / max(1, n)) for size, n in zip(sizes, lengths, strict=True))
        tokenizer.max_tokens = max(math.ceil(ROOM * needed), FEWEST_TOKENS, tokenizer.max_tokens)
    return tokenizer, {
        "size": len(tokenizer),
        "min_count": min_count,
        "coverage": coverage,
        "distinct_words": len(counts),
        "max_words": max_words if tokenizer.as_written else tokenizer.max_tokens,
        "captions_cut": sum(size > tokenizer.max_tokens for size in sizes),
        "lengths": dict(sorted(Counter(lengths).items())),
        "most_frequent": dict(counts.most_common(30)),
    }


def derive_max_words(lengths: Sequence[int]) -> int:
    """The length limit that leaves 99.9% of the captions whole, so that an outlier does not size the KV cache."""
    return min(max(int(np.quantile(lengths, 0.999, method="higher")), MIN_DERIVED_WORDS), MAX_WORDS)


def _as_written(captions: Sequence[str], min_count: int, start: Tokenizer | None) -> Tokenizer:
    if isinstance(start, Pretrained):
        return start.asking(start.question, max_tokens=0)  # A model that learns needs no opening.
    return start.extended(captions) if isinstance(start, Subwords) else Subwords.trained(captions, min_count)

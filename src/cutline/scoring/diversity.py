"""How a system writes: its variety, what it repeats from training, and how its words differ from people's."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from cutline.text.treebank import tokenize

DANGLING = {"a", "an", "the", "with", "of", "in", "on", "at", "and", "to", "is", "are", "his", "her", "their", "for"}


class Diversity:
    def __init__(self, training: Iterable[Iterable[str]]) -> None:
        self.known = {" ".join(tokenize(text)) for group in training for text in group}

    def is_copied(self, caption: str) -> bool:
        return " ".join(tokenize(caption)) in self.known

    def of(self, captions: Sequence[str]) -> dict[str, float]:
        tokens = [tokenize(caption) for caption in captions]
        texts = [*map(" ".join, tokens)]
        totals = {
            "distinct": len(set(texts)),
            "new": sum(text not in self.known for text in texts),
            "dangling": sum(not words or words[-1] in DANGLING for words in tokens),
            "words": sum(map(len, tokens)),
        }
        return {name: round(total / len(captions), 4) for name, total in totals.items()}


def usage(captions: Sequence[str], references: Sequence[Sequence[str]], most: int = 12) -> dict[str, Any]:
    """The shares of captions and of references that have each length, and each word on which they differ most."""
    sides = [*map(tokenize, captions)], [tokenize(text) for group in references for text in group]
    ours, theirs = ({w: n / len(side) for w, n in Counter(w for t in side for w in {*t}).items()} for side in sides)
    gaps = {word: ours.get(word, 0) - theirs.get(word, 0) for word in sorted({*ours, *theirs})}

    def top(sign: int) -> list[tuple[str, float, float]]:
        words = sorted((word for word in gaps if sign * gaps[word] > 1e-9), key=lambda word: -sign * gaps[word])
        return [(word, round(ours.get(word, 0), 4), round(theirs.get(word, 0), 4)) for word in words[:most]]

    lengths = [{size: round(n / len(side), 4) for size, n in sorted(Counter(map(len, side)).items())} for side in sides]
    return {"overused": top(1), "missed": top(-1), "lengths": dict(zip(("model", "references"), lengths, strict=True))}

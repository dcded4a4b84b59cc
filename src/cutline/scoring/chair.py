"""CHAIR (Rohrbach et al., 2018): how often captions name one of COCO's objects that is not in the photo."""

import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import numpy as np

from cutline.errors import CutlineError, some
from cutline.sources.download import Archive, fetch
from cutline.sources.text_files import read_text

# The list defines the metric, so it is fetched at its authors' commit.
WORDS = Archive(
    "https://raw.githubusercontent.com/LisaAnne/Hallucination/6e4d33c4bedf6dfcd24c61bf527f40714717be47/data/synonyms.txt",
    3577,
    "sha256:b685537b36fe21b791c87151b96a991ceb582edff19f3da204dcc7a7905502f2",
)
ANIMALS = ("bird", "cat", "dog", "horse", "sheep", "cow", "elephant", "bear", "zebra", "giraffe", "animal", "cub")
# The metric's pairs of words that count as one, which may be no object at all.
PAIRS = {
    **{f"{age} {animal}": animal for age in ("baby", "adult") for animal in ANIMALS},
    **{f"passenger {vehicle}": vehicle for vehicle in ("jet", "train")},
    **{"toilet seat": "toilet", "home plate": "", "train track": ""},
}
PLURAL_ENDINGS = {
    **{"": "s", "y": "ies", "f": "ves", "fe": "ves", "man": "men", "child": "children"},
    **{ending: f"{ending}es" for ending in ("s", "x", "ch", "sh", "o")},
}
IRREGULAR = {"geese": "goose", "mice": "mouse"}


def word_list(local: str | Path | None, cache: Path) -> Path:
    if local:
        return Path(local)
    (folder := cache / "chair").mkdir(parents=True, exist_ok=True)
    return fetch(WORDS, folder, "name a copy with --chair-words or score.chair_words", attempts=2)


class Chair:
    def __init__(self, words: Path) -> None:
        """`words` has a line for each object: its name, and then its synonyms, with commas between."""
        lines = [[" ".join(word.lower().split()) for word in line.split(",")] for line in read_text(words).splitlines()]
        self.objects = {word: line[0] for line in lines for word in line if word}
        self.source = words
        self.phrases = {phrase: phrase for phrase in self.objects if " " in phrase} | PAIRS
        known = {word for phrase in (*self.objects, *self.phrases) for word in phrase.split()}
        endings = PLURAL_ENDINGS.items()
        plurals = {w.removesuffix(old) + new: w for w in sorted(known) for old, new in endings if w.endswith(old)}
        self.singular = IRREGULAR | {plural: word for plural, word in plurals.items() if plural not in known}

    def named_in(self, caption: str) -> list[str]:
        """The object of each mention."""
        words = [self.singular.get(word, word) for word in re.findall(r"\w+(?:-\w+)*", caption.lower())]
        terms = list(self._terms(words))
        # In "the seat of the toilet", the seat is no chair.
        return [self.objects[t] for t in terms if t in self.objects and not (t == "seat" and "toilet" in terms)]

    def _terms(self, words: list[str]) -> Iterator[str]:
        while words:
            pair = " ".join(words[:2])
            yield self.phrases.get(pair, words[0])
            words = words[2 if pair in self.phrases else 1 :]

    def statistics(
        self, captions: Sequence[str], references: Sequence[Sequence[str]], objects: Sequence[Collection[str]]
    ) -> np.ndarray:
        """(photos, 2): mentions of objects that neither the annotations nor a reference has, and all mentions."""
        if unlisted := sorted({name for names in objects for name in names} - self.objects.keys()):
            raise CutlineError(f"{self.source} is not CHAIR's word list for these objects: it lacks {some(unlisted)}.")
        counts = []
        for caption, texts, names in zip(captions, references, objects, strict=True):
            present = {*(self.objects[name] for name in names), *(o for text in texts for o in self.named_in(text))}
            named = self.named_in(caption)
            counts.append((sum(name not in present for name in named), len(named)))
        return np.array(counts, float)

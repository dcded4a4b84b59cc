"""A closed list of words, in lower case and without punctuation, as the scorer sees them."""

from collections.abc import Sequence
from typing import Any

from cutline.files import digest
from cutline.text.tokenizer import Specials, Tokenizer
from cutline.text.treebank import detokenize, readable, tokenize

SPECIALS = ("<pad>", "<start>", "<end>", "<unk>")
PAD, START, END, UNKNOWN = range(4)


class Words(Tokenizer):
    kind = "words"
    specials = Specials(START, END, PAD, never=(PAD, START, UNKNOWN))

    def __init__(self, words: Sequence[str], max_words: int) -> None:
        """`words` starts with the special tokens."""
        self.entries, self.max_tokens = list(words), max_words
        self._ids = {word: id for id, word in enumerate(words) if id >= len(SPECIALS)}

    def __len__(self) -> int:
        return len(self.entries)

    @property
    def fingerprint(self) -> str:
        return digest("\n".join(self.entries))

    def ids(self, text: str) -> list[int]:
        return [self._ids.get(token, UNKNOWN) for token in tokenize(text)]

    def decode(self, ids: Sequence[int]) -> str:
        return detokenize(self.entries[id] for id in ids if id >= len(SPECIALS))

    def words(self, ids: Sequence[int]) -> list[tuple[str, int]]:
        return [(readable(self.entries[id]), 1) for id in ids]

    def stored(self) -> dict[str, Any]:
        return {"max_words": self.max_tokens, "words": self.entries}

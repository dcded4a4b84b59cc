"""Text as it is written, in any script, as byte-pair pieces (Sennrich et al., 2016)."""

import json
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any, Self

import regex
import tokenizers
from tokenizers import decoders, models, pre_tokenizers, trainers

from cutline.files import digest
from cutline.text.tokenizer import Tokenizer
from cutline.text.treebank import UNSPACED
from cutline.text.words import SPECIALS, UNKNOWN, Words

MOST_PIECES = 16_000
# No piece crosses the edge of a word, a number or a mark.
_EDGES = rf" ?(?:{UNSPACED}\p{{M}}*|(?:(?!{UNSPACED})[\p{{L}}\p{{M}}])+|\p{{N}}+|\S)"
_STARTS_WORD = regex.compile(rf"\s|{UNSPACED}").match


def _tidy(text: str) -> str:
    """With a space before each word, so that the first one has the pieces that it has elsewhere."""
    return " " + " ".join(unicodedata.normalize("NFC", text).split())


class Subwords(Tokenizer):
    kind = "subwords"
    specials = Words.specials
    as_written = True

    def __init__(self, definition: str, max_tokens: int) -> None:
        """`definition` is the text of a tokenizer.json."""
        self.definition, self.max_tokens = definition, max_tokens
        self.pieces = tokenizers.Tokenizer.from_str(definition)
        self.pieces.encode_special_tokens = True  # A caption or a prompt that spells one is only text.

    @classmethod
    def trained(cls, captions: Iterable[str], min_count: int) -> Self:
        pieces = tokenizers.Tokenizer(models.BPE(unk_token=SPECIALS[UNKNOWN]))
        pieces.pre_tokenizer = pre_tokenizers.Split(tokenizers.Regex(_EDGES), "isolated")
        pieces.decoder = decoders.Fuse()
        trainer = trainers.BpeTrainer(
            vocab_size=MOST_PIECES, min_frequency=min_count, special_tokens=list(SPECIALS), show_progress=False
        )
        pieces.train_from_iterator(map(_tidy, captions), trainer)
        return cls(pieces.to_str(), 0)

    def extended(self, captions: Iterable[str]) -> "Subwords":
        """With one more piece for each character that is new."""
        definition = json.loads(self.definition)
        known = definition["model"]["vocab"]
        for character in sorted({character for text in captions for character in _tidy(text)}):
            known.setdefault(character, len(known))
        return Subwords(json.dumps(definition, ensure_ascii=False), self.max_tokens)

    def __len__(self) -> int:
        return self.pieces.get_vocab_size()

    @property
    def fingerprint(self) -> str:
        return digest(self.definition)

    def ids(self, text: str) -> list[int]:
        return self.pieces.encode(_tidy(text), add_special_tokens=False).ids

    def decode(self, ids: Sequence[int]) -> str:
        return self.pieces.decode(list(ids)).strip()

    def words(self, ids: Sequence[int]) -> list[tuple[str, int]]:
        stream, starts, whole = decoders.DecodeStream(skip_special_tokens=True), [0], 0
        for count, id in enumerate(ids, 1):
            if text := stream.step(self.pieces, id):  # Else the bytes so far make no character yet.
                if whole and _STARTS_WORD(text) and self.pieces.decode(list(ids[starts[-1] : whole])).strip():
                    starts.append(whole)
                whole = count
        spans = zip(starts, [*starts[1:], len(ids)], strict=True)
        return [(self.pieces.decode(list(ids[start:end])).strip(), end - start) for start, end in spans if end > start]

    def stored(self) -> dict[str, Any]:
        return {"max_tokens": self.max_tokens, "definition": self.definition}

"""SmolVLM's own tokenizer, with the conversation that asks it for a caption."""

from collections.abc import Sequence
from copy import copy
from functools import cached_property
from typing import Any, Self

import regex

from cutline.errors import CutlineError
from cutline.text.subwords import Subwords
from cutline.text.tokenizer import Specials
from cutline.text.treebank import ABBREVIATION

MOST_PROMPT_TOKENS = 1000
REPLY_TOKENS = 300  # Of the reply to a user's own prompt.
_CLOSED = regex.compile(rf"""(?:(?<!\b(?:{ABBREVIATION}))\.|[!?])["”')]*$""").search
_OPENS = regex.compile(r"Ġ[A-Z]|Ġ*Ċ").match  # In byte-level pieces, Ġ is a space and Ċ a line break.


class Pretrained(Subwords):
    kind = "pretrained"

    def __init__(self, definition: str, size: int, question: str, opening: str = "", max_tokens: int = 0) -> None:
        """The reply starts with `opening`, which is not shown. A caption is then the rest of that one sentence."""
        super().__init__(definition, max_tokens)
        self.size = size
        self._ask(question, opening)

    def _ask(self, question: str, opening: str) -> None:
        self.question, self.opening = question, opening
        added = {token.content: id for id, token in self.pieces.get_added_tokens_decoder().items()}
        begin, end, pad = added["<|im_start|>"], added["<end_of_utterance>"], added["<|im_end|>"]
        edge, whole = added["<fake_token_around_image>"], added["<global-img>"]
        user, asked, reply = (
            self.pieces.encode(text.encode(errors="replace").decode(), add_special_tokens=False).ids
            for text in ("User:", question, f"\nAssistant: {opening}".rstrip())
        )
        if not question.strip() or len(asked) > MOST_PROMPT_TOKENS:
            raise CutlineError(
                f"a prompt needs some text, and at most {MOST_PROMPT_TOKENS:,} tokens (about 700 words)."
            )
        self.prompt = (begin, *user, edge, whole), (edge, *asked, end, *reply[:-1])
        unused = {*added.values(), *range(self.pieces.get_vocab_size(), self.size)}
        self.specials = Specials(reply[-1], end, pad, tuple(sorted(unused - {end})))

    def asking(self, question: str, opening: str = "", max_tokens: int = REPLY_TOKENS) -> Self:
        other = copy(self)
        other._ask(question, opening)
        other.max_tokens = max(max_tokens, self.max_tokens)
        return other

    def __len__(self) -> int:
        return self.size

    @property
    def sentence_openers(self) -> tuple[int, ...]:
        return self._openers if self.opening else ()

    @cached_property
    def _openers(self) -> tuple[int, ...]:
        return tuple(sorted(id for piece, id in self.pieces.get_vocab().items() if _OPENS(piece)))

    def closes_sentence(self, ids: Sequence[int]) -> bool:
        text = self.pieces.decode(list(ids))
        return bool(_CLOSED(text)) and text.count('"') % 2 == 0

    def decode(self, ids: Sequence[int]) -> str:
        return self._capitalised(super().decode(ids))

    def words(self, ids: Sequence[int]) -> list[tuple[str, int]]:
        words = super().words(ids)
        return [(self._capitalised(word), count) for word, count in words[:1]] + words[1:]

    def _capitalised(self, text: str) -> str:
        return text[:1].upper() + text[1:] if self.opening else text

    def stored(self) -> dict[str, Any]:
        return {"size": self.size, "question": self.question, "opening": self.opening} | super().stored()

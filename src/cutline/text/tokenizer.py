"""The one interface of a model's tokenizer. Nothing else knows what an id means."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from cutline.errors import CutlineError
from cutline.files import write_json

Prompt = tuple[tuple[int, ...], tuple[int, ...]]  # The ids that a decoder reads before a photo, and after it.


@dataclass(frozen=True)
class Specials:
    start: int  # The decoder's first input.
    end: int
    pad: int
    never: tuple[int, ...]  # No caption holds these. They include `pad`.


class Tokenizer:
    kind: ClassVar[str]
    specials: Specials
    max_tokens: int  # Of a caption, without its end.
    as_written = False  # Whether captions keep their case and punctuation.
    prompt: Prompt = (), ()

    def __len__(self) -> int:
        raise NotImplementedError

    @property
    def fingerprint(self) -> str:
        """Equal for two tokenizers that give each id the same meaning."""
        raise NotImplementedError

    def ids(self, text: str) -> list[int]:
        raise NotImplementedError

    def decode(self, ids: Sequence[int]) -> str:
        raise NotImplementedError

    def words(self, ids: Sequence[int]) -> list[tuple[str, int]]:
        """A caption's words, each with how many of the ids are its own."""
        raise NotImplementedError

    def asking(self, question: str) -> "Tokenizer":
        """With the `prompt` that puts another question."""
        raise CutlineError("this model takes no prompt. Only a pretrained one does, such as `--model smolvlm`.")

    @property
    def sentence_openers(self) -> tuple[int, ...]:
        """Where a caption must be one sentence: the ids that start another, once `closes_sentence` holds."""
        return ()

    def closes_sentence(self, ids: Sequence[int]) -> bool:
        raise NotImplementedError

    def stored(self) -> dict[str, Any]:
        """The arguments that build this tokenizer again."""
        raise NotImplementedError

    def encode(self, text: str) -> list[int]:
        """A caption's training targets. One that is cut gets no end token, since it does not end there."""
        ids = self.ids(text)
        return [*ids, self.specials.end] if len(ids) <= self.max_tokens else ids[: self.max_tokens]

    def save(self, path: Path, **more: Any) -> None:
        write_json(path, {"kind": self.kind, **more, **self.stored()}, indent=None)

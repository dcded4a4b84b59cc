"""Which tokens may come next, for every kind of search."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import regex
import torch
from torch import Tensor

from cutline.text.tokenizer import Tokenizer
from cutline.text.treebank import UNSPACED

# A run between spaces that holds a letter or a digit, or one character of a script that has no spaces.
_find_words = regex.compile(rf"(?=[\p{{L}}\p{{N}}])(?:{UNSPACED}|(?:(?!{UNSPACED})\S)+)").findall


@cache
def _on_device(ids: tuple[int, ...], device: torch.device) -> Tensor:
    with torch.inference_mode(False):  # Training uses it too.
        return torch.tensor(ids, device=device)


@dataclass(frozen=True)
class Rules:
    tokenizer: Tokenizer
    block_ngrams: int = 0
    min_words: int = 0

    def words(self, ids: Sequence[int]) -> int:
        """How many words a reader counts, however many tokens they take."""
        return len(_find_words(self.tokenizer.decode(ids)))

    def forbid_specials(self, scores: Tensor) -> Tensor:
        return scores.index_fill_(-1, _on_device(self.tokenizer.specials.never, scores.device), -torch.inf)

    def apply(self, scores: Tensor, history: Tensor) -> Tensor:
        """Rule out, in place: special tokens, an empty caption, an end before `min_words`, a run of `block_ngrams`
        tokens said twice and, where the tokenizer wants one sentence, a second, whose probability goes to the end.

        scores: (images, beams, words). history: (images, beams, steps).
        """
        specials, size, steps = self.tokenizer.specials, self.block_ngrams, history.shape[-1]
        self.forbid_specials(scores)
        if not steps:
            scores[..., specials.end] = -torch.inf
        elif self.tokenizer.sentence_openers or self.min_words:
            openers = _on_device((specials.end, *self.tokenizer.sentence_openers), scores.device)
            for row, ids in zip(scores.flatten(0, 1), history.flatten(0, 1).tolist(), strict=True):
                if self.min_words and self.words(ids) < self.min_words:
                    row[specials.end] = -torch.inf
                elif self.tokenizer.sentence_openers and self.tokenizer.closes_sentence(ids):
                    ending = row[openers].logsumexp(0)
                    row.index_fill_(0, openers, -torch.inf)[specials.end] = ending
        if 0 < size <= steps:
            ngrams = history.unfold(-1, size, 1)
            repeats = (ngrams[..., :-1] == history[..., None, steps - size + 1 :]).all(-1)
            banned = ngrams[..., -1].masked_fill(~repeats | (ngrams[..., -1] == specials.end), specials.pad)
            scores.scatter_(-1, banned, -torch.inf)
        return scores

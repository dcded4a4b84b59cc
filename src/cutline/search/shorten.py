"""Bringing captions under a number of words.

Forbidding further words in the search would end captions in "on the". So one that is too long is read again, and ended
where the model came closest to ending it.
"""

from collections.abc import Sequence
from math import log

import regex
import torch
from torch import Tensor

from cutline.models.beams import Stepper
from cutline.search.beam import Hypothesis
from cutline.search.rules import Rules

_is_mark = regex.compile(r"\s*\p{Sentence_Terminal}+").fullmatch


@torch.inference_mode()
def shorten(
    decoder: Stepper, features: Tensor, captions: Sequence[list[int]], rules: Rules, max_words: int
) -> list[Hypothesis]:
    """Each image's caption, cut to at most `max_words`, with the full stop that it had."""
    tokenizer, prepared = rules.tokenizer, decoder.prepare(features)
    end, pad = tokenizer.specials.end, tokenizer.specials.pad

    def read(rows: Sequence[list[int]], endings: Sequence[int]) -> list[list[list[float]]]:
        """(images, steps, 2): the log-probabilities of each token, and of the row's ending in its place."""
        steps = max(map(len, rows))
        padded = [[tokenizer.specials.start, *row, *[pad] * (steps - len(row))] for row in rows]
        tokens, others = (torch.tensor(ids, device=features.device) for ids in (padded, endings))
        beams, found = decoder.start(*prepared, len(rows), steps), []
        for step in range(steps):
            scores = beams.step(tokens[:, step, None])[0].log_softmax(-1, dtype=torch.float32)
            scores = Rules(tokenizer).apply(scores, tokens[:, None, 1 : step + 1])[:, 0]
            found.append(scores.gather(1, torch.stack([tokens[:, step + 1], others], 1)))
        return torch.stack(found, 1).tolist()

    marks = [caption[-1:] if _is_mark(tokenizer.decode(caption[-1:])) else [] for caption in captions]
    counts = [[rules.words(caption[:length]) for length in range(len(caption))] for caption in captions]
    cuts = [[length for length in range(1, len(words)) if words[length] <= max_words] or [0] for words in counts]
    fitting = [caption[: lengths[-1] + 1] for caption, lengths in zip(captions, cuts, strict=True)]
    shortened = []
    for row, scores in enumerate(read(fitting, [(*mark, end)[0] for mark in marks])):
        # The chance of ending is weighed by the words that it keeps.
        worth = {n: (counts[row][n] >= rules.min_words, scores[n][1] + log(counts[row][n] or 1e-9)) for n in cuts[row]}
        shortened.append(captions[row][: max(worth, key=worth.__getitem__)] + marks[row])
    again = read([[*caption, end] for caption in shortened], [end] * len(shortened))
    return [
        Hypothesis(caption, sum(score for score, _ in scores[: len(caption) + 1]), True)
        for caption, scores in zip(shortened, again, strict=True)
    ]

"""Batched beam search. With one beam it is greedy search."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from cutline.kernels.top import top
from cutline.models.beams import Stepper
from cutline.search.rules import Rules

LOWEST = torch.finfo(torch.float32).min  # A forbidden ending lies below it.


@dataclass(frozen=True)
class Hypothesis:
    tokens: list[int]  # Without the end token.
    log_probability: float
    finished: bool

    def score(self, length_exponent: float) -> float:
        return self.log_probability / max(1, len(self.tokens) + self.finished) ** length_exponent


def ranked(hypotheses: Sequence[Hypothesis], length_exponent: float) -> list[Hypothesis]:
    return sorted(hypotheses, key=lambda h: (not h.finished, -h.score(length_exponent)))


@torch.inference_mode()
def beam_search(
    decoder: Stepper, features: Tensor, rules: Rules, beam_size: int, max_steps: int, length_exponent: float
) -> list[list[Hypothesis]]:
    """Up to `beam_size` captions for each image, best first; unfinished ones only where too few ended in time.

    A caption that ends among a step's `beam_size` best continuations is set aside, and the beam is refilled. An
    image is done once it has `beam_size` such captions and no live beam scores above the best of them.
    """
    device, count, specials = features.device, len(features), rules.tokenizer.specials
    state = decoder.begin(features, beam_size, max_steps)
    found: list[list[Hypothesis]] = [[] for _ in range(count)]
    images, done = list(range(count)), [False] * count  # `images` says whose beams each row of the batch holds.
    tokens = torch.full((count, 1), specials.start, device=device)
    history = tokens.new_empty(count, 1, 0)
    totals = torch.zeros(count, 1, device=device)

    for length in range(1, max_steps + 1):
        logits, _ = state.step(tokens)
        _, beams, words = logits.shape
        scores = rules.apply(logits.log_softmax(-1, dtype=torch.float32), history)
        ending = totals + scores[..., specials.end]
        scores[..., specials.end] = -torch.inf
        totals, best = top(scores.add_(totals[..., None]).flatten(1), beam_size)
        source, tokens = best // words, best % words

        # The step's one visit to the host.
        candidates = torch.cat([totals, ending], 1)
        cutoff = candidates.topk(min(beam_size, candidates.shape[1])).values[:, -1:]
        ends = ending >= cutoff.clamp(min=LOWEST)
        if len(pairs := ends.nonzero()):
            rows, beam = pairs.unbind(1)
            endings = zip(rows.tolist(), history[rows, beam].tolist(), ending[rows, beam].tolist(), strict=True)
            for row, caption, total in endings:
                if not done[images[row]]:
                    found[images[row]].append(Hypothesis(caption, total, True))
        if full := [row for row, image in enumerate(images) if not done[image] and len(found[image]) >= beam_size]:
            leading = (totals[:, 0] / length**length_exponent).tolist()
            for row in full:
                done[images[row]] = leading[row] <= max(h.score(length_exponent) for h in found[images[row]])
        live = [row for row, image in enumerate(images) if not done[image]]
        if not live:
            break

        source += torch.arange(0, beams * len(images), beams, device=device)[:, None]
        # Dropping images copies their memory, which pays only once a good part of the batch is done.
        if dropping := len(live) <= 0.8 * len(images):
            keep, images = torch.tensor(live, device=device), [images[row] for row in live]
            source, tokens, totals = source[keep], tokens[keep], totals[keep]
            state.keep(keep)
        history = torch.cat([history.flatten(0, 1)[source], tokens[..., None]], -1)
        if beam_size > 1 or dropping:
            state.reorder(source.flatten())
    else:
        for image, captions, sums in zip(images, history.tolist(), totals.tolist(), strict=True):
            if not done[image]:
                found[image] += [Hypothesis(c, s, False) for c, s in zip(captions, sums, strict=True) if s > -torch.inf]
    return [ranked(hypotheses, length_exponent)[:beam_size] or [Hypothesis([], 0.0, False)] for hypotheses in found]

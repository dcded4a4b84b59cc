"""Drawing captions at random, for users and for self-critical training."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from cutline.kernels.top import top
from cutline.models.beams import Memory, State, Stepper
from cutline.search.beam import Hypothesis
from cutline.search.rules import Rules


@dataclass(frozen=True)
class Sampler:
    rules: Rules
    temperature: float = 1.0
    top_k: int = 0
    top_p: float = 1.0

    def draw(self, logits: Tensor, noise: Tensor) -> Tensor:
        """One word for each row of logits (..., words), given a number in [0, 1) for each."""
        words = None
        if self.top_k or self.top_p < 1:
            logits, words = top(logits, self.top_k or logits.shape[-1])
        chances = (logits / self.temperature).softmax(-1).nan_to_num()
        if self.top_p < 1:
            chances = chances * (chances.cumsum(-1) - chances < self.top_p)
        bounds = chances.cumsum(-1)
        # Noise of exactly 0 would draw the first word, even one that has no chance.
        drawn = torch.searchsorted(bounds, noise[..., None].clamp(min=1e-20) * bounds[..., -1:])
        return (drawn if words is None else words.gather(-1, drawn)).squeeze(-1)

    def log_chance(self, logits: Tensor, targets: Tensor, positions: Tensor) -> Tensor:
        """The log-probability of each target under the distribution that drew it. logits: (tokens, words).

        It knows the temperature and top-k, which are all that training samples with.
        """
        rivals = self.rules.forbid_specials(logits.detach().scatter(1, targets[:, None], -torch.inf))
        end = self.rules.tokenizer.specials.end
        rivals[:, end] = rivals[:, end].masked_fill(positions == 0, -torch.inf)
        if self.top_k:
            # The target was among the top k when it was drawn, whatever rounding says now.
            rivals, words = top(rivals, self.top_k - 1)
            scores = logits.gather(1, torch.cat([targets[:, None], words], 1))
        else:
            scores = torch.cat([logits.gather(1, targets[:, None]), logits], 1)
        ruled_out = F.pad(rivals.isneginf(), (1, 0))
        return (scores.float() / self.temperature).masked_fill(ruled_out, -torch.inf).log_softmax(1)[:, 0]


@torch.no_grad()
def sample(decoder: Stepper, memory: Memory, state: State, sampler: Sampler, noise: Tensor) -> list[list[Hypothesis]]:
    """Captions for each image, with the model's own log-probabilities.

    noise: (images, samples, max_steps) in [0, 1). It is the only randomness, so a caption does not depend on its batch.
    """
    count, samples, max_steps = noise.shape
    device, start, end = noise.device, sampler.rules.tokenizer.specials.start, sampler.rules.tokenizer.specials.end
    images = torch.arange(count, device=device)  # Those that are still in the batch.
    history = torch.full((count, samples, max_steps), end, device=device)
    totals = torch.zeros(count, samples, device=device)
    tokens = torch.full((count, samples), start, device=device)
    beams = decoder.start(memory, state, count * samples, max_steps)
    beams.reorder(images.repeat_interleave(samples))
    for step in range(max_steps):
        logits, _ = beams.step(tokens)
        scores = sampler.rules.apply(logits.log_softmax(-1, dtype=torch.float32), history[images, :, :step])
        ended = tokens == end
        tokens = sampler.draw(scores, noise[images, :, step]).masked_fill(ended, end)
        history[images, :, step] = tokens
        totals[images] += scores.gather(-1, tokens[..., None]).squeeze(-1).masked_fill(ended, 0)
        live = (tokens != end).any(1).nonzero().squeeze(1)
        if not len(live):
            break
        if len(live) <= 0.8 * len(images):
            beams.keep(live)
            beams.reorder(torch.arange(tokens.numel(), device=device).view_as(tokens)[live].flatten())
            images, tokens = images[live], tokens[live]
    return [
        [
            Hypothesis(row[: row.index(end)] if end in row else row, total, end in row)
            for row, total in zip(*pair, strict=True)
        ]
        for pair in zip(history.tolist(), totals.tolist(), strict=True)
    ]

"""What a training step minimises."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from cutline.kernels.linear import unchanging
from cutline.models.decoders.base import Decoder
from cutline.models.encoders.encoder import Encoder
from cutline.models.packing import pack
from cutline.scoring.ngrams import Tokens
from cutline.scoring.references import References, sentence_bleu
from cutline.search.sampling import Sampler, sample
from cutline.text.treebank import tokenize
from cutline.training.batches import Batch

END_WORD = "<end of caption>"  # No token has a space.


class Objective(nn.Module):
    """Holds all that learns. A call gives the loss and the figures to log, as a micro-batch's part of a step's mean."""

    def __init__(self, decoder: Decoder, encoder: Encoder | None = None) -> None:
        super().__init__()
        self.decoder, self.encoder = decoder, encoder
        self.replayable = False

    def features(self, batch: Batch) -> Tensor:
        return self.encoder(batch.images) if self.encoder else batch.images

    def forward(self, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
        raise NotImplementedError


class Likelihood(Objective):
    """Cross-entropy, with label smoothing and the focal weight (Lin et al., 2017)."""

    def __init__(self, decoder: Decoder, encoder: Encoder | None, label_smoothing: float, focal_gamma: float) -> None:
        super().__init__(decoder, encoder)
        self.label_smoothing, self.focal_gamma = label_smoothing, focal_gamma
        self.replayable = decoder.replayable and encoder is None  # An encoder keeps a GPU busy as it is.

    def forward(self, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
        logits, penalty = self.decoder.score_captions(batch.captions, self.features(batch))
        cross_entropy, losses = SmoothedCrossEntropy.apply(logits, batch.captions.targets, self.label_smoothing)
        if self.focal_gamma:
            losses = losses * (-torch.expm1(-cross_entropy)).clamp(min=1e-6) ** self.focal_gamma
        real = batch.captions.targets != batch.captions.pad
        loss = (losses * real).sum() / batch.total_tokens
        figures = {"train_loss": (cross_entropy.detach() * real).sum() / batch.total_tokens}
        if penalty is not None:
            figures["penalty"] = penalty.detach() / batch.total_captions
            loss = loss + penalty / batch.total_captions
        return loss, figures


class SmoothedCrossEntropy(torch.autograd.Function):
    """Each token's plain and smoothed cross-entropy.

    The logits are a step's largest tensor. This turns one copy of them into their gradient in place, where
    autograd's own rules would make five.
    """

    @staticmethod
    def forward(ctx: Any, logits: Tensor, targets: Tensor, smoothing: float) -> tuple[Tensor, Tensor]:
        scores = logits.log_softmax(1, dtype=torch.float32)
        cross_entropy = -scores.gather(1, targets[:, None])[:, 0]
        ctx.save_for_backward(scores, targets)
        ctx.smoothing = smoothing
        return cross_entropy, (1 - smoothing) * cross_entropy - smoothing * scores.mean(1)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        scores, targets = ctx.saved_tensors
        plain, smoothed = (gradient[:, None] for gradient in gradients)
        result = scores.exp_().mul_(plain + smoothed).sub_(smoothed * (ctx.smoothing / scores.shape[1]))
        return result.scatter_add_(1, targets[:, None], -plain - (1 - ctx.smoothing) * smoothed), None, None


class SelfCritical(Objective):
    """Self-critical training (Rennie et al., 2017), with the baseline of Luo (2020)."""

    def __init__(
        self,
        decoder: Decoder,
        references: Sequence[Sequence[str]],
        sampler: Sampler,
        samples: int,
        bleu_weight: float = 0.0,
        likelihood_weight: float = 0.0,
    ) -> None:
        super().__init__(decoder)
        self.tokenizer, self.sampler, self.samples = sampler.rules.tokenizer, sampler, samples
        self.bleu_weight, self.likelihood_weight = bleu_weight, likelihood_weight
        # With the end in the reward, a caption gains nothing by stopping after "with a".
        self.references = References([[[*tokenize(text), END_WORD] for text in group] for group in references])

    def rewards(self, captions: Sequence[Tokens], photos: np.ndarray) -> np.ndarray:
        """Each caption's CIDEr-D, plus `bleu_weight` times its BLEU-4."""
        rewards = self.references.cider(captions, photos)
        if self.bleu_weight:
            rewards += self.bleu_weight * sentence_bleu(self.references.bleu_statistics(captions, photos))
        return rewards

    def forward(self, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
        # Samples must be scored by the very model that drew them, so dropout acts only on the memory that both share.
        memory, state = self.decoder.train().prepare(batch.images)
        self.decoder.eval()
        device = batch.images.device
        noise = torch.rand(len(batch.rows), self.samples, self.tokenizer.max_tokens, device=device)
        with unchanging(self.decoder.parameters()):
            drawn = sample(self.decoder, memory, state, self.sampler, noise)
        words = [tokenize(self.tokenizer.decode(h.tokens)) + [END_WORD] * h.finished for group in drawn for h in group]
        rewards = self.rewards(words, np.repeat(batch.rows, self.samples)).reshape(-1, self.samples)
        # A sample's advantage over the mean of its photo's other samples.
        advantages = (rewards - rewards.mean(1, keepdims=True)) * self.samples / (self.samples - 1)

        # A caption that was drawn several times is scored once, with the sum of its advantages.
        distinct: list[dict[tuple[int, ...], float]] = [{} for _ in drawn]
        for sums, group, group_advantages in zip(distinct, drawn, advantages, strict=True):
            for hypothesis, advantage in zip(group, group_advantages, strict=True):
                caption = (*hypothesis.tokens, *[self.tokenizer.specials.end] * hypothesis.finished)
                sums[caption] = sums.get(caption, 0) + advantage
        captions = pack([list(sums) for sums in distinct], self.tokenizer.specials).to(device)
        padded = [[*sums.values(), *[0] * (captions.most_captions - len(sums))] for sums in distinct]
        weights = torch.tensor(padded, dtype=torch.float32, device=device).flatten()[captions.caption]
        logits, _ = self.decoder(captions, memory, state)
        log_chances = self.sampler.log_chance(logits, captions.targets, captions.positions)
        count = batch.total_images * self.samples
        loss = -(weights * log_chances).sum() / count
        if self.likelihood_weight:  # The reward is blind to case and punctuation, so the references hold them in place.
            logits, _ = self.decoder(batch.captions, memory, state)
            cross_entropy, _ = SmoothedCrossEntropy.apply(logits, batch.captions.targets, 0.0)
            loss = loss + self.likelihood_weight * cross_entropy.sum() / batch.total_captions
        return loss, {"reward": torch.tensor(rewards.sum() / count)}

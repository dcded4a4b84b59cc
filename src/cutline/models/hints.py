"""Hints: how well each word of the vocabulary fits a photo, by SigLIP's own text tower.

A few thousand captions cannot teach what a rare word looks like, and SigLIP already knows. Its text tower reads each
word once, before training, so a hint costs one small product a photo.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from cutline.kernels.linear import Linear, linear

NOISE = 0.5  # In training, on the scores by which words are chosen, so that a decoder cannot learn a photo's by heart.


class Hints(nn.Module):
    def __init__(self, count: int, words: int, channels: int, width: int) -> None:
        super().__init__()
        self.count = min(count, words)
        self.texts, self.centre = nn.Buffer(torch.zeros(words, channels)), nn.Buffer(torch.zeros(channels))
        self.project = Linear(width, width)
        self.marks = nn.Parameter(0.02 * torch.randn(2, width))  # One says "a hint", and the other how strong it is.
        self.gate = nn.Parameter(torch.zeros(width))

    def fill(self, texts: Tensor, photos: Tensor) -> None:
        """From the words' vectors, zero for special tokens, and training photos' pooled vectors."""
        photos = F.normalize(photos.float())
        self.centre.copy_(photos.mean(0))
        spread = (photos @ texts[texts.any(1)].T).std(0, correction=0).mean()
        self.texts.copy_(texts / spread.clamp(min=1e-3))

    def scores(self, pooled: Tensor) -> Tensor:
        """(images, words): by how many standard deviations a word fits this photo better than the usual one."""
        return linear((F.normalize(pooled.float()) - self.centre).to(self.texts.dtype), self.texts)

    def regions(self, scores: Tensor, embeddings: Tensor) -> Tensor:
        """(images, count, width): the best words, for the decoder to attend to beside the photo."""
        best, words = (scores + NOISE * torch.randn_like(scores) if self.training else scores).topk(self.count)
        vectors = self.project(F.embedding(words, embeddings) * embeddings.shape[1] ** 0.5)
        return vectors + self.marks[0] + best[..., None] * self.marks[1]

    def added(self, logits: Tensor, hidden: Tensor, scores: Tensor) -> Tensor:
        """The decoder chooses, at each step, how far to trust the scores."""
        trust = (hidden * self.gate).sum(-1, keepdim=True).sigmoid()
        return torch.addcmul(logits, trust.to(logits.dtype), scores.to(logits.dtype))

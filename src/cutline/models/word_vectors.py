"""First word embeddings from a text tower, so that a rare word starts near the words that are like it."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from cutline.kernels.machine import Machine
from cutline.models.clip import Clip
from cutline.models.decoders.base import Decoder
from cutline.models.published import Published
from cutline.models.siglip import word_vectors
from cutline.text.tokenizer import Tokenizer

SPREAD = 2  # Times that of the random embeddings. At 1, validation loss falls half as far.


def _plain_ids(tokenizer: Tokenizer) -> list[int]:
    return sorted(set(range(len(tokenizer))) - {*tokenizer.specials.never, tokenizer.specials.end})


@torch.no_grad()
def _start_from(vectors: Tensor, ids: list[int], decoder: Decoder, seed: int) -> None:
    table = decoder.word_table
    table[ids] = SPREAD * resized(vectors, table.shape[1], seed) * table[ids].square().mean().sqrt()


def start_from_clip(decoder: Decoder, tokenizer: Tokenizer, machine: Machine, seed: int) -> None:
    """Replace the random embedding of every word but the special ones."""
    ids = _plain_ids(tokenizer)
    _start_from(Clip(machine).texts([tokenizer.decode([id]) for id in ids]), ids, decoder, seed)


def start_from_siglip(
    decoder: Decoder, tokenizer: Tokenizer, source: Published, pooled: Tensor, machine: Machine, seed: int
) -> None:
    """The same, and fill the decoder's hints. `pooled` holds training photos' pooled vectors."""
    assert decoder.hints
    ids, texts = _plain_ids(tokenizer), torch.zeros_like(decoder.hints.texts)
    texts[ids] = word_vectors(source, [tokenizer.decode([id]).strip() for id in ids], machine)
    decoder.hints.fill(texts, pooled)
    _start_from(texts[ids], ids, decoder, seed)


def resized(vectors: Tensor, width: int, seed: int) -> Tensor:
    """(words, channels) to (words, width), with a mean square of 1. Angles about their mean are kept as far as fits."""
    centred = F.normalize(vectors - vectors.mean(0))
    axes = torch.linalg.svd(centred, full_matrices=False).Vh[:width]
    # A random rotation gives each dimension a like share of the variance, most of which lies on the first axes.
    rotation = nn.init.orthogonal_(torch.empty(len(axes), width), generator=torch.Generator().manual_seed(seed))
    return F.rms_norm(centred @ axes.T @ rotation, [width])

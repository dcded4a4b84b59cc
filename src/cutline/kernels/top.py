"""The few largest of many scores."""

import torch
from torch import Tensor
from torch.nn import functional as F

BLOCK = 64


def top(scores: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """As `scores.topk(count)`, or all of them where there are fewer. Ties may come in another order."""
    size = scores.shape[-1]
    if size < 4 * count * BLOCK:
        return scores.topk(min(count, size))
    # They lie in the `count` blocks with the highest maxima, and a maximum costs a fraction of a `topk`.
    blocks = F.pad(scores, (0, -size % BLOCK), value=-torch.inf).unflatten(-1, (-1, BLOCK))
    chosen = blocks.amax(-1).topk(count).indices
    best, places = blocks.gather(-2, chosen[..., None].expand(*chosen.shape, BLOCK)).flatten(-2).topk(count)
    return best, (chosen.gather(-1, places // BLOCK) * BLOCK + places % BLOCK).clamp_(max=size - 1)

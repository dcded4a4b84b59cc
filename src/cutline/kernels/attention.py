"""Attention, by the formula that is fastest on the chip at hand."""

import torch
from torch import Tensor
from torch.nn import functional as F


def split_heads(x: Tensor, parts: int, heads: int) -> tuple[Tensor, ...]:
    """(batch, length, parts * width) to `parts` of (batch, heads, length, width / heads)."""
    shape = (*x.shape[:2], heads, x.shape[2] // (parts * heads))
    return tuple(part.view(shape).transpose(1, 2) for part in (x.chunk(parts, -1) if parts > 1 else [x]))


def attention(query: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None = None) -> Tensor:
    """Heads in, (batch * length, width) out."""
    if (query.is_cpu and query.dtype == torch.bfloat16) or torch.compiler.is_exporting():
        # Here the fused kernel takes three to five times as long as the plain formula, and its ONNX copies the keys.
        scores = (query * query.shape[-1] ** -0.5) @ keys.transpose(2, 3)
        mixed = (scores if mask is None else scores.add_(mask)).softmax(-1) @ values
    elif query.is_cuda and query.shape[2] == 1 and mask is None:
        # The fused kernel spends a whole tile of queries on the single one.
        mixed = (((query * keys).sum(-1, keepdim=True) * query.shape[-1] ** -0.5).softmax(2) * values).sum(2, True)
    else:
        mixed = F.scaled_dot_product_attention(query, keys, values, mask)
    return mixed.transpose(1, 2).reshape(-1, query.shape[1] * query.shape[3])

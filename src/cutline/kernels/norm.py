"""RMS normalisation that also trains quickly on a CPU, where torch has no fused kernel for it."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F


def rms_norm(x: Tensor, weight: Tensor, epsilon: float) -> Tensor:
    """From float32 to the precision of `weight`."""
    if x.is_cpu and x.requires_grad and not weight.requires_grad:
        return _FrozenNorm.apply(x, weight, epsilon)
    return F.rms_norm(x, weight.shape, eps=epsilon).to(weight.dtype) * weight


class _FrozenNorm(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, epsilon: float) -> Tensor:
        scale = (torch.linalg.vector_norm(x, dim=-1, keepdim=True).square() / x.shape[-1] + epsilon).rsqrt()
        ctx.save_for_backward(x, weight, scale)
        return (x * scale).to(weight.dtype).mul_(weight)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        x, weight, scale = ctx.saved_tensors
        gradient = (gradients[0] * weight).float()
        along = torch.linalg.vecdot(gradient, x)[..., None] * scale.square() / x.shape[-1]
        return gradient.addcmul_(x, along, value=-1).mul_(scale), None, None

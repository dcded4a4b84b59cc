"""Dropout that is also quick on a CPU."""

import torch
from torch import Tensor, nn


class Dropout(nn.Dropout):
    """torch draws one random number an element on a CPU, in one thread. This takes four from each 64-bit draw."""

    def forward(self, input: Tensor) -> Tensor:
        if not self.training or not self.p or input.device.type != "cpu":
            return super().forward(input)
        draws = torch.empty((input.numel() + 3) // 4, dtype=torch.int64).random_(-(2**63), None)
        keep = (
            draws.view(torch.int16)[: input.numel()].view(input.shape) >= min(round(self.p * 2**16), 2**16 - 1) - 2**15
        )
        return input * keep.to(input.dtype) * (1 / (1 - self.p))

"""An encoder's linear layers in 8-bit integers, for a CPU and for export. Needs no calibration photos."""

from collections.abc import Callable
from functools import cached_property

import torch
from torch import Tensor, nn

from cutline.kernels.linear import Linear, int8_product

BLOCK = 32
WEIGHT_STEPS = 63  # Without VNNI, x86 adds pairs of products in 16 bits, which 8-bit weights would overflow.
_MIDDLE = torch.tensor([128.5])  # A cast to integers cuts the fraction off, so the half makes it round.


def hadamard(size: int) -> Tensor:
    """An orthonormal matrix whose entries all have one magnitude. `size` is a power of two."""
    matrix = torch.ones(1, 1)
    while len(matrix) < size:
        matrix = torch.kron(torch.tensor([[1.0, 1.0], [1.0, -1.0]]), matrix)
    return matrix / size**0.5


class Int8Linear(nn.Module):
    """A Transformer has a few channels and tokens far larger than the rest, which one scale would round to nothing.

    So inputs and weights take the same rotation, which spreads a channel over its block, and each token has its own
    scale, which also keeps a photo's result apart from the rest of its batch.
    """

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self.weight, self.bias = layer.weight, layer.bias  # Some backbones read these and never call the layer.
        self.gelu = isinstance(layer, Linear) and layer.gelu
        self.rotation = nn.Buffer(hadamard(BLOCK).to(layer.weight.dtype))
        weight = self._rotated(layer.weight.detach().float())
        scale = weight.abs().amax(1).clamp(min=1e-12) / WEIGHT_STEPS
        self.whole_weight = nn.Buffer((weight / scale[:, None]).round_().to(torch.int8).T.contiguous())
        self.scale = nn.Buffer(scale)
        self.step, self.zero = nn.Buffer(torch.tensor(1 / 127)), nn.Buffer(torch.tensor(128, dtype=torch.uint8))

    def _rotated(self, x: Tensor) -> Tensor:
        return (x.reshape(-1, BLOCK) @ self.rotation.to(x.dtype)).view(x.shape)

    @cached_property
    def _product(self) -> Callable[[Tensor, torch.dtype], Tensor]:
        return int8_product(self.whole_weight.T.contiguous(), self.scale / 127)

    def forward(self, x: Tensor) -> Tensor:
        x = self._rotated(x)
        if torch.compiler.is_exporting():
            return self._as_onnx(x)
        peak = x.abs().amax(-1, keepdim=True).clamp_(min=1e-12)
        result = self._product(torch.addcdiv(_MIDDLE, x, peak, value=127).to(torch.uint8), x.dtype)
        result = result.mul_(peak) if self.bias is None else torch.addcmul(self.bias, result, peak, out=result)
        # The exact GELU is six times as quick as its approximation, and far nearer to it than this rounding is.
        return nn.functional.gelu(result) if self.gelu else result

    def _as_onnx(self, x: Tensor) -> Tensor:
        from torch.onnx.ops import symbolic

        peak = torch.maximum(x.amax(-1, keepdim=True), -x.amin(-1, keepdim=True)).clamp(min=1e-12)
        whole = symbolic("QuantizeLinear", (x / peak, self.step, self.zero), dtype=torch.uint8, shape=x.shape)
        shape = (*x.shape[:-1], len(self.scale))
        inputs = (whole, self.whole_weight, self.step, self.scale, self.zero)
        result = peak * symbolic("com.microsoft::MatMulIntegerToFloat", inputs, dtype=x.dtype, shape=shape, version=1)
        result = result if self.bias is None else result + self.bias
        return nn.functional.gelu(result, approximate="tanh") if self.gelu else result


def use_int8(module: nn.Module) -> int:
    """Replace every linear layer whose input divides into blocks, and return how many there were."""
    count = 0
    for parent in list(module.modules()):
        for name, child in parent.named_children():
            if isinstance(child, nn.Linear) and type(child) in (nn.Linear, Linear) and child.in_features % BLOCK == 0:
                setattr(parent, name, Int8Linear(child))
                count += 1
    return count

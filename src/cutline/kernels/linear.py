"""Linear layers that are also quick on a CPU. All calls of torch's private oneDNN and FBGEMM operators are here.

torch multiplies float32 matrices with MKL. On an AMD chip it reaches under half the rate of oneDNN on the few rows of
a search step, and with AVX-512 on large products too. With AVX2 alone it is the quicker on those. In bf16 it lays a
matrix out anew for every product.
"""

import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_CAPABILITY = torch.backends.cpu.get_cpu_capability()
ONEDNN = torch.backends.mkldnn.is_available() and _CAPABILITY in ("AVX2", "AVX512")
ONEDNN_TRAINS = ONEDNN and _CAPABILITY == "AVX512"
MANY_ROWS = 192
_GELU_SLOPE = torch.tensor(2 * (2 / torch.pi) ** 0.5)


class _Copies:
    """A frozen matrix in the forms that products read, each made when it is first needed."""

    def __init__(self, weight: Tensor, halved: bool) -> None:
        key, frozen = id(weight), _frozen
        self._weight = weakref.ref(weight, lambda _: frozen.pop(key, None))
        self.halved, self.half = halved, None
        self.laid_out: dict[tuple[torch.dtype, bool], Tensor] = {}  # By precision, and whether transposed.


_frozen: dict[int, _Copies] = {}  # By the matrix's id: a weak dictionary of tensors takes a tenth of a search step.


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None, gelu: bool = False) -> Tensor:
    """With `gelu`, the result goes through GELU's tanh approximation."""
    onednn = ONEDNN and x.is_cpu and not torch.compiler.is_exporting()
    dtype = torch.get_autocast_dtype("cpu") if onednn and torch.is_autocast_enabled("cpu") else weight.dtype
    plain = onednn and dtype == torch.float32
    frozen = _frozen.get(id(weight)) if plain or (onednn and ONEDNN_TRAINS) else None
    constant = frozen and not (torch.is_grad_enabled() and x.requires_grad)
    if frozen and constant and frozen.halved and plain and not gelu:
        if frozen.half is None:
            frozen.half = torch.ops.quantized.linear_prepack_fp16(weight, bias)
        return torch.ops.quantized.linear_dynamic_fp16(x, frozen.half)
    if plain and not ONEDNN_TRAINS and x.numel() >= MANY_ROWS * x.shape[-1]:
        result = F.linear(x, weight, bias)
    elif constant or (plain and not torch.is_grad_enabled()):
        return _product(x.to(dtype), _layout(weight, dtype), bias, gelu)
    elif frozen or (plain and ONEDNN_TRAINS):
        result = _Product.apply(x.to(dtype), weight, bias)
    else:
        result = F.linear(x, weight, bias)
    if gelu and plain and not result.requires_grad:  # The same function, as a sigmoid is far quicker than a tanh.
        cubic = torch.addcmul(_GELU_SLOPE, result, result, value=0.044715 * _GELU_SLOPE.item()).mul_(result)
        return result.mul_(cubic.sigmoid_())
    return F.gelu(result, approximate="tanh") if gelu else result


class Linear(nn.Linear):
    def __init__(self, inputs: int, outputs: int, bias: bool = True, gelu: bool = False) -> None:
        super().__init__(inputs, outputs, bias)
        self.gelu = gelu

    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias, self.gelu)


def adopt_linears(module: nn.Module) -> None:
    """Make a backbone's own linear layers `Linear`, and fold in the tanh GELU that follows one in timm's `Mlp`."""
    for part in module.modules():
        if type(part) is nn.Linear:
            part.__class__ = Linear
            vars(part)["gelu"] = False
    for mlp in (part for part in module.modules() if type(part).__name__ == "Mlp"):
        if isinstance(mlp.fc1, Linear) and type(mlp.act).__name__ == "GELUTanh":
            mlp.fc1.gelu, mlp.act = True, nn.Identity()


def freeze(weights: Iterable[Tensor], halved: bool = False) -> None:
    """Promise that the weights will not change, so that each matrix is laid out for oneDNN just once.

    With `halved`, float32 products read them rounded to float16. A search step mostly waits for them to arrive.
    """
    for weight in weights:
        if weight.requires_grad_(False).is_cpu and weight.ndim == 2:
            _frozen[id(weight)] = _Copies(weight, halved)


def thaw(weights: Iterable[Tensor]) -> None:
    for weight in weights:
        _frozen.pop(id(weight.requires_grad_(True)), None)


@contextmanager
def unchanging(weights: Iterable[Tensor]) -> Iterator[None]:
    """`freeze`, for a while."""
    freeze(learning := [weight for weight in weights if weight.requires_grad])
    try:
        yield
    finally:
        thaw(learning)


def int8_product(weight: Tensor, scale: Tensor) -> Callable[[Tensor, torch.dtype], Tensor]:
    """Multiplies uint8 rows, in which 128 is zero, by an int8 matrix (outputs, inputs) with a `scale` an output."""
    packed, zeros = torch.ops.onednn.qlinear_prepack(weight, None), torch.zeros(len(scale), dtype=torch.long)
    offset = -128 * scale * weight.sum(1)  # Told of the zero, oneDNN would sum the matrix at every call.
    return lambda x, dtype: torch.ops.onednn.qlinear_pointwise(
        x, 1.0, 0, packed, scale, zeros, offset, 1.0, 0, dtype, "none", [], ""
    )


def _layout(weight: Tensor, dtype: torch.dtype, transposed: bool = False) -> Tensor:
    if id(weight) not in _frozen:
        return weight.T if transposed else weight
    copies = _frozen[id(weight)].laid_out
    if (dtype, transposed) not in copies:
        with torch.inference_mode(False):
            matrix = (weight.T if transposed else weight).detach().to(dtype).contiguous()
            copies[dtype, transposed] = torch.ops.mkldnn._reorder_linear_weight(matrix)
    return copies[dtype, transposed]


def _product(x: Tensor, weight: Tensor, bias: Tensor | None = None, gelu: bool = False) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "gelu" if gelu else "none", [], "tanh" if gelu else "")


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x if weight.requires_grad else None)
        ctx.weight = weight  # A saved tensor may come back as another object, which has no layout.
        return _product(x, _layout(weight, x.dtype), bias)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (x,), (gradient,), needed = ctx.saved_tensors, gradients, ctx.needs_input_grad
        rows = gradient.flatten(0, -2)
        return (
            _product(gradient, _layout(ctx.weight, gradient.dtype, transposed=True)) if needed[0] else None,
            _product(rows.T, x.flatten(0, -2).T) if needed[1] else None,
            rows.sum(0) if needed[2] else None,
        )

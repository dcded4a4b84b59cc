"""Low-rank adaptation (Hu et al., 2022), through peft."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from peft import LoraConfig, get_peft_model
from peft.tuners import lora
from torch import Tensor, nn
from torch.nn import functional as F

from cutline.kernels.linear import Linear, freeze


class Adapted(lora.Linear):
    """peft's layer, with the adapter's product added in place, where peft takes three more passes over the result."""

    def forward(self, x: Tensor, *_: Any, **__: Any) -> Tensor:
        """x: (tokens, channels)."""
        down, up = (part["default"].get_parameter("weight").to(x.dtype) for part in (self.lora_A, self.lora_B))
        return self.base_layer(x).addmm_(F.linear(x, down) * self.scaling["default"], up.T)


@contextmanager
def adapting(model: nn.Module, part: nn.Module, rank: int, alpha: int, dtype: torch.dtype) -> Iterator[None]:
    """Inside, `model` is frozen in `dtype`, and adapters on the linear layers of its `part` learn.

    Afterwards they are merged, in float32, into the weights as they were before.
    """
    before = {weight: weight.data for weight in model.parameters()}
    freeze(model.to(dtype).parameters())
    layers = [name for name, module in part.named_modules() if isinstance(module, nn.Linear)]
    config = LoraConfig(r=rank, lora_alpha=alpha, target_modules=layers)
    config._register_custom_module({Linear: Adapted})  # peft's guide to custom models documents it.
    adapted = get_peft_model(part, config)
    yield
    for weight, data in before.items():
        weight.data = data.to(weight.device)
    adapted.float().merge_and_unload()
    model.load_state_dict(model.state_dict(), assign=True)  # New parameters, which `freeze` has made no promise for.

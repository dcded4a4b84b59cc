"""The encoder: any timm backbone, as a function from pixels to one vector a region."""

import math
import re
from itertools import takewhile
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from cutline.errors import CutlineError
from cutline.files import read_json, write_json
from cutline.kernels.int8 import use_int8
from cutline.kernels.linear import adopt_linears, freeze, thaw
from cutline.models.encoders import siglip
from cutline.models.encoders.scratch import ScratchCNN
from cutline.models.encoders.smolvlm import Tower
from cutline.models.published import Published
from cutline.models.weights import Uninitialised, load_weights, save_weights
from cutline.settings import Settings, Size, parse

ENCODER_FILES = ("encoder.json", "encoder.safetensors")
JOINED = "ensemble"  # The backbone of an encoder that is several.
TRUNK = re.compile(r"blocks|stages|layers|features|(layer|s)\d")  # What timm's families call their stacks of blocks.


class EncoderSpec(Settings):
    """All that rebuilds an encoder and its preprocessing, but for the weights."""

    backbone: str
    options: dict[str, Any]
    pretrained: bool
    size: Size
    mean: tuple[float, float, float]
    std: tuple[float, float, float]
    grid: Size
    pooled: bool
    channels: Size
    source: Published | None = None  # Where the decoder that was published with it lies.

    @property
    def shape(self) -> tuple[int, int]:
        """(regions, channels). The regions are the grid, row by row, and then the pooled vector."""
        return self.grid**2 + self.pooled, self.channels

    @classmethod
    def read(cls, folder: Path) -> "EncoderSpec":
        return parse(cls, read_json(folder / "encoder.json"), str(folder / "encoder.json"))


def build_backbone(name: str, options: dict[str, Any]) -> Any:
    if name == "scratch":
        return ScratchCNN()
    if name == "smolvlm":
        return Tower(**options)
    import timm  # Takes seconds, which a model without it need not wait.

    return timm.create_model(name, num_classes=0, **options)


def as_map(backbone: Any, output: Tensor) -> Tensor:
    """What a backbone's `forward_features` gave, as (images, channels, side, side)."""
    if output.ndim == 3:
        patches = output[:, getattr(backbone, "num_prefix_tokens", 0) :]
        side = math.isqrt(patches.shape[1])
        return patches.unflatten(1, (side, side)).permute(0, 3, 1, 2)
    return output.permute(0, 3, 1, 2) if getattr(backbone, "output_fmt", "") == "NHWC" else output


def find_blocks(backbone: nn.Module) -> list[nn.Module]:
    """The Transformer layers, bottlenecks or inverted residuals of all a backbone's stages, from the bottom up."""

    def within(module: nn.Module) -> list[nn.Module]:
        module = getattr(module, "blocks", module)
        if isinstance(module, nn.Sequential | nn.ModuleList | nn.ModuleDict) or hasattr(module, "b1"):  # RegNet.
            return [block for child in module.children() for block in within(child)]
        return [module] if any(weight.ndim > 1 for weight in module.parameters()) else []

    return [block for name, child in backbone.named_children() if TRUNK.fullmatch(name) for block in within(child)]


class Encoder(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(self, spec: EncoderSpec, backbone: Any) -> None:
        super().__init__()
        self.spec = spec
        self.backbone = backbone
        self.register_buffer("mean", 255 * torch.tensor(spec.mean).view(3, 1, 1), persistent=False)
        self.register_buffer("std", 255 * torch.tensor(spec.std).view(3, 1, 1), persistent=False)
        self.backbone.to(memory_format=torch.channels_last)
        adopt_linears(backbone)
        self._attentions = [module for module in backbone.modules() if getattr(module, "fused_attn", False)]
        self.eval()

    def train(self, mode: bool = True) -> "Encoder":
        """An encoder stays in evaluation mode, so that its BatchNorm statistics never move."""
        return super().train(False)

    def forward(self, pixels: Tensor) -> Tensor:
        """uint8 (images, size, size, 3) to (images, regions, channels)."""
        # In bf16 on a CPU, and in ONNX, fused attention is slower than the plain formula.
        plain = (pixels.is_cpu and torch.is_autocast_enabled("cpu")) or torch.compiler.is_exporting()
        for attention in self._attentions:
            attention.fused_attn = not plain
        output = self.backbone.forward_features((pixels.permute(0, 3, 1, 2) - self.mean) / self.std)
        features = as_map(self.backbone, output)
        if features.shape[-1] != self.spec.grid:
            features = F.adaptive_avg_pool2d(features, self.spec.grid)
        features = features.flatten(2).transpose(1, 2)
        if self.spec.pooled:
            features = torch.cat([features, self.backbone.forward_head(output, pre_logits=True)[:, None]], 1)
        return features

    def for_inference(self, dtype: torch.dtype, int8: bool = False) -> "Encoder":
        """Cast once the weights that autocast would cast at every call. `int8` also quantizes the linear layers."""
        if int8:
            use_int8(self.backbone.to(dtype))
        for module in self.modules():
            if isinstance(module, nn.Linear | nn.Conv2d):
                module.to(dtype)
        freeze(self.parameters())
        return self

    def unfreeze(self, blocks: int | None) -> None:
        """Let the top `blocks` and what follows them learn: everything for None, or without pretrained weights."""
        thaw(self.parameters())
        if blocks is None or not self.spec.pretrained:
            return
        found = find_blocks(self.backbone)
        if blocks and not found:
            raise CutlineError(f"cannot find the blocks of {self.spec.backbone}. Set finetune.blocks to null or 0.")
        if blocks <= len(found):
            first = next(found[-blocks].parameters()) if blocks else None
            freeze(takewhile(lambda weight: weight is not first, self.backbone.parameters()))

    def save(self, folder: Path) -> None:
        write_json(folder / "encoder.json", self.spec.model_dump())
        save_weights(folder / "encoder.safetensors", self.backbone.state_dict())

    @classmethod
    def load(cls, folder: Path) -> "Encoder":
        with Uninitialised():
            encoder = _build(EncoderSpec.read(folder), folder)
        load_weights(folder / "encoder.safetensors", encoder.backbone)
        encoder.backbone.to(memory_format=torch.channels_last)
        return encoder


def _build(spec: EncoderSpec, folder: Path) -> Encoder:
    if spec.backbone == JOINED:
        from cutline.models.encoders.joined import Joined

        members = parse(list[EncoderSpec], spec.options.get("members"), str(folder / "encoder.json"))
        return Joined.of([_build(member, folder) for member in members])
    if ":" in spec.backbone or any(key.startswith(("pretrained", "checkpoint")) for key in spec.options):
        raise CutlineError(f"{folder} is not a Cutline model: its encoder.json points to weights outside it.")
    if (spec.backbone, spec.options) == (siglip.BACKBONE, {"act_layer": "gelu_tanh", "img_size": spec.size}):
        return Encoder(spec, siglip.Siglip(spec.size))
    return Encoder(spec, build_backbone(spec.backbone, spec.options))

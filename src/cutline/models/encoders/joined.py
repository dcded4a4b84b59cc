"""The different encoders of an ensemble, as one."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from cutline.models.encoders.encoder import JOINED, Encoder, EncoderSpec


class Joined(Encoder):
    """Their channels stand side by side, and one with fewer regions is padded with zeros."""

    @classmethod
    def of(cls, members: Sequence[Encoder]) -> "Joined":
        specs = [member.spec for member in members]
        spec = EncoderSpec(
            backbone=JOINED,
            options={"members": [spec.model_dump() for spec in specs]},
            pretrained=all(spec.pretrained for spec in specs),
            size=max(spec.size for spec in specs),
            mean=(0, 0, 0),
            std=(1, 1, 1),
            grid=max(spec.grid for spec in specs),
            pooled=any(spec.pooled for spec in specs),
            channels=sum(spec.channels for spec in specs),
        )
        return cls(spec, nn.ModuleList(members))

    def forward(self, pixels: Tensor) -> Tensor:
        parts = []
        for member in self.backbone:
            own = pixels
            if (size := member.spec.size) != self.spec.size:
                own = F.interpolate(pixels.permute(0, 3, 1, 2).float(), size, mode="bicubic", antialias=True)
                own = own.clamp(0, 255).permute(0, 2, 3, 1)
            parts.append(F.pad(member(own).float(), (0, 0, 0, self.spec.shape[0] - member.spec.shape[0])))
        return torch.cat(parts, 2)

    def unfreeze(self, blocks: int | None) -> None:
        for member in self.backbone:
            member.unfreeze(blocks)

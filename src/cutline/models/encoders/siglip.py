"""SigLIP's Transformer (Zhai et al., 2023). A saved one runs without timm, whose import is a third of a cold start."""

from functools import partial
from typing import Any

from torch import Tensor, empty, nn

from cutline.kernels.attention import attention, split_heads
from cutline.kernels.linear import Linear

BACKBONE, PATCH, WIDTH, HEADS, LAYERS, EPSILON = "vit_base_patch16_siglip_224", 16, 768, 12, 12, 1e-6
TIMM_NAMES = {  # Those of a block's weights in a file.
    "attention_norm": "norm1",
    "attention_in": "attn.qkv",
    "attention_out": "attn.proj",
    "feed_forward.0": "norm2",
    "feed_forward.1": "mlp.fc1",
    "feed_forward.2": "mlp.fc2",
}


class Block(nn.Module):
    def __init__(self, width: int, heads: int, feed_forward: int, epsilon: float) -> None:
        super().__init__()
        self.heads, self.attention_norm = heads, nn.LayerNorm(width, epsilon)
        self.attention_in, self.attention_out = Linear(width, 3 * width), Linear(width, width)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(width, epsilon), Linear(width, feed_forward, gelu=True), Linear(feed_forward, width)
        )

    def forward(self, x: Tensor) -> Tensor:
        """x: (images, patches, width)."""
        mixed = attention(*split_heads(self.attention_in(self.attention_norm(x)), 3, self.heads))
        x = x + self.attention_out(mixed).view_as(x)
        return x + self.feed_forward(x)


class Pool(nn.Module):
    """One learnt query attends to the patches."""

    def __init__(self) -> None:
        super().__init__()
        self.latent = nn.Parameter(empty(1, 1, WIDTH))
        self.q, self.kv, self.proj = Linear(WIDTH, WIDTH), Linear(WIDTH, 2 * WIDTH), Linear(WIDTH, WIDTH)
        self.norm = nn.LayerNorm(WIDTH, EPSILON)
        self.mlp = nn.ModuleDict({"fc1": Linear(WIDTH, 4 * WIDTH, gelu=True), "fc2": Linear(4 * WIDTH, WIDTH)})

    def forward(self, x: Tensor) -> Tensor:
        query = self.q(self.latent).expand(x.shape[0], -1, -1)
        x = self.proj(attention(*split_heads(query, 1, HEADS), *split_heads(self.kv(x), 2, HEADS)))
        return x + self.mlp["fc2"](self.mlp["fc1"](self.norm(x)))


class Siglip(nn.Module):
    """timm's `BACKBONE` with the tanh GELU. It reads and writes timm's weights, and has no first ones of its own."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.pos_embed = nn.Parameter(empty(1, (size // PATCH) ** 2, WIDTH))
        self.patch_embed = nn.ModuleDict({"proj": nn.Conv2d(3, WIDTH, PATCH, PATCH)})
        self.blocks = nn.Sequential(*(Block(WIDTH, HEADS, 4 * WIDTH, EPSILON) for _ in range(LAYERS)))
        self.norm, self.attn_pool = nn.LayerNorm(WIDTH, EPSILON), Pool()
        for block in self.blocks:
            block.register_state_dict_post_hook(partial(_rename, TIMM_NAMES))
            block.register_load_state_dict_pre_hook(partial(_rename, {v: k for k, v in TIMM_NAMES.items()}))

    def forward_features(self, pixels: Tensor) -> Tensor:
        return self.norm(self.blocks(self.patch_embed["proj"](pixels).flatten(2).transpose(1, 2) + self.pos_embed))

    def forward_head(self, x: Tensor, pre_logits: bool) -> Tensor:
        return self.attn_pool(x)


def _rename(names: dict[str, str], block: nn.Module, weights: dict[str, Tensor], prefix: str, *_: Any) -> None:
    for old, new in names.items():
        for kind in ("weight", "bias"):
            if (key := f"{prefix}{old}.{kind}") in weights:
                weights[f"{prefix}{new}.{kind}"] = weights.pop(key)

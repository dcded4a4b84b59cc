"""SmolVLM's vision tower and connector (Marafioti et al., 2025), on one tile."""

from typing import Any

import torch
from torch import Tensor, nn

from cutline.kernels.linear import Linear
from cutline.models.encoders.siglip import Block
from cutline.models.published import Renaming

_LAYER = "model.vision_model.encoder.layers.#"
NAMES = Renaming(
    {
        "patches": "model.vision_model.embeddings.patch_embedding",
        "places": "model.vision_model.embeddings.position_embedding",
        "blocks.#.attention_norm": f"{_LAYER}.layer_norm1",
        "blocks.#.attention_in": f"{_LAYER}.self_attn.{{q,k,v}}_proj",
        "blocks.#.attention_out": f"{_LAYER}.self_attn.out_proj",
        "blocks.#.feed_forward.0": f"{_LAYER}.layer_norm2",
        "blocks.#.feed_forward.1": f"{_LAYER}.mlp.fc1",
        "blocks.#.feed_forward.2": f"{_LAYER}.mlp.fc2",
        "norm": "model.vision_model.post_layernorm",
        "connector": "model.connector.modality_projection.proj",
    }
)


def tower_options(config: Any) -> dict[str, Any]:
    """The arguments of `Tower`, from transformers' configuration."""
    vision = config.vision_config
    return {
        "side": vision.image_size // vision.patch_size,
        "patch": vision.patch_size,
        "width": vision.hidden_size,
        "heads": vision.num_attention_heads,
        "feed_forward": vision.intermediate_size,
        "layers": vision.num_hidden_layers,
        "epsilon": vision.layer_norm_eps,
        "merge": config.scale_factor,
        "channels": config.text_config.hidden_size,
    }


class Tower(nn.Module):
    """A SigLIP Transformer whose patches are merged, `merge` a side, into a language model's input vectors."""

    def __init__(self, side: int, patch: int, width: int, layers: int, merge: int, channels: int, **block: Any) -> None:
        super().__init__()
        self.grid, self.merge = side // merge, merge
        self.patches, self.places = nn.Conv2d(3, width, patch, patch), nn.Embedding(side**2, width)
        self.blocks = nn.Sequential(*(Block(width, **block) for _ in range(layers)))
        self.norm, self.connector = nn.LayerNorm(width, block["epsilon"]), Linear(merge**2 * width, channels, False)

    def forward_features(self, pixels: Tensor) -> Tensor:
        x = self.patches(pixels).flatten(2).transpose(1, 2)
        x = x + self.places.weight.to(x.dtype)
        # One photo's activations fill a CPU's cache.
        parts = x.split(1) if x.is_cpu and not torch.compiler.is_exporting() else [x]
        x = self.norm(torch.cat([self.blocks(part) for part in parts]))
        cells = x.unflatten(1, (self.grid, self.merge, self.grid, self.merge)).transpose(2, 3)
        return self.connector(cells.flatten(3).flatten(1, 2))

"""A layer of a language model of the Llama, Qwen2 or Qwen3 family."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from cutline.errors import CutlineError
from cutline.kernels.attention import attention
from cutline.kernels.linear import Linear
from cutline.kernels.norm import rms_norm
from cutline.settings import Positive, Settings, Size

FAMILIES = ("llama", "qwen2", "qwen3")
Rotation = tuple[Tensor, Tensor]  # Cosines and signed sines, each (tokens, 1, head_width).


class Architecture(Settings):
    width: Size
    layers: Size
    heads: Size
    key_heads: Size
    head_width: Size
    feed_forward: Size
    epsilon: Positive
    rotary_base: Positive
    attention_bias: bool
    head_norms: bool

    @classmethod
    def of(cls, config: Any) -> "Architecture":
        """From transformers' configuration."""
        plain = config.model_type in FAMILIES and config.rope_parameters["rope_type"] == "default"
        if not plain or config.hidden_act != "silu" or getattr(config, "sliding_window", None):
            raise CutlineError(
                f"cannot run this {config.model_type} language model. The families are {', '.join(FAMILIES)}, "
                "with plain rotary positions, SiLU and no sliding window."
            )
        return cls(
            width=config.hidden_size,
            layers=config.num_hidden_layers,
            heads=config.num_attention_heads,
            key_heads=config.num_key_value_heads,
            head_width=getattr(config, "head_dim", config.hidden_size // config.num_attention_heads),
            feed_forward=config.intermediate_size,
            epsilon=config.rms_norm_eps,
            rotary_base=config.rope_parameters["rope_theta"],
            attention_bias=config.model_type == "qwen2",
            head_norms=config.model_type == "qwen3",
        )

    def rotation(self, positions: Tensor, dtype: torch.dtype) -> Rotation:
        """Rotary position embeddings (Su et al., 2021) for positions (tokens,)."""
        pairs = torch.arange(0, self.head_width, 2, device=positions.device)
        angles = positions[:, None, None] * self.rotary_base ** (-pairs / self.head_width)
        return angles.cos().repeat(1, 1, 2).to(dtype), torch.cat([-angles.sin(), angles.sin()], -1).to(dtype)


class Norm(nn.RMSNorm):
    """Reads the float32 residual stream, and gives the precision of the weights."""

    def forward(self, x: Tensor) -> Tensor:
        assert self.eps
        return rms_norm(x.float(), self.weight, self.eps)


class Layer(nn.Module):
    def __init__(self, sizes: Architecture) -> None:
        super().__init__()
        self.sizes, width, head = sizes, sizes.width, sizes.head_width
        self.attention_norm, self.feed_forward_norm = Norm(width, sizes.epsilon), Norm(width, sizes.epsilon)
        self.attention_in = Linear(width, (sizes.heads + 2 * sizes.key_heads) * head, sizes.attention_bias)
        self.attention_out = Linear(sizes.heads * head, width, False)
        self.up, self.down = Linear(width, 2 * sizes.feed_forward, False), Linear(sizes.feed_forward, width, False)
        if sizes.head_norms:
            self.query_norm, self.key_norm = Norm(head, sizes.epsilon), Norm(head, sizes.epsilon)

    def project(self, x: Tensor, rotation: Rotation) -> tuple[Tensor, Tensor]:
        """From x (tokens, width): queries (tokens, heads, head_width), and keys then values in the same form."""
        sizes, (cosines, sines) = self.sizes, rotation
        heads = self.attention_in(self.attention_norm(x)).unflatten(1, (-1, sizes.head_width))
        rotated, values = heads.split_with_sizes([sizes.heads + sizes.key_heads, sizes.key_heads], 1)
        if sizes.head_norms:
            queries, keys = rotated.split_with_sizes([sizes.heads, sizes.key_heads], 1)
            rotated = torch.cat([self.query_norm(queries), self.key_norm(keys)], 1)
        rotated = torch.addcmul(rotated * cosines, rotated.roll(sizes.head_width // 2, 2), sines)
        queries, keys = rotated.split_with_sizes([sizes.heads, sizes.key_heads], 1)
        return queries, torch.cat([keys, values.to(keys.dtype)], 1)

    def attend(self, queries: Tensor, seen: Tensor, mask: Tensor) -> Tensor:
        """What `project` gave, as (images, length, ...), to (images * length, heads * head_width)."""
        keys, values = seen.transpose(1, 2).repeat_interleave(self.sizes.heads // self.sizes.key_heads, 1).chunk(2, 1)
        return attention(queries.transpose(1, 2), keys, values, mask)

    def finish(self, x: Tensor, mixed: Tensor) -> Tensor:
        """The rest of the layer, given what attention gathered."""
        x = x + self.attention_out(mixed)
        gate, up = self.up(self.feed_forward_norm(x)).chunk(2, 1)
        return x + self.down(F.silu(gate) * up)

    def step(
        self, x: Tensor, rotation: Rotation, prefix: Tensor, extend: Callable[[Tensor], Tensor]
    ) -> tuple[Tensor, Tensor]:
        """One more token for each beam. Also gives its attention (images, key_heads, beams, group, prefix).

        x: (images * beams, width). prefix: (images, 2 * key_heads, prefix, head_width), which an image's beams share.
        """
        (images, _, length, width), heads = prefix.shape, self.sizes.key_heads
        group = self.sizes.heads // heads
        queries, present = self.project(x, rotation)
        past = extend(present.flatten(1)[:, None]).unflatten(2, (2 * heads, width)).transpose(1, 2)
        queries = (queries * width**-0.5).view(-1, heads, group, width)

        def by_image(x: Tensor) -> Tensor:
            return x.unflatten(0, (images, -1)).transpose(1, 2)

        shared = (by_image(queries).flatten(2, 3) @ prefix[:, :heads].mT).unflatten(2, (-1, group))
        weights = torch.cat([shared, by_image(queries @ past[:, :heads].mT)], 4).softmax(4)
        shared, own = weights[..., :length], weights[..., length:].transpose(1, 2).flatten(0, 1)
        mixed = (shared.flatten(2, 3) @ prefix[:, heads:]).unflatten(2, (-1, group)) + by_image(own @ past[:, heads:])
        return self.finish(
            x, mixed.transpose(1, 2).reshape(x.shape[0], -1).to(self.attention_norm.weight.dtype)
        ), shared

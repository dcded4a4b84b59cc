"""A pre-norm Transformer decoder (Vaswani et al., 2017), with optional self-attention over the regions."""

from collections.abc import Callable
from functools import partial
from typing import Self

import torch
from pydantic import model_validator
from torch import Tensor, nn
from torch.nn import functional as F

from cutline.kernels.attention import attention, split_heads
from cutline.kernels.dropout import Dropout
from cutline.kernels.linear import Linear, linear
from cutline.kernels.machine import Machine
from cutline.models.beams import Beams, CachingStepper, Extend, Memory, State
from cutline.models.decoders.base import Decoder, Shapes
from cutline.models.hints import Hints
from cutline.models.packing import Packed, spread
from cutline.settings import Count, Settings, Share, Size


class TransformerSettings(Settings):
    width: Size
    heads: Size
    feed_forward: Size
    layers: Size
    encoder_layers: Count
    dropout: Share
    region_dropout: Share
    hints: Count = 0

    @model_validator(mode="after")
    def heads_divide_width(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"width ({self.width}) must be a multiple of heads ({self.heads})")
        return self


class Layer(nn.Module):
    """Self-attention and a feed-forward block. Alone, it is an encoder layer."""

    def __init__(self, settings: TransformerSettings) -> None:
        super().__init__()
        width, self.heads = settings.width, settings.heads
        self.self_in = nn.Sequential(nn.LayerNorm(width), Linear(width, 3 * width))
        self.self_out = Linear(width, width)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(width),
            Linear(width, settings.feed_forward),
            nn.GELU(),
            Linear(settings.feed_forward, width),
        )
        self.drop = Dropout(settings.dropout)

    def encode(self, x: Tensor) -> Tensor:
        """x: (images, regions, width)."""
        x = x + self.drop(self.self_out(attention(*split_heads(self.self_in(x), 3, self.heads)))).view_as(x)
        return x + self.drop(self.feed_forward(x))


class DecoderLayer(Layer):
    def __init__(self, settings: TransformerSettings) -> None:
        super().__init__(settings)
        width = settings.width
        self.cross_in = nn.Sequential(nn.LayerNorm(width), Linear(width, width))
        self.cross_memory = Linear(width, 2 * width)
        self.cross_out = Linear(width, width)

    def forward(self, x: Tensor, captions: Packed, mask: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        """x: (tokens, width). Only attention sees padding, with an image's captions end to end in one row."""

        def by_image(x: Tensor, parts: int) -> tuple[Tensor, ...]:
            return split_heads(spread(x, captions.slot, captions.images, captions.most_tokens), parts, self.heads)

        query, own_keys, own_values = by_image(self.self_in(x), 3)
        x = x + self.drop(self.self_out(attention(query, own_keys, own_values, mask).index_select(0, captions.slot)))
        (query,) = by_image(self.cross_in(x), 1)
        x = x + self.drop(self.cross_out(attention(query, keys, values).index_select(0, captions.slot)))
        return x + self.drop(self.feed_forward(x))

    def step(
        self, x: Tensor, extend: Callable[[Tensor], Tensor], memory: Memory, attend: bool
    ) -> tuple[Tensor, Tensor | None]:
        """x: (images * beams, width). With `attend`, also returns (images, heads, beams, regions)."""
        width = x.shape[1]
        query, present = self.self_in(x)[:, None].split_with_sizes([width, 2 * width], -1)
        past = extend(present)
        x = x + self.self_out(attention(*split_heads(query, 1, self.heads), *split_heads(past, 2, self.heads)))
        # An image's beams are so many queries on its one memory.
        query = self.cross_in(x).view(memory[0].shape[0], -1, width)
        seen, weights = self._look(query, *memory) if len(memory) == 1 else self._look_up(query, attend, *memory)
        x = x + self.cross_out(seen)
        return x + self.feed_forward(x), weights

    def _look_up(self, query: Tensor, attend: bool, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor | None]:
        (query,) = split_heads(query, 1, self.heads)
        weights = (query @ keys.transpose(2, 3) * query.shape[-1] ** -0.5).softmax(-1) if attend else None
        return attention(query, keys, values), weights

    def _look(self, query: Tensor, regions: Tensor) -> tuple[Tensor, Tensor]:
        """The same attention without keys or values: their matrices act on the few queries, not on the many regions.

        The keys' bias adds the same to every score, so it drops out.
        """
        (images, beams, width), heads = query.shape, self.heads
        to_keys, to_values = self.cross_memory.weight.view(2, heads, -1, width)
        wide = (query * (width // heads) ** -0.5).view(images * beams, heads, -1).transpose(0, 1) @ to_keys
        weights = (wide.transpose(0, 1).reshape(images, -1, width) @ regions.mT).softmax(-1)
        seen = (weights @ regions).view(-1, heads, width).transpose(0, 1) @ to_values.mT
        seen = seen.transpose(0, 1).reshape(-1, width) + self.cross_memory.bias[width:]
        return seen, weights.view(images, beams, heads, -1).transpose(1, 2)


class Transformer(Decoder, CachingStepper):
    settings_type = TransformerSettings
    replayable = True

    def __init__(self, settings: TransformerSettings, shapes: Shapes) -> None:
        super().__init__(settings, shapes)
        width = settings.width
        self.project = nn.Sequential(
            nn.LayerNorm(shapes.channels), Linear(shapes.channels, width), nn.GELU(), Dropout(settings.dropout)
        )
        self.places = nn.Parameter(0.02 * torch.randn(shapes.regions, width))
        self.encoder_layers = [Layer(settings) for _ in range(settings.encoder_layers)]
        self.layers = [DecoderLayer(settings) for _ in range(settings.layers)]
        self.encoder, self.decoder = nn.ModuleList(self.encoder_layers), nn.ModuleList(self.layers)
        self.memory_norm = nn.LayerNorm(width)
        self.words = nn.Parameter(0.02 * torch.randn(shapes.words, width))  # Also the output projection.
        self.positions = nn.Parameter(0.02 * torch.randn(shapes.positions, width))
        self.drop = Dropout(settings.dropout)
        self.norm = nn.LayerNorm(width)
        self.hints = Hints(settings.hints, shapes.words, shapes.channels, width) if settings.hints else None

    def search_dtype(self, machine: Machine, fast: bool = False) -> torch.dtype:
        return machine.dtype if fast else torch.float32

    def begin(self, features: Tensor, beams: int, steps: int) -> Beams:
        """A single beam reads keys and values too few times to repay their making."""
        return self.start(*self.prepare(features, keyed=beams > 1), len(features) * beams, steps)

    def prepare(self, features: Tensor, keyed: bool = True) -> tuple[Memory, State]:
        """The memory is each layer's keys and values if `keyed`, and else the regions, which only search can read.

        With 16-bit weights it is always the regions, which then search faster. The scores of any hints come last.
        """
        scores = [self.hints.scores(features[:, -1])] if self.hints else []
        images, regions, _ = features.shape
        places: Tensor = self.places
        if self.training and self.settings.region_dropout:
            # The regions are removed, not masked, so they cost nothing.
            count = max(1, round(regions * (1 - self.settings.region_dropout)))
            kept = torch.rand(images, regions, device=features.device).argsort(1)[:, :count]
            features = features[torch.arange(images, device=features.device)[:, None], kept]
            places = F.embedding(kept, places)
        x = self.project(features.to(self.words.dtype)) + places
        for encoder_layer in self.encoder_layers:
            x = encoder_layer.encode(x)
        x = self.memory_norm(torch.cat([x, self.hints.regions(scores[0], self.words)], 1) if self.hints else x)
        if torch.is_autocast_enabled(x.device.type):  # Once for all layers.
            x = x.to(torch.get_autocast_dtype(x.device.type))
        memory = [x]
        if keyed and self.words.dtype == torch.float32:
            memory = [part for layer in self.layers for part in split_heads(layer.cross_memory(x), 2, layer.heads)]
        past = memory[0].new_zeros(images, 0, 2 * self.settings.width)
        return [*memory, *scores], [features.new_zeros(images, dtype=torch.long), *[past] * len(self.layers)]

    def _embed(self, tokens: Tensor, positions: Tensor) -> Tensor:
        return F.embedding(tokens, self.words) * self.settings.width**0.5 + F.embedding(positions, self.positions)

    def forward(self, captions: Packed, memory: Memory, state: State) -> tuple[Tensor, None]:
        mask = captions.mask(memory[0].dtype)
        x = self.drop(self._embed(captions.inputs, captions.positions))
        for number, layer in enumerate(self.layers):
            x = layer(x, captions, mask, *memory[2 * number : 2 * number + 2])
        return self._logits(x, memory[-1].index_select(0, captions.image) if self.hints else None), None

    def _logits(self, x: Tensor, scores: Tensor | None) -> Tensor:
        logits = linear(x := self.norm(x), self.words)
        return self.hints.added(logits, x, scores) if self.hints and scores is not None else logits

    def beam_bytes(self, steps: int) -> int:
        return 16 * steps * len(self.layers) * self.settings.width

    def read(
        self, tokens: Tensor, positions: Tensor, memory: Memory, extend: Extend, attend: bool
    ) -> tuple[Tensor, Tensor | None]:
        x, maps = self._embed(tokens.flatten(), positions), []
        for number, layer in enumerate(self.layers):
            own = memory[2 * number : 2 * number + 2] if memory[0].ndim == 4 else memory[:1]
            x, weights = layer.step(x, partial(extend, number), own, attend)
            maps += [] if weights is None else [weights[..., : self.shapes.regions]]
        logits = self._logits(x.view(*tokens.shape, -1), memory[-1][:, None] if self.hints else None)
        return logits, torch.cat(maps, 1).mean(1) if attend else None

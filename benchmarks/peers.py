"""The default captioner in transformers. It imports nothing of Cutline's, so that it can be timed from a cold start."""

import sys
import warnings
from copy import deepcopy
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import (
    DynamicCache,
    EncoderDecoderCache,
    MBartForCausalLM,
    SiglipImageProcessor,
    SiglipVisionModel,
    StaticCache,
)


class Peer(nn.Module):
    """SigLIP, a projection of its regions, and mBART's decoder, which is a pre-norm Transformer."""

    def __init__(self, folder: Path, dtype: torch.dtype = torch.float32, with_encoder: bool = True) -> None:
        super().__init__()
        self.decoder = MBartForCausalLM.from_pretrained(folder / "decoder", dtype=dtype)
        self.decoder.model.decoder.layernorm_embedding = nn.Identity()
        self.encoder: Any = SiglipVisionModel.from_pretrained(folder / "encoder", dtype=dtype) if with_encoder else None
        self.processor = SiglipImageProcessor()
        weights = load_file(folder / "projection.safetensors")
        width, channels = weights["project.1.weight"].shape
        self.project = nn.Sequential(nn.LayerNorm(channels), nn.Linear(channels, width), nn.GELU(), nn.Dropout(0.1))
        self.places, self.memory_norm = nn.Parameter(weights["places"].clone()), nn.LayerNorm(width)
        self.load_state_dict(weights, strict=False)
        self.to(dtype).eval()
        self.static: dict[int, Any] | None = None  # Caches by their rows, where they are static.

    def in_8_bits(self) -> "Peer":
        """A copy that shares the encoder, whose real weights do not survive this rounding. For a CPU."""
        other = deepcopy(self, {id(self.encoder): None}).float()
        with warnings.catch_warnings(action="ignore"):  # torchao replaces it, but is far slower without VNNI.
            torch.ao.quantization.quantize_dynamic(other, {nn.Linear}, inplace=True)
        other.encoder = self.encoder
        return other

    def encode(self, pixels: Tensor) -> Tensor:
        output = self.encoder(pixels.to(self.places.device, self.encoder.dtype))
        return torch.cat([output.last_hidden_state, output.pooler_output[:, None]], 1)

    def memory(self, features: Tensor) -> Tensor:
        """Once a photo. Training leaves out half of the regions."""
        features = features.to(self.places)
        places: Tensor = self.places
        if self.training:
            kept = torch.rand(features.shape[:2], device=places.device).argsort(1)[:, : features.shape[1] // 2]
            features, places = features.take_along_dim(kept[..., None], 1), F.embedding(kept, places)
        return self.memory_norm(self.project(features) + places)

    def forward(self, memory: Tensor, tokens: Tensor) -> Tensor:
        """Padding lies at the end, so it needs no mask."""
        memory = memory.repeat_interleave(len(tokens) // len(memory), 0)
        return self.decoder(tokens, encoder_hidden_states=memory, use_cache=False).logits

    @torch.no_grad()
    def generate(self, memory: Tensor, **options: Any) -> Tensor:
        start = torch.full((len(memory), 1), self.decoder.config.bos_token_id, device=memory.device)
        rows = len(memory) * options.get("num_beams", options.get("num_return_sequences", 1))
        cache = self._cache(rows, memory.shape[1])
        return self.decoder.generate(start, encoder_hidden_states=memory, cache=cache, **options)

    def _cache(self, rows: int, regions: int) -> Any:
        """Left to itself, a decoder-only model would put both attentions in one cache."""
        if self.static is None:
            return EncoderDecoderCache(DynamicCache(), DynamicCache())
        if rows not in self.static:
            sizes = self.decoder.generation_config.max_new_tokens + 1, regions
            self.static[rows] = EncoderDecoderCache(*(StaticCache(self.decoder.config, size) for size in sizes))
        self.static[rows].reset()
        return self.static[rows]

    @torch.no_grad()
    def search(self, features: Tensor, beam_size: int) -> list[list[int]]:
        beams = {"num_beams": beam_size, "length_penalty": 0.7, "early_stopping": True} if beam_size > 1 else {}
        special = self.decoder.config.eos_token_id, self.decoder.config.pad_token_id
        rows = self.generate(self.memory(features), **beams)[:, 1:].tolist()
        return [[token for token in row if token not in special] for row in rows]

    @torch.no_grad()
    def caption(self, paths: list[str]) -> list[list[int]]:
        """JPEGs are decoded at a reduced size, as Pillow's docs offer, and encoded a few at a time on a CPU."""
        images = [Image.open(path) for path in paths]
        for image in images:
            image.draft("RGB", (224, 224))
        pixels = self.processor(images, return_tensors="pt")["pixel_values"]
        return self.search(torch.cat([*map(self.encode, pixels.split(128 if self.places.is_cuda else 8))]), 3)


if __name__ == "__main__":
    folder, photo, device, dtype = sys.argv[1:]
    print(Peer(Path(folder), getattr(torch, dtype)).to(device).caption([photo]))

"""SmolVLM's language model (Marafioti et al., 2025). Its memory is the keys and values of the photo and the prompt."""

from contextlib import AbstractContextManager, nullcontext
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Annotated, Any, Self

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F

from cutline.errors import CutlineError
from cutline.kernels.linear import Linear
from cutline.kernels.machine import Machine
from cutline.models.beams import CachingStepper, Extend, Memory, State
from cutline.models.decoders.base import Decoder, Shapes
from cutline.models.encoders.encoder import EncoderSpec
from cutline.models.llama import Architecture, Layer, Norm
from cutline.models.packing import Packed, spread
from cutline.models.published import Published, Renaming
from cutline.models.weights import Uninitialised
from cutline.settings import Settings, Size
from cutline.text.pretrained import Pretrained
from cutline.text.tokenizer import Prompt

_LAYER = "model.text_model.layers.#"
NAMES = Renaming(
    {
        "words": "model.text_model.embed_tokens",
        "stack.#.attention_norm": f"{_LAYER}.input_layernorm",
        "stack.#.attention_in": f"{_LAYER}.self_attn.{{q,k,v}}_proj",
        "stack.#.query_norm": f"{_LAYER}.self_attn.q_norm",
        "stack.#.key_norm": f"{_LAYER}.self_attn.k_norm",
        "stack.#.attention_out": f"{_LAYER}.self_attn.o_proj",
        "stack.#.feed_forward_norm": f"{_LAYER}.post_attention_layernorm",
        "stack.#.up": f"{_LAYER}.mlp.{{gate,up}}_proj",
        "stack.#.down": f"{_LAYER}.mlp.down_proj",
        "norm": "model.text_model.norm",
        "output": "lm_head",
    }
)


class SmolVLMSettings(Settings):
    prompt: Annotated[str, Field(min_length=1)]
    rank: Size
    alpha: Size
    architecture: Architecture | None = None  # The published model's, once that has been read.


class SmolVLM(Decoder, CachingStepper):
    settings_type = SmolVLMSettings
    backbone = "smolvlm"

    def __init__(self, settings: SmolVLMSettings, shapes: Shapes) -> None:
        super().__init__(settings, shapes)
        if not settings.architecture:
            raise CutlineError("the settings of this smolvlm model lack its architecture.")
        self.sizes = settings.architecture
        self.words = nn.Embedding(shapes.words, self.sizes.width)
        self.layers = [Layer(self.sizes) for _ in range(self.sizes.layers)]
        self.stack = nn.ModuleList(self.layers)
        self.norm = Norm(self.sizes.width, self.sizes.epsilon)
        self.output = Linear(self.sizes.width, shapes.words, False)

    @classmethod
    def own_tokenizer(cls, settings: SmolVLMSettings, source: Published) -> Pretrained:
        definition = source.fetch("tokenizer.json").read_text("utf-8")
        return Pretrained(definition, source.smolvlm_config().text_config.vocab_size, settings.prompt)

    @classmethod
    def create(cls, settings: SmolVLMSettings, shapes: Shapes, encoder: EncoderSpec) -> Self:
        assert encoder.source
        sizes = Architecture.of(encoder.source.smolvlm_config().text_config)
        with Uninitialised() if encoder.pretrained else nullcontext():
            decoder = cls(settings.model_copy(update={"architecture": sizes}), shapes)
        if encoder.pretrained:
            weights = encoder.source.weights()
            NAMES.take({"lm_head.weight": weights["model.text_model.embed_tokens.weight"]} | weights, decoder)
        return decoder

    def learning(self, machine: Machine) -> AbstractContextManager[None]:
        from cutline.models.lora import adapting  # peft takes seconds to import.

        self.to(machine.device)
        return adapting(self, self.stack, self.settings.rank, self.settings.alpha, self.search_dtype(machine))

    def search_dtype(self, machine: Machine, fast: bool = False) -> torch.dtype:
        """Never fp16, whose range is too small for the residual stream."""
        return torch.bfloat16 if machine.precision == "bf16" else torch.float32

    def asking(self, prompt: Prompt) -> Self:
        other = copy(self)
        other.shapes = replace(self.shapes, prompt=prompt)
        return other

    def _precision(self) -> AbstractContextManager[Any]:
        """That of the weights, whatever autocast says."""
        device = self.words.weight.device.type
        return torch.autocast(device, enabled=False) if torch.is_autocast_enabled(device) else nullcontext()

    def _prefix(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """The photo inside the prompt, (images, length, width), and the mask that lets it see only backwards."""
        before, after = (
            self.words(torch.tensor(ids, device=features.device)).float().expand(features.shape[0], -1, -1)
            for ids in self.shapes.prompt
        )
        x = torch.cat([before, features.float(), after], 1)
        return x, self.words.weight.new_full((x.shape[1],) * 2, -torch.inf).triu(1)

    def prepare(self, features: Tensor) -> tuple[Memory, State]:
        x, mask = self._prefix(features)
        images, length, _ = x.shape
        rotation = self.sizes.rotation(torch.arange(length, device=x.device).repeat(images), mask.dtype)
        x, memory = x.flatten(0, 1), []
        with self._precision():
            for layer in self.layers:
                queries, seen = (part.unflatten(0, (images, length)) for part in layer.project(x, rotation))
                # A step's products are tiny, and those are quickest in float32.
                memory.append(seen.transpose(1, 2).contiguous().float())
                if layer is not self.layers[-1]:
                    x = layer.finish(x, layer.attend(queries, seen, mask))
        past = memory[0].new_zeros(images, 0, 2 * self.sizes.key_heads * self.sizes.head_width)
        return memory, [features.new_full((images,), length, dtype=torch.long), *[past] * len(self.layers)]

    def score_captions(self, captions: Packed, features: Tensor) -> tuple[Tensor, None]:
        """In one pass, with the prompt and all of an image's captions as one sequence, so each weight is read once."""
        real, captions = len(captions.inputs), captions.padded(16)  # Kernels are built for each shape.
        prefix, mask = self._prefix(features)
        images, length, _ = prefix.shape
        slots, places = length + captions.most_tokens, torch.arange(length, device=mask.device)
        rows = torch.arange(images, device=mask.device)[:, None] * slots + places
        index = torch.cat([captions.slot + (captions.slot // captions.most_tokens + 1) * length, rows.flatten()])
        mask = F.pad(mask, (0, captions.most_tokens), value=-torch.inf).expand(images, 1, -1, -1)
        mask = torch.cat([mask, F.pad(captions.mask(mask.dtype), (length, 0))], 2)
        rotation = self.sizes.rotation(torch.cat([captions.positions + length, places.repeat(images)]), mask.dtype)
        x = torch.cat([self.words(captions.inputs).float(), prefix.flatten(0, 1)])
        with self._precision():
            for layer in self.layers:
                queries, seen = (spread(part, index, images, slots) for part in layer.project(x, rotation))
                needed = real if layer is self.layers[-1] else None
                x = layer.finish(x[:needed], layer.attend(queries, seen, mask).index_select(0, index[:needed]))
            return self.output(self.norm(x)), None

    def forward(self, captions: Packed, memory: Memory, state: State) -> tuple[Tensor, None]:
        """An image's captions lie end to end, and each takes up its positions where the prompt ends."""
        length, dtype = memory[0].shape[2], self.words.weight.dtype
        x, rotation = self.words(captions.inputs).float(), self.sizes.rotation(captions.positions + length, dtype)
        mask = F.pad(captions.mask(dtype), (length, 0))
        with self._precision():
            for layer, prefix in zip(self.layers, memory, strict=True):
                queries, own = (
                    spread(part, captions.slot, captions.images, captions.most_tokens)
                    for part in layer.project(x, rotation)
                )
                seen = torch.cat([prefix.transpose(1, 2).to(dtype), own], 1)
                x = layer.finish(x, layer.attend(queries, seen, mask).index_select(0, captions.slot))
            return self.output(self.norm(x)), None

    def beam_bytes(self, steps: int) -> int:
        return 16 * steps * len(self.layers) * self.sizes.key_heads * self.sizes.head_width

    def read(
        self, tokens: Tensor, positions: Tensor, memory: Memory, extend: Extend, attend: bool
    ) -> tuple[Tensor, Tensor | None]:
        x, rotation, maps = self.words(tokens.flatten()).float(), self.sizes.rotation(positions, torch.float32), []
        first = len(self.shapes.prompt[0])
        with self._precision():
            for number, (layer, prefix) in enumerate(zip(self.layers, memory, strict=True)):
                x, weights = layer.step(x, rotation, prefix, partial(extend, number))
                if attend:
                    maps.append(weights[..., first : first + self.shapes.regions].mean((1, 3)))
            logits = self.output(self.norm(x)).view(*tokens.shape, -1)
        return logits, torch.stack(maps).mean(0) if attend else None

"""CLIP ViT-B/32 (Radford et al., 2021), as a judge of how well a caption fits a photo."""

from collections.abc import Sequence
from functools import cache

import torch
from torch import Tensor

from cutline.errors import require_extra
from cutline.kernels.machine import Machine
from cutline.models.published import Published
from cutline.photos.pixels import Photo, open_photo

WEIGHTS = Published(
    repository="timm/vit_base_patch32_clip_224.openai",
    revision="a6f597a30f7b82c51704746581f9a4e41421e878",
    file="open_clip_model.safetensors",
)
ARCHITECTURE = "ViT-B-32-quickgelu"
PROMPT = "A photo depicts "  # That of Hessel et al. (2021).


@cache
def _load(device: torch.device) -> tuple:
    require_extra("clip", "open_clip")
    import open_clip

    model, _, transform = open_clip.create_model_and_transforms(ARCHITECTURE, str(WEIGHTS.fetch()))
    return model.eval().to(device), transform, open_clip.get_tokenizer(ARCHITECTURE)


class Clip:
    """Gives unit vectors (items, 512). Photos get CLIP's own centre crop, as in published CLIPScores."""

    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self.model, self.transform, self.tokenizer = _load(machine.device)

    @torch.inference_mode()
    def photos(self, photos: Sequence[Photo]) -> Tensor:
        parts = []
        for start in range(0, len(photos), 32):
            pixels = torch.stack([self.transform(open_photo(photo, 448)) for photo in photos[start : start + 32]])
            with self.machine.autocast():
                parts.append(self.model.encode_image(pixels.to(self.machine.device)).float().cpu())
        return torch.nn.functional.normalize(torch.cat(parts))

    @torch.inference_mode()
    def texts(self, texts: Sequence[str]) -> Tensor:
        model, parts = self.model, []
        padded = self.tokenizer([PROMPT + text for text in texts])
        order = padded.argmax(1).argsort(stable=True)  # By length, so that a batch holds little padding.
        for tokens in padded[order].to(self.machine.device).split(128):
            # Attention is causal and the vector is read at the end token, so the padding up to 77 can be cut off.
            ends = tokens.argmax(1)
            length = int(ends.max()) + 1
            with self.machine.autocast():
                x = model.token_embedding(tokens[:, :length]) + model.positional_embedding[:length]
                x = model.ln_final(model.transformer(x, attn_mask=model.attn_mask[:length, :length]))
            parts.append((x[torch.arange(len(x)), ends].float() @ model.text_projection).cpu())
        return torch.nn.functional.normalize(torch.cat(parts))[order.argsort()]

"""A model folder, which is whole in itself. docs/models.md describes its files."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast

import torch

from cutline.errors import CutlineError
from cutline.files import link
from cutline.models.decoders.base import Decoder, Shapes, build_decoder, decoder_settings, decoder_type, require_pair
from cutline.models.encoders.encoder import ENCODER_FILES, Encoder, EncoderSpec
from cutline.models.encoders.pretrained import EncoderSettings
from cutline.models.manifest import MODEL_FILES, Manifest
from cutline.models.record import Record
from cutline.models.weights import Uninitialised, load_weights, save_weights
from cutline.text.tokenizer import Tokenizer
from cutline.text.vocabulary import load_tokenizer


def require_vocabulary(label: str, tokenizer: Tokenizer, folder: Path) -> None:
    if label != tokenizer.fingerprint:
        raise CutlineError(f"the weights in {folder} were trained with another vocabulary than its vocab.json.")


def own_tokenizer(name: str, entry: object, encoder: EncoderSettings) -> Tokenizer | None:
    """The tokenizer that a pretrained decoder brings."""
    require_pair(name, encoder.backbone)
    kind = decoder_type(name)
    return kind.own_tokenizer(decoder_settings(name, entry), encoder.source()) if kind.backbone else None


def shapes_for(spec: EncoderSpec, tokenizer: Tokenizer) -> Shapes:
    return Shapes(*spec.shape, len(tokenizer), tokenizer.max_tokens + 1, tokenizer.prompt)


@dataclass
class Model:
    """A decoder and its tokenizer. The encoder, which most phases leave alone, stays in `encoder_folder`."""

    decoder: Decoder
    tokenizer: Tokenizer
    encoder_folder: Path
    decoding: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def create(cls, name: str, entry: object, tokenizer: Tokenizer, encoder_folder: Path) -> "Model":
        spec = EncoderSpec.read(encoder_folder)
        require_pair(name, spec.backbone)
        decoder = decoder_type(name).create(decoder_settings(name, entry), shapes_for(spec, tokenizer), spec)
        return cls(decoder, tokenizer, encoder_folder)

    @classmethod
    def load(cls, folder: Path, manifest: Manifest | None = None) -> "Model":
        manifest = manifest or Manifest.read(folder)
        if manifest.export:
            raise CutlineError(f"{folder} holds no weights that can be trained or exported. Name the original model.")
        tokenizer = load_tokenizer(folder / "vocab.json")
        with torch.random.fork_rng(devices=[]), Uninitialised():
            decoder = build_decoder(
                manifest.decoder, manifest.settings, shapes_for(EncoderSpec.read(folder), tokenizer)
            )
        require_vocabulary(load_weights(folder / "decoder.safetensors", decoder), tokenizer, folder)
        return cls(decoder.eval(), tokenizer, folder, manifest.decoding)

    @property
    def manifest(self) -> Manifest:
        return Manifest(decoder=self.decoder.name, settings=self.decoder.settings.model_dump(), decoding=self.decoding)

    def extended(self, tokenizer: Tokenizer) -> "Model":
        """A copy for a tokenizer that starts with this one. New rows start near the mean of the old ones."""
        if self.decoder.backbone:  # A pretrained decoder's vocabulary never grows.
            return Model(cast(Decoder, self.decoder.asking(tokenizer.prompt)), tokenizer, self.encoder_folder)
        model = Model.create(self.decoder.name, self.decoder.settings, tokenizer, self.encoder_folder)
        old = self.decoder.state_dict()
        for name, weight in model.decoder.state_dict().items():
            known = len(old[name])
            weight[:known] = old[name]
            weight[known:] = 0.1 * weight[known:] + old[name].mean(0)
        return model

    def save(self, folder: Path, record: Record, encoder: Encoder | None = None) -> None:
        """Write the folder, with `encoder` if it has changed and otherwise with links to the files it came from."""
        if encoder:
            encoder.save(folder)
        else:
            for name in ENCODER_FILES:
                link(self.encoder_folder / name, folder / name)
        save_weights(folder / "decoder.safetensors", self.decoder.state_dict(), self.tokenizer.fingerprint)
        self.tokenizer.save(folder / "vocab.json")
        record.save(folder)
        self.manifest.write(folder, MODEL_FILES)

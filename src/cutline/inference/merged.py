"""Exporting a tuned SmolVLM as a folder that transformers loads without Cutline."""

from pathlib import Path

import torch
from PIL import Image

from cutline.errors import CutlineError
from cutline.models.decoders import smolvlm as language_model
from cutline.models.encoders import smolvlm as tower
from cutline.models.encoders.encoder import Encoder
from cutline.models.folder import Model
from cutline.search.decoding import Decoding
from cutline.text.pretrained import Pretrained


def write_transformers(model: Model, encoder: Encoder, folder: Path) -> None:
    """The processor and the generation settings are those that give Cutline's captions."""
    tokenizer, source = model.tokenizer, encoder.spec.source
    if not (isinstance(model.decoder, language_model.SmolVLM) and isinstance(tokenizer, Pretrained) and source):
        raise CutlineError(f"transformers has no class for the {model.decoder.name} decoder. Export it to ONNX.")
    if tokenizer.opening:
        raise CutlineError(f"this model is not tuned. transformers loads it as it is from {source.repository}.")
    from transformers import AutoModelForImageTextToText, AutoProcessor, GenerationConfig

    config = source.smolvlm_config()
    config.tie_word_embeddings = config.text_config.tie_word_embeddings = False
    merged = AutoModelForImageTextToText.from_config(config, dtype=torch.float32)
    tower.NAMES.give(encoder.backbone, merged.state_dict())
    language_model.NAMES.give(model.decoder, merged.state_dict())
    decoding = Decoding.model_validate(model.decoding)
    merged.generation_config = GenerationConfig(
        **(
            {"num_beams": decoding.beam_size, "length_penalty": decoding.length_exponent}
            if decoding.beam_size > 1
            else {}
        ),
        no_repeat_ngram_size=decoding.block_ngrams,
        min_new_tokens=1,
        max_new_tokens=tokenizer.max_tokens,
        eos_token_id=tokenizer.specials.end,
        pad_token_id=tokenizer.specials.pad,
        suppress_tokens=list(tokenizer.specials.never),
    )
    merged.save_pretrained(folder)
    processor = AutoProcessor.from_pretrained(Path(source.repository).expanduser().as_posix(), revision=source.revision)
    pixels = processor.image_processor
    pixels.do_image_splitting, pixels.do_resize, pixels.resample = False, False, Image.Resampling.BICUBIC
    processor.save_pretrained(folder)
    (folder / "prompt.txt").write_text(tokenizer.question, "utf-8")

"""SmolVLM-256M beside transformers with peft: the same weights, one tile, the same precision and stored features."""

import tempfile
from functools import cache
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
import torch
from peft import LoraConfig, get_peft_model
from peft.helpers import disable_input_dtype_casting
from PIL import Image
from torch import nn
from transformers import AutoModelForImageTextToText, AutoProcessor
from transformers.modeling_outputs import BaseModelOutputWithPooling

from benchmarks import shapes
from benchmarks.photos import write_jpegs
from benchmarks.published import SPECIALS, write_smolvlm
from benchmarks.timing import Race, Setup, race
from benchmarks.tuning import compiled, tuned
from cutline import Captioner
from cutline.kernels.machine import Machine
from cutline.models.encoders.pretrained import EncoderSettings, create_encoder
from cutline.models.folder import Model, own_tokenizer
from cutline.models.record import Record
from cutline.training.objectives import Likelihood
from cutline.training.stepping import Stepping

VISION = {"hidden_size": 768, "intermediate_size": 3072, "num_hidden_layers": 12, "num_attention_heads": 12}
LANGUAGE = {"hidden_size": 576, "intermediate_size": 1536, "num_hidden_layers": 30, "num_attention_heads": 9}
PROMPT, RANK, ALPHA, REGIONS, WORDS = "Write a short caption.", 16, 32, 64, 49280


@cache
def _scratch() -> tempfile.TemporaryDirectory[str]:
    """Holds the model as it is published, and as Cutline saves it."""
    scratch = tempfile.TemporaryDirectory()
    vision, language = {"image_size": 512, "patch_size": 16}, {"num_key_value_heads": 3, "vocab_size": WORDS}
    published = write_smolvlm(Path(scratch.name, "published"), VISION | vision, LANGUAGE | language, 4, 0.02)
    settings = EncoderSettings(backbone="smolvlm", repository=str(published))
    create_encoder(settings).save(encoder := Path(scratch.name, "encoder"))
    entry = {"prompt": PROMPT, "rank": RANK, "alpha": ALPHA}
    tokenizer = own_tokenizer("smolvlm", entry, settings)
    assert tokenizer
    tokenizer.max_tokens = shapes.SEARCH_STEPS
    Model.create("smolvlm", entry, tokenizer, encoder).save(Path(scratch.name, "model"), Record())
    return scratch


def _peer(machine: Machine) -> Any:
    folder = Path(_scratch().name, "published")
    return AutoModelForImageTextToText.from_pretrained(folder, dtype=machine.dtype).to(machine.device)


def _eager(peer: Any, part: str) -> Setup:
    return lambda on: peer.set_attn_implementation({part: "eager" if on else "sdpa"})


def train(machine: Machine, photos: int, captions_per_photo: int) -> Race:
    model, peer = Model.load(Path(_scratch().name, "model")), _peer(machine).train()
    specials, (before, after) = model.tokenizer.specials, model.tokenizer.prompt
    features = torch.randn(photos, REGIONS, LANGUAGE["hidden_size"], device=machine.device).half()
    steps = [
        [
            [[*np.add(caption[:-1], 400).tolist(), specials.end] for caption in group[:captions_per_photo]]
            for group in step
        ]
        for step in (shapes.random_captions(photos, seed) for seed in range(2))
    ]
    batches = cycle([shapes.batch_of(features, step, specials).to(machine.device) for step in steps])

    prefix = [*before, *[SPECIALS.index("<image>")] * REGIONS, *after, specials.start]
    rows = [[torch.tensor(prefix + caption) for group in step for caption in group] for step in steps]
    tokens = cycle([nn.utils.rnn.pad_sequence(step, True, specials.pad).to(machine.device) for step in rows])
    adapted = get_peft_model(peer, LoraConfig(r=RANK, lora_alpha=ALPHA, target_modules=r".*text_model.*_proj"))
    weights = [weight for weight in adapted.parameters() if weight.requires_grad]
    optimizer = torch.optim.AdamW(weights, shapes.LOOP.learning_rate, fused=True)

    def theirs() -> None:
        """Padding lies at the end, so it needs no mask. Only the captions are projected onto the vocabulary."""
        ids, seen = next(tokens), features.repeat_interleave(captions_per_photo, 0)
        stored = {"image": BaseModelOutputWithPooling(last_hidden_state=seen, pooler_output=seen)}
        targets = ids[:, len(prefix) :]
        with machine.autocast(), disable_input_dtype_casting(adapted):
            logits = adapted(
                ids[:, :-1], mm_encoder_outputs=stored, logits_to_keep=targets.shape[1], use_cache=False
            ).logits
            loss = nn.functional.cross_entropy(logits.flatten(0, 1), targets.flatten(), ignore_index=specials.pad)
        loss.backward()
        nn.utils.clip_grad_norm_(weights, 1.0)
        optimizer.step()
        optimizer.zero_grad()

    layers = compiled(*peer.model.text_model.layers, dynamic=True)
    options = {"eager decoder": _eager(peer, "text_config"), "compiled decoder": layers}
    name = tuned(theirs, options, "peft", machine.precision)
    with model.decoder.learning(machine):
        stepping = Stepping(Likelihood(model.decoder, None, 0, 0).train(), shapes.LOOP, machine)
        stepping.step(batches, 1.0)
        return race(lambda: stepping.step(batches, 1.0), theirs, photos * captions_per_photo, "captions/s", name, 4)


def caption(machine: Machine, photos: int) -> Race:
    """From JPEG files to captions at beam 3. Random weights end no caption, so both take every step."""
    folder, peer = Path(_scratch().name), _peer(machine).eval()
    captioner = Captioner.load(folder / "model", machine.device.type, machine.precision)
    processor, paths = AutoProcessor.from_pretrained(folder / "published"), write_jpegs(folder, photos)
    turn = {"role": "user", "content": [{"type": "image"}, {"type": "text", "text": PROMPT}]}
    texts = [processor.apply_chat_template([turn], add_generation_prompt=True)] * photos

    @torch.inference_mode()
    def theirs() -> list[str]:
        images = [[Image.open(path)] for path in paths]
        inputs = processor(text=texts, images=images, do_image_splitting=False, do_resize=False, return_tensors="pt")
        inputs, length = inputs.to(machine.device, machine.dtype), inputs["input_ids"].shape[1]
        replies = peer.generate(**inputs, num_beams=3, max_new_tokens=shapes.SEARCH_STEPS)[:, length:]
        assert replies.shape[1] == shapes.SEARCH_STEPS
        return processor.batch_decode(replies)

    options = {"eager encoder": _eager(peer, "vision_config"), "eager decoder": _eager(peer, "text_config")}
    options["compiled encoder"] = compiled(*peer.model.vision_model.encoder.layers)
    name = tuned(theirs, options, machine.precision)
    return race(lambda: captioner.caption(paths, 3, attention=False), theirs, photos, "photos/s", name)

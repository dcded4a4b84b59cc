"""One captioner of the default recipe's size, with random weights, saved for Cutline and for transformers."""

import tempfile
from functools import cache
from pathlib import Path

import torch
from safetensors.torch import save_file
from transformers import MBartConfig, MBartForCausalLM, SiglipVisionConfig, SiglipVisionModel

from benchmarks import shapes
from cutline.models.decoders.base import Decoder
from cutline.models.encoders.pretrained import EncoderSettings, create_encoder
from cutline.models.folder import Model
from cutline.models.published import Renaming
from cutline.models.record import Record
from cutline.text.words import END, PAD, SPECIALS, START, Words

_LAYER = "model.decoder.layers.#"
NAMES = Renaming(
    {
        "decoder.#.self_in.0": f"{_LAYER}.self_attn_layer_norm",
        "decoder.#.self_in.1": f"{_LAYER}.self_attn.{{q,k,v}}_proj",
        "decoder.#.self_out": f"{_LAYER}.self_attn.out_proj",
        "decoder.#.cross_in.0": f"{_LAYER}.encoder_attn_layer_norm",
        "decoder.#.cross_in.1": f"{_LAYER}.encoder_attn.q_proj",
        "decoder.#.cross_memory": f"{_LAYER}.encoder_attn.{{k,v}}_proj",
        "decoder.#.cross_out": f"{_LAYER}.encoder_attn.out_proj",
        "decoder.#.feed_forward.0": f"{_LAYER}.final_layer_norm",
        "decoder.#.feed_forward.1": f"{_LAYER}.fc1",
        "decoder.#.feed_forward.3": f"{_LAYER}.fc2",
        "norm": "model.decoder.layer_norm",
    }
)


def folder() -> Path:
    """Holds `cutline` and `peer`."""
    return Path(_scratch().name)


@cache
def _scratch() -> tempfile.TemporaryDirectory[str]:
    scratch = tempfile.TemporaryDirectory()
    root = Path(scratch.name)
    torch.manual_seed(0)
    vision = SiglipVisionModel(SiglipVisionConfig())
    vision.save_pretrained(root / "peer/encoder")
    save_file({f"vision_model.{name}": w for name, w in vision.state_dict().items()}, root / "model.safetensors")
    entry = shapes.DEFAULTS["encoders"]["siglip"] | {"repository": str(root)}
    create_encoder(EncoderSettings.of("siglip", entry)).save(root / "encoder")
    words = Words([*SPECIALS, *(f"w{id}" for id in range(len(SPECIALS), shapes.WORDS))], shapes.MAX_WORDS)
    model = Model.create("transformer", shapes.DECODER, words, root / "encoder")
    _make_captions_end(model.decoder)
    model.save(root / "cutline", Record())
    _save_for_peer(model.decoder, words, root / "peer")
    return scratch


def _make_captions_end(decoder: Decoder) -> None:
    """One channel is given over to the end token, and rises with the position. Captions then have about COCO's
    lengths, and a few words share most of each step's probability."""
    weights = decoder.state_dict()
    weights["norm.weight"].copy_(8 * torch.randn(shapes.WIDTH).sign())[0] = 4
    weights["words"][:, 0] = 0
    weights["words"][END] = torch.eye(shapes.WIDTH)[0]
    weights["positions"][:, 0] = 0.35 * torch.arange(shapes.MAX_WORDS + 1) - 0.9


def _save_for_peer(decoder: Decoder, words: Words, folder: Path) -> None:
    config = MBartConfig(
        vocab_size=shapes.WORDS,
        d_model=shapes.WIDTH,
        decoder_layers=shapes.LAYERS,
        encoder_layers=shapes.LAYERS,  # Unused but for sizing the cache.
        decoder_attention_heads=shapes.DECODER["heads"],
        decoder_ffn_dim=shapes.FEED_FORWARD,
        max_position_embeddings=shapes.MAX_WORDS + 1,
        scale_embedding=True,
        pad_token_id=PAD,
        bos_token_id=START,
        eos_token_id=END,
        forced_eos_token_id=None,
        is_decoder=True,
        add_cross_attention=True,
    )
    peer, ours = MBartForCausalLM(config), decoder.state_dict()
    theirs = peer.state_dict()
    NAMES.give(torch.nn.ModuleDict({name: decoder.get_submodule(name) for name in ("decoder", "norm")}), theirs)
    theirs["model.decoder.embed_tokens.weight"].copy_(ours["words"])
    theirs["model.decoder.embed_positions.weight"][2:] = ours["positions"]
    peer.generation_config.update(max_new_tokens=shapes.MAX_WORDS, suppress_tokens=list(words.specials.never))
    peer.save_pretrained(folder / "decoder")
    projection = {name: w for name, w in ours.items() if name.startswith(("project", "places", "memory_norm"))}
    save_file(projection, folder / "projection.safetensors")

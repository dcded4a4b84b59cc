"""A folder like that of a published SmolVLM, with random weights, so that nothing is downloaded."""

from pathlib import Path
from typing import Any

import tokenizers
import torch
import transformers

SPECIALS = [
    *("<|endoftext|>", "<|im_start|>", "<|im_end|>", "<global-img>"),
    *("<fake_token_around_image>", "<image>", "<end_of_utterance>"),
]
TEXT = "User:\nAssistant: The image shows a small red circle and a large blue square.\nWrite a short caption. St."
TEMPLATE = (
    "<|im_start|>User:<image>{{ messages[0].content[1].text }}<end_of_utterance>\n"
    "{% if add_generation_prompt %}Assistant:{% endif %}"
)


def write_smolvlm(folder: Path, vision: dict[str, Any], language: dict[str, Any], merge: int, std: float) -> Path:
    """`vision` and `language` are transformers' settings of the two parts."""
    pieces = tokenizers.ByteLevelBPETokenizer()
    pieces.train_from_iterator([TEXT] * 2, 340, special_tokens=SPECIALS, show_progress=False)
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizers.Tokenizer.from_str(pieces.to_str()), pad_token=SPECIALS[2]
    )
    pixels = transformers.Idefics3ImageProcessor(max_image_size={"longest_edge": vision["image_size"]})
    regions = (vision["image_size"] // vision["patch_size"] // merge) ** 2
    transformers.Idefics3Processor(pixels, tokenizer, regions, TEMPLATE).save_pretrained(folder)
    config = transformers.Idefics3Config(
        vision_config=vision,
        text_config={"vocab_size": len(tokenizer) + 3} | language,
        scale_factor=merge,
        image_token_id=SPECIALS.index("<image>"),
        pad_token_id=2,
        tie_word_embeddings=False,
    )
    torch.manual_seed(0)
    model = transformers.Idefics3ForConditionalGeneration(config)
    with torch.no_grad():
        for name, weight in model.named_parameters():
            weight.normal_(float("norm" in name and "weight" in name), std)
    model.generation_config.eos_token_id = SPECIALS.index("<end_of_utterance>")
    model.save_pretrained(folder)
    return folder

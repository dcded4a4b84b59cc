"""The model and the batches that every case uses: the default recipe's sizes, with random weights and contents."""

import numpy as np
import torch

from cutline.models.packing import pack
from cutline.project.recipes import recipe_text
from cutline.settings import load_yaml
from cutline.text.tokenizer import Specials
from cutline.text.vocabulary import MIN_DERIVED_WORDS
from cutline.text.words import END, Words
from cutline.training.batches import Batch
from cutline.training.settings import LoopSettings

DEFAULTS = load_yaml(recipe_text("default"), "default")
DECODER, MAX_WORDS = DEFAULTS["decoders"]["transformer"], MIN_DERIVED_WORDS
WIDTH, FEED_FORWARD, LAYERS = (DECODER[key] for key in ("width", "feed_forward", "layers"))
WORDS, REGIONS, CHANNELS = 9488, 197, 768  # COCO's vocabulary, and SigLIP's features.
CAPTIONS_PER_PHOTO, SEARCH_STEPS = 5, 12
LOOP = LoopSettings(
    epochs=1,
    batch_size=1,
    learning_rate=1e-4,
    schedule="constant",
    plateau_patience=0,
    warmup_steps=0,
    betas=(0.9, 0.98),
    weight_decay=0.1,
    clip=1.0,
    patience=None,
)


def random_features(photos: int) -> torch.Tensor:
    """A photo's regions have a part in common, so that photos differ as a whole."""
    return (torch.randn(photos, REGIONS, CHANNELS) + torch.randn(photos, 1, CHANNELS)).half()


def random_captions(photos: int, seed: int = 0) -> list[list[list[int]]]:
    """Lengths like COCO's: at least 8 words, 10.5 on average, and a long tail."""
    rng = np.random.default_rng(seed)
    lengths = np.minimum(8 + rng.negative_binomial(2, 2 / 4.5, (photos, CAPTIONS_PER_PHOTO)), MAX_WORDS)
    return [[[*rng.integers(4, WORDS, length).tolist(), END] for length in group] for group in lengths]


def batch_of(images: torch.Tensor, captions: list[list[list[int]]], specials: Specials = Words.specials) -> Batch:
    packed = pack(captions, specials)
    totals = len(images), sum(map(len, captions)), sum(packed.live)
    return Batch(np.arange(len(images)), images, packed, *totals, ends_step=True, filler=False)


def training_operations(batch: Batch) -> float:
    """The matrix products that a training step cannot do without: one forwards and two backwards."""
    regions = REGIONS * (1 - DECODER["region_dropout"])
    per_token = LAYERS * (6 * WIDTH**2 + 2 * WIDTH * FEED_FORWARD + 2 * regions * WIDTH) + WIDTH * WORDS
    per_region = 3 * LAYERS * 2 * WIDTH**2 + 2 * CHANNELS * WIDTH  # The features themselves need no gradient.
    return 2 * (3 * per_token * batch.total_tokens + per_region * regions * batch.total_images)


def finetuning_operations(batch: Batch) -> float:
    """Those of `training_operations`, all of the encoder's forwards, and its tuned blocks' backwards."""
    block = 2 * (REGIONS - 1) * (12 * CHANNELS**2 + 2 * (REGIONS - 1) * CHANNELS)
    return training_operations(batch) + batch.total_images * block * (12 + 2 * DEFAULTS["finetune"]["blocks"])

"""The settings of the three training phases."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field

from cutline.photos.augment import Augmentation
from cutline.settings import Count, Positive, Settings, Share, Size, Weight


class LoopSettings(Settings):
    phase: ClassVar[str]
    epochs: Count
    batch_size: Size
    learning_rate: Positive
    schedule: Literal["cosine", "constant", "plateau"]
    plateau_patience: Count
    warmup_steps: Count
    betas: tuple[Share, Share]
    weight_decay: Weight
    clip: Positive | None
    patience: Size | None
    keep: Literal["auto", "cider", "loss", "last"] = "auto"


class LikelihoodSettings(LoopSettings):
    captions_per_photo: Size | None
    label_smoothing: Share
    focal_gamma: Weight


class TrainSettings(LikelihoodSettings):
    phase = "train"
    init_from: str
    word_vectors: bool = False


class FinetuneSettings(LikelihoodSettings, Augmentation):
    phase = "finetune"
    encoder_rate: Positive
    blocks: Count | None


class ReinforceSettings(LoopSettings):
    phase = "reinforce"
    samples: Annotated[Size, Field(ge=2)]
    temperature: Positive
    top_k: Count
    bleu_weight: Weight = 0.0
    likelihood_weight: Weight | None = None

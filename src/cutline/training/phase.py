"""A training phase: from photos, their captions and a model to a better model."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from cutline.features.store import FeatureStore
from cutline.files import digest
from cutline.kernels.machine import Machine
from cutline.models.encoders.encoder import ENCODER_FILES, Encoder, EncoderSpec
from cutline.models.folder import Model
from cutline.models.record import Record
from cutline.photos.augment import may_flip
from cutline.photos.table import Photos
from cutline.search.rules import Rules
from cutline.search.sampling import Sampler
from cutline.sources.captions import captions_of
from cutline.training.batches import Examples, Pixels, Source, StoredFeatures
from cutline.training.checkpoints import checkpoint_path
from cutline.training.log import Log
from cutline.training.loop import Loop
from cutline.training.objectives import Likelihood, Objective, SelfCritical
from cutline.training.settings import FinetuneSettings, ReinforceSettings, TrainSettings
from cutline.training.stepping import Stepping
from cutline.training.validation import Validation

ENOUGH_REFERENCES = 1000  # With fewer, the noise in validation CIDEr is larger than the difference between epochs.
ENOUGH_STEPS = {"new": 200, "trained": 20}  # For a decoder to learn the form of its captions.
LIKELIHOOD_WEIGHT = 0.05


@dataclass
class Phase:
    settings: TrainSettings | FinetuneSettings | ReinforceSettings
    seed: int
    machine: Machine
    model: Model
    record: Record

    def __post_init__(self) -> None:
        runtime = self.machine.runtime
        if self.model.decoder.backbone and not runtime.micro_batch:  # A language model takes 0.1 to 0.5 GB a photo.
            self.machine = copy(self.machine)
            self.machine.runtime = runtime.model_copy(update={"micro_batch": 32 if self.machine.gpu else 8})

    def run(
        self, photos: Photos, captions: Path, store: FeatureStore | None, output: Path, checkpoints: Path, logs: Path
    ) -> None:
        """Train on the features in `store`, or else on pixels, and save the best model. A stopped run resumes."""
        settings, model, record, machine, encoder = self.settings, self.model, self.record, self.machine, None
        if settings.epochs:
            training, choosing = photos.split("train"), photos.split(photos.choosing_split)
            texts, references = captions_of(captions, training.ids), captions_of(captions, choosing.ids)
            checkpoint = checkpoint_path(checkpoints, *self._inputs(), *photos.splits, *photos.hashes, captions)
            log = Log(logs, settings.phase, checkpoint.stem, machine)
            log(f"{len(training):,} photos, on {machine.size} x {machine.device.type} in {machine.precision}")
            held_out = Examples(self._source(choosing, store), references, model.tokenizer)
            examples = self._examples(self._source(training, store, texts), texts)
            validation = Validation(held_out, references, model.tokenizer)
            with self._learner(texts, self._keep(references)) as (objective, stepping):
                loop = Loop(settings.phase, objective, examples, validation, stepping, self.seed, checkpoint, log)
                progress = loop.run(judge_first=bool(record.photos or model.decoder.backbone))
            if advice := self._too_short(loop.steps_per_epoch):
                log(advice)
            encoder = objective.encoder if progress.best_epoch else None
            record.epochs += progress.epochs
            record.settings[settings.phase] = settings.model_dump(exclude={"init_from"}) | {"seed": self.seed}
            record.kept[settings.phase] = progress.best_epoch
            record.add_photos(training)
        machine.wait()
        if machine.main:
            model.save(output, record, encoder)

    def try_step(self, caption: str) -> None:
        """Take one step on blank photos: of a whole micro-batch on a GPU, whose memory may not hold it."""
        spec, machine = EncoderSpec.read(self.model.encoder_folder), self.machine
        share = -(-self.settings.batch_size // machine.runtime.processes)
        count = min(share, machine.runtime.micro_batch or share) if machine.gpu else 1
        tunes = isinstance(self.settings, FinetuneSettings)
        blank = np.zeros((count, spec.size, spec.size, 3), np.uint8) if tunes else np.zeros((count, *spec.shape), "f2")
        texts = [[caption]] * count
        with self._learner(texts, "last") as (objective, stepping):
            objective.train()
            stepping.step(self._examples(lambda rows, seed: blank[rows], texts).shuffled(count, 0, 1, machine), 0)

    def _keep(self, references: list[list[str]]) -> str:
        if self.settings.keep != "auto":
            return self.settings.keep
        return "cider" if sum(map(len, references)) >= ENOUGH_REFERENCES else "auto"

    def _too_short(self, steps_per_epoch: int) -> str | None:
        """Only the first phase that a decoder meets can be."""
        phase, steps = self.settings.phase, steps_per_epoch * self.settings.epochs
        enough = ENOUGH_STEPS["trained" if self.record.photos or self.model.decoder.backbone else "new"]
        if self.record.epochs or steps >= enough:
            return None
        return (
            f"{steps} steps are too few to have learnt these captions. "
            f"Raise {phase}.epochs to {-(-enough // steps_per_epoch)} or more, or lower {phase}.batch_size."
        )

    def _source(self, photos: Photos, store: FeatureStore | None, augment_for: list[list[str]] | None = None) -> Source:
        if store:
            return StoredFeatures(store, photos.hashes)
        assert isinstance(self.settings, FinetuneSettings)
        photos.require_files()
        size = EncoderSpec.read(self.model.encoder_folder).size
        if not augment_for:
            return Pixels(photos.paths, size, hashes=photos.hashes)
        return Pixels(photos.paths, size, self.settings, may_flip(augment_for), photos.hashes)

    def _examples(self, source: Source, texts: list[list[str]]) -> Examples:
        return Examples(source, texts, self.model.tokenizer, getattr(self.settings, "captions_per_photo", None))

    @contextmanager
    def _learner(self, texts: list[list[str]], keep: str) -> Iterator[tuple[Objective, Stepping]]:
        settings, decoder, encoder, rate = self.settings, self.model.decoder, None, None
        if isinstance(settings, FinetuneSettings):
            encoder = Encoder.load(self.model.encoder_folder)
            encoder.unfreeze(settings.blocks)
            rate = settings.encoder_rate if encoder.spec.pretrained else None
        if isinstance(settings, ReinforceSettings):
            sampler = Sampler(Rules(self.model.tokenizer), settings.temperature, settings.top_k)
            usual = LIKELIHOOD_WEIGHT * self.model.tokenizer.as_written
            weights = settings.bleu_weight, usual if settings.likelihood_weight is None else settings.likelihood_weight
            objective: Objective = SelfCritical(decoder, texts, sampler, settings.samples, *weights)
        else:
            objective = Likelihood(decoder, encoder, settings.label_smoothing, settings.focal_gamma)
        torch.manual_seed(self.seed)  # For the adapters of a pretrained decoder.
        with decoder.learning(self.machine):
            yield objective, Stepping(objective, settings.model_copy(update={"keep": keep}), self.machine, rate)

    def _inputs(self) -> list[str | Path]:
        """All that the phase's result depends on, beside the data and the code."""
        model = self.model
        # A new decoder's weights follow from its settings and the seed. Any other's lie beside its encoder.
        files = [model.encoder_folder / name for name in (*ENCODER_FILES, "decoder.safetensors")]
        settings = repr((self.settings, model.decoder.settings, self.seed))
        return [settings, digest(repr(model.tokenizer.stored())), *filter(Path.exists, files)]

"""Train the decoder on stored features."""

from dataclasses import replace
from pathlib import Path

import torch

from cutline.errors import say
from cutline.features.store import FeatureStore
from cutline.kernels.machine import Machine, keep_freed_memory
from cutline.models.encoders.pretrained import EncoderSettings
from cutline.models.folder import Model
from cutline.models.record import Record
from cutline.models.word_vectors import start_from_clip, start_from_siglip
from cutline.photos.table import SCORED_SPLITS
from cutline.project.paths import CAPTIONS, read_photos
from cutline.project.stage import run
from cutline.runtime import Runtime
from cutline.settings import Params
from cutline.text.vocabulary import load_tokenizer
from cutline.training.phase import Phase
from cutline.training.settings import TrainSettings


def main(params: Params, runtime: Runtime) -> None:
    keep_freed_memory()
    settings, seed = params.get("train", TrainSettings), params.get("seed", int)
    tokenizer, photos, machine = load_tokenizer(Path("data/vocab.json")), read_photos(), Machine(runtime, join=True)
    store = FeatureStore(Path("data/features.h5"))

    torch.manual_seed(seed)
    if (start := Path(settings.init_from)).is_dir():
        model = Model.load(start).extended(tokenizer)
        record = replace(Record.read(start), epochs=[], settings={}, kept={})
        record.require_unseen(photos.split(*SCORED_SPLITS))
        say(f"Starting from {start}, with its own encoder and its {model.decoder.name} decoder.")
    else:
        model, record = Model.create(*params.choice("decoder"), tokenizer, Path("data/encoder")), Record()
        if model.decoder.hints:
            source, rows = (
                EncoderSettings.of(*params.choice("encoder")).source(),
                store.rows_of(photos.split("train").hashes),
            )
            pooled = torch.from_numpy(store.read(rows[:: 1 + len(rows) // 2000])[:, -1])  # A sample is enough.
            start_from_siglip(model.decoder, tokenizer, source, pooled, machine, seed)
        if settings.word_vectors:
            start_from_clip(model.decoder, tokenizer, machine, seed)
    phase = Phase(settings, seed, machine, model, record)
    phase.run(photos, CAPTIONS, store, Path("data/trained"), Path("checkpoints/train"), Path("logs"))


if __name__ == "__main__":
    run(main, spread=True)

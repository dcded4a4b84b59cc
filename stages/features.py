"""Encode every photo once with the frozen encoder."""

import shutil
from pathlib import Path

from cutline.features.extraction import FeatureSettings, extract
from cutline.files import replacing
from cutline.kernels.machine import Machine, keep_freed_memory
from cutline.models.encoders.encoder import ENCODER_FILES
from cutline.models.encoders.pretrained import EncoderSettings, create_encoder
from cutline.project.dvc import last_output
from cutline.project.paths import read_photos
from cutline.project.stage import run
from cutline.runtime import Runtime
from cutline.settings import Params


def main(params: Params, runtime: Runtime) -> None:
    keep_freed_memory()
    machine = Machine(runtime, join=True)
    photos = read_photos(params)
    encoder, output = Path("data/encoder"), Path("data/features.h5")
    start = Path(params.get("train.init_from", str))
    if machine.main and start.is_dir():
        for name in ENCODER_FILES:
            with replacing(encoder / name) as scratch:
                shutil.copyfile(start / name, scratch)  # A link would make the user's file part of DVC's cache.
    elif machine.main:
        create_encoder(EncoderSettings.of(*params.choice("encoder"))).save(encoder)
    machine.wait()
    int8 = params.get("features", FeatureSettings).int8
    extract(encoder, photos, output, Path("checkpoints/features"), machine, last_output(output), int8)


if __name__ == "__main__":
    run(main, spread=True)
